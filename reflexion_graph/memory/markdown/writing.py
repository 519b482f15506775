"""Writing rules as a Markdown list, in a section that we share with other people's lines."""

import io
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown import syntax
from reflexion_graph.memory.markdown.reading import read
from reflexion_graph.memory.markdown.syntax import END, LARGEST_FILE, START
from reflexion_graph.runtime.files import replace_file

_BOM = "\ufeff"
_HEADING = "## Learned rules"
_NEWLINE = re.compile(r"\r\n?|\n")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ITEM = re.compile(r"^- .*\n(?:\n*  .*\n)*", re.MULTILINE)
_OUR_LIST = re.compile(rf"\A(?:\n*{_HEADING}\n+)?((?:{_ITEM.pattern})*)\n*", re.MULTILINE)


def as_item(text: str, settings: Mapping[str, Any]) -> str:
    """A list item that reads back as this rule, and that cannot hide or end the section."""
    text = _CONTROL.sub(" ", text.replace("\r\n", "\n")).strip()
    comment = f" {syntax.settings_comment(settings)}" if settings else ""
    first, *others = syntax.escaped(text).split("\n")
    one_line = " ".join(syntax.escaped(text).split())
    for item in (
        f"- {first}{comment}\n" + textwrap.indent("".join(f"{line}\n" for line in others), "  "),
        f"- {one_line}{comment}\n",
    ):
        if _ITEM.fullmatch(item) and (_text_of(item) or "").split() == text.split():
            return item
    return "- " + re.sub(r"\A\d*", r"\g<0>\\", one_line) + f"{comment}\n"


class Section:
    """The lines between our two markers in a file. Every byte outside them stays as it is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved = _utf8(path) if path.is_file() else ""
        found = _NEWLINE.search(self._saved)
        self._newline = found[0] if found else "\n"
        document = self._saved if _markers(self._saved) else _with_section(self._saved, self._newline)
        start, end = _bounds(document)
        lines = io.StringIO(document, newline="").readlines()
        self._before = "".join(lines[: start + 1])
        self._body = _NEWLINE.sub("\n", "".join(lines[start + 1 : end]))
        self._after = "".join(lines[end:])
        self.items = {item: text for item in _ITEM.findall(self._body) if (text := _text_of(item))}
        """Each item that is one rule and nothing more, with the rule's text."""

    def other_texts(self) -> set[str]:
        """The rules that the file holds in other ways than as these items."""
        try:
            entries, _ = read(self._before.removeprefix(_BOM) + self._body + self._after)
        except FormatError:
            return set()
        return {entry.text for entry in entries} - set(self.items.values())

    def write(self, changed: Mapping[str, str], new: list[str]) -> None:
        """Replace the `changed` items where they stand, and add the `new` ones to our list."""
        body = _ITEM.sub(lambda item: changed.get(item[0], item[0]), self._body)
        our_list = _OUR_LIST.match(body)
        assert our_list  # It matches the empty string.
        items = sorted([*_ITEM.findall(our_list[1]), *new], key=lambda item: '"pinned": true' not in item)
        heading_and_list = f"{_HEADING}\n\n{''.join(items)}\n" if items else ""
        body = (heading_and_list + body[our_list.end() :]).replace("\n", self._newline)
        document = self._before + body + self._after
        if document != self._saved:
            replace_file(self._path, [document])


def _text_of(item: str) -> str | None:
    with suppress(FormatError):
        entries, skipped = read(item)
        if len(entries) == 1 and not skipped:
            return entries[0].text
    return None


def _with_section(document: str, newline: str) -> str:
    gap = newline if document.endswith(newline) else newline * 2
    return f"{document}{gap if document else ''}{START}{newline}{END}{newline}"


def _bounds(document: str) -> list[int]:
    markers = _markers(document)
    if not markers:
        raise FormatError("The file ends inside a code block or a comment. Close it, and export again.")
    if list(markers.values()) != [START, END]:
        places = ", ".join(str(line + 1) for line in markers)
        raise FormatError(
            f"The file must hold {START} once and then {END} once. Mend the markers (line {places})."
        )
    return list(markers)


def _markers(document: str) -> dict[int, str]:
    """By their lines, from 0."""
    tokens = syntax.PARSER.parse(document.removeprefix(_BOM))
    return {token.map[0]: marker for token in tokens if token.map and (marker := syntax.marker(token))}


def _utf8(path: Path) -> str:
    """A guess at another encoding would do for reading, but could change the bytes that we write back."""
    if path.stat().st_size > LARGEST_FILE:
        raise FormatError(f"A Markdown file may hold at most {LARGEST_FILE // 10**6} MB.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(f"Line {line} of {path} is not UTF-8. Save the file in that encoding.") from None
