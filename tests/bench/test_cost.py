"""Dollars, their cap, and escalating to a stronger model."""

from pathlib import Path

import pytest
from langchain.agents import create_agent

from reflexion_graph.bench import compare, read_report
from reflexion_graph.evaluators import Judge
from tests.bench.pupil import TASKS, is_reflecting, pupil
from tests.fakes import ScriptedModel, scripted

# A call takes 10 tokens in and 5 out, so it costs $0.02 or $1.
PRICES = {"scripted": {"input": 1_000, "output": 2_000}, "strong": {"input": 100_000, "output": 0}}


def run(model, **settings):
    settings = {"strategies": "retry,paper", "max_trials": 2, "concurrency": 1, **settings}
    return compare(model, TASKS[:2], out="run", **settings)


def strong():
    return ScriptedModel(script=["Answer: right"], model_name="strong")


def test_a_strategy_is_charged_for_a_shared_attempt_and_the_folder_pays_for_it_once():
    report = run(pupil(), prices=PRICES)
    assert ([each.dollars for each in report.strategies], report.dollars_spent) == ([0.06, 0.08], 0.1)
    assert "cost: $0.10" in Path("run/report.html").read_text("utf-8")
    assert read_report("run") == report


def test_a_strategy_that_called_a_model_without_a_price_has_an_unknown_cost():
    report = run(pupil(), reflector=strong(), prices={"scripted": PRICES["scripted"]})
    assert ([each.dollars for each in report.strategies], report.dollars_spent) == ([0.06, None], None)
    assert "<td>unknown</td>" in Path("run/report.html").read_text("utf-8")


def test_a_cap_in_dollars_covers_all_that_the_folder_has_spent():
    model = pupil()
    for _ in range(2):
        report = run(model, prices=PRICES, dollar_cap=0.04)
        assert (report.dollars_spent, report.unfinished, len(model.calls)) == (0.04, 1, 2)
    assert run(model, prices=PRICES, dollar_cap=1).dollars_spent == 0.1


def test_a_cap_in_dollars_stops_at_the_first_call_without_a_price():
    model = pupil()
    with pytest.raises(ValueError, match="a budget in dollars cannot be kept"):
        run(model, dollar_cap=5)
    assert len(model.calls) == 1
    with pytest.raises(ValueError, match=r"logged in run is unknown.*another folder"):
        run(model, dollar_cap=5, prices=PRICES)
    assert run(model).strategy("retry").errors == 0


def test_a_graders_calls_count_against_the_cap_and_against_no_strategy():
    grader = Judge(scripted("Verdict: PASS"), "Is right.")
    report = run(pupil(), strategies="single", grader=grader, token_cap=30)
    assert (report.tokens_spent, report.unfinished, report.strategy("single").tokens) == (30, 1, 15)


def test_the_stronger_model_makes_the_retries_and_reflects():
    cheap, stronger = pupil(), strong()
    report = run(cheap, escalate_to=stronger, prices=PRICES)
    assert [(each.solved, each.escalated, each.dollars) for each in report.strategies] == [
        (2, 1, 1.04),
        (2, 1, 2.04),
    ]
    assert (len(cheap.calls), sum(map(is_reflecting, stronger.calls)), len(stronger.calls)) == (2, 1, 3)


def test_an_actor_of_ones_own_is_made_again_from_the_stronger_model():
    report = run(scripted("No."), escalate_to=strong(), actor=lambda chat: create_agent(chat, []))
    assert [trial.answer for trial in report.tasks[0].runs["retry"].trials] == ["No.", "Answer: right"]
