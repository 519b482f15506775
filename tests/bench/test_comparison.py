import json
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ModelAuthenticationError, ModelInvalidRequestError
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from reflexion_graph import Verdict
from reflexion_graph.bench import compare, read_report
from reflexion_graph.bench.strategies import rising_temperature
from reflexion_graph.evaluators import ExactMatch
from reflexion_graph.memory import ChromaMemory
from tests.bench.pupil import ALIKE, TASKS, is_reflecting, pupil, reply
from tests.fakes import ScriptedModel, scripted, tool_call

CALL = 15
WITHOUT_CHROMA = "single,retry,feedback,paper"


def curves(report):
    return {each.name: [point.solved for point in each.by_trial] for each in report.strategies}


def test_each_strategy_solves_what_its_prompt_lets_it():
    report = compare(pupil(), TASKS, out="run", strategies=WITHOUT_CHROMA, max_trials=3)
    assert curves(report) == {"single": [1], "retry": [1, 1, 1], "feedback": [1, 2, 2], "paper": [1, 3, 3]}
    assert report.finding == (
        "Too few tasks to tell: the paper's Reflexion solved 3 of 4 and plain retry 1 "
        "(+50 points, 95% interval -26 to +93); it used 1.2 times the tokens."
    )
    assert "Retries were told by the gold answer" in report.notes[0]
    assert json.loads(Path("run/report.json").read_text()) == report.model_dump()
    assert read_report("run") == report


def test_a_shared_first_attempt_is_charged_to_every_strategy_and_paid_for_once():
    model = pupil()
    report = compare(model, TASKS, out="run", strategies=WITHOUT_CHROMA, max_trials=3)
    assert {each.name: each.tokens // CALL for each in report.strategies} == {
        "single": 4,
        "retry": 10,
        "feedback": 9,
        "paper": 12,
    }
    assert report.tokens_spent == CALL * len(model.calls) == CALL * (4 + 10 + 9 + 12 - 3 * 4)


def test_a_point_on_the_curve_is_what_a_run_with_so_many_trials_gives():
    long = compare(pupil(), TASKS, out="long", strategies="paper", max_trials=3).strategy("paper")
    short = compare(pupil(), TASKS, out="short", strategies="paper", max_trials=2).strategy("paper")
    assert long.by_trial[:2] == short.by_trial


def test_the_first_verdict_is_shared_too_so_a_fickle_evaluator_cannot_unpair_it():
    rulings = iter([True, False, False, False])
    report = compare(
        pupil(), TASKS[:1], out="run", strategies=WITHOUT_CHROMA, evaluator=lambda attempt: next(rulings)
    )
    assert [each.solved for each in report.strategies] == [1, 1, 1, 1]


def test_only_retries_of_the_temperature_strategy_run_hotter():
    temperatures = []

    class Warm(ScriptedModel):
        temperature: float = 0.2

        def _generate(self, *args, **kwargs):
            temperatures.append(self.temperature)
            return super()._generate(*args, **kwargs)

    compare(Warm(script=["wrong"]), TASKS[:1], out="run", strategies="retry,temperature", max_trials=3)
    assert temperatures == [0.2, 0.2, 0.2, 0.6, 1.0]


@pytest.mark.parametrize(("own", "expected"), [(None, [0.75, 1]), (0, [0.5, 1]), (1, [1.25, 1.5])])
def test_the_temperature_rises_from_wherever_it_starts(own, expected):
    assert [rising_temperature(own, trial, 3) for trial in (2, 3)] == expected


def test_a_model_without_a_temperature_cannot_be_asked_to_run_hotter():
    with pytest.raises(ValueError, match="`temperature` cannot run"):
        compare(pupil(), TASKS, out="run", strategies="temperature")


def test_a_grader_decides_success_and_shows_false_passes_and_false_fails():
    tasks = [{"task": name, "data": name} for name in ("flattered", "wronged", "fair")]
    report = compare(
        scripted("an answer"),
        tasks,
        out="run",
        strategies="single,retry",
        max_trials=2,
        evaluator=lambda attempt: attempt.data != "wronged",
        grader=lambda attempt: attempt.data != "flattered",
    )
    single, retry = report.strategies
    assert (retry.solved, retry.false_passes, retry.false_fails) == (2, 1, 1)
    assert (single.solved, single.false_passes) == (2, None)


def test_the_paper_returns_its_last_attempt_and_retry_with_feedback_its_best():
    report = compare(
        ScriptedModel(script=lambda messages: "worse" if "good" in messages[-1].text else "good"),
        [{"task": "Write."}],
        out="run",
        strategies="feedback,no-reflection",
        max_trials=2,
        evaluator=lambda attempt: Verdict(False, 0.9 if attempt.answer == "good" else 0.1),
        grader=lambda attempt: attempt.answer == "good",
    )
    assert curves(report) == {"feedback": [1, 1], "no-reflection": [1, 0]}


def test_an_agent_of_ones_own_acts_once_for_the_shared_attempt():
    refunds = []

    def refund(order: int) -> str:
        """Refund an order."""
        refunds.append(order)
        return "Refunded."

    model = ScriptedModel(
        script=lambda said: "right" if said[-1].type == "tool" else tool_call("refund", order=7)
    )
    agent = create_agent(model, [refund])
    report = compare(scripted("unused"), TASKS[:1], out="run", strategies=WITHOUT_CHROMA, actor=agent)
    assert (refunds, [each.tokens for each in report.strategies]) == ([7], [2 * CALL] * 4)
    assert 'refund({"order": 7})' in report.tasks[0].runs["paper"].trials[0].trajectory


