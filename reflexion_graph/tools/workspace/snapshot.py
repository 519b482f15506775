"""The user's files at one moment, kept in a private git repository."""

import os
import re
import shutil
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from reflexion_graph.tools.workspace.copy import StrPath, copy_folder
from reflexion_graph.tools.workspace.git import Git, empty_repository, repository_around
from reflexion_graph.tools.workspace.watchdog import scratch_folder

# These override the project's own. `working-tree-encoding` stays, since `git apply` expects UTF-8 under it.
_EXACT_BYTES = b"\n* -text -eol -filter -ident !diff\n"
_NO_USER_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "reflexion" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


class Snapshot:
    """Making one also makes the files of workspace 0. Every workspace lies in `scratch`."""

    def __init__(self, folder: Path, leave_out: Sequence[str], readable: Sequence[StrPath]) -> None:
        self.folder = folder
        self.leave_out = leave_out
        cleanup = ExitStack()
        self.remove = weakref.finalize(self, cleanup.close)
        self.users_git = repository_around(folder) or cleanup.enter_context(empty_repository(folder))
        self.top = self.users_git.work_tree
        """The paths of a diff start here. In a subfolder, `git apply` silently skips any other paths."""
        self.scratch = cleanup.enter_context(scratch_folder("reflexion-fix-"))
        self.objects = self.scratch / "objects"
        root = self.root(0)
        inside = folder.relative_to(self.top)
        self.omitted = copy_folder(folder, root / inside, leave_out, readable)
        for parent in inside.parents:
            if (self.top / parent / ".gitattributes").is_file():
                shutil.copy(self.top / parent / ".gitattributes", root / parent)
        # git keeps neither times, which build tools compare, nor whole modes, nor empty folders.
        self.stats: dict[str, tuple[int, int]] = {}
        self.empty_folders: list[str] = []
        for here, folders, files in os.walk(root):
            prefix = f"{here}/"[len(str(root)) + 1 :].replace(os.sep, "/")
            if not (folders or files):
                self.empty_folders.append(prefix)
            for name in files:
                status = os.lstat(f"{here}/{name}")
                self.stats[prefix + name] = status.st_mode, status.st_mtime_ns
        self._commit(self._git(self.scratch / "git", root), inside)

    def root(self, number: int) -> Path:
        """The copy of `top` in a workspace."""
        return self.scratch / str(number) / (self.top.name or "project")

    def new_git(self, number: int) -> Git:
        """A workspace's own index, outside its files, where nothing that runs there can change it."""
        directory = shutil.copytree(self.scratch / "git", self.scratch / f"{number}.git")
        return self._git(directory, self.root(number))

    def _git(self, directory: Path, root: Path) -> Git:
        return Git(directory, root, {**_NO_USER_SETTINGS, "GIT_OBJECT_DIRECTORY": str(self.objects)})

    def _commit(self, git: Git, inside: Path) -> None:
        # A binary patch names its files by the hash that the user's repository uses.
        asked = self.users_git("rev-parse", "--show-object-format", "--git-path", "info/attributes")
        hashing, attributes = os.fsdecode(asked).splitlines()
        git("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashing}")
        git("config", "--unset", "core.worktree")
        theirs = self.top / attributes
        links = "".join(f"/{re.escape((inside / name).as_posix())}\n" for name in self.omitted.linked)
        files = {
            "info/attributes": (theirs.read_bytes() if theirs.is_file() else b"") + _EXACT_BYTES,
            "info/exclude": os.fsencode(links),
            "objects/info/alternates": os.fsencode(self.objects),
        }
        for name, content in files.items():
            (git.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (git.directory / name).write_bytes(content)
        git("-c", "core.compression=0", "add", "--all", "--force")
        git("-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message=The files before the trial")
