"""Reading and deleting what formats 1 and 2 kept in Chroma or in a LangGraph store.

Only what was read is deleted, so that what an old worker writes meanwhile stays for the next upgrade.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from langgraph.store.base import PutOp
from pydantic import TypeAdapter

from reflexion_graph.memory.backends import Backend, Row, batches
from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.database import Collections, Database
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.migrate import format1
from reflexion_graph.memory.migrate.events import Event
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.opening import LEDGER, LOGS, ledger_key, log_key

Rows = dict[str, dict[str, Any]]

_HEADERS = ("reflexion", "headers")
_EVENTS = TypeAdapter(list[Event])


class Stored(NamedTuple):
    events: list[Event]
    embedder: tuple[str, Vector] | None
    """Its name and its fingerprint."""
    delete: Callable[[], object]


def read(namespace: Namespace) -> list[Stored]:
    backend = namespace.backend
    try:
        if isinstance(backend, StoreBackend):
            return [_store_log(backend, log_key(namespace))]
        assert isinstance(backend, ChromaBackend)
        database = backend.database()
        return [_ledger(database, ledger_key(namespace)), _chroma_log(database, log_key(namespace))]
    except (ValueError, KeyError) as error:
        raise FormatError(f"The memory in {backend} is damaged: an old entry cannot be read.") from error


def older_namespaces(backend: Backend) -> list[str]:
    if isinstance(backend, StoreBackend):
        names = [bytes.fromhex(item.value["namespace"]) for item in backend.search(_HEADERS)]
        return [name.decode(errors="surrogatepass") for name in names]
    assert isinstance(backend, ChromaBackend)
    database = backend.database()
    ledgers = [each for each in database.read(Collections.all) or [] if each.name.startswith(LEDGER)]
    headers = map(json.loads, _texts(_by_name(database.find(LOGS, {"group": "headers"}))))
    return [each["namespace"] for each in headers] + [
        json.loads(each.metadata["namespace"]) for each in ledgers
    ]


def _store_log(backend: StoreBackend, key: str) -> Stored:
    items = backend.search(("reflexion", key))
    entries = [item.value["text"] for item in items if item.namespace[-1] == "entries"]
    deletions = [PutOp(_HEADERS, key, None), *(PutOp(item.namespace, item.key, None) for item in items)]
    return _log(entries, partial(backend.run, deletions))


def _chroma_log(database: Database, key: str) -> Stored:
    """An entry is a row, and a long one goes on in further rows, which are written before it."""
    rows = _by_name(database.find(LOGS, {"group": key}))
    firsts = [name for name, row in rows.items() if "parts" in row]
    # Further rows go first, since only their entry's first row tells them from a write that is under way.
    names = [key, *(part for name in firsts for part in _later_parts(rows[name])), *firsts]

    def delete() -> None:
        for some in batches(list(dict.fromkeys(names)), database.rows_per_call):
            with database.held():
                # An old worker starts its numbers again once the log is gone.
                now = _by_name(database.get(LOGS, some))
                database.delete(LOGS, [name for name in now if name == key or now[name] == rows.get(name)])

    return _log(_texts(rows), delete)


def _log(entries: Iterable[str], delete: Callable[[], object]) -> Stored:
    events, embedder = [], None
    for entry in map(json.loads, entries):
        events += _EVENTS.validate_python(entry["events"])
        if signature := entry.get("signature"):
            probe = np.frombuffer(base64.b64decode(signature["probe"]), np.int8)
            embedder = signature["embedder"], probe.astype(np.float32)
    return Stored(events, embedder, delete)


def _ledger(database: Database, key: str) -> Stored:
    """Format 1 has three collections for a namespace. Its ledger has rows for lessons and their events."""
    rows = _by_name(database.find(LEDGER + key))
    # Another process may have finished the upgrade while we read, and part of a ledger would mislead.
    if not database.has(LEDGER + key):
        rows = {}
    happened = defaultdict[str, dict[str, int]](dict)
    for name, row in rows.items():
        pairs = (value.split() for field, value in row.items() if field.startswith("event"))
        happened[row.get("of", name)] |= {cause: int(at) for cause, at in pairs}
    lessons = {name: json.loads(row["source"]) for name, row in rows.items() if "source" in row}
    events = [event for name in lessons for event in format1.events_of(lessons[name], happened[name])]
    about = database.use(f"reflexion-rules-{key}", lambda index: index.metadata)
    embedder = (about["embedder"], np.array(json.loads(about["fingerprint"]), np.float32)) if about else None

    def drop(collections: Collections) -> None:
        for prefix in ("reflexion-rules-", "reflexion-tasks-", LEDGER):
            collections.drop(prefix + key)

    def delete() -> None:
        with database.held():
            if _by_name(database.find(LEDGER + key)) == rows:
                database.write(drop)

    return Stored(events, embedder, delete)


def _by_name(rows: Iterable[Row]) -> Rows:
    return {row.key: row.value for row in rows}


def _texts(rows: Rows) -> list[str]:
    firsts = [row for row in rows.values() if "parts" in row and rows.keys() >= set(_later_parts(row))]
    return [row["text"] + "".join(rows[part]["text"] for part in _later_parts(row)) for row in firsts]


def _later_parts(first: dict[str, Any]) -> list[str]:
    return [f"{first['digest']}+{number}" for number in range(1, first["parts"])]
