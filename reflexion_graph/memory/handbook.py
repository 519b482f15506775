"""Importing and exporting Markdown."""

import os
from pathlib import Path
from typing import IO, TYPE_CHECKING

from reflexion_graph.memory import markdown

if TYPE_CHECKING:
    from reflexion_graph.memory.playbook import Playbook


def export(memory: "Playbook", path: str | os.PathLike[str] | None) -> str:
    texts = [rule.text for rule in sorted(memory.rules(counts=False), key=lambda rule: not rule.pinned)]
    if path is not None:
        markdown.write_section(Path(path), texts)
    return markdown.as_list(texts)


def import_(memory: "Playbook", file: str | os.PathLike[str] | IO[bytes], batch: str | None) -> list[str]:
    texts = markdown.read_list(file)
    known = memory.worded(texts)
    return memory.add_all([{"text": text} for text in texts if text not in known], batch=batch)
