import asyncio
import sys
import venv

import psutil
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import create_reflexion
from reflexion_graph.actors import repository_actor
from reflexion_graph.evaluators import RepositoryCheck
from reflexion_graph.memory import WindowMemory
from reflexion_graph.tools import Repository
from reflexion_graph.tools.workspace.file_tools import file_tools
from tests.fakes import scripted, tool_call
from tests.projects import MEND, MEND_RATE, MEND_TOTAL, QUICK_CHECK, SHOP, contents, git, make

TASK = {"task": "Totals lack tax."}
LESSON = "The rate alone is not enough."
STARTS_CHILDREN = """
import os, subprocess, sys, time
ways = {"start_new_session": True}, {"env": {}}
children = [subprocess.Popen([sys.argv[2], "600"], **way) for way in ways]
print(os.getpid(), *(child.pid for child in children), file=open(sys.argv[1], "w"), flush=True)
time.sleep(int(sys.argv[3]))
"""


@pytest.fixture
def shop(tmp_path):
    return make(tmp_path / "shop", SHOP)


@pytest.fixture
def repository(shop):
    with Repository(shop, check=QUICK_CHECK) as repository:
        yield repository


def loop(repository, reflector=None, *, max_trials=2, checkpointer=None, **agent):
    return create_reflexion(
        reflector or scripted(LESSON),
        actor=repository_actor(repository, **agent),
        evaluator=RepositoryCheck(repository),
        memory=WindowMemory(),
        max_trials=max_trials,
        checkpointer=checkpointer,
    )


def calls_tools(*calls):
    made = [{"name": name, "args": args, "id": str(number)} for number, (name, args) in enumerate(calls)]
    return AIMessage("", tool_calls=made)


def test_a_retry_starts_clean_and_the_reflector_reads_the_diff_and_the_output(shop, repository, tmp_path):
    script = f"""
    cat > {tmp_path}/prompt; test ! -e notes.txt
    if grep -q '{LESSON}' {tmp_path}/prompt; then {MEND}; else {MEND_RATE}; echo x > notes.txt; fi
    """
    reflector, before = scripted(LESSON), contents(shop, with_git=True)
    result = loop(repository, reflector, command=["sh", "-ec", script]).invoke(TASK)

    assert (result["success"], result["best_trial"]) == (True, 2)
    assert "+TAX = 20" in reflector.prompts[0]
    assert "failed with status 1.\ntotal lacks tax" in reflector.prompts[0]
    assert contents(shop, with_git=True) == before
    git(shop, "apply", stdin=result["answer"].encode())
    assert git(shop, "status", "-s") == " M shop/rates.py\n M shop/totals.py\n"


def test_the_answer_is_the_diff_byte_for_byte(shop, repository):
    text = "```diff\n```\n<think>\nThought.</think>\n````\r\n \n\t\n"
    write = f"open('z.md', 'wb').write({text.encode()!r})"
    result = loop(repository, max_trials=1, command=[sys.executable, "-c", write]).invoke(TASK)
    git(shop, "apply", stdin=result["answer"].encode())
    assert (shop / "z.md").read_bytes() == text.encode()


def test_the_prompt_holds_the_failure_and_no_shell_reads_it(repository, tmp_path):
    task = f"Mend $(touch {tmp_path}/ran) `touch {tmp_path}/ran`; '\" {{prompt}}"
    command = f"""sh -c 'printf %s "$0" > {tmp_path}/prompt' {{prompt}}"""
    loop(repository, max_trials=1, command=command).invoke({"task": task})

    assert task in (prompt := (tmp_path / "prompt").read_text())
    assert "failed with status 1.\ntotal lacks tax" in prompt
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ({"command": "sh -c 'agent {prompt}'"}, "whole argument"),
        ({"command": "agent | tee log"}, "No shell"),
        ({"command": "agent 'open"}, "cannot be read"),
        ({"command": " "}, "is empty"),
        ({"command": "no-such-agent"}, "was not found"),
        ({}, "Give either"),
    ],
)
def test_an_agent_that_cannot_run_is_refused(repository, agent, reason):
    with pytest.raises(ValueError, match=reason):
        loop(repository, **agent).invoke(TASK)


@pytest.mark.parametrize(
    ("script", "passed", "feedback"),
    [
        ("echo out of credit; exit 3", False, "exited with status 3. No file was changed.\nout of credit"),
        (f"{MEND}; exit 3", True, "exited with status 3"),
        ("echo KEY=1 > .env", False, "were not kept"),
        ("seq 100000 > big.txt", False, "the limit is 400,000"),
    ],
)
def test_the_feedback_says_how_the_agent_ended(repository, script, passed, feedback):
    [trial] = loop(repository, max_trials=1, command=["sh", "-c", script]).invoke(TASK)["trials"]
    assert trial["passed"] is passed
    assert feedback in trial["feedback"]


