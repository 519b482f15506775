"""Reading the exports of formats 1 and 2, which have a lesson to a line."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from reflexion_graph.memory.exchange import Records, faults_named
from reflexion_graph.memory.migrate import format1
from reflexion_graph.memory.migrate.conversion import converted
from reflexion_graph.memory.migrate.events import EPOCH, Event, Microseconds
from reflexion_graph.memory.records import MAX_TASK, MAX_TEXT, digest, storable
from reflexion_graph.runtime.rows.row import Row

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]
_EventKey = Annotated[str, StringConstraints(pattern=f"^({'|'.join(format1.KINDS)}):[0-9a-f]{{16}}$")]
_KINDS_OF_STATE = {"promoted": ["added"], "draft": ["written"], "retired": ["added", "retired"]}


class _Line(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2] = 1
    text: _Text
    rule: _Text | None = None
    task: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    model: str | None = None
    origin: Literal["reflector", "person"] = "person"
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    state: Literal["draft", "promoted", "retired"] | None = None
    events: dict[_EventKey, Microseconds] | None = None
    """Format 1's record."""
    history: list[Event] | None = None
    """Format 2's record, from which the other fields follow."""
    checksum: str | None = None
    id: Any = None
    passes: int | None = None
    failures: int | None = None
    repeats: int | None = None


def from_export(rows: Iterable[Row]) -> Records:
    events = []
    for row in rows:
        with faults_named(row):
            line = _Line.model_validate({name: row.fields[name] for name in row.filled(*row.fields)})
            events += _format_1(line, "rule" in row.fields) if line.history is None else _format_2(line)
    return converted(events)


def _format_2(line: _Line) -> list[Event]:
    events = line.history or []
    checksum = digest(line.state, line.rule, line.task or "", line.task_id, line.passes, line.failures)
    if line.checksum not in (None, checksum) or not any(event.text == line.text for event in events):
        raise ValueError("it was edited, but follows from its `history`: keep only `text` to add it anew")
    return events


def _format_1(line: _Line, names_its_rule: bool) -> list[Event]:
    created = (line.created.replace(tzinfo=line.created.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    if not 0 <= created < 2**57 - 1:
        raise ValueError("it has a date in `created` that is out of range")
    kinds = _KINDS_OF_STATE[line.state or "promoted"]
    typed = {f"{kind}:{digest('import')}": created + step for step, kind in enumerate(kinds)}
    lesson = dict(line, task=storable(line.task or "", MAX_TASK), created=created)
    if line.origin == "person" and not names_its_rule:
        lesson["rule"] = line.text
    return list(format1.events_of(lesson, typed if line.events is None else line.events))
