"""Turning format 2's events into records. Each becomes the change that it meant in that format."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.memory import history
from reflexion_graph.memory.exchange import Records
from reflexion_graph.memory.migrate.events import USES, Event
from reflexion_graph.memory.migrate.states import final_states, keeps_failing
from reflexion_graph.memory.recording import source_id
from reflexion_graph.memory.records import LIVE, Change, Kind, Lesson, Rule, Source, Use, digest, storable
from reflexion_graph.memory.uses import feedback_key, use_id
from reflexion_graph.memory.wording import key_of

_REVIEWS = ("approved", "rejected", "edited", "pinned")


def converted(events: Iterable[Event], earlier: Sequence[Change] = ()) -> Records:
    """`earlier` holds the changes that these events follow on from."""
    # An event that names several rules may have been stored or exported in parts.
    parts = (
        part for event in events for part in [replace(event, ids=(key,)) for key in event.ids] or [event]
    )
    unique = {(event.key, event.ids): _storable(event) for event in parts}
    return _Conversion(sorted(unique.values(), key=lambda e: (e.at, e.key, e.ids)), earlier).records()


class _Conversion:
    def __init__(self, events: Sequence[Event], earlier: Sequence[Change]) -> None:
        self._events = events
        self._earlier = {change.rule for change in earlier}
        self._undos = {event.batch: event for event in events if event.kind == "undone"}
        verdicts = [event for event in events if event.kind == "verdict" and not self._is_undone(event)]
        self._verdicts = {event.run_id: event for event in sorted(verdicts, key=lambda event: event.trusted)}
        reviews = (event for event in events if event.kind in _REVIEWS and not self._is_undone(event))
        self._reviewed = {key for event in reviews for key in event.ids}
        self._revision = max((change.revision for change in earlier), default=0)
        self._changes = defaultdict[str, list[Change]](list)
        for change in earlier:
            self._changes[change.rule].append(change)
        self._sources: dict[str, Source] = {}
        self._lessons: dict[str, Lesson] = {}
        self._uses = defaultdict[str, list[Event]](list)

    def records(self) -> Records:
        for event in self._events:
            if event.kind == "undone":
                counted = (each for listed in self._changes.values() for each in history.uncancelled(listed))
                self._cancel(event, [each for each in counted if each.batch == event.batch])
            elif event.ids:
                self._take(event, event.ids[0])
        self._end_in_old_states()
        changes = [change for listed in self._changes.values() for change in listed]
        return Records(changes, list(self._sources.values()), list(self._lessons.values()), self._run_uses())

    def _take(self, event: Event, key: str) -> None:
        if event.kind in USES:
            self._uses[key] += [event] if self._counts(event) else []
        elif event.kind == "written":
            self._write_lesson(event, key)
        elif key in self._lessons and event.kind in ("proved", "retired") and self._counts(event):
            is_proof = event.kind == "proved" and self._lessons[key].state != "retired"
            self._lessons[key] = replace(self._lessons[key], state="promoted" if is_proof else "retired")
        elif event.kind in history.ORIGINS:
            self._originate(event, key)
        elif rule := self._rule(key):
            self._review(event, rule)

    def _write_lesson(self, event: Event, key: str) -> None:
        if key not in self._lessons or (self._counts(event) and self._lessons[key].state == "retired"):
            self._lessons[key] = Lesson(
                id=key,
                text=event.text,
                state="draft" if self._counts(event) else "retired",
                rules=() if event.verdict else event.rules,
                task=event.task,
                task_id=event.task_id,
                feedback=event.feedback,
                run_id=event.run_id,
                model=event.model,
                created=event.time,
                trusted=event.trusted,
                late=event.verdict is not None,
                batch=event.batch,
            )

    def _originate(self, event: Event, key: str) -> None:
        known, olds = self._rule(key), [rule for old in event.replaces if (rule := self._rule(old))]
        kind: Any = event.kind
        is_policy = (
            kind == "added" or bool(event.verdict) or (kind == "merged" and any(o.policy for o in olds))
        )
        keeps_text = known and known.state != "undone" and (known.state != "pending" or known.reviewed)
        fields: dict[str, Any] = {"text": known.text if known and keeps_text else event.text}
        if event.pending:
            fields |= {"state": "pending", "reason": "It has not been reviewed."}
        else:
            fields |= {"state": "promoted", "policy": is_policy}
        if replaces := [*(known.replaces if known and known.state != "undone" else ()), *event.replaces]:
            fields["replaces"] = list(dict.fromkeys(replaces))
        if kind == "added":
            fields["flag"] = None
        self._change(event, key, kind, self._source(event, key), **fields)
        if event.lesson in self._lessons and (rule := self._rule(key)):
            lesson = self._lessons[event.lesson]
            self._lessons[lesson.id] = replace(lesson, learned={**lesson.learned, key: key_of(rule)})
        if known and known.state == "rejected" and kind != "added":
            return
        for old in olds:
            if kind != "learned" or not (event.pending or old.reviewed):
                self._replace(event, old, key)
            elif old.state == "promoted":
                self._change(event, old.id, "flagged", flag=f"Rule {key} would replace it.")

    def _review(self, event: Event, rule: Rule) -> None:
        kind: Any = event.kind
        approval: dict[str, Any] = {"text": rule.text, "policy": True, "flag": None}
        if kind in ("approved", "pinned"):
            pin: dict[str, Any] = {"pinned": True} if kind == "pinned" else {}
            self._change(event, rule.id, kind, state="promoted", **approval, **pin)
            for old in filter(None, map(self._rule, rule.replaces if rule.state != "undone" else ())):
                if old.replaced_by != rule.id:
                    self._replace(event, old, rule.id)
        elif kind == "edited":
            fields = approval if rule.state == "promoted" else {"flag": None}
            self._change(event, rule.id, kind, **(fields | {"text": event.text}))
        elif kind == "unpinned":
            self._change(event, rule.id, kind, pinned=False)
        elif kind == "rejected":
            self._change(event, rule.id, kind, state="rejected", pinned=False)
            self._withdraw_claims(event, rule)
        elif kind == "wrong" and (rule.reviewed or not event.trusted or rule.state == "pending"):
            flag = "Feedback says that it is wrong."
            self._change(event, rule.id, "flagged", self._source(event, rule.id), flag=flag)
        elif kind in ("wrong", "retired") and rule.state in ("promoted", "replaced"):
            self._change(event, rule.id, "retired", self._source(event, rule.id), state="retired")

    def _replace(self, event: Event, old: Rule, key: str) -> None:
        if old.state in (*LIVE, "replaced") and old.id != key:
            self._change(event, old.id, "replaced", state="replaced", replaced_by=key)

    def _withdraw_claims(self, event: Event, rule: Rule) -> None:
        """Rejecting a rule brought back what it replaced, except the pending rules that it summed up."""
        if any(
            each.kind == "merged" and each.fields["state"] == "pending" for each in self._changes[rule.id]
        ):
            return
        changes = (each for old in rule.replaces for each in history.uncancelled(self._changes[old]))
        claims = {rule.id, f"Rule {rule.id} would replace it."}
        self._cancel(
            event, [c for c in changes if claims & {c.fields.get("replaced_by"), c.fields.get("flag")}]
        )

    def _end_in_old_states(self) -> None:
        """Counts retired rules then, and a later event could alter what an earlier one had done."""
        for key, fields in final_states(filter(self._counts, self._events)).items():
            rule = self._rule(key)
            if key not in self._earlier and any(getattr(rule, name) != fields[name] for name in fields):
                kind: Any = fields["state"] if fields["state"] in ("retired", "replaced") else "undone"
                cause = Event(kind="retired", key=digest(fields), at=self._events[-1].at)
                self._add(cause, key, kind, fields=fields)
        for key, lesson in self._lessons.items():
            if keeps_failing(self._uses.get(key, [])):
                self._lessons[key] = replace(lesson, state="retired")

    def _run_uses(self) -> list[Use]:
        uses = {}
        for run_id, verdict in self._verdicts.items():
            passed = verdict.text == "passed"
            uses[verdict.key] = Use(
                id=use_id(run_id or ""),
                time=verdict.time,
                passed=passed,
                trusted=verdict.trusted,
                feedback=(feedback_key(verdict.feedback, passed, verdict.trusted),),
                batch=verdict.batch,
            )
        for key, events in self._uses.items():
            for event in events:
                has_id = event.run_id is not None and event.run_id not in self._verdicts
                own_id = use_id(event.run_id or "") if has_id else digest(event.key, event.kind == "passed")
                first = Use(id=own_id, time=event.time, passed=event.kind == "passed", batch=event.batch)
                use = uses.get(event.verdict or own_id, first)
                uses[event.verdict or own_id] = replace(use, shown=(*use.shown, key))
        return list(uses.values())

    def _source(self, event: Event, key: str) -> list[str]:
        if not (event.task or event.feedback or event.run_id):
            return []
        own_id = source_id(event.run_id, event.feedback) if event.verdict else digest("source", event.key)
        source = self._sources.get(own_id) or Source(id=own_id, said=event.time, trusted=event.trusted)
        self._sources[own_id] = replace(
            source,
            task=source.task or event.task,
            feedback=event.feedback,
            model=source.model or event.model,
            run_id=event.run_id,
            lesson=source.lesson or event.lesson,
            passed=False if event.verdict else None,
            rules=(*source.rules, key),
        )
        return [own_id]

    def _change(self, event: Event, key: str, kind: Kind, sources: Sequence[str] = (), **fields: Any) -> None:
        change = self._add(event, key, kind, sources=tuple(sources), fields=fields, batch=event.batch)
        if not self._counts(event):
            cause = self._undos[event.batch] if self._is_undone(event) else self._verdicts.get(event.run_id)
            self._cancel(cause or event, [change])

    def _cancel(self, cause: Event, changes: Sequence[Change]) -> None:
        for change in changes:
            self._add(replace(cause, key=cause.key + change.id), change.rule, "undone", cancels=(change.id,))

    def _add(self, event: Event, key: str, kind: Kind, **more: Any) -> Change:
        self._revision += 1
        own_id = digest(event.key, event.ids, key, kind)
        change = Change(id=own_id, rule=key, kind=kind, revision=self._revision, time=event.time, **more)
        self._changes[key].append(change)
        return change

    def _rule(self, key: str) -> Rule | None:
        return history.rule_from(self._changes[key], "")

    def _is_undone(self, event: Event) -> bool:
        return event.batch in self._undos and self._undos[event.batch].at > event.at

    def _counts(self, event: Event) -> bool:
        if self._is_undone(event):
            return False
        verdict = self._verdicts.get(event.run_id)
        if event.verdict is None:
            return event.kind not in USES or verdict is None or not verdict.trusted
        # A person's decision on a rule outlasted the verdict that the rule came from.
        is_kept = event.kind in history.ORIGINS and not self._reviewed.isdisjoint(event.ids)
        return is_kept or (verdict is not None and verdict.key == event.verdict)


def _storable(event: Event) -> Event:
    return replace(
        event,
        text=storable(event.text, 60_000),
        task=storable(event.task, 60_000),
        feedback=storable(event.feedback),
        rules=tuple(replace(rule, text=storable(rule.text)) for rule in event.rules),
    )
