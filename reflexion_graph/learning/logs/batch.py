"""Learning from a whole log. The memory records each verdict, so a second run skips what is done."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.identity import digest
from reflexion_graph.learning.logs.merging import propose_merges
from reflexion_graph.learning.logs.ratings import LogRow
from reflexion_graph.learning.pipeline import Learned, learn_from
from reflexion_graph.memory import Outcome, Playbook, Rule
from reflexion_graph.memory.records import RuleState
from reflexion_graph.models import Model
from reflexion_graph.runtime.calls import AWAITED
from reflexion_graph.runtime.usage import Budget

_ERRORS_IN_A_ROW = 3
"""After this many, the fault is with the model or the memory, and not with a row."""
_SHORT_LIST = 10
"""A person reads this many rules quickly, so merging them is not worth a model call."""
_RULES_PER_CALL = 200


@dataclass(kw_only=True)
class Batch:
    """One run over `rows`, and what has come of it so far. `config` must charge its calls to `budget`."""

    rows: Sequence[LogRow]
    name: str
    by: str | None
    trusted: bool
    reflector: Model
    memory: Playbook
    budget: Budget
    config: RunnableConfig
    done: list[tuple[LogRow, Learned]] = field(default_factory=list)
    errors: list[tuple[LogRow, Exception]] = field(default_factory=list)
    merged_away: int = 0
    _errors_in_a_row: int = 0

    async def run(self, concurrency: int, report: Callable[[], None]) -> bool:
        """Whether it came to the end, and not to a cap or to a run of errors."""
        if not self.memory.learns:
            raise ValueError(f"{self.memory!r} keeps nothing new.")
        waiting = self._waiting()
        workers = (self._work(waiting, report) for _ in range(concurrency))
        # An error in one worker must not cancel the calls that the others have paid for.
        for ending in await asyncio.gather(*workers, return_exceptions=True):
            if ending is not None:
                raise ending
        return self.is_merging and await self._merge_once()

    @property
    def is_merging(self) -> bool:
        return len(self.done) + len(self.errors) == len(self.rows)

    def _waiting(self) -> Iterator[LogRow]:
        """The rows in their order, each failure with a pass of the same task."""
        passes: dict[tuple[str | None, object], Iterable[Any]] = {}
        for row in self.rows:
            if row.passed and row.task_id:
                passes[row.task_id, row.user] = passes[row.task_id, None] = row.messages
        for row in _in_order(self.rows):
            # An unreviewed rule serves the row's user at once, so it must not be made of another's words.
            user = None if self.trusted else row.user
            contrast = passes.get((row.task_id, user)) if row.passed is False else None
            yield replace(
                row, contrast=contrast, batch=self.name, by=self.by, trusted=self.trusted, config=self.config
            )

    async def _work(self, waiting: Iterator[LogRow], report: Callable[[], None]) -> None:
        for row in waiting:
            if self._errors_in_a_row >= _ERRORS_IN_A_ROW or self.budget.is_spent():
                return
            try:
                self.done.append((row, await learn_from(row, self.reflector, self.memory, AWAITED)))
                self._errors_in_a_row = 0
            except Exception as error:
                self.errors.append((row, error))
                self._errors_in_a_row += 1
            report()

    async def _merge_once(self) -> bool:
        """Whether the merging is complete. That is recorded like a verdict, so it is paid for once."""
        key = f"merge:{digest(self.name, content_id(self.rows), len(self.done))}"
        done = Outcome(task="", run_id=key, passed=True, late=True, batch=self.name)
        if not self.memory.rules(None, batch=self.name, counts=False) or self.memory.has_verdict(done):
            return True
        if not (await self._merge("pending") and await self._merge("promoted")):
            return False
        self.memory.record(done)
        return True

    async def _merge(self, state: RuleState) -> bool:
        rules = list(filter(self._may_merge, self.memory.rules(state, batch=self.name, counts=False)))
        if len(rules) <= _SHORT_LIST:
            return True
        before = self.merged_away
        for start in range(0, len(rules), _RULES_PER_CALL):
            if self.budget.is_spent():
                return False
            part = rules[start : start + _RULES_PER_CALL]
            for merge in await propose_merges(part, self.reflector, self.config):
                self.memory.merge(merge.ids, merge.text, batch=self.name, by=self.by)
                self.merged_away += len(merge.ids) - 1
        # Rules that were in different calls may still repeat each other.
        if len(rules) > _RULES_PER_CALL and self.merged_away - before >= len(rules) / 10:
            return await self._merge(state)
        return True

    def _may_merge(self, rule: Rule) -> bool:
        """A merged rule could not keep dates, tools or a pattern. What a person decided is never reworded."""
        if rule.batch != self.name or rule.starts or rule.expires or rule.tools or rule.forbid:
            return False
        return all(change.kind in ("learned", "merged") for change in self.memory.history(rule.id))


def content_id(rows: Sequence[LogRow]) -> str:
    """The same for the same rows, in whatever order and form the log holds them."""
    return digest(*sorted(digest(row.run, row.passed, row.comment) for row in rows))


def latest(rows: Sequence[LogRow]) -> list[LogRow]:
    """Without the rows that a later row repeats, and the failures that a later pass takes back."""
    verdicts = {row.run: row.passed for row in rows if row.passed is not None}
    standing = {}
    for row in rows:
        if row.passed in (None, verdicts.get(row.run)) or (row.passed and row.remarks):
            standing[row.run, row.passed, row.remarks] = row
    return list(standing.values())


def _in_order(rows: Sequence[LogRow]) -> list[LogRow]:
    """Rows that cost nothing come first, and rows that say when they happened come last, oldest first.

    The rows of one task are kept apart. Side by side, no reflection would see the rules of the one before.
    """
    seen = Counter[str]()

    def place(row: LogRow) -> tuple[float, int]:
        if row.passed and not row.remarks:
            return -math.inf, 0
        task = row.task_id or row.run
        seen[task] += 1
        return row.at.timestamp() if row.at else -math.inf, seen[task]

    return sorted(rows, key=place)
