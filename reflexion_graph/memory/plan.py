"""The changes that one call makes. They are worked out first, and then written together."""

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from reflexion_graph.memory import history
from reflexion_graph.memory.namespace import Namespace, put_step
from reflexion_graph.memory.records import Change, Kind, Rule, digest, is_id, storable, timestamp
from reflexion_graph.memory.wording import key_of

_LIVE = ("promoted", "pending")


class Plan:
    """Reads each rule as it will be once the changes made so far are written."""

    def __init__(self, namespace: Namespace, by: str | None = None, batch: str | None = None) -> None:
        self.namespace = namespace
        self.before: dict[str, Rule | None] = {}
        """Each rule that was changed, as it was."""
        self._by = by and storable(by, 200)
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
            found = history.in_order(self.namespace.find(Change, "wording", missing).values())
            for change in found:
                self._worded[key_of(change)].append(change.rule)
            self.load([*missing, *(change.rule for change in found)])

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

    def worded(self, key: str) -> Rule | None:
        """The rule that has the wording with this key, or else once had it. One in use comes first."""
        self.load_wordings([key])
        return min(
            self.rules(self._worded[key]),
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
            if old.state in (*_LIVE, "replaced"):
                self.change(old.id, "replaced", state="replaced", replaced_by=new.id)

        replaced = [old.id for old in (*taken, *hidden)]
        fields: dict[str, Any] = {"replaces": list(dict.fromkeys([*new.replaces, *ids, *replaced]))}
        if hides := [*(old.id for old in hidden), *(key for old in taken for key in old.hides)]:
            fields["hides"] = hides
        for old in (*taken, *hidden):
            if old.state == "promoted" and old.user == new.user:
                fields |= _inherited(new, old)
        return fields if fields["replaces"] else {}

    def bring_back_replaced(self, rule: Rule) -> None:
        """For a rule in use that is rejected or taken back."""
        for old in self.rules(rule.replaces) if rule.state == "promoted" else ():
            changes = history.uncancelled(self.changes(old.id))
            if cancelled := [each.id for each in changes if each.fields.get("replaced_by") == rule.id]:
                self.change(old.id, "undone", cancels=cancelled)

    def cancel(self, changes: Sequence[Change]) -> None:
        before = self.rules(change.rule for change in changes)
        ids = {change.id for change in changes}
        for rule in before:
            counted = history.uncancelled(self.changes(rule.id))
            if cancelled := [change.id for change in counted if change.id in ids]:
                self.change(rule.id, "undone", cancels=cancelled)
        for rule in before:
            if (now := self.rule(rule.id)) and now.state in ("undone", "pending"):
                self.bring_back_replaced(rule)

    def save(self) -> None:
        self.namespace.write([put_step(change) for change in self._new])
        self._new = []

    def _line_of(self, new: Rule, ids: Sequence[str]) -> list[Rule]:
        """These rules, whatever has taken their place since, and whatever they replaced.

        The oldest must not return if one in the middle is later taken back.
        """
        line = {rule.id: rule for rule in self.rules(ids) if rule.user in (None, new.user)}
        unread = list(line.values())
        while unread:
            rule = unread.pop()
            earlier = [old for old in self.rules(rule.replaces) if old.replaced_by == rule.id]
            later = [] if rule.question else self.rules(filter(None, [rule.replaced_by]))
            for other in (*earlier, *later):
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


def batch_name(batch: str | None) -> str | None:
    return None if batch is None else storable(batch, 1_000)


def _inherited(new: Rule, old: Rule) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if old.pinned:
        fields["pinned"] = True
    if old.tools:
        fields["tools"] = list(dict.fromkeys([*new.tools, *old.tools]))
    if old.forbid and not (new.forbid and new.pattern_approved):
        fields |= {"forbid": old.forbid, "pattern_approved": old.pattern_approved}
    return fields
