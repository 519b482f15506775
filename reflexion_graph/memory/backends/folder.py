"""A Chroma database in a folder that several threads and processes share.

Chroma keeps its vector index in each process's memory, so it misses, and then overwrites, what another
process wrote. Requests therefore take turns under a file lock. A writer first leaves a new stamp, and whoever
finds a stamp that it has not seen reopens the database.

Chroma writes even to open a folder, so a private copy is read in place of one that is read-only.
"""

import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakValueDictionary

from cachetools import LRUCache, cached
from filelock import FileLock

from reflexion_graph.memory.backends import scrubbing
from reflexion_graph.memory.backends.database import Collections, Database, Result, settings
from reflexion_graph.memory.backends.deadline import time_limit
from reflexion_graph.memory.errors import StoreError

_DATABASE = "chroma.sqlite3"
_RESERVE = 16_000_000
"""Bytes for the thousand vectors that any write may make Chroma save."""


class Folder(Database):
    rows_per_call = 5_000
    timeout: float
    _opening_process: int | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = path / _DATABASE
        self._indexes = scrubbing.Indexes(self._database)
        self._stamp = path / "reflexion.stamp"
        self._threads = threading.RLock()
        self._processes = FileLock(path / "reflexion.lock", thread_local=False)
        self._seen: bytes | None = None
        self._collections: Collections | None = None
        self._copy: TemporaryDirectory[str] | None = None

    def read(self, request: Callable[[Collections], Result]) -> Result | None:
        try:
            self._database.stat()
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
            with os.fdopen(os.open(self._stamp, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(self._seen)
            request(collections)

    def stamp(self) -> bytes | None:
        try:
            with self._stamp.open("rb", buffering=0) as file:
                return file.read(16)
        except OSError:
            return None

    def is_read_only(self) -> bool:
        is_writable = os.access(self._path, os.W_OK) and os.access(self._database, os.W_OK)
        return not is_writable and os.access(self._database, os.R_OK)

    def scrub(self) -> None:
        with self.held():
            self._check_writable(_RESERVE + 2 * self._database.stat().st_size)
            self._close()
            scrubbing.compact(self._database)
            self._indexes.clear_unused_slots()

    def scrub_indexes(self) -> None:
        if self._database.is_file():
            with self.held():
                self._indexes.clear_unused_slots()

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
            with nullcontext() if self.is_read_only() else self._locked(seconds):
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

    @contextmanager
    def _locked(self, seconds: float) -> Iterator[None]:
        with self._processes.acquire(seconds, poll_interval=0.005):
            try:
                yield
            finally:
                # Any request, even a read, may have made Chroma write an index.
                if self._collections and self._processes.lock_counter == 1:
                    self._indexes.clear_unused_slots()

    def _create(self) -> None:
        if not self._path.is_dir():
            # It holds what customers said, which no other account should read and nobody should commit.
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._path / ".gitignore").write_text("*\n", "utf-8")

    def _check_writable(self, needed: int) -> None:
        if self.is_read_only():
            raise StoreError(f"Could not write to the memory in {self._path}: it is read-only to this user.")
        # Chroma saves its index in place, so a disk that filled at that moment would ruin it.
        disk = shutil.disk_usage(self._path)
        # Some network file systems report no size at all.
        if disk.total and disk.free < needed:
            raise StoreError(
                f"Could not write to the memory in {self._path}: the disk is full, or nearly. "
                f"It will work again with {needed / 1e6:,.0f} MB free."
            )

    def _current(self) -> Collections:
        stamp = self.stamp()
        if stamp != self._seen or self.is_read_only() != bool(self._copy):
            self._close()
        self._seen = stamp
        self._collections = self._collections or self._open()
        return self._collections

    def _open(self) -> Collections:
        import chromadb

        if self.is_read_only():
            self._copy = TemporaryDirectory(prefix="reflexion-")
            # File by file, because `copytree` would make the copy read-only too.
            for file in filter(Path.is_file, self._path.rglob("*")):
                copy = self._copy.name / file.relative_to(self._path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        # Clients that spell a path alike share one database, so the application's would keep ours open.
        spelling = f"{self._copy.name if self._copy else self._path}{os.sep}."
        try:
            return Collections(chromadb.PersistentClient(spelling, settings()))
        except AttributeError:
            # Chroma keeps a database that failed to start, and lets go of it with this error.
            return Collections(chromadb.PersistentClient(spelling, settings()))

    def _close(self) -> None:
        if self._collections:
            self._collections.close()
        if self._copy:
            self._copy.cleanup()
        self._collections = self._copy = None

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


_in_use = WeakValueDictionary[tuple[Path, int], Folder]()
_opening = threading.Lock()


def folder_at(path: Path, timeout: float) -> Folder:
    folder = _folder(path, os.getpid())
    folder.timeout = timeout
    return folder


@cached(LRUCache(16), lock=_opening)
def _folder(path: Path, pid: int) -> Folder:
    """One for each path, even if it is still in use when this cache lets go of it."""
    with _opening:
        return _in_use.setdefault((path, pid), Folder(path))
