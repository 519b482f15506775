"""The paper's ReAct actor: Thought, Action and Observation in plain text, for models without tool calling."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, tool
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from reflexion_graph.actors.failure import OVERFLOWED, CallStopped, TrialFailed
from reflexion_graph.actors.react_parser import FINISH, ReactStep, parse_step, tool_arguments
from reflexion_graph.actors.react_writer import as_text, described, dialogue, observed, parameters_of
from reflexion_graph.actors.watcher import stuck_feedback
from reflexion_graph.core.text import reply_text
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts.react import NO_ACTION, REACT, UNKNOWN_ACTION
from reflexion_graph.prompts.template import check_template
from reflexion_graph.runtime.calls import Calls, Step

State = dict[str, Any]


def text_react(
    model: ModelLike,
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    max_steps: int = 10,
    prompt: str = REACT,
) -> Runnable[State, State]:
    """An actor that uses `tools` by writing `Action: name[input]`, and ends with `Action: finish[answer]`.

    Its trajectory holds ordinary tool calls and tool messages, and its last message is the answer alone.
    `prompt` replaces the system prompt, and may use `{tools}` and `{max_steps}`.
    """
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}.")
    check_template(prompt, "tools", "max_steps")
    converted = [each if isinstance(each, BaseTool) else tool(each) for each in tools]
    names = [each.name.lower() for each in converted]
    for name in names:
        if name == FINISH:
            raise ValueError("`finish` is the action that gives the answer. Give that tool another name.")
        if names.count(name) > 1:
            raise ValueError(f"Two tools are called {name}. Set the `name` of one of them.")
    system = prompt.format(tools="\n".join(map(described, converted)), max_steps=max_steps)
    actor = _Actor(Model(model), ToolNode(converted), max_steps, system)
    return Step("text_react", actor.act, tools=converted)


@dataclass
class _Actor:
    model: Model
    tools: ToolNode
    max_steps: int
    system: str
    takes_stop: bool = True

    async def act(self, state: State, config: RunnableConfig | None, calls: Calls) -> State:
        given = convert_to_messages(state["messages"])
        added: list[BaseMessage] = []
        history: list[tuple[str, str]] = []
        for _ in range(self.max_steps):
            try:
                reply = await self._ask([*given, *added], calls, config)
            except ContextOverflowError as error:
                if not added:
                    raise  # The loop then tries again with a shorter prompt.
                raise TrialFailed(OVERFLOWED, added) from error
            if reply.response_metadata.get("normalized_finish_reason") == "refusal":
                return {"messages": [*given, *added, reply]}
            step = parse_step(reply_text(reply), self.tools.tools_by_name)
            if step.action == FINISH:
                thought = [AIMessage(step.thought)] if step.thought else []
                answer = AIMessage(step.argument, response_metadata=reply.response_metadata)
                return {"messages": [*given, *added, *thought, answer]}
            added += await self._take(step, [*given, *added], calls, config)
            action = f"{step.action}[{step.argument}]" if step.action else "nothing but talk"
            history.append((action, added[-1].text))
            if stuck := stuck_feedback(history):
                raise TrialFailed(stuck, added)
        raise TrialFailed(f"You used all {self.max_steps} steps without giving an answer.", added)

    async def _ask(
        self, messages: Sequence[BaseMessage], calls: Calls, config: RunnableConfig | None
    ) -> AIMessage:
        prompt = dialogue(self.system, map(as_text, messages))
        if self.takes_stop:
            try:
                # It only saves tokens: the parser drops an invented observation anyway.
                reply = await self.model.ask(prompt, calls, config, stop=["\nObservation"])
                if not reply.text.lstrip().startswith("<think>") or "</think>" in reply.text:
                    return reply
            except ModelError as error:
                if error.is_retryable or not re.search(r"\bstop", str(error), re.IGNORECASE):
                    raise
            # Reasoning models refuse a stop sequence, or meet it in the middle of their thinking.
            self.takes_stop = False
        return await self.model.ask(prompt, calls, config)

    async def _take(
        self, step: ReactStep, messages: Sequence[BaseMessage], calls: Calls, config: RunnableConfig | None
    ) -> list[BaseMessage]:
        if step.action is None:
            return [AIMessage(step.thought or "(nothing)"), observed(NO_ACTION)]
        call = ToolCall(name=step.action, args={"input": step.argument}, id=f"call_{uuid4().hex[:24]}")
        known = self.tools.tools_by_name
        if step.action not in known:
            advice = UNKNOWN_ACTION.format(name=step.action, names=", ".join([*known, FINISH]))
            refusal = ToolMessage(advice, tool_call_id=call["id"], name=step.action, status="error")
            return [AIMessage(step.thought, tool_calls=[call]), refusal]
        call["args"] = tool_arguments(step.argument, *parameters_of(known[step.action]))
        request = AIMessage(step.thought, tool_calls=[call])
        # ToolNode checks the arguments, and hands a tool the state and the context that it asks for.
        state = {"messages": [*messages, request]}
        try:
            result = await calls.invoke(self.tools, state, config, runtime=_runtime())
        except CallStopped as stopped:
            why = ToolMessage(stopped.feedback, tool_call_id=call["id"], name=step.action, status="error")
            return [request, why]
        if isinstance(result, list) and isinstance(result[0], Command):
            raise TypeError(f"The tool {step.action} returned a Command, which text_react has no state for.")
        return [request, *result["messages"]]


def _runtime() -> Runtime[Any]:
    try:
        return get_runtime() or Runtime()
    except RuntimeError:  # The actor was called on its own, outside any graph.
        return Runtime()
