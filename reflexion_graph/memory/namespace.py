"""The records of one namespace, and the one way in which rules are written.

A store has no transactions. So a write is first stored whole, as a mark, then carried out, and then its mark
is deleted. Whoever finds such a mark carries the write out again, which is harmless.
"""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import TypeAdapter

from reflexion_graph.memory import history
from reflexion_graph.memory.backends import SHARED, Backend, Row, Table
from reflexion_graph.memory.embedder import Embedder, Vector, shortened
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.records import FORMAT, Change, Lesson, Rule, Source, Use, digest, timestamp
from reflexion_graph.memory.wording import key_of

Record = TypeVar("Record", Rule, Change, Source, Use, Lesson)

NAMES = Table("all", "namespaces")
_TABLES: dict[type, str] = {Change: "changes", Source: "sources", Use: "uses", Lesson: "lessons"}
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Rule, *_TABLES)}
_STEPS_PER_WRITE = 1_000
_BYTES_PER_MARK = 60_000
_SCALE = 1_000

_running = set[str]()
"""The marks of the writes that this process is carrying out."""


class Step(NamedTuple):
    """A row to put or, with no `value`, to delete, and the rules to work out again afterwards."""

    table: str
    key: str
    value: dict[str, Any] | None = None
    tags: Mapping[str, str] = {}
    rules: Sequence[str] = ()


@dataclass(frozen=True)
class Marks:
    """What one request tells about a namespace."""

    exists: bool = False
    version: str | None = None
    """Changes whenever the rules in use for everyone do."""
    revision: int = 0
    embedder: dict[str, Any] | None = None
    unfinished: dict[str, Any] = field(default_factory=dict)


