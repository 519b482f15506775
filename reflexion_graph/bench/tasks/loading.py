"""Detecting the family of a set of tasks, and applying the user's actor, evaluator and grader."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.actors.chat import Actor
from reflexion_graph.bench.grading.coding import is_coding_task
from reflexion_graph.bench.tasks.families.games import game_suite
from reflexion_graph.bench.tasks.families.own import COLUMNS, own_suite
from reflexion_graph.bench.tasks.families.programming import programming_suite
from reflexion_graph.bench.tasks.families.questions import is_question, question_suite
from reflexion_graph.bench.tasks.suite import ActorLike, Suite, Task, TaskOptions
from reflexion_graph.core.attempt import Attempt
from reflexion_graph.evaluators.protocol import Evaluator, verdict_from
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.alfworld import GAME_SUFFIX

Tasks = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

MAX_TASKS = 100_000


def load_suite(tasks: Tasks, options: TaskOptions, limit: int | None = None) -> Suite:
    suite = _suite(tasks, options, limit)
    notes = list(suite.notes)
    if suite.family != "own" and (options.criteria or options.language):
        raise ValueError(
            f"A judge and a language are for your own tasks, and these are {suite.family} tasks."
        )
    if suite.family != "HotPotQA" and options.reasoning:
        raise ValueError("The choice of reasoning is for HotPotQA, and these tasks are not in its form.")
    if suite.family != "own" and (options.evaluator or options.grader or options.actor is not None):
        notes.append("Your own actor, evaluator or grader took the place of the one described here.")
    return replace(
        suite, tasks=[_with_users_parts(task, options) for task in suite.tasks[:limit]], notes=notes
    )


def _suite(tasks: Tasks, options: TaskOptions, limit: int | None) -> Suite:
    if not isinstance(tasks, str | os.PathLike):
        rows = [_row(number, fields) for number, fields in enumerate(tasks, 1)][:limit]
    elif Path(tasks).is_dir() or Path(tasks).suffix == GAME_SUFFIX:
        return game_suite(Path(tasks))
    else:
        rows = read_rows(tasks, COLUMNS)[:limit]
    if not rows:
        raise ValueError("There are no tasks: the file or the list has no rows.")
    if len(rows) > MAX_TASKS:
        raise ValueError(f"There are {len(rows):,} tasks, and the limit is {MAX_TASKS:,}. Take a sample.")
    if is_coding_task(rows[0]):
        return programming_suite(rows, options.sandbox)
    if is_question(rows[0]):
        return question_suite(rows, options.reasoning)
    return own_suite(rows, options)


def _row(number: int, fields: Mapping[str, Any]) -> Row:
    if not isinstance(fields, Mapping):
        raise ValueError(f'Task {number} of the list must be a dict, such as {{"task": "..."}}.')
    return Row.of(f"Task {number} of the list", number, fields.items())


def _with_users_parts(task: Task, options: TaskOptions) -> Task:
    if options.actor is not None:
        task = replace(task, actor=partial(_made, options.actor))
    if (evaluator := options.evaluator) is not None:
        task = replace(task, evaluator=lambda chat, critic: evaluator)
    if options.grader is not None:
        task = replace(task, grader=partial(_graded, options.grader, task.given))
    return task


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
