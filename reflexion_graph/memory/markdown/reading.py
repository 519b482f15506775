"""Reading a handbook as rules that each make sense alone."""

import re
import textwrap
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown import syntax
from reflexion_graph.memory.records import MAX_TEXT

_LONGEST_LEAD_IN = 200
"""A longer one is not repeated for each item. It makes one rule with its list."""
_LONGEST_LIST = MAX_TEXT * 0.9
"""A longer one cannot be one rule, with its headings."""
_BOLD_LINE_LEVEL = 7
_DEEPEST = 20
"""The parser drops what is nested deeper."""

_PARTED = ("bullet_list", "ordered_list", "table")
_CODE = ("fence", "code_block")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:#[^\n]*\n)*\w[\w-]*:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)
"""The parser's plugin for this also swallows a first item such as "- `--force` is banned"."""
_PASTED_BULLET = re.compile(r"^( *)[\u2022\u25aa\u25cf\u25e6\u00b7\uf0b7][ \t]*", re.MULTILINE)
_CHECKBOX = re.compile(r"\A\[[ xX]\] ")
_BOLD_LINE = re.compile(r"(\*\*|__)([^*_\n]*[^*_\n:])\1")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f][\"'\u201d)*_]*$")
_HIDDEN = re.compile(
    r"(?P<code>(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))"
    r"| ?(?:(?P<comment><!--.*?(?:-->|\Z))|~~(?=\S).+?~~|<(?P<tag>del|s|strike)>.*?</(?P=tag)>)",
    re.DOTALL,
)
_NO_WORDS = re.compile(r"(?:\s|</\w+>|<(?:img|br|hr)\b[^<>]*>|!\[[^\]]*\]\([^)]*\)|\[[^\]]*\]\(#[^)]*\))+")
"""Pictures, closing tags, and the links of a table of contents."""
_POINTS_AHEAD = re.compile(r"\b(?:following|below|these)\b[^.]*\.$", re.IGNORECASE)
_NEEDS_EVERY_ITEM = re.compile(r"\b(?:only|all|both|either|one of|in (?:this )?order)\b", re.IGNORECASE)
_CONTINUES = re.compile(r"(?:,|\band|\bor)$")
_NAMES_THE_FILE = re.compile(r"\b(?:handbook|playbook|manual)$|\.md$", re.IGNORECASE)
_NAMES_NOTHING = re.compile(
    r"(?:(?:general|house|my|our|learned) ?)?(?:rules|notes|guidelines|instructions|overview)?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    """A rule as a file has it."""

    line: int
    text: str
    settings: dict[str, Any] = field(default_factory=dict)
    """Those of `pinned`, `tools`, `forbid`, `starts` and `expires` that it sets."""
    exported: bool = False
    """Whether an export may have written it: it is in our section, or the file is one plain list."""


@dataclass(frozen=True)
class Skipped:
    """A part of a file that was not imported."""

    line: int
    text: str
    reason: str


def read(document: str) -> tuple[list[Entry], list[Skipped]]:
    """The rules of a Markdown document, and all else that it says."""
    reader = _Reader(document)
    while reader.blocks:
        reader.read_block()
    reader.close_headings()
    return reader.entries, sorted(reader.skipped, key=lambda part: part.line)


class _Reader:
    def __init__(self, document: str) -> None:
        self.entries: list[Entry] = []
        self.skipped: list[Skipped] = []
        document = re.sub(r"\r\n?", "\n", document)
        # A list that was pasted from a word processor has these, and Markdown would see no item there.
        document = _PASTED_BULLET.sub(r"\1- ", document.replace("\u00a0", " "))
        if front := _FRONT_MATTER.match(document):
            self.skipped.append(Skipped(1, front[0], "front matter"))
            document = "\n" * front[0].count("\n") + document[front.end() :]
        tokens = syntax.PARSER.parse(document)
        if deep := next((token for token in tokens if token.level >= _DEEPEST - 1 and token.map), None):
            raise FormatError(f"Line {_line(deep)} is nested too deeply.")
        self.blocks = deque(Node(tokens).children)
        self._lines = document.split("\n")
        self._headings: dict[int, str] = {}
        self._unused_headings: dict[int, Node] = {}
        self._outside_section: dict[int, str] = {}
        self._settings: dict[str, Any] = {}
        self._in_export = [block.type for block in self.blocks] == ["bullet_list"]

    def read_block(self, lead_in: str = "") -> None:
        block = self.blocks.popleft()
        if _is_marker(block):
            self._in_export = block.content.strip() == syntax.START
            # Exported rules carry their own headings.
            self._headings, self._outside_section = self._outside_section, self._headings
        elif level := self._level(block):
            self._read_heading(block, level)
        elif block.type in _PARTED:
            self._read_parts(block, lead_in)
        elif block.type != "hr":
            self._read_prose(block)

    def _level(self, block: Node) -> int | None:
        if block.type == "heading":
            return int(block.tag[1])
        bold = _BOLD_LINE.fullmatch(block.children[0].content) if block.type == "paragraph" else None
        if bold and not _SENTENCE_END.search(bold[2]) and not _NEEDS_EVERY_ITEM.search(bold[2]):
            return _BOLD_LINE_LEVEL
        return None

    def _read_heading(self, block: Node, level: int) -> None:
        text = _BOLD_LINE.sub(r"\2", self._text(block))
        self._headings = {above: name for above, name in self._headings.items() if above < level}
        self.close_headings(level)
        if not text and block.children[0].content:
            while self._next_is_under(level):
                self._skip(self.blocks.popleft(), "under a heading that is struck out")
        elif not self._next_is_under(level) and (level == _BOLD_LINE_LEVEL or _SENTENCE_END.search(text)):
            self._add(block, text)
        elif not _NAMES_NOTHING.fullmatch(text) and not (level == 1 and _NAMES_THE_FILE.search(text)):
            self._headings[level] = text.rstrip(":")
            self._unused_headings[level] = block

    def close_headings(self, level: int = 1) -> None:
        for closed in [each for each in self._unused_headings if each >= level]:
            self._skip(self._unused_headings.pop(closed), "no rule is under it")

    def _next_is_under(self, level: int) -> bool:
        return bool(self.blocks) and (self._level(self.blocks[0]) or level + 1) > level

    def _read_prose(self, block: Node) -> None:
        text = self._text(block)
        if not text:
            if self._source(block).rstrip("~*_").endswith(":") and self._next_is(*_PARTED, *_CODE):
                self._skip(self.blocks.popleft(), "under a lead-in that is struck out")
            return
        while text.endswith(":") and self._next_is("paragraph", "blockquote"):
            text = f"{text} {self._text(self.blocks.popleft())}".strip()
        text = self._with_code(text)
        if self._next_is(*_PARTED) and _leads_in(text):
            count = len(self.entries)
            # A comment, or another kind of bullet, ends Markdown's list but not the author's.
            while self._next_is(*_PARTED) or self._next_is_comment():
                self.read_block(lead_in=text)
            if len(self.entries) == count:
                self.skipped.append(Skipped(_line(block), text, "no rule is under it"))
        elif block.type == "paragraph" and _is_plain_list(block):
            for offset, line in enumerate(text.splitlines()):
                self._add(block, line, offset)
        else:
            self._add(block, text)

    def _read_parts(self, block: Node, lead_in: str) -> None:
        """A list or a table: one rule for each item or row, unless they only make sense together."""
        fits = len(lead_in + self._source(block)) < _LONGEST_LIST
        if fits and block.type == "ordered_list":
            self._add(block, _joined(lead_in, self._steps(block)))
        elif fits and lead_in and _belong_together(lead_in, list(map(self._source, block.children))):
            self._add(block, _joined(lead_in, self._with_code(self._text(block))))
        else:
            for part in _rows(block) if block.type == "table" else block.children:
                text = self._text(part)
                if text and part.info:
                    text = f"{part.info}. {text}"
                if text.endswith(":") and not part.next_sibling and self._next_is(*_PARTED):
                    text += "\n" + self._text(self.blocks.popleft())
                self._add(part, _joined(lead_in, text if part.next_sibling else self._with_code(text)))

    def _steps(self, block: Node) -> str:
        """What is not indented under its step ends Markdown's list, but not the steps."""
        steps = self._with_code(self._text(block))
        while count := self._blocks_to_next_step(room=_LONGEST_LIST - len(steps)):
            texts = [self._text(self.blocks.popleft()) for _ in range(count)]
            steps = self._with_code("\n".join(filter(None, [steps, *texts])))
        return steps

    def _blocks_to_next_step(self, room: float) -> int:
        for count, block in enumerate(self.blocks, 1):
            room -= len(self._source(block))
            if room < 0 or block.type in ("heading", "hr") or _is_marker(block):
                break
            if block.type == "ordered_list":
                return count if int(block.attrs.get("start", 1)) > 1 else 0
        return 0

    def _with_code(self, text: str) -> str:
        """`text`, with the code blocks that come right after it."""
        while text and self._next_is(*_CODE):
            text += "\n" + self._text(self.blocks.popleft())
        return text

    def _next_is_comment(self) -> bool:
        if not self._next_is("html_block") or _is_marker(self.blocks[0]):
            return False
        return self.blocks[0].content.startswith("<!--")

    def _next_is(self, *types: str) -> bool:
        return bool(self.blocks) and self.blocks[0].type in types and not self._level(self.blocks[0])

    def _add(self, node: Node, text: str, offset: int = 0) -> None:
        settings, self._settings = self._settings, {}
        if _NO_WORDS.fullmatch(text):
            self._skip(node, "only a picture, a tag or a link within the file")
        elif text:
            text = _joined(" > ".join(self._headings.values()), syntax.unescaped(text))
            if len(text) > MAX_TEXT:
                raise FormatError(
                    f"Line {_line(node)} starts a rule of more than {MAX_TEXT:,} characters. "
                    "Split it with headings or bullets."
                )
            self._unused_headings.clear()
            self.entries.append(Entry(_line(node) + offset, text, settings, self._in_export))

    def _skip(self, node: Node, reason: str) -> None:
        self.skipped.append(Skipped(_line(node), self._source(node), reason))

    def _source(self, node: Node) -> str:
        first, end = node.map or (0, 0)
        return "\n".join(self._lines[first:end]).strip()

    def _text(self, node: Node) -> str:
        """A block as plain Markdown, without its comments and what is struck out."""
        match node.type:
            case "inline" | "html_block":
                return self._visible(node)
            case "fence" | "code_block":
                fence = node.markup or "```"
                return f"{fence}{node.info}\n{node.content.rstrip()}\n{fence}"
            case "bullet_list" | "ordered_list" | "table":
                parts = _rows(node) if node.type == "table" else node.children
                texts = [text for part in parts if (text := self._text(part))]
                start = int(node.attrs.get("start", 1))
                if node.type == "ordered_list":
                    return "\n".join(_hanging(f"{n}. ", text) for n, text in enumerate(texts, start))
                return "\n".join(_hanging("- ", text) for text in texts)
            case "tr":
                return self._row(node)
            case "list_item":
                return self._item(node)
        return "\n".join(filter(None, map(self._text, node.children)))

    def _item(self, item: Node) -> str:
        texts = [self._text(child) for child in item.children]
        if len(texts) > 1 and not texts[0] and item.children[0].type == "paragraph":
            self._skip(item, "under an item that is struck out")
            return ""
        return _CHECKBOX.sub("", "\n".join(filter(None, texts)))

    def _row(self, row: Node) -> str:
        header = row.parent.parent.children[0].children[0]  # type: ignore[union-attr]
        if row is header or len(re.split(r"(?<!\\)\|", self._source(row).strip("|"))) > len(header.children):
            # The parser drops the cells that have no column.
            return self._source(row)
        names = [cell.children[0].content for cell in header.children]
        cells = [self._text(cell) for cell in row.children]
        if not cells[0] and row.children[0].children[0].content:
            self._skip(row, "a row whose first cell is struck out")
            return ""
        named = [f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell]
        return "; ".join(named)

    def _visible(self, node: Node) -> str:
        def shown(found: re.Match[str]) -> str:
            if found["code"]:
                return found[0]
            line = _line(node) + node.content.count("\n", 0, found.start())
            if comment := syntax.SETTINGS.fullmatch(found["comment"] or ""):
                try:
                    self._settings |= syntax.read_settings(comment[1])
                except ValueError as error:
                    raise FormatError(f"Line {line} has bad settings: {error}.") from None
            else:
                self.skipped.append(
                    Skipped(line, found[0].strip(), "a comment" if found["comment"] else "struck out")
                )
            return ""

        text = _HIDDEN.sub(shown, node.content).strip()
        return _unwrapped(text)


def _unwrapped(text: str) -> str:
    """A line that starts with a capital, a number or a bullet may stand alone. Any other was only wrapped."""
    joined = ""
    for line in map(str.strip, text.split("\n")):
        stands_alone = line[:1].isupper() or re.match(r"\d+\. |- ", line)
        joined += f"\n{line}" if stands_alone else f" {line}"
    return joined.strip()


def _line(node: Any) -> int:
    return int(node.map[0]) + 1 if node.map else _line(node.parent)


def _is_marker(block: Node) -> bool:
    return block.type == "html_block" and block.content.strip() in (syntax.START, syntax.END)


def _rows(table: Node) -> list[Node]:
    """The rows under the header, or the header if that is all."""
    return table.children[-1].children


def _leads_in(text: str) -> bool:
    if re.search(r"(?:```|</\w+>|://\S*[^\s:])$", text) or _NO_WORDS.fullmatch(text):
        return False
    return not _SENTENCE_END.search(text) or bool(_POINTS_AHEAD.search(text))


def _belong_together(lead_in: str, items: Sequence[str]) -> bool:
    """Apart, "We accept only: Visa" and "We accept only: cash" would both be false."""
    return (
        len(lead_in) > _LONGEST_LEAD_IN
        or bool(_NEEDS_EVERY_ITEM.search(lead_in))
        or any(map(_CONTINUES.search, items))
        or all(len(item.split()) <= 3 and not _SENTENCE_END.search(item) for item in items)
    )


def _is_plain_list(paragraph: Node) -> bool:
    """Whether a whole file is one sentence to a line, with no Markdown."""
    lines = paragraph.children[0].content.splitlines()
    is_alone = not paragraph.previous_sibling and not paragraph.next_sibling
    return is_alone and all(_SENTENCE_END.search(line.strip()) for line in lines)


def _joined(context: str, text: str) -> str:
    if not context or not text:
        return text
    if context[-1] not in ":.!?\uff1a\u3002" and not context.endswith(":**"):
        context += ":"
    starts_a_block = re.match(r"- |\d+\. |```|~~~", text)
    return f"{context}\n{text}" if starts_a_block else f"{context} {text}"


def _hanging(marker: str, text: str) -> str:
    return marker + textwrap.indent(text, " " * len(marker)).lstrip()