class Namespace:
    is_copy = False
    """Whether this stands in for data of an earlier release, which could not be upgraded in place."""

    def __init__(self, backend: Backend, name: str, embedder: Embedder, *, frozen: bool = False) -> None:
        self.backend = backend
        self.name = name
        self.embedder = embedder
        self.frozen = frozen
        self._space = digest("namespace", name) + digest(name)
        self._known_embedder: dict[str, Any] | None = None

    def table(self, name: str) -> Table:
        return Table(self._space, name)

    def rules_table(self) -> Table | None:
        """Chroma keeps vectors of one size in a collection. There is no table before the first rule."""
        embedder = self._known_embedder or self.marks().embedder
        return None if embedder is None else self.table(f"rules-{embedder['dimensions']}")

    def marks(self) -> Marks:
        marks = {row.key: row.value for row in self.backend.find(self.table("marks"))}
        if (found := marks.get("header", {}).get("format", FORMAT)) > FORMAT:
            raise FormatError(
                f"The memory in {self.backend} has format {found}, and this version of reflexion-graph "
                f"reads up to {FORMAT}. Upgrade reflexion-graph."
            )
        self._known_embedder = marks.get("embedder")
        return Marks(
            exists="header" in marks,
            version=marks.get("version", {}).get("token"),
            revision=marks.get("revision", {}).get("latest", 0),
            embedder=self._known_embedder,
            unfinished={key: mark for key, mark in marks.items() if "steps" in mark and key not in _running},
        )

    def catch_up(self, marks: Marks | None = None) -> Marks:
        """Finish what another worker is writing, or was writing when it was killed."""
        marks = marks or self.marks()
        if self.frozen or not marks.unfinished:
            return marks
        self._carry_out(marks.unfinished, {})
        return self.marks()

    # Reading.

    def get(self, kind: type[Record], ids: Iterable[str]) -> dict[str, Record]:
        keys = list(dict.fromkeys(ids))
        table = self._table_of(kind) if keys else None
        return self._records(kind, self.backend.get(table, keys) if table else [])

    def find(
        self, kind: type[Record], tag: str | None = None, values: Iterable[str] = ()
    ) -> dict[str, Record]:
        """The records that `_tags` gives one of these values, or with no tag all of them."""
        table = self._table_of(kind)
        return self._records(kind, self.backend.find(table, tag, list(values)) if table else [])

    def changes(self, ids: Iterable[str]) -> dict[str, list[Change]]:
        """The changes of each of these rules, in order."""
        found: dict[str, list[Change]] = {key: [] for key in ids}
        for change in history.in_order(self.find(Change, "rule", found).values()):
            found[change.rule].append(change)
        return found

    def erased(self, keys: Iterable[str]) -> dict[str, str]:
        """When each of these rules or owners was erased, if it was."""
        return {row.key: row.value["time"] for row in self.backend.get(self.table("erased"), list(keys))}

    def with_vectors(self, rows: Sequence[Row]) -> list[tuple[Rule, Vector]]:
        rules = self._records(Rule, rows)
        return [(rules[row.key], row.vector) for row in rows if row.vector is not None]

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        if known := self._known_embedder:
            self.embedder.check(
                known["name"], np.array(known["fingerprint"], np.float32) / np.float32(_SCALE)
            )
        return list(self.embedder.embed(texts))

    # Writing.

    def put(self, *records: Source | Use | Lesson) -> None:
        """For records that no rule follows from."""
        if records and not self.marks().exists:
            self._register()
        self._apply([put_step(record) for record in records])

    def write(
        self, steps: Sequence[Step], *, vectors: Mapping[str, Vector] | None = None, scrub: bool = False
    ) -> None:
        """Carry out steps that change rules. `vectors` saves embedding the texts that it holds."""
        writes = _writes(steps)
        for some in writes:
            # Before anything is stored, so that a failing embedder leaves no half-done write.
            known = self.vectors_for(some, vectors or {})
            is_scrubbed = scrub and some is writes[-1]
            marks = {secrets.token_hex(8): {"steps": part, "scrub": is_scrubbed} for part in _parts(some)}
            _running.update(marks)
            try:
                with self.backend.together():
                    if not self.marks().exists:
                        self._register()
                    self._put_marks(marks)
                    self._carry_out(marks, known)
            finally:
                _running.difference_update(marks)

    def unregister(self) -> None:
        """Remove an empty namespace from the list. One that was written to meanwhile stays."""
        rules, embedder = self.rules_table(), self._known_embedder
        self.backend.delete(NAMES, [self._space])
        self.backend.delete(self.table("marks"), ["header", "embedder", "revision"])
        tables = [self.table(name) for name in _TABLES.values()] + ([rules] if rules else [])
        if any(self.backend.find(table, limit=1) for table in tables):
            self._register()
            self._put_marks({"embedder": embedder} if embedder else {})
        self.marks()

    def vectors_for(self, steps: Sequence[Step], given: Mapping[str, Vector]) -> dict[str, Vector]:
        """The vector of each wording that these steps set."""
        changes = [step.value for step in steps if step.table == "changes" and step.value]
        texts = {change["fields"]["text"] for change in changes if "text" in change.get("fields", ())}
        missing = sorted(texts - given.keys())
        made = dict(zip(missing, self.embed(missing), strict=True)) if missing else {}
        return {text: made[text] if text in made else given[text] for text in texts}

    def _carry_out(self, marks: Mapping[str, Any], vectors: Mapping[str, Vector]) -> None:
        steps = [Step(*step) for mark in marks.values() for step in mark["steps"]]
        with self.backend.together():
            self._apply(steps)
            self._settle(list(dict.fromkeys(key for step in steps for key in step.rules)), vectors)
            if any(mark["scrub"] for mark in marks.values()):
                self.backend.scrub()
            self.backend.delete(self.table("marks"), list(marks))

    def _apply(self, steps: Iterable[Step]) -> None:
        puts, deletions = defaultdict[str, dict[str, Row]](dict), defaultdict[str, list[str]](list)
        for step in steps:
            if step.value is None:
                deletions[step.table].append(step.key)
            else:
                puts[step.table][step.key] = Row(step.key, step.value, step.tags)
        for name, rows in puts.items():
            self.backend.put(self.table(name), list(rows.values()))
        for name, keys in deletions.items():
            self.backend.delete(self.table(name), keys)

    def _settle(self, ids: Sequence[str], vectors: Mapping[str, Vector]) -> None:
        """Make the records of these rules follow from their changes.

        Another worker may change one meanwhile, and we may overwrite its result. So each worker reads again
        after it has written, and the last to write has seen everything.
        """
        inputs = self._inputs(ids)
        while True:
            self._write_rules(*inputs, vectors)
            latest = self._inputs(ids)
            if latest == inputs:
                return
            inputs = latest

    def _inputs(
        self, ids: Sequence[str]
    ) -> tuple[dict[str, list[Change]], dict[str, Source], dict[str, str]]:
        changes = self.changes(ids)
        cited = (key for listed in changes.values() for change in listed for key in change.sources)
        return changes, self.get(Source, cited), self.erased(ids)

    def _write_rules(
        self,
        changes: Mapping[str, Sequence[Change]],
        sources: Mapping[str, Source],
        erased: Mapping[str, str],
        vectors: Mapping[str, Vector],
    ) -> None:
        rules, lost_changes = [], []
        for key, listed in changes.items():
            kept = [] if key in erased else _unerased(listed, sources)
            if rule := history.rule_from(kept, ""):
                tasks = (source.task for source in sources_of(kept, sources))
                rules.append(replace(rule, task=shortened(next(filter(None, tasks), ""))))
            lost_changes += [change.id for change in listed if not rule or change not in kept]
        lost_rules = changes.keys() - {rule.id for rule in rules}

        marks = self.marks()
        new_marks: dict[str, Any] = {}
        self.backend.delete(self.table("changes"), lost_changes)
        if rules and marks.embedder is None:
            self._known_embedder = _signature(self.embedder)
            self._put_marks({"embedder": self._known_embedder})
        if table := self.rules_table():
            self.backend.delete(table, sorted(lost_rules))
            self.backend.put(table, self._rule_rows(table, rules, vectors))
        every = [change for listed in changes.values() for change in listed]
        if (latest := max((change.revision for change in every), default=0)) > marks.revision:
            new_marks["revision"] = {"latest": latest}
        # A user's own rule, or one that has only ever waited, makes no other worker read the rules again.
        shared = (change for rule in rules if rule.user is None for change in changes[rule.id])
        if lost_rules or lost_changes or any(each.fields.get("state") == "promoted" for each in shared):
            new_marks["version"] = {"token": secrets.token_hex(8)}
        self._put_marks(new_marks)
        if rules and not marks.exists:
            self._register()

    def _rule_rows(self, table: Table, rules: Sequence[Rule], vectors: Mapping[str, Vector]) -> list[Row]:
        stored = self.backend.get(
            table, [rule.id for rule in rules if rule.text not in vectors], vectors=True
        )
        known = {row.value["text"]: row.vector for row in stored} | dict(vectors)
        if missing := [rule.text for rule in rules if rule.text not in known]:
            known |= dict(zip(missing, self.embed(missing), strict=True))
        return [Row(rule.id, as_json(rule), _tags(rule), known[rule.text]) for rule in rules]

    def _register(self) -> None:
        # Escaped, because a store refuses some characters.
        self.backend.put(NAMES, [Row(self._space, {"name": json.dumps(self.name)})])
        self._put_marks({"header": {"format": FORMAT}})

    def _put_marks(self, marks: Mapping[str, Any]) -> None:
        self.backend.put(self.table("marks"), [Row(key, mark) for key, mark in marks.items()])

    def _table_of(self, kind: type) -> Table | None:
        return self.rules_table() if kind is Rule else self.table(_TABLES[kind])

    def _records(self, kind: type[Record], rows: Iterable[Row]) -> dict[str, Record]:
        own = {"namespace": self.name} if kind is Rule else {}
        return {row.key: from_json(kind, row.value | own) for row in rows}


