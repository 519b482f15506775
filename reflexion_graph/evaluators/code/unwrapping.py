"""Taking off what surrounds code, other than a fence of its language."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from reflexion_graph.core.text import without_thinking
from reflexion_graph.evaluators.code.fences import fenced_blocks


def plain_reply(reply: str) -> str:
    """`reply` with Unix line endings, and without reasoning or a last token such as `<|im_end|>`."""
    return re.sub(r"<\|\w+\|>\s*\Z", "", without_thinking(re.sub(r"\r\n?", "\n", reply)))


def other_readings(reply: str) -> Iterator[str]:
    """Each text that might be the code: any block, a console session, HTML, JSON, and inline code."""
    for text in [block.text for block in fenced_blocks(reply)] or [reply]:
        yield "\n".join(re.findall(r"(?m)^(?:>>>|\.\.\.) (.*)", text)) or text
        with suppress(ValueError, RecursionError, AttributeError):
            yield from (value for value in json.loads(text).values() if isinstance(value, str))
    yield from map(html.unescape, re.findall(r"(?s)<code\b[^<>]*+>((?:(?!<code).)*?)</code>", reply))
    yield from (code for _, code in re.findall(r"(?ms)^('''|\"\"\")\w++\n(.*?)^\1", reply))
    yield from re.findall(r"(?<!`)`([^`]++)`", reply)
