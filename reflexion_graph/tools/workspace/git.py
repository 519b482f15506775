"""Running git."""

import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path


class GitError(RuntimeError):
    """git refused a command. The message is what it printed."""


@dataclass(frozen=True)
class Git:
    """git on one repository. Both paths are explicit, so that it never finds another one."""

    directory: Path
    work_tree: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        paths = {"GIT_DIR": str(self.directory), "GIT_WORK_TREE": str(self.work_tree)}
        if not shutil.which("git"):
            raise RuntimeError("git is needed to copy this folder, and was not found. Install git.")
        finished = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", "-c", "core.quotePath=true", *arguments],
            cwd=self.work_tree,
            env={**environment_without_repository(), **paths, **self.env},
            input=stdin,
            capture_output=True,
            check=False,
        )
        if finished.returncode not in ok:
            raise GitError(finished.stderr.decode(errors="replace").strip())
        return finished.stdout

    def paths(self, *arguments: str, given: Iterable[str] = (), ok: tuple[int, ...] = (0,)) -> list[str]:
        """Run a command that has `-z`: it reads the paths `given`, and prints paths."""
        printed = self(*arguments, stdin=b"".join(os.fsencode(path) + b"\0" for path in given), ok=ok)
        return [os.fsdecode(path) for path in printed.split(b"\0")[:-1]]

    def write(self, name: str, content: bytes) -> None:
        """Write one of the repository's own files."""
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content)

    def with_copy_of_index(self, name: str) -> "Git":
        """For staging changes, so that the real index stays as it is."""
        index = shutil.copy2(self.directory / "index", self.directory.with_suffix(f".{name}"))
        return replace(self, env={**self.env, "GIT_INDEX_FILE": str(index)})


def environment_without_repository() -> dict[str, str]:
    """Inside a git hook, these variables would send any git command to the user's own repository."""
    located = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    return {name: value for name, value in os.environ.items() if name not in located}


def repository_around(folder: Path) -> Git | None:
    """The user's repository or submodule that holds `folder`. Only commands that read may be run on it."""
    for top in (folder, *folder.parents):
        git = Git(top / ".git", top)
        if os.path.lexists(git.directory) and git("rev-parse", "--git-dir", ok=(0, 128)):
            return git
    return None


def empty_repository(folder: Path) -> Git:
    """git with the user's settings, on a folder that is not a repository. The folder is not changed."""
    git = Git(Path(tempfile.mkdtemp(prefix="reflexion-git-")), folder)
    weakref.finalize(git, shutil.rmtree, git.directory, ignore_errors=True)
    git("init", "--quiet", "--template=")
    # Outside a repository, `git apply` reads no attributes.
    git.write("info/attributes", b"* !text !eol !working-tree-encoding\n")
    return git
