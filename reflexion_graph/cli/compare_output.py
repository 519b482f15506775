"""What `reflexion compare` prints of a report."""

import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from reflexion_graph.bench.report.summary import Report
from reflexion_graph.bench.report.table import WON_AND_LOST, columns
from reflexion_graph.cli.terminal import printable

_MOST_RULES = 20


def print_report(report: Report) -> None:
    if report.total:
        Console().print(_strategies(report))
    if report.rules:
        Console().print(_rules(report))
    transfer = [f"Transfer. {report.transfer.sentence}"] if report.transfer else []
    pending = [f"Pending rules. {report.pending.sentence}"] if report.pending else []
    click.echo(printable("\n\n".join([report.finding, *transfer, *pending, *report.notes]) + "\n"))


def _strategies(report: Report) -> Table:
    shown = columns(report)
    shown.pop(WON_AND_LOST, None)  # So that the rest fit in 80 characters.
    table = _table(Column("Strategy"), *map(_figures, shown))
    for strategy, *cells in zip(report.strategies, *shown.values(), strict=True):
        table.add_row(strategy.name, *cells)
    return table


def _rules(report: Report) -> Table:
    table = _table(*map(_figures, ("Shown", "Won", "Lost")), Column("  Rule", overflow="fold"))
    for rule in report.rules[:_MOST_RULES]:
        about = f"{rule.id}, pending" if rule.pending else rule.id
        text = Text.assemble(printable(rule.text), (printable(f" ({about})"), "dim"))
        counts = [str(len(ids)) for ids in (rule.shown, rule.won, rule.lost)]
        table.add_row(*counts, Padding.indent(text, 2))
    if (more := len(report.rules) - _MOST_RULES) > 0:
        table.caption = f"The report has {more:,} more."
    return table


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, padding=0)


def _figures(heading: str) -> Column:
    return Column(heading, justify="right", overflow="fold")
