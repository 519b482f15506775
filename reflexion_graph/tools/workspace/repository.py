"""A project and its check: what `repository_actor` edits and `RepositoryCheck` judges."""

import itertools
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.workspace.changes import write_changes
from reflexion_graph.tools.workspace.check import (
    CheckResult,
    project_sandbox,
    run_check,
    without_closing_filters,
)
from reflexion_graph.tools.workspace.copy import LEFT_OUT, existing_folder
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.output import why_it_never_ran
from reflexion_graph.tools.workspace.snapshot import Snapshot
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
        if not check.strip():
            raise ValueError("The check is empty. Give a command, such as `pytest -q`.")
        check_timeout(timeout)
        leave_out = [leave_out] if isinstance(leave_out, str) else leave_out
        self._workspaces = Workspaces(
            Path(folder),
            without_closing_filters(check),
            [*LEFT_OUT, *leave_out],
            timeout,
            sandbox or Sandbox(),
        )

    def write(self, diff: str) -> list[str]:
        """Apply a diff to the folder itself, whole or not at all, and return the paths that changed.

        Raises `RuntimeError` if one of those files has changed since it was copied.
        """
        workspace = self._workspaces.take()
        changes = workspace.apply(diff) if diff.strip() else []
        if edited := [change.path for change in changes if workspace.is_stale(change)]:
            raise RuntimeError(f"Nothing was written, because {', '.join(edited)} changed meanwhile.")
        write_changes(changes, workspace.snapshot.folder)
        self.close()
        return [change.path for change in changes]

    def close(self) -> None:
        """Remove the copies. A later run copies the folder again."""
        self._workspaces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Baseline:
    """How the check went on the user's files as they are."""

    result: CheckResult
    made: frozenset[str]
    """The files that it created, which are its output and so no part of a diff."""


@dataclass
class Workspaces:
    """The workspaces of one `Repository`. There are several only if runs overlap."""

    folder: Path
    check: str
    leave_out: Sequence[str]
    timeout: float
    sandbox: Sandbox
    warn: Callable[[str], None] = logging.getLogger(__name__).warning
    """Is told what the copy lacks."""
    _snapshot: Snapshot | None = None
    _baseline: Baseline | None = None
    _idle: list[Workspace] = field(default_factory=list)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @asynccontextmanager
    async def borrow(self, calls: Calls) -> AsyncIterator[Workspace]:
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
                self._snapshot = Snapshot(existing_folder(self.folder), self.leave_out, self.sandbox.readable)
                for warning in self._snapshot.omitted.warnings():
                    self.warn(warning)
            workspace = Workspace(self._snapshot, next(self._numbers))
        workspace.reset()
        return workspace

    async def run(self, workspace: Workspace, command: str, calls: Calls) -> CheckResult:
        snapshot = workspace.snapshot
        # git in the copy reads the snapshot's objects.
        sandbox = replace(self.sandbox, readable=[*self.sandbox.readable, workspace.root, snapshot.objects])
        confined = await calls.run(
            lambda: project_sandbox(
                workspace.folder, snapshot.omitted, workspace.git.directory.with_suffix(".plugin"), sandbox
            )
        )
        return await run_check(command, workspace.folder, confined, self.timeout, calls)

    async def baseline(self, calls: Calls) -> Baseline:
        """Raises `RuntimeError` if the command itself is at fault, which no diff could mend."""
        if self._baseline is None:
            async with self.borrow(calls) as workspace:
                result = await self.run(workspace, self.check, calls)
                made = await calls.run(workspace.new_files)
            if reason := why_it_never_ran(self.check, result.exit_code, result.output, Path("any.diff")):
                raise RuntimeError(f"`{self.check}` checked nothing: {reason}")
            self._baseline = Baseline(result, frozenset(made))
        return self._baseline

    def close(self) -> None:
        with self._lock:
            if self._snapshot:
                self._snapshot.remove()
            self._snapshot = self._baseline = None
            self._idle = []
            self._numbers = itertools.count()


def workspaces_of(repository: Repository) -> Workspaces:
    """For this package's own actor and evaluator, so that `Repository` shows users only what they need."""
    if not isinstance(repository, Repository):
        raise TypeError(f'Give a Repository(folder, check="..."), not {type(repository).__name__}.')
    return repository._workspaces