def test_what_the_check_makes_is_not_in_the_diff(shop):
    with Repository(shop, check=f"echo x > program; {QUICK_CHECK}") as repository:
        result = loop(repository, command=["sh", "-c", f"{MEND}; echo y > program"]).invoke(TASK)
    assert (result["success"], "program" in result["answer"]) == (True, False)


@pytest.mark.parametrize("ending", ["exit", pytest.param("timeout", marks=pytest.mark.integration), "cancel"])
async def test_the_agent_and_its_children_end(repository, tmp_path, ending):
    file, seconds = tmp_path / "processes", "0" if ending == "exit" else "600"
    command = [sys.executable, "-Sc", STARTS_CHILDREN, file, "/bin/sleep", seconds]
    graph = loop(repository, max_trials=1, command=command, timeout=2 if ending == "timeout" else 600)
    run = asyncio.create_task(graph.ainvoke(TASK))
    while ending == "cancel" and not run.done() and not (file.exists() and file.read_text()):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    if ending == "cancel":
        run.cancel()
    [result] = await asyncio.gather(run, return_exceptions=True)

    started = [psutil.Process(pid) for pid in map(int, file.read_text().split()) if psutil.pid_exists(pid)]
    assert [process for process in started if process.status() != psutil.STATUS_ZOMBIE] == []
    assert ending != "timeout" or "stopped after 2 s" in result["trials"][0]["feedback"]


async def test_runs_that_overlap_have_a_workspace_each(repository):
    script = f"if grep -q first; then {MEND_RATE}; else {MEND_TOTAL}; fi; sleep 0.2"
    graph = loop(repository, max_trials=1, command=["sh", "-c", script])
    results = await graph.abatch([{"task": "first"}, {"task": "second"}])
    assert [("rates.py" in r["answer"], "totals.py" in r["answer"]) for r in results] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("path", ["sync", "async"])
def test_the_built_in_agent_searches_edits_and_checks(repository, path):
    model = scripted(
        calls_tools(("search", {"pattern": r"TAX\b"}), ("read_file", {"path": "no_such.py"})),
        calls_tools(
            ("edit_file", {"path": "shop/totals.py", "old": "return net", "new": "return net * RATE"}),
            ("edit_file", {"path": "shop/totals.py", "old": "RATE", "new": "(100 + TAX) // 100"}),
            ("run_command", {"command": MEND_RATE}),
            ("run_check", {}),
        ),
        "The rate was 0.",
    )
    graph = loop(repository, model=model)
    result = graph.invoke(TASK) if path == "sync" else asyncio.run(graph.ainvoke(TASK))

    assert (result["success"], result["usage"]["total_tokens"]) == (True, 45)
    assert "shop/rates.py:1:TAX = 0" in model.prompts[1]
    assert "There is no file no_such.py" in model.prompts[1]
    assert model.prompts[2].endswith("succeeded.")


def test_an_agent_that_runs_out_of_steps_is_judged_on_its_edits(repository):
    model = scripted(tool_call("run_command", command=MEND_RATE), tool_call("list_files", "second"))
    [trial] = loop(repository, max_trials=1, model=model, max_steps=2).invoke(TASK)["trials"]
    assert ("+TAX = 20" in trial["answer"], "ran out of steps" in trial["feedback"]) == (True, True)


def test_a_resumed_trial_starts_from_its_first_step(repository):
    mend = tool_call("run_command", command=MEND)
    model, config = scripted(mend, KeyError("down"), mend, "Done."), {"configurable": {"thread_id": "1"}}
    graph = loop(repository, model=model, checkpointer=InMemorySaver())
    with pytest.raises(KeyError):
        graph.invoke(TASK, config)

    assert graph.invoke(None, config)["success"]
    assert isinstance(model.calls[2][-1], HumanMessage)


def test_the_built_in_agent_is_confined(shop, repository, tmp_path):
    (secret := tmp_path / "outside.txt").write_text("private")
    (shop / "link").symlink_to(secret)
    paths = "link", str(secret), "../../../../outside.txt", str(shop / "shop/rates.py")
    attempts = [
        *(("read_file", {"path": path}) for path in paths),
        *(("write_file", {"path": path, "content": "x"}) for path in paths),
        *(("search", {"pattern": "priv", "path": path}) for path in (*paths, ".")),
        ("run_command", {"command": f"cat link; echo x > link; echo x > '{shop}/shop/rates.py'"}),
    ]
    model, before = scripted(calls_tools(*attempts), "I cannot."), contents(tmp_path)
    loop(repository, max_trials=1, model=model).invoke(TASK)

    assert model.prompts[1].count("leads outside the project") == 12
    assert "private" not in model.prompts[1]
    assert contents(tmp_path) == before


