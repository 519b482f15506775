"""The input, the output, and what a run keeps between steps. All of it is plain JSON but `messages`."""

from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import EphemeralValue
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from reflexion_graph.core.attempt import Checks, Trial
from reflexion_graph.core.settings import Settings
from reflexion_graph.core.usage import Usage

CHECKPOINT_FORMAT = 3
"""`core.migration` reads the earlier ones."""

StopReason = Literal[
    "solved", "max_trials", "stalled", "budget", "side_effects", "evaluator_error", "unchecked", "unjudged"
]
ToolUse = Literal["none", "read", "write", "hidden"]
"""What a trial's tools may have done. `hidden` is a write that is not among the steps that could be kept."""
StoredMessage = dict[str, Any]
"""A message as `messages_to_dict` writes it, which a stream of `messages` does not mistake for a reply."""
Update = dict[str, Any]


def merge_trials(trials: list[Trial], written: list[Trial]) -> list[Trial]:
    """Put `written` in place by number, so a node returns only the trial that it changed. `[]` resets."""
    return [*trials[: written[0]["number"] - 1], *written] if written else []


class Input(TypedDict, total=False):
    task: str
    messages: Annotated[list[AnyMessage], add_messages]
    reference: str
    tests: list[str] | str
    data: Any
    task_id: str


class Recalled(TypedDict):
    id: str
    text: str


class Output(TypedDict):
    answer: str
    best_trial: int
    success: bool | None
    stop_reason: StopReason | None
    trials: list[Trial]
    recalled: list[Recalled]
    usage: Usage
    messages: Annotated[list[AnyMessage], add_messages]
    structured_response: Any
    error: str | None
    broken: list[str]


class Guard(TypedDict):
    """A rule that the run checks, whether or not the actor is shown it."""

    id: str
    text: str
    tools: list[str]
    forbid: str | None
    is_policy: bool
    """False for a user's own rule, and for one that nobody has reviewed."""


class StoredBrief(TypedDict):
    """The memory's brief for a run. Its lists hold ids, whose texts are in `recalled`."""

    policy: str
    policy_rules: list[str]
    note_rules: list[str]
    guards: list[Guard]
    mark: dict[str, Any]
    """Its `rules` are all that the actor is shown, the notes of earlier turns included."""


class Job(TypedDict):
    """What a run was asked, and what it recalled. A resumed run keeps it, settings and namespace included."""

    format: int
    run_id: str
    task: str
    task_id: str
    task_message_id: str
    reference: str | None
    tests: list[str] | str | None
    data: Any
    actor_fields: dict[str, Any]
    settings: Settings
    user: str | None
    thread: str | None
    started: str | None
    """In ISO form."""
    is_chat: bool
    """Whether the task came in messages, and so may be anyone's words."""
    is_anonymous: bool
    """Whether no task id, thread or user says who may read the run's lessons."""
    own_lessons: list[str]
    """Recalled from earlier runs of this task."""
    tools: dict[str, bool]
    """The actor's tools by name, and whether each is known to be read-only."""
    brief: StoredBrief | None
    """`None` until the rules are read. The middleware does that at its first model call."""


class Structured(TypedDict):
    schema: str
    value: Any


class AttemptRecord(TypedDict):
    """What the actor made in one trial."""

    number: int
    answer: str
    reply: StoredMessage
    trajectory: list[StoredMessage]
    """Begins with the `kept_steps` that a revision started from."""
    steps: int
    """How many messages of `trajectory` are actions and results. The rest make up the reply."""
    structured: Structured | None
    actor_fields: dict[str, Any]
    failure: str | None
    """Why the actor could not finish. The evaluator is then not asked."""
    remark: str | None
    """Added to the feedback if the attempt fails."""
    usage: Usage
    instructions: str
    """The actor's system prompt, for the reflector."""
    tool_use: ToolUse
    checks: NotRequired[Checks]


class StoredLesson(TypedDict):
    """A lesson in the memory that a pass in this run would prove."""

    id: str
    trial: int
    """The trial that it was written about, or 0 if it was recalled."""
    rules: list[str]


class Counters(TypedDict):
    """What the loop's decisions need to know about earlier trials, beyond the trials themselves."""

    seconds: float
    fingerprints: list[str]
    repeats: int
    has_called_tools: bool
    lessons: list[StoredLesson]
    """Oldest first."""
    reflector: str | None
    """The name of the model that wrote the newest lesson."""
    earlier_usage: NotRequired[Usage]
    """That of the turn's earlier runs, if another middleware sent the agent back to its model."""


class RunState(TypedDict):
    """The working state that the graph and the middleware share. Checkpoints hold these key names."""

    run_job: Job
    latest_work: AttemptRecord | None
    best_work: AttemptRecord | None
    kept_steps: list[StoredMessage]
    """The tool calls and results that the next revision starts from."""
    run_tally: Counters
    trials: Annotated[list[Trial], merge_trials]
    recalled: list[Recalled]
    """Every lesson and rule that the actor has been shown in this run."""
    stop_reason: StopReason | None
    error: str | None


class State(RunState, total=False):
    # Ephemeral, so that the next input on a thread inherits none of these, even after a failed run.
    task: Annotated[str, EphemeralValue]
    reference: Annotated[str, EphemeralValue]
    tests: Annotated[list[str] | str, EphemeralValue]
    data: Annotated[Any, EphemeralValue]
    task_id: Annotated[str, EphemeralValue]
    messages: Annotated[list[AnyMessage], add_messages]


def rules_shown(run: RunState) -> list[Recalled]:
    """The rules in the actor's prompt, with their ids, in order."""
    brief = run["run_job"]["brief"]
    shown = set(brief["mark"]["rules"]) if brief else set()
    return [recalled for recalled in run["recalled"] if recalled["id"] in shown]


def guards(job: Job) -> list[Guard]:
    return job["brief"]["guards"] if job["brief"] else []


def with_seconds(counters: Counters, seconds: float) -> Counters:
    return {**counters, "seconds": counters["seconds"] + seconds}
