"""`reflexion lessons review`: decide on the waiting rules, one at a time."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import click

from reflexion_graph.cli.lessons.options import by_option, check_batch, lessons_command, with_memory
from reflexion_graph.cli.lessons.showing import review_card, tell, tell_conflicts, tell_nothing_found
from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook, Rule

_FOR_PENDING = ("approve", "reject", "edit", "pin", "skip", "quit")
_FOR_FLAGGED = ("keep", "change", "remove", "skip", "quit")


@click.command()
@click.option("--batch", metavar="NAME", help="Only the rules of this batch.")
@by_option
@with_memory
def review(memory: Playbook, batch: str | None, by: str | None) -> None:
    """Go through the pending and flagged rules.

    Each is shown beside the task and the feedback that it came from. Every decision is saved at once.
    """
    check_batch(memory, batch)
    if queue := _waiting(memory, batch):
        done = _go_through(memory, queue, by)
        approved = done["approve"] + done["pin"] + done["keep"]
        rejected = done["reject"] + done["remove"]
        left = counted(len(_waiting(memory, batch)), "rule")
        tell(f"\nApproved {approved}, rejected {rejected}. {left} left to review.")
    else:
        tell_nothing_found("No rule is waiting for review.", memory)
    if questions := memory.questions():
        tell(f"{counted(len(questions), 'open question')}: {lessons_command('questions')}")


def _waiting(memory: Playbook, batch: str | None) -> list[str]:
    """The rules that were learned most often come first."""
    pending = sorted(memory.rules("pending", batch=batch, counts=False), key=lambda rule: -rule.repeats)
    return [rule.id for rule in (*pending, *memory.rules(batch=batch, flagged=True))]


def _go_through(memory: Playbook, queue: list[str], by: str | None) -> Counter[str]:
    done = Counter[str]()
    for number, key in enumerate(queue, 1):
        # An earlier decision, or another reviewer, may have settled this rule.
        for rule in memory.get(key):
            if rule.state == "pending" or (rule.state == "promoted" and rule.flag):
                click.echo(f"\nRule {number} of {len(queue)}")
                try:
                    done[_decide(memory, rule, by)] += 1
                except EOFError:
                    return done
    return done


def _decide(memory: Playbook, rule: Rule, by: str | None) -> str:
    """Raises `EOFError` when the reviewer stops."""
    actions = _FOR_PENDING if rule.state == "pending" else _FOR_FLAGGED
    click.echo(review_card(rule, memory))
    while (action := _ask(actions)) in ("edit", "change"):
        if _reworded(memory, rule, by) and action == "change":
            action = "keep"
            break
        [rule] = memory.get(rule.id)
        click.echo(review_card(rule, memory))
    match action:
        case "approve" | "keep":
            memory.approve(rule.id, by=by)
        case "pin":
            memory.pin(rule.id, by=by)
        case "reject":
            memory.reject(rule.id, by=by)
        case "remove":
            memory.retire(rule.id, by=by)
        case "quit":
            raise EOFError
    if action in ("approve", "keep", "pin"):
        tell_conflicts(memory, [rule.id])
    return action


def _ask(actions: tuple[str, ...]) -> str:
    question = ", ".join(f"[{action[0]}]{action[1:]}" for action in actions) + "? "
    while True:
        answer = input(question).strip().lower()
        for action in actions:
            if answer in (action, action[0]):
                return action


def _reworded(memory: Playbook, rule: Rule, by: str | None) -> bool:
    present = printable(" ".join(rule.text.split()))
    text = _input_starting_with("New wording: ", present).strip()
    if text in ("", present):
        return False
    try:
        memory.edit(rule.id, text, by=by)
    except ValueError as error:
        tell(str(error))
        return False
    return True


def _input_starting_with(prompt: str, text: str) -> str:
    try:
        import readline
    except ImportError:
        return input(prompt)
    readline.set_startup_hook(lambda: readline.insert_text(text))
    try:
        return input(prompt)
    finally:
        readline.set_startup_hook(None)
