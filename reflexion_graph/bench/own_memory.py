"""Trying the user's own memory. It is only ever read."""

import logging
from collections.abc import Sequence

from reflexion_graph.bench.fingerprint import checksum
from reflexion_graph.bench.schema import RuleEntry
from reflexion_graph.bench.strategies import NO_PENDING
from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.memory import Playbook, Rule
from reflexion_graph.memory.records import RuleState

logger = logging.getLogger(__name__)

_LEFT_OUT = (
    "Pending rules were left out: strangers may have written them, and the actor can affect the world. "
    "If its tools are stand-ins, give `pending=True` (--pending)."
)


class OwnMemory:
    def __init__(self, memory: Playbook, *, pending: bool | None, can_act: bool) -> None:
        if not isinstance(memory, Playbook):
            raise TypeError(f"`memory` must be a ChromaMemory or a StoreMemory, not {memory!r:.100}.")
        # A lesson from an earlier run of a task may hold its answer.
        self.snapshot = memory.copy(frozen=True, rules_only=True)
        in_use = _rules_in(self.snapshot, "promoted")
        waiting = _rules_in(self.snapshot, "pending")
        self._cautions = [_LEFT_OUT] if waiting and can_act and pending is None else []
        pending = not can_act if pending is None else pending
        self._rules = in_use + waiting if pending else in_use
        if not self._rules:
            hint = "Its rules are all pending." if waiting else "Check its path and its namespace."
            raise ValueError(" ".join(["The memory has no rules to try.", hint, *self._cautions]))
        if self._cautions:
            logger.warning(_LEFT_OUT)
        self.tried = self.snapshot.copy(pending=pending, frozen=True)
        # A run only warns if its memory fails, so a broken embedder must raise here.
        self.tried.explain("A task.")
        # Rules are often shown together, so only a run without the pending ones shows what they add.
        has_both = in_use and waiting and pending
        self.strategies = ["reflexion", NO_PENDING, "no-memory"] if has_both else ["reflexion", "no-memory"]

    def entries(self) -> list[RuleEntry]:
        return [
            RuleEntry(id=rule.id, text=rule.text, pending=rule.state == "pending", batch=rule.batch)
            for rule in self._rules
        ]

    def fingerprint(self) -> str:
        """Without the rules' passes and failures, so that a memory in production can still be resumed on."""
        rules = sorted((rule.id, rule.text, rule.state, rule.pinned) for rule in self._rules)
        return f"{len(rules)} rules with digest {checksum(rules)}"

    def notes(self, tasks: Sequence[Task]) -> list[str]:
        pending = sum(rule.state == "pending" for rule in self._rules)
        counts = f"{len(self._rules) - pending} in use and {pending} pending"
        notes = [f"`reflexion` was shown rules from a frozen copy of your memory, which has {counts}."]
        texts = {task.given["task"] for task in tasks}
        if seen := sum(rule.task in texts for rule in self._rules):
            notes.append(
                f"Rules that were learned on these same tasks: {seen}. They may do less well on new tasks."
            )
        return notes + self._cautions


def _rules_in(memory: Playbook, state: RuleState) -> list[Rule]:
    return [rule for layer in memory.layers() for rule in memory.rules(state, counts=False, namespace=layer)]
