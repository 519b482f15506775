"""Who the user is, which messages are their own words, and ids made from content."""

import hashlib
from uuid import UUID

from langchain_core.messages import BaseMessage

from reflexion_graph.core.text import encodable


def user_id(value: object) -> str | None:
    """A user's id as text. An integer is taken as its digits."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | UUID) or not str(value).strip():
        raise ValueError(f"A user's id is text that is not empty, an integer or a UUID, not {value!r}.")
    if "\0" in str(value) or encodable(str(value)) != str(value):
        raise ValueError(f"The user's id {value!r} holds a character that cannot be stored.")
    return str(value)


def digest(*parts: object) -> str:
    """An id for `parts`. Stored feedback is found by such ids, so the method cannot change."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def is_users_own(message: BaseMessage) -> bool:
    """Whether the user wrote this message, and not a middleware that speaks in the user's role."""
    return message.type == "human" and "lc_source" not in message.additional_kwargs
