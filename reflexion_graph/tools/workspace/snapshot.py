"""The user's files at one moment, kept in a private git repository."""

import itertools
import os
import re
import shutil
from pathlib import Path

from reflexion_graph.tools.workspace.git import Git, empty_repository, repository_around
from reflexion_graph.tools.workspace.project import Project, Scratch

# These override the project's own. `working-tree-encoding` stays, since `git apply` expects UTF-8 under it.
_EXACT_BYTES = b"\n* -text -eol -filter -ident !diff\n"
_NO_USER_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "reflexion" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


class Snapshot(Scratch):
    """Making one also makes the files of workspace 0."""

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.folder = self.listing.folder
        self.users_git = repository_around(self.folder) or empty_repository(self.folder)
        self.top = self.users_git.work_tree
        """The paths of a diff start here. In a subfolder, `git apply` silently skips any other paths."""
        self.inside = self.folder.relative_to(self.top)
        self.objects = self.path / "objects"
        self.made_by_check: set[str] = set()
        """The files that the check creates, which are its output and so no part of a diff."""
        self._numbers = itertools.count()
        git = self._git(self.path / "git", 0)
        self.listing.copy_to(git.work_tree / self.inside)
        self._commit(git)

    def new_git(self) -> Git:
        """For one workspace. Its index is outside its files, where nothing that runs there can change it."""
        number = next(self._numbers)
        return self._git(shutil.copytree(self.path / "git", self.path / f"{number}.git"), number)

    def _git(self, directory: Path, number: int) -> Git:
        root = self._place(str(number), self.top)
        return Git(directory, root, {**_NO_USER_SETTINGS, "GIT_OBJECT_DIRECTORY": str(self.objects)})

    def _commit(self, git: Git) -> None:
        # A binary patch names its files by the hash that the user's repository uses.
        asked = self.users_git("rev-parse", "--show-object-format", "--git-path", "info/attributes")
        hashing, attributes = os.fsdecode(asked).splitlines()
        git("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashing}")
        git("config", "--unset", "core.worktree")
        git.write("objects/info/alternates", os.fsencode(self.objects))
        theirs = self.top / attributes
        git.write("info/attributes", (theirs.read_bytes() if theirs.is_file() else b"") + _EXACT_BYTES)
        for parent in self.inside.parents:
            if (self.top / parent / ".gitattributes").is_file():
                shutil.copy(self.top / parent / ".gitattributes", git.work_tree / parent)
        links = (re.escape((self.inside / name).as_posix()) for name in self.listing.linked)
        git.write("info/exclude", os.fsencode("".join(f"/{link}\n" for link in links)))
        git("-c", "core.compression=0", "add", "--all", "--force")
        git("-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message=The files before the trial")
