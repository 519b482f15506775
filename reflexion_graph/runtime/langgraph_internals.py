"""All that relies on parts of LangGraph that are not public. Each has a test of its own."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.managed.is_last_step import RemainingStepsManager
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.pregel import Pregel

__all__ = [
    "RemainingStepsManager",
    "ToolNodeAnswer",
    "as_edited",
    "callers_config",
    "hide_from_message_stream",
    "ignore_recursion_limit",
    "is_message_stream",
    "show_as_subgraph",
]

Graph = CompiledStateGraph[Any, Any, Any, Any]

_UNREACHABLE = 1_000_000
_OWN_KEYS = ("__", "checkpoint_", "langgraph_", "lc_", "ls_")


class ToolNodeAnswer(ToolInvocationError):  # noqa: N818
    """The one kind of error that a `ToolNode` gives to its model by default, as the call's result."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


def is_message_stream(handler: BaseCallbackHandler) -> bool:
    """Whether `handler` feeds `stream_mode="messages"`. By name, so that a rename breaks no import."""
    return type(handler).__name__.startswith("StreamMessagesHandler")


def hide_from_message_stream(messages: Sequence[BaseMessage], config: RunnableConfig) -> None:
    """The stream shows each message in a node's output, unless it has seen its id in a node's input."""
    callbacks = config.get("callbacks") or []
    if any(map(is_message_stream, callbacks if isinstance(callbacks, list) else callbacks.handlers)):
        span = get_callback_manager_for_config(config).on_chain_start(
            None, {"messages": list(messages)}, name=config["metadata"]["langgraph_node"]
        )
        span.on_chain_end({})


def callers_config(config: RunnableConfig) -> dict[str, Any]:
    """`configurable` and `metadata`, without the keys that LangGraph and LangChain add for their own use."""
    both = {**config.get("metadata", {}), **config.get("configurable", {})}
    return {key: value for key, value in both.items() if not str(key).startswith(_OWN_KEYS)}


def as_edited(call: ToolCall, state: Mapping[str, Any]) -> ToolCall:
    """`call` with a person's edit, which `HumanInTheLoopMiddleware` keeps in the state until it runs."""
    edit = (state.get("hitl_edited_tool_calls") or {}).get(call["id"])
    return {**call, "name": edit["name"], "args": edit["args"]} if edit else call


def show_as_subgraph(graph: Graph, node: str, subgraph: Pregel[Any, Any, Any, Any]) -> None:
    """LangGraph finds subgraphs by reading a node's source, which does not name one that is passed in."""
    graph.nodes[node].subgraphs = [subgraph]


def ignore_recursion_limit(graph: Graph) -> None:
    # `compile` cannot be told which class to make, and a wrapper would hide the graph from a parent.
    graph.__class__ = ReflexionGraph


class ReflexionGraph(Graph):
    """Ends by `max_trials`, not by the recursion limit, which a pipe, a batch or a tool sets to 25."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:  # noqa: A002
        return super().stream(input, _unlimited(config), **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:  # noqa: A002
        return super().astream(input, _unlimited(config), **kwargs)


def _unlimited(config: RunnableConfig | None) -> RunnableConfig:
    return {**(config or {}), "recursion_limit": _UNREACHABLE}
