"""Learning in the chat itself: the `remember` and `forget` tools, and the check for a correction."""

import logging
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp

from reflexion_graph.core.identity import digest, is_users_own
from reflexion_graph.learning.feedback import Feedback, Mark, tools_called
from reflexion_graph.learning.pipeline import Learned, learn_from, with_dates
from reflexion_graph.memory import Playbook, Rule
from reflexion_graph.models import Model, redact
from reflexion_graph.prompts import teaching as prompts
from reflexion_graph.prompts.rules import without_rules
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking

logger = logging.getLogger("reflexion_graph")

TEACHING_TOOLS = ("remember", "forget")

_TURNS_SHOWN = 12
"""The messages before the user's words that the reflector sees, to learn what "it" or "that" means."""
_AGAINST_POLICY = "It contradicts the policy, which holds until a person changes it."
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True, kw_only=True)
class Chat(Feedback):
    """A conversation that is under way, and what can be taught in it."""

    messages: Sequence[BaseMessage]
    reflector: Model
    memory: Playbook

    @property
    def mark(self) -> Mark:
        """This is no verdict on an earlier reply, so no mark is read, and a client cannot forge one."""
        return Mark()

    async def remember(self, quote: str, calls: Calls) -> str:
        before = await calls.run(self._own_rules, queued=False)
        if not _plain(quote):
            return _listing(before)
        if not self.memory.learns:
            return "Not kept: this memory is read-only."
        places = [place for place, said in self._said().items() if _plain(quote) in _plain(said)]
        if not places:
            return (
                "Not kept: the user did not write these words in this conversation. If they asked you to "
                "keep something, call again with their exact words, from one message."
            )
        learned = await self._learn(quote, places[-1], calls)
        return await calls.run(lambda: self._report(learned, before), queued=False)

    def forget(self, text: str) -> str:
        own = self._own_rules()
        named = [rule for rule in own if _plain(text) in (_plain(rule.text), _plain(with_dates(rule)))]
        if not named:
            return f"Not forgotten: none of this user's own notes has that text. {_listing(own)}"
        for rule in named:
            self.memory.forget(rule.id, user=self.user, thread=self.thread, namespace=rule.namespace)
        return f'Forgotten: "{named[0].text}"'

    async def learn_from_correction(self, calls: Calls) -> None:
        """If the user's last message follows a reply, keep what it teaches. A failure is only logged."""
        place, said = max(self._said().items(), default=(0, ""))
        follows_a_reply = any(isinstance(message, AIMessage) for message in self.messages[:place])
        was_taught = any(name in TEACHING_TOOLS for name in tools_called(self.messages[place:]))
        if was_taught or not (self.memory.learns and follows_a_reply and said.strip()):
            return
        try:
            await self._learn(said, place, calls)
        except Exception as error:
            logger.warning("The user's message could not be checked for a correction: %s", redact(str(error)))

    def _said(self) -> dict[int, str]:
        """What the user wrote, by the place of its message."""
        return {at: without_rules(each.text) for at, each in enumerate(self.messages) if is_users_own(each)}

    def _own_rules(self) -> list[Rule]:
        return self.memory.own_rules(**self.whose)

    async def _learn(self, quote: str, place: int, calls: Calls) -> Learned:
        """`quote` is in the message at `place`. Nothing after it is read: the user had not seen that."""
        messages = self.messages[max(place - _TURNS_SHOWN, 0) : place + 1]
        # The same words in another message are said anew: a user may change their mind, and change it back.
        run_id = "chat:" + digest(self.user, self.thread, [(each.id, each.text) for each in messages])
        tools = [name for name in self.tools if name not in TEACHING_TOOLS]
        feedback = replace(self, messages=messages, run_id=run_id, quote=quote, tools=tools)
        return await learn_from(feedback, self.reflector, self.memory, calls)

    def _report(self, learned: Learned, before: Sequence[Rule]) -> str:
        """`before` holds the rules that were the user's own before this call."""
        own = {rule.id: rule for rule in self._own_rules()}
        if learned.repeated:
            return f"These words were dealt with before. {_listing(list(own.values()))}"
        lines = [self._what_became_of(rule, own.get(rule.id)) for rule in (*learned.rules, *learned.merged)]
        lines += [f'No longer kept: "{rule.text}"' for rule in before if rule.id not in own]
        if learned.flagged:
            lines.append("The rule that the user disputes stays in use until a person has looked at it.")
        lines += [f'Not kept: "{each.text}" {each.reason}' for each in learned.skipped]
        return "\n".join(lines) or "Nothing changed."

    def _what_became_of(self, rule: Rule, own: Rule | None) -> str:
        """A waiting rule may be in another user's words, so only this user's `own` wording is quoted."""
        if rule.state == "rejected":
            return "Not kept: a reviewer has rejected this rule before."
        if rule.has_expired():
            return f"Not in use: its last day, {rule.expires}, has passed."
        if own is None and rule.state == "promoted":
            return f'In use for everyone: "{with_dates(rule)}"'
        if own is None:
            return (
                "Waiting for review. It will hold in other conversations only once a person has approved it."
            )
        text = with_dates(own)
        for layer in self.memory.layers(self.namespace):
            hidden = self.memory.get(*own.hides, counts=False, namespace=layer)
            if any(each.policy and each.state == "promoted" for each in hidden):
                return f'Waiting for review: "{text}" {_AGAINST_POLICY}'
        if self.user is None and rule.state == "pending":
            return f'Waiting for review: "{text}" Until then it holds only in this conversation.'
        if self.user is None:
            return f'Kept for this conversation only, since nobody said who the user is: "{text}"'
        return f'Kept for this user: "{text}"'


def teaching_tools(chat_of: Callable[[ToolRuntime[Any, Any]], Chat]) -> list[BaseTool]:
    """The tools for `teach=True`. Each answers with what really happened, also when that is an error."""

    def remember(runtime: ToolRuntime[Any, Any], quote: Annotated[str, prompts.QUOTE]) -> str:
        return run_blocking(_answer(chat_of(runtime).remember(quote, BLOCKING)))

    async def aremember(runtime: ToolRuntime[Any, Any], quote: str) -> str:
        return await _answer(chat_of(runtime).remember(quote, AWAITED))

    def forget(runtime: ToolRuntime[Any, Any], rule: Annotated[str, prompts.RULE]) -> str:
        return run_blocking(_answer(BLOCKING.run(partial(chat_of(runtime).forget, rule))))

    async def aforget(runtime: ToolRuntime[Any, Any], rule: str) -> str:
        return await _answer(AWAITED.run(partial(chat_of(runtime).forget, rule), queued=False))

    return [
        StructuredTool.from_function(remember, aremember, description=prompts.REMEMBER),
        StructuredTool.from_function(forget, aforget, description=prompts.FORGET),
    ]


async def _answer(work: Awaitable[str]) -> str:
    try:
        return await work
    except GraphBubbleUp:
        raise
    except Exception as error:
        logger.warning("A call of `remember` or `forget` failed: %s", redact(str(error)))
        return "Not done: the memory could not be changed just now. The user can try again later."


def _listing(own: Sequence[Rule]) -> str:
    if not own:
        return "You remember nothing about this user."
    return "\n- ".join(["You remember this about the user:", *map(with_dates, own)])


def _plain(text: str) -> str:
    """Without what a model changes when it copies: case, spacing, the style of quotes, and a final stop."""
    folded = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).casefold()
    return " ".join(folded.split()).strip(" .!\"'-")
