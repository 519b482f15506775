"""The rows of a log: each is a conversation, and what people made of it."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph.core.identity import digest
from reflexion_graph.learning.feedback import Feedback
from reflexion_graph.learning.logs.messages import read_messages
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row, as_key
from reflexion_graph.runtime.rows.times import read_time

logger = logging.getLogger("reflexion_graph")

_MESSAGES = ("messages", "conversation", "conversations", "contents")
_SYSTEM = ("system", "system_instruction")
_RATINGS = ("passed", "reward", "score", "rating")
_COMMENTS = ("comment", "comments", "feedback")
_ID = ("id", "conversation_id")
_USER = ("user", "user_id")
_AT = ("at", "timestamp", "created_at", "date")
_COLUMNS = {*_MESSAGES, *_SYSTEM, *_RATINGS, *_COMMENTS, *_ID, *_USER, *_AT, "task_id", "better_reply"}
_PASSES = {"true", "yes", "y", "pass", "passed", "good", "up", "thumbs_up", "positive", "👍"}
_FAILS = {"false", "no", "n", "fail", "failed", "bad", "down", "thumbs_down", "negative", "👎"}
_NOT_RATED = {"", "n/a", "na", "nan", "none", "null"}
_PASS_AT = 0.5
_ASK_FOR_SCALE = "Give the lowest rating that passes with --pass-at."


@dataclass(frozen=True, kw_only=True)
class LogRow(Feedback):
    place: str
    """Where a user finds it, such as `logs.jsonl, line 3`."""
    task_id: str | None = None


def read_log(path: str | os.PathLike[str], pass_at: float | None = None) -> list[LogRow]:
    """Raises `ValueError`, naming the line, at the first bad row."""
    rows = [_with_feedback(row) for row in read_rows(path, _COLUMNS)]
    log = []
    for row in rows:
        with row.named_in_errors():
            if read := _log_row(row, pass_at):
                log.append(read)
    if not log:
        raise ValueError(f"{os.fspath(path)} holds no conversation with a message from the user and a reply.")
    if pass_at is None:
        _check_scale(rows)
    if left_out := len(rows) - len(log):
        logger.warning("Unrated rows left out, for want of a user's message or a reply: %s.", left_out)
    if unread := sorted({name for row in rows for name in row.fields} - _COLUMNS):
        logger.warning("These fields are not read: %.200s.", ", ".join(map(repr, unread)))
    return log


def _with_feedback(row: Row) -> Row:
    """`feedback` may be a comment, a verdict such as `thumbs_down`, or an object that holds both."""
    feedback = row.structure("feedback")
    others = {name: row.fields[name] for name in row.fields if name != "feedback"}
    if isinstance(feedback, Mapping):
        inner = {as_key(name): value for name, value in feedback.items()}
        filled = {name: others[name] for name in row.filled(*others)}
        return replace(row, fields={**others, **inner, **filled})
    is_verdict = as_key(feedback) in _PASSES | _FAILS or math.isfinite(_number(feedback))
    if is_verdict and not any(name in row.fields for name in _RATINGS):
        return replace(row, fields={**others, "rating": feedback})
    return row


def _user(row: Row) -> str | None:
    """`user` may be an object, whose id is in it or beside it."""
    user = row.first("user")
    if not isinstance(user, dict):
        return row.identity(*_USER)
    return Row.of(row.place, row.number, user.items()).identity("id", "user_id") or row.identity("user_id")


def _log_row(row: Row, pass_at: float | None) -> LogRow | None:
    """`None` for a chat that was abandoned, and that nobody rated."""
    read = LogRow(
        place=row.place,
        messages=_messages(row),
        passed=_passed(row, pass_at),
        comment="\n".join(dict.fromkeys(filter(None, (_text(row, name) for name in _COMMENTS)))),
        better_reply=_text(row, "better_reply"),
        task_id=row.identity("task_id"),
        user=_user(row),
    )
    speakers = {turn.type for turn in read.turns}
    if read.in_chat and not {"human", "ai"} <= speakers:
        return None
    if "human" not in speakers:
        raise ValueError("`messages` has no message from the user.")
    if "ai" not in speakers:
        raise ValueError("`messages` has no reply from the agent, so there is nothing to rate.")
    # A reply that names no run is known by its words, and two people may have the same short chat.
    row_id = None if read.mark.run_id else row.identity(*_ID)
    at = next((read_time(row.fields[name], name) for name in row.filled(*_AT)), None)
    return replace(read, at=at, run_id=digest(read.run, row_id) if row_id else read.run)


def _messages(row: Row) -> list[BaseMessage]:
    if not row.fields.keys() & _MESSAGES:
        raise row.lacks("messages")
    if not (names := row.filled(*_MESSAGES)):
        return []
    if not isinstance(logged := row.structure(names[0]), list):
        raise ValueError(f"`{names[0]}` must be a JSON array of messages.")
    messages = read_messages(logged)
    # Anthropic and Gemini keep the system prompt beside the messages.
    if system := row.first(*_SYSTEM):
        content = system.get("parts", system) if isinstance(system, dict) else system
        return [*read_messages([("system", content)]), *messages]
    return messages


def _rating_name(row: Row) -> str | None:
    rated = (name for name in _RATINGS if _bare(row.fields.get(name)) not in _NOT_RATED)
    return next(rated, None)


def _bare(value: Any) -> str:
    """People fill an empty cell with dashes."""
    return str(value).strip().strip("-_ ").lower()


def _passed(row: Row, pass_at: float | None) -> bool | None:
    if (name := _rating_name(row)) is None:
        return None
    value = row.fields[name]
    if as_key(value) in _PASSES | _FAILS:
        return as_key(value) in _PASSES
    rating = _number(value)
    if name == "passed":
        if rating not in (0, 1):
            raise ValueError(f"`passed` must be true or false, not {value!r:.40}.")
        return rating == 1
    if not math.isfinite(rating):
        raise ValueError(f"`{name}` must be a number, or true or false, not {value!r:.40}.")
    if pass_at is None and abs(rating) > 1:
        raise ValueError(f"`{name}` is {rating:g}, so the scale is not 0 to 1. {_ASK_FOR_SCALE}")
    return rating >= (_PASS_AT if pass_at is None else pass_at)


def _check_scale(rows: Sequence[Row]) -> None:
    """A log of complaints may hold only ratings of one star."""
    scores = [(name, row.fields[name]) for row in rows if (name := _rating_name(row)) in ("score", "rating")]
    if scores and all(_number(score) == 1 for _, score in scores):
        name = scores[0][0]
        raise ValueError(f"Every `{name}` is 1, which may be the best rating or the worst. {_ASK_FOR_SCALE}")


def _number(value: Any) -> float:
    """NaN if it is none. A comma is a decimal point, since no rating has thousands."""
    text = str(value).strip().replace(",", ".").replace("\u2212", "-")
    try:
        return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def _text(row: Row, name: str) -> str:
    value = row.first(name)
    if isinstance(value, list):
        return "\n".join(row.texts(name)).strip()
    if isinstance(value, dict):
        raise ValueError(f"`{name}` must be text.")
    return "" if value is None else str(value).strip()
