"""Reading rules and lessons for a person or a task, with what their other records add."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from reflexion_graph.memory import history, in_use, uses
from reflexion_graph.memory.brief import wording_mark
from reflexion_graph.memory.namespace import Namespace, sources_of
from reflexion_graph.memory.records import (
    MAX_TASK,
    Change,
    Lesson,
    Rule,
    Source,
    Use,
    digest,
    is_id,
    storable,
)
from reflexion_graph.memory.wording import key_of

_MARKED_RULES = 1_000
"""A mark comes back from a client, so its size is limited."""
_RELATED = 0.45
"""The least cosine similarity at which a rule is worth showing beside another."""


def in_full(namespace: Namespace, rules: Sequence[Rule], *, counts: bool, sources: bool = True) -> list[Rule]:
    """The rules with the words that they came from, every reason to look at them, and their counts."""
    # Without a task or a flag a rule has no source to read, which spares most of a large import.
    sourced = [rule.id for rule in rules if rule.task or rule.flag or rule.origin == "reflector"]
    changes = namespace.changes(sourced if sources else ())
    cited = (key for listed in changes.values() for change in listed for key in change.sources)
    words = namespace.get(Source, cited)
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
    by_rule = defaultdict[str, list[Change]](list)
    for change in namespace.find(Change).values():
        by_rule[change.rule].append(change)
    rules = namespace.find(Rule)
    counted = history.in_order(each for listed in by_rule.values() for each in history.uncancelled(listed))
    listed = defaultdict[str, dict[str, Rule]](dict)
    for change in counted:
        if change.batch is not None and change.rule in rules:
            held = listed[change.batch]
            if (
                change.kind not in ("replaced", "flagged", "retired", "undone")
                and not rules[change.rule].question
            ):
                held[change.rule] = rules[change.rule]
    return {name: list(held.values()) for name, held in listed.items()}


def history_of(namespace: Namespace, key: str) -> list[Change]:
    """A merged rule's history starts with the wordings of its parts."""
    changes = namespace.changes([key])[key]
    parts = namespace.changes(
        old for each in changes if each.kind == "merged" for old in each.fields["replaces"]
    )
    merged = (listed for listed in parts.values() if any(c.fields.get("replaced_by") == key for c in listed))
    return history.in_order(
        [*changes, *(c for listed in merged for c in listed if c.kind in history.ORIGINS)]
    )


def as_shown(
    layers: Sequence[Namespace], mark: Mapping[str, Any], user: str | None, owner: str | None
) -> list[Rule]:
    wanted = _marked(mark)
    found = {}
    for layer in layers:
        own = {rule.id: rule for rule in in_use.own_rules(layer, owner)} if owner else {}
        rules = [rule for rule in layer.get(Rule, wanted).values() if rule.user in (None, user, owner)]
        edited = layer.changes(rule.id for rule in rules if wanted[rule.id] != wording_mark(rule.text))
        for rule in rules:
            changes = edited.get(rule.id, ())
            texts = [change.text for change in changes if wording_mark(change.text) == wanted[rule.id]]
            # A rule that never served everyone was shown only to those who said it, in their own words.
            is_known = not changes or texts or any(each.fields.get("state") == "promoted" for each in changes)
            if rule.id in own or (rule.state != "pending" and is_known):
                shown = own.get(rule.id, rule)
                found[rule.id] = replace(shown, text=texts[0] if texts else shown.text, task="")
    return [found[key] for key in wanted if key in found]


def lessons_with_state(namespace: Namespace, lessons: Iterable[Lesson]) -> list[Lesson]:
    """A lesson is retired with any of its rules, or its task would still be told what no longer holds."""
    lessons = sorted(lessons, key=lambda lesson: (lesson.created, lesson.id))
    rules = namespace.get(Rule, (key for lesson in lessons for key in lesson.learned))
    standing = {
        key: key_of(rule)
        for key, rule in rules.items()
        if rule.state in ("promoted", "pending") and not rule.has_expired()
    }
    return [
        lesson if lesson.learned.items() <= standing.items() else replace(lesson, state="retired")
        for lesson in lessons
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
    doubts = [key for each in counted if each.kind in ("flagged", "retired") for key in each.sources]
    if doubts and doubts[-1] in sources and (rule.flag or rule.state == "retired"):
        rule = replace(rule, complaint=sources[doubts[-1]].feedback)
    for source in sources_of(counted or changes, sources) or sources_of(changes, sources):
        if not source.erased:
            rule = replace(rule, task=source.task, feedback=source.feedback, reply=source.reply)
            return replace(rule, model=source.model, run_id=source.run_id)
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


def similar(layers: Sequence[Namespace], text: str, limit: int, owner: str | None) -> list[Rule]:
    text, last = storable(text, MAX_TASK), layers[-1]
    found = [pair for layer in layers for pair in in_use.nearest(layer, text, limit)]
    if table := last.rules_table():
        found += last.with_vectors(last.backend.find(table, "state", ["pending"], vectors=True))
    own = [rule for layer in layers for rule in in_use.own_rules(layer, owner)] if owner else []
    own = [rule for rule in own if rule.user is not None]
    found += zip(own, last.embed([rule.text for rule in own]), strict=True) if own else []
    if not found:
        return []
    [vector] = last.embed([text])
    found.sort(key=lambda pair: -float(pair[1] @ vector))
    return [rule for rule, _ in found if not rule.has_expired()][:limit]


def related(layers: Sequence[Namespace], text: str, limit: int) -> list[Rule]:
    text = storable(text, MAX_TASK)
    found = [pair for layer in layers for pair in in_use.nearest(layer, text, limit)]
    [vector] = layers[-1].embed([text])
    scored = sorted(((float(other @ vector), rule) for rule, other in found), key=lambda pair: -pair[0])
    return [rule for score, rule in scored if score >= _RELATED and not rule.has_expired()][:limit]