def put_step(record: Change | Source | Use | Lesson, rules: Iterable[str] = ()) -> Step:
    settled = [record.rule] if isinstance(record, Change) else list(rules)
    return Step(_TABLES[type(record)], record.id, as_json(record), _tags(record), settled)


def delete_step(record: Change | Source | Use | Lesson) -> Step:
    return Step(_TABLES[type(record)], record.id, rules=[record.rule] if isinstance(record, Change) else ())


def erasure_step(key: str, rules: Sequence[str] = ()) -> Step:
    """A marker with no text, which keeps a late writer from bringing a rule or an owner's words back."""
    return Step("erased", key, {"time": timestamp()}, rules=rules)


def sources_of(changes: Iterable[Change], sources: Mapping[str, Source]) -> list[Source]:
    """Those that a rule came from, oldest first."""
    origins = (change for change in changes if change.kind in history.ORIGINS)
    return [sources[key] for change in origins for key in change.sources if key in sources]


def policy_page(position: int) -> int:
    """Lets a reader fetch the oldest policy of a large namespace without the rest. Pages double in size."""
    return max(position.bit_length(), 9)


def as_json(record: object) -> dict[str, Any]:
    return dict(_ADAPTERS[type(record)].dump_python(record, mode="json", exclude_defaults=True))


