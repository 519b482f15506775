"""Telling a person on stderr how a run is going."""

from textwrap import indent
from typing import TYPE_CHECKING

import click

from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.usage import describe

if TYPE_CHECKING:
    from reflexion_graph.core.state import Output
    from reflexion_graph.events import Event

_ENDINGS = {
    "max_trials": "the last trial failed",
    "stalled": "the trials were repeating themselves",
    "budget": "the budget ran out",
    "side_effects": "another trial would have repeated what a tool did",
    "evaluator_error": "the evaluator broke",
}


def narrate(event: "Event") -> None:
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


def summarise(result: "Output") -> None:
    best = result["best_trial"]
    ending = _ENDINGS.get(str(result["stop_reason"]), "an error ended the run")
    outcome = (
        f"Solved in trial {best}."
        if result["success"]
        else f"Not solved: {ending}. The best attempt was trial {best}."
    )
    click.secho(f"{outcome} It cost {printable(describe(result['usage']))}.", bold=True, err=True)


def section(title: str, text: str, colour: str | None = None) -> None:
    click.secho(printable(title), fg=colour, bold=True, err=True)
    # Indented, so that no text from a model can pass for a title.
    click.echo(indent(printable(text), "    ") + "\n" if text else "", err=True)
