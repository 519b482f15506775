"""Upgrading what earlier releases stored. It is imported only when such data is found.

Formats 1 and 2 are both read as format 2's events, which are then turned into records. Old data is deleted
only once its records are written, and every record's key follows from its event. So an upgrade that is
killed, or that two processes run at once, loses and doubles nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from langgraph.store.base import Op, PutOp
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import exchange
from reflexion_graph.memory.backends import Row, batches
from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.errors import EmbedderError, StoreError
from reflexion_graph.memory.migrate.conversion import converted
from reflexion_graph.memory.migrate.exports import from_export
from reflexion_graph.memory.migrate.stores import Stored, older_namespaces, read
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import digest

__all__ = ["from_export", "older_namespaces", "upgrade"]

_EVENTS_PER_ROW = 2_000


class _Copy(StoreBackend):
    """Holds an upgraded copy in process, of a namespace that this memory may not upgrade."""

    refusal: StoreError | None = None

    def run(self, operations: Sequence[Op]) -> list[Any]:
        if self.refusal and any(isinstance(each, PutOp) for each in operations):
            raise self.refusal
        return super().run(operations)


def upgrade(namespace: Namespace) -> Namespace | None:
    """In place or, if this memory may not do that, into a copy that is returned."""
    stored = read(namespace)
    # Read after the old data, since another process writes this before it deletes any.
    table = namespace.table("upgraded")
    done = {key for row in namespace.backend.find(table) for key in row.value["events"]}
    found = {digest(event.key, event.ids): event for each in stored for event in each.events}
    new = [key for key in found if key not in done]
    # What an old worker wrote after the first upgrade goes on from the records.
    earlier = exchange.read_all(namespace).changes if done and new else []
    records = converted((found[key] for key in new), earlier)

    if refusal := _refusal(namespace, stored):
        backend = _Copy(InMemoryStore())
        copy = Namespace(backend, namespace.name, namespace.embedder)
        exchange.merge_in(copy, exchange.read_all(namespace))
        exchange.merge_in(copy, records)
        backend.refusal = refusal
        return copy

    exchange.merge_in(namespace, records)
    rows = [Row(digest(some), {"events": some}) for some in batches(new, _EVENTS_PER_ROW)]
    namespace.backend.put(table, rows)
    for each in stored:
        each.delete()
    return None


def _refusal(namespace: Namespace, stored: Sequence[Stored]) -> StoreError | None:
    backend = namespace.backend
    if namespace.frozen:
        return StoreError("This memory is frozen.")
    if isinstance(backend, ChromaBackend) and backend.database().is_read_only():
        return StoreError(f"Could not write to the memory in {backend}: it is read-only to this user.")
    try:
        # A command with the default embedder must not take a namespace from an application with its own.
        for name, fingerprint in (each.embedder for each in stored if each.embedder):
            namespace.embedder.check(name, fingerprint / np.linalg.norm(fingerprint))
    except EmbedderError as error:
        return error
    return None
