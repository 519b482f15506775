"""An open Chroma database, on disk or on a server."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from chromadb import Collection
    from chromadb.api import ClientAPI
    from chromadb.config import Settings

Result = TypeVar("Result")


def settings() -> Settings:
    from chromadb.config import Settings

    # A project's .env is about the project's own Chroma, if it has one.
    given: dict[str, Any] = {"_env_file": None, "anonymized_telemetry": False}
    return Settings(**given)


class Collections:
    """Collections by name. We give every vector ourselves, so none has an embedding function."""

    def __init__(self, client: ClientAPI) -> None:
        self.client = client
        self._opened: dict[str, Collection] = {}
        # Chroma keeps a client's files and connections until it is closed.
        self.close = weakref.finalize(self, _close, client, os.getpid())
        self.close.atexit = False

    def find(self, name: str) -> Collection | None:
        from chromadb.errors import NotFoundError

        if name not in self._opened:
            try:
                self._opened[name] = self.client.get_collection(name, embedding_function=None)
            except NotFoundError:
                return None
        return self._opened[name]

    def ensure(self, name: str, hnsw: Any) -> Collection:
        if name not in self._opened:
            self._opened[name] = self.client.get_or_create_collection(
                name, configuration={"hnsw": hnsw}, embedding_function=None
            )
        return self._opened[name]

    def all(self) -> list[Collection]:
        found: list[Collection] = []
        while page := self.client.list_collections(limit=100, offset=len(found)):
            found += page
        return found

    def drop(self, name: str) -> None:
        from chromadb.errors import NotFoundError

        self._opened.pop(name, None)
        with suppress(NotFoundError):
            self.client.delete_collection(name)


def _close(client: Any, opening_process: int) -> None:
    # In a forked child, closing would wait for threads that were not copied.
    if os.getpid() == opening_process:
        client.close()


class Database(Protocol):
    """A folder or a server. Any failure becomes a `StoreError`."""

    def read(self, request: Callable[[Collections], Result]) -> Result | None:
        """`None` if there is no database yet. Reading creates nothing."""

    def write(self, request: Callable[[Collections], object], size: int = 0) -> None:
        """`size` is about how many bytes the request adds."""

    def stamp(self) -> bytes | None:
        """Something quick to read that changes with every write, if there is such a thing."""
