"""Messages as text for a model to read, and the images and files that go along with it."""

import json
import re
import sys
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from reflexion_graph.core.text import reply_text, shorten
from reflexion_graph.core.trajectory import described_call, why_not_run

ATTACHMENTS = {
    **dict.fromkeys(["image", "image_url", "input_image"], "[image]"),
    **dict.fromkeys(["audio", "input_audio"], "[audio]"),
    **dict.fromkeys(["file", "input_file", "document", "text-plain", "media", "video"], "[file]"),
}
"""The types of content block, as LangChain and the providers name them, and the mark for each."""
MOST_ATTACHMENTS = 8
NOT_SHOWN = {"reasoning", "thinking", "redacted_thinking", "reasoning_content", "step_start", "cache_point"}
"""The types of block that hold a model's reasoning, or nothing."""
_SHOWN_APART = {"text", "tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call"}
_BINARY = re.compile(r"[\w+/=-]{400,}", re.ASCII)
_CONTINUED = "\n  | "
"""Starts each further line of a message, so that no text can pass for another speaker's turn."""
_SHORTEST_ENTRY = 120
_SPEAKERS = {"ai": "Assistant", "human": "User", "system": "System", "tool": "Result"}


def transcript(messages: Sequence[BaseMessage], limit: int, longest_result: int = sys.maxsize) -> str:
    """`messages` as text of at most `limit` characters. Long ones give way first, so every step shows."""
    entries = [
        shorten(entry, longest_result, _CONTINUED) if isinstance(message, ToolMessage) else entry
        for message in messages
        for entry in _entries(message)
    ]
    share = max(_fair_share(list(map(len, entries)), limit - len(entries) + 1), _SHORTEST_ENTRY)
    return shorten("\n".join(shorten(entry, share, _CONTINUED) for entry in entries), limit, _CONTINUED)


def _fair_share(lengths: list[int], room: int) -> int:
    """The length to which the longest must be cut for all to fit into `room`."""
    lengths = sorted(lengths, reverse=True)
    while lengths and lengths[-1] * len(lengths) <= room:
        room -= lengths.pop()
    return room // len(lengths) if lengths else sys.maxsize


def attachments(message: BaseMessage) -> list[dict[str, object]]:
    """The images and files of a message. Reasoning, tool calls and citations are not among them."""
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in ATTACHMENTS]


def attachments_in(messages: Sequence[BaseMessage]) -> list[dict[str, object]]:
    """The latest few images and files of `messages`, in order, to send along with their `transcript`."""
    return [block for message in messages for block in attachments(message)][-MOST_ATTACHMENTS:]


def _entries(message: BaseMessage) -> list[str]:
    text = reply_text(message) if isinstance(message, AIMessage) else message.text
    marks = [ATTACHMENTS[str(block["type"])] for block in attachments(message)]
    text = " ".join(filter(None, [*marks, text]))
    data = _data(message)
    entries = [f"Data: {data}"] if data else []
    if text or (message.type != "ai" and not data):
        entries.append(f"{_SPEAKERS.get(message.type, 'Message')}: {text}")
    if isinstance(message, AIMessage):
        entries += [f"Action: {described_call(call)}" for call in message.tool_calls]
        entries += [f"Action: {why_not_run(call)}" for call in message.invalid_tool_calls]
    return [_CONTINUED.join(entry.splitlines()) for entry in entries]


def _data(message: BaseMessage) -> str:
    """The blocks that have no other place in a transcript, such as a provider's own search, as JSON."""
    known = {*ATTACHMENTS, *NOT_SHOWN, *_SHOWN_APART}
    blocks = [
        block.get("value") if block.get("type") == "non_standard" else block
        for block in message.content
        if isinstance(block, dict) and str(block.get("type")) not in known
    ]
    text = "\n".join(json.dumps(block, ensure_ascii=False, default=str) for block in blocks)
    return _BINARY.sub("[encoded data]", text)
