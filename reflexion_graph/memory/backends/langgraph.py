"""Records in a LangGraph store, under `("reflexion", <table>, <hash of the namespace>)`."""

import asyncio
import base64
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from tenacity import retry, retry_if_exception_message, stop_after_attempt

from reflexion_graph.memory.backends import SHARED, Backend, Row, Table, batches
from reflexion_graph.memory.backends.deadline import Deadline
from reflexion_graph.memory.embedder import Vector
from reflexion_graph.memory.errors import StoreError

_EVERYTHING = 2**31 - 1
"""A search takes all in one page, because another writer would shift the pages."""
_OPERATIONS_PER_CALL = 500
_SEARCHES_PER_FIND = 8
"""Each filter reads the whole table, so for more values than this one search without a filter is quicker."""

_in_process = threading.Lock()


class StoreBackend(Backend):
    def __init__(self, store: BaseStore, timeout: float = 30) -> None:
        self.store = store
        self.timeout = timeout
        self.searches = bool(getattr(store, "index_config", None))
        self._deadline = Deadline(timeout)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StoreBackend) and other.store is self.store and other.timeout == self.timeout

    def __hash__(self) -> int:
        return id(self.store)

    def __str__(self) -> str:
        return type(self.store).__name__

    def get(self, table: Table, keys: Sequence[str], *, vectors: bool = False) -> list[Row]:
        items = self.run([GetOp(_folder(table), key, refresh_ttl=False) for key in keys])
        return [_row(item, vectors) for item in items if item]

    def find(
        self,
        table: Table,
        tag: str | None = None,
        values: Sequence[str] = (),
        *,
        vectors: bool = False,
        limit: int | None = None,
    ) -> list[Row]:
        search = partial(SearchOp, _folder(table), limit=limit or _EVERYTHING, refresh_ttl=False)
        wanted = set(values)
        if tag is None or len(wanted) > _SEARCHES_PER_FIND:
            pages = self.run([search()])
        else:
            pages = self.run([search({f"_{tag}": value}) for value in wanted])
        items = (item for page in pages for item in page)
        return [_row(item, vectors) for item in items if tag is None or item.value.get(f"_{tag}") in wanted]

    def put(self, table: Table, rows: Sequence[Row]) -> None:
        self.run([_put(table, row) for row in rows])

    def delete(self, table: Table, keys: Sequence[str]) -> None:
        self.run([PutOp(_folder(table), key, None) for key in keys])

    def nearest(self, table: Table, text: str, vector: Vector, count: int) -> list[Row]:
        items = self.search(_folder(table), count, filter={f"_{SHARED[0]}": SHARED[1]}, query=text)
        return [_row(item, vectors=True) for item in items]

    def search(self, folder: tuple[str, ...], limit: int = _EVERYTHING, **options: Any) -> list[Item]:
        [items] = self.run([SearchOp(folder, limit=limit, refresh_ttl=False, **options)])
        return list(items)

    def run(self, operations: Sequence[Op]) -> list[Any]:
        try:
            return [each for some in batches(operations, _OPERATIONS_PER_CALL) for each in self._batch(some)]
        except Exception as error:
            raise StoreError(f"Could not use the memory in {self}: {error}") from error

    # An `InMemoryStore` fails if one thread searches while another, perhaps the application's, writes.
    @retry(
        retry=retry_if_exception_message(match="dictionary changed size"),
        stop=stop_after_attempt(10),
        reraise=True,
    )
    def _batch(self, operations: Sequence[Op]) -> list[Any]:
        # `langgraph dev` wraps its `InMemoryStore`.
        if isinstance(getattr(self.store, "_store", self.store), InMemoryStore):
            with _in_process:
                return self.store.batch(operations)
        if _blocks_own_loop(self.store):
            raise RuntimeError("an async store cannot answer a sync call. Use `abrief`, `aadd` and so on.")
        return self._deadline.call(partial(self.store.batch, operations))


def _blocks_own_loop(store: BaseStore) -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is getattr(store, "_loop", None)
    return False


def _folder(table: Table) -> tuple[str, ...]:
    return ("reflexion", table.name, table.space)


def _put(table: Table, row: Row) -> PutOp:
    value = row.value | {f"_{tag}": each for tag, each in row.tags.items()}
    if row.vector is not None:
        # A store takes no vector, and may have no index or another embedder.
        value["_vector"] = base64.b64encode(row.vector.astype("<f4").tobytes()).decode()
    return PutOp(_folder(table), row.key, value, index=["text"] if SHARED in row.tags.items() else False)


def _row(item: Item, vectors: bool) -> Row:
    value = {name: each for name, each in item.value.items() if not name.startswith("_")}
    vector = np.frombuffer(base64.b64decode(item.value["_vector"]), "<f4") if vectors else None
    return Row(item.key, value, vector=vector)
