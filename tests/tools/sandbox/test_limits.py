import pytest

from reflexion_graph.tools.sandbox import Sandbox, SandboxError

WAIT = "time.sleep(60)"


@pytest.mark.parametrize(
    ("limit", "test", "said"),
    [
        ({"memory_mb": 100}, "bytearray(200 << 20)", "MemoryError"),
        (
            {"memory_mb": 100},
            f"os.fork(); os.fork(); held = b'x' * (50 << 20); {WAIT}",
            "used more than 100 MB of memory",
        ),
        (
            {"memory_mb": 100},
            f"shared = mmap.mmap(-1, 200 << 20)\nfor _ in range(200): shared.write(bytes(1 << 20))\n{WAIT}",
            "used more than 100 MB of memory",
        ),
        ({"processes": 8}, f"[os.fork() for _ in range(4)]; {WAIT}", "more than 8 processes"),
        (
            {"processes": 8},
            f"[threading.Thread(target=time.sleep, args=[60]).start() for _ in range(12)]; {WAIT}",
            "more than 8 processes",
        ),
        ({"disk_mb": 1}, "open('a', 'wb').truncate(2 << 20)", "File too large"),
        ({"disk_mb": 1}, f"[open(n, 'wb').write(bytes(900_000)) for n in 'abc']; {WAIT}", "more than 1 MB"),
        (
            {"disk_mb": 1},
            "held = [tempfile.TemporaryFile() for _ in 'abc']\n"
            f"[f.write(bytes(900_000)) for f in held]; {WAIT}",
            "more than 1 MB",
        ),
        ({"files": 20}, f"[open(str(n), 'w') for n in range(50)]; {WAIT}", "more than 20 files"),
    ],
)
def test_a_run_past_a_limit_fails_and_names_it(result, limit, test, said):
    failed = result("import mmap, os, tempfile, threading, time", test, sandbox=Sandbox(**limit), timeout=50)
    assert (failed.passed, failed.timed_out) == (False, False)
    assert said in failed.output


def test_files_that_were_there_do_not_count(command, scratch):
    for number in range(30):
        (scratch / str(number)).write_bytes(bytes(100_000))
    assert command("touch new; sleep 0.2", sandbox=Sandbox(files=10, disk_mb=1)).exit_code == 0


def test_output_keeps_its_two_ends(command):
    output = command("seq 100000", sandbox=Sandbox(output_bytes=20)).output
    assert output == "1\n2\n3\n4\n5\n\n[588,875 bytes left out]\n99\n100000\n"


def test_an_endless_printer_times_out(command):
    ended = command("yes", timeout=0.3)
    assert ended.timed_out
    assert ended.output.endswith("Timed out after 0.3 s.")
    assert len(ended.output) < 66_000


def test_huge_code_fails_unrun_and_a_huge_test_is_refused(result):
    assert "longer than the limit" in result("#" * 1_000_001, "pass").output
    with pytest.raises(ValueError, match="longer than the limit"):
        result("", "#" * 1_000_001)


@pytest.mark.parametrize(
    "settings",
    [
        {"confinement": "none"},
        {"confinement": "container"},
        {"image": "python"},
        {"memory_mb": 0},
        {"env": {"PORT": 8000}},
    ],
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Sandbox(**settings)


def test_a_readable_path_must_exist(result):
    with pytest.raises(SandboxError, match="missing readable: it is not there"):
        result("", "pass", sandbox=Sandbox(readable=["missing"]))


def test_a_policy_does_not_show_its_environment():
    assert "secret" not in repr(Sandbox(env={"TOKEN": "secret"}))
