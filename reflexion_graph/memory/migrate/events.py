"""The events that format 2 stored, and a lesson of format 1 as such events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, with_config

from reflexion_graph.memory.records import ProposedRule, digest, timestamp
from reflexion_graph.memory.wording import wording

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
Microseconds = Annotated[int, Field(strict=True, ge=0, lt=2**57)]

Kind = Literal[
    "written",  # The reflector wrote a lesson.
    "proved",
    "learned",
    "merged",
    "added",
    "approved",
    "rejected",
    "edited",
    "pinned",
    "unpinned",
    "wrong",
    "retired",
    "passed",
    "failed",
    "blamed",  # A failure that could retire the rule.
    "verdict",  # Late feedback, which cancels the events of earlier verdicts on its run.
    "undone",  # Cancels the earlier events of its batch.
]
USES = ("passed", "failed", "blamed")
FORMAT_1_KINDS: dict[str, Kind] = {
    "written": "written",
    "added": "added",
    "promoted": "proved",
    "retired": "retired",
    "passed": "passed",
    "passed-behind": "passed",
    "failed": "failed",
    "failed-behind": "failed",
}


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    kind: Kind
    key: str
    at: Microseconds
    ids: tuple[str, ...] = ()
    text: str = ""
    task: str = ""
    task_id: str | None = None
    run_id: str | None = None
    model: str | None = None
    feedback: str = ""
    trusted: bool = True
    batch: str | None = None
    verdict: str | None = None
    """The key of the late verdict that caused it."""
    rules: tuple[ProposedRule, ...] = ()
    lesson: str | None = None
    pending: bool = False
    replaces: tuple[str, ...] = ()
    like: tuple[str, ...] = ()

    @property
    def time(self) -> str:
        return timestamp(EPOCH + timedelta(microseconds=self.at))

    @property
    def identity(self) -> str:
        return digest(self.key, self.ids)


EVENTS = TypeAdapter(list[Event])


def from_format_1(
    record: Mapping[str, int],
    *,
    text: str,
    rule: str | None,
    task: str,
    task_id: str | None,
    run_id: str | None,
    model: str | None,
    origin: str,
    created: int,
) -> Iterator[Event]:
    """`record` has the time of each event under its key, `kind:cause`.

    The lesson keeps its id. The new keys follow from the old ones, so upgrading twice changes nothing.
    """
    key = digest(task_id, task if task_id is None else None, wording(text))
    happened = sorted(
        (at, FORMAT_1_KINDS[name.partition(":")[0]], name.partition(":")[2]) for name, at in record.items()
    )
    writings = [(at, cause) for at, kind, cause in happened if kind in ("written", "added")] or [
        (created, "")
    ]
    last = {kind: at for at, kind, _ in happened}
    retired = last.get("retired", -1) > last.get("added", -1)
    is_rule = origin == "person" and rule == text and "added" in last
    source = Event(
        kind="added" if is_rule else "written",
        ids=(key,),
        key="",
        at=created,
        text=text,
        task=task,
        task_id=task_id,
        run_id=run_id,
        model=model,
        rules=(ProposedRule(rule),) if rule and not is_rule else (),
    )
    for number, (at, cause) in enumerate(writings):
        yield replace(source, key=digest(key, cause), at=at if number else created)
    ids: tuple[str, ...] = (key,)
    if not is_rule and (proved := last.get("proved", last.get("added"))) is not None:
        yield Event(kind="proved", ids=ids, key=digest(key, "proved"), at=proved)
        if rule:
            # Copies of a rule become one rule, but a retired copy must not take the others with it.
            ids += (digest("retired", key) if retired else digest("rule", wording(rule)),)
            learned = digest(key, "learned")
            yield replace(source, kind="learned", ids=ids[1:], key=learned, text=rule, lesson=key, rules=())
    for at, kind, cause in happened:
        if kind in ("passed", "failed"):
            yield Event(kind=kind, ids=ids, key=digest("use", cause), at=at)
        elif kind == "retired" and retired:
            yield Event(kind=kind, ids=ids, key=digest(key, kind, cause), at=max(at, created + 1))
