import socket
import sys
import venv
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph import Attempt
from reflexion_graph.evaluators import ShellCheck
from reflexion_graph.evaluators.protocol import ReadsCode
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.workspace import listing
from reflexion_graph.tools.workspace.output import share_passed, useful_part
from reflexion_graph.tools.workspace.project import without_closing_filters
from reflexion_graph.tools.workspace.result import CheckResult
from tests.projects import WITHOUT_SLOW_PLUGINS, make

OLD = "def add(a, b):\n    return 0\n"
RIGHT = "def add(a, b):\n    return a + b"
TESTS = """from calc import add
def test_zero(): assert add(0, 0) == 0
def test_sum(): assert add(1, 2) == 3
"""
SUMS = "python -c 'from calc import add; assert add(1, 2) == 3'"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/calc.py").write_text(OLD)
    (folder / "test_calc.py").write_text(TESTS)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check(command, folder, answer=RIGHT, **settings):
    settings.setdefault("sandbox", Sandbox(env={"PYTEST_ADDOPTS": WITHOUT_SLOW_PLUGINS}))
    return ShellCheck(command, **{"file": "src/calc.py", "folder": folder, **settings})(
        Attempt("Mend.", answer)
    )


def test_pytest_judges_a_copy_and_its_useful_output_is_the_same_each_time(project):
    before = contents(project)
    first, second = (check("pytest", project, f"Try:\n```python\n{OLD}```") for _ in range(2))
    assert (first.passed, first.score, first.evidence) == (False, 0.5, "check")
    assert first.feedback.startswith("`pytest` failed with status 1.\n=== FAILURES ===")
    assert "assert 0 == 3" in first.feedback
    assert first.feedback == second.feedback
    assert contents(project) == before


async def test_a_command_may_be_a_list_and_may_wreck_its_copy(project):
    before = contents(project)
    command = ["sh", "-c", f"{SUMS} && rm -r src"]
    assert (await ShellCheck(command, file="src/calc.py", folder=project).acall(Attempt("", RIGHT))).passed
    assert contents(project) == before


def test_only_a_passing_answer_is_written_and_the_file_keeps_its_mode_and_line_endings(project):
    target = project / "src/calc.py"
    target.write_text(OLD, newline="\r\n")
    target.chmod(0o755)
    check(SUMS, project, "def add(a, b): return 1", write=True)
    assert target.read_text() == OLD
    check(SUMS, project, write=True)
    assert target.read_bytes() == b"def add(a, b):\r\n    return a + b\r\n"
    assert target.stat().st_mode & 0o777 == 0o755


def test_an_edit_made_during_the_check_is_not_overwritten(project, monkeypatch):
    copy_to = listing.Listing.copy_to

    def copy_then_edit(*arguments):
        copy_to(*arguments)
        (project / "src/calc.py").write_text("edited")

    monkeypatch.setattr(listing.Listing, "copy_to", copy_then_edit)
    with pytest.raises(RuntimeError, match="changed meanwhile"):
        check(SUMS, project, write=True)
    assert (project / "src/calc.py").read_text() == "edited"


def test_a_function_of_the_users_may_apply_the_answer(project):
    def apply(answer, copy):
        (copy / "src/calc.py").write_text(OLD.replace("0", answer))

    evaluator = ShellCheck(SUMS, folder=project, apply=apply)
    assert not isinstance(evaluator, ReadsCode)
    assert evaluator(Attempt("", "a + b")).passed
    assert (project / "src/calc.py").read_text() == OLD


def test_with_no_file_the_answer_goes_to_answer_txt(project):
    assert ShellCheck("grep -qx Hello. answer.txt", folder=project)(Attempt("Greet.", "Hello.")).passed


def test_a_link_within_the_folder_leads_into_the_copy(project):
    (project / "alias.py").symlink_to(project / "src/calc.py")
    assert check(f"{SUMS} && grep -q 'a + b' alias.py", project, file="alias.py").passed
    assert (project / "src/calc.py").read_text() == OLD


@pytest.mark.parametrize("file", ["../outside.py", "link.py", "src", "node_modules/a.js"])
def test_a_file_that_would_not_be_in_the_copy_is_refused(project, file):
    outside = project.parent / "outside.py"
    outside.write_text("mine")
    (project / "link.py").symlink_to(outside)
    (project / "node_modules").mkdir()
    before = contents(project.parent)
    with pytest.raises(ValueError, match=r"inside|installed packages"):
        check("true", project, file=file)
    assert contents(project.parent) == before


