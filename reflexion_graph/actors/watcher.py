"""Following an agent step by step, and the paper's test for one that is going nowhere."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from reflexion_graph.actors.failure import TrialFailed
from reflexion_graph.core.server_tools import is_paused
from reflexion_graph.core.text import shorten
from reflexion_graph.core.trajectory import added_to, tool_steps

MAX_REPEATS = 3


class Watcher:
    """Reads the states of a graph, so that it can be stopped and still leave its trajectory.

    `on_resumed` is given the messages that a paused graph had made before.
    """

    def __init__(
        self,
        given: Sequence[BaseMessage],
        max_steps: int,
        on_resumed: Callable[[Sequence[BaseMessage]], None] | None = None,
    ) -> None:
        self.state: Mapping[str, Any] = {}
        self.trajectory: list[BaseMessage] = []
        self._given = given
        self._given_ids = {message.id for message in given}
        self._max_steps = max_steps
        self._on_resumed = on_resumed
        self._turn_ids: set[str | None] = set()

    def read(self, state: object) -> None:
        if isinstance(state, BaseMessage):
            state = {"messages": [state]}
        if not isinstance(state, Mapping) or "messages" not in state:
            raise TypeError(f'An actor must return {{"messages": [...]}}, not {state!r:.100}.')
        self.state = state
        returned = state["messages"]
        messages = convert_to_messages(returned if isinstance(returned, list | tuple) else [returned])
        self.trajectory = added_to(self._given_ids, messages)
        # An actor may give its input back without the ids.
        if len(self.trajectory) == len(messages) and _said(messages[: len(self._given)]) == _said(
            self._given
        ):
            self.trajectory = messages[len(self._given) :]

    def see(self, state: Mapping[str, Any]) -> None:
        """Read a state on the way. Raises `TrialFailed` if the agent must not take another turn."""
        is_first = not self.state
        self.read(state)
        if is_first and self._on_resumed:
            self._on_resumed(self.trajectory)
        # Counted by id, since an agent that summarises forgets its early turns.
        self._turn_ids.update(message.id for message in self.trajectory if isinstance(message, AIMessage))
        has_replied = not self.trajectory or self.trajectory[-1].type != "tool"
        if has_replied or state.get("structured_response") is not None:
            return
        if feedback := halt_feedback(self.trajectory, len(self._turn_ids), self._max_steps):
            raise TrialFailed(feedback, self.trajectory)

    def is_paused(self) -> bool:
        """Whether the provider wants the turn sent back. Raises `TrialFailed` if no step is left for that."""
        if not (self.trajectory and is_paused(self.trajectory[-1])):
            return False
        turns = sum(isinstance(message, AIMessage) for message in self.trajectory)
        if turns >= self._max_steps:
            raise TrialFailed(out_of_steps(turns), self.trajectory)
        return True


def _said(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    return [(message.type, message.text) for message in messages]


def stuck_feedback(steps: Sequence[tuple[str, str]]) -> str | None:
    """Feedback if the latest (action, result) came more than three times in a row, else `None`."""
    latest = steps[-(MAX_REPEATS + 1) :]
    if len(latest) <= MAX_REPEATS or len(set(latest)) > 1:
        return None
    action = shorten(latest[-1][0], 300)
    return f"You were stuck: you did {action} {len(latest)} times in a row and got the same result each time."


def halt_feedback(trajectory: Sequence[BaseMessage], turns: int, max_steps: int) -> str | None:
    """Feedback if a tool-calling agent that has taken `turns` must not take another, else `None`."""
    if turns >= max_steps:
        return out_of_steps(turns)
    return stuck_feedback(tool_steps(trajectory))


def out_of_steps(turns: int) -> str:
    return f"You ran out of steps: {turns} were not enough to reach a reply."
