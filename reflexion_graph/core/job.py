"""Checking a run's input, and fixing it as the run's job."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, HumanMessage

from reflexion_graph.core import limits
from reflexion_graph.core.identity import is_users_own
from reflexion_graph.core.settings import Settings
from reflexion_graph.core.state import CHECKPOINT_FORMAT, Job
from reflexion_graph.core.task_id import default_task_id, private_task_id
from reflexion_graph.core.text import shorten
from reflexion_graph.core.trajectory import last_human
from reflexion_graph.core.transcript import attachments

_ONLY_ATTACHMENTS = "(See the attachments.)"
_NO_WORDS = "(An empty message.)"


@dataclass(frozen=True)
class Caller:
    """The settings that a run was asked for with, and by whom."""

    settings: Settings
    user: str | None = None
    thread: str | None = None
    traits: Mapping[str, Any] | None = None
    """Whatever may tell one user from another. Without a `task_id`, no lesson crosses it, and with `None`
    no lesson leaves the run."""


def read_job(
    given: Mapping[str, Any], fields: Mapping[str, Any], caller: Caller, *, takes_any_message: bool = False
) -> Job:
    """`fields` are the actor's own. With `takes_any_message`, an empty or huge one is left to the agent."""
    messages: Sequence[BaseMessage] = given.get("messages") or []
    task, message = _any_task(messages) if takes_any_message else _task(given.get("task"), messages)
    reference = _text("reference", given.get("reference"))
    tests = _tests(given.get("tests"))
    data = _data(given.get("data"))
    given_id = _text("task_id", given.get("task_id"))
    run_id = str(uuid4())
    task_id = given_id or private_task_id(run_id)
    if given_id is None and caller.traits is not None:
        turns = [(turn.type, turn.content) for turn in messages if turn is not message]
        images = attachments(message) if message else []
        # Added only where they are set, so that other tasks keep the ids that their stored lessons have.
        names = [turn.name for turn in messages if turn.name]
        who = filter(None, [caller.traits, names, caller.settings["user"]])
        task_id = default_task_id(task, images, turns, reference, tests, data, fields, *who)
    return {
        "format": CHECKPOINT_FORMAT,
        "run_id": run_id,
        "task": task,
        "task_id": task_id,
        "task_message_id": (message and message.id) or str(uuid4()),
        "reference": reference,
        "tests": tests,
        "data": data,
        "actor_fields": dict(fields),
        "settings": caller.settings,
        "user": caller.user,
        "thread": caller.thread,
        "started": datetime.now(UTC).isoformat(),
        "is_chat": bool(messages),
        "is_anonymous": not (given_id or caller.user or caller.thread),
        "own_lessons": [],
        "tools": {},
        "brief": None,
    }


def conversation(job: Job, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """`messages`, with the task as their last turn if it did not come as one of them."""
    if any(message.id == job["task_message_id"] for message in reversed(messages)):
        return list(messages)
    return [*messages, HumanMessage(job["task"], id=job["task_message_id"])]


def task_message(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    """The user's last message or, if a summary has swallowed them all, the last one in their role."""
    return next(filter(is_users_own, reversed(messages)), None) or last_human(messages)


def _any_task(messages: Sequence[BaseMessage]) -> tuple[str, BaseMessage]:
    message = task_message(messages) or messages[-1]
    return shorten(_words(message), limits.TASK) or _NO_WORDS, message


def _words(message: BaseMessage) -> str:
    if message.text.strip():
        return str(message.text)
    return _ONLY_ATTACHMENTS if attachments(message) else ""


def _task(task: object, messages: Sequence[BaseMessage]) -> tuple[str, BaseMessage | None]:
    """The task's text, and the message that holds it if one does."""
    if task is not None and not isinstance(task, str):
        raise ValueError(f"`task` must be text, not {type(task).__name__}. Send images in `messages`.")
    message = task_message(messages)
    is_latest = message is not None and message is messages[-1]
    # A blank `task` beside a new message is a form's unused field. Beside an old one it is a mistake.
    if task is None or (is_latest and not task.strip()):
        task = _words(message) if message else ""
    elif not (message and is_latest and message.text == task):
        message = None
    if not task.strip():
        raise ValueError("The task is empty. Give `task`, or `messages` with a human message.")
    if len(task) > limits.TASK:
        raise ValueError(f"The task has {len(task):,} characters, and the limit is {limits.TASK:,}.")
    return task, message


def _text(name: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str | int | float):
        raise ValueError(f"`{name}` must be text, not {type(value).__name__}. Other JSON goes in `data`.")
    if isinstance(value, float):
        return f"{Decimal(str(value)):f}"  # As people write it: 0.00001, not 1e-05.
    return None if value is None or value == "" else str(value)


def _tests(tests: object) -> list[str] | str | None:
    if tests is None or isinstance(tests, str):
        return tests or None
    if not isinstance(tests, list | tuple) or not all(isinstance(test, str) for test in tests):
        raise ValueError("`tests` must be a list of tests as text, or the text of a test file.")
    return list(tests) or None


def _data(data: object) -> Any:
    try:
        json.dumps(data)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`data` must be JSON: {error}. Pass live objects as the run's `context`.") from None
    return data
