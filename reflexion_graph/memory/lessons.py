"""Lessons, each of which stays with its task and its user."""

from collections.abc import Iterable
from dataclasses import replace

from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Outcome
from reflexion_graph.memory.records import LIVE, MAX_TASK, Lesson, Rule, digest, storable, timestamp, words_of
from reflexion_graph.memory.wording import key_of, wording


def lesson_of(outcome: Outcome, source_id: str) -> Lesson | None:
    if not outcome.lesson:
        return None
    task = source_id if outcome.late else outcome.task_id or outcome.task
    return Lesson(
        id=digest("lesson", task, wording(outcome.lesson), outcome.owner),
        text=outcome.lesson,
        rules=() if outcome.late else tuple(outcome.rules),
        task_id=outcome.task_id,
        created=timestamp(),
        owner=outcome.owner,
        trusted=outcome.trusted,
        late=outcome.late,
        batch=outcome.batch,
        **words_of(outcome),
    )


def put_once(namespace: Namespace, lesson: Lesson) -> Lesson:
    """The same wording on the same task keeps its record, which another run may be proving just now."""
    for known in with_state(namespace, namespace.get(Lesson, [lesson.id]).values()):
        if known.state != "retired":
            return known
    namespace.put(lesson)
    return lesson


def of_task(
    namespace: Namespace, task: str, task_id: str | None, window: int, owner: str | None
) -> list[Lesson]:
    if task_id is None:
        found = namespace.find(Lesson, "task", [digest(storable(task, MAX_TASK))]).values()
        allowed = [each for each in found if each.owner == owner]
    else:
        # The programmer says that threads with one task id share their lessons. Users never do.
        found = namespace.find(Lesson, "task_id", [digest(storable(task_id))]).values()
        allowed = [each for each in found if each.owner == owner or not str(each.owner).startswith("user:")]
    lessons = with_state(namespace, allowed)
    promoted = [lesson for lesson in lessons if lesson.state == "promoted"][-window:]
    drafts = [lesson for lesson in lessons if lesson.state == "draft"]
    return promoted + drafts[max(len(drafts) - window + len(promoted), 0) :]


def with_state(namespace: Namespace, lessons: Iterable[Lesson]) -> list[Lesson]:
    """A lesson is retired with any of its rules, or its task would still be told what no longer holds."""
    lessons = sorted(lessons, key=lambda lesson: (lesson.created, lesson.id))
    rules = namespace.get(Rule, (key for lesson in lessons for key in lesson.learned)).values()
    live = {(rule.id, key_of(rule)) for rule in rules if rule.state in LIVE and not rule.has_expired()}
    return [each if each.learned.items() <= live else replace(each, state="retired") for each in lessons]
