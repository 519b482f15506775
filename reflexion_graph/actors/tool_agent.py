"""The ReAct agent that `tools=` and `response_format=` build."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage

from reflexion_graph.actors.chat import Actor, with_system_prompt
from reflexion_graph.actors.failure import InvalidResponse
from reflexion_graph.core.messages import sendable
from reflexion_graph.core.server_tools import is_paused
from reflexion_graph.models import Model, with_retries
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, Hooks, Request, Response


class ToolAgent:
    """Built on first use, since opening a model and compiling an agent both block."""

    def __init__(
        self, model: Model, tools: Sequence[Any], system_prompt: str, response_format: Any, *hooks: Hooks
    ) -> None:
        self.tools = list(tools)
        self._model = model
        middleware = [_ModelCalls(model, system_prompt), *hooks]
        self._build = partial(
            create_agent, response_format=response_format, middleware=middleware, name="actor"
        )
        self._agent: Actor | None = None

    async def open(self, calls: Calls) -> Actor:
        if self._agent is None:
            chat = cast("BaseChatModel", await self._model.open(calls))
            self._agent = await calls.run(lambda: self._build(chat, self.tools))
        return self._agent


class _ModelCalls(Hooks):
    def __init__(self, model: Model, system_prompt: str) -> None:
        self._model = model
        self._system_prompt = SystemMessage(system_prompt)

    async def around_model(self, request: Request, handler: Handler, calls: Calls) -> Response:
        messages = cast("list[AnyMessage]", with_system_prompt(self._system_prompt, request.messages))
        # Opened at each call, since each event loop has its own.
        chat = cast("BaseChatModel", await self._model.open(calls))
        prompted = request.override(messages=list(map(sendable, messages)), model=chat)
        return in_format(request, await with_retries(lambda: handler(prompted), chat, calls))


def in_format(request: Request, response: Response) -> Response:
    """`response`, unless it is a reply that misses the response format, which fails the trial."""
    if request.response_format is None or response.structured_response is not None:
        return response
    reply = next(message for message in reversed(response.result) if isinstance(message, AIMessage))
    last = response.result[-1]
    if isinstance(last, ToolMessage):
        raise InvalidResponse(last.text, reply)
    if not (reply.tool_calls or reply.invalid_tool_calls or is_paused(reply)):
        raise InvalidResponse("You replied in plain text, not in the required format.", reply)
    return response
