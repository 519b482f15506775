"""A job's limits: the kernel holds each process to them, and the supervisor samples the totals."""

import math
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from .job import MEGABYTE, Job, out_of_time

PAUSE = 0.02
"""The seconds between two samples."""

_OPEN_FILES = 1024
_CORES = os.cpu_count() or 1


def restrict(job: Job) -> None:
    """Set the limits of this process, which its children inherit."""
    wanted = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_FSIZE: job.disk_mb * MEGABYTE,
        # Only reached without Landlock, if the supervisor and the caller are both killed.
        resource.RLIMIT_CPU: math.ceil(job.timeout + 1) * _CORES,
    }
    if sys.platform == "linux":
        # Not RLIMIT_AS: Java, Go and Node reserve far more address space than they use.
        wanted[resource.RLIMIT_DATA] = job.memory_mb * MEGABYTE
        # The kernel counts all of a user's threads, and none of root's, so this only backs up `Watch`.
        running = int(_read("/proc/loadavg").split()[3].partition(b"/")[2])
        wanted[resource.RLIMIT_NPROC] = running + 4 * job.processes
    for limit, value in wanted.items():
        allowed = resource.getrlimit(limit)[1]
        most = min(value, sys.maxsize if allowed == resource.RLIM_INFINITY else allowed)
        resource.setrlimit(limit, (most, most))


class Watch:
    """Adds up what a job's processes use. The files that were there at the start do not count."""

    def __init__(self, job: Job) -> None:
        self.job = job
        # The harness starts in an empty folder.
        files, size = _stored(job.writable, math.inf) if job.argv else (0, 0)
        self._most_files = files + job.files
        self._most_bytes = size + job.disk_mb * MEGABYTE
        self._deadline = time.monotonic() + job.timeout
        self._next_sample = self._next_walk = time.monotonic() + PAUSE

    def exceeded(self, group: int) -> str | None:
        """A sentence on a limit that the process group has exceeded."""
        job = self.job
        if time.monotonic() < self._next_sample:
            return None
        # Waiting for a core does not count, so that a busy machine fails no test.
        if time.monotonic() > self._deadline + min(_seconds_waited(group), 2 * job.timeout):
            return out_of_time(job)
        members = list(_members(group))
        self._next_sample = time.monotonic() + PAUSE
        if len(members) > job.processes or _total(members, "status", b"Threads:") > job.processes:
            return f"Stopped: it started more than {job.processes} processes and threads."
        # The resident size is quick to read, but counts the pages that processes share once for each.
        kilobytes = job.memory_mb * 1024
        if _total(members, "status", b"VmRSS:") > kilobytes < _total(members, "smaps_rollup", b"Pss:"):
            return f"Stopped: it used more than {job.memory_mb} MB of memory."
        return self._exceeded_on_disk(members) if time.monotonic() >= self._next_walk else None

    def _exceeded_on_disk(self, members: list[int]) -> str | None:
        started = time.process_time()
        files, size = _stored(self.job.writable, self._most_files)
        size += _deleted_but_open(members)
        # A large project is walked less often, so that watching takes a tenth of a core at most.
        self._next_walk = time.monotonic() + 10 * (time.process_time() - started)
        if files > self._most_files:
            return f"Stopped: it made more than {self.job.files} files."
        return f"Stopped: it wrote more than {self.job.disk_mb} MB." if size > self._most_bytes else None


def _stored(roots: list[str], most_files: float) -> tuple[int, int]:
    """The number of files below `roots`, counted no further than needed, and their bytes."""
    files = size = 0
    folders = list(roots)
    while folders and files <= most_files:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                files += 1
                size += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return files, size


def _seconds_waited(process: int) -> float:
    try:
        return int(_read(f"/proc/{process}/schedstat").split()[1]) / 1e9
    except OSError:
        return 0


def _members(group: int) -> Iterator[int]:
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with suppress(OSError):
            if name.isdigit() and os.getpgid(int(name)) == group:
                yield int(name)


def _total(members: list[int], file: str, field: bytes) -> int:
    total = 0
    for member in members:
        with suppress(OSError, IndexError):
            total += int(_read(f"/proc/{member}/{file}").partition(b"\n" + field)[2].split()[0])
    return total


def _deleted_but_open(members: list[int]) -> int:
    sizes = {}
    for member in members:
        with suppress(OSError), os.scandir(f"/proc/{member}/fd") as descriptors:
            for descriptor in descriptors:
                if (status := descriptor.stat()).st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
