"""What we add to Markdown: the markers of our section, a comment with a rule's settings, and escapes."""

import json
import re
import string
from collections.abc import Mapping
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import BaseModel, ValidationError

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.records import Moment

START = "<!-- reflexion:rules:start -->"
END = "<!-- reflexion:rules:end -->"
LARGEST_FILE = 2_000_000
SETTINGS = re.compile(r"<!--\s*reflexion:(?!rules:)(.*?)-->", re.DOTALL)

# A rule keeps its inline Markdown and its link definitions, so neither is parsed.
PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])

_HIDING = r"(?=!--|~|del>|s>|strike>)"
"""After `<` or `~`, these start a comment or struck-out text."""
_FIRST_ESCAPE = re.compile(rf"\A(\d*)\\(?=[{re.escape(string.punctuation)}\u2022])")


class Settings(BaseModel, extra="forbid"):
    """What a rule has besides its text."""

    pinned: bool = False
    tools: tuple[str, ...] = ()
    forbid: str | None = None
    starts: Moment = None
    expires: Moment = None


def marker(token: Token) -> str | None:
    """`START` or `END`, if the token is one. One that is only quoted, as in a code block, is not."""
    text = token.content.strip()
    return text if token.type == "html_block" and text in (START, END) else None


def read_settings(text: str, line: int) -> dict[str, Any]:
    """The settings that one comment names."""
    try:
        return Settings.model_validate_json(text).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"]), fault["msg"]])
        raise FormatError(f"Line {line} has bad settings: {cause}.") from None


def settings_comment(settings: Mapping[str, Any]) -> str:
    text = json.dumps(settings, default=lambda moment: moment.isoformat())
    # In a pattern, these could end the comment or start a code span.
    safe = re.sub(r"[<>`]", lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"<!-- reflexion: {safe} -->"


def escaped(text: str) -> str:
    """`text`, such that no part of it is a comment or struck out."""
    return re.sub(rf"([<~])(\\*){_HIDING}", r"\1\\\2", text)


def unescaped(text: str) -> str:
    """The reverse of `escaped`, and of a backslash that keeps a line from starting a block."""
    return re.sub(rf"([<~])\\(\\*){_HIDING}", r"\1\2", _FIRST_ESCAPE.sub(r"\1", text))
