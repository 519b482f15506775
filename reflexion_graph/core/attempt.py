"""What an evaluator is given, what it gives back, and the record that both leave."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NotRequired

from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from reflexion_graph.core.usage import Usage

WRITTEN_TESTS = "written_tests"
"""The evidence of a verdict that rests only on tests that a model wrote. Such a pass promotes no lesson."""
RULES = "rules"
"""The evidence of a verdict that only the rules gave. It is not about the task, so it teaches nothing."""


class Check(TypedDict):
    """What the rules said of one reply or one tool call."""

    checked: list[str]
    """The ids of the rules."""
    broken: dict[str, str]
    """For each rule that is broken, where."""
    error: str | None
    """Why the checker gave no verdict."""


class Checks(TypedDict):
    reply: Check
    calls: list[Check]
    is_withheld: bool
    """Whether the reply matches a pattern, and so must not reach the user."""


class Trial(TypedDict):
    """One attempt, its verdict, and the lesson drawn from it, as plain JSON."""

    number: int
    answer: str
    passed: bool | None
    """`None` if nothing judged it, or the checker of rules failed."""
    score: float
    feedback: str
    evidence: str | None
    details: dict[str, Any]
    lesson: str | None
    usage: Usage
    checks: NotRequired[Checks]
    """Only in a run with rules to check."""


@dataclass(frozen=True)
class Attempt:
    """One try at a task, with all that an evaluator may need to judge it."""

    task: str
    answer: str
    _: KW_ONLY
    structured: Any = None
    """The actor's structured response, where it gives one."""
    messages: Sequence[BaseMessage] = ()
    """The trajectory: what the actor said and what its tools returned."""
    conversation: Sequence[BaseMessage] = ()
    """What the actor was asked: a chat's earlier turns, and the task with any images."""
    reference: str | None = None
    tests: Sequence[str] | str | None = None
    data: Any = None
    trials: Sequence[Trial] = ()
    """The earlier trials of this run, with the `details` of their verdicts."""
    context: Any = None
    """The run's LangGraph context, for live objects such as a connection."""


@dataclass(frozen=True)
class Verdict:
    """An evaluator's judgement of one attempt."""

    passed: bool
    score: float | None = None
    """From 0 to 1; it ranks the attempts of a run. Left out, it is 1 for a pass and 0 for a failure."""
    feedback: str = ""
    """Shown to the reflector and to the next attempt, so it must not give the answer away."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON that comes back in `Attempt.trials` and is shown to no model."""
    _: KW_ONLY
    evidence: str | None = None
    """What the verdict rests on, such as `given_tests`, `examples` or `written_tests`."""

    def __post_init__(self) -> None:
        if self.passed not in (True, False):
            raise TypeError(f"A verdict's `passed` must be True or False, not {self.passed!r}.")
        score = float(self.passed if self.score is None else self.score)
        if not 0 <= score <= 1:
            raise ValueError(f"A verdict's score must be from 0 to 1, not {self.score!r}.")
        if not isinstance(self.feedback, str):
            raise TypeError(f"A verdict's feedback must be text, not {type(self.feedback).__name__}.")
        # numpy's booleans and floats would not survive a checkpoint.
        object.__setattr__(self, "passed", bool(self.passed))
        object.__setattr__(self, "score", score)
