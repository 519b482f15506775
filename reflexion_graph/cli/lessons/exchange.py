"""The commands that move lessons and rules to and from files."""

from __future__ import annotations

import io
import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reflexion_graph.cli.lessons.options import batch_option, by_option, command, lessons_command
from reflexion_graph.cli.lessons.showing import one_line, tell, tell_conflicts
from reflexion_graph.cli.terminal import printable
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook
    from reflexion_graph.memory.handbook import Difference

_MARKDOWN_NAME = re.compile(r"\.(?:md|mdc|markdown)$|^\.\w+rules$", re.IGNORECASE)
_ROWS_NAME = re.compile(r"\.(?:jsonl?|ndjson|csv|tsv)(?:\.gz|\.xz)?$", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(?:\{|\[\s*[{"\]])')
_LARGEST_FILE = 256_000_000

_markdown_option = click.option("--markdown", is_flag=True, help="FILE is Markdown, whatever its name.")


@command
@click.argument("file", default="-")
@_markdown_option
def export(memory: Playbook, file: str, markdown: bool) -> None:
    """Write everything as JSON Lines, or the rules in use as Markdown.

    With no FILE it writes to stdout. A FILE such as AGENTS.md or .cursorrules gets Markdown, in a marked
    section. What others wrote in it stays.
    """
    if markdown or _MARKDOWN_NAME.search(Path(file).name):
        text = memory.export_markdown(None if file == "-" else file)
        held = counted(sum(line.startswith("- ") for line in text.splitlines()), "rule")
    else:
        lines = io.StringIO()
        held = _rules_and_lessons(memory.export_lessons(lines if file == "-" else file))
        text = lines.getvalue()
    if file == "-":
        click.echo(text.encode(), nl=False)
    tell(f"Exported {held}.")


@command
@click.argument("file")
@_markdown_option
@click.option("--sync", is_flag=True, help="Also change and retire the rules from FILE, to match it.")
@click.option("--dry-run", is_flag=True, help="Print the difference, and change nothing.")
@batch_option(help="A name under which to undo it.")
@by_option
def import_command(
    memory: Playbook, file: str, markdown: bool, sync: bool, dry_run: bool, batch: str | None, by: str | None
) -> None:
    """Read a handbook in Markdown or plain text, or merge in JSON or CSV.

    A FILE of - is stdin. JSON is an export, or rules such as {"text": "..."} in lines or in an array.
    """
    from reflexion_graph.runtime.decoding import read_text

    text = read_text(sys.stdin.buffer if file == "-" else file, _LARGEST_FILE)
    source = file if Path(file).is_file() and file != "-" else io.BytesIO(text.encode())
    if markdown or not (_ROWS_NAME.search(file) or _JSON_START.match(text)):
        difference = memory.import_markdown(source, sync=sync, dry_run=dry_run, batch=batch, by=by)
        _print(difference)
        _sum_up(memory, difference, dry_run)
    elif sync or dry_run:
        raise click.UsageError("--sync and --dry-run are for a handbook in Markdown or plain text.")
    else:
        count = memory.import_lessons(_texts_as_rows(text) or source, batch=batch, by=by)
        tell(f"Imported {_rules_and_lessons(count)}.")


def _texts_as_rows(document: str) -> io.StringIO | None:
    """For a JSON array of plain texts."""
    from pydantic import TypeAdapter, ValidationError

    try:
        texts = TypeAdapter(list[str]).validate_json(document)
    except ValidationError:
        return None
    return io.StringIO(json.dumps([{"text": text} for text in texts]))


def _rules_and_lessons(count: int) -> str:
    return "1 rule or lesson" if count == 1 else f"{count:,} rules and lessons"


def _print(difference: Difference) -> None:
    from reflexion_graph.memory.handbook import settings_of

    lines = [("-", rule) for rule in difference.removed]
    for old, new in difference.changed:
        lines += [("-", old), ("+", new)]
    lines += [("+", rule) for rule in difference.added]
    for sign, rule in lines:
        settings = settings_of(rule)
        text = f"{rule.text}\n{json.dumps(settings, default=str)}" if settings else rule.text
        click.echo(f"{sign} " + printable(text).replace("\n", "\n  "))
    for part in difference.skipped:
        click.echo(printable(f"Skipped line {part.line} ({part.reason}): {one_line(part.text)}"))


def _sum_up(memory: Playbook, difference: Difference, dry_run: bool) -> None:
    summary = f"{'Would import' if dry_run else 'Imported'} {counted(len(difference.added), 'new rule')}"
    for name in ("changed", "removed", "unchanged", "skipped"):
        if parts := getattr(difference, name):
            summary += f", {len(parts):,} {name}"
    tell(f"{summary}.")
    if dry_run or not (difference.added or difference.changed or difference.removed):
        return
    tell_conflicts(memory, difference)
    size, budget = memory.policy_size()
    if size > budget:
        tell(f"The policy has {size:,} tokens. Beyond {budget:,}, a rule is shown only where it matches.")
    tell(f"To take it back: {lessons_command('undo', difference.batch)}")
