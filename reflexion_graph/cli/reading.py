"""Reading a task, or its tests, as the command line names them."""

import os
import re
import sys

from reflexion_graph.core import limits
from reflexion_graph.runtime.decoding import Source, file_name, read_text

_FILE_NAME = re.compile(r"\S+\.(?:txt|md|rst|py|rs|js|cpp|java|go)")
_LARGEST_FILE = 4 * limits.TASK + 3
"""Four bytes a character, and a byte order mark."""


def read_task(task: str | None) -> str:
    """The text of a TASK argument, which is text, a file, or `-` for stdin."""
    if task == "-" or (task is None and not sys.stdin.isatty()):
        task = read_input(sys.stdin.buffer)
    elif task and os.path.exists(task) and not os.path.isdir(task):  # noqa: PTH110, PTH112  (Path raises on long text.)
        task = read_input(task)
    elif task and _FILE_NAME.fullmatch(task):
        raise ValueError(f"There is no file {task}.")
    if not (task and task.strip()):
        raise ValueError("The task is empty. Give it as text, as a file, or on stdin.")
    return task


def read_input(source: Source) -> str:
    text = read_text(source, _LARGEST_FILE)
    if len(text) > limits.TASK:
        raise ValueError(f"{file_name(source)} is longer than the limit of {limits.TASK:,} characters.")
    return text.replace("\r\n", "\n")