def test_the_file_tools_keep_line_endings_and_page_what_is_long(shop, repository):
    many = {f"data/{number // 100}/{number}.txt": "x\n" for number in range(300)}
    make(
        shop, {**many, "a b.txt": "one\r\ntwo\r\ntwo\r\n", ".gitignore": "*.log", "a.log": "x"}, commit=False
    )
    workspace = repository.take()
    tools = {tool.name: tool.invoke for tool in file_tools(workspace)}

    assert "occurs 2 times, at lines 2, 3" in tools["edit_file"](
        {"path": "a b.txt", "old": "two", "new": "2"}
    )
    assert tools["edit_file"]({"path": "a b.txt", "old": "one\ntwo", "new": "1\n2"}).endswith("2\t2\n3\ttwo")
    assert tools["search"]({"pattern": "return", "context": 1}).startswith("shop/totals.py:4:def total(net):")
    assert (workspace.folder / "a b.txt").read_bytes() == b"1\r\n2\r\ntwo\r\n"
    assert tools["read_file"]({"path": "a b.txt", "start": 2, "lines": 1}) == "2\t2\n[The file has 3 lines.]"
    assert tools["list_files"]({}).split("\n")[:4] == [".gitignore", "a b.txt", "data/0/", "data/1/"]
    assert tools["list_files"]({"path": "*tals.py"}) == "shop/totals.py\ntests/test_totals.py"
    assert tools["search"]({"pattern": "^x$"}).endswith("[100 more. Ask for less.]")
    assert tools["search"]({"pattern": "("}).startswith("Error")


def test_text_that_was_read_from_a_file_with_mixed_line_endings_can_be_edited(shop, repository):
    (shop / "mixed.txt").write_bytes(b"a\r\nb\nc\r\nd\ne\r\n")
    workspace = repository.take()
    tools = {tool.name: tool.invoke for tool in file_tools(workspace)}

    tools["edit_file"]({"path": "mixed.txt", "old": "a\nb\nc\nd", "new": "a\nb\nC\nd"})
    assert (workspace.folder / "mixed.txt").read_bytes() == b"a\r\nb\nC\r\nd\ne\r\n"
    tools["write_file"]({"path": "mixed.txt", "content": "a\nb\nd\nf\n"})
    assert (workspace.folder / "mixed.txt").read_bytes() == b"a\r\nb\nd\nf\r\n"


def test_a_file_saved_on_windows_is_searched_by_line_and_keeps_its_byte_order_mark(shop, repository):
    (shop / "build.ps1").write_bytes("\ufeffone\r\ntwo\r\n".encode())
    workspace = repository.take()
    tools = {tool.name: tool.invoke for tool in file_tools(workspace)}

    assert tools["search"]({"pattern": "^two$"}).rstrip() == "build.ps1:2:two"
    tools["write_file"]({"path": "build.ps1", "content": "é\n"})
    assert (workspace.folder / "build.ps1").read_bytes() == "\ufeffé\r\n".encode()


def test_your_own_agent_changes_nothing_through_a_link(tmp_path, shop, monkeypatch):
    make(
        shop, {"node_modules/dep/index.js": "wrong\n", ".gitignore": "node_modules/\n.venv/\n"}, commit=False
    )
    (shop / "node_modules/own").symlink_to("../shop")
    (shop / "shared").symlink_to(make(tmp_path / "shared", {"a.txt": "wrong\n"}, commit=False))
    venv.create(shop / ".venv", symlinks=True)
    install = shop / ".venv/bin/install-it"
    install.write_text(f"#!{shop}/.venv/bin/python\nimport sys\nopen(sys.prefix + '/installed', 'w')\n")
    install.chmod(0o755)
    monkeypatch.setenv("PATH", str(install.parent), prepend=":")
    script = """
    git checkout -q .; grep wrong node_modules/dep/index.js shared/a.txt; install-it; test -e .venv/installed
    echo right > node_modules/dep/index.js; echo right > shared/a.txt
    echo '# new' >> node_modules/own/rates.py
    """
    before = contents(tmp_path)
    with Repository(shop, check="grep right node_modules/dep/index.js") as repository:
        result = loop(repository, command=["sh", "-ec", script]).invoke(TASK)

    assert contents(tmp_path) == before
    assert not result["success"]
    for trial in result["trials"]:
        assert "+# new" in trial["answer"]
        assert "own: .venv, node_modules, shared." in trial["feedback"]
