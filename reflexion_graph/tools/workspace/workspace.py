"""A scratch copy of the project, which can be reset, edited, and turned into a diff."""

import os
import shutil
import stat
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from reflexion_graph.tools.workspace import patches
from reflexion_graph.tools.workspace.changes import Change, File, read_file
from reflexion_graph.tools.workspace.copy import CACHES, leads_out, matches
from reflexion_graph.tools.workspace.git import GitError
from reflexion_graph.tools.workspace.ignoring import ignored_by, ignored_by_user, repository_that_tracks
from reflexion_graph.tools.workspace.snapshot import Snapshot

_BUILD_FILES = (
    *(*CACHES, "node_modules", ".DS_Store", "*.pyc", "*.o", "*.class", "*.egg-info"),
    *(".coverage", ".hypothesis", ".gradle", ".aider*"),
)
_BUILD_FOLDERS = ("build", "dist", "target", "htmlcov")


class Workspace:
    """Between trials it is reset and not copied again, so a trial pays only for the files that changed."""

    def __init__(self, snapshot: Snapshot, number: int) -> None:
        self.snapshot = snapshot
        self.git = snapshot.new_git(number)
        self.root = snapshot.root(number)
        self.folder = self.root / snapshot.folder.relative_to(snapshot.top)
        """The copy of the user's folder. It is `root`, unless that folder lies deeper in a repository."""
        self.lost: list[str] = []
        """Installed packages and other linked files that an agent changed in copies of its own."""

    def reset(self) -> None:
        """Bring back the snapshot, and remove everything else."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("clean", "-ffdxq")
        if changed := self.git.paths("diff-files", "-z", "--name-only"):
            self.git.paths("checkout-index", "--force", "-z", "--stdin", given=changed)
            for path in changed:
                if not (self.root / path).is_symlink():
                    mode, modified = self.snapshot.stats[path]
                    (self.root / path).chmod(stat.S_IMODE(mode))
                    os.utime(self.root / path, ns=(modified, modified))
            self.git.paths("update-index", "-z", "--stdin", given=changed)
        for folder in self.snapshot.empty_folders:
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self.snapshot.omitted.link_from(self.folder)
        self.lost = []
        # Agents expect `git diff` and `git commit` to work, so they get a repository that nothing reads.
        shutil.rmtree(self.root / ".git", ignore_errors=True)
        shutil.copytree(self.git.directory, self.root / ".git")

    def new_files(self) -> list[str]:
        return self.git.paths(
            "ls-files", "-z", "--others", f"--exclude-from={self.git.directory}/info/exclude"
        )

    def diff(self, made_by_check: Collection[str] = ()) -> tuple[str, list[str]]:
        """The changes as a diff for `git apply`, and the changed files that a diff may not hold."""
        listed = self.git.paths("diff-files", "-z", "--name-status")
        status = dict(zip(listed[1::2], listed[::2], strict=True))
        new = set(self.new_files()).difference(made_by_check)
        changed = new.union(status)
        changed -= _build_output(changed, self.root, self.snapshot.top)
        dropped = self._not_source(changed, new)
        deleted = {path for path in changed - dropped if status.get(path) == "D"}
        staged = self.git.with_copy_of_index("after")
        staged.paths("update-index", "--force-remove", "-z", "--stdin", given=deleted)
        staged.paths("update-index", "--add", "--replace", "-z", "--stdin", given=changed - dropped - deleted)
        return patches.staged_diff(staged, self.git, self.snapshot.users_git), sorted([*self.lost, *dropped])

    def apply(self, diff: str) -> list[Change]:
        """Apply a diff after a reset. Raises `GitError` if it does not fit, or reaches outside the folder."""
        patch = diff.encode()
        names = patches.files_in(patch, self.git)
        paths = [self.root / name for name in sorted(names)]
        if outside := [path for path in paths if not path.is_relative_to(self.folder)]:
            raise GitError(f"{os.path.relpath(outside[0], self.root)} is outside the folder.")
        before = [read_file(path) for path in paths]
        for name, content in patches.normalised(patch, self.git, self.snapshot.users_git).items():
            (self.root / name).write_bytes(content)
        self.git("apply", stdin=patch)
        return [
            Change(path.relative_to(self.folder).as_posix(), old, _with_mode_of(old, read_file(path)))
            for path, old in zip(paths, before, strict=True)
        ]

    def is_stale(self, change: Change) -> bool:
        """Whether the user's file is no longer the one that `change` starts from."""
        now = read_file(self.snapshot.folder / change.path)
        if now == change.before or not (now and change.before):
            return now != change.before
        # Under `working-tree-encoding`, a reset may write the same text with another byte order.
        stored = partial(self.git, "hash-object", "--stdin", "--path", str(self.folder / change.path))
        return now.mode != change.before.mode or stored(stdin=now.content) != stored(
            stdin=change.before.content
        )

    def _not_source(self, changed: set[str], new: set[str]) -> set[str]:
        top = self.snapshot.top
        dropped = {path for path in changed if path.endswith("/") or not self._was_copied(top / path)}
        changed = changed - dropped
        if repository_that_tracks(self.snapshot.folder):
            return dropped | ignored_by_user(changed, top) | ignored_by(self.git, changed & new, "--no-index")
        return dropped | ignored_by(self.git, changed, "--no-index")

    def _was_copied(self, original: Path) -> bool:
        """Whether the copy started out as the original is, so that a diff of one applies to the other."""
        folder = self.snapshot.folder
        if not original.is_relative_to(folder):
            return False
        name = original.relative_to(folder)
        links = (part for part in (name, *name.parents[:-1]) if (folder / part).is_symlink())
        was_rewritten = any(leads_out(link, str((folder / link).readlink())) for link in links)
        return not (was_rewritten or matches(name.as_posix(), self.snapshot.leave_out))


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
