"""A Chroma database in a folder that several threads and processes share.

Chroma keeps its vector index in each process's memory, so it misses, and then overwrites, what another
process wrote. Requests therefore take turns under a file lock. A writer first leaves a new stamp, and whoever
finds a stamp that it has not seen reopens the database.
"""

import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from reflexion_graph.memory.backends import scrubbing
from reflexion_graph.memory.backends.collections import Collections, Result, settings
from reflexion_graph.memory.backends.deadline import time_limit
from reflexion_graph.memory.errors import StoreError

_DATABASE = "chroma.sqlite3"
_RESERVE = 16_000_000
"""Bytes for the thousand vectors that any write may make Chroma save."""


class Folder:
    rows_per_call = 5_000
    _opening_process: int | None = None

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self.timeout = timeout
        self._threads = threading.RLock()
        self._processes = FileLock(path / "reflexion.lock", thread_local=False)
        self._seen: bytes | None = None
        self._collections: Collections | None = None
        # Clients that spell a path alike share one database, so the application's would keep ours open.
        self._spelling = f"{path}{os.sep}."

    def read(self, request: Callable[[Collections], Result]) -> Result | None:
        try:
            (self._path / _DATABASE).stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._explained(error) from error
        with self.held():
            return request(self._current())

    def write(self, request: Callable[[Collections], object], size: int = 0) -> None:
        with self.held():
            # Chroma keeps each value in its log, in a table and in an index.
            self._check_writable(_RESERVE + 4 * size)
            collections = self._current()
            self._seen = secrets.token_hex(8).encode()
            # Written over in place, which needs no free space.
            with os.fdopen(
                os.open(self._path / "reflexion.stamp", os.O_WRONLY | os.O_CREAT, 0o666), "wb"
            ) as file:
                file.write(self._seen)
            request(collections)

    def stamp(self) -> bytes | None:
        try:
            return (self._path / "reflexion.stamp").read_bytes()
        except OSError:
            return None

    def scrub(self) -> None:
        """Deleted text stays in Chroma's write log, and in its files."""
        with self.held():
            self._check_writable(_RESERVE + 2 * (self._path / _DATABASE).stat().st_size)
            # Chroma trims its log when it saves an index, and reads this setting only as it opens.
            self.write(lambda collections: _save_indexes_every(2, collections))
            self._close()
            self.write(_write_nothing)
            self.write(lambda collections: _save_indexes_every(1_000, collections))
            self._close()
            scrubbing.compact(self._path / _DATABASE)
            self.scrub_indexes()

    def scrub_indexes(self) -> None:
        if (self._path / _DATABASE).is_file():
            with self.held():
                scrubbing.clear_unused_slots(self._path / _DATABASE)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other threads and processes out. A thread may enter again."""
        # Chroma's worker threads are not copied by a fork, and the child would wait for them for ever.
        if Folder._opening_process not in (None, os.getpid()):
            raise StoreError(
                "This process was forked from one that had opened a memory folder, and Chroma cannot work "
                'in it. Start workers with multiprocessing\'s "spawn", or use a Chroma server.'
            )
        Folder._opening_process = os.getpid()
        seconds = time_limit(self.timeout)
        if not self._threads.acquire(timeout=seconds):
            raise self._explained(TimeoutError())
        try:
            self._create()
            with self._processes.acquire(seconds, poll_interval=0.005):
                yield
        except StoreError:
            raise
        except BaseException as error:
            # What Chroma holds in memory may now be ahead of the disk.
            self._close()
            if isinstance(error, Exception) or type(error).__name__ == "PanicException":
                raise self._explained(error) from error
            raise
        finally:
            self._threads.release()

    def _create(self) -> None:
        if not self._path.is_dir():
            # It holds what customers said, which no other account should read and nobody should commit.
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._path / ".gitignore").write_text("*\n", "utf-8")

    def _check_writable(self, needed: int) -> None:
        """Chroma saves its index in place, so a disk that filled at that moment would ruin it."""
        disk = shutil.disk_usage(self._path)
        # Some network file systems report no size at all.
        if disk.total and disk.free < needed:
            raise StoreError(
                f"Could not write to the memory in {self._path}: the disk is full, or nearly. "
                f"It will work again with {needed / 1e6:,.0f} MB free."
            )

    def _current(self) -> Collections:
        import chromadb

        stamp = self.stamp()
        if stamp != self._seen:
            self._close()
        self._seen = stamp
        if self._collections is None:
            try:
                client = chromadb.PersistentClient(self._spelling, settings())
            except AttributeError:
                # Chroma keeps a database that failed to start, and lets go of it with this error.
                client = chromadb.PersistentClient(self._spelling, settings())
            self._collections = Collections(client)
        return self._collections

    def _close(self) -> None:
        if self._collections is not None:
            self._collections.close()
            self._collections = None

    def _explained(self, error: BaseException) -> StoreError:
        return StoreError(f"Could not use the memory in {self._path}: {self._cause(error)}")

    def _cause(self, error: BaseException) -> str:
        if isinstance(error, TimeoutError):
            return "another worker has held it for too long. Wait, or raise `timeout`."
        if isinstance(error, FileExistsError | NotADirectoryError):
            return "that is a file, or lies under one. Name a folder."
        said = str(error).lower()
        if any(sign in said for sign in ("readonly", "read-only", "permission denied")):
            return f"it is read-only to this user ({error})."
        with suppress(OSError):
            if "disk is full" in said or shutil.disk_usage(self._path).free < _RESERVE:
                return f"the disk is full ({error}). Free some space, and it will work again."
        if "disk i/o" in said:
            return f"the disk refused a write ({error}). It may be full, over quota or failing."
        if any(sign in said for sign in ("not a database", "malformed", "no such table")):
            return (
                f"it is damaged ({error}). Restore it from a backup, or import an export into a new folder."
            )
        if any(sign in said for sign in ("hnsw", "finding id")):
            return (
                f"its index is damaged, but the rules are in {_DATABASE}. Copy that file alone into an "
                "empty folder, export from there, and import into a new folder."
            )
        return str(error) or type(error).__name__


class ReadOnlyFolder(Folder):
    """Chroma writes even to open a folder, so a private copy is read in place of one that is read-only."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._original = path
        self._scratch = TemporaryDirectory(prefix="reflexion-")
        super().__init__(Path(self._scratch.name), timeout)
        try:
            for file in filter(Path.is_file, path.rglob("*")):
                copy = self._path / file.relative_to(path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        except OSError as error:
            raise StoreError(f"Could not copy the read-only memory in {path}: {error}") from error

    def _check_writable(self, needed: int) -> None:
        raise StoreError(f"Could not write to the memory in {self._original}: it is read-only to this user.")


def is_read_only(path: Path) -> bool:
    return os.access(path / _DATABASE, os.R_OK) and not all(
        os.access(part, os.W_OK) for part in (path, path / _DATABASE)
    )


def _save_indexes_every(writes: int, collections: Collections) -> None:
    for collection in collections.all():
        if collection.name.startswith("reflexion-"):
            collection.modify(configuration={"hnsw": {"sync_threshold": writes}})


def _write_nothing(collections: Collections) -> None:
    for collection in collections.all():
        if collection.name.startswith("reflexion-"):
            collection.delete(["nothing", "nothing else"])
