"""Runs that an earlier version paused in their second trial must resume in this one."""

import shutil
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from reflexion_graph import ReflexionMiddleware, create_reflexion
from reflexion_graph.evaluators import Human
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted

FIXTURES = Path(__file__).parents[1] / "fixtures"
PARTS = {"evaluator": Human(), "memory": WindowMemory(), "retry": "revise"}


def atlas() -> str:
    """Read the entry on France."""
    return "Lyon, Nice and the capital, Paris."


LOOPS = {
    "graph": lambda model, saver, **options: create_reflexion(
        model, tools=[atlas], checkpointer=saver, **PARTS | options
    ),
    "middleware": lambda model, saver, **options: create_agent(
        model, [atlas], middleware=[ReflexionMiddleware(**PARTS | options)], checkpointer=saver
    ),
}


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize("max_trials", [5, 30])
@pytest.mark.parametrize("stored_format", ["1", "2", "2-rules"])
def test_a_stored_run_resumes_with_its_trials_lessons_and_tool_results(name, max_trials, stored_format):
    """The run in format 2 allowed 30 trials, so it also shows whether LangGraph still reads its deltas."""
    shutil.unpack_archive(FIXTURES / f"checkpoints-{stored_format}.zip")
    model, thread = scripted("I guessed again.", "Paris"), {"configurable": {"thread_id": name}}
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        loop = LOOPS[name](model, saver, max_trials=max_trials)
        loop.invoke(Command(resume="no"), thread)
        result = loop.invoke(Command(resume="yes"), thread)

    assert [trial["answer"] for trial in result.get("reflexion", result)["trials"]] == [
        "Lyon",
        "Nice",
        "Paris",
    ]
    assert "Rule: Read the whole entry." in model.prompts[-1]
    assert atlas() in model.prompts[-1]


@pytest.mark.parametrize("name", LOOPS)
def test_a_stored_run_goes_on_with_the_rules_that_it_was_shown(name, memory):
    shutil.unpack_archive(FIXTURES / "checkpoints-2-rules.zip")
    model, thread = scripted("Rule: Name the capital.", "Paris"), {"configurable": {"thread_id": name}}
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        loop = LOOPS[name](model, saver, memory=memory)
        loop.invoke(Command(resume="no"), thread)
        result = loop.invoke(Command(resume="yes"), thread)

    recalled = result.get("reflexion", result)["recalled"]
    assert [rule["text"] in model.prompts[-1] for rule in recalled] == [True] * len(recalled) != []
    assert [rule.text for rule in memory.rules("pending")] == ["Name the capital."]


def test_a_stored_chat_opens_whole_and_takes_its_next_turn(memory):
    shutil.unpack_archive(FIXTURES / "checkpoints-2-rules.zip")
    thread = {"configurable": {"thread_id": "chat"}}
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = create_agent(
            scripted("Rome"), middleware=[ReflexionMiddleware(memory=memory)], checkpointer=saver
        )
        stored = agent.get_state(thread).values
        result = agent.invoke({"messages": [("user", "And Italy?")]}, thread)

    assert (len(stored["messages"]), stored["reflexion"]["stop_reason"]) == (6, "unjudged")
    assert (result["messages"][:6], result["reflexion"]["answer"]) == (stored["messages"], "Rome")


def test_a_run_of_a_later_format_is_refused_with_its_output_so_far(monkeypatch):
    loop, thread = LOOPS["graph"](scripted("Lyon"), InMemorySaver()), {"configurable": {"thread_id": "one"}}
    loop.invoke({"task": "Name the capital of France."}, thread)
    monkeypatch.setattr("reflexion_graph.core.migration.CHECKPOINT_FORMAT", 2)

    with pytest.raises(ValueError, match="Upgrade it") as raised:
        loop.invoke(Command(resume="no"), thread)
    assert raised.value.result["answer"] == "Lyon"
