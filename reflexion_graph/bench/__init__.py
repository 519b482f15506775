"""Benchmarks: reading tasks, grading solutions, and comparing strategies."""

from typing import TYPE_CHECKING

from reflexion_graph.runtime import lazy

if TYPE_CHECKING:
    from reflexion_graph.bench.comparison import compare
    from reflexion_graph.bench.report.summary import Report, read_report
    from reflexion_graph.bench.runner import Progress
else:  # So that `reflexion grade` does not have to import LangChain.
    __getattr__ = lazy.exports(
        __name__,
        Progress="runner",
        Report="report.summary",
        compare="comparison",
        read_report="report.summary",
    )

__all__ = ["Progress", "Report", "compare", "read_report"]
