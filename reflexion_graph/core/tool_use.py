"""What a trial's tools may have done to the world, which decides how the next trial may begin."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from reflexion_graph.core.server_tools import server_calls
from reflexion_graph.core.state import ToolUse


def is_read_only(metadata: Mapping[str, Any] | None) -> bool:
    """Whether a tool's metadata says so, under the name that MCP uses."""
    return metadata is not None and metadata.get("readOnlyHint") is True


def described(tools: Iterable[Any]) -> dict[str, bool]:
    """The name of each tool, function or provider's schema, and whether it is known to be read-only."""
    return {_name(tool): is_read_only(getattr(tool, "metadata", None)) for tool in tools}


def _name(tool: Any) -> str:
    if isinstance(tool, Mapping):
        return str(tool.get("name") or tool.get("function", {}).get("name") or tool.get("type"))
    return str(getattr(tool, "name", None) or tool.__name__)


def tool_use(
    steps: Sequence[BaseMessage],
    reply: BaseMessage,
    tools: Mapping[str, bool],
    seen_to_run: Mapping[str, bool],
) -> ToolUse:
    """`tools` and `seen_to_run` say of each name whether it is read-only."""
    if "remote_mcp" in server_calls(reply):  # The call is part of the reply, so a revision cannot keep it.
        return "hidden"
    if any("remote_mcp" in server_calls(step) for step in steps):
        return "write"
    read_only = {**seen_to_run, **tools}
    answered = _answered(steps)
    # A call of a tool that does not exist is answered with an error, and does nothing.
    if not all(read_only.get(call["name"], result.status == "error") for call, result in answered):
        return "write"
    if not answered and not all(seen_to_run.values()):
        return "hidden"
    return "read" if answered or seen_to_run or any(map(server_calls, [*steps, reply])) else "none"


def earlier_result(
    call: ToolCall,
    messages: Sequence[BaseMessage],
    kept_ids: Container[str | None],
    tools: Mapping[str, bool],
) -> ToolMessage | None:
    """What `call` gave before, if a revision only repeats it.

    After a call that is new, such as an edit, the same call may be needed again, such as a run of the tests.
    """
    first_kept = next((at for at, message in enumerate(messages) if message.id in kept_ids), None)
    if first_kept is None or tools.get(call["name"]):
        return None
    standing: list[tuple[ToolCall, ToolMessage]] = []
    for made, result in _answered(messages[first_kept:]):
        if result.id in kept_ids:
            standing.append((made, result))
        elif not tools.get(made["name"]) and _result_of(made, standing) is None:
            return None
    return _result_of(call, standing)


def _result_of(call: ToolCall, answered: Sequence[tuple[ToolCall, ToolMessage]]) -> ToolMessage | None:
    same = (
        result for made, result in answered if made["name"] == call["name"] and made["args"] == call["args"]
    )
    worked = [result for result in same if result.status != "error"]
    return worked[-1] if worked else None


def _answered(messages: Sequence[BaseMessage]) -> list[tuple[ToolCall, ToolMessage]]:
    calls: dict[str | None, ToolCall] = {}
    answered: list[tuple[ToolCall, ToolMessage]] = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            answered.append((calls[message.tool_call_id], message))
    return answered
