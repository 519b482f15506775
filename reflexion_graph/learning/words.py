"""Checks on the words of a rule that a model wrote: whose they are, and what they lose or give away."""

import re
from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.learning.privacy import contact_details

# Thai, Japanese and Chinese put no space between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_LINK = re.compile(r"(?:https?://|www\.)[^\s\"'<>()]*[\w/]")
_ARTICLES = {"a", "an", "the"}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEGATION = re.compile(
    r"\b(?:not|no|never|none|nothing|nor|cannot|avoid|without|except|unless|forbidden|\w+n['\u2019]t"
    r"|nicht|kein\w*|nie|niemals|pas|jamais|nunca|n\u00e3o|non|niet|geen|\u043d\u0435)\b"
    r"|[\u4e0d\u6ca1\u7981\u52ff]|\u306a\u3044|\u307e\u305b\u3093",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|$)|\bbut\b")
_SHARED_WORDS = 0.25


def copies_from(written: Iterable[str], others: Iterable[str], own: str) -> bool:
    """Whether `written` has a word that only `others` could have given it."""
    return bool((_words_in(*written) & _words_in(*others)) - _words_in(own))


def echoes_agent(rule: str, turns: Sequence[BaseMessage]) -> bool:
    """Whether a rule repeats what the agent said, which may come from a web page, and not the user."""
    users = [turn.text for turn in turns if is_users_own(turn)]
    replies = [turn for turn in turns if isinstance(turn, AIMessage)]
    arguments = [str(call["args"]) for reply in replies for call in reply.tool_calls]
    agents = [reply.text for reply in replies] + arguments
    if any(link not in "\n".join(users) and link in "\n".join(agents) for link in _LINK.findall(rule)):
        return True
    # Short words, such as "the", are anybody's.
    own = {word for word in _words_in(rule) if len(word) > 3 or not word.isascii() or word.isdigit()}
    users_alone = own & (_words_in(*users) - _words_in(*agents))
    agents_alone = own & (_words_in(*agents) - _words_in(*users))
    return not users_alone and len(agents_alone) > len(own) / 2


def _words_in(*texts: str) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text.casefold())}


def stands_for(merged: str, rule: str) -> bool:
    """Whether `merged` can take the place of `rule`. A model may group unrelated rules, or drop a "not"."""
    own = _words_in(rule)
    is_related = len(own & _words_in(merged)) >= _SHARED_WORDS * len(own)
    keeps_its_sense = all(_is_negated_alike(clause, merged) for clause in _clauses(rule))
    return is_related and keeps_its_sense and values_in(rule) <= values_in(merged)


def _is_negated_alike(clause: str, merged: str) -> bool:
    """Whether the part of `merged` that is most like `clause` says "not" just when `clause` does."""
    own = _words_in(_NEGATION.sub("", clause))
    overlaps = {part: len(own & _words_in(part)) for part in _clauses(merged)}
    closest = [part for part, overlap in overlaps.items() if overlap == max(overlaps.values())]
    return any(bool(_NEGATION.search(part)) == bool(_NEGATION.search(clause)) for part in closest)


def _clauses(text: str) -> list[str]:
    return [clause for clause in _CLAUSE_END.split(text) if clause.strip()]


def values_in(text: str) -> set[str]:
    return {*_NUMBER.findall(text), *contact_details(text)}


def holds_answer(rule: str, reference: str) -> bool:
    """Whether the rule gives away `reference`, the answer to its task."""
    words = _bare(reference)
    if reference.strip().lower() in _ARTICLES:  # Such as option A, which is not the "a" of a sentence.
        return bool(re.search(rf"(?<!^)(?<![.!?] )\b{reference.strip().upper()}\b", rule))
    # Symbols have no words, and scripts such as Chinese put no space between theirs.
    if not words or not reference.isascii():
        return reference.strip().casefold() in rule.casefold() or bool(words and words in _bare(rule))
    return f" {words} " in f" {_bare(rule)} "


def _bare(text: str) -> str:
    bare = re.sub(r"(?<=\w)[.,](?=\w)", "", text.casefold())
    return " ".join(word for word in re.findall(r"\w+", bare) if word not in _ARTICLES)
