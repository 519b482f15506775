"""A project and its check: what `repository_actor` edits and `RepositoryCheck` judges."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self
from uuid import uuid4

from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.files import write_changes
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.listing import LEFT_OUT, as_patterns
from reflexion_graph.tools.workspace.project import Project, without_closing_filters
from reflexion_graph.tools.workspace.result import CheckResult
from reflexion_graph.tools.workspace.snapshot import Snapshot
from reflexion_graph.tools.workspace.watchdog import if_killed
from reflexion_graph.tools.workspace.workspace import Workspace

REMARKS = "workspace_remarks"
"""In the metadata of the actor's reply: what the feedback on a failed trial should also say."""


class Repository:
    """A folder to mend, and the command that says when it is mended. The folder need not be under git.

    The files are copied on first use. Every run then starts from that copy, until `write` or `close`.

    Args:
        folder: The project. Only `write` changes it.
        check: A line for the shell. It runs on a copy, confined, and status 0 passes.
        leave_out: Patterns for files and folders that are not copied, beside caches and secrets.
        timeout: Seconds for the check, and for each command of the built-in agent.
        sandbox: What else those commands may do. An ignored file that is `readable` is copied.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        check: str,
        leave_out: Sequence[str] = (),
        timeout: float = 300,
        sandbox: Sandbox | None = None,
    ) -> None:
        patterns = [*LEFT_OUT, *as_patterns(leave_out)]
        check = without_closing_filters(check)
        self._project = Project(Path(folder), check, patterns, timeout, sandbox or Sandbox())
        self.warn: Callable[[str], None] = logging.getLogger(__name__).warning
        """Is told what the copy lacks."""
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._baseline: CheckResult | None = None
        self._idle: list[Workspace] = []

    def write(self, diff: str) -> list[str]:
        """Apply a diff to the folder itself, whole or not at all, and return the paths that changed.

        Raises `RuntimeError` if one of those files has changed since it was copied.
        """
        workspace = self.take()
        changes = workspace.apply(diff) if diff.strip() else []
        if edited := [change.path for change in changes if workspace.is_stale(change)]:
            raise RuntimeError(f"Nothing was written, because {', '.join(edited)} changed meanwhile.")
        write = partial(write_changes, changes, workspace.snapshot.folder, uuid4().hex[:8])
        with if_killed(write):
            write()
        self.close()
        return [change.path for change in changes]

    def close(self) -> None:
        """Remove the copies. A later run copies the folder again."""
        with self._lock:
            if self._snapshot:
                self._snapshot.remove()
            self._snapshot = self._baseline = None
            self._idle = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def baseline(self, calls: Calls) -> CheckResult:
        """How the check goes on the user's files as they are."""
        if self._baseline is None:
            async with self.borrow(calls) as workspace:
                result = await workspace.run(calls)
                workspace.snapshot.made_by_check = await calls.run(workspace.new_files)
            result.require_ran(Path("any.diff"))
            self._baseline = result
        return self._baseline

    @asynccontextmanager
    async def borrow(self, calls: Calls) -> AsyncIterator[Workspace]:
        """A workspace that is used again afterwards. There are several only if runs overlap."""
        workspace = await calls.run(self.take)
        yield workspace
        # Not after an error or a cancellation, when a thread may still be at work in it.
        if workspace.snapshot is self._snapshot:
            self._idle.append(workspace)

    def take(self) -> Workspace:
        """A workspace that holds the user's files and nothing else."""
        # A trial may have left something that cannot be removed. A new workspace is then made.
        with suppress(IndexError, GitError, OSError):
            workspace = self._idle.pop()
            workspace.reset()
            return workspace
        with self._lock:
            if self._snapshot is None:
                self._snapshot = Snapshot(self._project)
                for warning in self._snapshot.listing.warnings():
                    self.warn(warning)
            workspace = Workspace(self._snapshot)
        workspace.reset()
        return workspace


def require_repository(given: object) -> Repository:
    if not isinstance(given, Repository):
        raise TypeError(f'Give a Repository(folder, check="..."), not {type(given).__name__}.')
    return given
