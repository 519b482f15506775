"""Exports, imports and copies. An export is JSON Lines, a record to a line, each with its format."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from reflexion_graph.memory import history, reviewing
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.namespace import Namespace, as_json, from_json, put_step
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import FORMAT, Change, Lesson, Moment, Rule, Source, Use
from reflexion_graph.runtime.files import replace_file
from reflexion_graph.runtime.rows.reader import read_rows

File = str | os.PathLike[str] | IO[str] | IO[bytes]

# JSON allows these bare, but they break lines in some readers and drive terminals.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass
class Records:
    """All that a namespace holds. Its rules follow from their changes."""

    changes: list[Change] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)

    def count(self) -> int:
        return len({change.rule for change in self.changes}) + len(self.lessons)

    def extend(self, other: "Records") -> None:
        self.changes += other.changes
        self.sources += other.sources
        self.lessons += other.lessons
        self.uses += other.uses


class _OwnLine(BaseModel):
    """A rule as a person writes it, with as little as `text`."""

    model_config = ConfigDict(extra="forbid")

    text: str
    task: str | None = None
    pinned: bool = False
    user: str | int | None = None
    starts: Moment = None
    expires: Moment = None
    tools: list[str] = []
    forbid: str | None = None


def read_all(namespace: Namespace) -> Records:
    namespace.catch_up()
    return Records(
        history.in_order(namespace.find(Change).values()),
        sorted(namespace.find(Source).values(), key=lambda source: (source.said, source.id)),
        sorted(namespace.find(Lesson).values(), key=lambda lesson: (lesson.created, lesson.id)),
        sorted(namespace.find(Use).values(), key=lambda use: (use.time, use.id)),
    )


def merge_in(namespace: Namespace, records: Records, vectors: Mapping[str, Vector] | None = None) -> None:
    """Add the records that are new. Doing so twice changes nothing, and what was erased stays erased."""
    namespace.catch_up()
    owned: list[Source | Lesson] = [*records.sources, *records.lessons]
    erased = namespace.erased({each.owner for each in owned if each.owner})
    known = namespace.get(Source, (source.id for source in records.sources))
    gone = set(namespace.erased({change.rule for change in records.changes}))
    sources = [
        Source(id=source.id, erased="rules")
        if erased.get(source.owner or "", "") >= source.said > ""
        else source
        for source in records.sources
        if source.id not in known and not (source.rules and gone.issuperset(source.rules))
    ]
    blank = {source.lesson for source in records.sources if source.id in known and known[source.id].erased}
    blank.update(namespace.get(Lesson, (lesson.id for lesson in records.lessons)))
    lessons = [
        lesson
        for lesson in records.lessons
        if lesson.id not in blank
        and gone.isdisjoint(lesson.learned)
        and erased.get(lesson.owner or "", "") <= lesson.created
    ]
    known_uses = namespace.get(Use, (use.id for use in records.uses))
    stored = namespace.get(Change, (change.id for change in records.changes))
    new = [change for change in records.changes if change.rule not in gone and change.id not in stored]
    # A rule's changes go together, so that no reader sees it in a state that it had left.
    new.sort(key=lambda change: (change.rule, change.revision))
    steps = [put_step(change) for change in new]
    vectors = namespace.vectors_for(steps, vectors or {})
    namespace.put(*sources, *lessons, *(use for use in records.uses if use.id not in known_uses))
    namespace.write(steps, vectors=vectors)


def import_(namespace: Namespace, records: Records) -> None:
    """Merge in an export, and flag those of its rules that seem to contradict one that was here."""
    here = namespace.find(Rule, "state", ["promoted"]) if records.changes else {}
    merge_in(namespace, records)
    if here:
        plan, new = Plan(namespace), {change.rule for change in records.changes} - here.keys()
        plan.flag_contradictions([rule for rule in plan.rules(new) if rule.state == "promoted"], ignored=new)
        plan.save()


def copy(source: Namespace, target: Namespace, *, rules_only: bool) -> None:
    records, table = read_all(source), source.rules_table()
    if rules_only:
        records = _shared_rules(source, records)
    stored = source.with_vectors(source.backend.find(table, vectors=True) if table else [])
    merge_in(target, records, {rule.text: vector for rule, vector in stored})


def _shared_rules(namespace: Namespace, records: Records) -> Records:
    """The rules that are no user's own. Of their sources only the task stays, by which rules are picked."""
    ids = {key for key, rule in namespace.find(Rule).items() if rule.user is None and not rule.question}
    sources = [
        replace(source, feedback="", reply="", serves={})
        for source in records.sources
        if not ids.isdisjoint(source.rules)
    ]
    return Records([change for change in records.changes if change.rule in ids], sources)


