"""What a run folder holds: a manifest, and events that add up to one run for each task and strategy."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from reflexion_graph.core.usage import Usage, total

FORMAT = 1


class Cost(BaseModel, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = Field(
        default_factory=lambda fields: None if fields["input_tokens"] or fields["output_tokens"] else 0
    )
    """`None` if a price is unknown, as in every folder that 0.1.0 wrote."""

    @classmethod
    def of(cls, usage: Usage) -> "Cost":
        return cls.model_validate({**usage, "dollars": total([usage])["cost"]})

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            dollars=add_dollars(self.dollars, other.dollars),
        )

    def __sub__(self, other: "Cost") -> "Cost":
        negated = {name: None if amount is None else -amount for name, amount in other}
        return self + Cost.model_validate(negated)


def add_dollars(one: float | None, other: float | None) -> float | None:
    """Unknown if either is. Rounded, so that a sum does not depend on the order of its parts."""
    return None if one is None or other is None else round(one + other, 12)


class TaskEntry(BaseModel):
    id: str
    task: str
    reference: str | None = None


class RuleEntry(BaseModel):
    """A rule of the user's own memory, as it was when the comparison began."""

    id: str
    text: str
    pending: bool
    batch: str | None


class Manifest(BaseModel):
    format: int = FORMAT
    title: str
    settings: dict[str, Any]
    """All that could change a result. A folder resumes only with the same."""
    hidden_grading: bool
    """Whether success is decided by something that the loop never saw."""
    notes: list[str]
    tasks: list[TaskEntry]
    train: list[TaskEntry]
    rules: list[RuleEntry] = []


class TrialLog(BaseModel):
    number: int
    answer: str = ""
    trajectory: str = ""
    passed: bool | None = None
    """The loop's own verdict, or `None` where it gave none."""
    score: float | None = None
    feedback: str = ""
    evidence: str | None = None
    lesson: str | None = None
    right: bool | None = None
    """The grade, for an attempt that the strategy would have returned had it stopped here or later."""
    costs: dict[str, Cost] = {}
    """By step: `attempt`, `verdict` and `lesson`."""


class RunLog(BaseModel):
    """One strategy on one task. `within` is a number of trials allowed, and `None` is all of them."""

    trials: list[TrialLog] = []
    recalled: list[str] = []
    recalled_ids: list[str] = []
    returned: list[int] = []
    """The trial whose answer is returned when only 1, 2, ... trials are allowed."""
    stop_reason: str | None = None
    """The graph's, or `None` until the run reaches its end."""
    error: str | None = None
    lost_cost: Cost = Cost()
    """What was spent in steps that failed."""

    @property
    def outcome(self) -> Literal["solved", "error", "not solved", "unfinished"]:
        if self.is_solved():
            return "solved"
        if self.error is not None:
            return "error"
        return "not solved" if self.stop_reason else "unfinished"

    def answer(self, within: int | None = None) -> TrialLog | None:
        return self.trials[self.returned[:within][-1] - 1] if self.returned else None

    def is_solved(self, within: int | None = None) -> bool:
        answer = self.answer(within)
        return bool(answer and answer.right)

    def cost(self, within: int | None = None) -> Cost:
        """What was spent up to the verdict of the last trial allowed."""
        steps = (
            cost
            for trial in self.trials[:within]
            for step, cost in trial.costs.items()
            if (trial.number, step) != (within, "lesson")
        )
        return sum(steps, self.lost_cost if within is None or within >= len(self.trials) else Cost())

    def apply(self, event: Mapping[str, Any]) -> None:
        cost = Cost.model_validate(event.get("cost", {}))
        match event["type"]:
            case "attempt" | "verdict" | "lesson":
                # A step is logged again when its run resumes, and still counts once.
                self._merge(event["trial"]).costs[event["type"]] = cost
                self.error = None
            case "recall":
                self.recalled = list(event["lessons"])
                self.recalled_ids = list(event.get("ids", ()))
            case "result":
                for number, right in event["grades"].items():
                    self.trials[int(number) - 1].right = right
                self.returned = event["returned"]
                self.stop_reason = event["stop_reason"]
                self.error = event["error"]
            case "error":
                self.error = event["error"]
                self.lost_cost += cost

    def _merge(self, fields: Mapping[str, Any]) -> TrialLog:
        number: int = fields["number"]
        self.trials += [TrialLog(number=each + 1) for each in range(len(self.trials), number)]
        self.trials[number - 1] = TrialLog.model_validate({**dict(self.trials[number - 1]), **fields})
        return self.trials[number - 1]
