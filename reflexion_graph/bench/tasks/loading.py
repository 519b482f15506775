"""Detecting the family of a set of tasks, and applying the user's actor, evaluator and grader."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.runnables import Runnable

from reflexion_graph.actors.chat import Actor
from reflexion_graph.bench.grading.coding import is_coding_task
from reflexion_graph.bench.tasks.families.games import game_suite
from reflexion_graph.bench.tasks.families.own import COLUMNS, JudgingOptions, own_suite
from reflexion_graph.bench.tasks.families.programming import programming_suite
from reflexion_graph.bench.tasks.families.questions import is_question, question_suite
from reflexion_graph.bench.tasks.suite import Suite, Task
from reflexion_graph.core.attempt import Attempt
from reflexion_graph.evaluators.protocol import Evaluator, verdict_from
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.alfworld import GAME_SUFFIX

Tasks = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
ActorLike = Actor | Callable[[Chat], Actor | None]

MAX_TASKS = 100_000


@dataclass(frozen=True, kw_only=True)
class Loader:
    judging: JudgingOptions
    reasoning: str | None
    actor: ActorLike | None
    grader: Evaluator | None

    def __post_init__(self) -> None:
        # Checked now, since the grader is first called only after tokens were spent.
        if self.grader is not None and (isinstance(self.grader, type) or not callable(self.grader)):
            raise TypeError(f"`grader` must be an evaluator, such as ExactMatch(), not {self.grader!r}.")

    def load(self, tasks: Tasks, limit: int | None = None) -> Suite:
        suite = self._suite(tasks, limit)
        if suite.family != "own" and (self.judging.criteria or self.judging.language):
            raise ValueError(
                f"A judge and a language are for your own tasks, and these are {suite.family} tasks."
            )
        if suite.family != "HotPotQA" and self.reasoning:
            raise ValueError("The choice of reasoning is for HotPotQA, and these tasks are not in its form.")
        suite = replace(suite, tasks=[self._with_users_parts(task) for task in suite.tasks[:limit]])
        if suite.family != "own" and (self.judging.evaluator or self.grader or self.actor is not None):
            changed = "Your own actor, evaluator or grader took the place of the one described here."
            return replace(suite, notes=[*suite.notes, changed])
        return suite

    def _suite(self, tasks: Tasks, limit: int | None) -> Suite:
        if isinstance(tasks, str | os.PathLike):
            if Path(tasks).is_dir() or Path(tasks).suffix == GAME_SUFFIX:
                return game_suite(Path(tasks))
            rows = read_rows(tasks, COLUMNS)[:limit]
        else:
            rows = _rows(tasks)[:limit]
        if not rows:
            raise ValueError("There are no tasks: the file or the list has no rows.")
        if len(rows) > MAX_TASKS:
            raise ValueError(f"There are {len(rows):,} tasks, and the limit is {MAX_TASKS:,}. Take a sample.")
        if is_coding_task(rows[0]):
            return programming_suite(rows, self.judging.sandbox)
        if is_question(rows[0]):
            return question_suite(rows, self.reasoning)
        return own_suite(rows, self.judging, is_graded=self.grader is not None)

    def _with_users_parts(self, task: Task) -> Task:
        actor, evaluator = self.actor, self.judging.evaluator
        if actor is not None:
            task = replace(task, actor=partial(_made, actor))
        if evaluator is not None:
            task = replace(task, evaluator=lambda chat, critic: evaluator)
        return replace(task, grader=partial(_graded, self.grader, task.given)) if self.grader else task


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


def _rows(tasks: Iterable[Mapping[str, Any]]) -> list[Row]:
    rows = []
    for number, fields in enumerate(tasks, 1):
        if not isinstance(fields, Mapping):
            raise ValueError(f'Task {number} of the list must be a dict, such as {{"task": "..."}}.')
        rows.append(Row.of(f"Task {number} of the list", number, fields.items()))
    return rows
