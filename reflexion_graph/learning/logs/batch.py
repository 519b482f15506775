"""Learning from many ratings at once. The memory records each verdict, so a second run skips what is done."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig

from reflexion_graph.learning.learner import Learner
from reflexion_graph.learning.logs.merging import propose_merges
from reflexion_graph.learning.logs.ratings import LogRow
from reflexion_graph.memory import Outcome, Playbook, Rule
from reflexion_graph.memory.events import digest
from reflexion_graph.models import Model
from reflexion_graph.runtime.usage import Budget

_ERRORS_IN_A_ROW = 3
"""After this many, the fault is with the model or the memory, and not with a row."""
_SHORT_LIST = 10
"""A person reads this many rules quickly, so merging them is not worth a model call."""
_RULES_PER_CALL = 200


@dataclass
class Progress:
    total: int
    learned: int = 0
    repeated: int = 0
    """Ratings that an earlier run had learned."""
    errors: list[tuple[str, Exception]] = field(default_factory=list)
    """Each with the place of its row."""
    merging: bool = False
    merged_away: int = 0
    finished: bool = False

    @property
    def done(self) -> int:
        return self.learned + self.repeated


def content_id(ratings: Sequence[LogRow]) -> str:
    """The same for the same ratings, in whatever order and form the log holds them."""
    return digest(*sorted(digest(each.conversation.run_id, each.passed, each.comment) for each in ratings))


class Batch:
    """One run over `ratings`. `config` must charge its model calls to `budget`."""

    def __init__(
        self,
        ratings: Sequence[LogRow],
        *,
        name: str,
        model: str,
        memory: Playbook,
        trusted: bool,
        budget: Budget,
        config: RunnableConfig,
    ) -> None:
        self._ratings = _in_order(ratings)
        self._passes = {each.task_id: each.conversation for each in ratings if each.passed and each.task_id}
        self._name, self._trusted, self._budget, self._config = name, trusted, budget, config
        self._memory, self._model, self._learner = memory, Model(model), Learner(model, memory=memory)
        self._errors_in_a_row = 0
        self.progress = Progress(len(ratings))

    async def run(self, concurrency: int, report: Callable[[Progress], None]) -> None:
        waiting = iter(self._ratings)
        workers = (self._work(waiting, report) for _ in range(concurrency))
        # An error in one worker must not cancel the calls that the others have paid for.
        for ending in await asyncio.gather(*workers, return_exceptions=True):
            if ending is not None:
                raise ending
        if self.progress.done + len(self.progress.errors) == self.progress.total:
            self.progress.merging = True
            report(self.progress)
            self.progress.finished = await self._merge_once() and not self.progress.errors

    async def _work(self, waiting: Iterator[LogRow], report: Callable[[Progress], None]) -> None:
        for rating in waiting:
            if self._errors_in_a_row >= _ERRORS_IN_A_ROW or self._budget.is_spent():
                return
            try:
                await self._learn(rating)
            except Exception as error:
                self.progress.errors.append((rating.place, error))
                self._errors_in_a_row += 1
            report(self.progress)

    async def _learn(self, rating: LogRow) -> None:
        passed = None if rating.passed or not rating.task_id else self._passes.get(rating.task_id)
        learned = await self._learner.alearn(
            rating.conversation.turns,
            passed=bool(rating.passed),
            comment=rating.comment,
            system=rating.conversation.instructions,
            trusted=self._trusted,
            batch=self._name,
            run_id=rating.conversation.run_id,
            contrast=passed.turns if passed else None,
            config=self._config,
        )
        self._errors_in_a_row = 0
        self.progress.repeated += learned.repeated
        self.progress.learned += not learned.repeated

    async def _merge_once(self) -> bool:
        """Whether the merging is complete. That is recorded like a verdict, so it is paid for once."""
        key = f"merge:{digest(self._name, content_id(self._ratings), self.progress.done)}"
        done = Outcome(task="", task_id=key, run_id=key, trial=0, passed=True, late=True, batch=self._name)
        if not self._memory.rules(None, batch=self._name) or self._memory.has_verdict(done):
            return True
        for state in ("pending", "promoted"):
            if not await self._merge(state):
                return False
        self._memory.record(done)
        return True

    async def _merge(self, state: str) -> bool:
        rules = self._unreviewed(state)
        while len(rules) > _SHORT_LIST:
            for start in range(0, len(rules), _RULES_PER_CALL):
                if self._budget.is_spent():
                    return False
                part = rules[start : start + _RULES_PER_CALL]
                for merge in await propose_merges(part, self._model, self._config):
                    self._memory.merge(merge.ids, merge.text, batch=self._name)
                    self.progress.merged_away += len(merge.ids) - 1
            before, rules = len(rules), self._unreviewed(state)
            # Rules that were in different calls may still repeat each other.
            if before <= _RULES_PER_CALL or len(rules) > 0.9 * before:
                break
        return True

    def _unreviewed(self, state: str) -> list[Rule]:
        """The rules that this batch gave. What a person wrote or decided is never reworded."""
        return [
            rule
            for rule in self._memory.rules(None, batch=self._name)
            if (rule.state, rule.batch) == (state, self._name)
            and not any(
                event.kind in ("added", "approved", "edited", "pinned")
                for event in self._memory.history(rule.id)
            )
        ]


def _in_order(ratings: Sequence[LogRow]) -> list[LogRow]:
    """Passes come first, since they cost nothing.

    The failures of one task are kept apart, so that each reflection sees the rules of the one before it.
    """
    seen = Counter[str | None]()

    def turn(rating: LogRow) -> int:
        if rating.passed:
            return 0
        seen[rating.task_id] += 1
        return seen[rating.task_id] if rating.task_id else 1

    return sorted(ratings, key=turn)
