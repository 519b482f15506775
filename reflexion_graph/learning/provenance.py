"""Whose words a rule is made of. A prompt asks the reflector to keep to the speaker's, and these check it."""

import re
from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph.core.identity import is_users_own

# Thai, Japanese and Chinese put no space between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_LINK = re.compile(r"(?:https?://|www\.)[^\s\"'<>()]*[\w/]")


def copies_from(written: Iterable[str], others: Iterable[str], own: str) -> bool:
    """Whether `written` has a word that only `others` could have given it."""
    return bool((words_in(*written) & words_in(*others)) - words_in(own))


def echoes_agent(rule: str, turns: Sequence[BaseMessage]) -> bool:
    """Whether a rule repeats what the agent said, which may come from a web page, and not the user."""
    users = [turn.text for turn in turns if is_users_own(turn)]
    replies = [turn for turn in turns if isinstance(turn, AIMessage)]
    arguments = [str(call["args"]) for reply in replies for call in reply.tool_calls]
    agents = [reply.text for reply in replies] + arguments
    if any(link not in "\n".join(users) and link in "\n".join(agents) for link in _LINK.findall(rule)):
        return True
    # Short words, such as "the", are anybody's.
    own = {word for word in words_in(rule) if len(word) > 3 or not word.isascii() or word.isdigit()}
    users_alone = own & (words_in(*users) - words_in(*agents))
    agents_alone = own & (words_in(*agents) - words_in(*users))
    return not users_alone and len(agents_alone) > len(own) / 2


def words_in(*texts: str) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text.casefold())}
