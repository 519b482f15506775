"""Reading the messages of a trial: its calls, their results, and its reply."""

import json
from collections.abc import Container, Sequence

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    InvalidToolCall,
    ToolCall,
    ToolMessage,
)

from reflexion_graph.core.text import shorten

_NOT_RUN = "This call was not run."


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
                waiting += [(call["id"], why_not_run(call)) for call in message.invalid_tool_calls]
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


def broken_calls(message: BaseMessage) -> str:
    """What was wrong with each tool call in `message` whose arguments could not be read. Empty if none."""
    calls = message.invalid_tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(map(why_not_run, calls))


def why_not_run(call: InvalidToolCall) -> str:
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


def described_call(call: ToolCall) -> str:
    return f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, sort_keys=True, default=str)})"
