"""The changes that one call makes. They are worked out first, and then written together."""

import logging
import secrets
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from reflexion_graph.memory import history, in_use
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import (
    LIVE,
    Change,
    Kind,
    Lesson,
    Rule,
    Source,
    digest,
    is_id,
    storable,
    timestamp,
)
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
        self._by = None if by is None else storable(by, 200)
        self._batch = batch_name(batch)
        self._revision = namespace.catch_up().revision
        self._changes: dict[str, list[Change]] = {}
        self._new: list[Change] = []
        self._worded: dict[str, list[str]] = {}
        self._erased = set[str]()
        self._waiting: list[Rule] | None = None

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
        self, key: str, kind: Kind, *, sources: Sequence[str] = (), cancels: Sequence[str] = (), **fields: Any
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
        )
        self._changes[key].append(change)
        self._new.append(change)
        if change.text and key_of(change) in self._worded:
            self._worded[key_of(change)].append(key)

    def replace(self, new: Rule, ids: Sequence[str], elsewhere: Sequence[Rule] = ()) -> dict[str, Any]:
        """Give `new` the place of these rules, and return the fields that it takes on by that.

        `elsewhere` holds the rules of earlier layers, which this namespace can only hide.
        """
        olds = self._line_of(new, ids)
        hidden = [old for old in olds if old.user != new.user and not old.question]
        if new.expires is not None or not new.has_started():
            hidden = [old for old in olds if old.state == "promoted"]
        hidden += [rule for rule in elsewhere if rule.id in ids]
        taken = [old for old in olds if old not in hidden]
        if any(old.state == "promoted" for old in taken):
            taken += self._rivals(new, taken)
        for old in taken:
            if old.state in (*LIVE, "replaced"):
                self.change(old.id, "replaced", state="replaced", replaced_by=new.id)
        for old in olds:
            if old in hidden and new.id in old.hides:  # Otherwise each would hide the other.
                self.change(old.id, "edited", hides=[key for key in old.hides if key != new.id])

        replaced = [old.id for old in (*taken, *hidden)]
        fields: dict[str, Any] = {"replaces": list(dict.fromkeys([*new.replaces, *ids, *replaced]))}
        if hides := [*(old.id for old in hidden), *(key for old in taken for key in old.hides)]:
            fields["hides"] = [key for key in hides if key != new.id]
        # Otherwise, correcting a rule would push it out of a policy that is over its budget.
        if policy := [old for old in olds if old.policy and old.state == "promoted" and new.user is None]:
            first = min(policy, key=lambda old: old.position)
            fields |= {"position": first.position, "policy_since": first.policy_since}
        return fields | inherited(new, [*taken, *hidden]) if fields["replaces"] else {}

    def keep_replaced(self, rule: Rule) -> None:
        """For a rule that leaves. One that was added ahead of its start has only hidden the old one."""
        if rule.state == "promoted" and rule.starts and rule.has_started() and rule.expires is None:
            self.replace(rule, rule.hides)

    def bring_back_replaced(self, rule: Rule) -> None:
        """For a rule in use that is rejected or taken back."""
        for old in self.rules(rule.replaces) if rule.state == "promoted" else ():
            changes = history.uncancelled(self.changes(old.id))
            if cancelled := [each.id for each in changes if each.replaced_by == rule.id]:
                self.change(old.id, "undone", cancels=cancelled)

    def cancel(self, changes: Sequence[Change]) -> None:
        before = self.rules(change.rule for change in changes)
        ids = {change.id for change in changes}
        for rule in before:
            counted = history.uncancelled(self.changes(rule.id))
            if cancelled := [change.id for change in counted if change.id in ids]:
                self.change(rule.id, "undone", cancels=cancelled)
        for rule in before:
            now = self.rule(rule.id)
            # A merged rule that waits again still stands for its parts.
            is_merged = any(change.kind == "merged" for change in self.changes(rule.id))
            if now and (now.state == "undone" or (now.state == "pending" and not is_merged)):
                self.bring_back_replaced(rule)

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
            opposed = [other.id for other, theirs in near if _opposes(rule, other, float(vector @ theirs))]
            others = self.rules(key for key in opposed if key not in ignored)
            self._flag_conflicts(rule.id, [other.id for other in others if other.state == "promoted"])

    def save(self) -> None:
        """Write the changes, and flag each rule that now seems to contradict another in use."""
        self.flag_contradictions([rule for rule in self.rules(self.before) if self._is_restated(rule)])
        replacements = {each.rule: each.replaced_by for each in self._new if each.replaced_by}
        # Sources go first, so that erasing a user finds whatever a killed writer left.
        self.namespace.put(*self.records)
        self._write()
        # Another worker may have replaced the same rules meanwhile. The later of us to write sees both.
        for old, changes in self.namespace.changes(replacements).items():
            unseen = [each for each in changes if each.kind == "replaced" and each not in self._changes[old]]
            rivals = {each.fields["replaced_by"] for each in unseen} - {replacements[old]}
            self._flag_conflicts(replacements[old], sorted(rivals))
        self._write()

    def _is_restated(self, rule: Rule) -> bool:
        """Whether it has gone into use, or is in use with other words or days."""
        before, names = self.before[rule.id], ("state", "text", "starts", "expires")
        has_changed = before is None or any(getattr(rule, name) != getattr(before, name) for name in names)
        return has_changed and rule.state == "promoted"

    def _write(self) -> None:
        self.namespace.write([put_step(change) for change in self._new])
        self._new = []

    def _flag_conflicts(self, key: str, others: Sequence[str]) -> None:
        if others:
            self.change(key, "flagged", conflicts=others)
            logger.warning("The rule %s seems to contradict %s. Both are in use.", key, ", ".join(others))

    def _line_of(self, new: Rule, ids: Sequence[str]) -> list[Rule]:
        """These rules, whatever has taken their place since, and whatever they replaced or hide.

        The oldest must not return if one in the middle is later taken back.
        """
        line = {rule.id: rule for rule in self.rules(ids) if rule.user in (None, new.user)}
        unread = list(line.values())
        while unread:
            rule = unread.pop()
            earlier = [old for old in self.rules(rule.replaces) if old.replaced_by == rule.id]
            later = [] if rule.question else self.rules(filter(None, [rule.replaced_by]))
            for other in (*earlier, *self.rules(rule.hides), *later):
                if other.id not in line:
                    line[other.id] = other
                    unread.append(other)
        line.pop(new.id, None)
        return list(line.values())

    def _rivals(self, new: Rule, olds: Sequence[Rule]) -> list[Rule]:
        """The other replacements that wait for the same rules. They are one decision with this one."""
        if self._waiting is None:
            self._waiting = list(self.namespace.find(Rule, "state", ["pending"]).values())
        ids = {old.id for old in olds}
        rivals = self.rules(rule.id for rule in self._waiting if not ids.isdisjoint(rule.replaces))
        return [rule for rule in rivals if rule.state == "pending" and rule.id not in {new.id, *ids}]


def _opposes(rule: Rule, other: Rule, similarity: float) -> bool:
    if other.id in (rule.id, *rule.hides) or rule.id in other.hides or other.has_expired():
        return False
    return rule.overlaps(other) and seem_to_contradict(rule.text, other.text, similarity)


def batch_name(batch: str | None) -> str | None:
    return None if batch is None else storable(batch, 1_000)


def inherited(new: Rule, olds: Iterable[Rule]) -> dict[str, Any]:
    """The pin, tools and pattern that `new` takes over from these rules."""
    fields: dict[str, Any] = {}
    for old in olds:
        if old.state != "promoted" or old.user != new.user:
            continue
        if old.pinned:
            fields["pinned"] = True
        if old.tools:
            fields["tools"] = tuple(dict.fromkeys([*new.tools, *old.tools]))
        if old.forbid and not (new.forbid and new.pattern_approved):
            fields |= {"forbid": old.forbid, "pattern_approved": old.pattern_approved}
            # A model does not see the pattern, so its wording may allow what that still blocks.
            if new.origin == "reflector" and new.forbid != old.forbid:
                fields["flag"] = "It keeps the pattern of the rule that it replaced, which may no longer fit."
        new = replace(new, **fields)
    return fields
