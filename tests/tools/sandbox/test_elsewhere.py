"""Systems without Landlock. The engines are stand-ins, so these show the wiring and not the confinement."""

import asyncio
import json
import sys

import pytest

from reflexion_graph.runtime.calls import AWAITED
from reflexion_graph.tools.sandbox import Sandbox, SandboxError, macos
from reflexion_graph.tools.sandbox._inside import landlock
from reflexion_graph.tools.sandbox.commands import run_command

CONTAINER = Sandbox(confinement="container", image="python:3.13")

DOCKER = """
import json, os, sys
arguments = sys.argv[1:]
json.dump(arguments, open(sys.argv[0] + ".json", "w"))
if "absent" in arguments:
    print("No such image: absent")
    sys.exit(125)
harness = next(a for a in arguments if "target=/reflexion" in a).split("source=")[1].split("/_inside,")[0]
inside = [harness if a == "/reflexion" else a for a in arguments[arguments.index("-c"):]]
os.execvp("sh", ["sh", *inside])
"""
SANDBOX_EXEC = """
import json, os, sys
json.dump(sys.argv[1:], open(sys.argv[0] + ".json", "w"))
command = sys.argv[sys.argv.index("--") + 1:]
os.execvp(command[0], command)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def program(name, source):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{source}")
        (tmp_path / name).chmod(0o755)
        return lambda: json.loads((tmp_path / f"{name}.json").read_text())

    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    return program


def test_with_no_confinement_it_refuses_and_names_the_flag(result, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    with pytest.raises(SandboxError, match=r"no Landlock.*--unconfined"):
        result("", "pass")
    assert result("", "pass", sandbox=Sandbox(confinement="unconfined")).passed


def test_windows_refuses_and_runs_without_fork_once_the_risk_is_accepted(results, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SandboxError, match=r"win32.*container.*--unconfined"):
        results("", "pass")
    ran = results("x = 1", "assert x == 1", "assert x == 2", sandbox=Sandbox(confinement="unconfined"))
    assert [(each.passed, each.output) for each in ran] == [(True, ""), (False, "x was 1")]


def test_a_container_is_locked_down(install, results):
    arguments = install("docker", DOCKER)
    ran = results("x = 1", "assert x == 1", "assert x == 2", sandbox=CONTAINER)
    assert [each.passed for each in ran] == [True, False]
    assert {"--network=none", "--read-only", "--cap-drop=ALL", "--memory=2048m", "--rm"} <= set(arguments())


def test_a_containers_variables_arrive_as_text_and_are_on_no_command_line(install, result):
    arguments = install("docker", DOCKER)
    value = "it's $(a) `secret`\n"
    sandbox = Sandbox(confinement="container", image="python:3.13", env={"a-b": "", "TOKEN": value})
    assert result("import os", f"assert os.environ['TOKEN'] == {value!r}", sandbox=sandbox).passed
    assert not any("secret" in argument for argument in arguments())


def test_a_container_that_does_not_start_is_no_wrong_answer(install, result):
    install("docker", DOCKER)
    with pytest.raises(SandboxError, match="No such image"):
        result("", "pass", sandbox=Sandbox(confinement="container", image="absent"))


def test_a_container_times_out(install, command):
    install("docker", DOCKER)
    assert command(["sleep", "600"], sandbox=CONTAINER, timeout=0.5).timed_out


async def test_cancelling_ends_a_containers_command(install, scratch, eventually, alive):
    install("docker", DOCKER)
    running = asyncio.create_task(
        run_command("echo $$ > new; mv new id; exec sleep 600", scratch, sandbox=CONTAINER, calls=AWAITED)
    )
    await asyncio.to_thread(eventually, (scratch / "id").exists)
    running.cancel()
    await asyncio.wait([running])
    assert not alive((scratch / "id").read_text().strip())


def test_macos_denies_all_but_what_is_listed(install, result, tmp_path, monkeypatch):
    with pytest.raises(SandboxError, match="sandbox-exec is missing"):
        result("", "pass", sandbox=Sandbox(confinement="macos"))
    arguments = install("sandbox-exec", SANDBOX_EXEC)
    monkeypatch.setattr(macos, "SANDBOX_EXEC", str(tmp_path / "sandbox-exec"))
    assert result("x = 1", "assert x == 1", sandbox=Sandbox(confinement="macos")).passed
    profile = arguments()[1]
    assert "(deny default)" in profile
    assert "network" not in profile
    assert profile.count("file-write*") == 1
