"""The built-in agent's tools for files. None of them reaches outside its workspace.

LangChain's file search would also list caches and ignored files, so listing and searching use git.
"""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from itertools import accumulate, islice
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from reflexion_graph.core.text import encodable, shorten
from reflexion_graph.runtime.files import File, with_line_endings
from reflexion_graph.tools.workspace.workspace import Workspace

_MOST_RESULTS = 200
_MOST_PLACES = 20
_LONGEST_RESULT = 300
_LONGEST_PAGE = 20_000
_LARGEST_FILE = 10_000_000


def file_tools(workspace: Workspace) -> list[BaseTool]:
    files = _Files(workspace)
    methods = files.list_files, files.search, files.read_file, files.edit_file, files.write_file
    return [StructuredTool.from_function(_reporting(method), handle_tool_error=True) for method in methods]


def _reporting(method: Callable[..., str]) -> Callable[..., str]:
    """A mistake in a call is the agent's to correct, so it must not end the run."""

    @wraps(method)
    def call(**arguments: object) -> str:
        try:
            return method(**arguments)
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolException(f"Error: {getattr(error, 'strerror', None) or error}") from error

    return call


class _Files:
    """The docstrings of the public methods are what the model reads."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.folder
        # With an empty index, every file that is not ignored counts as new, and git lists and searches it.
        no_index = {"GIT_INDEX_FILE": str(workspace.git.directory / "none")}
        self._git = replace(workspace.git, work_tree=self._folder, env={**workspace.git.env, **no_index})

    def list_files(self, path: str = ".") -> str:
        """List the files in a folder and below it. `path` may also be a pattern, such as `*.toml`."""
        found = self._git.paths("ls-files", "-z", *self._not_ignored("--others", path))
        # In a large folder, the names of its subfolders say more than its first files would.
        depth = max((name.count("/") for name in found), default=0)
        while len(found) > _MOST_RESULTS and depth > len(self._inside(path).relative_to(self._folder).parts):
            found = sorted({_cut_to(name, depth) for name in found})
            depth -= 1
        return _listing(found, "No files are there.")

    def search(self, pattern: str, path: str = ".", context: int = 0) -> str:
        """Find a Perl regular expression in a file, a folder or `*.py`, with `context` lines each side."""
        pattern = f"(*ANYCRLF){pattern}"  # So that `$` also fits at the end of a line from Windows.
        options = "-I", "--line-number", f"--context={max(context, 0)}", "--perl-regexp", "-e", pattern
        found = self._git("grep", "--null", *options, *self._not_ignored("--untracked", path), ok=(0, 1))
        lines = found.decode(errors="replace").replace("\0", ":").split("\n")[:-1]
        return _listing(lines, "No line matches.")

    def read_file(self, path: str, start: int = 1, lines: int = 400) -> str:
        """Read a text file from line `start`. Each line comes after its number and a tab."""
        every = self._text(path).replace("\r\n", "\n").removesuffix("\n").split("\n")
        start = max(start, 1)
        wanted = enumerate(every[start - 1 :][: max(lines, 1)], start)
        page = [f"{number}\t{shorten(line, _LONGEST_PAGE // 10)}" for number, line in wanted]
        sizes = accumulate(map(len, page))
        page = [line for line, size in zip(page, sizes, strict=True) if size <= _LONGEST_PAGE]
        if not page or start + len(page) <= len(every):
            page.append(f"[The file has {len(every)} lines.]")
        return "\n".join(page)

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the text `old` with `new`. `old` must occur exactly once. Leave out the line numbers."""
        text = self._text(path)
        # The model reads every line ending as a newline.
        pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old)))
        found = list(islice(re.finditer(pattern, text), _MOST_PLACES + 1))
        if not old or not found:
            raise ValueError("`old` is not in the file. Copy it exactly, with its indentation.")
        lines = [text.count("\n", 0, each.start()) + 1 for each in found]
        if len(found) > 1:
            count = len(found) if len(found) <= _MOST_PLACES else f"over {_MOST_PLACES}"
            places = ", ".join(map(str, lines[:_MOST_PLACES]))
            raise ValueError(f"`old` occurs {count} times, at lines {places}. Include more lines around it.")
        start, end = found[0].span()
        replacement = with_line_endings(new, found[0][0] if "\n" in old else text)
        self._inside(path).write_bytes((text[:start] + replacement + text[end:]).encode())
        return "Edited. It now reads:\n" + self.read_file(path, lines[0] - 1, min(new.count("\n") + 3, 20))

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace the whole of one. To change a part of a file, use edit_file."""
        file = self._inside(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        new = File(self._bytes(path)).with_text(content) if file.exists() else File(content.encode())
        file.write_bytes(new.content)
        return f"Wrote {path}."

    def _inside(self, path: str) -> Path:
        resolved = (self._folder / path).resolve()
        if not resolved.is_relative_to(self._folder):
            raise ValueError(f"{path} leads outside the project. Give a path from its top folder.")
        return resolved

    def _not_ignored(self, option: str, path: str) -> tuple[str, ...]:
        inside = os.path.relpath(self._inside(path), self._folder)
        return option, "--exclude-standard", "--", f"./{inside}", ":!*.pyc", ":!*_cache/*"

    def _bytes(self, path: str) -> bytes:
        if not (file := self._inside(path)).is_file():
            raise ValueError(f"There is no file {path}. Use list_files to see what is there.")
        if file.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"{path} is larger than {_LARGEST_FILE:,} bytes.")
        return file.read_bytes()

    def _text(self, path: str) -> str:
        try:
            return self._bytes(path).decode()
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Use run_command to read or change it.") from None


def _cut_to(name: str, depth: int) -> str:
    parts = name.split("/")
    return "/".join(parts[:depth]) + "/" if len(parts) > depth else name


def _listing(results: list[str], if_none: str) -> str:
    shown = [encodable(line[:_LONGEST_RESULT]) for line in results[:_MOST_RESULTS]]
    if len(results) > _MOST_RESULTS:
        shown.append(f"[{len(results) - _MOST_RESULTS:,} more. Ask for less.]")
    return "\n".join(shown) or if_none
