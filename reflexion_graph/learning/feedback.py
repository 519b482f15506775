"""A conversation, and what a person made of it."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, Field, ValidationError

from reflexion_graph.core.identity import digest, is_users_own, user_id
from reflexion_graph.core.marks import MARK
from reflexion_graph.core.transcript import transcript
from reflexion_graph.learning.logs.messages import read_messages
from reflexion_graph.memory import Outcome
from reflexion_graph.models import redact
from reflexion_graph.prompts.reflector import BETTER_REPLY


class Mark(BaseModel):
    """What our graph and middleware leave on a reply. It may have passed through a client."""

    run_id: str | None = Field(default=None, max_length=200)
    rules: list[str] = Field(default=[], max_length=10_000)
    wordings: list[str] = Field(default=[], max_length=10_000)
    namespace: list[str] | str | None = None
    """Version 0.2 wrote one name, or `None` for the memory's own."""

    @property
    def layers(self) -> list[str]:
        return [self.namespace] if isinstance(self.namespace, str) else self.namespace or []

    def agrees_with(self, layers: Sequence[str]) -> bool:
        """Either side may leave out general layers, since only the last is written to."""
        return all(ours == theirs for ours, theirs in zip(layers[::-1], self.layers[::-1], strict=False))


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """A rating, a comment, a rewritten reply, or the user's words in the chat. See `Learner.learn`."""

    messages: Iterable[Any]
    passed: bool | None = None
    comment: str | None = None
    better_reply: str | None = None
    user: str | int | None = None
    at: datetime | None = None
    system: str | None = None
    trusted: bool = False
    batch: str | None = None
    by: str | None = None
    namespace: str | Sequence[str] | None = None
    run_id: str | None = None
    contrast: Iterable[Any] | None = None
    config: RunnableConfig | None = None
    thread: str | None = None
    tools: Sequence[str] = ()
    """The names of the agent's tools, besides those that it called."""
    quote: str = ""
    """The part of what the user wrote in the chat that is to be learned. By default, all of it."""

    def __post_init__(self) -> None:
        if self.passed not in (True, False, None):  # The text "false" would otherwise count as true.
            raise TypeError(f"`passed` must be True or False, or None for no verdict, not {self.passed!r}.")
        if self.trusted not in (True, False):
            raise TypeError(f"`trusted` must be True or False, not {self.trusted!r}.")
        for name, text in (("comment", self.comment), ("better_reply", self.better_reply)):
            if not isinstance(text, str | None):
                raise TypeError(f"`{name}` must be text, not {type(text).__name__}.")
        if self.at is not None and not (isinstance(self.at, datetime) and self.at.tzinfo):
            raise ValueError(f"`at` must have a time zone, as datetime.now(UTC) has. It is {self.at!r}.")

    @cached_property
    def _read(self) -> list[BaseMessage]:
        return read_messages(self.messages)

    @cached_property
    def turns(self) -> list[BaseMessage]:
        """Every message but the system prompt."""
        return [message for message in self._read if message.type != "system"]

    @property
    def instructions(self) -> str:
        return self.system or "\n\n".join(each.text for each in self._read if each.type == "system")

    @property
    def answered(self) -> list[BaseMessage]:
        """The turns up to the last reply, which is the one that a verdict is about."""
        ends = [place for place, turn in enumerate(self.turns, 1) if isinstance(turn, AIMessage)]
        return self.turns[: max(ends, default=0)]

    @property
    def asked(self) -> list[str]:
        """What the user wrote before the last reply."""
        return [turn.text for turn in self.answered if is_users_own(turn)]

    @property
    def remarks(self) -> str:
        """The comment and the better reply."""
        better_reply = (self.better_reply or "").strip()
        rewritten = better_reply and BETTER_REPLY.format(reply=better_reply)
        return f"{(self.comment or '').strip()}\n\n{rewritten}".strip()

    @property
    def in_chat(self) -> bool:
        """Whether all there is to learn from is what the user wrote in the conversation itself."""
        return self.passed is None and not self.remarks

    @cached_property
    def mark(self) -> Mark:
        """The turn may end on a message with no mark, such as another middleware's notice of a limit."""
        of_turn = takewhile(lambda turn: not is_users_own(turn), reversed(self.answered))
        given: Any = next(filter(None, (turn.response_metadata.get(MARK) for turn in of_turn)), {})
        try:
            return Mark.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"[{part!r}]" for part in fault["loc"])
            raise ValueError(
                f"The reply's response_metadata['reflexion']{place} is damaged. {fault['msg']}."
            ) from None

    @cached_property
    def run(self) -> str:
        """The run's id. Stored verdicts are found by it, so it must stay as version 0.2 made it."""
        if named := self.run_id or self.mark.run_id:
            return str(named)
        # From the words and calls alone, so that it is the same in every provider's form of the messages.
        words = transcript(self.answered or self.turns, sys.maxsize).replace("\n  | ", "\n")
        hashed = hashlib.sha256(words.encode(errors="replace")).hexdigest()[:32]
        return hashed if self.user is None else digest(hashed, user_id(self.user))

    @cached_property
    def when(self) -> datetime:
        return self.at or datetime.now().astimezone()

    @cached_property
    def outcome(self) -> Outcome:
        """What the memory is told, before the reflector adds to it."""
        said = [turn.text for turn in self.turns if is_users_own(turn)]
        asked = self.asked or said
        told = (self.quote or "\n".join(said)) if self.in_chat else self.remarks
        return Outcome(
            # Words in the chat are about the last reply, and a reviewer has no need of what came before.
            task="\n".join(asked[-1:] if self.in_chat else asked),
            run_id=self.run,
            passed=None if self.passed is None else bool(self.passed),
            feedback=redact(told.strip()),
            reply=self.answered[-1].text if self.answered else "",
            final=True,
            late=True,
            trusted=bool(self.trusted),
            user=user_id(self.user),
            thread=self.thread,
            at=self.when,
            batch=self.batch,
            by=self.by,
        )

    @property
    def whose(self) -> dict[str, Any]:
        """The keywords by which a memory finds the speaker's own rules."""
        return {"namespace": self.namespace, "user": self.user, "thread": self.thread}


def tools_called(turns: Sequence[BaseMessage]) -> list[str]:
    return [call["name"] for turn in turns if isinstance(turn, AIMessage) for call in turn.tool_calls]
