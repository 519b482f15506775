"""A conversation, and what its last reply says about the run that made it."""

import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from pydantic import BaseModel, Field, ValidationError

from reflexion_graph.core.identity import digest, is_users_own
from reflexion_graph.core.marks import MARK
from reflexion_graph.core.trajectory import transcript
from reflexion_graph.learning.logs.messages import read_messages


class Mark(BaseModel):
    """What our graph and middleware leave on a reply. It may have passed through a client."""

    run_id: str | None = Field(default=None, max_length=200)
    rules: list[str] = Field(default=[], max_length=10_000)
    wordings: list[str] = Field(default=[], max_length=10_000)
    namespace: list[str] | str | None = None
    """Version 0.2 wrote one name, or `None` for the memory's own."""

    @property
    def layers(self) -> tuple[str, ...]:
        return (self.namespace,) if isinstance(self.namespace, str) else tuple(self.namespace or ())

    def agrees_with(self, layers: Sequence[str]) -> bool:
        """Either side may leave out general layers, since only the last is written to."""
        return all(ours == theirs for ours, theirs in zip(layers[::-1], self.layers[::-1], strict=False))


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[BaseMessage]
    """Every message but the system prompt."""
    instructions: str
    run_id: str
    mark: Mark

    @property
    def said(self) -> list[str]:
        """What the user wrote."""
        return [turn.text for turn in self.turns if is_users_own(turn)]

    @property
    def asked(self) -> list[str]:
        """What the user wrote before the last reply."""
        return [turn.text for turn in _up_to_last_reply(self.turns) if is_users_own(turn)]

    @property
    def reply(self) -> str:
        return next((turn.text for turn in reversed(self.turns) if isinstance(turn, AIMessage)), "")

    @property
    def tools_called(self) -> list[str]:
        calls = (call for turn in self.turns if isinstance(turn, AIMessage) for call in turn.tool_calls)
        return list(dict.fromkeys(call["name"] for call in calls))


def read_conversation(
    given: Iterable[Any], system: str | None = None, run_id: str | None = None, user: str | None = None
) -> Conversation:
    """`system` and `run_id` take the place of those in the messages. `user` tells two like chats apart."""
    if isinstance(given, str | Mapping | BaseMessage):
        raise TypeError(f'Give a list of messages, such as result["messages"], not a {type(given).__name__}.')
    messages = read_messages(given)
    turns = [message for message in messages if not isinstance(message, SystemMessage)]
    run = _up_to_last_reply(turns)
    mark = _mark_of_last_turn(run)
    return Conversation(
        turns=turns,
        instructions=system or "\n\n".join(each.text for each in messages if isinstance(each, SystemMessage)),
        run_id=str(run_id or mark.run_id or _run_id(run or turns, user)),
        mark=mark,
    )


def _up_to_last_reply(turns: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    ends = [place for place, turn in enumerate(turns, 1) if isinstance(turn, AIMessage)]
    return turns[: max(ends, default=0)]


def _mark_of_last_turn(turns: Sequence[BaseMessage]) -> Mark:
    """The turn may end on a message with no mark, such as another middleware's notice of a limit."""
    of_turn = takewhile(lambda turn: not is_users_own(turn), reversed(turns))
    given: Any = next(filter(None, (turn.response_metadata.get(MARK) for turn in of_turn)), {})
    try:
        return Mark.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in fault["loc"])
        raise ValueError(
            f"The reply's response_metadata['reflexion']{place} is damaged. {fault['msg']}."
        ) from None


def _run_id(turns: Sequence[BaseMessage], user: str | None) -> str:
    """From the words and calls alone, so that it is the same in every provider's form of the messages.

    Stored verdicts are found by it, so it must stay as version 0.2 made it.
    """
    words = transcript(turns, sys.maxsize).replace("\n  | ", "\n")
    hashed = hashlib.sha256(words.encode(errors="replace")).hexdigest()[:32]
    return hashed if user is None else digest(hashed, user)
