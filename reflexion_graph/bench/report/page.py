"""The report as one HTML page, with no script and nothing to fetch."""

import difflib
import html
import re
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from reflexion_graph.bench.report import charts, table
from reflexion_graph.bench.report.summary import Report
from reflexion_graph.core.text import shorten
from reflexion_graph.core.usage import format_dollars

MAX_TEXT = 8_000
"""Characters of one answer, lesson or task on the page. report.json has them whole."""
_CHANGES = {" ": "kept", "-": "removed", "+": "added"}


def page(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader("reflexion_graph.bench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        cut=partial(shorten, limit=MAX_TEXT),
        dollars=format_dollars,
        as_html=_as_html,
        percent="{:.0%}".format,
        count="{:,.0f}".format,
    )
    templates.globals.update(charts=charts, table=table, changes=changes)
    return templates.get_template("report.html").render(report=report)


def _as_html(note: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(note))


def changes(before: str, after: str) -> list[tuple[str, str]]:
    """Each line of two answers, with whether it was `kept`, `removed` or `added`."""
    old, new = (shorten(answer, MAX_TEXT).splitlines() for answer in (before, after))
    diff = list(difflib.unified_diff(old, new, n=MAX_TEXT))[3:]  # Past its headings.
    return [(_CHANGES[line[0]], line[1:]) for line in diff] or [("kept", line) for line in new]
