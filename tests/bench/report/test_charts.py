from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.bench.report import charts
from reflexion_graph.bench.report.statistics import rate
from reflexion_graph.bench.report.summary import Point, StrategyReport


def strategy(total, points, name="retry"):
    by_trial = [
        Point(**dict(rate([n < share * total for n in range(total)])), trials=trials, tokens_per_task=tokens)
        for trials, (share, tokens) in enumerate(points, 1)
    ]
    return StrategyReport.model_construct(name=name, by_trial=by_trial)


def test_a_point_is_drawn_at_its_value():
    chart = charts.success_by_tokens([strategy(10, [(0.2, 400), (0.9, 1_000)])])
    assert list(chart.x.ticks) == [0, 200, 400, 600, 800, 1_000]
    assert chart.y.ticks == [0, 0.2, 0.4, 0.6, 0.8, 1]
    assert [chart.x.pixel(each) for each, _ in chart.lines["retry"]] == [230.8, chart.x.end]
    assert chart.y.pixel(1) == chart.y.end < chart.y.start


@given(st.integers(1, 500), st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1e7)), min_size=1, max_size=20))
def test_every_point_and_interval_lies_within_axes_that_have_a_few_ticks(total, points):
    drawn = strategy(total, points)
    eight = [strategy(total, points, name) for name in "abcdefgh"]
    for chart in charts.success_by_trial(eight), charts.success_by_tokens([drawn]):
        assert 1 <= len(chart.x.ticks) <= 8
        assert 0 <= chart.y.low < chart.y.high <= 1
        assert all(chart.x.low <= at <= chart.x.high for line in chart.lines.values() for at, _ in line)
        assert all(
            chart.y.low <= each.low + 1e-9 and each.high - 1e-9 <= chart.y.high for each in drawn.by_trial
        )
