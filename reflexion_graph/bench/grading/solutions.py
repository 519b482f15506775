"""Grading a file of solutions against a file of tasks."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from reflexion_graph.bench.grading.coding import CodingTask, grade_in, task_id
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.results import TestResult
from reflexion_graph.tools.sandbox.session import Session

_SOLUTION_FIELDS = ("solution", "completion", "solutions", "canonical_solution")
_USUAL_KS = (1, 5, 10, 100)


@dataclass(frozen=True)
class Solution:
    task: CodingTask
    text: str


def solutions_for(tasks: Iterable[CodingTask], rows: Iterable[Row]) -> list[Solution]:
    """Match each row to its task. A task may have many rows, and a row a list of `solutions`."""
    by_id = {task.id: task for task in tasks}
    solutions = []
    for row in rows:
        with row.named_in_errors():
            if (task := by_id.get(task_id(row))) is None:
                raise ValueError(f"no task has the id {task_id(row)}. Theirs look like {next(iter(by_id))}.")
            solutions += [Solution(task, text) for text in _texts(row)]
    return solutions


def _texts(row: Row) -> list[str]:
    if (field := next((name for name in _SOLUTION_FIELDS if name in row.fields), None)) is None:
        raise row.lacks("solution", "completion")
    if field == "solutions":
        return row.texts(field)
    if not isinstance(text := row.first(field), str | None):
        raise ValueError(f"`{field}` must be text.")
    return [text or ""]


def grade_all(
    solutions: Sequence[Solution],
    *,
    workers: int,
    timeout: float,
    sandbox: Sandbox,
    on_graded: Callable[[int], None] = lambda done: None,
) -> list[TestResult]:
    """Grade in parallel, and return the results in order. An error or Ctrl-C stops every run."""
    sessions = [Session(sandbox) for _ in solutions]

    def graded(session: Session, solution: Solution) -> TestResult:
        with session:
            return grade_in(session, solution.task, solution.text, timeout)

    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(graded, *pair) for pair in zip(sessions, solutions, strict=True)]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()  # Raises at once, so that the rest are cancelled.
                on_graded(done)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for session in sessions:
                session.stop()
    return [future.result() for future in futures]


def pass_at_k(samples: int, right: int, k: int) -> float:
    """The chance that one of `k` samples, drawn without replacement, is right (Chen et al. 2021)."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def summary(
    solutions: Sequence[Solution], results: Sequence[TestResult], ks: Sequence[int] = ()
) -> dict[str, Any]:
    """What `reflexion grade --json` prints. pass@k is left out where some task has fewer than k solutions."""
    by_task: dict[str, list[bool]] = defaultdict(list)
    rows = []
    for solution, result in zip(solutions, results, strict=True):
        task = solution.task
        rows.append(
            {
                "id": task.id,
                "passed": result.passed,
                "sample": len(by_task[task.id]),
                "tests": "hidden" if task.hidden_tests else "visible",
                "timed_out": result.timed_out,
                "output": result.output,
            }
        )
        by_task[task.id].append(result.passed)
    fewest = min(map(len, by_task.values()), default=0)
    return {
        "total": len(results),
        "passed": sum(result.passed for result in results),
        "tasks": len(by_task),
        "pass_at_k": {
            str(k): fmean(pass_at_k(len(passes), sum(passes), k) for passes in by_task.values())
            for k in sorted({*ks} or {*_USUAL_KS, fewest})
            if 1 <= k <= fewest
        },
        "results": rows,
    }
