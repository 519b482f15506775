"""Reading a handbook as rules that each make sense alone."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown import syntax
from reflexion_graph.memory.markdown.blocks import HIDDEN, Blocks, Skipped, line_of, parts_of
from reflexion_graph.memory.records import MAX_TEXT

_LONGEST_LEAD_IN = 200
"""A longer one is not repeated for each item. It makes one rule with its list."""
_LONGEST_LIST = MAX_TEXT * 0.9
"""A longer one cannot be one rule, with its headings."""
_NARROWEST_PAGE = 60
"""A shorter line was not wrapped for lack of room."""
_BOLD_LINE_LEVEL = 7
_DEEPEST = 20
"""The parser drops what is nested deeper."""

_PARTED = ("bullet_list", "ordered_list", "table")
_CODE = ("fence", "code_block")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:#[^\n]*\n)*\w[\w-]*:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)
"""The parser's plugin for this also swallows a first item such as "- `--force` is banned"."""
_PASTED_BULLET = re.compile(r"^( *)[\u2022\u25aa\u25cf\u25e6\u00b7\uf0b7][ \t]*", re.MULTILINE)
_BOLD_LINE = re.compile(r"(\*\*|__)([^*_\n]*[^*_\n:])\1")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f][\"'\u201d)*_]*$")
_NO_WORDS = re.compile(r"(?:\s|</\w+>|<(?:img|br|hr)\b[^<>]*>|!\[[^\]]*\]\([^)]*\)|\[[^\]]*\]\(#[^)]*\))+")
"""Pictures, closing tags, and the links of a table of contents."""
_POINTS_AHEAD = re.compile(r"\b(?:following|below|these)\b[^.]*\.$", re.IGNORECASE)
_NEEDS_EVERY_ITEM = re.compile(r"\b(?:only|all|both|either|one of|in (?:this )?order)\b", re.IGNORECASE)
_CONTINUES = re.compile(r"(?:,|\band|\bor)$")
_RUNS_ON = re.compile(r"(?:[,;:\uff0c\uff1a][*_]*|\b(?:an?|the|and|or|of|to|in|if|unless))$")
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
    settings: dict[str, Any]
    """Those of `pinned`, `tools`, `forbid`, `starts` and `expires` that it sets."""
    exported: bool
    """Whether an export may have written it: it is in our section, or the file is one plain list."""


def read(document: str) -> tuple[list[Entry], list[Skipped]]:
    """The rules of a Markdown document, and all else that it says."""
    document = re.sub(r"\r\n?", "\n", document)
    # A list that was pasted from a word processor has these, and Markdown would see no item there.
    document = _PASTED_BULLET.sub(r"\1- ", document.replace("\u00a0", " "))
    skipped = []
    if front := _FRONT_MATTER.match(document):
        skipped.append(Skipped(1, front[0], "front matter"))
        document = "\n" * front[0].count("\n") + document[front.end() :]
    tokens = syntax.PARSER.parse(document)
    is_plain = len(tokens) == 3 and tokens[0].type == "paragraph_open" and _is_plain_list(tokens[1].content)
    if is_plain:
        document = re.sub(r"(?m)^[ \t]*(?=\S)", "- ", document)
        tokens = syntax.PARSER.parse(document)
    if deep := next((token for token in tokens if token.level >= _DEEPEST - 1 and token.map), None):
        raise FormatError(f"Line {line_of(deep)} is nested too deeply.")

    # Our section is read apart, since exported rules carry their own headings.
    typed = _Reader(document, exported=False)
    exported = _Reader(document, exported=True)
    nodes = Node(tokens).children
    reader = exported if [node.type for node in nodes] == ["bullet_list"] and not is_plain else typed
    for node in nodes:
        reader.unread.append(node)
        if node.token and (marker := syntax.marker(node.token)):
            node.token.type = "hr"  # Like a line across the page, it ends what came before it.
            reader = exported if marker == syntax.START else typed
    entries = sorted([*typed.read(), *exported.read()], key=lambda entry: entry.line)
    skipped += [*typed.blocks.skipped, *exported.blocks.skipped]
    return entries, sorted(skipped, key=lambda part: part.line)


