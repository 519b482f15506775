import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from tests.mock_openai import NO_QUOTA, MockOpenAI, calls_tool
from tests.projects import MEND, MEND_RATE, QUICK_CHECK, SHOP, contents, eventually, git, make, shell

TASK = "Totals lack tax."
RULE = "Run the generator after editing the schema."
LESSON = f"I changed only the rate.\nRule: {RULE}"
SCRIPT = pytest.param(("--memory", "app.py:m"), marks=pytest.mark.integration)
MENDS_IF_TOLD = f"if grep -q '{RULE}'; then {MEND}; else {MEND_RATE}; fi"


@pytest.fixture
def shop(tmp_path):
    return make(tmp_path / "my shop", SHOP)


def fix(folder, *arguments, agent=None, task=TASK, check=QUICK_CHECK):
    agent = ["--agent", shlex.join(["sh", "-c", agent])] if agent else []
    return CliRunner().invoke(main, ["fix", task, "--check", check, "--folder", folder, *agent, *arguments])


def test_stdout_is_a_diff_for_git_apply_and_the_repository_is_as_it_was(shop):
    with MockOpenAI(LESSON) as server:
        result = fix(shop, agent=rf"{MENDS_IF_TOLD}; printf '\033[1mé\r\n' > 'odd name'")

    assert (result.exit_code, git(shop, "status", "-s")) == (0, "")
    assert all(text in server.prompts[0] for text in (TASK, "+TAX = 20", "status 1", "about this project"))
    assert "Your agent is not confined" in result.stderr
    assert "Solved in trial 2." in result.stderr
    git(shop, "apply", stdin=result.stdout_bytes)
    assert (shop / "odd name").read_bytes() == "\033[1mé\r\n".encode()
    shell(shop, QUICK_CHECK)


@pytest.mark.parametrize("memory", [(), ("--memory", "shared"), SCRIPT])
def test_a_rule_serves_the_next_task_in_the_same_repository_only(tmp_path, shop, memory):
    Path("app.py").write_text(
        "from reflexion_graph.memory import *\nm = ChromaMemory('m', min_similarity=-1)"
    )
    other, next_task = make(tmp_path / "other/my shop", SHOP), "Invoices show yesterday's date in Lisbon."
    with MockOpenAI(LESSON):
        fix(shop, *memory, agent=MENDS_IF_TOLD)
        here, elsewhere = (
            fix(folder, *memory, "--max-trials", "1", agent=MENDS_IF_TOLD, task=next_task)
            for folder in (shop, other)
        )
    assert (here.exit_code, elsewhere.exit_code) == (0, 1)
    assert not Path("app.py:m").exists()


def test_only_a_diff_that_passes_is_written(shop):
    before = contents(shop / "shop")
    with MockOpenAI("No idea."):
        failed = fix(shop, "--write", "--max-trials", "1", agent=MEND_RATE)
        assert (failed.exit_code, "+TAX = 20" in failed.stdout, contents(shop / "shop")) == (1, True, before)
        assert "Wrote shop/rates.py, shop/totals.py." in fix(shop, "--write", agent=MEND).stderr
    assert git(shop, "status", "-s") == " M shop/rates.py\n M shop/totals.py\n"


def test_an_edit_made_meanwhile_stops_the_write_and_the_diff_is_still_printed(shop):
    result = fix(shop, "--write", agent=f"{MEND}; echo '# mine' >> '{shop}/shop/totals.py'")
    assert (result.exit_code, "+TAX = 20" in result.stdout) == (2, True)
    assert "Nothing was written, because shop/totals.py changed meanwhile" in result.stderr
    assert (shop / "shop/rates.py").read_text() == "TAX = 0\n"


def test_a_check_that_passes_already_ends_the_command(shop):
    plain, as_json = fix(shop, check="true"), fix(shop, "--json", check="true")
    assert (plain.exit_code, plain.stdout, "passes already" in plain.stderr) == (0, "", True)
    assert json.loads(as_json.stdout)["success"]


def test_a_diff_that_fails_comes_back_rather_than_a_later_one_that_cheats(shop):
    with MockOpenAI(LESSON):
        result = fix(shop, "--max-trials", "2", agent=f"grep -q '{RULE}' && rm -r tests || {MEND_RATE}")
    assert "holds existing tests" in result.stderr
    assert (result.exit_code, "+TAX = 20" in result.stdout) == (1, True)


def test_the_agent_is_told_which_tests_it_may_change(shop):
    agent = f"grep -q 'may change these tests.*tests/' && {MEND} && rm -r tests"
    assert fix(shop, "--allow-test-changes", "tests/*", agent=agent).exit_code == 0


def test_a_stronger_model_takes_over_the_built_in_agent(shop):
    script = "I give up.", LESSON, calls_tool("run_command", command=MEND), "Done."
    with MockOpenAI(*script) as server:
        result = fix(shop, "--model", "openai:cheap", "--escalate-to", "openai:strong", "--json")
    assert [request["model"] for request in server.requests] == ["cheap", "strong", "strong", "strong"]
    assert json.loads(result.stdout)["best_trial"] == 2


