from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.store.memory import InMemoryStore

from reflexion_graph.bench import compare, read_report
from reflexion_graph.memory import ChromaMemory, Outcome, StoreMemory, WindowMemory
from tests.bench.pupil import ALIKE, reply
from tests.fakes import ScriptedModel, tool_call
from tests.memory.parts import told

GOOD = "Check the carry in every sum."
HARMFUL = "Round every total up to ten."
TOO_LONG = "Greet the customer by name. " * 40 + "Always."
TASKS = [
    {"task_id": "needs-a-rule", "task": "What is 58 + 67? (taught)", "reference": "right"},
    {"task_id": "easy", "task": "What is 1 + 1? (easy)", "reference": "right"},
]


def is_shown(rule, messages):
    return any(rule in message.text for message in messages)


def obedient():
    def script(messages):
        misled = is_shown(HARMFUL, messages) and "(easy)" in messages[-1].text
        return "Answer: wrong" if misled else reply(messages)

    return ScriptedModel(script=script)


def run(memory, model=None, tasks=TASKS, **settings):
    return compare(model or obedient(), tasks, out="run", memory=memory, **{"max_trials": 1, **settings})


def outcomes(report):
    return {rule.text: (rule.shown, rule.won, rule.lost) for rule in report.rules}


@pytest.fixture
def memory():
    memory = StoreMemory(InMemoryStore(), embeddings=ALIKE, policy_tokens=100, rule_tokens=100)
    memory.add(GOOD, task="What is 5 + 7?")
    told(memory, HARMFUL, task="What is 3 + 4?", batch="monday", feedback="I am Ann.")
    memory.add("Call me Ann.", user="ann")
    memory.add(TOO_LONG, task="Hello.")
    return memory


def test_each_rule_is_listed_with_the_tasks_that_it_was_shown_on_won_and_lost(memory):
    before = memory.rules(state=None)
    report = run(memory, max_trials=2)

    both = ["needs-a-rule", "easy"]
    assert outcomes(report) == {
        HARMFUL: (both, [], ["easy"]),
        GOOD: (both, ["needs-a-rule"], []),
        TOO_LONG: ([], [], []),
    }
    assert (report.pending.wins, report.pending.losses) == (0, 1)
    assert {rule.text: rule.batch for rule in report.rules if rule.pending} == {HARMFUL: "monday"}
    assert report.rules[-1].text == TOO_LONG
    assert [each.name for each in report.strategies] == ["reflexion", "no-pending", "no-memory"]
    assert "a first attempt with your rules solved 1 of 2 and one with no memory 1" in report.finding
    assert HARMFUL in Path("run/report.html").read_text("utf-8")
    assert read_report("run") == report
    assert memory.rules(state=None) == before


def test_pending_rules_can_be_left_out(memory):
    report = run(memory, pending=False)
    assert outcomes(report) == {
        GOOD: (["needs-a-rule", "easy"], ["needs-a-rule"], []),
        TOO_LONG: ([], [], []),
    }
    assert (report.memory.wins, report.memory.losses) == (1, 0)


@pytest.mark.parametrize("through", ["tools", "actor"])
def test_a_pending_rule_steers_no_tool_unless_that_is_asked_for(memory, through):
    refunds = []

    def refund(order: int) -> str:
        """Refund an order."""
        refunds.append(order)
        return "Refunded."

    def script(said):
        obeys = is_shown(HARMFUL, said) and said[-1].type != "tool"
        return tool_call("refund", order=7) if obeys else "right"

    model = ScriptedModel(script=script)
    acting = {through: [refund] if through == "tools" else create_agent(model, [refund])}
    report = run(memory, model, TASKS[:1], **acting)
    assert (refunds, report.pending) == ([], None)
    assert report.notes[-1].startswith("Pending rules were left out")

    compare(model, TASKS[:1], out="asked", memory=memory, max_trials=1, pending=True, **acting)
    assert refunds == [7]


def test_once_the_memory_has_changed_it_resumes_only_on_the_folders_copy(memory):
    model = obedient()
    assert run(memory, model, token_cap=15, concurrency=1).unfinished == 2
    memory.approve(*(rule.id for rule in memory.rules(state="pending")))
    with pytest.raises(ValueError, match="memory was '3 rules with digest"):
        run(memory)
    report = run(ChromaMemory("run/memory", embeddings=ALIKE, policy_tokens=100, rule_tokens=100), model)
    assert (report.total, len(model.calls), report.rules[0].lost) == (2, 6, ["easy"])


def test_lessons_from_earlier_runs_of_a_task_are_not_shown(memory):
    earlier = {"run_id": "earlier", "trial": 1, "task": TASKS[1]["task"], "task_id": "easy", "passed": False}
    memory.remember(Outcome(**earlier, lesson="The answer was 2."))
    assert memory.recall(TASKS[1]["task"], task_id="easy")[0].text == "The answer was 2."
    assert sorted(run(memory).tasks[1].runs["reflexion"].recalled) == [GOOD, HARMFUL]


def test_the_folder_gets_no_users_own_rule_or_comment(memory):
    run(memory)
    assert [path for path in Path("run").rglob("*") if path.is_file() and b" Ann." in path.read_bytes()] == []


def test_the_rules_of_every_layer_are_tried(memory):
    layered = memory.with_namespace(["default", "team"])
    layered.add("Show each step.", pinned=True)
    assert {GOOD, "Show each step."} <= {rule.text for rule in run(layered).rules if rule.shown}


def test_a_blank_folder_keeps_no_rule_of_a_memory_that_was_tried_in_it(memory):
    run(memory, ScriptedModel(script=[RuntimeError("Down.")]))
    report = compare(obedient(), TASKS[:1], out="run", strategies="reflexion", max_trials=1, embeddings=ALIKE)
    assert report.tasks[0].runs["reflexion"].recalled == []


def test_an_error_is_no_loss_for_a_rule(memory):
    model = ScriptedModel(script=lambda said: RuntimeError("Down.") if is_shown(GOOD, said) else reply(said))
    assert outcomes(run(memory, model))[GOOD] == (["needs-a-rule", "easy"], [], [])


def test_it_says_when_rules_were_learned_on_the_tasks_that_score_them(memory):
    memory.add("Add the tens first.", task=TASKS[0]["task"])
    assert "Rules that were learned on these same tasks: 1." in run(memory).notes[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory": WindowMemory()}, "has no rules to try"),
        ({"memory": ".reflexion"}, "must be a ChromaMemory or a StoreMemory"),
        ({"memory": ChromaMemory("mistyped", embeddings=ALIKE)}, "has no rules to try"),
        ({"strategies": "retry,paper"}, "run the strategy `reflexion` and another"),
        ({"strategies": "reflexion"}, "run the strategy `reflexion` and another"),
        ({"memory": None, "strategies": "no-pending"}, "needs a memory of your own"),
        ({"train": 0.5}, "Leave out `train`"),
    ],
)
def test_a_memory_that_cannot_be_tried_is_refused_before_anything_is_written(memory, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(**{"memory": memory, **settings})
    assert not Path("run").exists()
