"""The options that the `lessons` commands share."""

import functools
import getpass
import os
import shlex
from collections.abc import Callable
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.options import DEFAULT_MEMORY, Command, memory_option, namespace_option, open_memory
from reflexion_graph.cli.terminal import CouldNotRun, printable

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook

_GIVEN = "reflexion_graph.memory_options"


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def _read_day(ctx: click.Context, param: click.Parameter, given: str | None) -> date | str | None:
    """An empty value stays empty, for `edit` to clear the date."""
    if not given:
        return given
    try:
        return datetime.fromisoformat(given) if ":" in given else date.fromisoformat(given)
    except ValueError:
        raise click.BadParameter(f"{given!r} is not a day, such as 2027-01-31.") from None


def _read_user(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    """An unset shell variable must not turn one user's rule into everyone's."""
    if given is not None and not given.strip():
        raise click.BadParameter("The user's id is empty.")
    return given


user_option = functools.partial(click.option, "--user", metavar="ID", callback=_read_user)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
by_option = click.option(
    "--by", metavar="NAME", default=_login_name, help="Who makes the change.  [default: your login name]"
)


def rule_options(command: Command) -> Command:
    """What a rule may have besides its text."""
    options = (
        click.option("--starts", metavar="DAY", callback=_read_day, help="The first day in force."),
        click.option("--expires", metavar="DAY", callback=_read_day, help="The last day in force."),
        click.option(
            "--tool", "tools", metavar="NAME", multiple=True, help="A tool that it is about. Repeat it."
        ),
        click.option(
            "--forbid", metavar="REGEX", help="What a reply, or a call of its tools, must not hold."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def with_memory(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--memory` and `--namespace`, and pass the command the memory that they name."""

    @memory_option
    @namespace_option
    @functools.wraps(command)
    def opened(memory: str, namespace: str | None, **options: Any) -> None:
        given = click.get_current_context().meta[_GIVEN] = []
        if memory != (os.environ.get("REFLEXION_MEMORY") or DEFAULT_MEMORY):
            given += ["--memory", memory]
        if namespace:
            given += ["--namespace", namespace]
        command(open_memory(memory, namespace), **options)

    return opened


def lessons_command(*words: str) -> str:
    """A `reflexion lessons` command on the present memory, ready to paste into a shell."""
    return shlex.join(["reflexion", "lessons", *words, *click.get_current_context().meta[_GIVEN]])


def check_batch(memory: "Playbook", batch: str | None) -> None:
    if batch is not None and batch not in (held := memory.batches()):
        names = ", ".join(map(repr, held)) or "none"
        raise CouldNotRun(printable(f"This namespace has no batch {batch!r}. Batches here: {names}."))
