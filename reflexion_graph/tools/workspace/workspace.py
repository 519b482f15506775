"""A scratch copy of the project, which can be reset, edited, checked, and turned into a diff."""

import os
import shutil
import stat
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.files import File, FileChange, read_file
from reflexion_graph.tools.workspace import patches
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.ignoring import ignored_among, ignored_if_added
from reflexion_graph.tools.workspace.listing import CACHES, matches
from reflexion_graph.tools.workspace.result import CheckResult
from reflexion_graph.tools.workspace.snapshot import Snapshot

_BUILD_FILES = (
    *(*CACHES, "node_modules", ".DS_Store", "*.pyc", "*.o", "*.class", "*.egg-info"),
    *(".coverage", ".hypothesis", ".gradle", ".aider*"),
)
_BUILD_FOLDERS = ("build", "dist", "target", "htmlcov")


class Workspace:
    """Between trials it is reset and not copied again, so a trial pays only for the files that changed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.git = snapshot.new_git()
        self.root = self.git.work_tree
        self.folder = self.root / snapshot.inside
        """The copy of the user's folder. It is `root`, unless that folder lies deeper in a repository."""
        self.lost: list[str] = []
        """Installed packages and other linked files that an agent changed in copies of its own."""

    def reset(self) -> None:
        """Bring back the snapshot, and remove everything else."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("clean", "-ffdxq")
        changed = set(self.git.paths("diff-files", "-z", "--name-only"))
        self.git.paths("checkout-index", "--force", "-z", "--stdin", given=changed)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.snapshot.listing.restore(self.folder, set(self._names(changed)))
        self.git.paths("update-index", "-z", "--stdin", given=changed)
        self.snapshot.listing.link_from(self.folder)
        self.lost = []
        # Agents expect `git diff` and `git commit` to work, so they get a repository that nothing reads.
        shutil.rmtree(self.root / ".git", ignore_errors=True)
        shutil.copytree(self.git.directory, self.root / ".git")

    async def run(self, calls: Calls, command: str | None = None) -> CheckResult:
        """Run a command, by default the check."""
        readable = [self.root, self.snapshot.objects]  # git in the copy reads the snapshot's objects.
        return await self.snapshot.run(command or self.snapshot.project.check, self.folder, calls, readable)

    def new_files(self) -> set[str]:
        links = f"--exclude-from={self.git.directory}/info/exclude"
        return set(self.git.paths("ls-files", "-z", "--others", links))

    def diff(self) -> tuple[str, list[str]]:
        """The changes as a diff for `git apply`, and the changed files that a diff may not hold."""
        listed = self.git.paths("diff-files", "-z", "--name-status")
        status = dict(zip(listed[1::2], listed[::2], strict=True))
        new = self.new_files() - self.snapshot.made_by_check
        changed = new.union(status)
        changed -= _build_output(changed, self.root, self.snapshot.top)
        kept = self._source(changed, new)
        deleted = {path for path in kept if status.get(path) == "D"}
        staged = self.git.with_copy_of_index("after")
        staged.paths("update-index", "--force-remove", "-z", "--stdin", given=deleted)
        staged.paths("update-index", "--add", "--replace", "-z", "--stdin", given=kept - deleted)
        diff = patches.staged_diff(staged, self.git, self.snapshot.users_git)
        return diff, sorted([*self.lost, *(changed - kept)])

    def apply(self, diff: str) -> list[FileChange]:
        """Apply a diff after a reset. Raises `GitError` if it does not fit, or reaches outside the folder."""
        patch = diff.encode()
        paths = patches.files_in(patch, self.git)
        if outside := [path for path in paths if not (self.root / path).is_relative_to(self.folder)]:
            raise GitError(f"{min(outside)} is outside the folder.")
        before = {name: read_file(self.folder / name) for name in sorted(self._names(paths))}
        for path, content in patches.normalised(patch, self.git, self.snapshot.users_git).items():
            (self.root / path).write_bytes(content)
        self.git("apply", stdin=patch)
        return [
            FileChange(name, old, _with_mode_of(old, read_file(self.folder / name)))
            for name, old in before.items()
        ]

    def is_stale(self, change: FileChange) -> bool:
        """Whether the user's file is no longer the one that `change` starts from."""
        before = change.before
        now = read_file(self.snapshot.folder / change.path)
        if not (now and before and now.mode == before.mode):
            return now != before
        # Under `working-tree-encoding`, a reset may write the same text with another byte order.
        stored = partial(self.git, "hash-object", "--stdin", "--path", str(self.folder / change.path))
        return now != before and stored(stdin=now.content) != stored(stdin=before.content)

    def _names(self, paths: Collection[str]) -> dict[str, str]:
        """git's paths start at `root`. These are the ones within `folder`, by their names from there."""
        prefix = "".join(f"{part}/" for part in self.snapshot.inside.parts)
        return {path.removeprefix(prefix): path for path in paths if path.startswith(prefix)}

    def _source(self, changed: set[str], new: set[str]) -> set[str]:
        """Those of `changed` that a diff may hold. git lists a nested repository with a closing slash."""
        paths = self._names(changed)
        names = {name for name in paths if not name.endswith("/") and self.snapshot.listing.is_source(name)}
        if added := names.intersection(self._names(new)):
            names -= ignored_if_added(added, self.snapshot.folder)
            names -= ignored_among(added, self.folder, self.git, "--no-index")
        return {paths[name] for name in names}


def _build_output(paths: Collection[str], root: Path, top: Path) -> set[str]:
    """Caches and build output, whether or not the project ignores them. `root` is the copy of `top`."""

    @cache
    def is_output(folder: Path) -> bool:
        if not folder.parts:
            return False
        if any(os.path.lexists(root / folder / mark) for mark in ("CACHEDIR.TAG", "pyvenv.cfg")):
            return True
        # Deeper down, or where the user has files in it, a folder named `build` may well hold source.
        is_usual = folder.name in _BUILD_FOLDERS and len(folder.parts) == 1 and not (top / folder).exists()
        return is_usual or is_output(folder.parent)

    return {path for path in paths if matches(path, _BUILD_FILES) or is_output(Path(path).parent)}


def _with_mode_of(old: File | None, new: File | None) -> File | None:
    """git knows only whether a file is executable. Unless that changed, the file keeps its whole mode."""
    if old and new and not (old.is_link or new.is_link) and not (old.mode ^ new.mode) & stat.S_IXUSR:
        return replace(new, mode=old.mode)
    return new
