"""The Reflexion loop as middleware, for an agent that already exists."""

from functools import cache
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest, hook_config
from langgraph.runtime import Runtime

from reflexion_graph.core.long_runs import is_long
from reflexion_graph.core.settings import Pick, Retry
from reflexion_graph.core.state import Update
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.graphs.middleware import as_nodes, inline
from reflexion_graph.graphs.middleware.agent_models import AgentModels
from reflexion_graph.graphs.middleware.loop import Loop
from reflexion_graph.graphs.middleware.state import LongRunState, NoNodesState, ReflexionState
from reflexion_graph.graphs.middleware.steps import tool_step
from reflexion_graph.memory import Playbook
from reflexion_graph.models import ModelLike
from reflexion_graph.nodes import Components, FailOn, Reset
from reflexion_graph.nodes.tool_calls import added_tools
from reflexion_graph.prompts import Prompts
from reflexion_graph.runtime.calls import AWAITED, BLOCKING, Calls, run_blocking
from reflexion_graph.runtime.hooks import Handler, Hooks, ModelResult, Request, ToolHandler, ToolResult
from reflexion_graph.runtime.prices import Prices
from reflexion_graph.runtime.usage import Budget


class ReflexionMiddleware(Hooks):
    """Shows a `create_agent` agent its rules and, given an evaluator, has it try again when a reply fails.

    Its keywords mean what they do for `create_reflexion`, whose output it puts under `result["reflexion"]`.
    Two defaults differ: `reflector` is the agent's model, and `retry` is `revise`, which keeps tool calls.
    """

    def __init__(
        self,
        *,
        evaluator: Evaluator | None = None,
        reflector: ModelLike | None = None,
        memory: Playbook | None = None,
        max_trials: int = 5,
        window: int = 3,
        patience: int | None = 2,
        retry: Retry = "revise",
        reset: Reset | None = None,
        prompts: Prompts | None = None,
        fail_on: FailOn = (),
        max_steps: int = 30,
        token_budget: int | None = None,
        time_budget: float | None = None,
        reflect: bool = True,
        show_last_attempt: bool = True,
        pick: Pick = "best",
        stream_tokens: bool = False,
        answer_format: str | None = None,
        escalate_to: ModelLike | None = None,
        cost_budget: float | None = None,
        budget: Budget | None = None,
        prices: Prices | None = None,
        user: str | int | None = None,
        teach: bool = False,
        corrections: bool = False,
        enforce: bool = False,
        checker: ModelLike | None = None,
    ) -> None:
        models = AgentModels(reflector, escalate_to)
        parts = Components(locals(), models.reflector)
        self._loop = Loop(parts, models)
        self.tools = added_tools(parts)
        if evaluator is None and not corrections:
            self._call_model = inline.call_model
            self.state_schema = NoNodesState
        else:
            self._call_model = as_nodes.call_model
            self.state_schema = LongRunState if is_long(parts.settings) else ReflexionState
            self.__class__ = _with_nodes(cast("type", type(self)))

    async def around_model(self, request: Request, handler: Handler, calls: Calls) -> ModelResult:
        return await self._call_model(request, handler, self._loop, calls)

    async def around_tool(self, request: ToolCallRequest, handler: ToolHandler, calls: Calls) -> ToolResult:
        return await tool_step(request, handler, self._loop.parts, calls)


class _Nodes(AgentMiddleware[Any, Any]):
    _loop: Loop

    def before_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return as_nodes.before_agent(state, self._loop)

    async def abefore_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return as_nodes.before_agent(state, self._loop)

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: ReflexionState, runtime: Runtime[Any]) -> Update | None:
        return run_blocking(as_nodes.before_model(state, self._loop, BLOCKING))

    async def abefore_model(self, state: ReflexionState, runtime: Runtime[Any]) -> Update | None:
        return await as_nodes.before_model(state, self._loop, AWAITED)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update | None:
        return run_blocking(as_nodes.after_agent(state, self._loop, BLOCKING))

    async def aafter_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update | None:
        return await as_nodes.after_agent(state, self._loop, AWAITED)


@cache
def _with_nodes(middleware: type) -> type[Any]:
    """`create_agent` adds a node for each hook that a middleware's class has, whether it is needed or not."""
    return type(middleware.__name__, (middleware, _Nodes), {"__module__": middleware.__module__})
