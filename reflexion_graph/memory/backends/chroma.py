"""Records in Chroma. All namespaces share three collections, because each costs 8 MB and 12 open files.

    reflexion-rules-<dimensions>    rules, as documents with their vectors
    reflexion-records               changes, sources, lessons and marks
    reflexion-uses                  uses

A row's metadata holds its tags, and its record as JSON in the numbered keys `0`, `1`, ...
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, cached

from reflexion_graph.memory.backends import SHARED, Row, Table
from reflexion_graph.memory.backends.collections import Collections, Database
from reflexion_graph.memory.backends.folder import Folder, ReadOnlyFolder, is_read_only
from reflexion_graph.memory.backends.server import Headers, Server, address
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.records import digest

Item = TypeVar("Item")

FORMAT_1_PREFIX = "reflexion-lessons-"
FORMAT_2_COLLECTION = "reflexion-playbooks"

# Within Chroma Cloud's limits, and the size of a body that any server takes.
_BYTES_PER_VALUE = 4_000
_BYTES_PER_DOCUMENT = 16_000
_BYTES_PER_CALL = 1_000_000
_VALUES_PER_FILTER = 100
_CHEAPEST_INDEX = {"max_neighbors": 4, "ef_construction": 4}

_folders = WeakValueDictionary[tuple[Path, int], Folder]()
_opening = threading.Lock()


@dataclass(frozen=True)
class ChromaBackend:
    place: Path | str
    timeout: float
    headers: Headers = field(default=(), repr=False)
    searches = True

    @classmethod
    def at(
        cls, path: str | os.PathLike[str], headers: Mapping[str, str] | None = None, timeout: float = 30
    ) -> ChromaBackend:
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
        batches = _batches([_id(table, key) for key in dict.fromkeys(keys)], self._rows_per_call)
        return [row for ids in batches for row in self._read(table, vectors, ids=ids)]

    def find(
        self,
        table: Table,
        tag: str | None = None,
        values: Sequence[str] = (),
        *,
        vectors: bool = False,
        limit: int | None = None,
    ) -> list[Row]:
        if tag is None:
            # Every recall reads the marks. A folder can tell that they are the same without opening Chroma.
            if table.name == "marks" and (stamp := self.database(table).stamp()):
                return _marks(self, table, stamp)
            return self._pages(table, {"table": _id(table, "")}, vectors, limit)
        batches = _batches([_id(table, value) for value in dict.fromkeys(values)], _VALUES_PER_FILTER)
        return [row for some in batches for row in self._pages(table, {tag: {"$in": some}}, vectors, limit)]

    def put(self, table: Table, rows: Sequence[Row]) -> None:
        batch: list[tuple[Row, dict[str, Any]]] = []
        size = 0
        for number, row in enumerate(rows, 1):
            metadata = _metadata(table, row)
            batch.append((row, metadata))
            size += sum(map(len, metadata.values())) + (0 if row.vector is None else 6 * len(row.vector))
            if size >= _BYTES_PER_CALL or len(batch) == self._rows_per_call or number == len(rows):
                self._writable(table).write(partial(_upsert, table, batch), size)
                batch, size = [], 0

    def delete(self, table: Table, keys: Sequence[str]) -> None:
        for ids in _batches([_id(table, key) for key in dict.fromkeys(keys)], self._rows_per_call):
            self._writable(table).write(partial(_delete, table, ids))

    def nearest(self, table: Table, text: str, vector: Vector, count: int) -> list[Row]:
        def query(collections: Collections, **options: Any) -> list[str]:
            collection = collections.find(_collection(table))
            return collection.query(vector, include=[], **options)["ids"][0] if collection else []

        # A filter makes Chroma's search fifty times slower, and a large namespace is often most of the rows.
        database, count = self.database(table), min(count, Server.rows_per_call)
        shared = {SHARED[0]: _id(table, SHARED[1])}
        ids = database.read(partial(query, n_results=min(2 * count, Server.rows_per_call))) or []
        ours = [each for each in ids if each.startswith(_id(table, ""))][:count]
        rows = self._read(table, True, ids=ours, tagged=shared) if ours else []
        if len(rows) >= 0.8 * count:
            return rows
        ids = database.read(partial(query, n_results=count, where=shared)) or []
        return self._read(table, True, ids=ids) if ids else []

    def together(self) -> AbstractContextManager[object]:
        # Otherwise two processes would take turns, and reopen the database for every request.
        database = self.database()
        return database.held() if isinstance(database, Folder) else nullcontext()

    def scrub(self) -> None:
        if isinstance(database := self.database(), Folder):
            database.scrub()
        # The uses hold no words, but their index may.
        if isinstance(uses := self.database(Table("", "uses")), Folder):
            uses.scrub_indexes()

    def holds_older_format(self, namespace: str | None) -> bool:
        def look(collections: Collections) -> bool:
            logs = collections.find(FORMAT_2_COLLECTION)
            if namespace is None:
                return bool(logs and logs.count()) or any(
                    each.name.startswith(FORMAT_1_PREFIX) for each in collections.all()
                )
            log = digest("namespace", namespace) + digest(namespace)
            if logs and logs.get(where={"group": log}, limit=1, include=[])["ids"]:
                return True
            key = hashlib.sha256(namespace.encode(errors="surrogatepass")).hexdigest()
            return collections.find(FORMAT_1_PREFIX + key) is not None

        return bool(self.database().read(look))

    def database(self, table: Table | None = None) -> Database:
        if isinstance(self.place, str):
            return _server(self.place, self.headers, self.timeout, os.getpid())
        # Uses have a database of their own, since each write makes other processes reopen it.
        path = self.place / "uses" if table and table.name == "uses" else self.place
        folder = _folder(path, is_read_only(path), os.getpid())
        folder.timeout = self.timeout
        return folder

    def _writable(self, table: Table) -> Database:
        if isinstance(self.place, Path) and table.name == "uses" and not self.place.is_dir():
            self.database().write(lambda collections: None)
        return self.database(table)

    @property
    def _rows_per_call(self) -> int:
        return Server.rows_per_call if isinstance(self.place, str) else Folder.rows_per_call

    def _pages(self, table: Table, where: dict[str, Any], vectors: bool, limit: int | None) -> list[Row]:
        rows: list[Row] = []
        size = min(self._rows_per_call, limit or Folder.rows_per_call)
        while True:
            page = self._read(table, vectors, where=where, limit=size, offset=len(rows))
            rows += page
            if len(page) < size or (limit and len(rows) >= limit):
                return rows

    def _read(
        self, table: Table, vectors: bool, tagged: Mapping[str, str] | None = None, **selection: Any
    ) -> list[Row]:
        def request(collections: Collections) -> Any:
            collection = collections.find(_collection(table))
            include: Any = ["metadatas", "embeddings"] if vectors else ["metadatas"]
            return collection and collection.get(include=include, **selection)

        found = self.database(table).read(request) or {"metadatas": []}
        rows = []
        for at, metadata in enumerate(found["metadatas"]):
            if not tagged or tagged.items() <= metadata.items():
                value = json.loads("".join(metadata[str(part)] for part in range(int(metadata["parts"]))))
                vector = found["embeddings"][at].astype(np.float32) if vectors else None
                rows.append(Row(found["ids"][at].removeprefix(_id(table, "")), value, vector=vector))
        return rows


@cached(LRUCache(16), lock=_opening)
def _server(url: str, headers: Headers, timeout: float, pid: int) -> Server:
    """Kept by `pid`, so that a forked child never uses its parent's connections."""
    return Server(url, headers, timeout)


