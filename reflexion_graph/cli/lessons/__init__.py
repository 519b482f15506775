"""`reflexion lessons`: see, review and edit what the memory holds. Each module adds its commands."""

from reflexion_graph.cli.lessons import editing, exchange, reading, reviewing  # noqa: F401
from reflexion_graph.cli.lessons.options import lessons

__all__ = ["lessons"]
