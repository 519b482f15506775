"""What a Chroma database in a folder and one on a server have in common."""

from __future__ import annotations

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from reflexion_graph.memory.backends import Row, batches

if TYPE_CHECKING:
    from chromadb import Collection
    from chromadb.api import ClientAPI
    from chromadb.config import Settings

Result = TypeVar("Result")


class Database(ABC):
    """Any failure becomes a `StoreError`."""

    rows_per_call: int

    @abstractmethod
    def read(self, request: Callable[[Collections], Result]) -> Result | None:
        """`None` if there is no database yet. Reading creates nothing."""

    def write(self, request: Callable[[Collections], object], size: int = 0) -> None:
        """`size` is about how many bytes the request adds."""
        self.read(request)

    def held(self) -> AbstractContextManager[object]:
        """Keeps other workers out, where that is possible."""
        return nullcontext()

    def stamp(self) -> bytes | None:
        """Something quick to read that changes with every write, if there is such a thing."""
        return None

    def is_read_only(self) -> bool:
        return False

    def use(self, name: str, request: Callable[[Collection], Result]) -> Result | None:
        """Read from a collection, if there is one of that name."""
        return self.read(lambda collections: collections.use(name, request))

    def has(self, name: str) -> bool:
        return self.use(name, lambda collection: collection.count()) is not None

    def get(self, name: str, ids: Sequence[str], vectors: bool = False) -> list[Row]:
        """Each row has its metadata as its value."""
        return [
            row for some in batches(ids, self.rows_per_call) for row in self._page(name, vectors, ids=some)
        ]

    def find(
        self, name: str, where: Any = None, vectors: bool = False, limit: int | None = None
    ) -> list[Row]:
        size = min(self.rows_per_call, limit or self.rows_per_call)
        rows: list[Row] = []
        while True:
            page = self._page(name, vectors, where=where, limit=size, offset=len(rows))
            rows += page
            if len(page) < size or (limit and len(rows) >= limit):
                return rows

    def delete(self, name: str, ids: Sequence[str]) -> None:
        for some in batches(ids, self.rows_per_call):
            self.write(partial(Collections.use, name=name, request=methodcaller("delete", some)))

    def _page(self, name: str, vectors: bool, **selection: Any) -> list[Row]:
        include: Any = ["metadatas", "embeddings"] if vectors else ["metadatas"]
        found: Any = self.use(name, lambda collection: collection.get(include=include, **selection))
        rows = []
        for at, key in enumerate(found["ids"] if found else []):
            vector = found["embeddings"][at].astype(np.float32) if vectors else None
            rows.append(Row(key, found["metadatas"][at] or {}, vector=vector))
        return rows


class Collections:
    """Collections by name. We give every vector ourselves, so none has an embedding function."""

    def __init__(self, client: ClientAPI) -> None:
        self._client = client
        self._opened: dict[str, Collection] = {}
        # Chroma keeps a client's files and connections until it is closed.
        self.close = weakref.finalize(self, _close, client, os.getpid())
        self.close.atexit = False

    def use(self, name: str, request: Callable[[Collection], Result]) -> Result | None:
        from chromadb.errors import NotFoundError

        # Another worker may have deleted the collection since we opened it, and perhaps made it anew.
        with suppress(NotFoundError):
            if name in self._opened:
                return request(self._opened[name])
        with suppress(NotFoundError):
            self._opened[name] = self._client.get_collection(name, embedding_function=None)
            return request(self._opened[name])
        return None

    def ensure(self, name: str, hnsw: Any) -> Collection:
        if name not in self._opened:
            self._opened[name] = self._client.get_or_create_collection(
                name, configuration={"hnsw": hnsw}, embedding_function=None
            )
        return self._opened[name]

    def all(self) -> list[Collection]:
        found: list[Collection] = []
        while page := self._client.list_collections(limit=100, offset=len(found)):
            found += page
        return found

    def drop(self, name: str) -> None:
        self.use(name, lambda collection: self._client.delete_collection(name))


def settings() -> Settings:
    from chromadb.config import Settings

    # A project's .env is about the project's own Chroma, if it has one.
    given: dict[str, Any] = {"_env_file": None, "anonymized_telemetry": False}
    return Settings(**given)


def _close(client: Any, opening_process: int) -> None:
    # In a forked child, closing would wait for threads that were not copied.
    if os.getpid() == opening_process:
        client.close()
