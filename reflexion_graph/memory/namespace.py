"""The records of one namespace, and the one way in which rules are written.

A store has no transactions. So a write is first stored whole, in the namespace's status, then carried out,
and then deleted from there. Whoever finds it there carries it out again, which is harmless.
"""

import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any

import numpy as np

from reflexion_graph.memory import history
from reflexion_graph.memory.backends import Backend, Row, Table, batches
from reflexion_graph.memory.embedder import Embedder, Vector, shortened
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.records import FORMAT, Change, Lesson, Rule, Source, Use, digest
from reflexion_graph.memory.rows import TABLES, Record, Step, as_json, from_json, put_step, tags_of

NAMES = Table("all", "namespaces")
_STEPS_PER_WRITE = 1_000
_BYTES_PER_ROW = 60_000
"""Within Chroma Cloud's limit."""
_FINGERPRINT_SCALE = 1_000
"""Every recall reads the embedder's fingerprint, so it is kept short, as whole numbers."""

_running = set[str]()
"""The keys of the writes that this process is carrying out."""


@dataclass(frozen=True)
class Status:
    """What one request, for the table `marks`, tells about a namespace."""

    exists: bool = False
    version: str | None = None
    """Changes whenever the rules in use for everyone do."""
    revision: int = 0
    embedder: dict[str, Any] | None = None
    unfinished: dict[str, Any] = field(default_factory=dict)