def test_the_user_chooses_what_else_may_be_read(project):
    (project / ".env").write_text("KEY=1")
    (outside := project.parent / "data.txt").write_text("data")
    assert not check("cat .env", project).passed
    assert check("cat .env", project, leave_out=()).passed
    assert not check(["cat", outside], project).passed
    assert check(["cat", outside], project, allow_read=outside).passed


def test_the_user_chooses_whether_there_is_a_network(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        assert not check(command, project).passed
        assert check(command, project, allow_network=True).passed


def test_the_projects_own_environment_is_used_and_an_editable_install_does_not_hide_the_answer(project):
    venv.create(project / ".venv", symlinks=True)
    [packages] = project.glob(".venv/lib/*/site-packages")
    (packages / "theirs.py").touch()
    (packages / "calc.pth").write_text(str(project / "src"))
    assert check(f"python -c 'import theirs' && {SUMS}", project).passed


@pytest.mark.parametrize(
    "command",
    [
        *(
            "no-such-runner --all",
            ["no-such-runner"],
            "sh -c no-such-runner",
            "echo 'open",
            "cd no_such && true",
        ),
        *("python -m no_such", "python no_such.py", "sh no_such.sh", "python -m unittest"),
        *("pytest src", "pytest no_such", "pytest -k no_such", "pytest --no-such"),
    ],
)
def test_a_command_that_checks_nothing_is_broken_and_not_a_wrong_answer(project, command):
    with pytest.raises(RuntimeError, match="checked nothing"):
        check(command, project)


@pytest.mark.integration
@pytest.mark.parametrize(
    "command", ["npm test", "npm run lint", "node no_such.js", "make test", "make no_such", "cargo test"]
)
def test_a_build_tool_that_finds_nothing_to_run_is_broken(project, command):
    (project / "package.json").write_text('{"scripts": {"test": "no-such-runner"}}')
    (project / "Makefile").write_text("test:\n\tno-such-runner\n")
    with pytest.raises(RuntimeError, match="checked nothing"):
        check(command, project)


def test_an_answer_that_should_hold_the_tests_and_holds_none_is_wrong(project):
    assert not check("pytest", project, "import calc", file="test_calc.py").passed


def test_a_missing_program_in_the_answer_is_a_wrong_answer(project):
    assert not check("sh run.sh", project, "no-such-runner", file="run.sh").passed


def test_a_command_that_hangs_fails(project):
    verdict = check("sleep 600", project, timeout=0.2)
    assert not verdict.passed
    assert "was stopped" in verdict.feedback


def test_a_folder_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 2)
    with pytest.raises(ValueError, match="too large to copy"):
        check("true", project)


def test_the_task_can_show_the_file_and_the_answer_borrows_nothing_from_it(project):
    evaluator = ShellCheck("pytest", file="src/calc.py", folder=project)
    task = evaluator.with_file("Mend {it}.")
    assert task.startswith(f"Mend {{it}}.\n\nThis is src/calc.py now:\n\n```python\n{OLD}```")
    assert (evaluator.language, evaluator.extract("total = add(1, 2)", task)) == (
        "python",
        "total = add(1, 2)",
    )
    assert "new file new.py" in ShellCheck("pytest", file="new.py", folder=project).with_file("Start.")


