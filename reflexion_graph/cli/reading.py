"""Reading a task, or its tests, as the command line names them."""

import os
import re
import sys
from pathlib import Path
from typing import BinaryIO

from reflexion_graph.core import limits
from reflexion_graph.runtime.decoding import decoded

_FILE_NAME = re.compile(r"\S+\.(?:txt|md|rst|py|rs|js|cpp|java|go)")
_LARGEST_FILE = 4 * limits.TASK + 3
"""Four bytes a character, and a byte order mark."""


def read_task(task: str | None) -> str:
    """The text of a TASK argument, which is text, a file, or `-` for stdin."""
    if task == "-" or (task is None and not sys.stdin.isatty()):
        task = _read(sys.stdin.buffer, "The input")
    elif task and os.path.exists(task) and not os.path.isdir(task):  # noqa: PTH110, PTH112  (Path raises on long text.)
        task = read_file(Path(task))
    elif task and _FILE_NAME.fullmatch(task):
        raise ValueError(f"There is no file {task}.")
    if not (task and task.strip()):
        raise ValueError("The task is empty. Give it as text, as a file, or on stdin.")
    return task


def read_file(path: Path) -> str:
    with path.open("rb") as file:
        return _read(file, str(path))


def _read(file: BinaryIO, name: str) -> str:
    content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE or len(text := decoded(content, name)) > limits.TASK:
        raise ValueError(f"{name} is longer than the limit of {limits.TASK:,} characters.")
    return text.replace("\r\n", "\n")
