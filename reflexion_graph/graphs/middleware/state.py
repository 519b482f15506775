"""What the middleware adds to an agent's state."""

import json
import operator
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import OmitFromInput, OmitFromOutput, PrivateStateAttr
from langchain_core.messages import RemoveMessage
from langgraph.channels import LastValue
from langgraph.types import Overwrite
from typing_extensions import TypedDict

from reflexion_graph.core.attempt import Trial
from reflexion_graph.core.long_runs import STORED_ONCE
from reflexion_graph.core.state import RunState, StoredMessage, Update, merge_trials
from reflexion_graph.core.usage import Usage
from reflexion_graph.runtime.langgraph_internals import RemainingStepsManager

_INPUT_KEYS = ("reference", "tests", "data", "task_id")
_MARK = "reflexion_input"


def _marked(old: Any, new: Any) -> Any:
    """Tells our field, which lasts one run, from one of the same name that the agent declares itself."""
    return None if new is None else {_MARK: new}


class _UntilNextCall(LastValue[Any]):
    """A value that the thread's next call clears, even if another middleware ends that before we run."""

    is_restored = False

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.is_restored = channel.is_available()
        return channel

    def update(self, values: Sequence[Any]) -> bool:
        cleared = [None] if self.is_restored else []
        self.is_restored = False
        return super().update(values or cleared)


class StepRecord(TypedDict, total=False):
    """What one model call or tool call adds to the trial in progress."""

    usage: Usage
    seconds: float
    reply_ids: list[str]
    """Empty if the model called tools."""
    instructions: str
    """The agent's system prompt, on a trial's first step."""
    failure: str
    failed_messages: list[StoredMessage]


class StoredTrial(TypedDict):
    """The run, as of the start of the trial in progress."""

    run: RunState
    """Without its trials, which have a channel of their own."""
    known_ids: list[str | None]
    """The messages that were there before this trial."""
    nodes_left: int
    """What the agent's recursion limit allowed when this trial began."""
    awaits_model: bool
    """The trial before is yet to be reflected on, with the agent's model, which this process has not seen."""


class _RunFields(AgentState[Any]):
    task_id: NotRequired[Annotated[str, OmitFromOutput, _marked]]
    reflexion_progress: NotRequired[Annotated[StoredTrial | None, PrivateStateAttr]]
    reflexion_steps: NotRequired[Annotated[list[StepRecord], PrivateStateAttr, operator.add]]
    reflexion_trials: NotRequired[Annotated[list[Trial], PrivateStateAttr, merge_trials]]


class NoNodesState(_RunFields):
    reflexion: NotRequired[Annotated[dict[str, Any] | None, OmitFromInput, _UntilNextCall]]


class ReflexionState(_RunFields):
    reference: NotRequired[Annotated[str, OmitFromOutput, _marked]]
    tests: NotRequired[Annotated[list[str], OmitFromOutput, _marked]]
    data: NotRequired[Annotated[dict[str, Any], OmitFromOutput, _marked]]
    reflexion: NotRequired[Annotated[dict[str, Any] | None, OmitFromInput]]
    reflexion_input: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    reflexion_nodes_left: Annotated[int, PrivateStateAttr, RemainingStepsManager]


class LongRunState(ReflexionState):
    reflexion_trials: NotRequired[Annotated[list[Trial], PrivateStateAttr, STORED_ONCE]]


def new_input(state: ReflexionState) -> Update:
    """Move the input aside, so that the next turn inherits none of it even if this one fails."""
    fields: Mapping[str, Any] = state
    given = {key: fields[key] for key in _INPUT_KEYS if fields.get(key)}
    ours = {key: value[_MARK] for key, value in given.items() if isinstance(value, dict) and _MARK in value}
    agents = {key: value for key, value in given.items() if _is_plain(key, value)}
    return {**dict.fromkeys(ours), "reflexion": None, "reflexion_input": {**agents, **ours}}


def without_unjudged_reply(state: ReflexionState) -> Update:
    """A run that ended in an error has left its reply behind."""
    unjudged = {key for step in state.get("reflexion_steps", []) for key in step.get("reply_ids", [])}
    removals = [RemoveMessage(str(message.id)) for message in state["messages"] if message.id in unjudged]
    return {"messages": removals} if removals else {}


def no_run() -> Update:
    """The input stays, since another middleware may send the agent back to its model in the same turn."""
    return {"reflexion_progress": None, "reflexion_trials": [], "reflexion_steps": Overwrite([])}


def agents_own(state: ReflexionState) -> dict[str, Any]:
    """The fields that the agent or other middleware added to the state."""
    fields: Mapping[str, Any] = state
    return {key: value for key, value in fields.items() if key not in _OURS and value is not None}


_OURS = ReflexionState.__annotations__.keys() - _INPUT_KEYS


def _is_plain(key: str, value: object) -> bool:
    """Whether an agent's own field can stand for the input of the same name."""
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return key == "data" or (key == "reference" and isinstance(value, str))
