"""Logged messages, in any provider's or framework's form, as LangChain's objects."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from reflexion_graph.core.transcript import NOT_SHOWN
from reflexion_graph.learning.logs.blocks import as_content, as_data, first, kind_of, listed

_ROLES: dict[str, type[BaseMessage]] = {
    **dict.fromkeys(["user", "human", "customer"], HumanMessage),
    **dict.fromkeys(["assistant", "ai", "model", "agent", "bot", "gpt"], AIMessage),
    **dict.fromkeys(["system", "developer"], SystemMessage),
    **dict.fromkeys(["tool", "function"], ToolMessage),
}
_CONTENT = ("parts", "content", "text", "value")
_CALLS = {"tool_use", "tool_call", "function_call", "custom_tool_call"}
_RESULTS = {"tool_result", "function_response", "function_call_output", "custom_tool_call_output"}
_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "id")


def read_messages(logged: Iterable[Any]) -> list[BaseMessage]:
    """Every tool call ends up in `tool_calls`, and every tool result is a `ToolMessage`.

    A message's `.text` is what its speaker said, and no more. Whatever is not understood stays, as data.
    """
    if isinstance(logged, str | Mapping | BaseMessage):
        raise TypeError(f'Give a list of messages, as in result["messages"], not a {type(logged).__name__}.')
    messages: list[BaseMessage] = []
    for number, item in enumerate(logged, 1):
        try:
            messages += _read(_fields(item))
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error).partition("\n")[0][:160].rstrip(".")
            raise ValueError(f"message {number} cannot be read: {cause}.") from None
    return messages


def _fields(item: Any) -> Mapping[str, Any]:
    match item:
        case BaseMessage():
            return dict(item)
        case [str(role), content]:
            return {"role": role, "content": content}
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:  # From `dumpd`.
            return {"type": name, **fields}
        case {"type": str(name), "data": {"content": _} as fields}:  # From `messages_to_dict`.
            return {**fields, "type": name}
        case Mapping() if first(item, "role", "from", "type"):
            return item
    if hasattr(item, "model_dump"):  # An object of a provider's SDK.
        return _fields(item.model_dump())
    raise ValueError('it has no role. Give an object such as {"role": "user", "content": "Hi"}')


def _read(fields: Mapping[str, Any]) -> list[BaseMessage]:
    """One message, and the tool results that some providers keep inside it."""
    role = str(first(fields, "role", "from", "type")).strip().lower()
    speaker = _ROLES.get(role.removesuffix("chunk").removesuffix("message"))
    if speaker is None:  # The Responses API lists as items what the others keep in a reply's content.
        if kind_of(fields) in NOT_SHOWN:
            return []
        return [_result(fields) if kind_of(fields) in _RESULTS else _reply({}, [fields], {})]

    # Where LangChain keeps a refusal, and the calls of its older versions.
    fields = {**fields.get("additional_kwargs", {}), **{k: v for k, v in fields.items() if v is not None}}
    blocks = listed(first(fields, *_CONTENT)) + listed(fields.get("refusal"))
    if not (blocks or fields.keys() & {*_CONTENT, "tool_calls", "function_call"}):
        blocks = [as_data(fields)]
    results: list[BaseMessage] = [_result(block) for block in blocks if kind_of(block) in _RESULTS]
    said = [block for block in blocks if kind_of(block) not in _RESULTS]
    # The metadata names the run and its rules, and tells a middleware's message from a user's.
    kept = {key: fields[key] for key in ("id", "response_metadata", "additional_kwargs") if fields.get(key)}
    if speaker is AIMessage:
        return [_reply(fields, said, kept), *results]
    if speaker is ToolMessage:
        own = ToolMessage(as_content(said), tool_call_id=fields.get("tool_call_id", ""), **kept)
        return [*results, own] if said or not results else results
    content = as_content(said, without_our_rules=True)
    return [*results, speaker(content, **kept)] if content else results


def _reply(fields: Mapping[str, Any], blocks: list[Any], kept: Mapping[str, Any]) -> AIMessage:
    in_content = [block for block in blocks if kind_of(block) in _CALLS]
    calls = [_call(each) for each in listed(first(fields, "tool_calls", "function_call")) or in_content]
    broken = [call for call in calls if isinstance(call["args"], str)]
    return AIMessage(
        as_content([block for block in blocks if kind_of(block) not in _CALLS]),
        tool_calls=[call for call in calls if call not in broken],
        invalid_tool_calls=fields.get("invalid_tool_calls") or broken,
        **kept,
    )


def _call(given: Mapping[str, Any]) -> dict[str, Any]:
    """Its `args` stay text if the agent wrote no JSON object."""
    call = {**given, **(first(given, "function", "custom", "tool_use", "function_call") or {})}
    arguments = first(call, "args", "arguments", "input") or {}
    if kind_of(given) in ("custom", "custom_tool_call"):  # These take free text.
        arguments = {"input": arguments}
    elif isinstance(arguments, str):
        with suppress(ValueError):
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict) else arguments
    if not isinstance(arguments, dict | str):
        arguments = json.dumps(arguments)
    name = first(call, "name", "tool_name") or ""
    return {"name": name, "args": arguments, "id": str(first(call, *_CALL_ID) or "")}


def _result(block: Mapping[str, Any]) -> ToolMessage:
    result = first(block, "tool_result", "function_response") or block
    output = first(result, "content", "output", "response", "result")
    return ToolMessage(as_content(listed(output)), tool_call_id=first(result, *_CALL_ID) or "")
