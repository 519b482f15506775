"""Turning the events of format 2's rules into the changes that they meant, with their sources."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.memory import history
from reflexion_graph.memory.migrate.events import Event, Log
from reflexion_graph.memory.recording import source_id
from reflexion_graph.memory.records import LIVE, Change, Rule, Source, digest

_CLAIMED = "Rule {} would replace it."
_WRONG = "Feedback says that it is wrong."
_WARNING = ("flag", "reason")
"""Only a rule in use has a flag now. One that waits tells its reviewer in its `reason`."""


class Rules:
    """Takes each rule's own events in order. What replaces or retires a rule is decided at the end."""

    def __init__(self, log: Log, earlier: Sequence[Change]) -> None:
        self.sources: dict[str, Source] = {}
        self._log = log
        self._changes = defaultdict[str, list[Change]](list)
        for change in earlier:
            self._changes[change.rule].append(change)
        # Each event has a second revision, for what cancels its change.
        latest = max((change.revision for change in earlier), default=0)
        self._revisions = {event: latest + 2 * number + 1 for number, event in enumerate(log.events)}
        self._claims: list[tuple[Event, Rule]] = []
        """Each event by which a rule asked for the place of another, and that other as it was then."""
        self._unapproved = {key: set(rule.replaces) for key in self._changes if (rule := self.rule(key))}
        """For each rule, those whose place it takes once a person approves it."""
        for change in earlier:
            if undo := log.undos.get(change.batch):
                self._cancel(change, undo, self._revisions[undo])

    def rule(self, key: str) -> Rule | None:
        return history.rule_from(self._changes[key], "")

    def originate(self, event: Event) -> None:
        [key] = event.ids
        known = self.rule(key)
        if known is None or known.state == "undone":
            known = Rule(id=key, text=event.text, state="undone")
        is_rewordable = known.state == "pending" and not known.reviewed
        fields: dict[str, Any] = {"text": event.text if is_rewordable else known.text}
        if event.pending:
            fields |= {"state": "pending", "reason": "It has not been reviewed."}
        else:
            fields |= {"state": "promoted", "policy": self._is_policy(event)}
        if replaces := list(dict.fromkeys([*known.replaces, *event.replaces])):
            fields["replaces"] = replaces
        if event.kind == "added":
            fields["flag"] = None
        # A rule that had been replaced came back with its pin.
        if known.pinned and not event.pending and any(old.id == key for _, old in self._claims):
            fields |= {"pinned": True, "policy": True}
        self._add(event, key, event.kind, fields, self._source(event))
        if not self._log.counts(event) or (known.state == "rejected" and event.kind != "added"):
            return
        self._claim(event, event.replaces)
        if event.kind == "learned":
            self._unapproved.setdefault(key, set()).update(event.replaces)
        # Learning a known rule again may now change nothing, but then it added to what the rule replaces.
        if (rule := self.rule(key)) and list(rule.replaces) != replaces:
            self._add(event, key, "flagged", {"replaces": replaces})

    def review(self, event: Event, rule: Rule) -> None:
        approval = {"text": rule.text, "policy": True, "flag": None}
        match event.kind:
            case "approved" | "pinned":
                pin = {"pinned": True} if event.kind == "pinned" else {}
                self._add(event, rule.id, event.kind, {**approval, "state": "promoted", **pin})
                if self._log.counts(event):
                    self._claim(event, sorted(self._unapproved.pop(rule.id, ())))
            case "edited":
                fields = approval if rule.state == "promoted" else {"flag": None}
                self._add(event, rule.id, "edited", {**fields, "text": event.text})
            case "unpinned":
                self._add(event, rule.id, "unpinned", {"pinned": False})
            case "rejected":
                self._add(event, rule.id, "rejected", {"state": "rejected", "pinned": False})
            case "wrong" if rule.reviewed or not event.trusted or rule.state == "pending":
                self._add(event, rule.id, "flagged", dict.fromkeys(_WARNING, _WRONG), self._source(event))
            case "wrong" | "retired" if rule.state == "promoted":
                self._add(event, rule.id, "retired", {"state": "retired"}, self._source(event))

    def finish(self) -> list[Change]:
        """All the changes, with those by which rules were replaced, or retired since they kept failing."""
        for event, old in self._claims:
            # A learned rule could only flag one that a person stood behind, even by a later edit.
            later = (change for change in self._changes[old.id] if change.revision > self._revisions[event])
            is_edited = any(change.kind == "edited" for change in later)
            if event.kind == "learned" and (event.pending or old.reviewed or is_edited):
                self._add(event, old.id, "flagged", dict.fromkeys(_WARNING, _CLAIMED.format(event.ids[0])))
            else:
                self._add(event, old.id, "replaced", {"state": "replaced", "replaced_by": event.ids[0]})
        for event in self._log.events:
            if event.kind == "rejected" and (rule := self.rule(event.ids[0])) and rule.state == "rejected":
                self._withdraw_claims(rule, event)
        for key in self._changes:
            self._retire_if_failing(key)
        return [change for listed in self._changes.values() for change in listed]

    def _withdraw_claims(self, rule: Rule, rejection: Event) -> None:
        """Rejecting a rule brought back what it replaced, except the pending rules that it summed up."""
        merges = [each.fields for each in self._changes[rule.id] if each.kind == "merged"]
        parts = {old for merge in merges if merge["state"] == "pending" for old in merge.get("replaces", ())}
        claims = {rule.id, _CLAIMED.format(rule.id)}
        for old in set(rule.replaces) - parts:
            for change in history.uncancelled(self._changes[old]):
                if claims & {change.fields.get("replaced_by"), change.fields.get("flag")}:
                    self._cancel(change, rejection, self._revisions[self._log.events[-1]] + 1)

    def _retire_if_failing(self, key: str) -> None:
        rule = self.rule(key)
        if rule and rule.state == "promoted" and not rule.reviewed:
            counted = history.uncancelled(self._changes[key])
            since = max(each.time for each in counted if each.fields.get("state") == "promoted")
            if failure := self._log.retiring_failure(key, since):
                self._add(failure, key, "retired", {"state": "retired"})

    def _is_policy(self, event: Event) -> bool:
        if event.kind == "merged":
            return any(old.policy for old in map(self.rule, event.replaces) if old)
        return event.kind == "added" or event.verdict is not None

    def _claim(self, event: Event, ids: Sequence[str]) -> None:
        self._claims += [(event, old) for old in map(self.rule, ids) if old and old.state in LIVE]

    def _source(self, event: Event) -> tuple[str, ...]:
        if not (event.task or event.feedback or event.run_id):
            return ()
        key = source_id(event.run_id, event.feedback) if event.verdict else digest("source", event.key)
        source = self.sources.get(key) or Source(id=key, said=event.time, trusted=event.trusted)
        self.sources[key] = replace(
            source,
            task=source.task or event.task,
            feedback=event.feedback,
            model=source.model or event.model,
            run_id=event.run_id,
            lesson=source.lesson or event.lesson,
            passed=False if event.verdict else None,
            rules=(*source.rules, *event.ids),
        )
        return (key,)

    def _add(self, event: Event, key: str, kind: Any, fields: Any, sources: tuple[str, ...] = ()) -> None:
        change = Change(
            id=digest(event.key, event.ids, key, kind),
            rule=key,
            kind=kind,
            revision=self._revisions[event],
            time=event.time,
            batch=event.batch,
            fields=fields,
            sources=sources,
            parts=event.replaces if kind == "merged" else (),
        )
        self._changes[key].append(change)
        if not self._log.counts(event):
            cause = self._log.undo_of(event) or self._log.verdicts.get(event.run_id, event)
            self._cancel(change, cause, change.revision + 1)

    def _cancel(self, change: Change, cause: Event, revision: int) -> None:
        key = digest(cause.key, change.id)
        self._changes[change.rule].append(
            Change(
                id=key,
                rule=change.rule,
                kind="undone",
                revision=revision,
                time=cause.time,
                cancels=(change.id,),
            )
        )
