"""Reading a set of tasks: its family, the user's own parts, and the tasks to learn from."""

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.actors.chat import Actor
from reflexion_graph.bench.coding import is_coding_task
from reflexion_graph.bench.tasks import games, own, programming, questions
from reflexion_graph.bench.tasks.task import ActorLike, Task, TaskOptions, checked_input
from reflexion_graph.core.attempt import Attempt
from reflexion_graph.evaluators.protocol import Evaluator, verdict_from
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row

Tasks = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

MAX_TASKS = 100_000


@dataclass(frozen=True)
class Suite:
    tasks: list[Task]
    training: list[Task]
    """Tasks that memory learns from, and that are not scored."""
    notes: list[str]
    reasoning: str | None
    """How they are answered, if they are HotPotQA's."""


def load_suite(source: Tasks, train: float | Tasks | None, options: TaskOptions, limit: int | None) -> Suite:
    """`train` is a share of `source`, or other tasks."""
    reasoning = questions.reasoning_of(options)
    tasks, notes = _load(source, options, limit)
    training: list[Task] = []
    if isinstance(train, int | float):
        training, tasks = _split(tasks, train)
    elif train is not None:
        others, _ = _load(train, options, None)
        for number, task in enumerate(others, 1):
            # Rows with no id of their own are numbered from 1 in both files.
            training.append(replace(task, id=f"train-{number}") if task.id == str(number) else task)
    _refuse_overlap(training, tasks)
    return Suite(tasks, training, notes, reasoning if tasks[0].family == "HotPotQA" else None)


def _load(source: Tasks, options: TaskOptions, limit: int | None) -> tuple[list[Task], list[str]]:
    """The tasks, and the notes on them."""
    rows: list[Row] = []
    if isinstance(source, str | os.PathLike) and games.is_games(Path(source)):
        tasks = games.read(Path(source), limit)
    else:
        rows = _rows(source)[:limit]
        tasks = _each_row(rows, options)
    family = tasks[0].family
    if family != "own" and (options.judge or options.language):
        raise ValueError(f"A judge and a language are for your own tasks, and these are {family} tasks.")
    if family != "HotPotQA" and options.reasoning:
        raise ValueError("The choice of reasoning is for HotPotQA, and these tasks are not in its form.")
    notes = list(dict.fromkeys(note for task in tasks for note in task.notes))
    if family == "own":
        notes += own.warn_of_unread_fields(rows)
    elif options.evaluator or options.grader or options.actor is not None:
        notes.append("Your own actor, evaluator or grader took the place of the one described here.")
    return [_with_users_parts(task, options) for task in tasks], notes


def _rows(source: Tasks) -> list[Row]:
    if isinstance(source, str | os.PathLike):
        return read_rows(source, own.COLUMNS)
    rows = []
    for number, fields in enumerate(source, 1):
        if not isinstance(fields, Mapping):
            raise ValueError(f'Task {number} of the list must be a dict, such as {{"task": "..."}}.')
        rows.append(Row.of(f"Task {number} of the list", number, fields.items()))
    return rows


def _each_row(rows: Sequence[Row], options: TaskOptions) -> list[Task]:
    """The first row decides the family. A fault is named by its line."""
    if not rows:
        raise ValueError("There are no tasks: the file or the list has no rows.")
    if len(rows) > MAX_TASKS:
        raise ValueError(f"There are {len(rows):,} tasks, and the limit is {MAX_TASKS:,}. Take a sample.")
    read = own.read
    if is_coding_task(rows[0]):
        read = programming.read
    elif questions.is_question(rows[0]):
        read = questions.read
    tasks: dict[str, Task] = {}
    for row in rows:
        with row.named_in_errors():
            task = read(row, options)
            checked_input(task.given)
            if tasks.setdefault(task.id, task) is not task:
                raise ValueError(f"another task already has the id {task.id}.")
    return list(tasks.values())


def _with_users_parts(task: Task, options: TaskOptions) -> Task:
    if options.actor is not None:
        task = replace(task, actor=partial(_made, options.actor))
    if (evaluator := options.evaluator) is not None:
        task = replace(task, evaluator=lambda chat, critic: evaluator)
    grader = task.grader if options.grader is None else partial(_graded, options.grader, task.given)
    # Cached, so that one answer gets one grade in every strategy.
    return replace(task, grader=cache(grader) if grader else None)


def _made(actor: ActorLike, chat: Chat) -> Actor | None:
    if isinstance(actor, Runnable):
        return actor
    try:
        return actor(chat)
    except Exception as error:
        error.add_note("A function given as `actor` gets the model. Wrap one that acts in RunnableLambda.")
        raise


def _graded(grader: Evaluator, given: Mapping[str, Any], answer: str) -> bool:
    known: dict[str, Any] = {key: given.get(key) for key in ("reference", "tests", "data")}
    return run_blocking(verdict_from(grader, Attempt(given["task"], answer, **known), BLOCKING)).passed


def _split(tasks: Sequence[Task], share: float) -> tuple[list[Task], list[Task]]:
    """(train, test). The same tasks always split the same way, and a sorted file splits evenly."""
    size = round(len(tasks) * share) if 0 < share < 1 else 0
    if not 0 < size < len(tasks):
        raise ValueError(
            f"A training share of {share} leaves none of the {len(tasks)} tasks to learn from, or none to "
            "score. Give a share between 0 and 1."
        )
    # Only `random()` is promised to give the same numbers in every version of Python.
    generator = random.Random(0)
    chosen = {task.id for task in sorted(tasks, key=lambda _: generator.random())[:size]}
    return [task for task in tasks if task.id in chosen], [task for task in tasks if task.id not in chosen]


def _refuse_overlap(train: Sequence[Task], test: Sequence[Task]) -> None:
    ids = {task.id for task in train}
    contents = {task.content() for task in train}
    for task in test:
        if task.id in ids or task.content() in contents:
            raise ValueError(
                f"Task {task.id!r}, or one with its id, is also among the training tasks, so it would "
                "measure recall and not transfer. Remove one of the two."
            )
