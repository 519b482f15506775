"""Diffs that are text, and that `git apply` takes in the user's repository."""

import os
import re

from reflexion_graph.runtime.files import is_utf8
from reflexion_graph.tools.workspace.git import Git

_FILE_HEADER = re.compile(rb"(?m)^(?=diff --git )")


def staged_diff(staged: Git, git: Git, users_git: Git) -> str:
    """What `staged` holds, against the last commit of `git`."""
    patch = _diff(staged, "HEAD")
    if contents := normalised(patch, git, users_git):
        base = git.with_copy_of_index("before")
        for path, content in contents.items():
            mode = base("ls-files", "--stage", "--", f":(literal){path}").split()[0]
            blob = base("hash-object", "-w", "--stdin", stdin=content).strip()
            base("update-index", "--cacheinfo", mode.decode(), blob.decode(), path)
        patch = _diff(staged, base("write-tree").decode().strip())
    return patch.decode()


def files_in(patch: bytes, git: Git) -> dict[str, bool]:
    """Each path in a patch, and whether its part is binary. A rename's old path shows only in reverse."""
    if not patch:
        return {}
    listed = git("apply", "--numstat", "-z", stdin=patch) + git("apply", "--numstat", "-zR", stdin=patch)
    rows = (os.fsdecode(row).split("\t", 2) for row in listed.split(b"\0")[:-1])
    return {path: added == "-" for added, _, path in rows}


def normalised(patch: bytes, git: Git, users_git: Git) -> dict[str, bytes]:
    """The old contents with LF for CRLF, of each file with a binary patch that the user's git reads so.

    Under `autocrlf` or `text`, `git apply` compares a binary patch with that form of the file.
    """
    found = {}
    for path, is_binary in files_in(patch, git).items():
        old = git("cat-file", "blob", f"HEAD:{path}", ok=(0, 128)) if is_binary else b""
        if b"\r\n" in old:
            content = old.replace(b"\r\n", b"\n")
            theirs = users_git(
                "-c", "core.safecrlf=false", "hash-object", "--stdin", "--path", path, stdin=old
            )
            if theirs == git("hash-object", "--stdin", stdin=content):
                found[path] = content
    return found


def _diff(staged: Git, base: str) -> bytes:
    """An answer must be text, so a file in another encoding is written as a binary patch."""
    options = ("diff-index", "--cached", "--patch", "--binary", base)
    if _is_text(diff := staged(*options, "--find-renames")):
        return diff
    # How alike git finds two files depends on whether they are text, and these two diffs must list the same.
    as_text = staged(*options, "--find-renames=100%")
    as_binary = staged("-c", "diff.default.binary=true", *options, "--find-renames=100%")
    pairs = zip(_FILE_HEADER.split(as_text), _FILE_HEADER.split(as_binary), strict=True)
    return b"".join(text if _is_text(text) else binary for text, binary in pairs)


def _is_text(diff: bytes) -> bool:
    return b"\0" not in diff and is_utf8(diff)