def lines(records: Records) -> list[str]:
    by_rule: dict[str, list[Change]] = {}
    for change in records.changes:
        by_rule.setdefault(change.rule, []).append(change)
    rows: list[dict[str, Any]] = [
        {
            "record": "rule",
            "id": rule.id,
            "text": rule.text,
            "state": rule.state,
            "history": list(map(as_json, changes)),
        }
        for changes in by_rule.values()
        if (rule := history.rule_from(changes, ""))
    ]
    for record in (*records.lessons, *records.sources, *records.uses):
        rows.append({"record": type(record).__name__.lower(), **as_json(record)})
    texts = (json.dumps({"format": FORMAT, **row}, ensure_ascii=False) for row in rows)
    return [_UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text) + "\n" for text in texts]


def write(lines: Sequence[str], file: str | os.PathLike[str] | IO[str], namespaces: Iterable[str]) -> None:
    """A file is replaced only by a whole export, and only if it is an export itself."""
    if not isinstance(file, str | os.PathLike):
        file.writelines(lines)
        return
    path = Path(file)
    if path.is_file() and path.stat().st_size:
        if not lines:
            held = ", ".join(map(repr, namespaces)) or "none"
            raise ValueError(f"There is nothing to export, so {file} was kept. Namespaces here: {held}.")
        with path.open("rb") as old:
            if not old.read(11) == b'{"format": ':
                raise ValueError(f"{file} is not an export, so it was kept. Name another file, or delete it.")
    replace_file(path, lines)


def read(file: File) -> tuple[Records, list[dict[str, Any]]]:
    """The exported records of a file, and the checked keywords of each rule that a person wrote in it."""
    records, own, older = Records(), [], []
    try:
        for row in read_rows(file, columns=["text"]):
            with row.named_in_errors():
                version = row.fields.get("format")
                if version == FORMAT:
                    records.extend(_records({k: v for k, v in row.fields.items() if k != "format"}))
                elif isinstance(version, int) and version > FORMAT:
                    raise ValueError(f"its format {version} is newer than {FORMAT}: upgrade reflexion-graph")
                elif version is None and row.fields.keys().isdisjoint(_OLDER_FIELDS):
                    own.append(_own_rule(row.fields))
                else:
                    older.append(row)
        if older:
            from reflexion_graph.memory.migrate import from_export

            records.extend(from_export(older))
    except ValueError as error:
        raise FormatError(f"{str(error).rstrip('.')}. Nothing was imported.") from error
    return records, own


_OLDER_FIELDS = {"rule", "task_id", "origin", "state", "events", "history", "created"}


def _records(fields: dict[str, Any]) -> Records:
    try:
        match fields.pop("record", None):
            case "lesson":
                return Records(lessons=[from_json(Lesson, fields)])
            case "source":
                return Records(sources=[from_json(Source, fields)])
            case "use":
                return Records(uses=[from_json(Use, fields)])
            case "rule":
                return Records(changes=_checked_history(fields))
    except ValidationError as error:
        raise ValueError(fault_in(error)) from None
    raise ValueError("its `record` is not rule, lesson, source or use")


def _checked_history(fields: Mapping[str, Any]) -> list[Change]:
    """A field that a person changed must not be ignored silently."""
    listed = fields.get("history")
    changes = [from_json(Change, each) for each in listed] if isinstance(listed, list) else []
    try:
        rule = history.rule_from(changes, "")
    except KeyError:
        rule = None
    if rule is None or {change.rule for change in changes} != {rule.id}:
        raise ValueError("its `history` is not that of one rule")
    if (fields.get("text"), fields.get("state")) != (rule.text, rule.state):
        raise ValueError("it was edited, but follows from its `history`: keep only `text` to add it anew")
    reviewing.checked_fields({"forbid": rule.forbid, "starts": rule.starts, "expires": rule.expires})
    return changes


def _own_rule(fields: Mapping[str, Any]) -> dict[str, Any]:
    try:
        line = _OwnLine.model_validate(
            {name: value for name, value in fields.items() if value not in ("", None)}
        )
    except ValidationError as error:
        raise ValueError(fault_in(error)) from None
    return reviewing.checked_fields(line.model_dump(exclude_defaults=True))


def fault_in(error: ValidationError) -> str:
    fault = error.errors()[0]
    name = str(fault["loc"][0])[:40] if fault["loc"] else "value"
    if fault["type"] == "missing":
        return f"it has no `{name}`"
    if fault["type"] == "extra_forbidden":
        return f"it has an unknown field `{name}`"
    return f"it has a bad `{name}`: {fault['msg']}"
