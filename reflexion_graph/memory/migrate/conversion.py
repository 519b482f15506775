"""Turning format 2's events into records."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reflexion_graph.memory.exchange import Records
from reflexion_graph.memory.history import ORIGINS
from reflexion_graph.memory.migrate.events import USES, Event, Log
from reflexion_graph.memory.migrate.rules import Rules
from reflexion_graph.memory.records import Change, Lesson, Use, digest
from reflexion_graph.memory.uses import feedback_key, use_id
from reflexion_graph.memory.wording import key_of


def converted(events: Iterable[Event], earlier: Sequence[Change] = ()) -> Records:
    """`earlier` holds the changes that these events follow on from."""
    log = Log(events)
    rules = Rules(log, earlier)
    lessons: dict[str, Lesson] = {}
    for event in log.events:
        if event.kind in USES or not event.ids:
            continue
        [key] = event.ids
        if event.kind == "written":
            if key not in lessons or (log.counts(event) and lessons[key].state == "retired"):
                lessons[key] = _lesson(event, log)
        elif key in lessons and event.kind in ("proved", "retired") and log.counts(event):
            is_proof = event.kind == "proved" and lessons[key].state != "retired"
            lessons[key] = replace(lessons[key], state="promoted" if is_proof else "retired")
        elif event.kind in ORIGINS:
            rules.originate(event)
            if event.lesson in lessons and (rule := rules.rule(key)):
                lessons[event.lesson].learned[key] = key_of(rule)
        elif rule := rules.rule(key):
            rules.review(event, rule)
    for key in filter(log.retiring_failure, lessons):
        lessons[key] = replace(lessons[key], state="retired")
    return Records(rules.finish(), list(rules.sources.values()), list(lessons.values()), _uses(log))


def _lesson(event: Event, log: Log) -> Lesson:
    return Lesson(
        id=event.ids[0],
        text=event.text,
        state="draft" if log.counts(event) else "retired",
        rules=() if event.verdict else event.rules,
        task=event.task,
        task_id=event.task_id,
        feedback=event.feedback,
        run_id=event.run_id,
        model=event.model,
        created=event.time,
        trusted=event.trusted,
        late=event.verdict is not None,
        batch=event.batch,
    )


def _uses(log: Log) -> list[Use]:
    uses = {}
    for run_id, verdict in log.verdicts.items():
        passed = verdict.text == "passed"
        uses[verdict.key] = Use(
            id=use_id(run_id or ""),
            time=verdict.time,
            passed=passed,
            trusted=verdict.trusted,
            feedback=(feedback_key(verdict.feedback, passed, verdict.trusted),),
            batch=verdict.batch,
        )
    for key, events in log.uses.items():
        for event in events:
            has_id = event.run_id is not None and event.run_id not in log.verdicts
            own_id = use_id(event.run_id or "") if has_id else digest(event.key, event.kind == "passed")
            first = Use(id=own_id, time=event.time, passed=event.kind == "passed", batch=event.batch)
            use = uses.get(event.verdict or own_id, first)
            uses[event.verdict or own_id] = replace(use, shown=(*use.shown, key))
    return list(uses.values())
