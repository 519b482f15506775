"""The events that format 2 stored. It kept no state, but worked everything out from these."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field, with_config

from reflexion_graph.memory.history import ORIGINS
from reflexion_graph.memory.records import Kind, ProposedRule, Review, storable, timestamp

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
Microseconds = Annotated[int, Field(strict=True, ge=0, lt=2**57)]

USES = ("passed", "failed", "blamed")


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    kind: Kind | Literal["written", "proved", "wrong", "passed", "failed", "blamed", "verdict"]
    """A lesson is `written` and `proved`. `blamed` is a failure that could retire a rule. A `verdict` is late
    feedback, and cancels the events of earlier ones on its run. `undone` cancels those of its batch."""
    key: str
    at: Microseconds
    ids: tuple[str, ...] = ()
    text: str = ""
    task: str = ""
    task_id: str | None = None
    run_id: str | None = None
    model: str | None = None
    feedback: str = ""
    trusted: bool = True
    batch: str | None = None
    verdict: str | None = None
    """The key of the late verdict that caused it."""
    rules: tuple[ProposedRule, ...] = ()
    lesson: str | None = None
    pending: bool = False
    replaces: tuple[str, ...] = ()
    like: tuple[str, ...] = ()

    @property
    def time(self) -> str:
        return timestamp(EPOCH + timedelta(microseconds=self.at))


class Log:
    """Events in order, each about one rule or lesson at most, and which of them still count."""

    def __init__(self, events: Iterable[Event]) -> None:
        # An event that names several rules may have been stored or exported in parts.
        parts = {}
        for event in map(_storable, events):
            for part in [replace(event, ids=(key,)) for key in event.ids] or [event]:
                parts[part.key, part.ids] = part
        self.events = sorted(parts.values(), key=lambda event: (event.at, event.key, event.ids))
        self.undos = {event.batch: event for event in self.events if event.kind == "undone"}
        kept = [event for event in self.events if not self.undo_of(event)]
        self._reviewed = {event.ids for event in kept if event.kind in get_args(Review)}
        verdicts = sorted((each for each in kept if each.kind == "verdict"), key=lambda each: each.trusted)
        self.verdicts = {event.run_id: event for event in verdicts}
        """For each run, the latest trusted one, or else the latest."""
        self.uses = defaultdict[str, list[Event]](list)
        """Those that count, by rule or lesson."""
        for event in kept:
            if event.kind in USES and event.ids and self.counts(event):
                self.uses[event.ids[0]].append(event)

    def undo_of(self, event: Event) -> Event | None:
        undo = self.undos.get(event.batch)
        return undo if undo and undo.at > event.at else None

    def counts(self, event: Event) -> bool:
        if self.undo_of(event):
            return False
        verdict = self.verdicts.get(event.run_id)
        if event.verdict is None:
            return event.kind not in USES or verdict is None or not verdict.trusted
        # A person's decision on a rule outlasted the verdict that the rule came from.
        is_kept = event.kind in ORIGINS and event.ids in self._reviewed
        return is_kept or (verdict is not None and verdict.key == event.verdict)

    def retiring_failure(self, key: str, since: str = "") -> Event | None:
        """Its latest failure, if five of its last ten uses failed and under a fifth passed."""
        telling = [use for use in self.uses[key] if use.trusted and use.kind != "failed" and use.time > since]
        recent = telling[-10:]
        failures = [use for use in recent if use.kind == "blamed"]
        return failures[-1] if len(failures) >= 5 and len(failures) > 0.8 * len(recent) else None


def _storable(event: Event) -> Event:
    return replace(
        event,
        text=storable(event.text, 60_000),
        task=storable(event.task, 60_000),
        feedback=storable(event.feedback),
        rules=tuple(replace(rule, text=storable(rule.text)) for rule in event.rules),
    )
