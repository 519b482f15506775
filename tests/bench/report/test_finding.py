import pytest

from reflexion_graph.bench.report.finding import StrategyRuns, finding, points
from reflexion_graph.bench.schema import Cost, RunLog, TrialLog


def run(solved_at, tokens):
    """A run of at most three trials. `solved_at` is a trial, `None` or "error"."""
    if solved_at == "error":
        return RunLog(error="The server failed.")
    trials = [
        TrialLog(number=n, right=n == solved_at, costs={"attempt": Cost(output_tokens=tokens)})
        for n in range(1, (solved_at or 3) + 1)
    ]
    return RunLog(trials=trials, returned=[trial.number for trial in trials], stop_reason="solved")


def compared(ours, theirs, tokens=100, **settings):
    side = StrategyRuns("reflection", [run(each, tokens) for each in ours], 3, **settings)
    return finding(side, StrategyRuns("plain retry", [run(each, 100) for each in theirs], 3))


def test_a_small_lead_is_too_few_tasks_to_tell():
    found = compared([3] * 3 + [None] * 7, [None] * 10, tokens=200)
    assert found.sentence == (
        "Too few tasks to tell: reflection solved 3 of 10 and plain retry 0 "
        "(+30 points, 95% interval -9 to +59); it used 2.0 times the tokens."
    )


@pytest.mark.parametrize(("total", "conclusion"), [(1, "too_few_tasks"), (30, "too_few_tasks"), (60, "same")])
def test_a_tie_means_the_same_only_with_enough_tasks(total, conclusion):
    assert compared([1] * total, [1] * total).conclusion == conclusion


def test_an_interval_clear_of_zero_that_the_exact_test_does_not_back_says_so():
    assert compared([3] * 5 + [None] * 5, [None] * 10).sentence.startswith(
        "Too few tasks to tell: reflection solved 5 of 10 and plain retry 0 "
        "(+50 points, 95% interval +5 to +78, but p = 0.06 by an exact test)"
    )


def test_a_clear_gain_at_the_same_cost():
    assert compared([3] * 10 + [None] * 10, [None] * 20).sentence == (
        "Reflection did better than plain retry, with 10 of 20 tasks solved against 0 "
        "(+50 points, 95% interval +21 to +70); it used about as many tokens."
    )


def test_a_clear_loss_is_said_as_plainly():
    assert compared([None] * 20, [3] * 20).sentence.startswith("Reflection did worse than plain retry")


@pytest.mark.parametrize(
    ("solved_at", "tokens", "ending"),
    [
        (3, 140, "when cut to 2 trials to cost no more, no gain is shown"),
        (2, 140, "when cut to 2 trials to cost no more, it is still ahead"),
        (2, 400, "so this does not show a gain at equal cost"),
    ],
)
def test_a_gain_that_costs_more_is_weighed_again_at_equal_cost(solved_at, tokens, ending):
    assert ending in compared([solved_at] * 10 + [None] * 10, [None] * 20, tokens).sentence


def test_a_gain_that_comes_from_the_other_sides_errors_is_not_claimed():
    found = compared([1] * 30, ["error"] * 10 + [1] * 20)
    assert (found.wins, found.conclusion) == (10, "errors")
    assert found.sentence.startswith("Too many errors to tell")


def test_two_strategies_that_only_met_errors_are_not_called_the_same():
    assert compared(["error"] * 100, ["error"] * 100).conclusion == "errors"


def test_training_is_named_in_the_cost():
    assert "plus 12,000 in training" in compared([1], [1], training_tokens=12_000).sentence


def test_an_end_just_off_zero_does_not_print_as_zero():
    assert [points(each) for each in (0, 0.004, -0.126)] == ["0", "+0.4", "-13"]
