"""What the user's git ignores, and which of those files may hold secrets."""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection
from functools import cache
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
    if file.is_symlink() or file.is_dir():
        return False
    if _PRIVATE_NAME.search(name):
        return True
    if not _GENERATED.search(name):
        return not _COMPILED.search(name)
    text = file.read_text("utf-8", errors="replace")
    return bool(_ASSIGNS_SECRET.search(text)) or redact(text) != text


def ignored_in(folder: Path) -> set[str]:
    """The ignored files and folders in `folder`, but not those in its submodules."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    if git := repository_that_tracks(folder):
        found = git.paths("-C", str(folder), *listing)
    elif (folder / ".gitignore").exists() or shutil.which("git"):
        with empty_repository(folder) as git:
            found = git.paths(*listing)
    else:
        found = []
    return {name.rstrip("/") for name in found}


def repository_that_tracks(folder: Path) -> Git | None:
    """`None` outside a repository, or where it ignores the whole folder. Only `.gitignore` counts there."""
    git = repository_around(folder)
    if git and folder != git.work_tree and ignored_by(git, [folder.relative_to(git.work_tree).as_posix()]):
        return None
    return git


def ignored_by_user(paths: Collection[str], top: Path) -> set[str]:
    """What the user's repository ignores. Each submodule is asked about its own files."""
    around = cache(repository_around)
    by_repository = defaultdict[Path, list[str]](list)
    for path in paths:
        if git := around((top / path).parent):
            by_repository[git.work_tree].append((top / path).relative_to(git.work_tree).as_posix())
    return {
        (work_tree / name).relative_to(top).as_posix()
        for work_tree, names in by_repository.items()
        for name in ignored_by(Git(work_tree / ".git", work_tree), names)
    }


def ignored_by(git: Git, paths: Collection[str], *options: str) -> set[str]:
    # git refuses a path behind a link, and reads a leading colon as an option of the path.
    parents = ((path, (git.work_tree / path).parent) for path in paths)
    asked = [f"./{path}" for path, parent in parents if parent.resolve() == parent]
    found = git.paths("check-ignore", "-z", "--stdin", *options, given=asked, ok=(0, 1)) if asked else []
    return {path.removeprefix("./") for path in found}
