import os
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.bench.coding import CodingTask
from reflexion_graph.bench.grading import grade_all, pass_at_k, read_solutions, read_tasks
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.tools.sandbox import Sandbox

RUNS = [
    *(f"humaneval-py.{run}" for run in ("reflexion", "single", "single-2")),
    *(f"mbpp-py.{run}" for run in ("reflexion", "single")),
    *(f"humaneval-rs-hardest50.{run}" for run in ("reflexion", "single", "no-tests", "no-reflection")),
]


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_pass_at_k_is_the_share_of_draws_with_a_right_sample(samples, data):
    k = data.draw(st.integers(1, len(samples)))
    assert pass_at_k(len(samples), sum(samples), k) == pytest.approx(
        fmean(map(any, combinations(samples, k)))
    )


def test_an_interruption_stops_the_runs_that_are_left():
    task = CodingTask(id="a", language="python", prompt="def f():\n", entry_point="f", hidden_tests=("f()",))
    solutions = [(task, "    pass"), *[(task, "    import time; time.sleep(1e6)")] * 5]

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        grade_all(solutions, workers=2, timeout=1e6, sandbox=Sandbox(), on_graded=interrupt)


def verdicts(tasks_file, solutions_file):
    solutions = read_solutions(solutions_file, read_tasks(tasks_file))
    results = grade_all(solutions, Sandbox(), os.cpu_count(), timeout=10, on_graded=lambda done: None)
    return {task.id: result.passed for (task, _), result in zip(solutions, results, strict=True)}


@pytest.mark.integration
def test_every_canonical_solution_passes(benchmark_data):
    tasks = benchmark_data / "coding/humaneval-py.jsonl"
    assert list(verdicts(tasks, tasks).values()) == [True] * 164


@pytest.mark.integration
@pytest.mark.parametrize("run", RUNS)
def test_it_agrees_with_every_recorded_verdict(benchmark_data, run):
    solutions = benchmark_data / f"coding/runs/{run}.jsonl"
    recorded = {row.fields["id"]: row.fields["passes"] for row in read_rows(solutions)}
    assert verdicts(benchmark_data / f"coding/{run.partition('.')[0]}.jsonl", solutions) == recorded
