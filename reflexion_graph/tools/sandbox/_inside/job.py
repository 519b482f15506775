"""A process to run, and its result."""

import signal
from typing import NamedTuple

MEGABYTE = 1 << 20
NOT_FOUND = 127


class Job(NamedTuple):
    argv: list[str]
    """The program to start. If empty, the Python harness runs."""
    folder: str
    env: dict[str, str]
    timeout: float
    readable: list[str]
    writable: list[str]
    landlock: int
    """The version of Landlock to confine with, or 0 if `argv` is confined another way, or not at all."""
    network: bool
    memory_mb: int
    disk_mb: int
    processes: int
    files: int
    output_bytes: int


class ProcessResult(NamedTuple):
    exit_code: int
    """Negative if a signal ended the process, as it does at a limit."""
    printed: str
    """Standard output and error together."""
    timed_out: bool = False
    limit: str | None = None
    """A sentence on the limit that ended it, if one did."""

    @property
    def stopped(self) -> str | None:
        """A sentence on the limit or the signal that ended it, if one did."""
        if self.limit or self.exit_code >= 0:
            return self.limit
        return f"Crashed: {signal.strsignal(-self.exit_code)}."

    @property
    def output(self) -> str:
        return f"{self.printed.rstrip()}\n{self.stopped}".lstrip("\n") if self.stopped else self.printed


def out_of_time(job: Job) -> str:
    return f"Timed out after {job.timeout:g} s."


class Output:
    """The start and the end of a stream, however long it grows."""

    def __init__(self, limit: int) -> None:
        self._half = (limit + 1) // 2
        self._start = self._end = b""
        self._size = 0

    def add(self, chunk: bytes) -> None:
        room = self._half - len(self._start)
        self._start += chunk[:room]
        self._end = (self._end + chunk[room:])[-self._half :]
        self._size += len(chunk)

    def text(self) -> str:
        dropped = self._size - len(self._start) - len(self._end)
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b""
        return (self._start + gap + self._end).decode(errors="replace")
