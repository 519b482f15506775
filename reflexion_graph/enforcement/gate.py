"""Stopping a tool call that breaks a rule.

The calls of a turn are checked together as soon as the model makes them, and the verdict is kept in its
message, where parallel calls and a resumed run find it. A call that has changed since, or that comes from an
agent that we did not build, is checked by a callback at the moment that its tool starts.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables.config import RunnableConfig, merge_configs

from reflexion_graph.actors.failure import CallStopped
from reflexion_graph.core.attempt import Check
from reflexion_graph.core.messages import message_in
from reflexion_graph.core.trajectory import described_call
from reflexion_graph.enforcement.checks import Enforcer
from reflexion_graph.enforcement.record import AS_RUN, CHECKS
from reflexion_graph.runtime.calls import BLOCKING, Calls, run_blocking
from reflexion_graph.runtime.hooks import ToolHandler, ToolResult
from reflexion_graph.runtime.langgraph_internals import as_edited

_TURN = "reflexion_turn_checks"


async def check_turn(
    said: Sequence[BaseMessage], conversation: Sequence[BaseMessage], enforcer: Enforcer, calls: Calls
) -> None:
    """Check the calls that a model just made, if rules are tied to them. Its message keeps the verdict."""
    turn = next((message for message in reversed(said) if isinstance(message, AIMessage)), None)
    if not (turn and turn.tool_calls and enforcer.rules):
        return
    # The user sees the words that come with a call. They are no reply to retry, so they are dropped.
    if await calls.run(partial(enforcer.is_forbidden, turn.text)):
        blocks = [block for block in turn.content if isinstance(block, dict) and block.get("type") != "text"]
        turn.content = [*blocks] or ""
    if tied := _tied(turn.tool_calls, enforcer):
        checks = await enforcer.check_calls(tied, conversation, calls)
        verdict = {"calls": list(map(described_call, tied)), "checks": checks}
        turn.response_metadata = {**turn.response_metadata, _TURN: verdict}


async def call_if_allowed(
    request: ToolCallRequest,
    handler: ToolHandler,
    enforcer: Enforcer,
    instructions: BaseMessage,
    calls: Calls,
) -> ToolResult:
    """The tool's result, or a message that says why it did not run."""
    messages = request.state["messages"]
    at = max(at for at, message in enumerate(messages) if isinstance(message, AIMessage))
    turn = messages[at]
    conversation = [instructions, *messages[:at]]
    call = as_edited(request.tool_call, request.state)
    gate = Gate(enforcer, conversation, call)
    try:
        if enforcer.tied_to(call["name"]):
            others = [as_edited(each, request.state) for each in turn.tool_calls]
            planned = [call if each["id"] == call["id"] else each for each in others]
            tied = _tied(planned if call in planned else [call], enforcer)
            checks = _kept_checks(turn, tied) or await enforcer.check_calls(tied, conversation, calls)
            gate.admit(call, checks[tied.index(call)])
        gate.watch(request.runtime.config)
        result = await handler(request)
    except CallStopped as stopped:
        result = ToolMessage(stopped.feedback, tool_call_id=call["id"], name=call["name"], status="error")
    if message := message_in(result):
        if gate.checks:
            message.response_metadata[CHECKS] = gate.checks
        if described_call(gate.call) not in map(described_call, turn.tool_calls):
            message.response_metadata[AS_RUN] = {"name": gate.call["name"], "args": gate.call["args"]}
    return result


def _kept_checks(turn: AIMessage, tied: Sequence[ToolCall]) -> list[Check]:
    """The verdict of `check_turn`, unless a call has changed since."""
    verdict = turn.response_metadata.get(_TURN, {})
    return verdict["checks"] if verdict.get("calls") == list(map(described_call, tied)) else []


def _tied(made: Sequence[ToolCall], enforcer: Enforcer) -> list[ToolCall]:
    return [call for call in made if enforcer.tied_to(call["name"])]


class Gate(BaseCallbackHandler):
    """Raises `CallStopped` when a tool is about to start on a call that must not run."""

    raise_error = True
    ignore_chain = ignore_llm = ignore_chat_model = True

    def __init__(
        self, enforcer: Enforcer, conversation: Sequence[BaseMessage], call: ToolCall | None = None
    ) -> None:
        self.call = call or ToolCall(name="", args={}, id="")
        """The call that it was set up for, as that last stood."""
        self.checks: list[Check] = []
        self._enforcer = enforcer
        self._conversation = list(conversation)
        self._known: dict[str, Check] = {}

    def watch(self, config: RunnableConfig) -> None:
        """Guard every tool that runs under `config`, however deep."""
        config["callbacks"] = merge_configs(config, {"callbacks": [self]})["callbacks"]

    def admit(self, call: ToolCall, check: Check) -> None:
        if described_call(call) not in self._known:
            self._known[described_call(call)] = check
            self.checks.append(check)
        if refusal := self._enforcer.refusal(call, check):
            raise CallStopped(refusal)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        args = {"input": input_str} if kwargs.get("inputs") is None else kwargs["inputs"]
        call = ToolCall(name=serialized["name"], args=args, id=kwargs.get("tool_call_id"))
        if call["id"] == self.call["id"]:
            self.call = call
        if self._enforcer.tied_to(call["name"]):
            check = self._known.get(described_call(call))
            if check is None:  # In an async run, LangChain calls this method in a thread.
                [check] = run_blocking(self._enforcer.check_calls([call], self._conversation, BLOCKING))
            self.admit(call, check)
        self._conversation.append(AIMessage("", tool_calls=[call]))

    def on_tool_end(self, output: Any, **kwargs: Any) -> None:
        self._conversation.append(message_in(output) or ToolMessage(str(output), tool_call_id=""))
        self._known.clear()  # The result may change what the same call would get.
