"""The `lessons` group, and the options that its commands share."""

import functools
import getpass
import os
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.options import DEFAULT_MEMORY, memory_option, namespace_option, open_memory

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook


@click.group()
def lessons() -> None:
    """See, review and edit the stored lessons and rules.

    A lesson comes from a failure and stays with its task. A rule is a line of it that serves other tasks.
    """


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


batch_option = functools.partial(click.option, "--batch", metavar="NAME")
by_option = click.option(
    "--by", metavar="NAME", default=_login_name, help="Who makes the change.  [default: your login name]"
)


def with_memory(function: Callable[..., None]) -> Callable[..., None]:
    """Add `--memory` and `--namespace`, and pass the function the memory that they name."""

    @memory_option
    @namespace_option
    @functools.wraps(function)
    def opened(memory: str, namespace: str | None, **options: Any) -> None:
        function(open_memory(memory, namespace), **options)

    return opened


def command(function: Callable[..., None], **attributes: Any) -> click.Command:
    """Make `function` a `lessons` command, which is passed the memory."""
    return lessons.command(**attributes)(with_memory(function))


def lessons_command(*words: str) -> str:
    """A `reflexion lessons` command on the present memory, ready to paste into a shell."""
    given = click.get_current_context().params
    if given["memory"] != (os.environ.get("REFLEXION_MEMORY") or DEFAULT_MEMORY):
        words += ("--memory", given["memory"])
    if given["namespace"]:
        words += ("--namespace", given["namespace"])
    return shlex.join(["reflexion", "lessons", *words])


def check_batch(memory: "Playbook", batch: str | None) -> None:
    if batch is not None and batch not in memory.batches():
        raise ValueError(f"There is no batch {batch!r}. To list them: {lessons_command('batches')}")
