"""Opening a namespace once in a process, after upgrading what an earlier release left in it."""

import json
import threading

from cachetools import LRUCache, cached

from reflexion_graph.memory.backends import Backend
from reflexion_graph.memory.embedder import Embedder
from reflexion_graph.memory.namespace import NAMES, Namespace


def open_namespace(backend: Backend, name: str, embedder: Embedder, frozen: bool) -> Namespace:
    namespace = _opened(backend, name, embedder, frozen, upgrade=True)
    if namespace.is_copy and not backend.holds_older_format(name):
        return _opened(backend, name, embedder, frozen, upgrade=False)
    return namespace


@cached(LRUCache(10_000), condition=threading.Condition())
def _opened(backend: Backend, name: str, embedder: Embedder, frozen: bool, *, upgrade: bool) -> Namespace:
    namespace = Namespace(backend, name, embedder, frozen=frozen)
    if upgrade and backend.holds_older_format(name):
        from reflexion_graph.memory.migrate import upgraded

        return upgraded(namespace)
    return namespace


def namespaces(backend: Backend) -> list[str]:
    names = {json.loads(row.value["name"]) for row in backend.find(NAMES)}
    if backend.holds_older_format(None):
        from reflexion_graph.memory.migrate import older_namespaces

        names.update(older_namespaces(backend))
    return sorted(names)
