"""Rules as a Markdown list, for `AGENTS.md` or a system prompt."""

import os
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.records import MAX_TEXT
from reflexion_graph.runtime.files import replace_file

START = "<!-- reflexion:rules:start -->"
END = "<!-- reflexion:rules:end -->"
LARGEST_FILE = 2_000_000

_HEADING = "## Learned rules"
_BOM = "\ufeff"
_PARSER = MarkdownIt("commonmark").disable("inline")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\r?\n\w[\w-]*:.*?\n---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_PASTED_BULLET = re.compile(r"^( *)\u2022[ \t]*", re.MULTILINE)
_CHECKBOX = re.compile(r"\[[ xX]\] ")
_FIRST_ESCAPE = re.compile(rf"\A(\d*)\\(?=[{re.escape(string.punctuation)}])")


def as_list(rules: Iterable[str]) -> str:
    """One line per rule."""
    return "".join(f"- {_escaped(rule)}\n" for rule in rules)


def read_list(file: str | os.PathLike[str] | IO[bytes]) -> list[str]:
    """The text of each list item. An item includes the items that are nested in it."""
    # A list that was pasted from a word processor has these, and Markdown would see no item there.
    text = _PASTED_BULLET.sub(r"\1- ", _decoded(file).removeprefix(_BOM).replace("\u00a0", " "))
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    blocks = SyntaxTreeNode(_PARSER.parse(text)).children
    items = [item for block in blocks if block.type.endswith("_list") for item in block.children]
    found = [(item.map[0] + 1, rule) for item in items if item.map and (rule := _item_text(item))]
    if not found:
        raise FormatError('There is no Markdown list in this file. Start each rule\'s line with "- ".')
    for line, rule in found:
        if len(rule) > MAX_TEXT:
            raise FormatError(f"Line {line} starts an item of more than {MAX_TEXT:,} characters.")
    return [rule for _, rule in found]


def write_section(path: Path, rules: Iterable[str]) -> None:
    """Put the rules between our two markers in `path`, or at its end. Every other byte stays as it is."""
    old = _decoded(path) if path.is_file() else ""
    new = _BOM * old.startswith(_BOM) + _with_section(old.removeprefix(_BOM), as_list(rules))
    if new != old:
        replace_file(path, [new])


def _with_section(document: str, items: str) -> str:
    lines = _LINE.findall(document)
    newline = found[0] if (found := re.search(r"\r\n?|\n", document)) else "\n"
    body = (f"{_HEADING}\n\n{items}\n" if items else "").replace("\n", newline)
    match _markers(document):
        case [(start, first), (end, second)] if (first, second) == (START, END):
            return "".join([*lines[: start + 1], body, *lines[end:]])
        case []:
            gap = newline * (1 if document.endswith(newline) else 2) if document else ""
            extended = f"{document}{gap}{START}{newline}{body}{END}{newline}"
            if not _markers(extended):
                raise FormatError(
                    "The file ends inside a code block or a comment. Close it, and export again."
                )
            return extended
        case markers:
            places = ", ".join(str(line + 1) for line, _ in markers)
            raise FormatError(
                f"The file must hold {START} once and then {END} once. Mend the markers (line {places})."
            )


def _markers(document: str) -> list[tuple[int, str]]:
    """A marker that is only quoted, as in a code block, does not count."""
    return [
        (token.map[0], token.content.strip())
        for token in _PARSER.parse(document)
        if token.type == "html_block" and token.map and token.content.strip() in (START, END)
    ]


def _decoded(file: str | os.PathLike[str] | IO[bytes]) -> str:
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as opened:
            return _decoded(opened)
    content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise FormatError(f"A Markdown file may hold at most {LARGEST_FILE // 10**6} MB.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FormatError(f"Line {line} is not UTF-8. Save the file in that encoding.") from None


def _escaped(rule: str) -> str:
    """One line that opens no block and no comment, so that it cannot hide or end the section."""
    line = re.sub(r"<(\\*)!--", r"<\\\1!--", _SPACE_OR_CONTROL.sub(" ", rule).strip())
    inside = [token.type for token in _PARSER.parse(f"- {line}")[2:-2]]
    if inside == ["paragraph_open", "inline", "paragraph_close"] and not (
        _FIRST_ESCAPE.match(line) or _CHECKBOX.match(line)
    ):
        return line
    return re.sub(r"\A\d*", r"\g<0>\\", line)


def _item_text(item: SyntaxTreeNode) -> str:
    text = ""
    for node in item.walk():
        if part := " ".join(node.content.split()) if node.token else "":
            part = _unescaped(part[box.end() :] if (box := _CHECKBOX.match(part)) else part)
            text += part if not text else f" {part}" if text[-1] in ".:;,!?" else f"; {part}"
    return text


def _unescaped(text: str) -> str:
    return re.sub(r"<\\(\\*)!--", r"<\1!--", _FIRST_ESCAPE.sub(r"\1", text))
