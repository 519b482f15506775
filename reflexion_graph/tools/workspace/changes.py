"""What a diff does to each file, and doing that to a folder whole or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from reflexion_graph.runtime.files import File, write_files
from reflexion_graph.tools.workspace.watchdog import if_killed


@dataclass(frozen=True)
class FileChange:
    """A new file has no `before`, and a deleted one no `after`. A rename is one of each."""

    path: str
    before: File | None
    after: File | None

    @property
    def texts(self) -> list[str]:
        """The old text and the new. That of a missing file is empty."""
        contents = (file.content if file else b"" for file in (self.before, self.after))
        return [content.decode("utf-8-sig", errors="replace") for content in contents]


def write_changes(changes: Sequence[FileChange], folder: Path) -> None:
    """A failure undoes the write, and after a kill the watchdog finishes it."""
    write = partial(_write_or_undo, changes, folder, uuid4().hex[:8])
    with if_killed(write):
        write()


def _write_or_undo(changes: Sequence[FileChange], folder: Path, write_id: str) -> None:
    try:
        write_files({change.path: change.after for change in changes}, folder, write_id)
    except BaseException:
        write_files({change.path: change.before for change in changes}, folder, write_id)
        raise
