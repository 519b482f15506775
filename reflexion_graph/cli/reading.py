"""Reading a task or its tests from a file."""

from typing import BinaryIO

from reflexion_graph.cli.terminal import CouldNotRun
from reflexion_graph.core import limits
from reflexion_graph.runtime.decoding import decoded

_LARGEST_FILE = 4 * limits.TASK + 3
"""Four bytes a character, and a byte order mark."""


def read_input(file: BinaryIO, name: str) -> str:
    content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE or len(text := decoded(content, name)) > limits.TASK:
        raise CouldNotRun(f"{name} is longer than the limit of {limits.TASK:,} characters.")
    return text.replace("\r\n", "\n")
