"""Lessons and rules as a person reads them."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.text import counted, label

if TYPE_CHECKING:
    from reflexion_graph.memory import Change, Lesson, Playbook, Rule

_LINE = 100
_PARAGRAPH = 1_000
_PIPE_WIDTH = 100_000
_SHOWN_IN_HISTORY = ("text", "tools", "forbid", "starts", "expires", "flag", "file")


def print_cards(cards: Iterable[str]) -> None:
    if text := "\n\n".join(cards):
        click.echo(text)


def print_json(items: Iterable[Any], also: str | None = None) -> None:
    """`also` names a property to print beside the fields."""
    rows = [asdict(item) | ({also: getattr(item, also)} if also else {}) for item in items]
    click.echo(json.dumps(rows, indent=2, default=lambda moment: moment.isoformat()))


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def tell_nothing_found(message: str, memory: Playbook) -> None:
    """The likely cause is a wrong namespace."""
    held = ", ".join(map(repr, memory.namespaces()))
    tell(f"{message} Namespaces here: {held}." if held else message)


def tell_conflicts(memory: Playbook, ids: Iterable[str]) -> None:
    for key, rivals in memory.conflicts(*ids).items():
        for rival in rivals:
            text = one_line(rival.text, _PARAGRAPH)
            tell(f"Rule {key} seems to contradict {rival.id}, which is in use: {text}")


def one_line(text: str, limit: int = _LINE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def lesson_card(lesson: Lesson) -> str:
    fields = {"lesson": lesson.text, "task": one_line(lesson.task)}
    return card(lesson.id, [lesson.state, lesson.model, (lesson.created or "")[:10]], fields)


def rule_card(rule: Rule, **more: str | None) -> str:
    fields = {
        "rule": rule.text,
        "user": rule.user,
        "tools": ", ".join(rule.tools),
        "forbid": rule.forbid,
        "starts": str(rule.starts or ""),
        "expires": str(rule.expires or ""),
        "waits": rule.reason,
        "flag": rule.flag,
        "complaint": one_line(rule.complaint or "", _PARAGRAPH),
        "now": rule.replaced_by and f"replaced by {rule.replaced_by}",
    }
    return card(rule.id, _status(rule), fields | more)


def review_card(rule: Rule, memory: Playbook) -> str:
    """With all that a reviewer needs: where the rule came from, and which rules in use it bears on."""
    older = [old for old in memory.get(*rule.replaces, counts=False) if old.state == "promoted"]
    rivals = [rival for rival in memory.conflicts(rule.id).get(rule.id, []) if rival.id not in rule.replaces]
    author = "a person" if rule.origin == "person" else rule.model or "the reflector"
    source = [author, rule.file, rule.batch and f"batch {rule.batch}", rule.created[:10]]
    return rule_card(
        rule,
        replaces="\n".join(one_line(old.text, _PARAGRAPH) for old in older),
        against="\n".join(f"{rival.id}: {one_line(rival.text, _PARAGRAPH)}" for rival in rivals),
        task=one_line(rule.task, _PARAGRAPH),
        reply=one_line(rule.reply, _PARAGRAPH),
        feedback=one_line(rule.feedback, _PARAGRAPH),
        lesson=one_line(_diagnosis(rule, memory), _PARAGRAPH),
        source=", ".join(filter(None, source)),
    )


def question_card(question: Rule) -> str:
    fields = {"question": question.text, "reply": question.reply, "feedback": question.feedback}
    status = [f"asked {counted(question.repeats + 1, 'time')}"]
    return card(question.id, status, {name: one_line(text, _PARAGRAPH) for name, text in fields.items()})


def change_card(change: Change) -> str:
    status = [change.kind, change.by and f"by {change.by}", change.batch and f"batch {change.batch}"]
    fields = {
        name: str(value) for name, value in change.fields.items() if name in _SHOWN_IN_HISTORY and value
    }
    return card(f"{change.time[:19].replace('T', ' ')} UTC", status, fields)


def card(title: str, status: Iterable[str | None], fields: Mapping[str, str | None]) -> str:
    """A heading and its fields. Every line of a field is indented, so none can pass for another field."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for name, text in fields.items():
        if text:
            grid.add_row(f"  {name}", Text(printable(text)))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    title, *words = (printable(" ".join(part.split())) for part in (title or " ", *status) if part)
    heading = "  ".join([click.style(title, bold=True), *words])
    return "\n".join([heading, *map(str.rstrip, captured.get().splitlines())])


def _diagnosis(rule: Rule, memory: Playbook) -> str:
    """What the reflector said before its rules. Where a rating has no comment, this is the only evidence."""
    lesson = next((lesson.text for lesson in memory.lessons() if rule.id in lesson.learned), "")
    return label("rule").split(lesson, maxsplit=1)[0]


def _status(rule: Rule) -> list[str | None]:
    status: list[str | None] = [rule.state]
    if rule.pinned:
        status.append("pinned")
    if rule.passes or rule.failures:
        status.append(f"{rule.passes} passed, {rule.failures} failed")
    if rule.checked or rule.broken:
        status.append(f"{rule.checked} checked, {rule.broken} broken")
    if rule.repeats:
        status.append(f"written {rule.repeats + 1} times")
    return status
