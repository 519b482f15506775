"""Reading the messages of a trial: its actions, its reply, and a transcript of both."""

import json
import re
import sys
from collections.abc import Container, Sequence

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    InvalidToolCall,
    ToolCall,
    ToolMessage,
)

from reflexion_graph.core.text import reply_text, shorten

_NOT_RUN = "This call was not run."
ATTACHMENTS = {
    **dict.fromkeys(["image", "image_url", "input_image"], "[image]"),
    **dict.fromkeys(["audio", "input_audio"], "[audio]"),
    **dict.fromkeys(["file", "input_file", "document", "text-plain", "media", "video"], "[file]"),
}
"""The types of content block, as LangChain and the providers name them, and the mark for each."""
MOST_ATTACHMENTS = 8
NOT_SHOWN = {"reasoning", "thinking", "redacted_thinking", "reasoning_content", "step_start", "cache_point"}
"""The types of block that hold a model's reasoning, or nothing."""
_SHOWN_APART = {"text", "tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call"}
_BINARY = re.compile(r"[\w+/=-]{400,}", re.ASCII)
_CONTINUED = "\n  | "
"""Starts each further line of a message, so that no text can pass for another speaker's turn."""
_SHORTEST_ENTRY = 120
_SPEAKERS = {"ai": "Assistant", "human": "User", "system": "System", "tool": "Result"}


def added_to(known_ids: Container[str | None], messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    return [message for message in messages if message.id not in known_ids]


def paired(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Drop each result that follows no call, and answer each call that has none. Providers refuse both."""
    mended: list[BaseMessage] = []
    waiting: list[tuple[str | None, str]] = []

    def answer_the_rest() -> None:
        mended.extend(ToolMessage(why, tool_call_id=call, status="error") for call, why in waiting if call)
        waiting.clear()

    for message in messages:
        if not isinstance(message, ToolMessage):
            answer_the_rest()
            if isinstance(message, AIMessage):
                waiting += [(call["id"], _NOT_RUN) for call in message.tool_calls]
                waiting += [(call["id"], _why_not_run(call)) for call in message.invalid_tool_calls]
        elif answered := [each for each in waiting if each[0] == message.tool_call_id]:
            waiting.remove(answered[0])
        else:
            continue
        mended.append(message)
    answer_the_rest()
    return mended


def tool_steps(trajectory: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    """Each turn that called tools and has heard back, as (action, result)."""
    steps: list[tuple[str, list[str]]] = []
    for message in trajectory:
        if isinstance(message, AIMessage) and message.tool_calls:
            steps.append((", ".join(map(described_call, message.tool_calls)), []))
        elif isinstance(message, ToolMessage) and steps:
            steps[-1][1].append(message.text)
    return [(action, "\n".join(results)) for action, results in steps if results]


def actions(steps: Sequence[BaseMessage]) -> list[str]:
    """What an agent did, without its wording: its tool calls or, where it acts in text, what they brought."""
    calls = [
        described_call(call) for step in steps if isinstance(step, AIMessage) for call in step.tool_calls
    ]
    return calls or [str(step.text) for step in steps if isinstance(step, HumanMessage)]


def without_reply(trajectory: Sequence[BaseMessage], *, structured: bool) -> list[BaseMessage]:
    """The actions and their results, which a revision keeps."""
    steps = list(trajectory)
    # A structured response can come as a call to a tool that does nothing. That call is the reply.
    if (
        structured
        and len(steps) > 1
        and isinstance(steps[-1], ToolMessage)
        and isinstance(steps[-2], AIMessage)
    ):
        steps.pop()
    while steps and isinstance(steps[-1], AIMessage):
        steps.pop()
    return steps


def transcript(messages: Sequence[BaseMessage], limit: int, longest_result: int = sys.maxsize) -> str:
    """`messages` as text of at most `limit` characters. Long ones give way first, so every step shows."""
    entries = [
        shorten(entry, longest_result, _CONTINUED) if isinstance(message, ToolMessage) else entry
        for message in messages
        for entry in _entries(message)
    ]
    share = max(_fair_share(list(map(len, entries)), limit - len(entries) + 1), _SHORTEST_ENTRY)
    return shorten("\n".join(shorten(entry, share, _CONTINUED) for entry in entries), limit, _CONTINUED)


def _fair_share(lengths: list[int], room: int) -> int:
    """The length to which the longest must be cut for all to fit into `room`."""
    lengths = sorted(lengths, reverse=True)
    while lengths and lengths[-1] * len(lengths) <= room:
        room -= lengths.pop()
    return room // len(lengths) if lengths else sys.maxsize


def attachments(message: BaseMessage) -> list[dict[str, object]]:
    """The images and files of a message. Reasoning, tool calls and citations are not among them."""
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in ATTACHMENTS]


def attachments_in(messages: Sequence[BaseMessage]) -> list[dict[str, object]]:
    """The latest few images and files of `messages`, in order, to send along with their `transcript`."""
    return [block for message in messages for block in attachments(message)][-MOST_ATTACHMENTS:]


def broken_calls(message: BaseMessage) -> str:
    """What was wrong with each tool call in `message` whose arguments could not be read. Empty if none."""
    calls = message.invalid_tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(map(_why_not_run, calls))


def _why_not_run(call: InvalidToolCall) -> str:
    arguments = call.get("args") or ""
    try:
        is_object = isinstance(json.loads(arguments), dict)
        problem = "it could not be read" if is_object else "its arguments are not a JSON object"
    except (ValueError, RecursionError) as error:
        problem = f"its arguments are not valid JSON ({error})"
    tool = call.get("name") or "a tool"
    return f"The call to {tool} was not run, because {problem}. They were: {shorten(arguments, 400)}"


def last_human(messages: Sequence[BaseMessage]) -> HumanMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, HumanMessage)), None)


def _entries(message: BaseMessage) -> list[str]:
    text = reply_text(message) if isinstance(message, AIMessage) else message.text
    marks = [ATTACHMENTS[str(block["type"])] for block in attachments(message)]
    text = " ".join(filter(None, [*marks, text]))
    data = _data(message)
    entries = [f"Data: {data}"] if data else []
    if text or (message.type != "ai" and not data):
        entries.append(f"{_SPEAKERS.get(message.type, 'Message')}: {text}")
    if isinstance(message, AIMessage):
        entries += [f"Action: {described_call(call)}" for call in message.tool_calls]
        entries += [f"Action: {_why_not_run(call)}" for call in message.invalid_tool_calls]
    return [_CONTINUED.join(entry.splitlines()) for entry in entries]


def _data(message: BaseMessage) -> str:
    """The blocks that have no other place in a transcript, such as a provider's own search, as JSON."""
    known = {*ATTACHMENTS, *NOT_SHOWN, *_SHOWN_APART}
    blocks = [
        block.get("value") if block.get("type") == "non_standard" else block
        for block in message.content
        if isinstance(block, dict) and str(block.get("type")) not in known
    ]
    text = "\n".join(json.dumps(block, ensure_ascii=False, default=str) for block in blocks)
    return _BINARY.sub("[encoded data]", text)


def described_call(call: ToolCall) -> str:
    return f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, sort_keys=True, default=str)})"
