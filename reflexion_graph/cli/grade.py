"""`reflexion grade`: run solutions on a benchmark's tests, confined."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from reflexion_graph.cli.options import SECONDS
from reflexion_graph.cli.progress import progress_bar
from reflexion_graph.cli.terminal import printable

_FAILURES_SHOWN = 20
_PLACE = re.compile(r"\.py, line | panicked at ")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@click.command()
@click.argument("tasks_file", metavar="TASKS")
@click.argument("solutions_file", metavar="SOLUTIONS")
@click.option("--json", "as_json", is_flag=True, help="Print every result as JSON.")
@click.option("-k", "ks", type=click.IntRange(1), multiple=True, help="Report pass@k for this k. Repeatable.")
@click.option(
    "--workers", type=click.IntRange(1), default=_cores, help="Solutions at once.  [default: one a core]"
)
@click.option("--timeout", type=SECONDS, default=10, show_default=True, help="Seconds for a test.")
@click.option("--container", metavar="IMAGE", help="Confine the code in this Docker or Podman image.")
@click.option("--unconfined", is_flag=True, help="Accept the risk of running the code with no sandbox.")
def grade(
    tasks_file: str,
    solutions_file: str,
    as_json: bool,
    ks: tuple[int, ...],
    workers: int,
    timeout: float,
    container: str | None,
    unconfined: bool,
) -> None:
    """Run solutions on their tasks' tests, in a sandbox.

    TASKS is in the form of HumanEval, MultiPL-E or LeetcodeHardGym. SOLUTIONS has rows of `id` and
    `solution`, or of `task_id` and `completion`. Both may be JSON Lines, JSON or CSV, gzipped or not.
    """
    from reflexion_graph.bench.grading import grade_all, read_solutions, read_tasks, summary
    from reflexion_graph.tools.sandbox import Sandbox

    if container and unconfined:
        raise ValueError("Choose --container or --unconfined, not both.")
    sandbox = Sandbox(confinement="unconfined" if unconfined else "auto")
    if container:
        sandbox = Sandbox(confinement="container", image=container)
    tasks = read_tasks(tasks_file)
    solutions = read_solutions(solutions_file, tasks)
    sparsest, fewest = Counter(task.id for task, _ in solutions).most_common()[-1]
    if ks and max(ks) > fewest:
        raise ValueError(f"pass@{max(ks)} needs that many solutions a task, but {sparsest} has {fewest}.")

    total = len(solutions)
    with progress_bar() as show:
        results = grade_all(
            solutions,
            sandbox,
            workers,
            timeout,
            lambda done: show(f"Graded {done:,} of {total:,}", done, total),
        )
    report = summary(solutions, results, ks)
    report["notes"] = list(_notes(report, len(tasks)))
    click.echo(json.dumps(report) if as_json else printable("\n".join(_lines(report))))


def _notes(report: dict[str, Any], tasks: int) -> Iterator[str]:
    if visible := len({row["id"] for row in report["results"] if row["tests"] == "visible"}):
        yield (
            f"Graded on visible tests, for want of hidden ones: {visible} of {report['tasks']} tasks. "
            "A solution that passes them may still be wrong."
        )
    if report["tasks"] < tasks:
        yield f"Not counted, for want of a solution: {tasks - report['tasks']} of {tasks} tasks."


def _lines(report: dict[str, Any]) -> Iterator[str]:
    failed = [row for row in report["results"] if not row["passed"]]
    several = report["total"] > report["tasks"]
    for row in failed[:_FAILURES_SHOWN]:
        sample = f" (sample {row['sample']})" if several else ""
        yield f"Failed {row['id']}{sample}: {_gist(row['output'])}"
    if len(failed) > _FAILURES_SHOWN:
        yield f"{len(failed) - _FAILURES_SHOWN} more failed; --json lists them all."
    passed, total = report["passed"], report["total"]
    yield f"{passed} of {total} solutions passed ({passed / total:.1%})."
    if several:
        yield "  ".join(f"pass@{k} {rate:.1%}" for k, rate in report["pass_at_k"].items())
    yield from report["notes"]


def _gist(output: str) -> str:
    """The start of a failure on one line, less the lines that only say where it happened."""
    lines = [line for line in output.splitlines() if not _PLACE.search(line)]
    gist = " ".join(" ".join(lines).split())
    return gist if len(gist) <= 120 else f"{gist[:117]}..."
