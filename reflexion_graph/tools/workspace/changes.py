"""What a diff does to each file, and doing that to a folder whole or not at all."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from reflexion_graph.tools.workspace.watchdog import if_killed


@dataclass(frozen=True)
class File:
    content: bytes
    """For a link, the path that it leads to."""
    mode: int

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")


@dataclass(frozen=True)
class Change:
    """A new file has no `before`, and a deleted one no `after`. A rename is one of each."""

    path: str
    before: File | None
    after: File | None


def read_file(path: Path) -> File | None:
    if path.parent.resolve() != path.parent:
        return None  # It lies behind a link, so it is another file.
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), stat.S_IFLNK)
    return File(path.read_bytes(), path.stat().st_mode) if path.is_file() else None


def write_changes(changes: Sequence[Change], folder: Path) -> None:
    """A failure undoes the write, and after a kill the watchdog finishes it. No file is ever missing."""
    write = partial(_write_or_undo, changes, folder, folder / f".reflexion-write-{uuid4().hex[:8]}")
    with if_killed(write):
        write()


def _write_or_undo(changes: Sequence[Change], folder: Path, staging: Path) -> None:
    try:
        _write(changes, folder, staging)
    except BaseException:
        _write([Change(each.path, each.after, each.before) for each in changes], folder, staging)
        raise


def _write(changes: Sequence[Change], folder: Path, staging: Path) -> None:
    """It may be repeated after any step. A renamed file gets its new name before it loses the old one."""
    written = {change.path: change.after for change in changes if change.after}
    deleted = [change.path for change in changes if not change.after]
    staging.mkdir(exist_ok=True)
    try:
        drafts = {path: _draft(file, staging) for path, file in written.items()}
        in_the_way = [old for old in deleted if any(_clash(old, new) for new in written)]
        for path in in_the_way:
            _delete(path, folder)
        for path, draft in drafts.items():
            if read_file(folder / path) != written[path]:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(folder / path)
        for path in set(deleted).difference(in_the_way):
            _delete(path, folder)
    finally:
        shutil.rmtree(staging)


def _draft(file: File, staging: Path) -> Path:
    draft = staging / uuid4().hex
    if file.is_link:
        draft.symlink_to(os.fsdecode(file.content))
        return draft
    with draft.open("xb") as stream:
        draft.chmod(stat.S_IMODE(file.mode))
        stream.write(file.content)
        stream.flush()
        os.fsync(stream.fileno())
    return draft


def _clash(old: str, new: str) -> bool:
    """Whether a file becomes a folder, a folder a file, or only the case of a name changes."""
    old, new = f"{old.casefold()}/", f"{new.casefold()}/"
    return old.startswith(new) or new.startswith(old)


def _delete(path: str, folder: Path) -> None:
    """Like `git apply`, this also removes the folders that it empties."""
    if read_file(folder / path):
        (folder / path).unlink()
    with suppress(OSError):
        for parent in Path(path).parents[:-1]:
            (folder / parent).rmdir()
