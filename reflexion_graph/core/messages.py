"""Adding text to a message. Content in blocks stays in blocks, which may carry a provider's cache marks."""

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
    return message.model_copy(update={"content": [{"type": "text", "text": f"{text}\n\n"}, *message.content]})
