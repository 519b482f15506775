"""Records in Chroma. All namespaces share three collections, because each costs 8 MB and 12 open files.

    reflexion-rules-<dimensions>    rules, as documents with their vectors
    reflexion-records               changes, sources, lessons and marks
    reflexion-uses                  uses

A row's metadata holds its tags, and its record as JSON in the numbered keys `0`, `1`, ...
"""

import hashlib
import json
import os
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import numpy as np
from cachetools import LRUCache

from reflexion_graph.memory.backends import SHARED, Row, Table, batches
from reflexion_graph.memory.backends.database import Collections, Database
from reflexion_graph.memory.backends.folder import folder_at
from reflexion_graph.memory.backends.server import Headers, Server, address, server_at
from reflexion_graph.memory.embedder import Vector

# Within Chroma Cloud's limits, and the size of a body that any server takes.
_BYTES_PER_VALUE = 4_000
_BYTES_PER_DOCUMENT = 16_000
_BYTES_PER_CALL = 1_000_000
_VALUES_PER_FILTER = 100
_CHEAPEST_INDEX = {"max_neighbors": 4, "ef_construction": 4}
_ROWS_PER_ANSWER = 200
_SPARE_ROWS = 4
"""Read beyond those asked for, since some of the nearest rules may not be in use."""

_lock = threading.Lock()
_answers = LRUCache[object, list[Row]](4_000, getsizeof=lambda rows: len(rows) + 1)


@dataclass(frozen=True)
class ChromaBackend:
    place: Path | str
    timeout: float
    headers: Headers = field(default=(), repr=False)
    searches = True

    @classmethod
    def at(
        cls, path: str | os.PathLike[str], headers: Mapping[str, str] | None = None, timeout: float = 30
    ) -> Self:
        """Touches no disk, since Studio builds memories on its event loop."""
        if timeout <= 0:
            raise ValueError("`timeout` must be positive.")
        if isinstance(path, str) and "://" in path:
            url, sent = address(path.strip(), headers or {})
            return cls(url, timeout, headers=sent)
        if os.fspath(path).startswith(("http:", "https:")):
            raise ValueError("Give a Chroma server's URL as a string that starts with http:// or https://.")
        if headers:
            raise ValueError("`headers` are for a Chroma server, but the memory's path is not a URL.")
        folder = Path(path).expanduser()
        if not folder.is_absolute():
            # `Path.cwd` does the same through `os.getcwd`, which `langgraph dev` counts as blocking.
            folder = Path(os.fsdecode(os.getcwdb()), folder)  # noqa: PTH109
        return cls(folder, timeout)

    def __str__(self) -> str:
        return str(self.place)

    def get(self, table: Table, keys: Sequence[str], *, vectors: bool = False) -> list[Row]:
        return self._read(table, Database.get, _ids(table, keys), vectors)

    def find(
        self,
        table: Table,
        tag: str | None = None,
        values: Sequence[str] = (),
        *,
        vectors: bool = False,
        limit: int | None = None,
    ) -> list[Row]:
        ids = _ids(table, values if tag else [""])
        filters = [{tag or "table": {"$in": some}} for some in batches(ids, _VALUES_PER_FILTER)]
        return [row for where in filters for row in self._read(table, Database.find, where, vectors, limit)]

    def put(self, table: Table, rows: Sequence[Row]) -> None:
        database = self.database(table)
        for some in batches(rows, database.rows_per_call):
            for batch in batches(some, _BYTES_PER_CALL, _size):
                database.write(partial(_upsert, table, batch), sum(map(_size, batch)))

    def delete(self, table: Table, keys: Sequence[str]) -> None:
        self.database(table).delete(_collection(table), _ids(table, keys))

    def nearest(self, table: Table, text: str, vector: Vector, count: int) -> list[Row]:
        database = self.database(table)
        name = _collection(table)
        shared = {SHARED[0]: _id(table, SHARED[1])}

        def search(asked: int, where: Any = None) -> list[Row]:
            query = methodcaller("query", vector, n_results=asked, where=where, include=[])
            found = database.use(name, query)
            ids = [key for key in found["ids"][0] if key.startswith(_id(table, ""))] if found else []
            rows = database.get(name, ids[: count + _SPARE_ROWS], vectors=True)
            return [_decoded(table, row) for row in rows if shared.items() <= row.value.items()]

        # A filter makes Chroma's search fifty times slower, and a large namespace is often most of the rows.
        count = min(count, Server.rows_per_call)
        rows = search(min(2 * count, Server.rows_per_call))
        return rows if len(rows) >= 0.8 * count else search(count, shared)

    def together(self) -> AbstractContextManager[object]:
        # Otherwise two processes would take turns, and reopen the database for every request.
        return self.database().held()

    def scrub(self) -> None:
        if isinstance(self.place, Path):
            folder_at(self.place, self.timeout).scrub()
            # The uses hold no words, but their index may.
            folder_at(self.place / "uses", self.timeout).scrub_indexes()

    def database(self, table: Table | None = None) -> Database:
        if isinstance(self.place, str):
            return server_at(self.place, self.headers, self.timeout, os.getpid())
        # Uses have a database of their own, since each write makes other processes reopen it.
        return folder_at(self.place / "uses" if table and table.name == "uses" else self.place, self.timeout)

    def _read(self, table: Table, read: Callable[..., list[Row]], *selection: object) -> list[Row]:
        """Every recall repeats a few small reads, which are kept until the database's stamp changes."""
        database = self.database(table)
        stamp = database.stamp()
        key = (self.place, table, stamp, hashlib.sha256(repr(selection).encode()).digest())
        with _lock:
            rows = _answers.get(key)
        if rows is None:
            rows = [_decoded(table, row) for row in read(database, _collection(table), *selection)]
            if stamp and len(rows) <= _ROWS_PER_ANSWER:
                with _lock:
                    _answers[key] = rows
        return list(rows)