@cached(LRUCache(16), lock=_opening)
def _folder(path: Path, read_only: bool, pid: int) -> Folder:
    """One for each path, even if it is still in use when this cache lets go of it."""
    if read_only:
        return ReadOnlyFolder(path, 30)
    with _opening:
        return _folders.setdefault((path, pid), Folder(path, 30))


@cached(LRUCache(1_024), lock=threading.Lock())
def _marks(backend: ChromaBackend, table: Table, stamp: bytes) -> list[Row]:
    return backend.find(table, "table", [""])


def _collection(table: Table) -> str:
    has_own = table.name == "uses" or table.name.startswith("rules-")
    return f"reflexion-{table.name if has_own else 'records'}"


def _id(table: Table, key: str) -> str:
    return f"{table.space}/{table.name}/{key}"


def _metadata(table: Table, row: Row) -> dict[str, Any]:
    parts, rest = [], json.dumps(row.value, ensure_ascii=False)
    while rest:
        parts.append(_first_bytes(rest, _BYTES_PER_VALUE))
        rest = rest[len(parts[-1]) :]
    tags = {tag: _id(table, value) for tag, value in {"table": "", **row.tags}.items()}
    return {**tags, "parts": str(len(parts)), **{str(number): part for number, part in enumerate(parts)}}


def _upsert(table: Table, batch: Sequence[tuple[Row, dict[str, Any]]], collections: Collections) -> None:
    rows = [row for row, _ in batch]
    ids = [_id(table, row.key) for row in rows]
    is_rule = rows[0].vector is not None
    collection = collections.ensure(_collection(table), {"space": "cosine"} if is_rule else _CHEAPEST_INDEX)
    # Chroma merges metadata, and only `None` removes a key of the row that is replaced.
    old = collection.get(ids, include=["metadatas"])
    old_keys = dict(zip(old["ids"], old["metadatas"] or [], strict=True))
    metadatas: Any = [
        dict.fromkeys(old_keys.get(key, ())) | new for key, (_, new) in zip(ids, batch, strict=True)
    ]
    if is_rule:
        documents = [_first_bytes(row.value["text"], _BYTES_PER_DOCUMENT) for row in rows]
        collection.upsert(ids, np.array([row.vector for row in rows]), metadatas, documents)
    else:
        # Chroma wants a vector for every row, and its index slows down if they are all alike.
        collection.upsert(ids, np.array([[zlib.crc32(key.encode()) / 2**32] for key in ids]), metadatas)


def _delete(table: Table, ids: list[str], collections: Collections) -> None:
    if collection := collections.find(_collection(table)):
        collection.delete(ids)


def _first_bytes(text: str, count: int) -> str:
    return text[:count].encode()[:count].decode(errors="ignore")


def _batches(items: list[Item], size: int) -> Iterator[list[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
