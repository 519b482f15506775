"""How a rule follows from its changes.

The result depends only on which changes there are. So workers agree without a lock, and cancelling a change
gives the rule that there would have been without it.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from math import inf
from typing import Any, get_args

from reflexion_graph.memory.records import Change, Kind, Origin, Review, Rule, Source
from reflexion_graph.memory.rows import from_json

ORIGINS: tuple[Kind, ...] = get_args(Origin)
REVIEWS: tuple[Kind, ...] = ("added", *get_args(Review))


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
    counted = _in_effect(changes)
    origins = [change for change in counted if change.kind in ORIGINS]
    cancelled = [change for change in without(changes, origins) if change.kind in ORIGINS]
    grounds = origins or list(filter(_is_approval, counted))
    if not (grounds or cancelled):
        return None
    first = (grounds or cancelled)[0]
    fields = {"state": "promoted"} | _fields_after(counted)
    if not grounds:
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
        "withdrawn": [] if fields["state"] == "promoted" else _withdrawn(changes, counted),
        "batch": first.batch,
        "created": first.time,
        "said": max((change.fields.get("said", change.time) for change in origins), default=first.time),
        "reviewed": max((change.time for change in counted if change.kind in REVIEWS), default=""),
        "revision": changes[-1].revision,
    }
    return from_json(Rule, fields | derived)


def unerased(changes: Sequence[Change], sources: Mapping[str, Source]) -> list[Change]:
    """A change goes with its source, unless a person still stands behind it or it took a rule out of use."""
    counted = _in_effect(changes)
    lasting = [each for each in counted if each.fields.get("policy") or each.kind == "retired"]

    def is_erased(change: Change) -> bool:
        rules = {change.rule, change.replaced_by}
        its_own = (sources[key] for key in change.sources if key in sources)
        return any(source.erased == "rules" or not rules.isdisjoint(source.forgotten) for source in its_own)

    gone = list(filter(is_erased, without(changes, lasting)))
    # Without these, a void decision would count, and words that were taken back would void an approval.
    if gone:
        gone += [each for each in without(uncancelled(changes), counted) if not each.cancels]
    if gone and any(map(_is_approval, counted)):
        gone += [each for each in without(changes, counted) if each.kind in ORIGINS]
    return without(changes, gone)


def without(changes: Iterable[Change], others: Iterable[Change]) -> list[Change]:
    ids = {change.id for change in others}
    return [change for change in changes if change.id not in ids]


def cited(changes: Iterable[Change], kinds: Container[Kind] | None = None) -> list[str]:
    """The ids of the sources of these changes, or of those of some kinds."""
    return [key for change in changes if kinds is None or change.kind in kinds for key in change.sources]


def sources_of(changes: Iterable[Change], sources: Mapping[str, Source]) -> list[Source]:
    """Those that a rule came from, oldest first."""
    return [sources[key] for key in cited(changes, ORIGINS) if key in sources]


def parts(changes: Iterable[Change]) -> list[str]:
    """The ids of the rules that these changes merged."""
    return [key for change in changes for key in change.parts]


def was_in_use(changes: Iterable[Change]) -> bool:
    return any(change.fields.get("state") == "promoted" for change in changes)


def _in_effect(changes: Sequence[Change]) -> list[Change]:
    """What was decided about a rule that was then taken back is void, even if the rule comes again."""
    counted = uncancelled(changes)
    first = min((each.revision for each in changes if each.kind in ORIGINS), default=inf)
    # An earlier approval has outlasted the words that it approved, and stands in for them.
    if any(_is_approval(each) and each.revision < first for each in counted):
        return counted
    start = min((each.revision for each in counted if each.kind in ORIGINS), default=inf)
    return [each for each in counted if not first <= each.revision < start]


def _withdrawn(changes: Sequence[Change], counted: Sequence[Change]) -> list[str]:
    """The sources that were taken back, or have had their review, even if others have said it again since."""
    decided = max((change.revision for change in counted if _is_decision(change)), default=-1)
    waiting = cited((change for change in counted if change.revision > decided), ORIGINS)
    return sorted(set(cited(changes, ORIGINS)).difference(waiting))


def _is_decision(change: Change) -> bool:
    is_merge = change.replaced_by and change.sources
    return change.fields.get("state", "pending") != "pending" and not is_merge


def _is_approval(change: Change) -> bool:
    return bool(change.fields.get("policy") and change.text)


def _fields_after(changes: Iterable[Change]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for change in changes:
        if change.kind in ORIGINS and "state" in fields:
            if change.kind != "added" and not _outranks(change, fields):
                fields.setdefault("text", change.text)  # An earlier wording may have been erased.
                continue
            if fields["state"] == "pending":
                fields = {}  # Nothing that a stranger proposed may go into use under a trusted wording.
        if change.fields.get("policy") and not (fields.get("policy") and fields.get("state") == "promoted"):
            fields |= {"position": change.revision, "policy_since": change.time}
        fields |= change.fields
    return fields


def _outranks(learned: Change, known: Mapping[str, Any]) -> bool:
    """Whether learning a known rule again changes it. It never lowers it. Only a merge alters what waits."""
    if known["state"] == "rejected":
        return False
    if learned.fields["state"] == "pending":
        return known["state"] != "promoted" and (known["state"] != "pending" or learned.kind == "merged")
    return bool(learned.fields.get("policy") or not known.get("policy") or known["state"] != "promoted")
