import subprocess
import sys
import venv

import pytest

from reflexion_graph.tools.sandbox.session import ProcessResult


def test_a_command_gives_its_status_and_both_streams(command):
    assert command("echo out; echo err >&2; exit 3") == ProcessResult(3, "out\nerr\n", False, None)


def test_an_argv_meets_no_shell(command):
    assert command(["echo", "$HOME; *"]).output == "$HOME; *\n"


@pytest.mark.parametrize("given", ["no-such-program", ["no-such-program"]])
def test_a_missing_program_exits_with_127(command, given):
    assert command(given).exit_code == 127


def test_temporary_files_stay_out_of_the_folder(command, scratch):
    assert command("mktemp && touch ~/settings made").exit_code == 0
    assert [path.name for path in scratch.iterdir()] == ["made"]


def test_pytest_runs_from_the_users_environment(command, scratch):
    (scratch / "test_it.py").write_text("def test_it(tmp_path):\n    assert 1 + 1 == 3")
    ran = command("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q")
    assert ran.exit_code == 1
    assert "1 failed" in ran.output


@pytest.mark.parametrize("place", [".venv", "."])
def test_an_active_environment_in_the_project_opens_nothing_else(command, tmp_path, monkeypatch, place):
    project = tmp_path / "project"
    venv.create(project / place, symlinks=True)
    (next((project / place).glob("lib/*/site-packages")) / "installed.py").write_text("print('imported')")
    (project / ".env").write_text("KEY=secret")
    monkeypatch.chdir(project)
    monkeypatch.setenv("VIRTUAL_ENV", str(project / place))
    output = command(f"python -c 'import installed'; cat {project}/.env").output
    assert output.startswith("imported\n")
    assert "Permission denied" in output


def test_a_program_in_the_home_folder_opens_nothing_else(command, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "diary").write_text("secret")
    (tmp_path / "bin/lint").write_text(f"#!/bin/sh\necho linted; cat {tmp_path}/diary")
    (tmp_path / "bin/lint").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    output = command("lint").output
    assert output.startswith("linted\n")
    assert "Permission denied" in output


@pytest.mark.integration
def test_cargo_test_runs(command, scratch):
    (scratch / "src").mkdir()
    (scratch / "Cargo.toml").write_text('[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"')
    (scratch / "src/lib.rs").write_text("#[test] fn sums() { assert_eq!(1 + 1, 2); }")
    ran = command("cargo test", timeout=300)
    assert (ran.exit_code, "1 passed" in ran.output) == (0, True), ran.output


@pytest.mark.integration
@pytest.mark.parametrize(
    ("files", "check"),
    [
        (
            {
                "package.json": '{"scripts": {"test": "node --test"}}',
                "a.test.js": "require('node:test')('a', () => {})",
            },
            "npm test",
        ),
        (
            {
                "go.mod": "module demo",
                "a_test.go": 'package demo\nimport "testing"\nfunc TestA(t *testing.T) {}',
            },
            "go test",
        ),
        ({"Makefile": "test: a\n\t./a", "a.cpp": "int main() {}"}, "make test"),
    ],
    ids=["npm", "go", "make"],
)
def test_other_toolchains_run(command, scratch, files, check):
    for name, text in files.items():
        (scratch / name).write_text(text)
    ran = command(check, timeout=300)
    assert ran.exit_code == 0, ran.output


def test_importing_needs_nothing_that_windows_lacks():
    script = """
import os, sys, reflexion_graph.tools
for name in [name for name in sys.modules if name.startswith("reflexion_graph.tools.sandbox")]:
    del sys.modules[name]
sys.modules.update(resource=None, fcntl=None)
sys.platform = "win32"
del os.fork, os.uname, os.register_at_fork, os.O_PATH, os.getuid
import reflexion_graph.tools.sandbox
"""
    subprocess.run([sys.executable, "-c", script], check=True)
