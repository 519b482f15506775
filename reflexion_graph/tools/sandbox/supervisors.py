"""Starting supervisors, and keeping a few warm between runs."""

import atexit
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress
from weakref import WeakSet

from reflexion_graph.tools.sandbox._inside.folders import remove
from reflexion_graph.tools.sandbox._inside.job import Job, ProcessResult
from reflexion_graph.tools.sandbox._inside.kernel import kill_group
from reflexion_graph.tools.sandbox.access import inside, python_environment
from reflexion_graph.tools.sandbox.policy import OTHER_WAYS, SandboxError


class Supervisor:
    """Runs jobs through a supervisor process, which ends at `close` or when this process ends."""

    def __init__(self, confines: bool) -> None:
        """`confines` says that its jobs use Landlock."""
        self._confines = confines
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="reflexion-"))
        self._stopped = False
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *inside("supervisor"), self.scratch, str(confines)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=python_environment(),
                # The terminal's Ctrl-C must not reach it, so that it can still clean up.
                start_new_session=True,
            )
        _open.add(self)

    @classmethod
    def take(cls, confines: bool) -> "Supervisor":
        with suppress(IndexError):
            while supervisor := _idle[confines].pop():
                if supervisor._process.poll() is None and os.path.isdir(supervisor.scratch):  # noqa: PTH112
                    return supervisor
                supervisor.close()
        return cls(confines)

    def run(self, job: Job) -> ProcessResult:
        group = None
        try:
            self._socket.sendall(json.dumps(job).encode() + b"\n")
            with self._socket.makefile("rb") as replies:
                group = int(replies.readline())
                return ProcessResult(*json.loads(replies.readline()))
        except (ConnectionError, ValueError):
            self.stop()
            if group:  # Without Landlock, a supervisor that was killed has left it running.
                kill_group(group)
            cause = self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
            advice = OTHER_WAYS if cause and self._confines else ""
            raise SandboxError(f"The sandbox stopped: {cause or 'it was killed'}. {advice}".strip()) from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Kill the running job and refuse more. Any thread may call this."""
        self._stopped = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def release(self) -> None:
        if self._stopped or len(_idle[self._confines]) >= max(os.cpu_count() or 1, 8):
            self.close()
        else:
            _idle[self._confines].append(self)

    def close(self) -> None:
        with self._socket, self._process:  # Leaving it waits for the process.
            self.stop()
        remove(self.scratch)


_idle: dict[bool, deque[Supervisor]] = {True: deque(), False: deque()}
_open: WeakSet[Supervisor] = WeakSet()


@atexit.register
def _close_idle() -> None:
    for supervisors in _idle.values():
        while supervisors:
            supervisors.pop().close()


def _disown() -> None:
    """A forked copy of this process must not share the supervisors, nor keep them alive."""
    for supervisor in _open:
        if (descriptor := supervisor._socket.detach()) >= 0:
            os.close(descriptor)
    for supervisors in _idle.values():
        supervisors.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
