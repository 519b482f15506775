"""A task made ready to run, whatever family it came from."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

from langchain_core.messages import BaseMessage, convert_to_messages, convert_to_openai_messages

from reflexion_graph.actors.chat import Actor
from reflexion_graph.bench.schema import TaskEntry
from reflexion_graph.bench.strategies import Critic, Strategy
from reflexion_graph.core.job import Caller, read_job
from reflexion_graph.core.settings import Settings
from reflexion_graph.evaluators.protocol import Evaluator
from reflexion_graph.models.model import Chat
from reflexion_graph.tools.sandbox import Sandbox

ActorLike = Actor | Callable[[Chat], Actor | None]

TOLD_BY_THE_ANSWER = (
    "Retries were told by the gold answer whether they were right. A deployed agent is not, so only the "
    "first attempts show what to expect there."
)


@dataclass(frozen=True)
class TaskOptions:
    """How the user asked for tasks to be done and judged."""

    actor: ActorLike | None
    evaluator: Evaluator | None
    grader: Evaluator | None
    judge: str | None
    language: str | None
    reasoning: str | None
    sandbox: Sandbox


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    family: Literal["own", "programming", "HotPotQA", "ALFWorld"]
    given: Mapping[str, Any]
    """The graph's input, and so all that the loop can see."""
    actor: Callable[[Chat], Actor | None] = lambda chat: None
    """Makes the actor from the model. `None` leaves it to the graph."""
    evaluator: Callable[[Chat, Critic], Evaluator]
    grader: Callable[[str], bool] | None = None
    """Judges an answer once its run is over. Without one, the loop's own verdict stands."""
    hidden: Any = None
    """What else decides the result, such as hidden tests, so that a change to it is noticed."""
    language: str | None = None
    """The programming language of its answers, if they are run as code."""
    notes: Sequence[str]
    """What a reader of the report must know about how it is judged."""

    def critic(self, strategy: Strategy) -> Critic:
        # A single try has no use for a verdict, and is not charged for one unless it decides the result.
        if strategy.critic == "none" or (self.grader and not strategy.retries):
            return "none"
        return strategy.critic if self.family == "programming" else "ours"

    def entry(self) -> TaskEntry:
        return TaskEntry(id=self.id, task=self.given["task"], reference=self.given.get("reference"))

    def content(self) -> str:
        """Text that is the same for the same task, in any process."""
        given = dict(self.given)
        if "messages" in given:  # A message object has a random id.
            given["messages"] = [
                convert_to_openai_messages(each) if isinstance(each, BaseMessage) else each
                for each in given["messages"]
            ]
        return ascii([given, self.hidden])


def checked_input(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` as the graph reads it, or the error that the graph would raise."""
    messages = _messages(given.get("messages") or [])
    job = read_job({**given, "messages": messages}, {}, Caller(cast("Settings", {})))
    read = {"task": job["task"], "reference": job["reference"], "tests": job["tests"], "data": job["data"]}
    return {key: value for key, value in {**given, **read}.items() if value is not None}


def _messages(given: Any) -> list[BaseMessage]:
    if isinstance(given, list | tuple):  # A string would be read as one message per character.
        with suppress(ValueError, TypeError, NotImplementedError):
            return convert_to_messages(given)
    raise ValueError("`messages` must be a list of objects with a `role` and a `content`.")
