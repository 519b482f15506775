"""Adding text to a message. Content in blocks stays in blocks, which may carry a provider's cache marks."""

from itertools import takewhile
from typing import TypeVar

from langchain_core.messages import BaseMessage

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
