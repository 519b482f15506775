"""Learning from a whole log. The memory records each verdict, so a second run skips what is done."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.identity import digest
from reflexion_graph.learning.feedback import NO_RULE
from reflexion_graph.learning.learner import Learner
from reflexion_graph.learning.logs.merging import propose_merges
from reflexion_graph.learning.logs.ratings import LogRow
from reflexion_graph.learning.outcomes import Skipped
from reflexion_graph.memory import Outcome, Playbook, Rule
from reflexion_graph.memory.records import RuleState
from reflexion_graph.models import Model
from reflexion_graph.runtime.usage import Budget

_ERRORS_IN_A_ROW = 3
"""After this many, the fault is with the model or the memory, and not with a row."""
_SHORT_LIST = 10
"""A person reads this many rules quickly, so merging them is not worth a model call."""
_RULES_PER_CALL = 200


@dataclass
class Tally:
    total: int
    learned: int = 0
    repeated: int = 0
    """Rows that an earlier run had learned."""
    errors: list[tuple[str, Exception]] = field(default_factory=list)
    skipped: list[tuple[str, Skipped]] = field(default_factory=list)
    """Like the errors, each with the place of its row."""
    questions: int = 0
    merging: bool = False
    merged_away: int = 0
    finished: bool = False

    @property
    def done(self) -> int:
        return self.learned + self.repeated


def content_id(rows: Sequence[LogRow]) -> str:
    """The same for the same rows, in whatever order and form the log holds them."""
    return digest(*sorted(digest(each.conversation.run_id, each.passed, each.comment) for each in rows))


class Batch:
    """One run over `rows`. `config` must charge its model calls to `budget`."""

    def __init__(
        self,
        rows: Sequence[LogRow],
        *,
        name: str,
        by: str | None,
        model: str,
        memory: Playbook,
        trusted: bool,
        budget: Budget,
        config: RunnableConfig,
    ) -> None:
        self._rows = _in_order(rows)
        self._passes = {each.task_id: each.conversation for each in rows if each.passed and each.task_id}
        self._name = name
        self._by = by
        self._trusted = trusted
        self._budget = budget
        self._config = config
        self._memory = memory
        self._model = Model(model)
        self._learner = Learner(model, memory=memory)
        self._errors_in_a_row = 0
        self.tally = Tally(len(rows))

    async def run(self, concurrency: int, report: Callable[[Tally], None]) -> None:
        waiting = iter(self._rows)
        workers = (self._work(waiting, report) for _ in range(concurrency))
        # An error in one worker must not cancel the calls that the others have paid for.
        for ending in await asyncio.gather(*workers, return_exceptions=True):
            if ending is not None:
                raise ending
        if self.tally.done + len(self.tally.errors) == self.tally.total:
            self.tally.merging = True
            report(self.tally)
            self.tally.finished = await self._merge_once() and not self.tally.errors

    async def _work(self, waiting: Iterator[LogRow], report: Callable[[Tally], None]) -> None:
        for row in waiting:
            if self._errors_in_a_row >= _ERRORS_IN_A_ROW or self._budget.is_spent():
                return
            try:
                await self._learn(row)
            except Exception as error:
                self.tally.errors.append((row.place, error))
                self._errors_in_a_row += 1
            report(self.tally)

    async def _learn(self, row: LogRow) -> None:
        passed = self._passes.get(row.task_id) if row.passed is False and row.task_id else None
        learned = await self._learner.alearn(
            row.conversation.turns,
            passed=row.passed,
            comment=row.comment,
            better_reply=row.better_reply,
            user=row.user,
            at=row.at,
            system=row.conversation.instructions,
            trusted=self._trusted,
            batch=self._name,
            by=self._by,
            run_id=row.conversation.run_id,
            contrast=passed.turns if passed else None,
            config=self._config,
        )
        self._errors_in_a_row = 0
        self.tally.repeated += learned.repeated
        self.tally.learned += not learned.repeated
        self.tally.questions += learned.question
        # Most chats teach nothing, and that is no news.
        lost = [each for each in learned.skipped if row.comment or each.reason != NO_RULE]
        self.tally.skipped += [(row.place, each) for each in lost]

    async def _merge_once(self) -> bool:
        """Whether the merging is complete. That is recorded like a verdict, so it is paid for once."""
        key = f"merge:{digest(self._name, content_id(self._rows), self.tally.done)}"
        done = Outcome(task="", run_id=key, passed=True, late=True, batch=self._name)
        if not self._memory.rules(None, batch=self._name, counts=False) or self._memory.has_verdict(done):
            return True
        for state in ("pending", "promoted"):
            if not await self._merge(state):
                return False
        self._memory.record(done)
        return True

    async def _merge(self, state: RuleState) -> bool:
        rules = self._unreviewed(state)
        while len(rules) > _SHORT_LIST:
            for start in range(0, len(rules), _RULES_PER_CALL):
                if self._budget.is_spent():
                    return False
                part = rules[start : start + _RULES_PER_CALL]
                for merge in await propose_merges(part, self._model, self._config):
                    self._memory.merge(merge.ids, merge.text, batch=self._name, by=self._by)
                    self.tally.merged_away += len(merge.ids) - 1
            before = len(rules)
            rules = self._unreviewed(state)
            # Rules that were in different calls may still repeat each other.
            if before <= _RULES_PER_CALL or len(rules) > 0.9 * before:
                break
        return True

    def _unreviewed(self, state: RuleState) -> list[Rule]:
        """The rules that this batch gave. What a person wrote or decided is never reworded."""
        return [
            rule
            for rule in self._memory.rules(state, batch=self._name, counts=False)
            if rule.batch == self._name
            and _is_only_text(rule)
            and all(change.kind in ("learned", "merged") for change in self._memory.history(rule.id))
        ]


def latest(rows: Sequence[LogRow]) -> list[LogRow]:
    """Without the rows that a later row repeats, and the failures that a later pass takes back."""
    verdicts = {row.conversation.run_id: row.passed for row in rows if row.passed is not None}

    def stands(row: LogRow) -> bool:
        if row.passed is None or row.passed == verdicts[row.conversation.run_id]:
            return True
        return row.passed and bool(row.comment or row.better_reply)

    standing = filter(stands, rows)
    distinct = {(row.conversation.run_id, row.passed, row.comment, row.better_reply): row for row in standing}
    return list(distinct.values())


def _is_only_text(rule: Rule) -> bool:
    """A merged rule could not keep the dates, tools and patterns of several."""
    return not (rule.starts or rule.expires or rule.tools or rule.forbid)


def _in_order(rows: Sequence[LogRow]) -> list[LogRow]:
    """Rows that cost nothing come first, and rows that say when they happened come last, oldest first.

    The rows of one task are kept apart, so that each reflection sees the rules of the one before it.
    """
    seen = Counter[str]()

    def place(row: LogRow) -> tuple[float, int]:
        if row.passed and not (row.comment or row.better_reply):
            return -math.inf, 0
        task = row.task_id or row.conversation.run_id
        seen[task] += 1
        return row.at.timestamp() if row.at else -math.inf, seen[task]

    return sorted(rows, key=place)
