"""`reflexion lessons review`: decide on the waiting rules, one at a time."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from reflexion_graph.cli.lessons.options import batch_option, by_option, check_batch, command, lessons_command
from reflexion_graph.cli.lessons.showing import review_card, tell, tell_conflicts, tell_nothing_found
from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook, Rule

_FOR_PENDING = ("approve", "reject", "edit", "pin", "skip", "quit")
_FOR_FLAGGED = ("keep", "change", "remove", "skip", "quit")


@command
@batch_option(help="Only the rules of this batch.")
@by_option
def review(memory: Playbook, batch: str | None, by: str | None) -> None:
    """Go through the pending and flagged rules.

    Each is shown beside the task and the feedback that it came from. Every decision is saved at once.
    """
    check_batch(memory, batch)
    if queue := _waiting(memory, batch):
        done = Counter[str]()
        with suppress(EOFError):
            for number, key in enumerate(queue, 1):
                # An earlier decision, or another reviewer, may have settled this rule.
                for rule in memory.get(key):
                    if rule.state == "pending" or rule.flag:
                        click.echo(f"\nRule {number} of {len(queue)}")
                        done[_decide(memory, rule, by)] += 1
        left = counted(len(_waiting(memory, batch)), "rule")
        tell(f"\nApproved {done['approved']}, rejected {done['rejected']}. {left} left to review.")
    else:
        tell_nothing_found("No rule is waiting for review.", memory)
    if questions := memory.questions():
        tell(f"{counted(len(questions), 'open question')}: {lessons_command('questions')}")


def _waiting(memory: Playbook, batch: str | None) -> list[str]:
    """The rules that were learned most often come first."""
    pending = sorted(memory.rules("pending", batch=batch, counts=False), key=lambda rule: -rule.repeats)
    return [rule.id for rule in (*pending, *memory.rules(batch=batch, flagged=True))]


def _decide(memory: Playbook, rule: Rule, by: str | None) -> str:
    """Say what became of the rule. Raises `EOFError` when the reviewer stops."""
    click.echo(review_card(rule, memory))
    action = _ask(_FOR_PENDING if rule.state == "pending" else _FOR_FLAGGED)
    if action == "quit":
        raise EOFError
    if action == "skip":
        return "skipped"
    if action in ("reject", "remove"):
        (memory.reject if action == "reject" else memory.retire)(rule.id, by=by)
        return "rejected"
    # To change a flagged rule settles it. One that waits is shown again.
    if action in ("edit", "change") and (not _reworded(memory, rule, by) or action == "edit"):
        return _decide(memory, memory.get(rule.id)[0], by)
    (memory.pin if action == "pin" else memory.approve)(rule.id, by=by)
    tell_conflicts(memory, [rule.id])
    return "approved"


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
