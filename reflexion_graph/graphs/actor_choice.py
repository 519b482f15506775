"""Choosing the actor, and making room in the graph's state for the fields of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, get_type_hints

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableSequence
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.channels import EphemeralValue
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from typing_extensions import TypedDict

from reflexion_graph.actors.chat import Actor, chat_actor
from reflexion_graph.actors.tool_agent import ToolAgent
from reflexion_graph.core.state import Input, Output, State
from reflexion_graph.core.tool_use import described
from reflexion_graph.models import Model
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.tool_calls import ToolCalls, added_tools, check_tool_names
from reflexion_graph.runtime.calls import Step

_OURS = {*State.__annotations__, *Output.__annotations__}
_SHARED_INPUT = {"task", "task_id", "data"}
"""An actor that declares one of these gets it too. It never gets `reference` or `tests`."""


@dataclass(frozen=True)
class ChosenActor:
    """The actor, with the names and types of the state fields that it takes and gives."""

    actor: Actor | ToolAgent
    inputs: Mapping[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def input(self) -> Any:
        return _extended(Input, self.inputs)

    @property
    def output(self) -> Any:
        return _extended(Output, self.outputs)

    def state(self, base: Any) -> Any:
        own = [*self.inputs, *self.outputs]
        return _extended(base, dict.fromkeys(own, Annotated[Any, EphemeralValue]))

    @property
    def tools(self) -> dict[str, bool]:
        """Those that the actor is known to have, and whether each is read-only."""
        return described(_tools(self.actor))


def choose_actor(
    model: Model, actor: Actor | None, tools: Sequence[Any] | None, response_format: Any, parts: Components
) -> ChosenActor:
    if actor is not None and (tools is not None or response_format is not None):
        raise ValueError(
            "`tools` and `response_format` build an actor. With `actor`, give them to that instead."
        )
    if parts.teach and not (actor is None or is_model(actor)):
        raise ValueError(
            "`teach` adds tools, which your own `actor` cannot be given. "
            "Give that agent ReflexionMiddleware(teach=True) instead."
        )
    language = parts.code_reader and parts.code_reader.language
    prompt = parts.prompts.code.format(language=language) if language else parts.prompts.actor.format()
    if actor is None or is_model(actor):
        model = model if actor is None else Model(actor)
        tools = [*added_tools(parts), *(tools or [])]
        check_tool_names(tools, parts)
        if tools or response_format is not None:
            return ChosenActor(ToolAgent(model, tools, prompt, response_format, ToolCalls()))
        return ChosenActor(chat_actor(model, prompt))
    if not isinstance(actor, Runnable):
        raise TypeError(
            f"An actor must be a chat model, a runnable or a compiled graph, not {type(actor).__name__}. "
            "Compile a StateGraph, or wrap a function in RunnableLambda."
        )
    if isinstance(actor, Pregel):
        # With a checkpointer of its own, each trial would start from the messages of the one before.
        actor = actor.copy({"checkpointer": None})
    if not isinstance(actor, CompiledStateGraph):
        return ChosenActor(actor)
    # Given `task`, a loop inside this one would read it in place of the message that carries the lessons.
    shared = _SHARED_INPUT - ({"task"} if "run_job" in actor.channels else set())
    inputs = _fields(actor, actor.builder.input_schema, _OURS - shared)
    return ChosenActor(actor, inputs, _fields(actor, actor.builder.output_schema, _OURS))


def is_model(actor: object) -> bool:
    if isinstance(actor, RunnableBindingBase):
        return is_model(actor.bound)
    inner = vars(actor).get("runnable") if isinstance(actor, Runnable) else None
    return isinstance(actor, str | BaseChatModel) or (inner is not None and is_model(inner))


def _tools(actor: object) -> list[Any]:
    """Of one of our actors, or of the tool nodes of a graph and its subgraphs."""
    if isinstance(actor, ToolAgent | Step):
        return list(actor.tools)
    if isinstance(actor, ToolNode):
        return list(actor.tools_by_name.values())
    if isinstance(actor, Pregel):
        return [tool for node in actor.nodes.values() for tool in _tools(node.bound)]
    if isinstance(actor, RunnableSequence):
        return [tool for step in actor.steps for tool in _tools(step)]
    return _tools(actor.bound) if isinstance(actor, RunnableBindingBase) else []


def _fields(actor: CompiledStateGraph[Any, Any, Any, Any], schema: Any, taken: set[str]) -> dict[str, Any]:
    names = actor.builder.schemas[schema].keys() & actor.builder.channels.keys()
    return {name: kind for name, kind in get_type_hints(schema).items() if name in names - taken}


def _extended(schema: Any, fields: Mapping[str, Any]) -> Any:
    if not fields:
        return schema
    declare: Any = TypedDict
    return declare(schema.__name__, {**fields, **get_type_hints(schema, include_extras=True)}, total=False)
