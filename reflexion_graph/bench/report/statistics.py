"""Intervals and tests for tasks that are each solved or not. Every interval is a 95% one."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

from pydantic import BaseModel

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Rate(BaseModel):
    """A share of tasks, with Wilson's interval."""

    solved: int
    rate: float
    low: float
    high: float


class Difference(BaseModel):
    """One strategy's share less another's, on the same tasks."""

    wins: int
    """Tasks that only the first strategy solved."""
    losses: int
    difference: float
    low: float
    high: float
    p_value: float
    """From McNemar's exact test, two-sided."""

    @property
    def is_clear(self) -> bool:
        return self.p_value < ALPHA and not self.low <= 0 <= self.high


def rate(solved: Sequence[bool]) -> Rate:
    if not solved:
        return Rate(solved=0, rate=0, low=0, high=1)
    count, total = sum(solved), len(solved)
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    # Rounding would otherwise leave an end just off 0 or 1.
    low = centre - margin if count else 0
    high = centre + margin if count < total else 1
    return Rate(solved=count, rate=count / total, low=low, high=high)


def paired_difference(first: Iterable[bool], second: Iterable[bool]) -> Difference:
    """The difference, with Bonett and Price's (2012) interval.

    It adds one win and one loss, so it keeps some width when the two agree on every task. A bootstrap or a
    plain Wald interval would shrink to a point there.
    """
    pairs = list(zip(first, second, strict=True))
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    padded = len(pairs) + 2
    centre = (wins - losses) / padded
    margin = _Z * math.sqrt(((wins + losses + 2) / padded - centre**2) / padded)
    return Difference(
        wins=wins,
        losses=losses,
        difference=(wins - losses) / len(pairs) if pairs else 0,
        low=max(centre - margin, -1),
        high=min(centre + margin, 1),
        p_value=_mcnemar(wins, losses),
    )


def _mcnemar(wins: int, losses: int) -> float:
    """The chance of a split at least this uneven, if a win and a loss are equally likely."""
    total = wins + losses
    ways = tail = 1
    for count in range(min(wins, losses)):
        ways = ways * (total - count) // (count + 1)
        tail += ways
    return min(2 * tail / (1 << total), 1)