class Namespace:
    def __init__(self, backend: Backend, name: str, embedder: Embedder, *, frozen: bool = False) -> None:
        self.backend = backend
        self.name = name
        self.embedder = embedder
        self.frozen = frozen
        self._space = digest("namespace", name) + digest(name)
        self._last_status = Status()

    def table(self, name: str) -> Table:
        return Table(self._space, name)

    def status(self) -> Status:
        rows = {row.key: row.value for row in self.backend.find(self.table("marks"))}
        if (found := rows.get("header", {}).get("format", FORMAT)) > FORMAT:
            raise FormatError(
                f"The memory in {self.backend} has format {found}, and this version of reflexion-graph "
                f"reads up to {FORMAT}. Upgrade reflexion-graph."
            )
        self._last_status = status = Status(
            exists="header" in rows,
            version=rows.get("version", {}).get("token"),
            revision=rows.get("revision", {}).get("latest", 0),
            embedder=rows.get("embedder"),
            unfinished={key: row for key, row in rows.items() if "steps" in row and key not in _running},
        )
        return status

    def catch_up(self, status: Status | None = None) -> Status:
        """Finish what another worker is writing, or was writing when it was killed."""
        status = status or self.status()
        if self.frozen or not status.unfinished:
            return status
        self._carry_out(status.unfinished, {})
        return self.status()

    # Reading.

    def get(self, kind: type[Record], ids: Iterable[str]) -> dict[str, Record]:
        """Those that exist, in the order of `ids`."""
        keys = list(dict.fromkeys(ids))
        found = self._records(kind, self.backend.get(self._table_of(kind), keys) if keys else [])
        return {key: found[key] for key in keys if key in found}

    def find(
        self, kind: type[Record], tag: str | None = None, values: Iterable[str] = ()
    ) -> dict[str, Record]:
        """The records that `tags_of` gives one of these values, or with no tag all of them."""
        return self._records(kind, self.backend.find(self._table_of(kind), tag, list(values)))

    def with_vectors(
        self, tag: str | None = None, value: str = "", limit: int | None = None
    ) -> list[tuple[Rule, Vector]]:
        return self._pairs(self.backend.find(self._table_of(Rule), tag, [value], vectors=True, limit=limit))

    def nearest(self, text: str, count: int) -> list[tuple[Rule, Vector]]:
        """Of the shared rules in use, by the store's own index."""
        return self._pairs(self.backend.nearest(self._table_of(Rule), text, self.embed([text])[0], count))

    def changes(self, ids: Iterable[str]) -> dict[str, list[Change]]:
        """The changes of each of these rules, in order."""
        found: dict[str, list[Change]] = {key: [] for key in ids}
        for change in history.in_order(self.find(Change, "rule", found).values()):
            found[change.rule].append(change)
        return found

    def erased(self, keys: Iterable[str]) -> dict[str, str]:
        """When each of these rules or owners was erased, if it was."""
        return {row.key: row.value["time"] for row in self.backend.get(self.table("erased"), list(keys))}

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        if texts and (known := self._last_status.embedder):
            self.embedder.check(known["name"], np.array(known["fingerprint"]) / _FINGERPRINT_SCALE)
        return list(self.embedder.embed(texts))

    # Writing.

    def put(self, *records: Source | Use | Lesson) -> None:
        """For records that no rule follows from."""
        if records:
            self._register(self.status(), {})
            self._apply([put_step(record) for record in records])

    def write(
        self, steps: Sequence[Step], *, vectors: Mapping[str, Vector] | None = None, scrub: bool = False
    ) -> None:
        """Carry out steps that change rules, after `catch_up`. `vectors` saves embedding its texts."""
        # Before anything is stored, so that a failing embedder leaves no half-done write.
        vectors = self.vectors_for(steps, vectors or {})
        # A reader may have to finish a write, so a long one is split, though never between one rule's steps.
        by_rule = [list(some) for _, some in groupby(steps, lambda step: step.rules or step.key)]
        writes = batches(by_rule, _STEPS_PER_WRITE, len)
        for write in writes:
            parts = batches(map(list, chain(*write)), _BYTES_PER_ROW, lambda step: len(json.dumps(step)))
            is_scrubbed = scrub and write is writes[-1]
            rows = {secrets.token_hex(8): {"steps": part, "scrub": is_scrubbed} for part in parts}
            _running.update(rows)
            try:
                with self.backend.together():
                    self._register(self._known_status(), rows, has_rules=bool(vectors))
                    self._carry_out(rows, vectors)
            finally:
                _running.difference_update(rows)

    def unregister(self) -> None:
        """Remove an empty namespace from the list. One that was written to meanwhile stays."""
        embedder = self._known_status().embedder
        tables = [self._table_of(kind) for kind in (Rule, *TABLES)]
        self.backend.delete(NAMES, [self._space])
        self.backend.delete(self.table("marks"), ["header", "embedder", "revision"])
        if any(self.backend.find(table, limit=1) for table in tables):
            self._register(Status(), {"embedder": embedder} if embedder else {})
        self.status()

    def vectors_for(self, steps: Sequence[Step], given: Mapping[str, Vector]) -> dict[str, Vector]:
        """The vector of each wording that these steps set."""
        fields = (step.value.get("fields", {}) for step in steps if step.table == "changes" and step.value)
        return self._vectors({each["text"] for each in fields if "text" in each}, given)

    def _vectors(self, texts: set[str], known: Mapping[str, Vector]) -> dict[str, Vector]:
        missing = sorted(text for text in texts if text not in known)
        made = dict(zip(missing, self.embed(missing), strict=True))
        return {text: made[text] if text in made else known[text] for text in texts}

    def _carry_out(self, write: Mapping[str, Any], vectors: Mapping[str, Vector]) -> None:
        steps = [Step(*step) for part in write.values() for step in part["steps"]]
        with self.backend.together():
            self._apply(steps)
            self._settle(list(dict.fromkeys(key for step in steps for key in step.rules)), vectors)
            if any(part["scrub"] for part in write.values()):
                self.backend.scrub()
            self.backend.delete(self.table("marks"), list(write))

    def _apply(self, steps: Sequence[Step]) -> None:
        for name in dict.fromkeys(step.table for step in steps):
            own = [step for step in steps if step.table == name]
            rows = {step.key: Row(step.key, step.value, step.tags) for step in own if step.value}
            self.backend.put(self.table(name), list(rows.values()))
            self.backend.delete(self.table(name), [step.key for step in own if step.value is None])

    def _settle(self, ids: Sequence[str], vectors: Mapping[str, Vector]) -> None:
        """Make the records of these rules follow from their changes.

        Another worker may change one meanwhile, and we may overwrite its result. So each worker reads again
        after it has written, and the last to write has seen everything.
        """
        written = None
        while True:
            changes = self.changes(ids)
            inputs = changes, self.get(Source, history.cited(chain(*changes.values()))), self.erased(ids)
            if inputs == written:
                return
            self._write_rules(*inputs, vectors)
            written = inputs

    def _write_rules(
        self,
        changes: Mapping[str, Sequence[Change]],
        sources: Mapping[str, Source],
        erased: Mapping[str, str],
        vectors: Mapping[str, Vector],
    ) -> None:
        rules, lost_changes = [], []
        for key, listed in changes.items():
            kept = [] if key in erased else history.unerased(listed, sources)
            if rule := history.rule_from(kept, ""):
                tasks = (source.task for source in history.sources_of(kept, sources))
                rules.append(replace(rule, task=shortened(next(filter(None, tasks), ""))))
            lost_changes += [change.id for change in history.without(listed, kept if rule else ())]
        lost_rules = changes.keys() - {rule.id for rule in rules}

        status = self.status()
        if rules:
            self._register(status, {}, has_rules=True)
        self.backend.delete(self.table("changes"), lost_changes)
        self.backend.delete(self._table_of(Rule), sorted(lost_rules))
        self._put_rules(rules, vectors)

        news = []
        latest = max((change.revision for change in chain(*changes.values())), default=0)
        if latest > status.revision:
            news.append(Row("revision", {"latest": latest}))
        # A user's own rule, or one that has only ever waited, makes no other worker read the rules again.
        shared = (change for rule in rules if rule.user is None for change in changes[rule.id])
        if lost_rules or lost_changes or history.was_in_use(shared):
            news.append(Row("version", {"token": secrets.token_hex(8)}))
        self.backend.put(self.table("marks"), news)

    def _put_rules(self, rules: Sequence[Rule], vectors: Mapping[str, Vector]) -> None:
        table = self._table_of(Rule)
        lacking = [rule.id for rule in rules if rule.text not in vectors]
        stored = self._pairs(self.backend.get(table, lacking, vectors=True))
        known = {rule.text: vector for rule, vector in stored} | dict(vectors)
        known = self._vectors({rule.text for rule in rules}, known)
        rows = [Row(rule.id, as_json(rule), tags_of(rule), known[rule.text]) for rule in rules]
        self.backend.put(table, rows)

    def _register(self, status: Status, rows: Mapping[str, Any], *, has_rules: bool = False) -> None:
        """Add `rows` to the status, with what it must hold before the first record and the first rule."""
        rows = dict(rows)
        if has_rules and status.embedder is None:
            vector = [round(float(value) * _FINGERPRINT_SCALE) for value in self.embedder.fingerprint()]
            rows["embedder"] = {"name": self.embedder.name, "dimensions": len(vector), "fingerprint": vector}
        if not status.exists:
            # Escaped, because a store refuses some characters.
            self.backend.put(NAMES, [Row(self._space, {"name": json.dumps(self.name)})])
            rows["header"] = {"format": FORMAT}
        self.backend.put(self.table("marks"), [Row(key, value) for key, value in rows.items()])

    def _known_status(self) -> Status:
        """The last that was read is enough once it names the embedder, which stays the same."""
        return self._last_status if self._last_status.embedder else self.status()

    def _table_of(self, kind: type) -> Table:
        if kind is not Rule:
            return self.table(TABLES[kind])
        # Chroma keeps vectors of one size in a collection. Before the first rule, an empty table stands in.
        embedder = self._known_status().embedder
        return self.table(f"rules-{embedder['dimensions'] if embedder else 0}")

    def _records(self, kind: type[Record], rows: Iterable[Row]) -> dict[str, Record]:
        own = {"namespace": self.name} if kind is Rule else {}
        return {row.key: from_json(kind, row.value | own) for row in rows}

    def _pairs(self, rows: Sequence[Row]) -> list[tuple[Rule, Vector]]:
        rules = self._records(Rule, rows)
        return [(rules[row.key], row.vector) for row in rows if row.vector is not None]