@pytest.mark.integration
def test_cargo_judges_a_rust_file(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n')
    (tmp_path / "src/lib.rs").write_text("mod one;\n#[test]\nfn is_one() { assert_eq!(one::one(), 1); }\n")
    wrong, again, right = (
        check("cargo test", tmp_path, f"pub fn one() -> i32 {{ {n} }}", file="src/one.rs") for n in (2, 2, 1)
    )
    assert right.passed, right.feedback
    assert "left: 2" in wrong.feedback
    assert wrong.feedback == again.feedback


@given(
    st.lists(st.sampled_from(["\x1b[31m", "\r", "\n", "=" * 900, "0 failed", "3 passed", "1 error", ", "]))
)
def test_any_output_gives_short_feedback_and_a_score_below_a_pass(parts):
    output = "".join(parts)
    assert len(useful_part(output, Path("/copy"))) <= 4000
    assert 0 <= share_passed(output) < 1


@pytest.mark.integration
def test_uv_run_uses_the_projects_environment_and_needs_no_network(project):
    venv.create(project / ".venv", symlinks=True)
    (project / "pyproject.toml").write_text(
        '[project]\nname = "calc"\nversion = "1"\ndependencies = ["absent"]\n'
    )
    assert check(f"uv run {SUMS}", project).passed


SKIPS = "def add(a, b):\n    import pytest\n    return pytest.skip() if a else 0"
EXITS = "def add(a, b):\n    import os\n    os._exit(0)"
slow = partial(pytest.param, marks=pytest.mark.integration)


@pytest.mark.parametrize(
    ("command", "answer", "reason"),
    [
        ("pytest -q | tail", OLD, "assert 0 == 3"),
        ("pytest -q", SKIPS, "test_sum: skipped"),
        ("pytest -q", EXITS, "test_zero: failed"),
        (f"{SUMS} 2>&1 | tee log | tail -n 5", OLD, "AssertionError"),
        (SUMS, EXITS, "ends the process"),
        (SUMS, "def add(a, b):\n    raise SystemExit", "ends the process"),
        slow("pytest -q | grep -v xyz; echo done", OLD, "test_sum: failed"),
        slow("pytest -q", f"import os\n{OLD}os._exit(0)", "no test passed"),
        slow("PYTHONPATH=src pytest -q || true", OLD, "reports as failed"),
        slow("PYTHONPATH=src pytest -q", SKIPS, "ran 2 tests at first"),
    ],
)
def test_status_0_does_not_pass_wrong_code(project, command, answer, reason):
    verdict = check(command, project, answer, write=True)
    assert (verdict.passed, (project / "src/calc.py").read_text()) == (False, OLD)
    assert reason in verdict.feedback
    assert check(command, project).passed


@pytest.mark.integration
def test_a_new_file_may_not_skip_a_test_but_the_tests_may(project):
    (project / "src/calc.py").unlink()
    (project / "test_later.py").write_text("import pytest\ndef test_later(): pytest.skip()")
    assert "now skips the tests" in check("pytest", project, SKIPS).feedback
    assert check("pytest", project).passed


def test_a_script_that_the_command_starts_may_exit_with_success(project):
    assert check("python new.py", project, "import sys\nsys.exit(0)", file="new.py").passed


@pytest.mark.parametrize(
    "line", ["a || cat log", "a | grep ok", "a | tee log && grep ok log", "sh -c 'a | tail'", "a | catalog"]
)
def test_a_pipe_that_decides_something_stays(line):
    assert without_closing_filters(line) == line


@pytest.mark.parametrize("command", ["! pytest", "pytest; test $? -eq 1"])
def test_a_check_may_ask_for_a_test_that_fails(command):
    assert CheckResult(command, 0, "", "", {"test_bug.py::test_bug": "failed"}).passed


def test_an_ignored_secret_is_left_out_unless_it_may_be_read(project, caplog):
    make(project, {".gitignore": "*.env", "prod.env": "KEY=1"})
    assert not check("cat prod.env", project).passed
    assert caplog.text.count("left out of the copy: 'prod.env'") == 1
    assert check("cat prod.env", project, allow_read=project / "prod.env").passed


@pytest.mark.parametrize("at_once", [True, False])
def test_an_edit_made_while_the_model_thinks_is_not_overwritten(project, at_once):
    evaluator = ShellCheck("true", file="src/calc.py", folder=project, write=at_once)
    task = evaluator.with_file("Mend.")
    (project / "src/calc.py").write_text(f"{OLD}# Mine.")
    with pytest.raises(RuntimeError, match="changed meanwhile"):
        evaluator(Attempt(task, RIGHT)) if at_once else evaluator.write(RIGHT)
    assert (project / "src/calc.py").read_text() == f"{OLD}# Mine."


def test_an_answer_that_is_a_test_file_is_checked_with_one_run(project, monkeypatch):
    copies, copy_to = [], listing.Listing.copy_to
    monkeypatch.setattr(listing.Listing, "copy_to", lambda *given: copies.append(copy_to(*given)))
    assert check("true", project, "import calc", file="test_new.py").passed
    assert len(copies) == 1
