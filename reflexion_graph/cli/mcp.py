"""`reflexion mcp`: rules for a coding agent, over stdio."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from reflexion_graph.cli.options import memory_option, open_memory, user_option
from reflexion_graph.cli.serve import feedback_options


@click.command(short_help="Give a coding agent its rules, and take its feedback, over MCP.")
@memory_option
@click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    metavar="NAME",
    help="Whose rules. Repeat it for several, from the general to the particular.  [default: default]",
)
@user_option(help="The user, for whom what they teach holds at once.")
@feedback_options
def mcp(memory: str, namespaces: tuple[str, ...], user: str | None, model: str | None, **limits: Any) -> None:
    """Serve the MCP tools `brief` and `feedback` on standard input and output.

    Whatever the agent asks for, it reaches only these namespaces and, with --user, only that user.
    """
    from reflexion_graph.serve import Limits
    from reflexion_graph.serve.mcp import serve_stdio

    # A script that builds the memory may print, and stdout is the protocol's.
    with redirect_stdout(sys.stderr):
        opened = open_memory(memory, None)
    serve_stdio(opened.with_namespace(namespaces) if namespaces else opened, model, Limits(**limits), user)
