"""Reading rules for a person, with what their other records add."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from reflexion_graph.memory import history, in_use, uses
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import MAX_TASK, Change, Rule, Source, Use, storable, words_of

_RELATED = 0.45
"""The least cosine similarity at which a rule is worth showing beside another."""


def in_full(namespace: Namespace, rules: Sequence[Rule], *, counts: bool, sources: bool = True) -> list[Rule]:
    """The rules with the words that they came from, every reason to look at them, and their counts."""
    # Without a task or a flag a rule has no source to read, which spares most of a large import.
    sourced = [rule.id for rule in rules if rule.task or rule.flag or rule.origin == "reflector"]
    changes = namespace.changes(sourced if sources else ())
    words = namespace.get(Source, history.cited(chain(*changes.values())))
    opposed = namespace.get(Rule, (key for rule in rules for key in rule.conflicts))
    full = [_flagged(_with_source(rule, changes.get(rule.id, ()), words), opposed) for rule in rules]
    return uses.with_counts(full, namespace.find(Use).values()) if counts and full else full


@lru_cache(maxsize=4)
def promoted(namespace: Namespace, version: str | None) -> dict[str, Rule]:
    """Kept until `version` changes, so that paging and searching a large namespace do not read it again."""
    return namespace.find(Rule, "state", ["promoted"])


def perhaps_flagged(namespace: Namespace, *, counts: bool) -> dict[str, Rule]:
    """Every rule that `in_full` could flag, found without reading the others."""
    failures = namespace.find(Use, "verdict", ["failed"]).values() if counts else ()
    shown = namespace.get(Rule, (key for use in failures for key in use.shown))
    return shown | namespace.find(Rule, "doubted", ["yes"])


def history_of(namespace: Namespace, key: str) -> list[Change]:
    """A merged rule's history starts with the wordings of its parts."""
    own = namespace.changes([key])[key]
    of_parts = chain(*namespace.changes(set(history.parts(own)) - {key}).values())
    return history.in_order([*own, *(change for change in of_parts if change.kind in history.ORIGINS)])


def similar(layers: Sequence[Namespace], owner: str | None, text: str, limit: int) -> list[Rule]:
    own = [rule for layer in layers for rule in in_use.own_rules(layer, owner) if rule.user] if owner else []
    others = layers[-1].with_vectors("state", "pending")
    others += zip(own, layers[-1].embed([rule.text for rule in own]), strict=True)
    return [rule for rule, _ in _ranked(layers, text, limit, others)]


def related(layers: Sequence[Namespace], text: str, limit: int) -> list[Rule]:
    return [rule for rule, cosine in _ranked(layers, text, limit, []) if cosine >= _RELATED]


def _ranked(
    layers: Sequence[Namespace], text: str, limit: int, others: list[tuple[Rule, Vector]]
) -> list[tuple[Rule, float]]:
    """The nearest of the shared rules in use and of `others`, best first, each with its cosine."""
    text = storable(text, MAX_TASK)
    found = [pair for layer in layers for pair in in_use.shared_rules(layer).nearest(text, limit)] + others
    if not found:
        return []
    [vector] = layers[-1].embed([text])
    scored = [(rule, float(other @ vector)) for rule, other in found if not rule.has_expired()]
    return sorted(scored, key=lambda pair: -pair[1])[:limit]


def _with_source(rule: Rule, changes: Sequence[Change], sources: Mapping[str, Source]) -> Rule:
    counted = history.uncancelled(changes)
    doubts = history.cited(counted, ("flagged", "retired"))
    if doubts and doubts[-1] in sources and (rule.flag or rule.state == "retired"):
        rule = replace(rule, complaint=sources[doubts[-1]].feedback)
    for source in history.sources_of(counted, sources) or history.sources_of(changes, sources):
        if not source.erased:
            return replace(rule, **words_of(source))
    return rule


def _flagged(rule: Rule, others: Mapping[str, Rule]) -> Rule:
    if rule.state != "promoted":
        return rule
    if rule.has_expired():
        return replace(rule, state="expired", flag=None)
    if rule.conflicts:
        in_use = [key for key in rule.conflicts if key in others and others[key].state == "promoted"]
        rule = replace(rule, conflicts=tuple(key for key in in_use if rule.is_shown_with(others[key])))
    if not rule.flag and rule.conflicts:
        return replace(rule, flag=f"It seems to contradict rule {', '.join(rule.conflicts)}.")
    if not rule.flag and rule.forbid and not rule.pattern_approved:
        return replace(rule, flag="Its pattern acts once a person has approved it.")
    return rule
