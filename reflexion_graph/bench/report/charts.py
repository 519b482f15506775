"""The coordinates of the page's two charts. `templates/chart.html` draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reflexion_graph.bench.report.summary import Point, StrategyReport
from reflexion_graph.bench.strategies import STRATEGIES

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 505, 12, 280
_MOST_STEPS = 6
# A shape as well as a colour, so that the lines can be told apart in grey.
MARKERS = dict(zip(STRATEGIES, "■●▲▼◆★◀▶✖✚", strict=True))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[float]
    start: int
    """The pixel at which `low` is drawn."""
    end: int

    def pixel(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low), 1)


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, Point]]]
    """Each strategy's points, with their places along the x axis."""


def success_by_trial(strategies: Sequence[StrategyReport]) -> Chart:
    lines = {}
    for place, each in enumerate(strategies):
        shift = (place - (len(strategies) - 1) / 2) * 0.05  # Side by side, since all start from one point.
        lines[each.name] = [(point.trials + shift, point) for point in each.by_trial]
    trials = max(map(len, lines.values()))
    x = Axis(0.6, trials + 0.4, [tick for tick in _ticks(1, trials) if 1 <= tick <= trials], _LEFT, _RIGHT)
    return Chart("Success by trial", "Trials allowed", x, _y_axis(strategies), lines)


def success_by_tokens(strategies: Sequence[StrategyReport]) -> Chart:
    lines = {each.name: [(point.tokens_per_task, point) for point in each.by_trial] for each in strategies}
    ticks = _ticks(0, max(1, *(tokens for line in lines.values() for tokens, _ in line)))
    x = Axis(0, ticks[-1], ticks, _LEFT, _RIGHT)
    return Chart("Success against tokens", "Tokens per task", x, _y_axis(strategies), lines)


def _y_axis(strategies: Sequence[StrategyReport]) -> Axis:
    points = [point for each in strategies for point in each.by_trial]
    percents = _ticks(100 * min(point.low for point in points), 100 * max(point.high for point in points))
    ticks = [percent / 100 for percent in percents]
    return Axis(ticks[0], ticks[-1], ticks, _BOTTOM, _TOP)


def _ticks(low: float, high: float) -> range:
    """Whole numbers that cover `low` to `high`, in steps of 1, 2 or 5 times a power of ten."""
    smallest = max((high - low) / _MOST_STEPS, 1)
    power: int = 10 ** int(math.log10(smallest))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= smallest)
    return range(math.floor(low / step) * step, math.ceil(high / step) * step + 1, step)
