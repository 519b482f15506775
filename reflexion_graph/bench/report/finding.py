"""One plain sentence on how a strategy did against another, claiming no more than the tasks can show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

from reflexion_graph.bench.report.statistics import Difference, paired_difference
from reflexion_graph.bench.schema import RunLog
from reflexion_graph.core.text import counted

Conclusion = Literal["better", "worse", "same", "too_few_tasks", "errors"]

SAME_WITHIN = 0.05
"""Two strategies are called the same only if the whole interval lies within this."""
SAME_COST_WITHIN = 1.05
_CLAIMS = {
    "better": "{side} did better than {baseline}, with {ours} of {total} tasks solved against {theirs}",
    "worse": "{side} did worse than {baseline}, with {ours} of {total} tasks solved against {theirs}",
    "same": "{side} did about as well as {baseline}, with {ours} of {total} tasks solved against {theirs}",
    "too_few_tasks": "Too few tasks to tell: {side} solved {ours} of {total} and {baseline} {theirs}",
    "errors": "Too many errors to tell: {side} solved {ours} of {total} and {baseline} {theirs}",
}


class Finding(Difference):
    conclusion: Conclusion
    token_ratio: float | None = None
    sentence: str


@dataclass(frozen=True)
class StrategyRuns:
    """One strategy's runs, in the same order of tasks as the other side's."""

    label: str
    runs: Sequence[RunLog]
    max_trials: int
    training_tokens: int = 0

    def solved(self, within: int | None = None) -> list[bool]:
        return [run.is_solved(within or self.max_trials) for run in self.runs]

    def tokens(self, within: int | None = None) -> int:
        cut_short = within is not None and within < self.max_trials
        return sum(run.cost(within if cut_short else None).total for run in self.runs)


def finding(side: StrategyRuns, baseline: StrategyRuns) -> Finding:
    found = _weigh(side, baseline)
    if side.tokens() and baseline.tokens():
        ratio = found.token_ratio = side.tokens() / baseline.tokens()
        found.sentence += _cost(ratio, side.training_tokens)
        if found.conclusion == "better" and ratio > SAME_COST_WITHIN:
            found.sentence += _at_equal_cost(side, baseline)
    found.sentence += "."
    return found


def first_attempts(side: StrategyRuns, label: str, baseline: StrategyRuns, baseline_label: str) -> Finding:
    """First attempts differ only in the rules that were shown."""
    side = replace(side, label=f"a first attempt {label}", max_trials=1)
    found = _weigh(side, replace(baseline, label=f"one {baseline_label}", max_trials=1))
    pairs = zip(side.runs, baseline.runs, strict=True)
    reached = sum(bool(set(ours.recalled) - set(theirs.recalled)) for ours, theirs in pairs)
    found.sentence += f"; a rule reached {reached} of them."
    return found


def points(share: float) -> str:
    value = share * 100
    # An end of an interval just off zero must not print as zero, or it would seem to include it.
    return f"{value:+.{1 if abs(value) < 1 else 0}f}" if value else "0"


def _in_points(difference: Difference) -> str:
    estimate, low, high = map(points, (difference.difference, difference.low, difference.high))
    # Otherwise "too few tasks to tell" would seem to contradict its own interval.
    is_at_odds = not difference.is_clear and not difference.low <= 0 <= difference.high
    doubt = f", but p = {difference.p_value:.2f} by an exact test" if is_at_odds else ""
    return f"({estimate} points, 95% interval {low} to {high}{doubt})"


def _weigh(side: StrategyRuns, baseline: StrategyRuns) -> Finding:
    """A conclusion stands only if the tasks on which neither side met an error support it too."""
    ours, theirs = side.solved(), baseline.solved()
    difference = paired_difference(ours, theirs)
    conclusion = _conclusion(difference)
    is_clean = [not (one.error or other.error) for one, other in zip(side.runs, baseline.runs, strict=True)]
    without_errors = _conclusion(paired_difference(compress(ours, is_clean), compress(theirs, is_clean)))
    mostly_errors = conclusion == "too_few_tasks" and sum(is_clean) < len(ours) / 2
    if mostly_errors or conclusion not in ("too_few_tasks", without_errors):
        conclusion = "errors"
    claim = _CLAIMS[conclusion].format(
        side=side.label, baseline=baseline.label, ours=sum(ours), theirs=sum(theirs), total=len(ours)
    )
    sentence = f"{claim[0].upper()}{claim[1:]} {_in_points(difference)}"
    return Finding(**dict(difference), conclusion=conclusion, sentence=sentence)


def _conclusion(difference: Difference) -> Conclusion:
    if difference.is_clear:
        return "better" if difference.difference > 0 else "worse"
    return "same" if max(-difference.low, difference.high) <= SAME_WITHIN else "too_few_tasks"


def _cost(ratio: float, training_tokens: int) -> str:
    training = f", plus {training_tokens:,} in training" if training_tokens else ""
    if 1 / SAME_COST_WITHIN <= ratio <= SAME_COST_WITHIN:
        return f"; it used about as many tokens{training}"
    return f"; it used {ratio:.{2 if ratio < 1 else 1}f} times the tokens{training}"


def _at_equal_cost(side: StrategyRuns, baseline: StrategyRuns) -> str:
    """Whether a gain is left when the more costly side is cut to the other's number of tokens."""
    budget = baseline.tokens()
    affordable = [trials for trials in range(1, side.max_trials) if side.tokens(trials) <= budget]
    if not affordable:
        return ", so this does not show a gain at equal cost"
    cut = _weigh(replace(side, max_trials=affordable[-1]), baseline)
    outcome = {"better": "it is still ahead", "worse": "it falls behind"}.get(
        cut.conclusion, "no gain is shown"
    )
    trials = counted(affordable[-1], "trial")
    return f", and when cut to {trials} to cost no more, {outcome} {_in_points(cut)}"
