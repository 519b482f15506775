"""Erasing rules, a user's words or a namespace. What is left is markers with no text."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from reflexion_graph.memory import history, replacing
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import LIVE, Change, Lesson, Rule, Source, Use
from reflexion_graph.memory.rows import Step, delete_step, erasure_step, put_step
from reflexion_graph.memory.wording import key_of, wording_key


def forget(namespace: Namespace, ids: Sequence[str]) -> int:
    """Erase rules with the words that they came from, and lessons with the rules that only they gave."""
    plan = Plan(namespace)
    lessons = namespace.get(Lesson, ids)
    changes = {key: listed for key, listed in namespace.changes(ids).items() if listed}
    count = len(lessons) + len(changes)
    # A merged rule says what its parts said. Those that have come back stand for themselves.
    parts = plan.rules(history.parts(chain(*changes.values())))
    changes |= namespace.changes(part.id for part in parts if part.state not in LIVE)

    taught = namespace.changes(key for lesson in lessons.values() for key in lesson.learned)
    sources = namespace.get(Source, history.cited(chain(*changes.values(), *taught.values())))
    of_lessons = {key for key, source in sources.items() if source.lesson in lessons}
    for key, listed in taught.items():
        origins = [change for change in listed if change.kind in history.ORIGINS]
        if all(change.sources and of_lessons.issuperset(change.sources) for change in origins):
            changes[key] = listed
    cited = of_lessons.union(history.cited(chain(*changes.values())))
    blanked = [source for source in sources.values() if source.id in cited]

    for rule in plan.rules(changes):
        if rule.hides:
            replacing.retire(plan, rule)
    plan.save()
    steps = [erasure_step(key, [key]) for key in changes]
    steps += [erasure_step(f"wording:{key_of(change)}") for change in chain(*changes.values()) if change.text]
    steps += [
        put_step(_without_words(each, changes), _derived_from(namespace, each.rules)) for each in blanked
    ]
    lessons |= namespace.get(Lesson, (source.lesson for source in blanked if source.lesson))
    namespace.write([*steps, *map(delete_step, lessons.values())], scrub=True)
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
    namespace.write([*steps, *map(delete_step, lessons.values())], scrub=True)
    forget(namespace, personal)
    return len(keys)


def forget_user(namespace: Namespace, owner: str) -> int:
    """Returns how many rules went."""
    namespace.catch_up()
    # The marker goes first. A writer that we miss below sees it afterwards, and erases its own write.
    namespace.write([erasure_step(owner)])
    return forget_owner(namespace, owner)


def forget_owner(namespace: Namespace, owner: str) -> int:
    namespace.catch_up()
    sources = namespace.find(Source, "owner", [owner]).values()
    affected = {source.id: _derived_from(namespace, source.rules) for source in sources}
    before = namespace.get(Rule, chain(*affected.values()))
    steps = [put_step(Source(id=key, erased="rules"), rules) for key, rules in affected.items()]
    steps += map(delete_step, namespace.find(Lesson, "owner", [owner]).values())
    namespace.write(steps, scrub=True)
    return len(before) - len(namespace.get(Rule, before))


def forget_namespace(namespace: Namespace) -> None:
    """It deletes the records that it finds, so a write that comes meanwhile stands whole."""
    if not namespace.catch_up().exists:
        return
    changes = sorted(namespace.find(Change).values(), key=lambda change: change.rule)
    records: list[Change | Source | Lesson | Use] = [*changes, *namespace.find(Source).values()]
    records += [*namespace.find(Lesson).values(), *namespace.find(Use).values()]
    markers = [Step("erased", row.key) for row in namespace.backend.find(namespace.table("erased"))]
    namespace.write([*map(delete_step, records), *markers], scrub=True)
    namespace.unregister()


def _without_words(source: Source, gone: Collection[str]) -> Source:
    """It keeps its owner and its other rules, so that they can still be recalled and erased."""
    blank = replace(source, task="", feedback="", reply="", lesson=None, erased=source.erased or "words")
    serves = {key: rule for key, rule in source.serves.items() if key not in gone}
    return replace(blank, rules=tuple(key for key in source.rules if key not in gone), serves=serves)


def _derived_from(namespace: Namespace, ids: Iterable[str]) -> list[str]:
    """These rules, those that they were merged into, and the other parts of those."""
    found = set[str]()
    unread = set(ids)
    while unread:
        found |= unread
        changes = namespace.find(Change, "rule", unread).values()
        later = {change.replaced_by for change in changes if change.replaced_by}
        unread = later.union(history.parts(changes)) - found
    return sorted(found)
