"""The rows of a log: each is a conversation and its rating."""

import math
import os
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph.learning.conversation import Conversation, read_conversation
from reflexion_graph.learning.logs.messages import read_messages
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row

_RATINGS = ("passed", "reward", "score")
_PASS_AT = 0.5


@dataclass(frozen=True)
class Rating:
    place: str
    """Where a user finds it, such as `logs.jsonl, line 3`."""
    conversation: Conversation
    passed: bool
    comment: str = ""
    task_id: str | None = None


def read_log(path: str | os.PathLike[str], pass_at: float | None = None) -> tuple[list[Rating], int]:
    """The rated conversations, and the number of rows whose rating is empty.

    Raises `ValueError`, naming the line, at the first bad row.
    """
    rows = read_rows(path, ["messages"])
    ratings = []
    for row in rows:
        with row.named_in_errors():
            if (passed := _passed(row, pass_at)) is not None:
                conversation = read_conversation(_messages(row))
                ratings.append(
                    Rating(row.place, conversation, passed, _comment(row), row.identity("task_id"))
                )
    if not ratings:
        raise ValueError(f"No row of {os.fspath(path)} has a rating in `passed`, `reward` or `score`.")
    return ratings, len(rows) - len(ratings)


def _passed(row: Row, pass_at: float | None) -> bool | None:
    if not any(name in row.fields for name in _RATINGS):
        raise row.lacks(*_RATINGS)
    if not (names := row.filled(*_RATINGS)):
        return None
    name, value = names[0], row.fields[names[0]]
    if (word := str(value).strip().lower()) in ("true", "false"):
        return word == "true"
    rating = _number(value)
    if name == "passed":
        if rating not in (0, 1):
            raise ValueError(f"`passed` must be true or false, not {value!r:.40}.")
        return rating == 1
    if not math.isfinite(rating):
        raise ValueError(f"`{name}` must be a number, not {value!r:.40}.")
    if pass_at is None and abs(rating) > 1:
        raise ValueError(
            f"`{name}` is {rating:g}, so the scale is not 0 to 1. "
            "Give the lowest rating that passes with --pass-at."
        )
    return rating >= (_PASS_AT if pass_at is None else pass_at)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _messages(row: Row) -> list[BaseMessage]:
    if "messages" not in row.fields:
        raise row.lacks("messages")
    if not isinstance(logged := row.structure("messages"), list):
        raise ValueError("`messages` must be a JSON array of messages.")
    messages = read_messages(logged)
    if not any(message.type == "human" for message in messages):
        raise ValueError("`messages` has no message from the user.")
    # Anthropic keeps the system prompt beside the messages.
    if system := row.first("system"):
        return [*read_messages([{"role": "system", "content": system}]), *messages]
    return messages


def _comment(row: Row) -> str:
    comment = row.first("comment")
    if isinstance(comment, dict | list):
        raise ValueError("`comment` must be text.")
    return "" if comment is None else str(comment).strip()
