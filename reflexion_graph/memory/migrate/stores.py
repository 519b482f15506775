"""Reading and deleting what formats 1 and 2 kept in Chroma or in a LangGraph store.

Only what was read is deleted, so that what an old worker writes meanwhile stays for the next upgrade.
"""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from langgraph.store.base import PutOp, SearchOp

from reflexion_graph.memory.backends import Backend
from reflexion_graph.memory.backends.chroma import FORMAT_1_PREFIX, FORMAT_2_COLLECTION, ChromaBackend
from reflexion_graph.memory.backends.collections import Collections
from reflexion_graph.memory.backends.langgraph import EVERYTHING, OLDER_HEADERS, StoreBackend
from reflexion_graph.memory.backends.server import Server
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.migrate.events import EVENTS, Event, from_format_1
from reflexion_graph.memory.records import digest

Rows = dict[str, dict[str, Any]]


class Stored(NamedTuple):
    events: list[Event]
    embedder: tuple[str, Vector] | None
    """Its name and its fingerprint."""
    delete: Callable[[], object]


def read(backend: Backend, namespace: str) -> list[Stored]:
    key = digest("namespace", namespace) + digest(namespace)
    try:
        if isinstance(backend, StoreBackend):
            return [_store_log(backend, key)]
        assert isinstance(backend, ChromaBackend)
        return [_ledger(backend, namespace), _chroma_log(backend, key)]
    except (ValueError, KeyError) as error:
        raise FormatError(f"The memory in {backend} is damaged: an old entry cannot be read.") from error


def older_namespaces(backend: Backend) -> list[str]:
    if isinstance(backend, StoreBackend):
        [headers] = backend.run([SearchOp(OLDER_HEADERS, limit=EVERYTHING)])
        return [bytes.fromhex(item.value["namespace"]).decode(errors="surrogatepass") for item in headers]
    assert isinstance(backend, ChromaBackend)
    ledgers = [
        each for each in backend.database().read(Collections.all) or [] if FORMAT_1_PREFIX in each.name
    ]
    headers = _texts(_rows(backend, FORMAT_2_COLLECTION, {"group": "headers"}))
    names = [json.loads(text)["namespace"] for text in headers]
    return names + [json.loads(ledger.metadata["namespace"]) for ledger in ledgers]


def _store_log(backend: StoreBackend, key: str) -> Stored:
    [items] = backend.run([SearchOp(("reflexion", key), limit=EVERYTHING)])
    entries = [item.value["text"] for item in items if item.namespace[-1] == "entries"]
    deletions = [PutOp(OLDER_HEADERS, key, None), *(PutOp(item.namespace, item.key, None) for item in items)]
    return _log(entries, partial(backend.run, deletions))


def _chroma_log(backend: ChromaBackend, key: str) -> Stored:
    """An entry is a row, and a long one goes on in further rows."""
    rows = _rows(backend, FORMAT_2_COLLECTION, {"group": key})
    firsts = [name for name, row in rows.items() if "parts" in row]
    # The other rows of an entry are written before its first, so only those of whole entries may go.
    names = [*firsts, *(part for name in firsts for part in _later_parts(rows[name]))]

    def delete_some(some: list[str], collections: Collections) -> None:
        if log := collections.find(FORMAT_2_COLLECTION):
            # An old worker starts its numbers again once the log is gone.
            now = _by_name(log.get(some, include=["metadatas"]))
            if same := [name for name in now if name == key or now[name] == rows.get(name)]:
                log.delete(same)

    def delete() -> None:
        for start in range(0, len(names) + 1, Server.rows_per_call):
            backend.database().write(
                partial(delete_some, [key, *names][start : start + Server.rows_per_call])
            )

    return _log(_texts(rows), delete)


def _log(entries: Iterable[str], delete: Callable[[], object]) -> Stored:
    events, embedder = [], None
    for entry in map(json.loads, entries):
        events += EVENTS.validate_python(entry["events"])
        if signature := entry.get("signature"):
            probe = np.frombuffer(base64.b64decode(signature["probe"]), np.int8)
            embedder = signature["embedder"], probe.astype(np.float32)
    return Stored(events, embedder, delete)


def _ledger(backend: ChromaBackend, namespace: str) -> Stored:
    """Format 1 has three collections for a namespace. Its ledger has rows for lessons and their events."""
    key = hashlib.sha256(namespace.encode(errors="surrogatepass")).hexdigest()
    rows = _rows(backend, FORMAT_1_PREFIX + key)
    happened = defaultdict[str, dict[str, int]](dict)
    for name, row in rows.items():
        pairs = (value.split() for field, value in row.items() if field.startswith("event"))
        happened[row.get("of", name)] |= {cause: int(at) for cause, at in pairs}
    lessons = {name: json.loads(row["source"]) for name, row in rows.items() if "source" in row}
    events = [event for name, fields in lessons.items() for event in from_format_1(happened[name], **fields)]
    index = backend.database().read(lambda collections: collections.find(f"reflexion-rules-{key}"))
    about = index.metadata if index else None
    embedder = about and (about["embedder"], np.array(json.loads(about["fingerprint"]), np.float32))

    def drop(collections: Collections) -> None:
        for prefix in ("reflexion-rules-", "reflexion-tasks-", FORMAT_1_PREFIX):
            collections.drop(prefix + key)

    def delete() -> None:
        with backend.together():
            if _rows(backend, FORMAT_1_PREFIX + key) == rows:
                backend.database().write(drop)

    return Stored(events, embedder or None, delete)


def _rows(backend: ChromaBackend, name: str, where: Any = None) -> Rows:
    def page(offset: int, collections: Collections) -> Rows:
        from chromadb.errors import NotFoundError

        try:
            found = collections.find(name)
            size = Server.rows_per_call
            return _by_name(found.get(where=where, limit=size, offset=offset)) if found else {}
        except NotFoundError:  # Another process has finished the upgrade.
            return {}

    rows: Rows = {}
    while more := backend.database().read(partial(page, len(rows))):
        rows |= more
    return rows


def _texts(rows: Rows) -> list[str]:
    firsts = [row for row in rows.values() if "parts" in row and rows.keys() >= set(_later_parts(row))]
    return [row["text"] + "".join(rows[part]["text"] for part in _later_parts(row)) for row in firsts]


def _later_parts(first: dict[str, Any]) -> list[str]:
    return [f"{first['digest']}+{number}" for number in range(1, first["parts"])]


def _by_name(found: Any) -> Rows:
    return dict(zip(found["ids"], (row or {} for row in found["metadatas"]), strict=True))
