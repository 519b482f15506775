"""What the user's git ignores, and which of those files may hold secrets."""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from reflexion_graph.models import redact
from reflexion_graph.tools.workspace.git import Git, empty_repository, repository_around

_GENERATED = re.compile(
    r"\.(?:pyi?|pyx|[cm]?[jt]sx?|css|go|rs|java|kt|rb|php|[ch](?:pp)?|cc|lock)$|\.egg-info/|-lock\.json$"
)
_COMPILED = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib|node|wasm|mo|jar|class|[ao])$")
_PRIVATE_NAME = re.compile(
    r"(?i)secret|credential|(?:passw|settings|config|(?<![a-z])(?:env|local|keys?|tokens?)(?![a-z]))[^/]*$"
)
_ASSIGNS_SECRET = re.compile(r"""(?i)(?:secret|passw|token|key)\w{0,20}["']? *[:=] *["'][^\s"']{6,}""")


def may_hold_secret(name: str, file: Path) -> bool:
    """For an ignored file. A secret can have any name, so only generated code that shows none is cleared."""
    if file.is_symlink() or not file.is_file():
        return False
    if _PRIVATE_NAME.search(name):
        return True
    if not _GENERATED.search(name):
        return not _COMPILED.search(name)
    text = file.read_text("utf-8", errors="replace")
    return bool(_ASSIGNS_SECRET.search(text)) or redact(text) != text


def ignored_in(folder: Path) -> set[str]:
    """The ignored files and folders in `folder`, but not those in its submodules."""
    if not (shutil.which("git") or repository_around(folder) or (folder / ".gitignore").exists()):
        return set()
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    found = _ignoring_git(folder).paths("-C", str(folder), "ls-files", "-z", *options)
    return {name.rstrip("/") for name in found}


def ignored_if_added(names: Collection[str], folder: Path) -> set[str]:
    """Which new files the user's git would ignore. Each submodule is asked about its own."""
    by_place = defaultdict[Path, list[str]](list)
    for name in names:
        place = next((each for each in Path(name).parents if (folder / each / ".git").exists()), Path())
        by_place[place].append(Path(name).relative_to(place).as_posix())
    return {
        (place / name).as_posix()
        for place, own in by_place.items()
        for name in ignored_among(own, folder / place, _ignoring_git(folder / place), "--no-index")
    }


def _ignoring_git(folder: Path) -> Git:
    """The user's repository. Where there is none, or it ignores all of `folder`, only `.gitignore` counts."""
    git = repository_around(folder)
    if git and (folder == git.work_tree or not ignored_among([folder.name], folder.parent, git)):
        return git
    return empty_repository(folder)


def ignored_among(names: Collection[str], folder: Path, git: Git, *options: str) -> set[str]:
    # git refuses a path behind a link, and reads a leading colon as an option of the path.
    asked = [f"./{name}" for name in names if (folder / name).parent.resolve() == (folder / name).parent]
    found = git.paths("-C", str(folder), "check-ignore", "-z", "--stdin", *options, given=asked, ok=(0, 1))
    return {name.removeprefix("./") for name in found}
