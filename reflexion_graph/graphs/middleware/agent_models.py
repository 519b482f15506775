"""Which model acts and which reflects, when only `wrap_model_call` is shown the agent's model."""

import threading
from collections.abc import Sequence
from typing import Any, cast

from cachetools import LRUCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.state import RunState
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, Request

_RUNS_HELD = 10_000
"""Only the latest are held, since runs may be abandoned."""


class AgentModels:
    def __init__(self, reflector: ModelLike | None, escalate_to: ModelLike | None) -> None:
        self._reflector = None if reflector is None else Model(reflector)
        self._stronger = None if escalate_to is None else Model(escalate_to)
        self._answered = LRUCache[str, Model | BaseChatModel](_RUNS_HELD)
        self._first_asked = LRUCache[str | None, BaseChatModel](_RUNS_HELD)
        self._lock = threading.Lock()

    async def escalated(self, request: Request, calls: Calls) -> Request:
        """`request` for the stronger model, unless a middleware around this one is falling back from that."""
        if self._stronger is None:
            return request
        execution = request.runtime.execution_info
        with self._lock:
            first = self._first_asked.setdefault(execution.task_id if execution else None, request.model)
        if request.model is not first:
            return request
        return request.override(model=cast("BaseChatModel", await self._stronger.open(calls)))

    def saw(self, run_id: str, request: Request, handler: Handler, *, fell_back: bool) -> None:
        """Note the model of a call. `fell_back` says that a middleware inside this one got past a failure."""
        with self._lock:
            self._answered[run_id] = _ThroughMiddleware(request, handler) if fell_back else request.model

    def reflector(self, run: RunState) -> Model | None:
        """`None` in a resumed run, until this process has seen the agent's model."""
        with self._lock:
            model = self._reflector or self._stronger or self._answered.get(run["run_job"]["run_id"])
        return model if model is None or isinstance(model, Model) else Model(model)

    def forget(self, run_id: str) -> None:
        with self._lock:
            self._answered.pop(run_id, None)


class _ThroughMiddleware(Model):
    """The agent's model, called as the agent calls it, so that it falls back in the same way."""

    def __init__(self, request: Request, handler: Handler) -> None:
        super().__init__(request.model)
        self._request = request.override(
            system_message=None, tools=[], tool_choice=None, response_format=None
        )
        self._handler = handler

    async def ask(
        self,
        messages: Sequence[BaseMessage],
        calls: Calls,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AIMessage:
        response = await self._handler(
            self._request.override(messages=cast("list[AnyMessage]", list(messages)))
        )
        return cast("AIMessage", response.result[0])
