"""What stands between the actor and its tools, in the middleware and in the agent that `tools=` builds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import BaseMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool

from reflexion_graph.core.state import RunState, guards
from reflexion_graph.core.tool_use import earlier_result
from reflexion_graph.enforcement.gate import call_if_allowed, check_turn
from reflexion_graph.learning.teaching import TEACHING_TOOLS, Chat, teaching_tools
from reflexion_graph.nodes import Components
from reflexion_graph.prompts.loop import ALREADY_RUN, CALL_AGAIN
from reflexion_graph.prompts.teaching import FORGET, REMEMBER
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, Hooks, Request, Response, ToolHandler, ToolResult


@dataclass(frozen=True)
class Acting:
    """The trial on whose behalf a tool is called."""

    run: RunState
    conversation: Sequence[BaseMessage]
    """As the user wrote it, without the notes that the actor is shown."""
    parts: Components
    instructions: str = ""

    @property
    def chat(self) -> Chat:
        job, reflector = self.run["run_job"], self.parts.reflector(self.run)
        assert reflector is not None
        return Chat(
            messages=self.conversation,
            reflector=reflector,
            memory=self.parts.memory,
            namespace=job["settings"]["namespace"],
            user=job["user"],
            thread=job["thread"],
            system=self.instructions,
            tools=list(job["tools"]),
        )


_ACTING = ContextVar[Acting]("reflexion_acting")


@contextmanager
def acting(trial: Acting) -> Iterator[None]:
    token = _ACTING.set(trial)
    try:
        yield
    finally:
        _ACTING.reset(token)


def added_tools(parts: Components) -> list[BaseTool]:
    return teaching_tools(lambda runtime: _ACTING.get().chat) if parts.teach else []


def check_tool_names(tools: Sequence[Any], parts: Components) -> None:
    """LangChain would let a tool of the user's take the place of ours, and say nothing."""
    for tool in tools if parts.teach else ():
        name = getattr(tool, "name", None) or getattr(tool, "__name__", None)
        if name in TEACHING_TOOLS and getattr(tool, "description", None) not in (REMEMBER, FORGET):
            raise ValueError(f"`teach=True` adds a tool named `{name}`, and the agent has one. Rename yours.")


async def call_tool(request: ToolCallRequest, handler: ToolHandler, calls: Calls) -> ToolResult:
    """Run the call, or tell the actor why it was not run."""
    trial, call = _ACTING.get(), request.tool_call
    kept_ids = {step["data"]["id"] for step in trial.run["kept_steps"]}
    if earlier := earlier_result(call, request.state["messages"], kept_ids, trial.run["run_job"]["tools"]):
        return _answer(request, ALREADY_RUN + earlier.text.removeprefix(ALREADY_RUN))
    if trial.parts.teach and call["name"] in TEACHING_TOOLS and trial.parts.reflector(trial.run) is None:
        return _answer(request, CALL_AGAIN, status="error")
    if trial.parts.evaluator is None and not guards(trial.run["run_job"]):
        return await handler(request)
    enforcer = trial.parts.enforcer(trial.run)
    return await call_if_allowed(request, handler, enforcer, SystemMessage(trial.instructions), calls)


def _answer(request: ToolCallRequest, text: str, status: str = "success") -> ToolMessage:
    call = request.tool_call
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)


class ToolCalls(Hooks):
    """`check_turn` and `call_tool`, for the agent that the graph builds."""

    async def around_model(self, request: Request, handler: Handler, calls: Calls) -> Response:
        response = await handler(request)
        trial = _ACTING.get()
        await check_turn(response.result, request.messages, trial.parts.enforcer(trial.run), calls)
        return response

    async def around_tool(self, request: ToolCallRequest, handler: ToolHandler, calls: Calls) -> ToolResult:
        return await call_tool(request, handler, calls)