def _collection(table: Table) -> str:
    has_own = table.name == "uses" or table.name.startswith("rules-")
    return f"reflexion-{table.name if has_own else 'records'}"


def _id(table: Table, key: str) -> str:
    return f"{table.space}/{table.name}/{key}"


def _ids(table: Table, keys: Sequence[str]) -> list[str]:
    return [_id(table, key) for key in dict.fromkeys(keys)]


def _decoded(table: Table, row: Row) -> Row:
    text = "".join(row.value[str(part)] for part in range(int(row.value["parts"])))
    return Row(row.key.removeprefix(_id(table, "")), json.loads(text), vector=row.vector)


def _metadata(table: Table, row: Row) -> dict[str, Any]:
    parts, rest = [], json.dumps(row.value, ensure_ascii=False)
    while rest:
        parts.append(_first_bytes(rest, _BYTES_PER_VALUE))
        rest = rest[len(parts[-1]) :]
    tags = {tag: _id(table, value) for tag, value in {"table": "", **row.tags}.items()}
    return {**tags, "parts": str(len(parts)), **{str(number): part for number, part in enumerate(parts)}}


def _size(row: Row) -> int:
    """About its bytes in a request. Each tag also holds the table's name."""
    numbers = 0 if row.vector is None else len(row.vector)
    return len(json.dumps(row.value)) + 100 * len(row.tags) + 6 * numbers


def _upsert(table: Table, rows: Sequence[Row], collections: Collections) -> None:
    ids = [_id(table, row.key) for row in rows]
    is_rule = rows[0].vector is not None
    collection = collections.ensure(_collection(table), {"space": "cosine"} if is_rule else _CHEAPEST_INDEX)
    # Chroma merges metadata, and only `None` removes a key of the row that is replaced.
    found = collection.get(ids, include=["metadatas"])
    old = dict(zip(found["ids"], found["metadatas"] or [], strict=True))
    metadatas: Any = [dict.fromkeys(old.get(_id(table, row.key), ())) | _metadata(table, row) for row in rows]
    if is_rule:
        documents = [_first_bytes(row.value["text"], _BYTES_PER_DOCUMENT) for row in rows]
        collection.upsert(ids, np.array([row.vector for row in rows]), metadatas, documents)
    else:
        # Chroma wants a vector for every row, and its index slows down if they are all alike.
        collection.upsert(ids, np.array([[zlib.crc32(key.encode()) / 2**32] for key in ids]), metadatas)


def _first_bytes(text: str, count: int) -> str:
    return text[:count].encode()[:count].decode(errors="ignore")
