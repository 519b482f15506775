"""Lessons and rules as a person reads them."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.text import counted, label

if TYPE_CHECKING:
    from reflexion_graph.memory import Change, Lesson, Match, Playbook, Rule

_LINE = 100
_PARAGRAPH = 1_000
_PIPE_WIDTH = 100_000
_SHOWN_IN_HISTORY = ("text", "pinned", "tools", "forbid", "starts", "expires", "flag", "file")


def show(
    items: Sequence[Any], card: Callable[[Any], str] = str, as_json: bool = False, also: str = ""
) -> None:
    """Print each item as a card, or all as JSON. `also` names a property to print beside the fields."""
    if as_json:
        rows = [asdict(item) | ({also: getattr(item, also)} if also else {}) for item in items]
        click.echo(json.dumps(rows, indent=2, default=lambda moment: moment.isoformat()))
    elif items:
        click.echo("\n\n".join(map(card, items)))


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def tell_nothing_found(message: str, memory: Playbook) -> None:
    """The likely cause is a wrong namespace."""
    held = ", ".join(map(repr, memory.namespaces()))
    tell(f"{message} Namespaces here: {held}." if held else message)


def tell_conflicts(memory: Playbook, ids: Iterable[str]) -> None:
    for key, rivals in memory.conflicts(*ids).items():
        for rival in rivals:
            tell(f"Rule {key} seems to contradict {rival.id}, which is in use: {_excerpt(rival.text)}")


def one_line(text: str, limit: int = _LINE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def lesson_card(lesson: Lesson) -> str:
    status = [lesson.state, lesson.model, lesson.created[:10]]
    return card(lesson.id, status, lesson=lesson.text, task=one_line(lesson.task))


def rule_card(rule: Rule, **more: object) -> str:
    status = [
        rule.state,
        rule.pinned and "pinned",
        (rule.passes or rule.failures) and f"{rule.passes} passed, {rule.failures} failed",
        (rule.checked or rule.broken) and f"{rule.checked} checked, {rule.broken} broken",
        rule.repeats and f"written {rule.repeats + 1} times",
    ]
    return card(
        rule.id,
        status,
        rule=rule.text,
        user=rule.user,
        tools=rule.tools,
        forbid=rule.forbid,
        starts=rule.starts,
        expires=rule.expires,
        waits=rule.reason,
        flag=rule.flag,
        complaint=_excerpt(rule.complaint),
        now=rule.replaced_by and f"replaced by {rule.replaced_by}",
        **more,
    )


def review_card(rule: Rule, memory: Playbook) -> str:
    """With all that a reviewer needs: where the rule came from, and which rules in use it bears on."""
    others = memory.get(*rule.replaces, *rule.conflicts, counts=False)
    in_use = {other.id: _excerpt(other.text) for other in others if other.state == "promoted"}
    # What the reflector said before its rules. Where a rating has no comment, this is the only evidence.
    lesson = next((lesson.text for lesson in memory.lessons() if rule.id in lesson.learned), "")
    author = "a person" if rule.origin == "person" else rule.model or "the reflector"
    source = [author, rule.file, rule.batch and f"batch {rule.batch}", rule.created[:10]]
    return rule_card(
        rule,
        replaces="\n".join(text for key, text in in_use.items() if key in rule.replaces),
        against="\n".join(f"{key}: {text}" for key, text in in_use.items() if key not in rule.replaces),
        task=_excerpt(rule.task),
        reply=_excerpt(rule.reply),
        feedback=_excerpt(rule.feedback),
        lesson=_excerpt(label("rule").split(lesson, maxsplit=1)[0]),
        source=", ".join(filter(None, source)),
    )


def question_card(question: Rule) -> str:
    fields = {"question": question.text, "reply": question.reply, "feedback": question.feedback}
    status = [f"asked {counted(question.repeats + 1, 'time')}"]
    return card(question.id, status, **{name: _excerpt(text) for name, text in fields.items()})


def match_card(match: Match) -> str:
    status = ["shown" if match.shown else "not shown"]
    return card(match.rule.id, status, rule=match.rule.text, why=match.reason)


def change_card(change: Change) -> str:
    status = [change.kind, change.by and f"by {change.by}", change.batch and f"batch {change.batch}"]
    fields = {name: value for name, value in change.fields.items() if name in _SHOWN_IN_HISTORY}
    if change.kind == "edited":  # Every edit clears the flag, so that is no news.
        fields = {name: value or "removed" for name, value in fields.items() if name != "flag"}
    return card(f"{change.time[:19].replace('T', ' ')} UTC", status, **fields)


def card(title: str, status: Iterable[object], **fields: object) -> str:
    """A heading and the fields that are set. Their lines are indented, so none can pass for another field."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for name, value in fields.items():
        if value:
            text = ", ".join(value) if isinstance(value, list | tuple) else str(value)
            grid.add_row(f"  {name}", Text(printable(text)))
    console = Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH)
    lines = ["".join(part.text for part in line).rstrip() for line in console.render_lines(grid, pad=False)]
    words = [printable(_excerpt(str(word))) for word in status if word]
    heading = "  ".join([click.style(printable(_excerpt(title)), bold=True), *words])
    return "\n".join([heading, *lines])


def _excerpt(text: str) -> str:
    return one_line(text, _PARAGRAPH)
