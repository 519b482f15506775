"""text-davinci-003's recorded ReAct runs on HotPotQA, played back through the real graph and actor."""

import json
from itertools import accumulate

import pytest
from langchain_core.runnables import ensure_config
from langchain_core.tools import tool

from reflexion_graph import create_reflexion
from reflexion_graph.actors import text_react
from reflexion_graph.evaluators import ExactMatch
from reflexion_graph.memory import WindowMemory
from tests.fakes import ScriptedModel

pytestmark = pytest.mark.integration

PAPERS_STEPS = 6


class Recording:
    """Plays one question's trials in order: the model's side, and the tools'."""

    def __init__(self, trials):
        self.trials = trials
        self.step = None

    @property
    def trial(self):
        return self.trials[ensure_config()["metadata"]["reflexion_trial"] - 1]

    def act(self, messages):
        taken = sum(message.type == "ai" for message in messages)
        if taken:
            assert messages[-1].text.startswith("Observation: ")
        if taken >= len(self.trial["steps"]):
            return ""  # The paper's run stopped early, at its limit on tokens.
        self.step = self.trial["steps"][taken]
        return f"Thought {taken + 1}: {self.step['thought']}\nAction {taken + 1}: {self.step['action']}"

    def reflect(self, messages):
        return self.trial["reflection"] or ""

    def tool(self, name):
        @tool(name, description="Gives the recorded observation.")
        def observe(text: str) -> str:
            recorded = self.step["action"].replace('"', "").replace("'", "").lower()
            assert recorded.startswith(f"{name}[{text}]".replace('"', "").replace("'", "").lower())
            return self.step["observation"] or ""

        observe.metadata = {"readOnlyHint": True}  # As our own search has, so that each trial restarts.
        return observe


def replay(row):
    recording = Recording(row["trials"])
    model = ScriptedModel(script=recording.act)
    graph = create_reflexion(
        ScriptedModel(script=recording.reflect),
        actor=text_react(model, [recording.tool("search"), recording.tool("lookup")], max_steps=PAPERS_STEPS),
        evaluator=ExactMatch(),
        memory=WindowMemory(),
        max_trials=len(row["trials"]),
        patience=None,
    )
    return graph.invoke({"task": row["question"], "reference": row["gold"]})


def test_the_replay_solves_the_same_51_questions_with_the_same_answers(benchmark_data):
    with (benchmark_data / "hotpotqa/react_reflexion.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    results = {row["id"]: replay(row) for row in rows}

    recorded = {row["id"]: [trial["correct"] for trial in row["trials"]] for row in rows}
    assert {
        key: [trial["passed"] for trial in result["trials"]] for key, result in results.items()
    } == recorded
    solved_at = [len(result["trials"]) for result in results.values() if result["success"]]
    assert list(accumulate(solved_at.count(number) for number in range(1, 6))) == [32, 42, 48, 50, 51]

    differences = [
        (row["id"], theirs["trial"], theirs["answer"], ours["answer"])
        for row in rows
        for theirs, ours in zip(row["trials"], results[row["id"]]["trials"], strict=True)
        if (theirs["answer"] or "").strip() != ours["answer"]
    ]
    assert differences == []
