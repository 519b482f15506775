"""The commands that change rules."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons.options import by_option, check_batch, rule_options, user_option, with_memory
from reflexion_graph.cli.lessons.showing import print_cards, rule_card, tell, tell_conflicts
from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook

_batch_option = click.option(
    "--batch", metavar="NAME", help="Every pending rule of this batch, in place of IDS."
)


@click.command()
@click.argument("text")
@click.option("--task", default="", help="A task of the kind that it helps with.")
@click.option("--pin", "pinned", is_flag=True, help="Show it on every task.")
@click.option(
    "--replaces", metavar="ID", help="The rule whose place it takes, or the question that it answers."
)
@user_option(help="The one user whom it serves.")
@rule_options
@click.option("--batch", metavar="NAME", help="A name under which to undo it.")
@by_option
@with_memory
def add(memory: Playbook, text: str, **options: Any) -> None:
    """Put a rule of your own into use, and print its id."""
    key = memory.add(text, **options)
    click.echo(key)
    tell_conflicts(memory, [key])


@click.command()
@click.argument("ids", nargs=-1)
@_batch_option
@by_option
@with_memory
def approve(memory: Playbook, ids: tuple[str, ...], batch: str | None, by: str | None) -> None:
    """Put rules into use, and clear their flags."""
    chosen = _chosen(memory, ids, batch)
    memory.approve(*chosen, by=by)
    tell(f"Approved {counted(len(chosen), 'rule')}.")
    tell_conflicts(memory, chosen)


@click.command()
@click.argument("ids", nargs=-1)
@_batch_option
@by_option
@with_memory
def reject(memory: Playbook, ids: tuple[str, ...], batch: str | None, by: str | None) -> None:
    """Keep rules out of use for good, or dismiss questions."""
    chosen = _chosen(memory, ids, batch)
    memory.reject(*chosen, by=by)
    tell(f"Rejected {counted(len(chosen), 'rule')}.")


@click.command()
@click.argument("ids", nargs=-1, required=True)
@by_option
@with_memory
def retire(memory: Playbook, ids: tuple[str, ...], by: str | None) -> None:
    """Take rules out of use. They may be learned again."""
    memory.retire(*ids, by=by)
    tell(f"Retired {counted(len(set(ids)), 'rule')}.")


@click.command()
@click.argument("key", metavar="ID")
@click.argument("text", required=False)
@rule_options
@by_option
@with_memory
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
    print_cards(map(rule_card, memory.get(key)))
    tell_conflicts(memory, [key])


@click.command()
@click.argument("ids", nargs=-1, required=True)
@by_option
@with_memory
def pin(memory: Playbook, ids: tuple[str, ...], by: str | None) -> None:
    """Approve rules, and show them on every task."""
    memory.pin(*ids, by=by)
    tell(f"Pinned {counted(len(set(ids)), 'rule')}.")
    tell_conflicts(memory, ids)


@click.command()
@click.argument("ids", nargs=-1, required=True)
@by_option
@with_memory
def unpin(memory: Playbook, ids: tuple[str, ...], by: str | None) -> None:
    """Let rules be left out when the policy does not fit."""
    memory.unpin(*ids, by=by)
    tell(f"Unpinned {counted(len(set(ids)), 'rule')}.")


@click.command()
@click.argument("batch")
@by_option
@with_memory
def undo(memory: Playbook, batch: str, by: str | None) -> None:
    """Take back a batch, and bring back the rules that it replaced."""
    changed = memory.undo(batch, by=by)
    print_cards(map(rule_card, changed))
    tell(f"Took back the batch {batch}. That changed {counted(len(changed), 'rule')}.")


@click.command()
@click.argument("ids", nargs=-1)
@user_option(help="Erase this user's own rules, and all their words.")
@click.option("--all", "everything", is_flag=True, help="Erase the whole namespace.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_memory
def forget(memory: Playbook, ids: tuple[str, ...], user: str | None, everything: bool, yes: bool) -> None:
    """Erase lessons or rules by id, a user, or a whole namespace."""
    if sum(map(bool, (ids, user, everything))) != 1:
        raise click.UsageError("Give either ids, --user or --all.")
    if everything:
        held = f"{counted(len(memory.rules(None, counts=False)), 'rule')} and "
        held += counted(len(memory.lessons()), "lesson")
        _confirm(
            f"Erase the namespace {memory.layers()[-1]!r}, with {held}, and every user's own rules?", yes
        )
        memory.forget_namespace()
        tell(f"Forgot {held}.")
    elif user:
        _confirm(f"Erase all that is stored of the user {user!r}?", yes)
        tell(f"Forgot the words of the user {user!r}, and {counted(memory.forget_user(user), 'rule')}.")
    else:
        unknown = [key for key in dict.fromkeys(ids) if not memory.forget(key)]
        tell(f"Forgot {len(set(ids)) - len(unknown)} of {counted(len(set(ids)), 'id')}.")
        if unknown:
            raise CouldNotRun(
                printable(f"This namespace has no rule or lesson with the id {', '.join(unknown)}.")
            )


def _confirm(question: str, yes: bool) -> None:
    """A script cannot answer, and is not asked."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"{question} This cannot be undone.", abort=True, err=True)


def _chosen(memory: Playbook, ids: tuple[str, ...], batch: str | None) -> list[str]:
    if bool(ids) == bool(batch):
        raise click.UsageError("Give either the ids of rules or --batch.")
    check_batch(memory, batch)
    return list(dict.fromkeys(ids)) or [
        rule.id for rule in memory.rules("pending", batch=batch, counts=False)
    ]


COMMANDS = [add, approve, reject, retire, edit, pin, unpin, undo, forget]
