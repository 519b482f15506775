"""Runs that are killed, cancelled or stopped with Ctrl-C."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

import psutil
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from reflexion_graph import create_reflexion
from reflexion_graph.evaluators import ExactMatch, UnitTests
from reflexion_graph.memory import ChromaMemory, WindowMemory
from tests.fakes import scripted
from tests.mock_openai import MockOpenAI

THREAD = {"configurable": {"thread_id": "one"}}
FRANCE = {"task": "Name the capital of France.", "reference": "Paris"}

KILLED_AFTER_ITS_FIRST_WRITE = f"""
import os, signal
from langgraph.checkpoint.sqlite import SqliteSaver
from reflexion_graph import create_reflexion
from reflexion_graph.evaluators import ExactMatch
from reflexion_graph.memory import ChromaMemory

class Doomed(ChromaMemory):
    def record(self, *args, **kwargs):
        super().record(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGKILL)

with SqliteSaver.from_conn_string("runs.db") as saver:
    graph = create_reflexion("openai:any", evaluator=ExactMatch(), memory=Doomed(), checkpointer=saver)
    graph.invoke({FRANCE}, {THREAD}, durability="sync")
"""


def test_a_killed_run_resumes_without_paying_or_storing_twice():
    with MockOpenAI("Lyon", "Wrong city.\nRule: Use a map.", "Paris") as server:
        killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_ITS_FIRST_WRITE], check=False)
        assert (killed.returncode, len(ChromaMemory().lessons())) == (-signal.SIGKILL, 1)
        with SqliteSaver.from_conn_string("runs.db") as saver:
            result = create_reflexion("openai:any", evaluator=ExactMatch(), checkpointer=saver).invoke(
                None, THREAD
            )

    assert (result["best_trial"], len(server.requests), result["usage"]["total_tokens"]) == (2, 3, 45)
    assert [lesson.state for lesson in ChromaMemory().lessons()] == ["promoted"]


@pytest.fixture
def endless():
    """Code that starts a process, which a test can find by its argument."""
    mark = f"600.{uuid4().int % 10**9}"

    def is_running():
        return any(mark in (process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"]))

    return f"import subprocess\ndef f():\n    subprocess.run(['sleep', '{mark}'])", is_running


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("Gave up waiting.")


async def test_a_cancelled_run_leaves_no_process_and_can_be_resumed(endless):
    code, is_running = endless
    model, saver = scripted(code), InMemorySaver()
    graph = create_reflexion(
        model, evaluator=UnitTests(timeout=500), memory=WindowMemory(), checkpointer=saver
    )
    run = asyncio.create_task(graph.ainvoke({"task": "Write f().", "tests": ["assert f()"]}, THREAD))
    await asyncio.to_thread(wait_until, is_running)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await asyncio.to_thread(wait_until, lambda: not is_running())

    lenient = create_reflexion(
        model, evaluator=lambda attempt: True, memory=WindowMemory(), checkpointer=saver
    )
    assert ((await lenient.ainvoke(None, THREAD))["answer"], len(model.calls)) == (code, 1)


def test_ctrl_c_stops_the_command_leaves_no_process_and_keeps_the_lessons(endless):
    code, is_running = endless
    command = [
        Path(sys.executable).with_name("reflexion"),
        "solve",
        "Write f().",
        "--test",
        "assert f()",
        "--timeout=500",
    ]
    with MockOpenAI("def f(): pass", "I returned nothing.", code):
        # A job started in the background inherits an ignored SIGINT.
        listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as solving:
            try:
                wait_until(is_running)
                solving.send_signal(signal.SIGINT)
                _, printed = solving.communicate(timeout=60)
            finally:
                solving.kill()
    wait_until(lambda: not is_running())

    assert (solving.returncode, printed.splitlines()[-1]) == (130, "Interrupted.")
    assert [lesson.text for lesson in ChromaMemory().lessons()] == ["I returned nothing."]
