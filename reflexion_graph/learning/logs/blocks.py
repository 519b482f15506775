"""The parts of a logged message, as LangChain's standard content blocks, which any provider can be sent."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import HumanMessage

from reflexion_graph.core.transcript import ATTACHMENTS, NOT_SHOWN
from reflexion_graph.prompts.rules import without_rules
from reflexion_graph.runtime.rows.row import as_key

Block = dict[str, Any]

_TEXTS = {"text", "input_text", "output_text", "refusal"}
_DATA_URL = re.compile(r"data:(?P<mime_type>[^;,]+);base64,(?P<base64>.*)", re.DOTALL)


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """The first of these fields that holds something, in snake case or camel case."""
    by_key = {as_key(name): value for name, value in fields.items()}
    return next((by_key[name] for name in names if by_key.get(name) not in (None, "", [])), None)


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def kind_of(block: Any) -> str | None:
    """A block's `type`. Gemini and Bedrock have none, and name a block by its only field."""
    match block:
        case {"thought": True}:
            return "reasoning"
        case {"type": str(kind)}:
            return as_key(kind)
        case Mapping():
            names = {as_key(name) for name, value in block.items() if value is not None}
            names -= {"thought", "thought_signature"}
            return names.pop() if len(names) == 1 else None
    return None


def as_content(blocks: list[Any], *, without_our_rules: bool = False) -> str | list[str | Block]:
    content: list[Any] = []
    for block in blocks:
        if (text := _text(block)) is None:
            if kind_of(block) not in NOT_SHOWN:
                content.append(_attachment(block) or as_data(block))
            continue
        if without_our_rules and (own := without_rules(text)) != text:
            text = own.lstrip("\n")
        if text:
            content.append({"type": "text", "text": text})
    is_plain = len(content) <= 1 and all(block["type"] == "text" for block in content)
    return "".join(block["text"] for block in content) if is_plain else content


def as_data(value: Any) -> Block:
    """Not as text, or a search result in a user's message would pass for the user's own words."""
    if kind_of(value) == "non_standard":
        return dict(value)
    return {"type": "non_standard", "value": dict(value) if isinstance(value, Mapping) else {"value": value}}


def _text(block: Any) -> str | None:
    if isinstance(block, str | int | float):
        return str(block)
    text = block.get("text", block.get("refusal")) if kind_of(block) in _TEXTS else None
    return text if isinstance(text, str) else None


def _attachment(block: Any) -> Block | None:
    """`None` also for one that only its own provider can open, such as a file's id."""
    if kind_of(block) not in {*ATTACHMENTS, "inline_data"}:
        return None
    # LangChain converts the blocks of OpenAI, Anthropic and Bedrock, but not those of Gemini and Vercel.
    standard: Any = first(block, "inline_data") or HumanMessage([block]).content_blocks[0]
    standard = standard.get("value", standard)
    source = first(standard, "url", "base64", "data", "image")
    mime_type = first(standard, "mime_type", "media_type")
    if not isinstance(source, str):
        return None
    if inline := _DATA_URL.fullmatch(source):
        mime_type, source = inline["mime_type"], inline["base64"]
    kind = str(mime_type or standard.get("type")).partition("/")[0]
    if kind == "image" and source.startswith(("https://", "http://")):
        return {"type": "image", "url": source}
    if ":" in source or not mime_type or kind == "text":
        return None
    if kind in ("image", "audio", "video"):
        return {"type": kind, "base64": source, "mime_type": mime_type}
    name = first({**standard.get("extras", {}), **standard}, "filename") or "file"  # OpenAI wants one.
    return {"type": "file", "base64": source, "mime_type": mime_type, "extras": {"filename": name}}