def test_no_strategy_repeats_the_tool_calls_of_a_shared_attempt_that_failed():
    refunds = []

    def refund(order: int) -> str:
        """Refund an order."""
        refunds.append(order)
        return "Refunded."

    def script(said):
        return "wrong" if any(each.type == "tool" for each in said) else tool_call("refund", order=7)

    settings = {"strategies": WITHOUT_CHROMA, "max_trials": 2, "reflector": scripted("Be right.")}
    report = compare(ScriptedModel(script=script), TASKS[:1], out="run", tools=[refund], **settings)
    assert (refunds, [len(run.trials) for run in report.tasks[0].runs.values()]) == ([7], [1, 2, 2, 2])


def test_each_trial_of_an_agent_starts_afresh():
    model = scripted("wrong", "wrong again", "right")
    report = compare(model, TASKS[:1], out="run", strategies="retry", actor=create_agent(model, []))
    assert [trial.answer for trial in report.tasks[0].runs["retry"].trials] == [
        "wrong",
        "wrong again",
        "right",
    ]
    assert [len(call) for call in model.calls] == [1, 1, 1]


def test_tasks_run_at_once():
    together = threading.Barrier(4, timeout=60)

    def actor(state):
        together.wait()
        return {"messages": [AIMessage("right")]}

    report = compare(
        pupil(), TASKS, out="run", strategies="single", actor=RunnableLambda(actor), concurrency=4
    )
    assert report.strategy("single").solved == 4
    assert "No model reported its token usage" in report.notes[0]


def test_a_task_that_errors_is_counted_and_not_dropped():
    model = ScriptedModel(
        script=lambda said: ModelInvalidRequestError("No.") if "(easy)" in said[-1].text else reply(said)
    )
    report = compare(model, TASKS, out="run", strategies="retry,paper", max_trials=2)
    paper = report.strategy("paper")
    assert (report.total, paper.solved, paper.errors, paper.rate) == (4, 2, 1, 0.5)
    assert "Runs that met an error: 2" in report.notes[0]


def test_a_broken_evaluator_is_an_error_and_not_a_wrong_answer():
    report = compare(pupil(), TASKS, out="run", strategies="retry", evaluator=lambda attempt: 1 / 0)
    run = report.tasks[0].runs["retry"]
    assert (report.strategy("retry").errors, run.trials[0].passed) == (4, None)
    assert run.error.startswith("ZeroDivisionError")


def test_a_refused_key_stops_the_comparison_and_is_no_error_of_a_task():
    model = scripted(ModelAuthenticationError("Wrong key."))
    with pytest.raises(ModelAuthenticationError):
        compare(model, TASKS, out="run", strategies=WITHOUT_CHROMA, concurrency=1)
    assert (len(model.calls), read_report("run").unfinished) == (1, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategies": "retry,best"}, "no strategy 'best'"),
        ({"strategies": "no-tests"}, "needs hidden tests"),
        ({"max_trials": 0}, "`max_trials` must be"),
        ({"patience": 1}, "takes no 'patience'"),
        ({"window": -1}, "window=-1"),
        ({"evaluator": "exact"}, "must be a callable"),
        ({"grader": ExactMatch}, "`grader` must be an evaluator"),
        ({"actor": lambda state: state["messages"]}, "Wrap one that acts in RunnableLambda"),
        ({"reasoning": "react"}, "is for HotPotQA"),
        ({"train": 1.0}, "share between 0 and 1"),
        ({"train": 0.5, "strategies": "retry"}, "Only the strategy `reflexion`"),
        ({"train": TASKS[:1]}, "also among the training tasks"),
        ({"dollar_cap": 0}, "must be a number above 0"),
        ({"prices": {"scripted": 2}}, "dollars per million tokens"),
        ({"escalate_to": pupil(), "actor": RunnableLambda(str)}, "a function that makes the actor"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_spent_or_written(settings, message):
    model = pupil()
    with pytest.raises((ValueError, TypeError), match=message):
        compare(model, TASKS, out="run", **settings)
    assert not model.calls
    assert not Path("run").exists()


def sums(*numbers):
    return [{"task": f"What is {n} + 67? (taught)", "reference": "right"} for n in numbers]


def test_reflexion_learns_into_its_own_memory_and_leaves_the_users_alone():
    report = compare(pupil(), sums(58, 59), out="run", max_trials=2, concurrency=1, embeddings=ALIKE)
    assert (curves(report)["paper"], curves(report)["reflexion"]) == ([0, 2], [1, 2])
    assert report.tasks[1].runs["reflexion"].recalled == ["Check the carry in every sum."]
    assert "`temperature` was left out" in " ".join(report.notes)
    assert [path.name for path in Path().iterdir()] == ["run"]


def test_training_tasks_teach_a_memory_that_is_then_frozen():
    model = pupil()
    scored = [*sums(*range(6)), TASKS[-1]]
    report = compare(
        model, scored, out="run", strategies="retry,reflexion", max_trials=2, train=sums(58), embeddings=ALIKE
    )
    assert curves(report) == {"retry": [0, 0], "reflexion": [6, 6]}
    assert (report.total, report.strategy("reflexion").training_tokens) == (7, 3 * CALL)
    assert report.transfer.sentence.startswith("A first attempt after training did better than one without")
    # One lesson in training, and one between the hopeless task's two trials. None after its last.
    assert sum(map(is_reflecting, model.calls)) == 2
    assert len(ChromaMemory("run/memory", embeddings=ALIKE).lessons()) == 1


def test_a_share_of_the_tasks_can_be_the_training_tasks():
    report = compare(
        pupil(), sums(*range(4)), out="run", strategies="retry,reflexion", train=0.25, embeddings=ALIKE
    )
    assert (report.total, report.strategy("reflexion").by_trial[0].solved) == (3, 3)
