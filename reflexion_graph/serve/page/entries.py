"""Grouping what waits or is flagged into the decisions that a reviewer makes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from reflexion_graph.memory import Rule


@dataclass(frozen=True)
class Entry:
    """One decision: a waiting rule, rival replacements of one rule, or a flagged rule."""

    rules: list[Rule]
    """Most often learned first."""

    @property
    def first(self) -> Rule:
        return self.rules[0]

    @property
    def is_flagged(self) -> bool:
        return self.first.state != "pending"

    @property
    def times_learned(self) -> int:
        return sum(rule.repeats + 1 for rule in self.rules)


def queue_entries(rules: Iterable[Rule]) -> list[Entry]:
    """Most often learned first, then oldest first. A flagged rule joins its replacements, if any wait."""
    groups: defaultdict[tuple[str, str], list[Rule]] = defaultdict(list)
    for rule in sorted(rules, key=lambda rule: (-rule.repeats, rule.created)):
        is_replacement = rule.state == "pending" and len(rule.replaces) == 1
        groups[rule.namespace, rule.replaces[0] if is_replacement else rule.id].append(rule)
    entries = [
        Entry([rule for rule in group if rule.state == "pending"] or group) for group in groups.values()
    ]
    return sorted(entries, key=lambda entry: -entry.times_learned)
