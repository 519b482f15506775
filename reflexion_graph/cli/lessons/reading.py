"""The commands that only read the memory."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons import showing
from reflexion_graph.cli.lessons.options import batch_option, check_batch, command, lessons_command
from reflexion_graph.cli.lessons.showing import show, tell, tell_nothing_found
from reflexion_graph.cli.options import user_option
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook

_STATES = click.Choice(["pending", "promoted", "replaced", "retired", "rejected", "undone", "expired", "all"])
_COUNTS = click.Choice(["broken", "checked", "failures", "passes", "repeats"])
_NEAR_MISSES = 3

_json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")


@command
@click.option(
    "--state", type=click.Choice(["draft", "promoted", "retired"]), help="Only those in this state."
)
@_json_option
def list_command(memory: Playbook, state: str | None, as_json: bool) -> None:
    """Show each lesson with its task and state."""
    found = [lesson for lesson in memory.lessons() if state in (None, lesson.state)]
    show(found, showing.lesson_card, as_json)
    if not found:
        tell_nothing_found(f"No {state or 'stored'} lessons. For rules: {lessons_command('rules')}.", memory)


@command
@click.option("--state", type=_STATES, help="By default promoted, which means in use. With --batch, all.")
@batch_option(help="Only those of this batch.")
@click.option("--flagged", is_flag=True, help="Only those that a person should look at.")
@user_option(help="This user's own rules, in place of everyone's.")
@click.option("--sort", type=_COUNTS, help="The highest count first.  [default: oldest first]")
@_json_option
def rules(memory: Playbook, state: Any, sort: str | None, as_json: bool, **filters: Any) -> None:
    """Show the rules in use, or those in another state."""
    check_batch(memory, filters["batch"])
    state = state or ("all" if filters["batch"] else "promoted")
    found = memory.rules(None if state == "all" else state, **filters)
    if sort:
        found.sort(key=lambda rule: getattr(rule, sort), reverse=True)
    show(found, showing.rule_card, as_json)
    if not found:
        tell_nothing_found("No such rules.", memory)
    if state == "promoted" and (waiting := len(memory.rules("pending", counts=False))):
        tell(f"\n{counted(waiting, 'rule')} to review: {lessons_command('review')}")


@command
@_json_option
def questions(memory: Playbook, as_json: bool) -> None:
    """Show what the agent could not answer, most often asked first."""
    found = memory.questions()
    show(found, showing.question_card, as_json)
    if found:
        tell(f"\nTo answer one: {lessons_command('add', 'ANSWER', '--replaces', 'ID')}")
        tell(f"To dismiss one: {lessons_command('reject', 'ID')}")
    else:
        tell_nothing_found("No open questions.", memory)


@command
@click.argument("query")
@click.option("--limit", type=click.IntRange(1, 1_000), help="The most rules and lessons to show.")
@user_option(help="As for this user.")
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="As for an agent with this tool.")
@_json_option
@click.option("--explain", is_flag=True, help="With --json, list the rules and their reasons, not lessons.")
def search(
    memory: Playbook, query: str, limit: int | None, as_json: bool, explain: bool, **agent: Any
) -> None:
    """Show which rules a task would be shown, and why.

    Then come the rules that it would just miss, and the lessons that match QUERY.
    """
    lessons = memory.search(query, limit=limit or 10)
    matches = memory.explain(query, **agent)
    shown = sum(match.shown for match in matches)
    matches = matches[: limit or shown + _NEAR_MISSES]
    if as_json:
        show(matches if explain else lessons, as_json=True)
        return
    show([*map(showing.match_card, matches), *map(showing.lesson_card, lessons)][:limit])
    if not lessons and not shown:
        tell("No rule or lesson matches.")


@command
@click.argument("key", metavar="ID")
@_json_option
def history(memory: Playbook, key: str, as_json: bool) -> None:
    """Show all that has happened to a rule, who did it, and every wording that it had."""
    show(memory.history(key), showing.change_card, as_json, also="text")


@command
def batches(memory: Playbook) -> None:
    """Show the batches that can be undone, oldest first."""
    found = memory.batches()
    for name, held in found.items():
        states = Counter(rule.state for rule in held)
        click.echo(showing.card(name, [", ".join(f"{n:,} {state}" for state, n in states.items())]))
    if not found:
        tell_nothing_found("No batches.", memory)
