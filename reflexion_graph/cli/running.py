"""Running one task from the command line: its trials go to stderr, and what came of it to stdout."""

import asyncio
import json
import sys
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import click

from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.usage import describe

_ENDINGS = {
    "max_trials": "the last trial failed",
    "stalled": "the trials were repeating themselves",
    "budget": "the budget ran out",
    "side_effects": "another trial would have repeated what a tool did",
    "evaluator_error": "the evaluator broke",
}


def run_task(
    graph: Any, given: Mapping[str, Any], *, asking: str, as_json: bool, is_diff: bool = False
) -> str:
    """Run `graph`, and print its best answer, even if the run raises. Returns it only if it passed."""
    if sys.stderr.isatty():
        click.secho(f"Asking {printable(asking)}...\n", dim=True, err=True)
    try:
        result = narrated(graph, given)
    except Exception as error:
        so_far = getattr(error, "result", None)
        if isinstance(so_far, dict) and so_far.get("best_trial"):
            _report(so_far, as_json, is_diff)
        raise
    _report(result, as_json, is_diff)
    if result["error"]:
        raise CouldNotRun(printable(" ".join(f"The evaluator broke. {result['error']}".split())))
    if not result["success"]:
        sys.exit(1)
    return str(result["answer"])


def narrated(graph: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Run `graph`, and show each event as it happens."""

    async def run() -> dict[str, Any]:
        stream = graph.astream(given, stream_mode=["custom", "values"], output_keys=graph.output_channels)
        result = {}
        async for mode, chunk in stream:
            if mode == "custom":
                _narrate(chunk)
            else:
                result = chunk
        return result

    # Async, since Ctrl-C then cancels the step under way, where a sync stream would wait for it.
    return asyncio.run(run())


def section(title: str, text: str, colour: str | None = None) -> None:
    click.secho(printable(title), fg=colour, bold=True, err=True)
    # Indented, so that no text from a model can pass for a title.
    click.echo(indent(printable(text), "    ") + "\n" if text else "", err=True)


def _narrate(event: Mapping[str, Any]) -> None:
    match event["type"]:
        case "recall":
            for lesson in event["lessons"]:
                section("Recalled", lesson["text"], "cyan")
        case "attempt":
            section(f"Trial {event['trial']}", event["answer"] or "(no answer)")
        case "verdict":
            basis = f" on {event['evidence'].replace('_', ' ')}" if event["evidence"] else ""
            if event["passed"]:
                section(f"Passed{basis}", event["feedback"], "green")
            else:
                section(f"Failed{basis}, score {event['score']:.2f}", event["feedback"], "red")
        case "lesson":
            section("Lesson", event["text"], "cyan")


def _report(result: Mapping[str, Any], as_json: bool, is_diff: bool) -> None:
    if result["success"]:
        outcome = f"Solved in trial {result['best_trial']}."
    else:
        ending = _ENDINGS.get(result["stop_reason"], "an error ended the run")
        outcome = f"Not solved: {ending}. The best attempt was trial {result['best_trial']}."
    click.secho(f"{outcome} It cost {printable(describe(result['usage']))}.", bold=True, err=True)
    if as_json:
        messages = [{"role": each.type, "content": each.content} for each in result.get("messages", [])]
        click.echo(json.dumps({**result, "messages": messages}, indent=2))
    elif sys.stdout.isatty():  # Only a terminal has to be protected from the answer.
        click.echo(printable(result["answer"]), nl=not is_diff)
    elif is_diff:  # As bytes, since a changed line ending would break it.
        click.echo(result["answer"].encode(), nl=False)
    else:
        click.echo(result["answer"], color=True)