class _Reader:
    """Decides which blocks make one rule, and which headings and lead-in it needs."""

    def __init__(self, document: str, *, exported: bool) -> None:
        self.unread = deque[Node]()
        self.blocks = Blocks(document)
        self._exported = exported
        self._entries: list[Entry] = []
        self._headings: list[str] = []

    def read(self, level: int = 0) -> list[Entry]:
        """Read up to the next heading of this level or above, and return the rules found there."""
        count = len(self._entries)
        while self._next_is_under(level):
            self._read_block()
        return self._entries[count:]

    def _read_block(self, lead_in: str = "") -> None:
        block = self.unread.popleft()
        if level := _level(block):
            self._read_heading(block, level)
        elif block.type in _PARTED:
            self._read_parts(block, lead_in)
        elif block.type != "hr":
            self._read_prose(block)

    def _read_heading(self, block: Node, level: int) -> None:
        text = _BOLD_LINE.sub(r"\2", self.blocks.text(block))
        if not text and block.children[0].content:
            while self._next_is_under(level):
                self.blocks.skip(self.unread.popleft(), "under a heading that is struck out")
        elif not self._next_is_under(level) and (level == _BOLD_LINE_LEVEL or _SENTENCE_END.search(text)):
            self._add(block, text)
        elif not _NAMES_NOTHING.fullmatch(text) and not (level == 1 and _NAMES_THE_FILE.search(text)):
            self._headings.append(text.rstrip(":"))
            if not self.read(level):
                self.blocks.skip(block, "no rule is under it")
            self._headings.pop()

    def _read_prose(self, block: Node) -> None:
        text = self.blocks.text(block)
        if not text:
            if self.blocks.source(block).rstrip("~*_").endswith(":") and self._next_is(*_PARTED, *_CODE):
                self.blocks.skip(self.unread.popleft(), "under a lead-in that is struck out")
            return
        while text.endswith(":") and self._next_is("paragraph", "blockquote"):
            text = f"{text} {self._take()}".strip()
        text = self._with_code(text)
        if self._next_is(*_PARTED) and _leads_in(text):
            count = len(self._entries)
            # A comment, or another kind of bullet, ends Markdown's list but not the author's.
            while self._next_is(*_PARTED) or self._next_is_comment():
                self._read_block(lead_in=text)
            if len(self._entries) == count:
                self.blocks.skipped.append(Skipped(line_of(block), text, "no rule is under it"))
        else:
            self._add(block, text)

    def _read_parts(self, block: Node, lead_in: str) -> None:
        """A list or a table: one rule for each item or row, unless they only make sense together."""
        fits = len(lead_in + self.blocks.source(block)) < _LONGEST_LIST
        if fits and block.type == "ordered_list":
            self._add(block, _joined(lead_in, self._steps(block)))
        elif fits and lead_in and _belong_together(lead_in, list(map(self.blocks.source, block.children))):
            self._add(block, _joined(lead_in, self._with_code(self.blocks.text(block))))
        else:
            parts = parts_of(block)
            for part in parts:
                text = self.blocks.text(part)
                if text and part.info:
                    text = f"{part.info}. {text}"
                if part is parts[-1] and text.endswith(":") and self._next_is(*_PARTED):
                    text += "\n" + self._take()
                self._add(part, _joined(lead_in, self._with_code(text) if part is parts[-1] else text))

    def _steps(self, block: Node) -> str:
        """What is not indented under its step ends Markdown's list, but not the steps."""
        steps = self._with_code(self.blocks.text(block))
        while count := self._blocks_to_next_step(room=_LONGEST_LIST - len(steps)):
            texts = [self._take() for _ in range(count)]
            steps = self._with_code("\n".join(filter(None, [steps, *texts])))
        return steps

    def _blocks_to_next_step(self, room: float) -> int:
        for count, block in enumerate(self.unread, 1):
            room -= len(self.blocks.source(block))
            if room < 0 or block.type in ("heading", "hr"):
                break
            if block.type == "ordered_list":
                return count if int(block.attrs.get("start", 1)) > 1 else 0
        return 0

    def _with_code(self, text: str) -> str:
        """`text`, with the code blocks that come right after it."""
        while text and self._next_is(*_CODE):
            text += "\n" + self._take()
        return text

    def _take(self) -> str:
        return self.blocks.text(self.unread.popleft())

    def _next_is(self, *types: str) -> bool:
        return bool(self.unread) and self.unread[0].type in types and not _level(self.unread[0])

    def _next_is_comment(self) -> bool:
        return self._next_is("html_block") and self.unread[0].content.startswith("<!--")

    def _next_is_under(self, level: int) -> bool:
        return bool(self.unread) and (_level(self.unread[0]) or level + 1) > level

    def _add(self, node: Node, text: str) -> None:
        settings, self.blocks.settings = self.blocks.settings, {}
        if _NO_WORDS.fullmatch(text):
            self.blocks.skip(node, "only a picture, a tag or a link within the file")
        elif text:
            text = _joined(" > ".join(self._headings), syntax.unescaped(text))
            if len(text) > MAX_TEXT:
                raise FormatError(
                    f"Line {line_of(node)} starts a rule of more than {MAX_TEXT:,} characters. "
                    "Split it with headings or bullets."
                )
            self._entries.append(Entry(line_of(node), text, settings, self._exported))


def _level(block: Node) -> int | None:
    """That of a heading. A bold line counts as one, below all others."""
    if block.type == "heading":
        return int(block.tag[1])
    bold = _BOLD_LINE.fullmatch(block.children[0].content) if block.type == "paragraph" else None
    if bold and not _SENTENCE_END.search(bold[2]) and not _NEEDS_EVERY_ITEM.search(bold[2]):
        return _BOLD_LINE_LEVEL
    return None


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


def _is_plain_list(paragraph: str) -> bool:
    """Whether a file of one paragraph has a rule to a line. In doubt it is one rule, and nothing is cut."""
    lines = [line.strip() for line in paragraph.split("\n")]
    if len(lines) == 1 or any("\n" in found[0] for found in HIDDEN.finditer(paragraph)):
        return False
    unfinished = [(line, after) for line, after in pairwise(lines) if not _SENTENCE_END.search(line)]
    for line, after in unfinished:
        if _RUNS_ON.search(line) or (after[:1].islower() and lines[0][:1].isupper()):
            return False
    full_lines = sum(len(line) >= _NARROWEST_PAGE for line, _ in unfinished)
    return full_lines < len(lines) - 1 or not _SENTENCE_END.search(lines[-1])


def _joined(context: str, text: str) -> str:
    if not context or not text:
        return text
    if context[-1] not in ":.!?\uff1a\u3002" and not context.endswith(":**"):
        context += ":"
    starts_a_block = re.match(r"- |\d+\. |```|~~~", text)
    return f"{context}\n{text}" if starts_a_block else f"{context} {text}"
