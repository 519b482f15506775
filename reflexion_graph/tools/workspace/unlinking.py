"""Copies in place of a workspace's links, for an agent that is not confined and could write through them."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reflexion_graph.tools.workspace.listing import LEFT_OUT, Listing
from reflexion_graph.tools.workspace.workspace import Workspace

# The files in which a virtual environment names its own place, or that of an editable install.
_HOLDS_PATHS = re.compile(r"/bin/[^/]+$|\.pth$|\.egg-link$|/__editable__[^/]+\.py$")


@contextmanager
def copies_for_links(workspace: Workspace) -> Iterator[None]:
    """Afterwards `workspace.lost` names the copies that were changed. A reset brings the links back."""
    listing = workspace.snapshot.listing
    for name in listing.linked:
        link = workspace.folder / name
        source = link.readlink()
        link.unlink()
        if name in listing.packages and source.is_dir():
            _copy_packages(source, link, _mover({listing.folder: workspace.folder, source: link}))
        elif source.is_file():
            shutil.copy2(source, link)
        else:
            with suppress(OSError, ValueError):  # It leads nowhere, or to more than can be copied.
                Listing(source, LEFT_OUT).copy_to(link)
    before = {name: _times(workspace.folder / name) for name in listing.linked}
    yield
    workspace.lost = [name for name, times in before.items() if _times(workspace.folder / name) != times]


def environment_for(workspace: Workspace, env: dict[str, str]) -> dict[str, str]:
    """`env` with the copied packages for the user's, so that `pip install` goes to the copy."""
    listing = workspace.snapshot.listing
    move = _mover({listing.folder / name: workspace.folder / name for name in listing.packages})
    return {name: move(value) for name, value in env.items()} if listing.packages else env


def _mover(places: dict[Path, Path]) -> Callable[[str], str]:
    """A function that puts each new place for its old one, in a path or a script."""
    longest_first = sorted(map(str, places), key=len, reverse=True)
    old = re.compile(rf"(?<![\w./])(?:{'|'.join(map(re.escape, longest_first))})(?![\w.-])")
    return lambda text: old.sub(lambda found: str(places[Path(found[0])]), text)


def _copy_packages(source: Path, copy: Path, move: Callable[[str], str]) -> None:
    copy.mkdir()
    for entry in list(os.scandir(source)):
        target = copy / entry.name
        if entry.is_symlink():
            target.symlink_to(move(os.path.realpath(entry)))
        elif entry.is_dir() and entry.name != "__pycache__":
            _copy_packages(Path(entry), target, move)
        elif entry.is_file():
            shutil.copy2(entry, target)
            if _HOLDS_PATHS.search(entry.path) and b"\0" not in (content := target.read_bytes()):
                target.chmod(entry.stat().st_mode | 0o200)
                target.write_bytes(os.fsencode(move(os.fsdecode(content))))


def _times(path: Path) -> set[tuple[str, int]]:
    """When each file at or below `path` was last changed. Caches do not count."""
    found = [str(path)] if path.is_file() else []
    for parent, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name not in ("__pycache__", ".cache", ".vite")]
        found += [f"{parent}/{name}" for name in files]
    return {(file, os.lstat(file).st_mtime_ns) for file in found}
