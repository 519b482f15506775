"""The ways of trying a task that `compare` measures. Each is a setting of the one graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Critic = Literal["ours", "paper", "none"]

NO_PENDING = "no-pending"


@dataclass(frozen=True)
class Strategy:
    name: str
    label: str
    """Its name in a sentence."""
    summary: str
    retries: bool = True
    raises_temperature: bool = False
    sees_last_attempt: bool = False
    reflects: bool = False
    learns: bool = False
    """Whether it has long-term memory."""
    pick: Literal["best", "last"] = "best"
    patience: int | None = None
    critic: Critic = "ours"
    """How code is judged inside the loop: by ranked evidence, by every written test, or not at all."""


_PAPER = Strategy(
    name="paper",
    label="the paper's Reflexion",
    summary="Also reflects, with a window of lessons.",
    sees_last_attempt=True,
    reflects=True,
    pick="last",
    critic="paper",
)
_OURS = Strategy(
    name="reflexion",
    label="Reflexion with long-term memory",
    summary="Also reflects, keeps lessons in Chroma, and stops on a stall.",
    sees_last_attempt=True,
    reflects=True,
    learns=True,
    patience=2,
)


def _without(part: str, whole: Strategy, name: str, **changes: Any) -> Strategy:
    """An ablation."""
    label = f"{whole.label.removesuffix(' with long-term memory')} without {part}"
    return replace(whole, name=name, label=label, summary=f"As {whole.name}, without {part}.", **changes)


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("single", "a single try", "One attempt.", retries=False),
        Strategy("retry", "plain retry", "The same prompt again."),
        Strategy(
            "temperature", "retry at rising temperature", "The same prompt, hotter.", raises_temperature=True
        ),
        Strategy("feedback", "retry with feedback", "Also sees what failed.", sees_last_attempt=True),
        _PAPER,
        _OURS,
        _without("tests", _PAPER, "no-tests", critic="none"),
        _without("reflection", _PAPER, "no-reflection", reflects=False),
        _without("your pending rules", _OURS, NO_PENDING),
        _without("long-term memory", _OURS, "no-memory", learns=False),
    )
}
BASELINE = "retry"
DEFAULT_STRATEGIES = ("single", "retry", "temperature", "feedback", "paper", "reflexion")


def strategies_named(names: str | Sequence[str]) -> list[Strategy]:
    """The strategies in a list or a comma-separated string, in the table's order."""
    wanted = {name.strip() for name in (names.split(",") if isinstance(names, str) else names)} - {""}
    choices = f"Choose from: {', '.join(STRATEGIES)}."
    if not wanted:
        raise ValueError(f"No strategy is named. {choices}")
    if unknown := wanted - set(STRATEGIES):
        raise ValueError(f"There is no strategy {min(unknown)!r}. {choices}")
    return [strategy for name, strategy in STRATEGIES.items() if name in wanted]


def rising_temperature(own: float | None, trial: int, max_trials: int) -> float:
    """The temperature of a retry: even steps from the model's own up to 1, or beyond if it starts there."""
    start = 0.5 if own is None else own
    top = 1.0 if start < 1 else min(start + 0.5, 2.0)
    return round(start + (top - start) * (trial - 1) / (max_trials - 1), 3)
