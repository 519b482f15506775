"""Reading rules and lessons for a person or a task, with what their other records add."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, zip_longest
from math import inf
from typing import Any

from reflexion_graph.memory import history, in_use, uses
from reflexion_graph.memory.brief import wording_mark
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import (
    LIVE,
    MAX_TASK,
    Change,
    Lesson,
    Rule,
    Source,
    Use,
    digest,
    is_id,
    owner_of,
    storable,
    words_of,
)
from reflexion_graph.memory.wording import key_of

_MARKED_RULES = 1_000
"""A mark comes back from a client, so its size is limited."""
RELATED = 0.45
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


def batches(namespace: Namespace) -> dict[str, list[Rule]]:
    changes, rules = namespace.find(Change), namespace.find(Rule)
    found: dict[str, dict[str, Rule]] = {}
    for change in history.uncancelled(changes.values()):
        if change.batch is not None and (rule := rules.get(change.rule)):
            held = found.setdefault(change.batch, {})
            if change.kind not in ("replaced", "flagged", "retired", "undone") and not rule.question:
                held[rule.id] = rule
    return {name: list(held.values()) for name, held in found.items()}


def as_shown(layers: Sequence[Namespace], owner: str | None, mark: Mapping[str, Any]) -> list[Rule]:
    wanted = _marked(mark)
    found = {}
    for layer in layers:
        own = {rule.id: rule for rule in in_use.own_rules([layer], owner)}
        marked = layer.get(Rule, wanted).values()
        rules = [rule for rule in marked if rule.user in (None, owner) or owner_of(rule.user) == owner]
        edited = layer.changes(rule.id for rule in rules if wanted[rule.id] != wording_mark(rule.text))
        for rule in rules:
            changes = edited.get(rule.id, ())
            texts = [change.text for change in changes if wording_mark(change.text) == wanted[rule.id]]
            # A rule that never served everyone was shown only to those who said it, in their own words.
            is_known = not changes or texts or history.was_in_use(changes)
            if rule.id in own or (rule.state != "pending" and is_known):
                shown = own.get(rule.id, rule)
                found[rule.id] = replace(shown, text=texts[0] if texts else shown.text, task="")
    return [found[key] for key in wanted if key in found]


def similar(layers: Sequence[Namespace], owner: str | None, text: str, limit: int) -> list[Rule]:
    own = [rule for rule in in_use.own_rules(layers, owner) if rule.user is not None]
    others = layers[-1].with_vectors("state", "pending")
    others += zip(own, layers[-1].embed([rule.text for rule in own]), strict=True)
    return nearest(layers, text, limit, others)


def nearest(
    layers: Sequence[Namespace],
    text: str,
    limit: int,
    others: Iterable[tuple[Rule, Vector]] = (),
    floor: float = -inf,
) -> list[Rule]:
    """Of the shared rules in use and `others`, those with a cosine of at least `floor`, best first."""
    text = storable(text, MAX_TASK)
    found = [*(pair for layer in layers for pair in in_use.shared_rules(layer).nearest(text, limit)), *others]
    if not found:
        return []
    [vector] = layers[-1].embed([text])
    found.sort(key=lambda pair: -float(pair[1] @ vector))
    return [rule for rule, other in found if other @ vector >= floor and not rule.has_expired()][:limit]


def lessons_with_state(namespace: Namespace, lessons: Iterable[Lesson]) -> list[Lesson]:
    """A lesson is retired with any of its rules, or its task would still be told what no longer holds."""
    lessons = sorted(lessons, key=lambda lesson: (lesson.created, lesson.id))
    rules = namespace.get(Rule, (key for lesson in lessons for key in lesson.learned)).values()
    live = {(rule.id, key_of(rule)) for rule in rules if rule.state in LIVE and not rule.has_expired()}
    return [
        each if live.issuperset(each.learned.items()) else replace(each, state="retired") for each in lessons
    ]


def own_lessons(
    namespace: Namespace, task: str, task_id: str | None, window: int, owner: str | None
) -> list[Lesson]:
    if task_id is None:
        found = namespace.find(Lesson, "task", [digest(storable(task, MAX_TASK))]).values()
        allowed = [lesson for lesson in found if lesson.owner == owner]
    else:
        # The programmer says that threads with one task id share their lessons. Users never do.
        found = namespace.find(Lesson, "task_id", [digest(storable(task_id))]).values()
        allowed = [
            each for each in found if each.owner == owner or not (each.owner or "").startswith("user:")
        ]
    lessons = lessons_with_state(namespace, allowed)
    promoted = [lesson for lesson in lessons if lesson.state == "promoted"][-window:]
    drafts = [lesson for lesson in lessons if lesson.state == "draft"]
    return promoted + drafts[max(len(drafts) - window + len(promoted), 0) :]


def _marked(mark: Mapping[str, Any]) -> dict[str, object]:
    """The hash of the wording for each id. Marks of earlier releases have no wordings."""
    ids, wordings = mark.get("rules"), mark.get("wordings")
    if not isinstance(ids, list):
        return {}
    pairs = zip_longest(ids[:_MARKED_RULES], wordings if isinstance(wordings, list) else ())
    return {key: wording for key, wording in pairs if is_id(key)}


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
        rule = replace(rule, conflicts=tuple(key for key in in_use if not others[key].has_expired()))
    if not rule.flag and rule.conflicts:
        return replace(rule, flag=f"It seems to contradict rule {', '.join(rule.conflicts)}.")
    if not rule.flag and rule.forbid and not rule.pattern_approved:
        return replace(rule, flag="Its pattern acts once a person has approved it.")
    return rule
