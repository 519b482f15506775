"""Erasing rules, a user's words or a namespace. What is left is markers with no text."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from reflexion_graph.memory import history
from reflexion_graph.memory.namespace import Namespace, Step, delete_step, erasure_step, put_step
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import Change, Lesson, Rule, Source, Use
from reflexion_graph.memory.wording import key_of, wording_key


def forget(namespace: Namespace, ids: Sequence[str]) -> int:
    """Erase rules with the words that they came from, and lessons with the rules that only they gave."""
    plan = Plan(namespace)
    lessons = namespace.get(Lesson, ids)
    changes = {key: listed for key, listed in namespace.changes(ids).items() if listed}
    count = len(lessons) + len(changes)
    # A merged rule says what its parts said.
    merges = (each for listed in changes.values() for each in listed if each.kind == "merged")
    parts = namespace.changes(old for merge in merges for old in merge.fields["replaces"])
    changes |= {key: listed for key, listed in parts.items() if _was_merged(listed, changes)}

    taught = namespace.changes(key for lesson in lessons.values() for key in lesson.learned)
    sources = namespace.get(Source, _cited([*changes.values(), *taught.values()]))
    of_lessons = [source for source in sources.values() if source.lesson in lessons]
    for key, listed in taught.items():
        origins = [change for change in listed if change.kind in history.ORIGINS]
        if all(change.sources and set(change.sources) <= {s.id for s in of_lessons} for change in origins):
            changes[key] = listed
    cited = _cited(changes.values())
    blanked = [source for source in sources.values() if source.id in cited or source in of_lessons]
    lessons |= namespace.get(Lesson, (source.lesson for source in blanked if source.lesson))

    for rule in plan.rules(changes):
        plan.keep_replaced(rule)
    plan.save()
    steps = [erasure_step(key, [key]) for key in changes]
    wordings = {key_of(change) for listed in changes.values() for change in listed if change.text}
    steps += [erasure_step(f"wording:{key}") for key in wordings]
    for source in blanked:
        steps.append(put_step(_without_words(source, changes), _derived_from(namespace, source.rules)))
    _write(namespace, [*steps, *map(delete_step, lessons.values())])
    return count


def forgotten(namespace: Namespace, texts: Iterable[str]) -> set[str]:
    keys = {text: f"wording:{wording_key(text)}" for text in texts}
    erased = namespace.erased(keys.values())
    return {text for text, key in keys.items() if key in erased}


def forget_own(namespace: Namespace, ids: Sequence[str], owner: str) -> int:
    """Take one user's words out of these rules. What others said, or a person approved, stays."""
    namespace.catch_up()
    sources = namespace.find(Source, "owner", [owner]).values()
    keys = {key for source in sources for key in source.serves if key in ids}
    personal = [key for key, rule in namespace.get(Rule, keys).items() if rule.user is not None]
    shared = keys.difference(personal)
    affected = _derived_from(namespace, shared)
    speaking = [source for source in sources if not shared.isdisjoint(source.serves)]
    steps = []
    for source in speaking:
        blank = _without_words(source, shared)
        forgotten = (*source.forgotten, *(key for key in affected if key not in blank.rules))
        steps.append(put_step(replace(blank, forgotten=forgotten), [*affected, *source.rules]))
    lessons = namespace.get(Lesson, (source.lesson for source in speaking if source.lesson))
    _write(namespace, [*steps, *map(delete_step, lessons.values())])
    forget(namespace, personal)
    return len(keys)


def forget_user(namespace: Namespace, owner: str) -> int:
    """Returns how many rules went."""
    # The marker goes first. A writer that we miss below sees it afterwards, and erases its own write.
    namespace.write([erasure_step(owner)])
    return forget_owner(namespace, owner)


def forget_owner(namespace: Namespace, owner: str) -> int:
    namespace.catch_up()
    sources = namespace.find(Source, "owner", [owner]).values()
    affected = {source.id: _derived_from(namespace, source.rules) for source in sources}
    before = namespace.get(Rule, (key for keys in affected.values() for key in keys))
    steps = [put_step(Source(id=key, erased="rules"), rules) for key, rules in affected.items()]
    _write(namespace, [*steps, *map(delete_step, namespace.find(Lesson, "owner", [owner]).values())])
    return len(before) - len(namespace.get(Rule, before))


def forget_namespace(namespace: Namespace) -> None:
    """It deletes the records that it finds, so a write that comes meanwhile stands whole."""
    if not namespace.catch_up().exists:
        return
    changes = sorted(namespace.find(Change).values(), key=lambda change: change.rule)
    records: list[Change | Source | Lesson | Use] = [*changes, *namespace.find(Source).values()]
    records += [*namespace.find(Lesson).values(), *namespace.find(Use).values()]
    markers = [Step("erased", row.key) for row in namespace.backend.find(namespace.table("erased"))]
    _write(namespace, [*map(delete_step, records), *markers])
    namespace.unregister()


def _write(namespace: Namespace, steps: Sequence[Step]) -> None:
    namespace.write(steps, scrub=True)


def _without_words(source: Source, forgotten: Iterable[str]) -> Source:
    """It keeps its owner and its other rules, so that they can still be recalled and erased."""
    gone = set(forgotten)
    return replace(
        source,
        task="",
        feedback="",
        reply="",
        lesson=None,
        rules=tuple(key for key in source.rules if key not in gone),
        serves={key: rule for key, rule in source.serves.items() if key not in gone},
        erased=source.erased or "words",
    )


def _derived_from(namespace: Namespace, ids: Iterable[str]) -> list[str]:
    """These rules, those that they were merged into, and the other parts of those."""
    found = dict[str, None]()
    unread = set(ids)
    while unread:
        found |= dict.fromkeys(unread)
        changes = [change for listed in namespace.changes(unread).values() for change in listed]
        later = {change.fields["replaced_by"] for change in changes if change.kind == "replaced"}
        parts = {old for change in changes if change.kind == "merged" for old in change.fields["replaces"]}
        unread = (later | parts) - found.keys()
    return list(found)


def _cited(changes: Iterable[Sequence[Change]]) -> set[str]:
    return {key for listed in changes for change in listed for key in change.sources}


def _was_merged(changes: Sequence[Change], into: Container[str]) -> bool:
    return any(change.fields.get("replaced_by") in into for change in changes)
