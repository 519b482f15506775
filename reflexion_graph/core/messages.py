"""Finding a tool's message, and adding text to one. Blocks stay blocks, since they may carry cache marks."""

from itertools import takewhile
from typing import TypeVar

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.types import Command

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


def message_in(result: object) -> ToolMessage | None:
    """The message among what a tool returned."""
    update = result.update if isinstance(result, Command) else {"messages": [result]}
    messages = update.get("messages", []) if isinstance(update, dict) else []
    return next((message for message in messages if isinstance(message, ToolMessage)), None)
