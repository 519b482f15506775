"""The forker: a small, warm interpreter that starts the first process of each job.

That process reads its own job, after the fork. So the forker never holds one, and no run finds another's
secrets in the memory that it inherits. The supervisor sends one byte and then the job. It gets the process's
id with the descriptors to watch, once that is confined, and its exit code, once its whole group is gone.
"""

import fcntl
import gc
import json
import os
import signal
import socket
import struct
import sys
from contextlib import suppress

from . import harness, kernel, landlock, limits, seccomp
from .job import NOT_FOUND, Job

NUMBER = struct.Struct("i")


def serve(supervisor: socket.socket, other_end: socket.socket, has_shared_memory: bool) -> None:
    other_end.close()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":
        kernel.adopt_orphans()
    # A collection in a child would otherwise copy every page that it shares with the forker.
    gc.freeze()
    while supervisor.recv(1):
        child = kernel.fork(lambda: _start(supervisor))
        supervisor.sendall(NUMBER.pack(_finish(child)))
        if has_shared_memory:
            kernel.renew_shared_memory()


def _start(supervisor: socket.socket) -> None:
    """Become the first process of a job."""
    os.setsid()
    job = Job(*json.loads(supervisor.makefile("rb").readline()))
    os.chdir(job.folder)
    limits.restrict(job)
    guards = []
    if job.landlock:
        landlock.enforce(job.landlock, job.readable, [*job.writable, os.devnull])
        switch = _kill_switch()  # Only the supervisor will hold it, so the job cannot outlive that.
        guards = [seccomp.enforce(job.landlock, job.network), *switch]
    printed, prints = os.pipe()
    socket.send_fds(supervisor, [NUMBER.pack(os.getpid())], [printed, *guards])
    os.dup2(prints, 1)
    os.dup2(prints, 2)
    os.closerange(3, 1024)
    if not job.argv:
        os.environ.clear()
        os.environ.update(job.env)
        harness.main()
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(job.argv[0], job.argv, job.env)
    except OSError as error:
        os.write(2, f"{job.argv[0]}: {error.strerror}\n".encode())
        os._exit(NOT_FOUND)


def _kill_switch() -> tuple[int, int]:
    """The ends of a pipe. Once either is closed, Linux kills this process group. See fcntl(2)."""
    ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


def _finish(child: int) -> int:
    """Wait for `child`, collecting any orphans meanwhile. Then end its group, and return its exit code."""
    ended = status = 0
    while ended != child:
        ended, status = os.wait()
    kernel.kill_group(child)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-child, 0)
    return os.waitstatus_to_exitcode(status)
