"""The commands that change rules."""

from __future__ import annotations

import sys
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons.options import batch_option, by_option, check_batch, command
from reflexion_graph.cli.lessons.showing import rule_card, show, tell, tell_conflicts
from reflexion_graph.cli.options import together, user_option
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook


def _day(given: str) -> date | str:
    """An empty value stays empty, for `edit` to clear the date."""
    try:
        return given and (datetime if ":" in given else date).fromisoformat(given)
    except ValueError:
        raise click.BadParameter(f"{given!r} is not a day, such as 2027-01-31.") from None


_settings = together(
    click.option("--starts", metavar="DAY", type=_day, help="The first day in force."),
    click.option("--expires", metavar="DAY", type=_day, help="The last day in force."),
    click.option(
        "--tool", "tools", metavar="NAME", multiple=True, help="A tool that it is about. Repeat it."
    ),
    click.option("--forbid", metavar="REGEX", help="What a reply, or a call of its tools, must not hold."),
)


@command
@click.argument("text")
@click.option("--task", default="", help="A task of the kind that it helps with.")
@click.option("--pin", "pinned", is_flag=True, help="Show it on every task.")
@click.option("--replaces", metavar="ID", help="The rule that it replaces, or the question that it answers.")
@user_option(help="The one user whom it serves.")
@_settings
@batch_option(help="A name under which to undo it.")
@by_option
def add(memory: Playbook, text: str, **options: Any) -> None:
    """Put a rule of your own into use, and print its id."""
    key = memory.add(text, **options)
    click.echo(key)
    tell_conflicts(memory, [key])


@command
@click.argument("key", metavar="ID")
@click.argument("text", required=False)
@_settings
@by_option
def edit(
    memory: Playbook, key: str, text: str | None, tools: tuple[str, ...], by: str | None, **options: Any
) -> None:
    """Change a rule. It keeps its id, state and history.

    An empty value, as in --expires "", removes a setting.
    """
    settings: dict[str, Any] = {name: value or None for name, value in options.items() if value is not None}
    if tools:
        settings["tools"] = [name for name in tools if name]
    if text is None and not settings:
        raise click.UsageError("Give a new TEXT, or an option to change.")
    memory.edit(key, text, by=by, **settings)
    show(memory.get(key), rule_card)
    tell_conflicts(memory, [key])


def _add_decision(name: str, done: str, summary: str, *, takes_batch: bool = False) -> None:
    """A command that calls the memory's method of the same name on some rules."""

    @click.argument("ids", nargs=-1, required=not takes_batch)
    @by_option
    def decide(memory: Playbook, ids: tuple[str, ...], by: str | None, batch: str | None = None) -> None:
        if bool(ids) == bool(batch):
            raise click.UsageError("Give either the ids of rules or --batch.")
        check_batch(memory, batch)
        ids = ids or tuple(rule.id for rule in memory.rules("pending", batch=batch, counts=False))
        getattr(memory, name)(*ids, by=by)
        tell(f"{done} {counted(len(set(ids)), 'rule')}.")
        tell_conflicts(memory, ids)

    added = command(decide, name=name, help=summary)
    if takes_batch:
        batch_option(help="Every pending rule of this batch, in place of IDS.")(added)


_add_decision("approve", "Approved", "Put rules into use, and clear their flags.", takes_batch=True)
_add_decision("reject", "Rejected", "Keep rules out of use for good, or dismiss questions.", takes_batch=True)
_add_decision("retire", "Retired", "Take rules out of use. They may be learned again.")
_add_decision("pin", "Pinned", "Approve rules, and show them on every task.")
_add_decision("unpin", "Unpinned", "Let rules be left out when the policy does not fit.")


@command
@click.argument("batch")
@by_option
def undo(memory: Playbook, batch: str, by: str | None) -> None:
    """Take back a batch, and bring back the rules that it replaced."""
    changed = memory.undo(batch, by=by)
    show(changed, rule_card)
    tell(f"Took back the batch {batch}. That changed {counted(len(changed), 'rule')}.")


@command
@click.argument("ids", nargs=-1)
@user_option(help="Erase this user's own rules, and all their words.")
@click.option("--all", "everything", is_flag=True, help="Erase the whole namespace.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def forget(memory: Playbook, ids: tuple[str, ...], user: str | None, everything: bool, yes: bool) -> None:
    """Erase lessons or rules by id, a user, or a whole namespace."""

    def confirm(what: str) -> None:
        if not yes and sys.stdin.isatty():  # A script cannot answer, and is not asked.
            click.confirm(f"Erase {what}? This cannot be undone.", abort=True, err=True)

    if sum(map(bool, (ids, user, everything))) != 1:
        raise click.UsageError("Give either ids, --user or --all.")
    if everything:
        rules = memory.rules(None, counts=False)
        held = f"{counted(len(rules), 'rule')} and {counted(len(memory.lessons()), 'lesson')}"
        confirm(f"the namespace {memory.layers()[-1]!r}, with {held}, and every user's own rules")
        memory.forget_namespace()
        tell(f"Forgot {held}.")
    elif user:
        confirm(f"all that is stored of the user {user!r}")
        tell(f"Forgot the words of the user {user!r}, and {counted(memory.forget_user(user), 'rule')}.")
    else:
        unknown = [key for key in dict.fromkeys(ids) if not memory.forget(key)]
        tell(f"Forgot {len(set(ids)) - len(unknown)} of {counted(len(set(ids)), 'id')}.")
        if unknown:
            raise ValueError(f"This namespace has no rule or lesson with the id {', '.join(unknown)}.")