def from_json(kind: type[Record], value: Mapping[str, Any]) -> Record:
    record: Record = _ADAPTERS[kind].validate_python(value)
    return record


def _tags(record: object) -> dict[str, str]:
    """What each kind of record is looked up by."""
    tags: dict[str, str | None]
    match record:
        case Rule(state="promoted", user=None):
            is_always_read = record.pinned or record.tools or record.forbid or record.hides
            group = f"policy-{policy_page(record.position)}" if record.policy else None
            tags = {"state": "promoted", SHARED[0]: SHARED[1], "group": "always" if is_always_read else group}
            if record.flag or record.conflicts or (record.forbid and not record.pattern_approved):
                tags["doubted"] = "yes"
        case Rule():
            tags = {"state": "question" if record.question else record.state}
            tags["user"] = None if record.user is None else digest(record.user)
        case Change():
            tags = {"rule": record.rule, "wording": key_of(record) if record.text else None}
        case Source():
            tags = {"owner": record.owner, "run": record.run_id and digest(record.run_id)}
        case Use(passed=False):
            tags = {"verdict": "failed"}
        case Lesson(late=False):
            tags = {"owner": record.owner, "task": digest(record.task), "task_id": digest(record.task_id)}
        case Lesson():
            tags = {"owner": record.owner}
        case _:
            tags = {}
    if isinstance(record, Change | Use | Lesson) and record.batch is not None:
        tags["batch"] = digest(record.batch)
    return {tag: value for tag, value in tags.items() if value}


def _unerased(changes: Sequence[Change], sources: Mapping[str, Source]) -> list[Change]:
    """A change goes with its source, unless a person still stands behind it or it took a rule out of use."""
    counted = history.uncancelled(changes)
    lasting = {each.id for each in counted if each.fields.get("policy") or each.kind == "retired"}

    def is_erased(change: Change) -> bool:
        rules = {change.rule, change.fields.get("replaced_by")}
        cited = (sources[key] for key in change.sources if key in sources)
        return any(source.erased == "rules" or not rules.isdisjoint(source.forgotten) for source in cited)

    return [change for change in changes if change.id in lasting or not is_erased(change)]


def _signature(embedder: Embedder) -> dict[str, Any]:
    fingerprint = embedder.fingerprint()
    # Every recall reads it, so it is kept short.
    rounded = [round(float(value) * _SCALE) for value in fingerprint]
    return {"name": embedder.name, "dimensions": len(fingerprint), "fingerprint": rounded}


def _writes(steps: Iterable[Step]) -> list[list[Step]]:
    """A reader may have to finish a write, so a long one is split, though never between one rule's steps."""
    writes: list[list[Step]] = []
    for step in steps:
        is_full = not writes or len(writes[-1]) >= _STEPS_PER_WRITE
        if not writes or (is_full and not (step.rules and step.rules == writes[-1][-1].rules)):
            writes.append([])
        writes[-1].append(step)
    return writes


def _parts(steps: Iterable[Step]) -> Iterator[list[Any]]:
    """The steps as JSON, in parts that fit a row of Chroma Cloud."""
    part: list[Any] = []
    size = 0
    for step in steps:
        text = json.dumps(step)
        if part and size + len(text) > _BYTES_PER_MARK:
            yield part
            part, size = [], 0
        part.append(json.loads(text))
        size += len(text)
    yield part
