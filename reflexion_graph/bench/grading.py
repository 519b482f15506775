"""Grading a file of solutions against a file of tasks."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from statistics import fmean
from typing import Any

from reflexion_graph.bench.coding import ID_FIELDS, CodingTask, coding_task
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.results import TestResult
from reflexion_graph.tools.sandbox.session import Session

Solutions = list[tuple[CodingTask, str]]

_SOLUTION_FIELDS = ("solution", "completion", "solutions", "canonical_solution")
_USUAL_KS = (1, 5, 10, 100)


def read_tasks(path: str) -> dict[str, CodingTask]:
    tasks: dict[str, CodingTask] = {}
    for row in read_rows(path, ID_FIELDS):
        with row.named_in_errors():
            task = coding_task(row, _task_id(row))
            if tasks.setdefault(task.id, task) != task:
                raise ValueError(f"another task already has the id {task.id}.")
    if not tasks:
        raise ValueError(f"{path} holds no tasks.")
    return tasks


def read_solutions(path: str, tasks: dict[str, CodingTask]) -> Solutions:
    """Match each row to its task. A task may have many rows, and a row a list of `solutions`."""
    solutions: Solutions = []
    for row in read_rows(path, ID_FIELDS):
        with row.named_in_errors():
            if (task := tasks.get(_task_id(row))) is None:
                raise ValueError(f"no task has the id {_task_id(row)}. Theirs look like {next(iter(tasks))}.")
            solutions += [(task, text) for text in _texts(row)]
    if not solutions:
        raise ValueError(f"{path} holds no solutions.")
    return solutions


def _task_id(row: Row) -> str:
    if (identity := row.identity(*ID_FIELDS)) is None:
        raise row.lacks(*ID_FIELDS)
    return identity


def _texts(row: Row) -> list[str]:
    if (field := next((name for name in _SOLUTION_FIELDS if name in row.fields), None)) is None:
        raise row.lacks("solution", "completion")
    if field == "solutions":
        return row.texts(field)
    if not isinstance(text := row.first(field), str | None):
        raise ValueError(f"`{field}` must be text.")
    return [text or ""]


def grade_all(
    solutions: Solutions, sandbox: Sandbox, workers: int, timeout: float, on_graded: Callable[[int], None]
) -> list[TestResult]:
    """Grade in parallel, and return the results in order. An error or Ctrl-C stops every run."""
    sessions = [Session(sandbox) for _ in solutions]
    with ThreadPoolExecutor(workers) as pool:
        try:
            pairs = zip(solutions, sessions, strict=True)
            futures = [pool.submit(task.grade, text, session, timeout) for (task, text), session in pairs]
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


def summary(solutions: Solutions, results: Sequence[TestResult], ks: Sequence[int] = ()) -> dict[str, Any]:
    """What `reflexion grade --json` prints. pass@k is left out where some task has fewer than k solutions."""
    samples = Counter[str]()
    right = Counter[str]()
    rows = []
    for (task, _), result in zip(solutions, results, strict=True):
        rows.append(
            {
                "id": task.id,
                "passed": result.passed,
                "sample": samples[task.id],
                "tests": "hidden" if task.hidden_tests else "visible",
                "timed_out": result.timed_out,
                "output": result.output,
            }
        )
        samples[task.id] += 1
        right[task.id] += result.passed
    fewest = min(samples.values())
    rates = {
        str(k): fmean(pass_at_k(count, right[task_id], k) for task_id, count in samples.items())
        for k in sorted({*ks} or {*_USUAL_KS, fewest})
        if k <= fewest
    }
    return {
        "total": len(rows),
        "passed": right.total(),
        "tasks": len(samples),
        "pass_at_k": rates,
        "results": rows,
    }
