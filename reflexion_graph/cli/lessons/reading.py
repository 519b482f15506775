"""The commands that only read the memory."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons.options import (
    check_batch,
    json_option,
    lessons_command,
    user_option,
    with_memory,
)
from reflexion_graph.cli.lessons.showing import (
    card,
    change_card,
    lesson_card,
    print_cards,
    print_json,
    question_card,
    rule_card,
    tell,
    tell_nothing_found,
)
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook

_LESSON_STATES = ["draft", "promoted", "retired"]
_RULE_STATES = ["pending", "promoted", "replaced", "retired", "rejected", "undone", "expired"]
_NEAR_MISSES = 3


@click.command("list")
@click.option("--state", type=click.Choice(_LESSON_STATES), help="Only those in this state.")
@json_option
@with_memory
def list_(memory: Playbook, state: str | None, as_json: bool) -> None:
    """Show each lesson with its task and state."""
    found = [lesson for lesson in memory.lessons() if state in (None, lesson.state)]
    if as_json:
        print_json(found)
    else:
        print_cards(map(lesson_card, found))
    if not found:
        tell_nothing_found(f"No {state or 'stored'} lessons. For rules: {lessons_command('rules')}.", memory)


@click.command()
@click.option(
    "--state",
    type=click.Choice([*_RULE_STATES, "all"]),
    help="Those in this state.  [default: promoted, which means in use; with --batch, all]",
)
@click.option("--batch", metavar="NAME", help="Only those of this batch.")
@click.option("--flagged", is_flag=True, help="Only those that a person should look at.")
@user_option(help="This user's own rules, in place of everyone's.")
@click.option(
    "--sort",
    type=click.Choice(["broken", "checked", "failures", "passes", "repeats"]),
    help="The highest count first.  [default: oldest first]",
)
@json_option
@with_memory
def rules(
    memory: Playbook,
    state: Any,
    batch: str | None,
    flagged: bool,
    user: str | None,
    sort: str | None,
    as_json: bool,
) -> None:
    """Show the rules in use, or those in another state."""
    check_batch(memory, batch)
    state = state or ("all" if batch else "promoted")
    found = memory.rules(None if state == "all" else state, batch=batch, flagged=flagged, user=user)
    if sort:
        found.sort(key=lambda rule: getattr(rule, sort), reverse=True)
    if as_json:
        print_json(found)
    else:
        print_cards(map(rule_card, found))
    if not found:
        tell_nothing_found("No such rules.", memory)
    if state == "promoted" and (waiting := len(memory.rules("pending", counts=False))):
        tell(f"\n{counted(waiting, 'rule')} to review: {lessons_command('review')}")


@click.command()
@json_option
@with_memory
def questions(memory: Playbook, as_json: bool) -> None:
    """Show what the agent could not answer, most often asked first."""
    found = memory.questions()
    if as_json:
        print_json(found)
    else:
        print_cards(map(question_card, found))
    if found:
        tell(f"\nTo answer one: {lessons_command('add', 'ANSWER', '--replaces', 'ID')}")
        tell(f"To dismiss one: {lessons_command('reject', 'ID')}")
    else:
        tell_nothing_found("No open questions.", memory)


@click.command()
@click.argument("query")
@click.option(
    "--limit",
    type=click.IntRange(1, 1_000),
    help="The most to show.  [default: every rule that is shown, and 10 lessons]",
)
@user_option(help="As for this user.")
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="As for an agent with this tool.")
@json_option
@click.option("--explain", is_flag=True, help="With --json, list the rules and their reasons, not lessons.")
@with_memory
def search(
    memory: Playbook,
    query: str,
    limit: int | None,
    user: str | None,
    tools: tuple[str, ...],
    as_json: bool,
    explain: bool,
) -> None:
    """Show which rules a task would be shown, and why.

    Then come the rules that it would just miss, and the lessons that match QUERY.
    """
    lessons = memory.search(query, limit=limit or 10)
    matches = memory.explain(query, user=user, tools=tools)
    matches = matches[: limit or sum(match.shown for match in matches) + _NEAR_MISSES]
    if as_json:
        print_json(matches if explain else lessons)
        return
    cards = [
        card(
            match.rule.id,
            ["shown" if match.shown else "not shown"],
            {"rule": match.rule.text, "why": match.reason},
        )
        for match in matches
    ]
    print_cards([*cards, *map(lesson_card, lessons)][:limit])
    if not lessons and not any(match.shown for match in matches):
        tell("No rule or lesson matches.")


@click.command()
@click.argument("key", metavar="ID")
@json_option
@with_memory
def history(memory: Playbook, key: str, as_json: bool) -> None:
    """Show all that has happened to a rule, who did it, and every wording that it had."""
    changes = memory.history(key)
    if as_json:
        print_json(changes, also="text")
    else:
        print_cards(map(change_card, changes))


@click.command()
@with_memory
def batches(memory: Playbook) -> None:
    """Show the batches that can be undone, oldest first."""
    found = memory.batches()
    for name, held in found.items():
        states = Counter(rule.state for rule in held)
        click.echo(card(name, [", ".join(f"{n:,} {state}" for state, n in states.items())], {}))
    if not found:
        tell_nothing_found("No batches.", memory)


COMMANDS = [list_, rules, questions, search, history, batches]
