"""The table of strategies, which the terminal and the page both show."""

from reflexion_graph.bench.report.finding import points
from reflexion_graph.bench.report.summary import Report, StrategyReport
from reflexion_graph.core.usage import format_dollars

AGAINST_RETRY = "Points over\nretry (95%)"
WON_AND_LOST = "Won/lost"


def columns(report: Report) -> dict[str, list[str]]:
    """A cell for each strategy, by heading. A column that is empty for all of them is left out."""
    rows = [_row(each, report) for each in report.strategies]
    table = {heading: [row[heading] for row in rows] for heading in rows[0]}
    return {heading: cells for heading, cells in table.items() if any(cells)}


def _row(each: StrategyReport, report: Report) -> dict[str, str]:
    versus = each.against_retry
    difference = (
        f"{points(versus.difference)} ({points(versus.low)}, {points(versus.high)})" if versus else ""
    )
    has_prices = any(other.dollars is not None for other in report.strategies)
    return {
        "Solved": f"{each.solved}/{report.total}",
        "Success\n(95%)": f"{each.rate:.0%} ({each.low * 100:.0f}-{each.high * 100:.0f})",
        AGAINST_RETRY: difference,
        WON_AND_LOST: f"{versus.wins}/{versus.losses}" if versus else "",
        "Tokens\nper task": f"{each.tokens_per_task:,.0f}",
        "Cost": format_dollars(each.dollars) if has_prices else "",
        "Escalated": "" if each.escalated is None else str(each.escalated),
        "False\npass/\nfail": "" if each.false_passes is None else f"{each.false_passes}/{each.false_fails}",
        "Errors": str(each.errors),
    }
