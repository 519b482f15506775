"""Exports, imports and copies. An export is JSON Lines, a record to a line, each with its format."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from reflexion_graph.memory import history, opening, reviewing
from reflexion_graph.memory.checking import checked_fields, rule_of
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown.syntax import Settings
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import FORMAT, Change, Lesson, Rule, Source, Use
from reflexion_graph.memory.rows import as_json, from_json, put_step
from reflexion_graph.memory.wording import key_of
from reflexion_graph.runtime.files import replace_file
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row

File = str | os.PathLike[str] | IO[str] | IO[bytes]

# JSON allows these bare, but they break lines in some readers and drive terminals.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_OLDER_FIELDS = {"rule", "task_id", "origin", "state", "events", "history", "created"}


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


class _OwnLine(Settings):
    """A rule as a person writes it, with as little as `text`."""

    text: str
    task: str | None = None
    user: str | int | None = None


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
    records = _unerased(namespace, records)
    # A rule's changes go together, so that no reader sees it in a state that it had left.
    changes = sorted(_new(namespace, records.changes), key=lambda change: (change.rule, change.revision))
    steps = [put_step(change) for change in changes]
    vectors = namespace.vectors_for(steps, vectors or {})
    for others in (records.sources, records.lessons, records.uses):
        namespace.put(*_new(namespace, others))
    namespace.write(steps, vectors=vectors)


def _new(namespace: Namespace, records: Sequence[Any]) -> list[Any]:
    """Those of these records, all of one kind, that the namespace does not hold."""
    known = namespace.get(type(records[0]), (each.id for each in records)) if records else {}
    return [each for each in records if each.id not in known]


def _unerased(namespace: Namespace, records: Records) -> Records:
    """Without the rules that were erased here, their words, and what an erased user had said by then."""
    gone = set(namespace.erased({change.rule for change in records.changes}))
    owned: list[Source | Lesson] = [*records.sources, *records.lessons]
    erased_at = namespace.erased({each.owner for each in owned if each.owner})
    known = namespace.get(Source, (source.id for source in records.sources))
    kept = Records([change for change in records.changes if change.rule not in gone], uses=records.uses)
    for source in records.sources:
        if not source.rules or not gone.issuperset(source.rules):
            is_erased = source.said and source.said <= erased_at.get(source.owner or "", "")
            kept.sources.append(Source(id=source.id, erased="rules") if is_erased else source)
    blank = {source.lesson for source in records.sources if source.id in known and known[source.id].erased}
    for lesson in records.lessons:
        is_erased = lesson.id in blank or lesson.created < erased_at.get(lesson.owner or "", "")
        if not is_erased and gone.isdisjoint(lesson.learned):
            kept.lessons.append(lesson)
    return kept


def copy(source: Namespace, target: Namespace, *, rules_only: bool) -> None:
    """With `rules_only`, those that are no user's own. Of their sources only the task stays, to pick by."""
    records, stored = read_all(source), source.with_vectors()
    if rules_only:
        ids = {rule.id for rule, _ in stored if rule.user is None and not rule.question}
        cited = [each for each in records.sources if not ids.isdisjoint(each.rules)]
        records = Records(
            [change for change in records.changes if change.rule in ids],
            [replace(each, feedback="", reply="", serves={}) for each in cited],
        )
    merge_in(target, records, {rule.text: vector for rule, vector in stored})


def export(namespace: Namespace, file: str | os.PathLike[str] | IO[str]) -> int:
    """A file is replaced only by a whole export, and only if it is an export itself."""
    records = read_all(namespace)
    lines = _lines(records)
    if not isinstance(file, str | os.PathLike):
        file.writelines(lines)
        return records.count()
    path = Path(file)
    if path.is_file() and path.stat().st_size:
        if not lines:
            raise nothing_to_export(namespace, file)
        with path.open("rb") as old:
            if old.read(11) != b'{"format": ':
                raise ValueError(f"{file} is not an export, so it was kept. Name another file, or delete it.")
    replace_file(path, lines)
    return records.count()


