"""Running one task from the command line: reading it, narrating it, and printing what came of it."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from reflexion_graph.cli.narration import narrate, summarise
from reflexion_graph.cli.reading import read_input
from reflexion_graph.cli.terminal import CouldNotRun, printable

if TYPE_CHECKING:
    from reflexion_graph.core.state import Output

_FILE_NAME = re.compile(r"\S+\.(?:txt|md|rst|py|rs|js|cpp|java|go)")


def read_task(task: str | None) -> str:
    """The text of a TASK argument, which is text, a file, or `-` for stdin."""
    if task == "-" or (task is None and not sys.stdin.isatty()):
        task = read_input(sys.stdin.buffer, "The input")
    elif task and os.path.exists(task) and not os.path.isdir(task):  # noqa: PTH110, PTH112  (Path raises on long text.)
        with Path(task).open("rb") as file:
            task = read_input(file, task)
    elif task and _FILE_NAME.fullmatch(task):
        raise CouldNotRun(f"There is no file {printable(task)}.")
    if not (task and task.strip()):
        raise CouldNotRun("The task is empty. Give it as text, as a file, or on stdin.")
    return task


def _print_text(answer: str) -> None:
    # A pipe or a file gets the answer exactly, and only a terminal has to be protected from it.
    click.echo(printable(answer) if sys.stdout.isatty() else answer, color=True)


def run_task(
    graph: Any,
    given: Mapping[str, Any],
    *,
    asking: str,
    as_json: bool,
    print_answer: Callable[[str], None] = _print_text,
) -> "Output":
    """Run `graph`, and print its best attempt, even if the run raises. Returns only if it passed."""
    if sys.stderr.isatty():
        click.secho(f"Asking {printable(asking)}...\n", dim=True, err=True)

    def show(result: "Output") -> None:
        summarise(result)
        if as_json:
            messages = [{"role": each.type, "content": each.content} for each in result.get("messages", [])]
            click.echo(json.dumps({**result, "messages": messages}, indent=2))
        else:
            print_answer(result["answer"])

    try:
        # Async, since Ctrl-C then cancels the step under way, where a sync stream would wait for it.
        result: Output = asyncio.run(narrated(graph, given))
    except Exception as error:
        so_far = getattr(error, "result", None)
        if isinstance(so_far, dict) and so_far.get("best_trial"):
            show(cast("Output", so_far))
        raise
    show(result)
    if result["error"]:
        raise CouldNotRun(printable(" ".join(f"The evaluator broke. {result['error']}".split())))
    if not result["success"]:
        sys.exit(1)
    return result


async def narrated(graph: Any, given: Mapping[str, Any]) -> Any:
    result = None
    stream = graph.astream(given, stream_mode=["custom", "values"], output_keys=graph.output_channels)
    async for mode, chunk in stream:
        if mode == "custom":
            narrate(chunk)
        else:
            result = chunk
    return result
