"""Fitting the loop's steps into LangGraph."""

from collections.abc import Callable, Coroutine
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph.state import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer

from reflexion_graph.core.migration import upgraded
from reflexion_graph.core.result import attach_result
from reflexion_graph.core.state import State, Update
from reflexion_graph.graphs.actor_choice import ChosenActor
from reflexion_graph.graphs.edges import Fork
from reflexion_graph.nodes import Components
from reflexion_graph.runtime.calls import Calls, Step
from reflexion_graph.runtime.langgraph_internals import Graph, ignore_recursion_limit, show_as_subgraph

Node = Callable[[State, Components, Calls], Coroutine[Any, Any, Update]]


def as_node(node: Node, parts: Components, *, starts_run: bool = False) -> Runnable[Any, Any]:
    async def step(state: State, config: RunnableConfig | None, calls: Calls) -> Update:
        try:
            state = state if starts_run else upgraded(state)
            return await node(state, parts, calls)
        except BaseException as error:
            # Until a run has started, the state is that of the thread's last run.
            attach_result(error, None if starts_run else state)
            raise

    return Step("node", step)


def as_router(fork: Fork) -> Runnable[Any, Any]:
    """A plain function would cost the async path a trip to a thread."""

    async def route(state: State, config: RunnableConfig | None, calls: Calls) -> str:
        try:
            return fork(upgraded(state))
        except BaseException as error:
            attach_result(error, state)
            raise

    return Step("route", route)


def compile_loop(
    graph: StateGraph[Any, Any, Any, Any], chosen: ChosenActor, checkpointer: Checkpointer
) -> Graph:
    agent = chosen.actor if isinstance(chosen.actor, Pregel) else None
    # A graph run inside another uses the outer one's store, so the agent's own must be ours.
    compiled = graph.compile(checkpointer, store=agent.store if agent else None, name="reflexion")
    if agent:
        show_as_subgraph(compiled, "act", agent)
    ignore_recursion_limit(compiled)
    return compiled
