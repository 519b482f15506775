"""A throwaway copy of the user's folder, for a command to run in."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from reflexion_graph.tools.workspace.ignoring import ignored_in, may_hold_secret

StrPath = str | os.PathLike[str]

MOST_FILES = 200_000
MOST_BYTES = 1_000_000_000
_MOST_NAMED = 20

# Stale bytecode could stand in for the answer, and what is in `.env` could come back in the feedback.
CACHES = (".git", ".hg", ".reflexion", ".reflexion-write-*", "__pycache__", ".*_cache", ".tox", ".nox")
LEFT_OUT = (*CACHES, ".env", ".env.*")


@dataclass
class Omitted:
    """What is in `folder` and not in its copy, by its path from there."""

    folder: Path
    packages: list[str] = field(default_factory=list)
    """Virtual environments and `node_modules`."""
    outside_links: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)

    @property
    def linked(self) -> list[str]:
        return [*self.packages, *self.outside_links]

    def link_from(self, copy: Path) -> None:
        """For confined commands, which cannot write through a link."""
        for name in self.linked:
            (copy / name).symlink_to(os.path.realpath(self.folder / name))

    def warnings(self) -> Iterator[str]:
        if self.secrets:
            yield (
                f"git ignores these files and they may hold secrets, so they are left out of the copy: "
                f"{_listing(self.secrets)}. If the check needs one, allow it to be read (--allow-read)."
            )
        if self.outside_links:
            yield (
                f"These links lead outside the folder: {_listing(self.outside_links)}. The check must be "
                "allowed to read what they lead to (--allow-read), and changes there are not kept."
            )


def _listing(names: Sequence[str]) -> str:
    shown = sorted(names, key=lambda name: (name.count("/"), name))[:_MOST_NAMED]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return ", ".join(map(repr, shown)) + more


def existing_folder(folder: Path) -> Path:
    if not folder.expanduser().is_dir():
        raise ValueError(f"There is no folder {folder}.")
    return folder.expanduser().resolve()


def copy_folder(folder: Path, copy: Path, leave_out: Sequence[str], readable: Sequence[StrPath]) -> Omitted:
    """Copy `folder`. An ignored file that may hold a secret is copied only if it is among `readable`."""
    omitted = Omitted(folder)
    entries = []
    size = 0
    # Listed in full first, so that a folder past the limit is refused before anything is copied.
    for name, entry in _entries(omitted, leave_out, readable):
        entries.append((name, entry))
        size += entry.stat().st_size if entry.is_file(follow_symlinks=False) else 0
        if len(entries) > MOST_FILES or size > MOST_BYTES:
            raise ValueError(
                f"{folder} is too large to copy: the limit is {MOST_FILES:,} files or "
                f"{MOST_BYTES // 10**6:,} MB. Choose a smaller folder, or name what to leave out."
            )
    copy.mkdir(parents=True, exist_ok=True)
    for name, entry in entries:
        if entry.is_symlink():
            (copy / name).symlink_to(_link_text(folder / name, folder))
        elif entry.is_dir():
            (copy / name).mkdir()
        else:
            shutil.copy2(entry, f"{copy}/{name}")
    return omitted


def _entries(
    omitted: Omitted, leave_out: Sequence[str], readable: Sequence[StrPath]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """What to copy. The rest is noted in `omitted`."""
    folder = omitted.folder
    # Leave to read a folder above the project says nothing about the project's secrets.
    allowed = {Path(path).expanduser().resolve() for path in readable} - set(folder.parents)
    for name, entry, is_ignored in _walk(folder, leave_out):
        is_outside = entry.is_symlink() and not _within(entry, {folder})
        is_private = is_ignored and (is_outside or may_hold_secret(name, Path(entry)))
        if _holds_packages(entry):
            omitted.packages.append(name)
        elif is_private and not _within(entry, allowed):
            omitted.secrets.append(name)
        elif is_outside:
            omitted.outside_links.append(name)
        else:
            yield name, entry


def _walk(folder: Path, leave_out: Sequence[str]) -> Iterator[tuple[str, os.DirEntry[str], bool]]:
    """Each file, link and folder, and whether git ignores it. A folder comes before what it holds."""
    ignored: set[str] = set()
    pending = [""]
    while pending:
        parent = pending.pop()
        if not parent or os.path.lexists(folder / parent / ".git"):
            ignored |= {parent + name for name in ignored_in(folder / parent)}
        for entry in list(os.scandir(folder / parent)):
            name = parent + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            if matches(name, leave_out) or not (is_folder or entry.is_symlink() or entry.is_file()):
                continue
            if parent.rstrip("/") in ignored:
                ignored.add(name)
            if is_folder and not _holds_packages(entry):
                if Path(entry, "CACHEDIR.TAG").exists():  # Cargo marks `target` so.
                    continue
                pending.append(f"{name}/")
            yield name, entry, name in ignored


def _within(entry: os.DirEntry[str], places: set[Path]) -> bool:
    return any(Path(os.path.realpath(entry)).is_relative_to(place) for place in places)


def _holds_packages(entry: os.DirEntry[str]) -> bool:
    if entry.is_file(follow_symlinks=False):
        return False
    marks = (f"{entry.path}/pyvenv.cfg", f"{entry.path}/conda-meta")
    return entry.name == "node_modules" or any(map(os.path.exists, marks))


def _link_text(link: Path, folder: Path) -> str:
    """A link within the folder must lead into the copy, or a write through it would reach the original."""
    text = str(link.readlink())
    if leads_out(link.relative_to(folder), text):
        return os.path.relpath(os.path.realpath(link), link.parent)
    return text


def leads_out(link: Path, text: str) -> bool:
    """Whether a link at the relative path `link` is absolute, or climbs out of its project."""
    return Path(text).is_absolute() or Path(os.path.normpath(link.parent / text)).parts[:1] == ("..",)


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the path `name` or a folder above it, by its own name or from the top."""
    parts = name.split("/")
    names = (*parts, *accumulate(parts, "{}/{}".format))
    return bool(patterns) and any(map(_as_regex(tuple(patterns)).match, names))


@lru_cache(16)
def _as_regex(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.removeprefix("./").rstrip("/")) for pattern in patterns))
