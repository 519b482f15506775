"""Finding the blocks of code in a text, including those that Markdown itself would refuse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reflexion_graph.core.text import without_thinking
from reflexion_graph.evaluators.code.python import parsed
from reflexion_graph.evaluators.code.syntax import SYNTAXES, definitions, masked, without_prose

# Models open a fence after a list marker or a sentence as readily as on a line of its own.
_OPENING = re.compile(
    r"(?P<before>[ \t>]*+|(?!\s*(?://|# |\* |/\*))[^`]++(?=`++[\w+#-]*+\s*+$))"
    r"(?P<fence>`{3,}+|~{3,}+)[\s{.]*+(?P<tag>[\w+#-]*+)[^`]*"
)
_ONE_LINE = re.compile(r"\s*```(?:(?P<tag>python|rust|javascript|js|cpp|java|go) )?(?P<code>[^`]+)```\s*")


class Block(NamedTuple):
    tag: str
    """The language that the fence names, in lower case, or nothing."""
    text: str
    is_closed: bool


def plain_reply(reply: str) -> str:
    """`reply` with Unix line endings, and without reasoning or a last token such as `<|im_end|>`."""
    return re.sub(r"<\|\w+\|>\s*\Z", "", without_thinking(re.sub(r"\r\n?", "\n", reply)))


def code_blocks(text: str, language: str) -> list[Block]:
    """The stretches of `text` that may be code in `language`."""
    if language == "python" and parsed(text):
        return [Block("", text, is_closed=True)]
    fenced = [
        block if block.is_closed else block._replace(text=without_prose(block.text, language))
        for block in fenced_blocks(text)
    ]
    blocks = [block for block in fenced if block.text.strip()]
    blocks = [block for block in blocks if block.tag in (*SYNTAXES[language].tags, "")] or blocks
    bare = Block("", without_prose(_before_first_fence(text), language), is_closed=False)
    return [bare, *blocks] if definitions(bare.text, language) or not blocks else blocks


def fenced_blocks(text: str) -> list[Block]:
    """Each block in order. One whose closing fence was cut off runs to the end of the text."""
    lines = iter(text.split("\n"))
    blocks = []
    for line in lines:
        if inline := _ONE_LINE.fullmatch(line):
            blocks.append(Block(inline["tag"] or "", inline["code"].strip(), is_closed=True))
        elif opening := _OPENING.fullmatch(line):
            blocks.append(_block(opening, lines))
    return blocks


def _before_first_fence(text: str) -> str:
    """Code may come there, as when the prompt itself opened the block. The fence may end its last line."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if opening := _OPENING.fullmatch(line):
            return "\n".join([*lines[:number], opening["before"]])
        if _ONE_LINE.fullmatch(line):
            return "\n".join(lines[:number])
    return text


def _block(opening: re.Match[str], lines: Iterator[str]) -> Block:
    """Take from `lines` up to the fence that closes `opening`."""
    fence, before = opening.group("fence", "before")
    tag = opening["tag"].lower()
    margin = "" if before.strip(" \t>") else before
    kept: list[str] = []
    for whole_line in lines:
        line = "" if whole_line == margin.rstrip() else whole_line.removeprefix(margin)
        if closing := re.fullmatch(rf"([^{fence[0]}]*+){fence}{fence[0]}*+(\s*|[ <][^`'\"]*)", line):
            code = closing[1]
            # A fence that is indented further, or is in a comment, belongs to the code.
            is_own = code.lstrip()[:1] in "/*#" if code.strip() else len(margin + code) >= len(before) + 4
            text = "\n".join([*kept, code] if code.strip() else kept)
            if not (is_own or _is_unfinished(text, tag)):
                return Block(tag, text, is_closed=True)
        kept.append(line)
    return Block(tag, "\n".join(kept), is_closed=False)


def _is_unfinished(text: str, tag: str) -> bool:
    """Whether the text ends inside a string, or inside a block of its own. The next fence is then its own."""
    if tag in ("markdown", "md"):
        fences = re.findall(r"(?m)^ {0,3}```++(\w?)", text)
        return len(fences) % 2 == 1 and bool(fences[-1])
    return tag in SYNTAXES["python"].tags and masked(f"{text}\n\n.", "python").endswith('"')
