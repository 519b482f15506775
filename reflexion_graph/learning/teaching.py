"""Learning in the chat itself: the `remember` and `forget` tools, and the check for a correction."""

import logging
import unicodedata
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Annotated, Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphBubbleUp

from reflexion_graph.core.identity import digest, is_users_own
from reflexion_graph.learning.conversation import read_conversation
from reflexion_graph.learning.feedback import Feedback, Learned, Teacher, with_dates
from reflexion_graph.learning.outcomes import Namespace
from reflexion_graph.memory import Playbook, Rule
from reflexion_graph.models import Model, redact
from reflexion_graph.prompts import teaching as prompts
from reflexion_graph.prompts.rules import without_rules
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking

logger = logging.getLogger("reflexion_graph")

TEACHING_TOOLS = ("remember", "forget")

_TURNS_SHOWN = 12
"""The messages before the user's words that the reflector sees, to learn what "it" or "that" means."""
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True, kw_only=True)
class Chat:
    """A conversation that is under way, and whose it is."""

    messages: Sequence[BaseMessage]
    reflector: Model
    namespace: Namespace = None
    user: str | None = None
    thread: str | None = None
    instructions: str = ""
    tools: Sequence[str] = ()
    config: RunnableConfig | None = None

    @property
    def whose(self) -> dict[str, Any]:
        """The keywords by which a memory finds this user's own rules."""
        return {"namespace": self.namespace, "user": self.user, "thread": self.thread}


def teaching_tools(memory: Playbook, chat_of: Callable[[ToolRuntime[Any, Any]], Chat]) -> list[BaseTool]:
    """The tools for `teach=True`. Each answers with what really happened, also when that is an error."""

    def remember(runtime: ToolRuntime[Any, Any], quote: Annotated[str, prompts.QUOTE]) -> str:
        return run_blocking(_answer(_remember(quote, chat_of(runtime), memory, BLOCKING)))

    async def aremember(runtime: ToolRuntime[Any, Any], quote: str) -> str:
        return await _answer(_remember(quote, chat_of(runtime), memory, AWAITED))

    def forget(runtime: ToolRuntime[Any, Any], rule: Annotated[str, prompts.RULE]) -> str:
        return run_blocking(_answer(_forget(rule, chat_of(runtime), memory, BLOCKING)))

    async def aforget(runtime: ToolRuntime[Any, Any], rule: str) -> str:
        return await _answer(_forget(rule, chat_of(runtime), memory, AWAITED))

    return [
        StructuredTool.from_function(remember, aremember, description=prompts.REMEMBER),
        StructuredTool.from_function(forget, aforget, description=prompts.FORGET),
    ]


async def learn_from_correction(chat: Chat, memory: Playbook, calls: Calls) -> None:
    """If the user's last message follows a reply, keep what it teaches. A failure is only logged."""
    turn = list(takewhile(lambda message: not is_users_own(message), reversed(chat.messages)))
    place = len(chat.messages) - len(turn) - 1
    follows_a_reply = any(isinstance(message, AIMessage) for message in chat.messages[: max(place, 0)])
    calls_made = [call["name"] for each in turn if isinstance(each, AIMessage) for call in each.tool_calls]
    if not (memory.learns and follows_a_reply) or set(calls_made) & set(TEACHING_TOOLS):
        return
    try:
        await _learn(without_rules(chat.messages[place].text), place, chat, memory, calls)
    except Exception as error:
        logger.warning("The user's message could not be checked for a correction: %s", redact(str(error)))


async def _answer(work: Awaitable[str]) -> str:
    try:
        return await work
    except GraphBubbleUp:
        raise
    except Exception as error:
        logger.warning("A call of `remember` or `forget` failed: %s", redact(str(error)))
        return "Not done: the memory could not be changed just now. The user can try again later."


async def _remember(quote: str, chat: Chat, memory: Playbook, calls: Calls) -> str:
    if not _plain(quote):
        return await calls.run(lambda: _listing(memory.own_rules(**chat.whose)), queued=False)
    if not memory.learns:
        return "Not kept: this memory is read-only."
    places = [
        place
        for place, message in enumerate(chat.messages)
        if is_users_own(message) and _plain(quote) in _plain(without_rules(message.text))
    ]
    if not places:
        return (
            "Not kept: the user did not write these words in this conversation. If they asked you to keep "
            "something, call again with their exact words, from one message."
        )
    before = await calls.run(lambda: memory.own_rules(**chat.whose), queued=False)
    learned = await _learn(quote, places[-1], chat, memory, calls)
    return await calls.run(lambda: _report(learned, before, chat, memory), queued=False)


