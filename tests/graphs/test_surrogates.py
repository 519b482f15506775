"""Half an emoji, as a JavaScript client leaves when it cuts a text, passes the real SDK wherever it is."""

import pytest
from langchain.agents import create_agent

from reflexion_graph import ReflexionMiddleware, create_reflexion
from reflexion_graph.evaluators import Judge
from reflexion_graph.memory import WindowMemory
from tests.mock_openai import MockOpenAI, calls_tool

HALF = "\ud83d"
MODEL = "openai:any"


def look(title: str) -> str:
    """Look a page up."""
    return f"Page {HALF}"


def graph(tools, **options):
    return create_reflexion(MODEL, tools=tools, **options)


def agent(tools, **options):
    return create_agent(MODEL, tools, middleware=[ReflexionMiddleware(**options)])


@pytest.mark.parametrize(("build", "tools"), [(graph, []), (graph, [look]), (agent, [look])])
def test_in_the_task_a_tool_call_its_result_the_reply_the_feedback_and_the_lesson(build, tools):
    def evaluator(attempt):
        return bool(attempt.trials), f"Wrong {HALF}"

    calls = [calls_tool("look", title=f"Title {HALF}")] if tools else []
    with MockOpenAI(*calls, f"Lyon {HALF}", f"I guessed {HALF}", "Paris") as server:
        loop = build(tools, evaluator=evaluator, memory=WindowMemory())
        result = loop.invoke({"messages": [("user", f"Capital {HALF}")]})

    assert result["messages"][-1].text == "Paris"
    for word in ("Capital", "Lyon", "Wrong", "I guessed", *(["Page"] if tools else [])):
        assert f"{word} \\ud83d" in server.prompts[-1]


def test_in_what_a_judge_is_shown():
    with MockOpenAI(f"Paris {HALF}", "PASS") as server:
        loop = graph([], evaluator=Judge(MODEL, "It is right."), memory=WindowMemory())
        assert loop.invoke({"task": "Capital?"})["success"]
    assert "Paris \\ud83d" in server.prompts[-1]
