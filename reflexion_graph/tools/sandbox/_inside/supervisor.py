"""The supervisor: a small, warm interpreter that runs one job at a time, for the socket on its input.

It never reads a job itself, so no run finds another's secrets in the memory that it inherits. It forks a
watcher for each, which forks the job's first process, holds it to its limits, and sends back the result.
When the socket closes, as the caller cancels or dies, the job is killed and the scratch folder removed.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from . import broker, harness, kernel, landlock, limits, seccomp
from .folders import remove
from .job import NOT_FOUND, Job, Output, ProcessResult, out_of_time


def main() -> None:
    scratch = sys.argv[2]
    confines = sys.argv[3] == "True"
    caller = socket.socket(fileno=0)
    signal.signal(signal.SIGTERM, lambda *_: caller.shutdown(socket.SHUT_RD))  # As if the caller had left.
    try:
        would_hide_scratch = scratch.startswith(f"{kernel.SHARED_MEMORY}/")
        has_shared_memory = confines and not would_hide_scratch and kernel.own_shared_memory()
        if confines:
            seccomp.program(landlock.version(), False)  # Cached now, so that no fork has to build it.
        harness.warm_up()
        # A collection in a child would otherwise copy every page that it shares with the supervisor.
        gc.freeze()
        status = 0
        while status == 0:
            _, status = os.waitpid(kernel.fork(lambda: _serve(caller, has_shared_memory)), 0)
    finally:
        remove(scratch)


def _serve(caller: socket.socket, has_shared_memory: bool) -> None:
    """Be the watcher of the next job."""
    if not (request := caller.makefile("rb").readline()):
        sys.exit()
    job = Job(*json.loads(request))
    if has_shared_memory:
        job.writable.append(kernel.SHARED_MEMORY)
    if sys.platform == "linux":
        kernel.adopt_orphans()
    caller.sendall(json.dumps(_run(job, caller)).encode() + b"\n")
    if has_shared_memory:
        kernel.renew_shared_memory()


def _run(job: Job, caller: socket.socket) -> ProcessResult:
    watch = limits.Watch(job)
    output = Output(job.output_bytes)
    printed, prints = os.pipe()
    ours, theirs = socket.socketpair()
    child = kernel.fork(lambda: _start(job, caller, theirs, prints))
    theirs.close()
    try:
        confined, listeners, _, _ = socket.recv_fds(ours, 1, 1)
        if not confined:
            sys.exit()  # The child has said why.
        ended = _pipe_woken_by(signal.SIGCHLD)
        events = select.poll()
        for descriptor in caller.fileno(), ended, printed, *listeners:
            events.register(descriptor, select.POLLIN)
        while (exit_code := _reap(child)) is None and not (limit := watch.exceeded(child)):
            for ready, event in events.poll(limits.PAUSE * 1000):
                if ready == caller.fileno():
                    sys.exit()
                elif ready == ended:
                    os.read(ended, 4096)
                elif ready == printed:
                    output.add(os.read(printed, 1 << 16))
                elif event & select.POLLIN:
                    broker.answer(ready, child, job.writable)
    finally:
        _kill(child)
    os.set_blocking(printed, False)
    with suppress(BlockingIOError):
        output.add(os.read(printed, 1 << 20))
    if exit_code is None:
        return ProcessResult(-signal.SIGKILL, output.text(), limit == out_of_time(job), limit)
    return ProcessResult(exit_code, output.text())


def _start(job: Job, caller: socket.socket, watcher: socket.socket, prints: int) -> None:
    """Become the job's first process."""
    os.setsid()
    caller.sendall(b"%d\n" % os.getpid())  # So that the caller can kill the job if its watcher is killed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.chdir(job.folder)
    limits.restrict(job)
    listeners = []
    if job.landlock:
        landlock.enforce(job.landlock, job.readable, [*job.writable, os.devnull])
        kernel.die_with_parent()
        listeners.append(seccomp.enforce(job.landlock, job.network))
    for source, standard in (os.open(os.devnull, os.O_RDONLY), 0), (prints, 1), (prints, 2):
        os.dup2(source, standard)
    socket.send_fds(watcher, [b"1"], listeners)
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


def _pipe_woken_by(number: int) -> int:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(number, lambda *_: None)
    return woken


def _reap(child: int) -> int | None:
    """Collect the processes that have ended, and return the exit code of `child` if it is one of them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _kill(group: int) -> None:
    # macOS says PermissionError of a group that holds only ended processes.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)
