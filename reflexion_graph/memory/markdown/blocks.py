"""A block of Markdown as the text of a rule: without its comments, and without what is struck out."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node

from reflexion_graph.memory.markdown import syntax

_CHECKBOX = re.compile(r"\A\[[ xX]\] ")
HIDDEN = re.compile(
    r"(?P<code>(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))"
    r"| ?(?:(?P<comment><!--.*?(?:-->|\Z))|~~(?=\S).+?~~|<(?P<tag>del|s|strike)>.*?</(?P=tag)>)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Skipped:
    """A part of a file that was not imported."""

    line: int
    text: str
    reason: str


class Blocks:
    """Gives the text of a document's blocks, and keeps what it leaves out of them."""

    def __init__(self, document: str) -> None:
        self._lines = document.split("\n")
        self.skipped: list[Skipped] = []
        self.settings: dict[str, Any] = {}
        """From our own comments. They belong to the next rule."""

    def source(self, node: Node) -> str:
        first, end = node.map or (0, 0)
        return "\n".join(self._lines[first:end]).strip()

    def skip(self, node: Node, reason: str) -> None:
        self.skipped.append(Skipped(line_of(node), self.source(node), reason))

    def text(self, node: Node) -> str:
        match node.type:
            case "inline" | "html_block":
                return _unwrapped(HIDDEN.sub(lambda found: self._shown(found, node), node.content).strip())
            case "fence" | "code_block":
                fence = node.markup or "```"
                return f"{fence}{node.info}\n{node.content.rstrip()}\n{fence}"
            case "bullet_list" | "table":
                return "\n".join(_hanging("- ", text) for text in map(self.text, parts_of(node)) if text)
            case "ordered_list":
                steps = enumerate(
                    filter(None, map(self.text, node.children)), int(node.attrs.get("start", 1))
                )
                return "\n".join(_hanging(f"{number}. ", text) for number, text in steps)
            case "tr":
                return self._row(node)
            case "list_item":
                return self._item(node)
        return "\n".join(filter(None, map(self.text, node.children)))

    def _item(self, item: Node) -> str:
        texts = [self.text(child) for child in item.children]
        if len(texts) > 1 and not texts[0] and item.children[0].type == "paragraph":
            self.skip(item, "under an item that is struck out")
            return ""
        return _CHECKBOX.sub("", "\n".join(filter(None, texts)))

    def _row(self, row: Node) -> str:
        header = row.parent.parent.children[0].children[0]  # type: ignore[union-attr]
        if row is header or len(re.split(r"(?<!\\)\|", self.source(row).strip("|"))) > len(header.children):
            # The parser drops the cells that have no column.
            return self.source(row)
        names = [cell.children[0].content for cell in header.children]
        cells = [self.text(cell) for cell in row.children]
        if not cells[0] and row.children[0].children[0].content:
            self.skip(row, "a row whose first cell is struck out")
            return ""
        named = [f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell]
        return "; ".join(named)

    def _shown(self, found: re.Match[str], node: Node) -> str:
        if found["code"]:
            return found[0]
        line = line_of(node) + node.content.count("\n", 0, found.start())
        if comment := syntax.SETTINGS.fullmatch(found["comment"] or ""):
            self.settings |= syntax.read_settings(comment[1], line)
        else:
            reason = "a comment" if found["comment"] else "struck out"
            self.skipped.append(Skipped(line, found[0].strip(), reason))
        return ""


def line_of(node: Any) -> int:
    return int(node.map[0]) + 1 if node.map else line_of(node.parent)


def parts_of(node: Node) -> list[Node]:
    """A list's items, or a table's rows. The header is one only if it is all that there is."""
    return node.children[-1].children if node.type == "table" else node.children


def _unwrapped(text: str) -> str:
    """A line that starts with a capital, a number or a bullet may stand alone. Any other was only wrapped."""
    joined = ""
    for line in map(str.strip, text.split("\n")):
        stands_alone = line[:1].isupper() or re.match(r"\d+\. |- ", line)
        joined += f"\n{line}" if stands_alone else f" {line}"
    return joined.strip()


def _hanging(marker: str, text: str) -> str:
    return marker + textwrap.indent(text, " " * len(marker)).lstrip()