def nothing_to_export(namespace: Namespace, file: object) -> ValueError:
    """The likely cause is a wrong namespace."""
    held = ", ".join(map(repr, opening.namespaces(namespace.backend))) or "none"
    return ValueError(f"There is nothing to export, so {file} was not written. Namespaces here: {held}.")


def _lines(records: Records) -> list[str]:
    by_rule: dict[str, list[Change]] = {}
    for change in records.changes:
        by_rule.setdefault(change.rule, []).append(change)
    rows: list[dict[str, Any]] = []
    for changes in by_rule.values():
        if rule := history.rule_from(changes, ""):
            row = {"record": "rule", "id": rule.id, "text": rule.text, "state": rule.state}
            rows.append({**row, "history": list(map(as_json, changes))})
    for record in (*records.lessons, *records.sources, *records.uses):
        rows.append({"record": type(record).__name__.lower(), **as_json(record)})
    texts = (json.dumps({"format": FORMAT, **row}, ensure_ascii=False) for row in rows)
    return [_UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text) + "\n" for text in texts]


def import_(namespace: Namespace, file: File, by: str | None, batch: str | None) -> int:
    """Merge in what was exported, and add those of a person's own lines whose words are new here."""
    try:
        records, own = _read(file)
    except ValueError as error:
        raise FormatError(f"{str(error).rstrip('.')}. Nothing was imported.") from error
    here = namespace.find(Rule, "state", ["promoted"]) if records.changes else {}
    merge_in(namespace, records)
    if here:
        new = {change.rule for change in records.changes} - here.keys()
        plan = Plan(namespace)
        plan.flag_contradictions([rule for rule in plan.rules(new) if rule.state == "promoted"], ignored=new)
        plan.save()

    plan = Plan(namespace, by, batch)
    plan.load_wordings(map(key_of, own))
    reviewing.add(plan, [rule for rule in own if not plan.worded(rule)])
    plan.save()
    return records.count() + len({(key_of(rule), rule.starts, rule.expires) for rule in own})


def _read(file: File) -> tuple[Records, list[Rule]]:
    """The exported records of a file, and each rule that a person wrote in it."""
    records, own, older = Records(), [], []
    for row in read_rows(file, columns=["text"]):
        with faults_named(row):
            version = row.fields.get("format")
            if version == FORMAT:
                _add_record(records, row.fields)
            elif isinstance(version, int) and version > FORMAT:
                raise ValueError(f"its format {version} is newer than {FORMAT}: upgrade reflexion-graph")
            elif version is None and row.fields.keys().isdisjoint(_OLDER_FIELDS):
                line = _OwnLine.model_validate({name: row.fields[name] for name in row.filled(*row.fields)})
                own.append(rule_of(line.model_dump(exclude_defaults=True)))
            else:
                older.append(row)
    if older:
        from reflexion_graph.memory.migrate import from_export

        records.extend(from_export(older))
    return records, own


def _add_record(records: Records, fields: Mapping[str, Any]) -> None:
    match fields.get("record"):
        case "lesson":
            records.lessons.append(from_json(Lesson, fields))
        case "source":
            records.sources.append(from_json(Source, fields))
        case "use":
            records.uses.append(from_json(Use, fields))
        case "rule":
            records.changes += _checked_history(fields)
        case _:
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
    checked_fields({"forbid": rule.forbid, "starts": rule.starts, "expires": rule.expires})
    return changes


@contextmanager
def faults_named(row: Row) -> Iterator[None]:
    """Name the row in any `ValueError`, and put pydantic's in plain words."""
    with row.named_in_errors():
        try:
            yield
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])[:40] if fault["loc"] else "value"
            causes = {"missing": f"no `{name}`", "extra_forbidden": f"an unknown field `{name}`"}
            cause = causes.get(fault["type"], f"a bad `{name}`: {fault['msg']}")
            raise ValueError(f"it has {cause}") from None
