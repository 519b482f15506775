"""The nodes after `act`, and the order of all. The graph is wired from it, and the middleware follows it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from reflexion_graph.core.state import RunState, State, Update
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.corrections import corrections
from reflexion_graph.nodes.evaluate import evaluate
from reflexion_graph.nodes.reflect import reflect, should_reflect
from reflexion_graph.nodes.remember import remember
from reflexion_graph.runtime.calls import Calls

Node = Callable[[State, Components, Calls], Coroutine[Any, Any, Update]]
NODES: dict[str, Node] = {node.__name__: node for node in (evaluate, reflect, remember, corrections)}


@dataclass(frozen=True)
class Fork:
    condition: Callable[[RunState, Components], bool]
    then: str
    otherwise: str

    async def route(self, run: RunState, parts: Components, calls: Calls) -> str:
        """A coroutine like a node, since a plain function would cost the async path a trip to a thread."""
        return self.then if self.condition(run, parts) else self.otherwise


def edges(parts: Components) -> dict[str, str | Fork]:
    """What follows each node but `finish`."""
    ending = {"corrections": "finish"} if parts.corrections else {}
    return {
        # Other runs may have spent a shared budget before this one starts.
        "recall": Fork(_has_stopped, "finish", "act") if parts.budget else "act",
        "act": "evaluate",
        "evaluate": Fork(should_reflect, "reflect", "remember"),
        "reflect": "remember",
        "remember": Fork(_has_stopped, "corrections" if parts.corrections else "finish", "act"),
        **ending,
    }


def _has_stopped(run: RunState, parts: Components) -> bool:
    return run["stop_reason"] is not None
