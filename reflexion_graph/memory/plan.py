"""The changes that one call makes. They are worked out first, and then written together."""

import logging
import secrets
from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from reflexion_graph.memory import history, in_use
from reflexion_graph.memory.checking import checked_name
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import Change, Kind, Lesson, Rule, Source, digest, is_id, timestamp
from reflexion_graph.memory.rows import put_step
from reflexion_graph.memory.wording import key_of, seem_to_contradict

logger = logging.getLogger("reflexion_graph")

_NEIGHBOURS = 8


class Plan:
    """Reads each rule as it will be once the changes made so far are written."""

    def __init__(self, namespace: Namespace, by: str | None = None, batch: str | None = None) -> None:
        self.namespace = namespace
        self.before: dict[str, Rule | None] = {}
        """Each rule that was changed, as it was."""
        self.records: list[Source | Lesson] = []
        """To be written with the changes."""
        self._by = checked_name(by, 200)
        self._batch = checked_name(batch)
        self._revision = namespace.catch_up().revision
        self._changes: dict[str, list[Change]] = {}
        self._new: list[Change] = []
        self._worded: dict[str, list[str]] = {}
        self._erased = set[str]()
        self.stored = cache(lambda tag, value: namespace.find(Rule, tag, [value]).values())
        """The rules that had a tag before this plan."""

    def load(self, ids: Iterable[str]) -> None:
        """Saves a request for each of several rules."""
        if missing := [key for key in ids if key not in self._changes]:
            loaded = self.namespace.changes(missing)
            self._changes |= loaded
            self._erased.update(self.namespace.erased(missing))
            self._revision = max([self._revision, *(each[-1].revision for each in loaded.values() if each)])

    def load_wordings(self, keys: Iterable[str]) -> None:
        if missing := [key for key in keys if key not in self._worded]:
            self._worded |= {key: [] for key in missing}
            # The ids first. A rule that another worker adds in between must not make its id seem taken.
            self.load(missing)
            found = history.in_order(self.namespace.find(Change, "wording", missing).values())
            for change in found:
                self._worded[key_of(change)].append(change.rule)
            self.load(change.rule for change in found)

    def changes(self, key: str) -> list[Change]:
        self.load([key])
        return [] if key in self._erased else self._changes[key]

    def rule(self, key: str | None) -> Rule | None:
        return history.rule_from(self.changes(key), self.namespace.name) if key else None

    def rules(self, ids: Iterable[str]) -> list[Rule]:
        ids = list(dict.fromkeys(ids))
        self.load(ids)
        return [rule for key in ids if (rule := self.rule(key))]

    def known(self, ids: Sequence[str]) -> list[Rule]:
        self.load(filter(is_id, ids))
        if unknown := [repr(key) for key in ids if not is_id(key) or not self.rule(key)]:
            raise ValueError(f"This namespace has no rule with the id {', '.join(unknown)}.")
        return self.rules(ids)

    def worded(self, like: Rule) -> Rule | None:
        """The rule that has this wording, or else once had it. One in use comes first.

        The same words for other days are another rule.
        """
        key = key_of(like)
        self.load_wordings([key])
        return min(
            filter(like.overlaps, self.rules(self._worded[key])),
            key=lambda rule: (key_of(rule) != key, rule.has_expired(), rule.state != "promoted"),
            default=None,
        )

    def new_id(self, key: str) -> str:
        """Workers that learn one rule at once give it one id, unless an edited or erased rule has that."""
        while self.changes(key) or key in self._erased:
            key = digest(key)
        return key

    def change(
        self,
        key: str,
        kind: Kind,
        *,
        sources: Sequence[str] = (),
        cancels: Sequence[str] = (),
        parts: Sequence[str] = (),
        **fields: Any,
    ) -> None:
        if key not in self.before:
            self.before[key] = self.rule(key)
        self._revision += 1
        change = Change(
            id=secrets.token_hex(8),
            rule=key,
            kind=kind,
            revision=self._revision,
            time=timestamp(),
            by=self._by,
            batch=self._batch,
            fields=to_jsonable_python(fields),
            sources=tuple(sources),
            cancels=tuple(cancels),
            parts=tuple(parts),
        )
        self._changes[key].append(change)
        self._new.append(change)
        if change.text and key_of(change) in self._worded:
            self._worded[key_of(change)].append(key)

    def flag_contradictions(self, rules: Sequence[Rule], ignored: Container[str] = ()) -> None:
        """Flag each that seems to contradict a shared rule in use, or an earlier one of `rules`."""
        rules = [rule for rule in rules if rule.user is None]
        if not rules:
            return
        held = in_use.shared_rules(self.namespace)
        vectors = np.array(self.namespace.embed([rule.text for rule in rules]))
        for at, (rule, vector) in enumerate(zip(rules, vectors, strict=True)):
            near = held.nearest(rule.text, _NEIGHBOURS)
            near += [(rules[n], vectors[n]) for n in np.argsort(vectors[:at] @ vector)[-_NEIGHBOURS:]]
            cosines = [(other, float(vector @ theirs)) for other, theirs in near if rule.is_shown_with(other)]
            opposed = [each.id for each, cos in cosines if seem_to_contradict(rule.text, each.text, cos)]
            others = self.rules(key for key in opposed if key not in ignored)
            self.flag_conflicts(rule.id, [other.id for other in others if other.state == "promoted"])

    def flag_conflicts(self, key: str, others: Sequence[str]) -> None:
        if others:
            self.change(key, "flagged", conflicts=others)
            logger.warning("The rule %s seems to contradict %s. Both are in use.", key, ", ".join(others))

    def save(self) -> None:
        """Write the changes, and flag each rule that now seems to contradict another in use."""
        self.flag_contradictions([rule for rule in self.rules(self.before) if self._is_restated(rule)])
        replacements = {each.rule: each.replaced_by for each in self._new if each.replaced_by}
        # Sources go first, so that erasing a user finds whatever a killed writer left.
        self.namespace.put(*self.records)
        self._write()
        # Another worker may have replaced the same rules meanwhile. The later of us to write sees both.
        for old, changes in self.namespace.changes(replacements).items():
            unseen = history.without(changes, self._changes[old])
            rivals = {each.replaced_by for each in unseen if each.replaced_by} - {replacements[old]}
            self.flag_conflicts(replacements[old], sorted(rivals))
        self._write()

    def _is_restated(self, rule: Rule) -> bool:
        """Whether it has gone into use, or is in use with other words or days."""
        before, names = self.before[rule.id], ("state", "text", "starts", "expires")
        has_changed = before is None or any(getattr(rule, name) != getattr(before, name) for name in names)
        return has_changed and rule.state == "promoted"

    def _write(self) -> None:
        self.namespace.write([put_step(change) for change in self._new])
        self._new = []
