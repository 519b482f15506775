"""Agent middleware whose hooks are written once, for the sync and the async path."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking

Request = ModelRequest[Any]
Response = ModelResponse[Any]
Handler = Callable[[Request], Awaitable[Response]]
ModelResult = Response | ExtendedModelResponse[Any]
ToolResult = ToolMessage | Command[Any]
ToolHandler = Callable[[ToolCallRequest], Awaitable[ToolResult]]


class Hooks(AgentMiddleware[Any, Any]):
    """Override `around_model` and `around_tool` in place of LangChain's four `wrap_` methods."""

    async def around_model(self, request: Request, handler: Handler, calls: Calls) -> ModelResult:
        return await handler(request)

    async def around_tool(self, request: ToolCallRequest, handler: ToolHandler, calls: Calls) -> ToolResult:
        return await handler(request)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> ModelResult:
        return run_blocking(self.around_model(request, _awaitable(handler), BLOCKING))

    async def awrap_model_call(self, request: Request, handler: Handler) -> ModelResult:
        return await self.around_model(request, handler, AWAITED)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return run_blocking(self.around_tool(request, _awaitable(handler), BLOCKING))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        return await self.around_tool(request, handler, AWAITED)


def _awaitable(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    async def call(request: Any) -> Any:
        return handler(request)

    return call
