"""The supervisor: has the forker start one job at a time, holds it to its limits, and returns its result.

It reads jobs from the socket on its standard input. When that closes, because the caller cancelled or died,
it kills the job, removes its scratch folder and exits.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from . import broker, harness, kernel, landlock, limits, seccomp
from .folders import remove
from .forker import NUMBER, serve
from .job import Job, Output, ProcessResult, out_of_time


def main() -> None:
    scratch = sys.argv[2]
    confines = sys.argv[3] == "True"
    would_hide_scratch = scratch.startswith(f"{kernel.SHARED_MEMORY}/")
    has_shared_memory = confines and not would_hide_scratch and kernel.own_shared_memory()
    if confines:
        seccomp.program(landlock.version(), False)  # Cached now, so that no job has to build it.
    harness.warm_up()
    forker, theirs = socket.socketpair()
    forker_id = kernel.fork(lambda: serve(theirs, forker, has_shared_memory))
    theirs.close()
    caller = socket.socket(fileno=0)
    signal.signal(signal.SIGTERM, lambda *_: caller.shutdown(socket.SHUT_RD))  # As if the caller had left.
    try:
        with forker, suppress(ConnectionError):
            for request in caller.makefile("rb"):
                job = Job(*json.loads(request))
                if has_shared_memory:
                    job.writable.append(kernel.SHARED_MEMORY)
                caller.sendall(json.dumps(_run(job, caller, forker)).encode() + b"\n")
    finally:
        os.waitpid(forker_id, 0)
        remove(scratch)


def _run(job: Job, caller: socket.socket, forker: socket.socket) -> ProcessResult:
    watch = limits.Watch(job)
    output = Output(job.output_bytes)
    forker.sendall(f" {json.dumps(job)}\n".encode())
    started, descriptors, _, _ = socket.recv_fds(forker, NUMBER.size, 4)
    if not descriptors:
        sys.exit()  # The job could not be confined, and its process has said why.
    [group] = NUMBER.unpack(started)
    try:
        caller.sendall(b"%d\n" % group)  # If this process is killed, the caller can still end the job.
        limit = _wait(watch, group, output, caller.fileno(), forker.fileno(), *descriptors[:2])
    finally:
        kernel.kill_group(group)
    if not (ended := forker.recv(NUMBER.size)):
        sys.exit()  # The forker was killed.
    os.set_blocking(descriptors[0], False)
    with suppress(BlockingIOError):
        output.add(os.read(descriptors[0], 1 << 20))
    for descriptor in descriptors:
        os.close(descriptor)
    exit_code = -signal.SIGKILL if limit else NUMBER.unpack(ended)[0]
    return ProcessResult(exit_code, output.text(), limit == out_of_time(job), limit)


def _wait(
    watch: limits.Watch, group: int, output: Output, caller: int, forker: int, printed: int, *listeners: int
) -> str | None:
    """Wait for the job to end, or to exceed a limit, which is returned."""
    events = select.poll()
    for descriptor in caller, forker, printed, *listeners:
        events.register(descriptor, select.POLLIN)
    while not (limit := watch.exceeded(group)):
        for ready, event in events.poll(limits.PAUSE * 1000):
            if ready == caller:
                sys.exit()
            elif ready == forker:
                return None
            elif ready in listeners and event & select.POLLIN:
                broker.answer(ready, group, watch.job.writable)
            elif ready == printed and (chunk := os.read(printed, 1 << 16)):
                output.add(chunk)
            else:
                events.unregister(ready)
    return limit
