"""Running every strategy on every task, several tasks at once, until all are done or it is time to stop."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass

from langchain_core.exceptions import (
    ModelAuthenticationError,
    ModelConnectionError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
)

from reflexion_graph.bench.folder.records import RunRecord
from reflexion_graph.bench.running.stepper import Comparison, Stepper
from reflexion_graph.bench.strategies import Strategy
from reflexion_graph.bench.tasks.suite import Task
from reflexion_graph.core.usage import UnknownCostError
from reflexion_graph.memory import Playbook
from reflexion_graph.models.errors import NoQuotaError

Memories = Mapping[Strategy, Playbook]
"""The strategies to run, each with its memory."""

GRACE = 3.0
"""The seconds that steps under way get to finish after Ctrl-C."""


@dataclass(frozen=True)
class Progress:
    """How far a comparison is. A run is one strategy on one task."""

    runs: int
    done: int
    errors: int
    tokens_spent: int
    dollars_spent: float | None = None
    """`None` if a price is unknown."""


class Runner:
    """A worker takes a task through every strategy, so a comparison that stops early has whole pairs."""

    def __init__(
        self, comparison: Comparison, concurrency: int, on_progress: Callable[[Progress], object] | None
    ) -> None:
        self._comparison = comparison
        self._folder = comparison.folder
        self._concurrency = concurrency
        self._on_progress = on_progress
        self._spent_before = self._folder.spent
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._counting = threading.Lock()
        self._runs = self._done = self._errors = 0

    def run(self, *, training: Memories, scoring: Memories) -> None:
        """Learn from any training tasks, then score the others."""
        suite = self._comparison.graphs.suite
        # Once scoring has begun, not even a training run that met an error may change the memory.
        has_scored = any(run.trials for run in self._runs_of(suite.tasks, training))
        training_tasks = [] if has_scored else suite.training
        runs = [*self._runs_of(training_tasks, training), *self._runs_of(suite.tasks, scoring)]
        self._runs = len(runs)
        self._count(ended=[run for run in runs if run.stop_reason])
        self._run_all(training_tasks, training)
        self._run_all(suite.tasks, scoring)

    def _runs_of(self, tasks: Sequence[Task], memories: Memories) -> list[RunRecord]:
        return [self._folder.run(task.id, strategy.name) for task in tasks for strategy in memories]

    def _unfinished(self, task: Task, memories: Memories) -> list[Strategy]:
        return [each for each in memories if not self._folder.run(task.id, each.name).stop_reason]

    def _run_all(self, tasks: Sequence[Task], memories: Memories) -> None:
        waiting = iter([task for task in tasks if self._unfinished(task, memories)])
        # Daemons, so that a model call that hangs cannot hold up the exit after Ctrl-C.
        workers = [
            threading.Thread(target=copy_context().run, args=(self._work, waiting, memories), daemon=True)
            for _ in range(min(self._concurrency, len(tasks)))
        ]
        try:
            for worker in workers:
                worker.start()
            # Not `join`: after Ctrl-C interrupts it, `is_alive` wrongly returns False.
            while any(worker.is_alive() for worker in workers):
                time.sleep(0.02)
        except BaseException:
            self._stopping.set()
            deadline = time.monotonic() + GRACE
            for worker in filter(threading.Thread.is_alive, workers):
                worker.join(max(deadline - time.monotonic(), 0))
            raise
        if self._failure:
            raise self._failure

    def _must_stop(self) -> bool:
        return self._stopping.is_set() or self._comparison.budget.is_spent()

    def _work(self, waiting: Iterator[Task], memories: Memories) -> None:
        try:
            for task in waiting:
                grades: dict[str, bool] = {}
                for strategy in self._unfinished(task, memories):
                    if self._must_stop():
                        return
                    self._take(Stepper(self._comparison, task, strategy, memories[strategy], grades))
                if not self._unfinished(task, memories):
                    self._comparison.checkpoints.forget_shared(task.id)
        except BaseException as failure:
            self._failure = self._failure or failure
            self._stopping.set()

    def _take(self, stepper: Stepper) -> None:
        try:
            while stepper.catch_up():
                if self._must_stop():
                    return
                stepper.step()
                self._count(ended=[])
            stepper.finish()
        except Exception as error:
            if self._stopping.is_set() or self._would_fail_every_task(error):
                raise
            stepper.fail(error)
        run = stepper.record
        budget = self._comparison.budget
        self._count(ended=[run])
        has_answered = run.stop_reason and run.trials[0].answer
        if (budget.tokens or budget.dollars) and has_answered and not self._folder.spent:
            raise UnknownCostError("The actor reports no token usage, so the cap cannot be kept.")

    def _would_fail_every_task(self, error: Exception) -> bool:
        match error:
            case ModelConnectionError():  # A connection that worked earlier may come back.
                return self._folder.spent == self._spent_before
            case ModelPermissionDeniedError():  # Some servers also raise this for a flagged prompt.
                return self._folder.is_blank
        return isinstance(
            error, ModelAuthenticationError | ModelNotFoundError | NoQuotaError | UnknownCostError
        )

    def _count(self, ended: Sequence[RunRecord]) -> None:
        with self._counting:
            self._done += len(ended)
            self._errors += sum(bool(run.error) for run in ended)
            if self._on_progress:
                spent = self._folder.spent, self._folder.dollars_spent
                self._on_progress(Progress(self._runs, self._done, self._errors, *spent))