async def _learn(said: str, place: int, chat: Chat, memory: Playbook, calls: Calls) -> Learned:
    """`said` is in the message at `place`. Nothing after it is read: the user had not seen that."""
    messages = chat.messages[max(place - _TURNS_SHOWN, 0) : place + 1]
    # The same words in another message are said anew: a user may change their mind, and change it back.
    run_id = "chat:" + digest(chat.user, chat.thread, [(each.id, each.text) for each in messages])
    # This is no verdict on an earlier reply, so no mark is read, and a client cannot forge one.
    unmarked = [message.model_copy(update={"response_metadata": {}}) for message in messages]
    teacher = Teacher(
        reflector=chat.reflector, memory=memory, calls=calls, namespace=chat.namespace, config=chat.config
    )
    return await teacher.learn(
        read_conversation(unmarked, chat.instructions, run_id),
        Feedback(comment=said.strip(), in_chat=True, user=chat.user, thread=chat.thread),
        [name for name in chat.tools if name not in TEACHING_TOOLS],
    )


def _report(learned: Learned, before: Sequence[Rule], chat: Chat, memory: Playbook) -> str:
    """`before` holds the rules that were the user's own before this call."""
    own = {rule.id: rule for rule in memory.own_rules(**chat.whose)}
    if learned.repeated:
        return f"These words were dealt with before. {_listing(list(own.values()))}"
    lines = [_what_became_of(rule, own, chat, memory) for rule in (*learned.rules, *learned.merged)]
    lines += [f'No longer kept: "{rule.text}"' for rule in before if rule.id not in own]
    if learned.flagged:
        lines.append("The rule that the user disputes stays in use until a person has looked at it.")
    lines += [f'Not kept: "{each.text}" {each.reason}' for each in learned.skipped]
    return "\n".join(lines) or "Nothing changed."


def _what_became_of(rule: Rule, own: dict[str, Rule], chat: Chat, memory: Playbook) -> str:
    """A waiting rule may be in another user's words, so only this user's own wording is quoted."""
    if rule.state == "rejected":
        return "Not kept: a reviewer has rejected this rule before."
    if rule.has_expired():
        return f"Not in use: its last day, {rule.expires}, has passed."
    if rule.id not in own:
        if rule.state == "promoted":
            return f'In use for everyone: "{with_dates(rule)}"'
        return "Waiting for review. It will hold in other conversations only once a person has approved it."
    text = with_dates(own[rule.id])
    overridden = (
        each
        for layer in memory.layers(chat.namespace)
        for each in memory.get(*own[rule.id].hides, counts=False, namespace=layer)
    )
    if any(each.policy and each.state == "promoted" for each in overridden):
        return (
            f'Waiting for review: "{text}" It contradicts the policy, which holds until a person changes it.'
        )
    if chat.user is None and rule.state == "pending":
        return f'Waiting for review: "{text}" Until then it holds only in this conversation.'
    if chat.user is None:
        return f'Kept for this conversation only, since nobody said who the user is: "{text}"'
    return f'Kept for this user: "{text}"'


async def _forget(text: str, chat: Chat, memory: Playbook, calls: Calls) -> str:
    def forget() -> str:
        own = memory.own_rules(**chat.whose)
        named = [rule for rule in own if _plain(text) in (_plain(rule.text), _plain(with_dates(rule)))]
        if not named:
            return f"Not forgotten: none of this user's own notes has that text. {_listing(own)}"
        for rule in named:
            memory.forget(rule.id, user=chat.user, thread=chat.thread, namespace=rule.namespace)
        return f'Forgotten: "{named[0].text}"'

    return await calls.run(forget, queued=False)


def _listing(own: Sequence[Rule]) -> str:
    if not own:
        return "You remember nothing about this user."
    return "\n- ".join(["You remember this about the user:", *map(with_dates, own)])


def _plain(text: str) -> str:
    """Without what a model changes when it copies: case, spacing, the style of quotes, and a final stop."""
    folded = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS).casefold()
    return " ".join(folded.split()).strip(" .!\"'-")
