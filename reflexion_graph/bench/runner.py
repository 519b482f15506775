"""Running every strategy on every task, several tasks at once, until all are done or it is time to stop."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass

from langchain_core import exceptions

from reflexion_graph.bench.experiment import Experiment
from reflexion_graph.bench.run_folder import RunFolder
from reflexion_graph.bench.schema import RunLog
from reflexion_graph.bench.stepper import Stepper
from reflexion_graph.bench.strategies import Strategy
from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.core.usage import UnknownCostError
from reflexion_graph.memory import Playbook
from reflexion_graph.models.errors import NoQuotaError

Memories = Mapping[Strategy, Playbook]
"""The strategies to run, each with its memory."""
Phase = tuple[Sequence[Task], Memories]

GRACE = 3.0
"""The seconds that steps under way get to finish after Ctrl-C."""
_FATAL = (exceptions.ModelAuthenticationError, exceptions.ModelNotFoundError, NoQuotaError, UnknownCostError)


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
        self, experiment: Experiment, folder: RunFolder, on_progress: Callable[[Progress], object] | None
    ) -> None:
        self._experiment = experiment
        self._folder = folder
        self._on_progress = on_progress
        self._spent_before = folder.spent
        self._failures: list[BaseException] = []
        """Any one of these stops every worker."""
        self._counting = threading.Lock()
        self._runs = self._done = self._errors = 0

    def run(self, phases: Sequence[Phase], concurrency: int) -> None:
        """Run each phase's tasks once those of the phase before have ended."""
        runs = [
            self._folder.run(task.id, strategy.name)
            for tasks, memories in phases
            for task in tasks
            for strategy in memories
        ]
        self._runs = len(runs)
        self._count(ended=[run for run in runs if run.stop_reason])
        for tasks, memories in phases:
            self._run_all(iter(tasks), memories, min(concurrency, len(tasks)))

    def _run_all(self, tasks: Iterator[Task], memories: Memories, concurrency: int) -> None:
        # Daemons, so that a model call that hangs cannot hold up the exit after Ctrl-C.
        workers = [
            threading.Thread(target=copy_context().run, args=(self._work, tasks, memories), daemon=True)
            for _ in range(concurrency)
        ]
        try:
            for worker in workers:
                worker.start()
            # Not `join`: after Ctrl-C interrupts it, `is_alive` wrongly returns False.
            while any(worker.is_alive() for worker in workers):
                time.sleep(0.02)
        except BaseException as interruption:
            self._failures.append(interruption)
            deadline = time.monotonic() + GRACE
            for worker in filter(threading.Thread.is_alive, workers):
                worker.join(max(deadline - time.monotonic(), 0))
            raise
        if self._failures:
            raise self._failures[0]

    def _work(self, tasks: Iterator[Task], memories: Memories) -> None:
        try:
            for task in tasks:
                for strategy in self._unfinished(task, memories):
                    if self._must_stop():
                        return
                    self._take(task, strategy, memories[strategy])
                if not self._unfinished(task, memories):
                    self._folder.checkpoints.forget_shared(task.id)
        except BaseException as failure:
            self._failures.append(failure)

    def _take(self, task: Task, strategy: Strategy, memory: Playbook) -> None:
        stepper = Stepper(self._experiment, self._folder, task, strategy, memory)
        try:
            for _ in stepper.steps():
                self._count(ended=[])
                if self._must_stop():
                    return
        except Exception as error:
            if self._failures or self._would_fail_every_task(error):
                stepper.log("stop")  # No task is blamed, but the step's earlier calls were paid for.
                raise
            stepper.log_error(error)
        run = self._folder.run(task.id, strategy.name)
        self._count(ended=[run])
        budget = self._experiment.budget
        has_answered = run.stop_reason and run.trials[0].answer
        if (budget.tokens or budget.dollars) and has_answered and not self._folder.spent:
            raise UnknownCostError("The actor reports no token usage, so the cap cannot be kept.")

    def _unfinished(self, task: Task, memories: Memories) -> list[Strategy]:
        return [each for each in memories if not self._folder.run(task.id, each.name).stop_reason]

    def _must_stop(self) -> bool:
        return bool(self._failures) or self._experiment.budget.is_spent()

    def _would_fail_every_task(self, error: Exception) -> bool:
        match error:
            case exceptions.ModelConnectionError():  # A connection that worked earlier may come back.
                return self._folder.spent == self._spent_before
            case exceptions.ModelPermissionDeniedError():  # Some servers raise this for a flagged prompt too.
                return self._folder.is_blank
        return isinstance(error, _FATAL)

    def _count(self, ended: Sequence[RunLog]) -> None:
        with self._counting:
            self._done += len(ended)
            self._errors += sum(bool(run.error) for run in ended)
            if self._on_progress:
                spent = self._folder.spent, self._folder.dollars_spent
                self._on_progress(Progress(self._runs, self._done, self._errors, *spent))
