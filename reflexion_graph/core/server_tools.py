"""Tools that the provider runs. Their calls and results are blocks in the model's own messages.

Claude can make a call in one message and give its result in the next. It refuses a history that holds one
without the other, which is what dropping a rejected reply would leave.
"""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage

_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call")


def is_paused(message: BaseMessage) -> bool:
    """Whether the provider wants this message sent back, so that it can finish its turn."""
    return message.response_metadata.get("finish_state") == "suspended"


def server_calls(message: BaseMessage) -> list[str]:
    """The names of the provider's tools that a message used. Any call to an MCP server is `remote_mcp`."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return []
    return [block["name"] for block in message.content_blocks if block["type"] == "server_tool_call"]


def server_paired(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Drop each result that has no call, and each call whose result can no longer come."""
    blocks = [block for message in messages for block in _blocks(message)]
    calls = set(filter(None, map(_call_id, blocks)))
    results = set(filter(None, map(_answered_id, blocks)))
    if calls == results:
        return list(messages)
    last_speaker = next(message for message in reversed(messages) if message.type != "tool")
    pending = set(map(_call_id, _blocks(last_speaker)))
    orphans = (calls - results - pending) | (results - calls)
    return [_without(orphans, message) for message in messages]


def _without(orphans: set[str], message: BaseMessage) -> BaseMessage:
    kept = [block for block in _blocks(message) if (_call_id(block) or _answered_id(block)) not in orphans]
    return message if len(kept) == len(_blocks(message)) else message.model_copy(update={"content": kept})


def _blocks(message: BaseMessage) -> Sequence[object]:
    return message.content if message.type == "ai" and isinstance(message.content, list) else ()


def _call_id(block: object) -> str | None:
    return block.get("id") if isinstance(block, dict) and block.get("type") in _CALLS else None


def _answered_id(block: object) -> str | None:
    if isinstance(block, dict) and str(block.get("type")).endswith("_tool_result"):
        return block.get("tool_use_id") or block.get("tool_call_id")
    return None
