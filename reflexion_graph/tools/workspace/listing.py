"""What goes into a copy of the user's folder, and what stays out of it."""

import fnmatch
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from reflexion_graph.runtime.files import STAGING
from reflexion_graph.tools.workspace.ignoring import ignored_in, may_hold_secret

StrPath = str | os.PathLike[str]

MOST_FILES = 200_000
MOST_BYTES = 1_000_000_000
_MOST_NAMED = 20

# Stale bytecode could stand in for the answer, and what is in `.env` could come back in the feedback.
CACHES = (".git", ".hg", ".reflexion", f"{STAGING}*", "__pycache__", ".*_cache", ".tox", ".nox")
LEFT_OUT = (*CACHES, ".env", ".env.*")


class Listing:
    """What is in `folder`, by its path from there. An ignored secret is copied only if it is `readable`."""

    def __init__(self, folder: Path, leave_out: Sequence[str], readable: Sequence[StrPath] = ()) -> None:
        self.folder = folder
        self._copied: dict[str, os.stat_result] = {}
        self.packages: list[str] = []
        """Virtual environments and `node_modules`."""
        self._outside_links: list[str] = []
        self._secrets: list[str] = []
        self._ignored: set[str] = set()
        self._leave_out = leave_out
        # Leave to read a folder above the project says nothing about the project's secrets.
        self._allowed = {Path(path).expanduser().resolve() for path in readable} - set(folder.parents)
        self._size = 0
        self._add_folder("")

    @property
    def linked(self) -> list[str]:
        """What a copy only links to. A confined command cannot write through a link."""
        return [*self.packages, *self._outside_links]

    def copy_to(self, copy: Path) -> None:
        copy.mkdir(parents=True, exist_ok=True)
        for name, status in self._copied.items():
            if stat.S_ISDIR(status.st_mode):
                (copy / name).mkdir()
            elif not stat.S_ISLNK(status.st_mode):
                shutil.copy2(f"{self.folder}/{name}", f"{copy}/{name}")
            else:
                (copy / name).symlink_to(self._new_target(name) or (self.folder / name).readlink())

    def restore(self, copy: Path, changed: set[str]) -> None:
        """What git does not keep: empty folders, whole modes, and times, which build tools compare."""
        for name, status in self._copied.items():
            if stat.S_ISDIR(status.st_mode):
                (copy / name).mkdir(exist_ok=True)
            elif name in changed and stat.S_ISREG(status.st_mode):
                (copy / name).chmod(stat.S_IMODE(status.st_mode))
                os.utime(copy / name, ns=(status.st_atime_ns, status.st_mtime_ns))

    def link_from(self, copy: Path) -> None:
        for name in self.linked:
            (copy / name).symlink_to(os.path.realpath(self.folder / name))

    def is_source(self, name: str) -> bool:
        """Whether git does not ignore it, and a diff of its copy would apply to the original."""
        if name in self._ignored or matches(name, self._leave_out):
            return False
        return not any(map(self._new_target, _with_parents(name)))

    def warnings(self) -> Iterator[str]:
        if self._secrets:
            yield (
                f"git ignores these files and they may hold secrets, so they are left out of the copy: "
                f"{_named(self._secrets)}. If the check needs one, allow it to be read (--allow-read)."
            )
        if self._outside_links:
            yield (
                f"These links lead outside the folder: {_named(self._outside_links)}. The check must be "
                "allowed to read what they lead to (--allow-read), and changes there are not kept."
            )

    def _add_folder(self, prefix: str) -> None:
        if not prefix or os.path.lexists(self.folder / prefix / ".git"):
            self._ignored |= {prefix + name for name in ignored_in(self.folder / prefix)}
        for entry in list(os.scandir(self.folder / prefix)):
            name = prefix + entry.name
            if prefix.rstrip("/") in self._ignored:
                self._ignored.add(name)
            if not matches(name, self._leave_out):
                self._add(name, entry)

    def _add(self, name: str, entry: os.DirEntry[str]) -> None:
        is_outside = entry.is_symlink() and not _within(entry, {self.folder})
        is_locked = not (entry.is_symlink() or os.access(entry, os.R_OK))  # As a container's data may be.
        is_private = name in self._ignored and (is_outside or is_locked or may_hold_secret(name, Path(entry)))
        if _holds_packages(entry):
            self.packages.append(name)
        elif is_private and not _within(entry, self._allowed):
            self._secrets.append(name)
        elif is_outside:
            self._outside_links.append(name)
        elif entry.is_symlink() or entry.is_file():
            self._copied[name] = entry.stat(follow_symlinks=False)
            self._size += self._copied[name].st_size
        elif entry.is_dir() and not Path(entry, "CACHEDIR.TAG").exists():  # Cargo marks `target` so.
            self._copied[name] = entry.stat()
            self._add_folder(f"{name}/")
        if len(self._copied) > MOST_FILES or self._size > MOST_BYTES:
            raise ValueError(
                f"{self.folder} is too large to copy: the limit is {MOST_FILES:,} files or "
                f"{MOST_BYTES // 10**6:,} MB. Choose a smaller folder, or name what to leave out."
            )

    def _new_target(self, name: str) -> str | None:
        """For a link that would lead out of the copy, so that a write through it would reach the original."""
        link = self.folder / name
        if link.is_symlink() and leads_out(name, str(link.readlink())):
            return os.path.relpath(os.path.realpath(link), link.parent)
        return None


def _named(names: Sequence[str]) -> str:
    shown = sorted(names, key=lambda name: (name.count("/"), name))[:_MOST_NAMED]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return ", ".join(map(repr, shown)) + more


def _within(entry: os.DirEntry[str], places: set[Path]) -> bool:
    return any(Path(os.path.realpath(entry)).is_relative_to(place) for place in places)


def _holds_packages(entry: os.DirEntry[str]) -> bool:
    if entry.is_file(follow_symlinks=False):
        return False
    marks = (f"{entry.path}/pyvenv.cfg", f"{entry.path}/conda-meta")
    return entry.name == "node_modules" or any(map(os.path.exists, marks))


def as_patterns(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def leads_out(link: str, target: str) -> bool:
    """Whether a link at the relative path `link` is absolute, or climbs out of its project."""
    reached = Path(os.path.normpath(Path(link).parent / target))
    return reached.is_absolute() or reached.parts[:1] == ("..",)


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the path `name` or a folder above it, by its own name or from the top."""
    names = (*name.split("/"), *_with_parents(name))
    return any(fnmatch.filter(names, pattern.removeprefix("./").rstrip("/")) for pattern in patterns)


def _with_parents(name: str) -> Iterator[str]:
    return accumulate(name.split("/"), "{}/{}".format)
