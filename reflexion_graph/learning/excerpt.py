"""Cutting a long conversation so that what the agent did stays readable."""

import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from reflexion_graph.core.transcript import transcript

_SHORTEST_RESULT = 200
_OPENING = 4
_ENDING = 12
_CALLS_PER_TOOL = 3


def excerpt(messages: Sequence[BaseMessage], limit: int) -> str:
    """A transcript of at most `limit` characters. Tool results are cut first, then the middle turns."""
    if _length(messages, sys.maxsize) <= limit:
        return transcript(messages, sys.maxsize)
    kept = messages if _length(messages, _SHORTEST_RESULT) <= limit else _main_turns(messages)
    sizes_that_fit = bisect_right(range(_SHORTEST_RESULT + 1, limit), limit, key=partial(_length, kept))
    return transcript(kept, limit, longest_result=_SHORTEST_RESULT + sizes_that_fit)


def _length(messages: Sequence[BaseMessage], longest_result: int) -> int:
    return len(transcript(messages, sys.maxsize, longest_result))


def _main_turns(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The opening, the ending, and each tool's last calls, so that many look-ups cannot hide one booking."""
    places = {*range(_OPENING), *range(len(messages) - _ENDING, len(messages))}
    uses: Counter[str] = Counter()
    for place, message in reversed(list(enumerate(messages))):
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        uses.update(call["name"] for call in calls)
        if any(uses[call["name"]] <= _CALLS_PER_TOOL for call in calls):
            places.update(range(place - 1, place + len(calls) + 1))  # With its cause and its results.
    kept: list[BaseMessage] = []
    for place, message in enumerate(messages):
        if place in places:
            kept.append(message)
        elif place - 1 in places:
            kept.append(SystemMessage("[turns left out]"))
    return kept
