"""Upgrading what earlier releases stored. It is imported only when such data is found.

Formats 1 and 2 are both read as format 2's events, which are then turned into records. Old data is deleted
only once its records are written, and every record's key follows from its event. So an upgrade that is
killed, or that two processes run at once, loses and doubles nothing.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import exchange
from reflexion_graph.memory.backends import Row
from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.folder import is_read_only
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.errors import EmbedderError, StoreError
from reflexion_graph.memory.migrate.conversion import converted
from reflexion_graph.memory.migrate.events import Event
from reflexion_graph.memory.migrate.exports import from_export
from reflexion_graph.memory.migrate.stores import Stored, older_namespaces, read
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import Change, digest

__all__ = ["from_export", "older_namespaces", "upgraded"]

_EVENTS_PER_ROW = 2_000


class _Copy(Namespace):
    """An upgraded copy in process, of a namespace that this memory may not upgrade."""

    is_copy = True
    refusal: StoreError | None = None

    def put(self, *records: Any) -> None:
        if self.refusal:
            raise self.refusal
        super().put(*records)

    def write(self, *steps: Any, **options: Any) -> None:
        if self.refusal:
            raise self.refusal
        super().write(*steps, **options)


def upgraded(namespace: Namespace) -> Namespace:
    backend = namespace.backend
    stored = read(backend, namespace.name)
    # Read after the old data, since another process writes this before it deletes any.
    table = namespace.table("upgraded")
    done = {key for row in backend.find(table) for key in row.value["events"]}
    events = [event for each in stored for event in each.events if event.identity not in done]

    target = namespace
    if refusal := _refusal(namespace, stored):
        target = _Copy(StoreBackend(InMemoryStore()), namespace.name, namespace.embedder)
        exchange.merge_in(target, exchange.read_all(namespace))
    # What an old worker wrote after the first upgrade goes on from the records.
    earlier = list(target.find(Change).values()) if done and events else []
    exchange.merge_in(target, converted(events, earlier))
    if isinstance(target, _Copy):
        target.refusal = refusal
        return target

    backend.put(table, _rows(events))
    for each in stored:
        each.delete()
    return namespace


def _refusal(namespace: Namespace, stored: Sequence[Stored]) -> StoreError | None:
    backend = namespace.backend
    if namespace.frozen:
        return StoreError("This memory is frozen.")
    if isinstance(backend, ChromaBackend) and isinstance(backend.place, Path) and is_read_only(backend.place):
        return StoreError(f"Could not write to the memory in {backend}: it is read-only to this user.")
    try:
        # A command with the default embedder must not take a namespace from an application with its own.
        for name, fingerprint in (each.embedder for each in stored if each.embedder):
            namespace.embedder.check(name, fingerprint / np.linalg.norm(fingerprint))
    except EmbedderError as error:
        return error
    return None


def _rows(events: Sequence[Event]) -> list[Row]:
    keys = [event.identity for event in events]
    parts = [keys[start : start + _EVENTS_PER_ROW] for start in range(0, len(keys), _EVENTS_PER_ROW)]
    return [Row(digest(part), {"events": part}) for part in parts]
