"""Cleaning up after this process, even if it is killed."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from reflexion_graph.tools.sandbox._inside.folders import remove

AGENT_FOLDER = "REFLEXION_AGENT_FOLDER"
"""The variable that marks an agent and its children with the folder that they work in."""

_SECONDS_TO_END = 2
# The read returns only when this process has ended, since nothing else closes the pipe.
_WATCHDOG = "import pickle, sys; sys.path[:] = sys.argv[1:]; pickle.loads(sys.stdin.buffer.read())()"


@contextmanager
def if_killed(action: Callable[[], object]) -> Iterator[None]:
    """If this process dies inside the block, another process calls `action`, which must be picklable."""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _WATCHDOG, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin is not None
        try:
            pickle.dump(action, watchdog.stdin)
            watchdog.stdin.flush()
            yield
        finally:
            watchdog.kill()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. If this process is killed, the folder and the agents in it still go."""
    folder = Path(tempfile.mkdtemp(prefix="reflexion-copy-")).resolve()
    with if_killed(partial(_abandon, folder)):
        try:
            yield folder
        finally:
            remove(folder)


def _abandon(folder: Path) -> None:
    end_agents(folder)
    remove(folder)


def end_agents(folder: Path, *leaders: int) -> None:
    """End what is marked with `folder`, or shares a session with that or with `leaders`, and its children."""
    sessions = set(leaders)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if Path(process.environ().get(AGENT_FOLDER, "")).is_relative_to(folder):
                sessions.add(_session(process))
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _session(process) in sessions:
                found |= {process, *process.children(recursive=True)}
    for end in psutil.Process.terminate, psutil.Process.kill:
        for process in found:
            with suppress(psutil.Error):
                end(process)
        _, alive = psutil.wait_procs(found, _SECONDS_TO_END)
        found = set(alive)


def _session(process: psutil.Process) -> int:
    return process.pid if sys.platform == "win32" else os.getsid(process.pid)
