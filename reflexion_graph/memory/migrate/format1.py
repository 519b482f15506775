"""A lesson of format 1, as the events that format 2 made of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reflexion_graph.memory.migrate.events import Event
from reflexion_graph.memory.records import ProposedRule, digest
from reflexion_graph.memory.wording import wording

KINDS = ("written", "added", "promoted", "retired", "passed", "passed-behind", "failed", "failed-behind")


def events_of(lesson: Mapping[str, Any], record: Mapping[str, int]) -> Iterator[Event]:
    """`record` has the time of each thing that happened to the lesson, under the name `kind:cause`.

    The lesson keeps its id. The new keys follow from the old ones, so upgrading twice changes nothing.
    """
    about = {name: lesson[name] for name in ("text", "task", "task_id", "run_id", "model")}
    first = Event(kind="written", key="", at=lesson["created"], **about)
    key = digest(first.task_id, first.task if first.task_id is None else None, wording(first.text))
    named = ((at, name.partition(":")) for name, at in record.items())
    happened = sorted((at, kind.removesuffix("-behind"), cause) for at, (kind, _, cause) in named)
    last = {kind: at for at, kind, _ in happened}
    is_retired = last.get("retired", -1) > last.get("added", -1)
    rule = lesson["rule"]
    is_rule = lesson["origin"] == "person" and rule == first.text and "added" in last

    proposed = (ProposedRule(rule),) if rule and not is_rule else ()
    source = replace(first, kind="added" if is_rule else "written", ids=(key,), rules=proposed)
    writings = [(at, cause) for at, kind, cause in happened if kind in ("written", "added")]
    for number, (at, cause) in enumerate(writings or [(first.at, "")]):
        yield replace(source, key=digest(key, cause), at=at if number else first.at)
    ids = source.ids
    if not is_rule and (proved := last.get("promoted", last.get("added"))) is not None:
        yield Event(kind="proved", ids=ids, key=digest(key, "proved"), at=proved)
        if rule:
            # Copies of a rule become one rule, but a retired copy must not take the others with it.
            ids += (digest("retired", key) if is_retired else digest("rule", wording(rule)),)
            yield replace(
                first, kind="learned", ids=ids[1:], key=digest(key, "learned"), text=rule, lesson=key
            )
    for at, kind, cause in happened:
        if kind in ("passed", "failed"):
            yield Event(
                kind="passed" if kind == "passed" else "failed", ids=ids, key=digest("use", cause), at=at
            )
        elif kind == "retired" and is_retired:
            yield Event(kind="retired", ids=ids, key=digest(key, kind, cause), at=max(at, first.at + 1))
