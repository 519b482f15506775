"""The rules reach agents that we did not build."""

import re
import runpy
from pathlib import Path

import pytest

from reflexion_graph.memory import ChromaMemory
from tests.mock_openai import MockOpenAI, calls_tool

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _default_model(monkeypatch):
    monkeypatch.delenv("REFLEXION_MODEL", raising=False)


def test_a_hand_built_graph_shows_the_policy_after_what_it_found():
    with MockOpenAI("79, Ann.") as server:
        names = runpy.run_path(str(CHECKOUT / "examples/own_graph.py"))

    assert re.search(r"is 69.*is 79.*Call me Ann.*What is a tune-up\?$", server.prompts[0], re.DOTALL)
    mark = names["result"]["messages"][-1].response_metadata["reflexion"]
    assert len(names["memory"].as_shown(mark, user="ann")) == 2


def test_a_subagent_is_shown_the_policy():
    handover = calls_tool("task", subagent_type="pricer", description="What is a tune-up?")
    with MockOpenAI(handover, "EUR 79.", "It is EUR 79.") as server:
        runpy.run_path(str(CHECKOUT / "examples/subagent.py"))

    assert "A tune-up is 79." in server.prompts[1]
    assert [prompt.count("Quote prices in EUR.") for prompt in server.prompts] == [1, 1, 1]


def test_the_manuals_call_of_the_openai_sdk_sends_the_policy_and_the_notes():
    ChromaMemory().add("A tune-up is 79.")
    ChromaMemory().add("Call me Ann.", user="ann")
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/agents.md").read_text("utf-8"), re.DOTALL)
    with MockOpenAI("79, Ann.") as server:
        exec(next(code for code in blocks if "import OpenAI" in code), {})

    system, asked = server.requests[0]["messages"]
    assert ("A tune-up is 79." in system["content"], "Call me Ann." in asked["content"]) == (True, True)
