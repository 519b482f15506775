"""The `reflexion` command. Each subcommand imports LangChain only when it runs."""

from typing import Any

import click

from reflexion_graph.cli.compare import compare
from reflexion_graph.cli.demo import demo
from reflexion_graph.cli.fix import fix
from reflexion_graph.cli.grade import grade
from reflexion_graph.cli.learn import learn
from reflexion_graph.cli.lessons import lessons
from reflexion_graph.cli.mcp import mcp
from reflexion_graph.cli.serve import serve
from reflexion_graph.cli.solve import solve
from reflexion_graph.cli.terminal import CouldNotRun, printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)
        except Exception as error:
            if ctx.params["debug"]:
                raise
            cause = " ".join(str(error).split()) or type(error).__name__
            raise CouldNotRun(printable(cause)) from error


@click.group(cls=_Commands, commands=[compare, demo, fix, grade, learn, lessons, mcp, serve, solve])
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
@click.version_option(package_name="reflexion-graph")
def main(debug: bool) -> None:
    """Try a task, judge the try, learn from the failure, and try again."""
