"""Where records are kept. A backend stores rows in tables, and decides nothing.

No backend has transactions, so nothing above this layer may count on two writes happening together.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeVar

from reflexion_graph.memory.embedder import Vector

Item = TypeVar("Item")

SHARED = ("shared", "yes")
"""The tag of the rules that are in use for everyone, which are the ones that a backend searches."""


class Table(NamedTuple):
    space: str
    """A hash of the namespace."""
    name: str


class Row(NamedTuple):
    key: str
    value: dict[str, Any]
    tags: Mapping[str, str] = {}
    """What `find` can find it by. Reading does not return them."""
    vector: Vector | None = None
    """Only rules have one. Their `value` has a `text`."""


class Backend(Protocol):
    """Backends that are equal hold the same data. Any failure is a `StoreError`."""

    searches: bool
    """Whether it has an index, so that `nearest` works."""

    def get(self, table: Table, keys: Sequence[str], *, vectors: bool = False) -> list[Row]: ...

    def find(
        self,
        table: Table,
        tag: str | None = None,
        values: Sequence[str] = (),
        *,
        vectors: bool = False,
        limit: int | None = None,
    ) -> list[Row]:
        """The rows whose `tag` has one of `values`, or with no tag all rows, in any order."""

    def put(self, table: Table, rows: Sequence[Row]) -> None:
        """Each row replaces the one with its key, whole or not at all."""

    def delete(self, table: Table, keys: Sequence[str]) -> None: ...

    def nearest(self, table: Table, text: str, vector: Vector, count: int) -> list[Row]:
        """About `count` of the shared rules, those most like a text, with their vectors."""

    def together(self) -> AbstractContextManager[object]:
        """Says that several writes follow. It only saves time."""
        return nullcontext()

    def scrub(self) -> None:
        """Clear the bytes of deleted rows, where the files are ours."""
        return


def batches(items: Iterable[Item], limit: int, size: Callable[[Item], int] = lambda _: 1) -> list[list[Item]]:
    """The sizes in each add up to at most `limit`, unless one item alone is larger."""
    found: list[list[Item]] = []
    room = 0
    for item in items:
        if (needed := size(item)) > room or not found:
            found.append([])
            room = limit
        found[-1].append(item)
        room -= needed
    return found
