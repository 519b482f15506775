"""Changing a user's files safely."""

import os
import re
import shutil
import stat
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

_BOM = "\ufeff"
STAGING = ".reflexion-write-"
"""Starts the name of the folder in which files wait until all of them are on disk."""


@dataclass(frozen=True)
class File:
    content: bytes
    """For a link, the path that it leads to."""
    mode: int = 0
    """With 0, it gets the mode of any new file."""

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def with_text(self, text: str) -> "File":
        """The file with another text, but with its own line endings and byte order mark."""
        old = self.content.decode(errors="replace")
        mark = _BOM if old.startswith(_BOM) else ""
        return File(with_line_endings(mark + text.removeprefix(_BOM), old).encode(), self.mode)


@dataclass(frozen=True)
class FileChange:
    """A new file has no `before`, and a deleted one no `after`. A rename is one of each."""

    path: str
    before: File | None
    after: File | None

    @property
    def texts(self) -> list[str]:
        """The old text and the new. That of a missing file is empty."""
        return [file.text if file else "" for file in (self.before, self.after)]


def read_file(path: Path) -> File | None:
    if path.parent.resolve() != path.parent:
        return None  # It lies behind a link, so it is another file.
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), stat.S_IFLNK)
    return File(path.read_bytes(), path.stat().st_mode) if path.is_file() else None


def replace_file(path: Path, parts: Iterable[str]) -> None:
    """Write `parts` as UTF-8. Line endings are written as given, the mode is kept, and a link is followed."""
    content = "".join(parts).encode()
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        path.write_bytes(content)
        return
    target = path.resolve()
    mode = target.stat().st_mode if target.exists() else 0
    try:
        _write({target.name: File(content, mode)}, target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_changes(changes: Sequence[FileChange], folder: Path, write_id: str = "") -> None:
    """A failure undoes the write. One that was killed is finished by repeating it with its `write_id`."""
    try:
        _write({change.path: change.after for change in changes}, folder, write_id)
    except BaseException:
        _write({change.path: change.before for change in changes}, folder, write_id)
        raise


def _write(files: Mapping[str, File | None], folder: Path, write_id: str = "") -> None:
    """Nothing changes until all is on disk. A renamed file gets its new name before it loses the old one."""
    staging = folder / (STAGING + (write_id or uuid4().hex[:8]))
    staging.mkdir(exist_ok=True)
    try:
        drafts = {path: _draft(file, staging) for path, file in files.items() if file}
        deleted = files.keys() - drafts.keys()
        in_the_way = {old for old in deleted if any(_clash(old, new) for new in drafts)}
        for path in in_the_way:
            _delete(path, folder)
        for path, draft in drafts.items():
            if read_file(folder / path) != files[path]:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(folder / path)
        for path in deleted - in_the_way:
            _delete(path, folder)
    finally:
        shutil.rmtree(staging)


def _draft(file: File, staging: Path) -> Path:
    draft = staging / uuid4().hex
    if file.is_link:
        draft.symlink_to(os.fsdecode(file.content))
        return draft
    with draft.open("xb") as stream:
        if file.mode:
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


def is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content


def with_line_endings(text: str, old: str) -> str:
    """`text`, where each line that is also in `old` ends as it did there, and any other as most did."""
    usual = "\r\n" if 2 * old.count("\r\n") > old.count("\n") else "\n"
    endings = defaultdict[str, deque[str]](deque)
    for line, ending in re.findall(r"(?m)^(.*?)(\r?\n)", old):
        endings[line].append(ending)
    *lines, last = re.split(r"\r?\n", text)
    return "".join(line + (endings[line].popleft() if endings[line] else usual) for line in lines) + last
