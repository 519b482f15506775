"""Keeping an actor whose tools we do not run from doing again, in a revision, what it has done."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from reflexion_graph.actors.failure import CallStopped
from reflexion_graph.core.tool_use import earlier_result, is_read_only
from reflexion_graph.prompts.loop import ALREADY_RUN
from reflexion_graph.runtime.langgraph_internals import ToolNodeAnswer


class _Repeated(CallStopped, ToolNodeAnswer):
    """An agent with a `ToolNode` gets it as the result, and goes on. Any other loses its trial."""

    def __repr__(self) -> str:
        return "A repeated call was not run."  # LangChain logs this, so it must not hold the result.


class RepeatGuard(BaseCallbackHandler):
    """Stops a tool that is about to start on a call that only repeats one of `kept`."""

    raise_error = True
    ignore_chain = ignore_llm = ignore_chat_model = True

    def __init__(self, kept: Sequence[BaseMessage], tools: Mapping[str, bool]) -> None:
        self._messages = list(kept)
        self._kept_ids = {message.id for message in kept}
        self._tools = dict(tools)
        self._running: dict[UUID, ToolCall] = {}

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        call = ToolCall(name=serialized["name"], args=kwargs.get("inputs") or {}, id=str(run_id))
        self._tools.setdefault(call["name"], is_read_only(kwargs.get("metadata")))
        if earlier := earlier_result(call, self._messages, self._kept_ids, self._tools):
            raise _Repeated(ALREADY_RUN + earlier.text)
        self._running[run_id] = call

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._running.pop(run_id)
        self._messages += [AIMessage("", tool_calls=[call]), ToolMessage("", tool_call_id=call["id"])]
