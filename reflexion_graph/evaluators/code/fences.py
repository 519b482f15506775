"""Finding the fenced blocks of a reply, including those that Markdown itself would refuse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reflexion_graph.core.text import without_thinking
from reflexion_graph.evaluators.code.syntax import SYNTAXES, masked

# Models open a fence after a list marker or a sentence as readily as on a line of its own.
_OPENING = re.compile(
    r"(?P<before>[ \t>]*+|(?!\s*(?://|# |\* |/\*))[^`]++(?=`++[\w+#-]*+\s*+$))"
    r"(?P<fence>`{3,}+|~{3,}+)[\s{.]*+(?P<tag>[\w+#-]*+)[^`]*"
)
_ONE_LINE = re.compile(r"\s*```(?:(python|rust|javascript|js|cpp|java|go) )?([^`]+)```\s*")


class Block(NamedTuple):
    tag: str
    """The language that the fence names, in lower case, or nothing."""
    text: str
    lead: str = ""
    """The text between the block before and this one."""
    is_closed: bool = True


def plain_reply(reply: str) -> str:
    """`reply` with Unix line endings, and without reasoning or a last token such as `<|im_end|>`."""
    return re.sub(r"<\|\w+\|>\s*\Z", "", without_thinking(re.sub(r"\r\n?", "\n", reply)))


def fenced_blocks(text: str) -> Iterator[Block]:
    """Each block in order. One whose closing fence was cut off runs to the end of the text."""
    lines = iter(text.split("\n"))
    lead = ""
    for line in lines:
        if inline := _ONE_LINE.fullmatch(line):
            yield Block(inline[1] or "", inline[2].strip(), lead)
        elif opening := _OPENING.fullmatch(line):
            inside, is_closed = _inside(opening, lines)
            yield Block(opening["tag"].lower(), inside, lead + opening["before"], is_closed)
        lead = "" if inline or opening else f"{lead}{line}\n"


def _inside(opening: re.Match[str], lines: Iterator[str]) -> tuple[str, bool]:
    fence, before = opening.group("fence", "before")
    margin = "" if before.strip(" \t>") else before
    kept: list[str] = []
    for whole_line in lines:
        line = "" if whole_line == margin.rstrip() else whole_line.removeprefix(margin)
        closing = re.fullmatch(rf"([^{fence[0]}]*+){fence}{fence[0]}*+(\s*|[ <][^`'\"]*)", line)
        code = closing[1] if closing else ""
        # A fence that is indented further, or is in a comment, belongs to the code.
        is_own = code.lstrip()[:1] in "/*#" if code.strip() else len(margin + code) >= len(before) + 4
        text = "\n".join([*kept, code] if code.strip() else kept) if closing else ""
        if closing and not is_own and not _is_unfinished(text, opening["tag"].lower()):
            return text, True
        kept.append(line)
    return "\n".join(kept), False


def _is_unfinished(text: str, tag: str) -> bool:
    """Whether the text ends inside a string, or inside a block of its own. The next fence is then its own."""
    if tag in ("markdown", "md"):
        fences = re.findall(r"(?m)^ {0,3}```++(\w?)", text)
        return len(fences) % 2 == 1 and bool(fences[-1])
    syntax = SYNTAXES["python"]
    return tag in syntax.tags and masked(f"{text}\n\n.", syntax).endswith('"')
