"""The trial in progress in an agent's state: its run, its steps, and which messages are its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby
from typing import Any, Self, cast

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, messages_from_dict
from langgraph.types import Overwrite

from reflexion_graph.actors.recording import ActorOutput
from reflexion_graph.core.migration import upgraded
from reflexion_graph.core.state import RunState, Update, merge_trials
from reflexion_graph.core.trajectory import added_to
from reflexion_graph.core.usage import Usage, total
from reflexion_graph.graphs.middleware.state import ReflexionState, StepRecord, StoredTrial

TOOL_RECORD = "reflexion_step"
"""The key of a `StepRecord` in the metadata of a tool's message."""
_STAND_IN = "reflexion_stand_in"


@dataclass
class OpenTrial:
    run: RunState
    messages: list[BaseMessage]
    """All of the agent's."""
    known_ids: list[str | None]
    nodes_left: int
    steps: list[StepRecord] = field(default_factory=list)
    """One for each model call."""
    awaits_model: bool = False

    def __post_init__(self) -> None:
        self._kept_ids = {step["data"]["id"] for step in self.run["kept_steps"]}

    @classmethod
    def begin(cls, run: RunState, state: ReflexionState, added: Sequence[BaseMessage] = ()) -> Self:
        known_ids = [message.id for message in [*state["messages"], *added]]
        return cls(run, list(state["messages"]), known_ids, state.get("reflexion_nodes_left", 0))

    @classmethod
    def read(cls, state: ReflexionState) -> Self | None:
        if (stored := state.get("reflexion_progress")) is None:
            return None
        run = upgraded(stored["run"])
        run["trials"] = run["trials"] or state.get("reflexion_trials", [])
        steps = list(state.get("reflexion_steps", []))
        messages: list[BaseMessage] = list(state["messages"])
        return cls(run, messages, stored["known_ids"], stored["nodes_left"], steps, stored["awaits_model"])

    def stored(self, state: ReflexionState) -> Update:
        """The update that stores all but the messages. Of the trials, only those that may have changed."""
        progress = StoredTrial(
            run={**self.run, "trials": []},
            known_ids=self.known_ids,
            nodes_left=self.nodes_left,
            awaits_model=self.awaits_model,
        )
        last_stored = max(len(state.get("reflexion_trials", [])) - 1, 0)
        return {
            "reflexion_progress": progress,
            "reflexion_trials": self.run["trials"][last_stored:],
            "reflexion_steps": Overwrite(self.steps),
        }

    def apply(self, update: Update) -> None:
        """Take a node's update, which may come from a checkpoint of an earlier format."""
        if "trials" in update:
            update = {**update, "trials": merge_trials(self.run["trials"], update["trials"])}
        self.run = upgraded(cast("RunState", {**self.run, **update}))

    @property
    def trajectory(self) -> list[BaseMessage]:
        """What the agent has said and heard in this trial."""
        return [message for message in self._own_messages() if _STAND_IN not in message.response_metadata]

    @property
    def conversation(self) -> list[BaseMessage]:
        """The messages, without the work of any trial of this run."""
        latest = self.run["latest_work"]
        judged = {step["data"]["id"] for step in latest["trajectory"]} if latest else set()
        work = {message.id for message in self._own_messages()} | self._kept_ids | judged
        return added_to(work, self.messages)

    @property
    def records(self) -> list[StepRecord]:
        """What the trial's model calls and tool calls have recorded."""
        return [*self.steps, *_tool_records(self.trajectory)]

    def used(self) -> Iterator[Usage]:
        """A generator, since mostly only an error reads it."""
        yield from (record["usage"] for record in self.records if "usage" in record)

    def output(self, response: Any) -> ActorOutput:
        """What the agent did. `response` is its structured one."""
        trajectory = self.trajectory
        records = [*self.steps, *_tool_records(trajectory)]
        failed = next((each for each in records if "failure" in each), StepRecord())
        return ActorOutput(
            trajectory + messages_from_dict(failed.get("failed_messages", [])),
            failed.get("failure"),
            response,
            instructions=records[0].get("instructions", ""),
            usage=total(each["usage"] for each in records if "usage" in each),
            seconds=sum(each.get("seconds", 0) for each in records),
        )

    def keeping_only(self, steps: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The update that leaves only `steps` of this trial's messages, and adds those that are missing."""
        removed = added_to({step.id for step in steps}, self._own_messages())
        # Steps kept from earlier trials are missing only if a summary has taken their place.
        present = {message.id for message in self.messages} | self._kept_ids
        return [*(RemoveMessage(str(message.id)) for message in removed), *added_to(present, steps)]

    def _own_messages(self) -> list[BaseMessage]:
        """A summary, or a skill that was put before the first model call, outlives the trial."""
        added = added_to(set(self.known_ids), self.messages)
        since_first_call = dropwhile(lambda message: "lc_source" in message.additional_kwargs, added)
        return [
            each for each in since_first_call if each.additional_kwargs.get("lc_source") != "summarization"
        ]


def stand_in() -> AIMessage:
    """Takes the place of a reply where the model failed to give one, so that the agent's own loop ends."""
    return AIMessage("", response_metadata={_STAND_IN: True})


def _tool_records(trajectory: Sequence[BaseMessage]) -> Iterator[StepRecord]:
    for _, turn in groupby(trajectory, key=lambda message: message.type):
        records: list[StepRecord] = [
            each.response_metadata[TOOL_RECORD] for each in turn if TOOL_RECORD in each.response_metadata
        ]
        if not records:
            continue
        yield from (StepRecord(failure=record["failure"]) for record in records if "failure" in record)
        # The calls of one turn run side by side.
        seconds = max(record.get("seconds", 0) for record in records)
        yield {"usage": total(record["usage"] for record in records if "usage" in record), "seconds": seconds}
