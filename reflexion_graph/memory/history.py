"""How a rule follows from its changes.

The result depends only on which changes there are. So workers agree without a lock, and cancelling a change
gives the rule that there would have been without it.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from reflexion_graph.memory.records import Change, Kind, Rule, Source
from reflexion_graph.memory.rows import from_json

ORIGINS: tuple[Kind, ...] = ("added", "learned", "merged")
REVIEWS: tuple[Kind, ...] = ("added", "approved", "rejected", "edited", "pinned")


def in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (change.revision, change.id))


def uncancelled(changes: Iterable[Change]) -> list[Change]:
    """The changes that count, in order. A change that cancels others can itself be cancelled."""
    kept, cancelled = [], set[str]()
    for change in reversed(in_order(changes)):
        if change.id not in cancelled:
            kept.append(change)
            cancelled.update(change.cancels)
    return kept[::-1]


def rule_from(changes: Iterable[Change], namespace: str) -> Rule | None:
    """`None` if all that it came from was erased, and no person stands behind it."""
    changes = in_order(changes)
    counted = uncancelled(changes)
    origins = [change for change in counted if change.kind in ORIGINS]
    cancelled = [change for change in changes if change.kind in ORIGINS and change not in origins]
    approvals = [change for change in counted if change.fields.get("policy") and change.text]
    if not (origins or cancelled or approvals):
        return None
    first = (origins or cancelled or approvals)[0]
    if cancelled:
        # What was decided about a rule that was then taken back does not hold if it comes again.
        counted = [change for change in counted if change.revision >= first.revision]
    fields = {"state": "promoted"} | _fields_after(counted)
    if cancelled and not origins:
        wordings = [change.text for change in changes if change.kind == "edited" and change.text]
        fields = {**first.fields, "text": (wordings or [first.text])[-1], "state": "undone"}

    if fields["state"] != "promoted":
        fields |= {"pinned": False, "flag": None}
    if fields["state"] != "pending":
        fields["reason"] = None
    if fields["state"] != "replaced":
        fields["replaced_by"] = None
    derived = {
        "id": first.rule,
        "namespace": namespace,
        "origin": "person" if first.kind == "added" else "reflector",
        "repeats": max(len({change.sources or change.id for change in origins}) - 1, 0),
        "withdrawn": sorted(set(cited(cancelled)).difference(cited(origins))),
        "batch": first.batch,
        "created": first.time,
        "said": max((change.fields.get("said", change.time) for change in origins), default=first.time),
        "reviewed": max((change.time for change in counted if change.kind in REVIEWS), default=""),
        "revision": changes[-1].revision,
    }
    return from_json(Rule, fields | derived)


def unerased(changes: Sequence[Change], sources: Mapping[str, Source]) -> list[Change]:
    """A change goes with its source, unless a person still stands behind it or it took a rule out of use."""
    lasting = {
        each.id for each in uncancelled(changes) if each.fields.get("policy") or each.kind == "retired"
    }

    def is_erased(change: Change) -> bool:
        rules = {change.rule, change.replaced_by}
        its_own = (sources[key] for key in change.sources if key in sources)
        return any(source.erased == "rules" or not rules.isdisjoint(source.forgotten) for source in its_own)

    return [change for change in changes if change.id in lasting or not is_erased(change)]


def cited(changes: Iterable[Change], kinds: Container[Kind] | None = None) -> list[str]:
    """The ids of the sources of these changes, or of those of some kinds."""
    return [key for change in changes if kinds is None or change.kind in kinds for key in change.sources]


def sources_of(changes: Iterable[Change], sources: Mapping[str, Source]) -> list[Source]:
    """Those that a rule came from, oldest first."""
    return [sources[key] for key in cited(changes, ORIGINS) if key in sources]


def parts(changes: Iterable[Change]) -> list[str]:
    """The ids of the rules that these changes merged."""
    return [key for change in changes if change.kind == "merged" for key in change.fields["replaces"]]


def was_in_use(changes: Iterable[Change]) -> bool:
    return any(change.fields.get("state") == "promoted" for change in changes)


def _fields_after(changes: Iterable[Change]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for change in changes:
        if change.kind in ORIGINS and "state" in fields:
            if change.kind != "added" and not _outranks(change.fields, fields):
                fields.setdefault("text", change.text)  # An earlier wording may have been erased.
                continue
            if fields["state"] == "pending":
                fields = {}  # Nothing that a stranger proposed may go into use under a trusted wording.
        if change.fields.get("policy") and not (fields.get("policy") and fields.get("state") == "promoted"):
            fields |= {"position": change.revision, "policy_since": change.time}
        fields |= change.fields
    return fields


def _outranks(learned: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
    """Whether learning a known rule again changes it. It never lowers it, nor alters what awaits review."""
    if known["state"] == "rejected":
        return False
    if learned["state"] == "pending":
        return known["state"] not in ("pending", "promoted")
    return bool(learned.get("policy") or not known.get("policy") or known["state"] != "promoted")
