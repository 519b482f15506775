"""The state that format 2 gave each rule. It did not store one, but worked it out from all the events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from reflexion_graph.memory.history import ORIGINS
from reflexion_graph.memory.migrate.events import USES, Event


class _Claim(NamedTuple):
    """A binding claim replaces any rule, an outcome only one that no person approved, and a proposal none."""

    old: str
    at: int
    power: Literal["binding", "outcome", "proposal"]


@dataclass
class _Rule:
    state: str = "undone"
    since: int = 0
    proposed: int = 0
    approved: bool = False
    pinned: bool = False
    is_pending_merge: bool = False
    claims: list[_Claim] = field(default_factory=list)
    uses: list[Event] = field(default_factory=list)

    def take(self, event: Event) -> None:
        match event.kind:
            case "added" | "learned" | "merged" if self.state != "rejected" or event.kind == "added":
                self._originate(event)
            case "approved" | "pinned":
                self.claims = [
                    claim if claim.power == "binding" else _Claim(claim.old, event.at, "binding")
                    for claim in self.claims
                ]
                self.pinned |= event.kind == "pinned"
                self._put_into_use(event.at, by_person=True)
            case "unpinned":
                self.pinned = False
            case "edited":
                self.approved = True
            case "rejected":
                self.state, self.pinned, self.proposed = "rejected", False, 0
            case "wrong" if self.approved or not event.trusted:
                pass
            case "wrong" | "retired" if self.state == "promoted":
                self.state = "retired"
            case kind if kind in USES:
                self.uses.append(event)

    def _originate(self, event: Event) -> None:
        power: Any = "binding" if event.kind != "learned" else "proposal" if event.pending else "outcome"
        self.claims += [_Claim(old, event.at, power) for old in event.replaces]
        if event.pending:
            self.is_pending_merge |= event.kind == "merged"
            self.proposed = event.at
            self.since = self.since or event.at
            self.state = "promoted" if self.state == "promoted" else "pending"
        else:
            self._put_into_use(event.at, by_person=event.kind == "added")

    def _put_into_use(self, at: int, *, by_person: bool) -> None:
        self.state, self.since, self.proposed = "promoted", at, 0
        self.approved |= by_person


def final_states(events: Iterable[Event]) -> dict[str, dict[str, Any]]:
    """The state and the pin of each rule, after these events, which are in order and not cancelled."""
    rules: dict[str, _Rule] = {}
    for event in events:
        for key in event.ids:
            if event.kind in ORIGINS or key in rules:
                rules.setdefault(key, _Rule()).take(event)
    successors = defaultdict[str, list[tuple[int, str]]](list)
    for key, new in rules.items():
        for claim in new.claims if new.state != "rejected" or new.is_pending_merge else ():
            old = rules.get(claim.old, _Rule())
            is_strong = claim.power == "binding" or (claim.power == "outcome" and not old.approved)
            if is_strong and claim.at >= old.since and old.state in ("promoted", "pending"):
                successors[claim.old].append((claim.at, key))
    return {key: _fields(rule, max(successors[key], default=None)) for key, rule in rules.items()}


def keeps_failing(uses: Sequence[Event], since: int = 0) -> bool:
    """Whether, of the last ten uses, five failed and under a fifth passed."""
    recent = [use for use in uses if use.trusted and use.kind != "failed" and use.at > since][-10:]
    passes = sum(use.kind == "passed" for use in recent)
    return len(recent) - passes >= 5 and passes < 0.2 * len(recent)


def _fields(rule: _Rule, successor: tuple[int, str] | None) -> dict[str, Any]:
    """A rule that was out of use went back to a reviewer when it was proposed again."""
    if successor:
        at, key = successor
        return {"state": "pending"} if rule.proposed > at else {"state": "replaced", "replaced_by": key}
    if rule.state == "promoted" and not rule.approved and keeps_failing(rule.uses, rule.since):
        blamed = max(use.at for use in rule.uses if use.kind == "blamed" and use.trusted)
        return {"state": "pending" if rule.proposed > blamed else "retired"}
    return {"state": rule.state, "pinned": rule.pinned and rule.state == "promoted"}
