"""The order of the nodes. The graph is wired from it, and the middleware follows it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from reflexion_graph.core.state import RunState
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.reflect import should_reflect


@dataclass(frozen=True)
class Fork:
    condition: Callable[[RunState], bool]
    then: str
    otherwise: str

    def __call__(self, run: RunState) -> str:
        return self.then if self.condition(run) else self.otherwise


def edges(parts: Components) -> dict[str, str | Fork]:
    """What follows each node but `finish`."""
    ending = {"corrections": "finish"} if parts.corrections else {}
    return {
        # Other runs may have spent a shared budget before this one starts.
        "recall": Fork(_has_stopped, "finish", "act") if parts.budget else "act",
        "act": "evaluate",
        "evaluate": Fork(partial(should_reflect, parts=parts), "reflect", "remember"),
        "reflect": "remember",
        "remember": Fork(_has_stopped, "corrections" if parts.corrections else "finish", "act"),
        **ending,
    }


def _has_stopped(run: RunState) -> bool:
    return run["stop_reason"] is not None