def test_the_best_diff_is_printed_when_the_money_or_the_quota_runs_out(shop):
    first_trial = calls_tool("run_command", command=MEND_RATE), "Done."
    with MockOpenAI(*first_trial):
        capped = fix(shop, "--model", "openai:m", "--price", "m=100000,0", "--max-dollars", "1.5")
    with MockOpenAI(*first_trial, LESSON, NO_QUOTA):
        broken = fix(shop)

    assert "the budget ran out" in capped.stderr
    assert "It cost $2.00" in capped.stderr
    assert [(run.exit_code, "+TAX = 20" in run.stdout) for run in (capped, broken)] == [(1, True), (2, True)]


def test_a_link_that_leads_outside_is_named_and_can_be_allowed(tmp_path, shop):
    (shop / "data").symlink_to(data := make(tmp_path / "data", {"a": ""}, commit=False))
    with MockOpenAI(LESSON):
        refused = fix(shop, "--max-trials", "1", check="cat data/a")
    assert "lead outside the folder: 'data'" in refused.stderr
    assert "passes already" in fix(shop, "--allow-read", data, check="cat data/a").stderr


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--check", "no-such-runner"], "checked nothing"),
        (["--check", " "], "The check is empty"),
        (["--folder", "no such"], "There is no folder"),
        (["--agent", "no-such-agent --yes"], "no-such-agent was not found"),
        (["--agent", "true", "--escalate-to", "openai:strong"], "for the built-in agent"),
    ],
)
def test_what_cannot_run_has_status_2_and_calls_no_model(shop, arguments, reason):
    with MockOpenAI(LESSON) as server:
        result = fix(shop, *arguments)
    assert (result.exit_code, result.stdout, server.requests) == (2, "", [])
    assert reason in result.stderr


@pytest.mark.integration
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_agent_and_its_children_and_removes_the_copies(tmp_path, shop, sent):
    file = tmp_path / "started"
    script = f'trap "" TERM; sleep 600 & echo "$$ $! $PWD" > {file}.new; mv {file}.new {file}; wait'
    arguments = [TASK, "--check", "false", "--agent", shlex.join(["sh", "-c", script])]
    with subprocess.Popen(
        [Path(sys.executable).with_name("reflexion"), "fix", *arguments],
        cwd=shop,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        while not file.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(sent)
        assert process.wait(60) == (-sent if sent == signal.SIGKILL else 130)

    *started, workspace = file.read_text().rstrip().split(" ", 2)
    if sent == signal.SIGKILL:
        eventually(lambda: not Path(workspace).parents[1].exists())
    alive = [psutil.Process(pid).status() for pid in map(int, started) if psutil.pid_exists(pid)]
    assert set(alive) <= {psutil.STATUS_ZOMBIE}
    assert not Path(workspace).parents[1].exists()


def test_ignored_secrets_never_reach_the_model_and_the_user_is_told(shop):
    secrets = dict.fromkeys(["prod.env", ".envrc", ".streamlit/secrets.toml"], "DOOR=open-sesame\n")
    make(shop, {".gitignore": "\n".join(secrets), **secrets}, commit=False)
    with MockOpenAI(calls_tool("run_command", command="grep -r DOOR . ; git log -p"), "I give up.") as server:
        result = fix(shop, "--max-trials", "1")

    assert "TAX = 0" in json.dumps(server.requests)
    assert "open-sesame" not in json.dumps(server.requests)
    assert "left out of the copy: '.envrc', 'prod.env', '.streamlit/secrets.toml'" in result.stderr


def test_the_pytest_that_comes_first_on_the_path_is_the_one_that_runs(tmp_path, shop, monkeypatch):
    theirs = make(tmp_path / "bin", {"pytest": "#!/bin/sh\necho their pytest; exit 1\n"}, commit=False)
    (theirs / "pytest").chmod(0o755)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", str(theirs), prepend=":")
    with MockOpenAI(LESSON):
        assert "their pytest" in fix(shop, "--max-trials", "1", check="pytest", agent="true").stderr


def test_a_project_with_a_colon_in_its_name_is_on_the_python_path(tmp_path):
    project = make(tmp_path / "backup 10:30", SHOP)
    check = f"cd tests && {shlex.quote(sys.executable)} -c 'import shop'"
    with MockOpenAI(LESSON):
        result = fix(project, "--max-trials", "1", check=check, agent="true")
    assert "passes already" in result.stderr


@pytest.mark.parametrize("ending", ["| tail -n 3", pytest.param("; true", marks=pytest.mark.integration)])
def test_a_check_that_hides_its_status_does_not_pass_already(shop, ending):
    result = fix(shop, check=f"pytest -q {ending}", agent=MEND)
    assert (result.exit_code, "+TAX = 20" in result.stdout) == (0, True)
