"""Changing a message's text, and finding a tool's. Blocks stay blocks, since they may carry cache marks."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from reflexion_graph.core.text import encodable

Message = TypeVar("Message", bound=BaseMessage)


def followed_by(message: Message, text: str) -> Message:
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{message.content}\n\n{text}"})
    return message.model_copy(update={"content": [*message.content, {"type": "text", "text": f"\n\n{text}"}]})


def preceded_by(text: str, message: Message) -> Message:
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{text}\n\n{message.content}"})
    # Anthropic refuses a message that has text before its tool results.
    results = list(takewhile(_is_tool_result, message.content))
    rest = message.content[len(results) :]
    return message.model_copy(update={"content": [*results, {"type": "text", "text": f"{text}\n\n"}, *rest]})


def _is_tool_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def sendable(message: Message) -> Message:
    """With no lone surrogate, such as half an emoji, at which a provider's SDK would raise."""
    parts: dict[str, Any] = {"content": message.content}
    if isinstance(message, AIMessage):
        parts["tool_calls"] = message.tool_calls
    spelled_out = map_texts(encodable, parts)
    return message if spelled_out == parts else message.model_copy(update=spelled_out)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy of `value`, with `change` applied to each text in it."""
    match value:
        case str():
            return change(value)
        case dict():
            return {name: map_texts(change, each) for name, each in value.items()}
        case list():
            return [map_texts(change, each) for each in value]
        case BaseMessage():
            return value.model_copy(update={"content": map_texts(change, value.content)})
    return value


def message_in(result: object) -> ToolMessage | None:
    """The message among what a tool returned."""
    update = result.update if isinstance(result, Command) else {"messages": [result]}
    messages = update.get("messages", []) if isinstance(update, dict) else []
    return next((message for message in messages if isinstance(message, ToolMessage)), None)
