"""Confined grading of HumanEval against the `human-eval` package's unconfined harness.

    uv run --group benchmarks python benchmarks/grading_speed.py

Both sides grade the 164 canonical solutions from the same files, with the same number of workers. Each timing
is of a new process, and covers all but its imports: reading the files, starting workers, and grading.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import click


def human_eval(tasks: str, solutions: str, workers: int):
    from human_eval.evaluation import evaluate_functional_correctness

    return lambda: evaluate_functional_correctness(solutions, [1], workers, 10, tasks)["pass@1"]


def confined(tasks: str, solutions: str, workers: int):
    from reflexion_graph.bench.grading import grade_all, read_solutions, read_tasks, summary
    from reflexion_graph.tools.sandbox import Sandbox

    def grade():
        given = read_solutions(solutions, read_tasks(tasks))
        results = grade_all(given, Sandbox(), workers, timeout=10, on_graded=lambda done: None)
        return summary(given, results)["pass_at_k"]["1"]

    return grade


SIDES = {"human-eval, unconfined": human_eval, "reflexion-graph, confined": confined}


def time_side(side: str, tasks: str, solutions: str, workers: int) -> None:
    started = time.perf_counter()
    grade = SIDES[side](tasks, solutions, workers)
    imported = time.perf_counter()
    if (rate := grade()) != 1:
        sys.exit(f"{side} passed only {rate:.1%} of the canonical solutions.")
    print(json.dumps({"imports": imported - started, "grading": time.perf_counter() - imported}))


@click.command(help=__doc__)
@click.option("--workers", default=os.cpu_count(), show_default=True)
@click.option("--rounds", default=5, show_default=True, help="The sides take turns, this many each.")
@click.option("--side", nargs=3, hidden=True)
def main(workers: int, rounds: int, side: tuple[str, str, str] | None) -> None:
    if side:
        return time_side(*side, workers)
    from human_eval.data import HUMAN_EVAL, read_problems, write_jsonl

    timings = {name: [] for name in SIDES}
    with tempfile.TemporaryDirectory() as folder:
        solutions = str(Path(folder, "canonical.jsonl"))
        problems = read_problems().values()
        write_jsonl(
            solutions, ({"task_id": p["task_id"], "completion": p["canonical_solution"]} for p in problems)
        )
        for _ in range(rounds):
            for name in SIDES:
                command = [
                    sys.executable,
                    __file__,
                    f"--workers={workers}",
                    "--side",
                    name,
                    HUMAN_EVAL,
                    solutions,
                ]
                run = subprocess.run(command, capture_output=True, text=True, check=False)
                if run.returncode:
                    sys.exit(run.stderr)
                timings[name].append(json.loads(run.stdout.splitlines()[-1]))

    print(f"| {workers} workers, median of {rounds} | Grading | A solution | Imports |\n|---|---|---|---|")
    for name, runs in timings.items():
        grading, imports = (median(run[part] for run in runs) for part in ("grading", "imports"))
        print(f"| {name} | {grading:.2f} s | {grading / len(problems) * 1000:.1f} ms | {imports:.2f} s |")
    ratios = [theirs["grading"] / ours["grading"] for theirs, ours in zip(*timings.values(), strict=True)]
    print(
        f"\nConfined grading is {median(ratios):.1f} times as fast ({min(ratios):.1f} to {max(ratios):.1f})."
    )
    return None


if __name__ == "__main__":
    main()
