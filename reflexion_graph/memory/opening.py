"""Opening a namespace once in a process, after upgrading what an earlier release left in it."""

import hashlib
import json
import threading

from cachetools import LRUCache, cached

from reflexion_graph.memory.backends import Backend
from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.embedder import Embedder
from reflexion_graph.memory.namespace import NAMES, Namespace

LEDGER = "reflexion-lessons-"
"""With a namespace's `ledger_key`, the name of its collection in format 1."""
LOGS = "reflexion-playbooks"
"""The collection of format 2, in which each namespace's rows have its `log_key` as their group."""


def open_namespace(backend: Backend, name: str, embedder: Embedder, frozen: bool) -> Namespace:
    namespace, copy = _opened(backend, name, embedder, frozen)
    # A copy stands in until another worker has upgraded the namespace itself.
    return copy if copy and holds_older_format(namespace) else namespace


def namespaces(backend: Backend) -> list[str]:
    from reflexion_graph.memory.migrate import older_namespaces

    names = [json.loads(row.value["name"]) for row in backend.find(NAMES)]
    return sorted({*names, *older_namespaces(backend)})


def holds_older_format(namespace: Namespace) -> bool:
    backend = namespace.backend
    if isinstance(backend, StoreBackend):
        return bool(backend.search(("reflexion", log_key(namespace)), limit=1))
    assert isinstance(backend, ChromaBackend)
    database = backend.database()
    has_log = bool(database.find(LOGS, {"group": log_key(namespace)}, limit=1))
    return has_log or database.has(LEDGER + ledger_key(namespace))


def ledger_key(namespace: Namespace) -> str:
    return hashlib.sha256(namespace.name.encode(errors="surrogatepass")).hexdigest()


def log_key(namespace: Namespace) -> str:
    return namespace.table("").space


@cached(LRUCache(10_000), condition=threading.Condition())
def _opened(
    backend: Backend, name: str, embedder: Embedder, frozen: bool
) -> tuple[Namespace, Namespace | None]:
    """The namespace, and an upgraded copy of it if it could not be upgraded in place."""
    namespace = Namespace(backend, name, embedder, frozen=frozen)
    if not holds_older_format(namespace):
        return namespace, None
    from reflexion_graph.memory.migrate import upgrade

    return namespace, upgrade(namespace)
