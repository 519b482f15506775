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
from pathlib import Path
from typing import cast
from weakref import WeakSet

from reflexion_graph.tools.sandbox._inside.folders import remove
from reflexion_graph.tools.sandbox._inside.job import Ending, Job
from reflexion_graph.tools.sandbox.access import INSIDE, python_environment
from reflexion_graph.tools.sandbox.policy import OTHER_WAYS, SandboxError


def entry(module: str) -> list[str]:
    """An interpreter's arguments to run a module of `_inside`, whose parent folder must come next."""
    start = (
        f"import sys; sys.path.append(sys.argv[1]); from _inside.{module} import main; sys.path.pop(); main()"
    )
    return ["-c", start]


class Supervisor:
    """Runs jobs through a supervisor process, which ends at `close` or when this process ends."""

    def __init__(self, confines: bool) -> None:
        """`confines` says that its jobs use Landlock."""
        self._confines = confines
        self.scratch = Path(tempfile.mkdtemp(prefix="reflexion-")).resolve()
        self.spare: list[Path] = []
        self._stopped = False
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        arguments = [str(INSIDE.parent), str(self.scratch), str(confines)]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *entry("supervisor"), *arguments],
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
            while True:
                supervisor = _idle[confines].pop()
                folders = [supervisor.scratch, *supervisor.spare]
                if supervisor._process.poll() is None and all(map(os.path.isdir, folders)):
                    return supervisor
                supervisor.close()
        return cls(confines)

    def run(self, job: Job) -> Ending:
        try:
            self._socket.sendall(json.dumps(job).encode() + b"\n")
            reply = json.loads(self._replies.readline())
        except (ConnectionError, json.JSONDecodeError):
            self.stop()
            last_line = self._process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"The sandbox's supervisor stopped. {last_line}".strip()) from None
        except BaseException:
            self.stop()
            raise
        if "error" in reply:
            advice = f" {OTHER_WAYS}" if self._confines else ""
            raise SandboxError(f"The sandbox could not be set up: {reply['error']}.{advice}")
        return cast("Ending", reply)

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
        self.stop()
        self._process.wait()
        self._disconnect()
        remove(self.scratch)

    def _disconnect(self) -> None:
        for end in self._replies, self._socket, self._process.stderr:
            if end:
                end.close()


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
