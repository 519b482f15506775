"""`reflexion learn`: rules from a log of conversations."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons.options import by_option, lessons_command, with_memory
from reflexion_graph.cli.lessons.showing import one_line, tell
from reflexion_graph.cli.options import (
    concurrency_option,
    max_dollars_option,
    model_option,
    price_option,
    token_cap_option,
)
from reflexion_graph.cli.progress import progress_bar
from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.text import counted

if TYPE_CHECKING:
    from reflexion_graph.learning.logs.batch import Tally
    from reflexion_graph.learning.logs.ratings import LogRow
    from reflexion_graph.memory import Playbook


@click.command(short_help="Learn rules from a log of conversations.")
@click.argument("logs", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@model_option
@click.option(
    "--batch", "name", metavar="NAME", help="The name to review and undo it by.  [default: from LOGS]"
)
@click.option("--trusted", is_flag=True, help="Put the rules into use with no review.")
@click.option(
    "--pass-at",
    type=float,
    metavar="N",
    help="The lowest reward or score that passes.  [default: 0.5 out of 1]",
)
@token_cap_option
@max_dollars_option
@price_option
@concurrency_option
@by_option
@with_memory
def learn(
    memory: Playbook,
    logs: Path,
    model: str,
    name: str | None,
    trusted: bool,
    pass_at: float | None,
    token_cap: int | None,
    max_dollars: float | None,
    prices: Any,
    concurrency: int,
    by: str | None,
) -> None:
    """Learn rules from the ratings, comments and corrections in the conversations of LOGS.

    LOGS is JSON Lines, JSON or CSV, and may be compressed. Each row has `messages`, and perhaps a rating
    (`passed`, `reward` or `score`), `comment`, `better_reply`, `user`, `at` and `task_id`. A row with no
    rating is read for what its user said. The whole file is checked before any model is called.

    The same command resumes, and pays for nothing twice. Exit status: 0 finished, 1 stopped at a cap,
    2 an error, 130 interrupted.
    """
    from reflexion_graph.core.usage import describe, format_dollars
    from reflexion_graph.learning.logs.batch import Batch, content_id
    from reflexion_graph.runtime.prices import checked
    from reflexion_graph.runtime.usage import Budget, Meter

    rows = _read(logs, pass_at, memory.layers())
    name = name or f"{logs.name.lstrip('.-').partition('.')[0]}-{content_id(rows)[:6]}"
    budget = Budget(dollars=max_dollars, tokens=token_cap)
    meter = Meter("reflector", checked(prices), budget)
    batch = Batch(
        rows,
        name=name,
        by=by,
        model=model,
        memory=memory,
        trusted=trusted,
        budget=budget,
        config={"callbacks": [meter]},
    )
    try:
        with progress_bar() as show:

            def report(now: Tally) -> None:
                used = budget.usage
                work = "Merging rules" if now.merging else f"{now.done:,} of {now.total:,} conversations"
                cost = f", {format_dollars(used['cost'])}" if used["cost"] else ""
                show(f"{work}, {used['total_tokens']:,} tokens{cost}", now.done, now.total)

            asyncio.run(batch.run(concurrency, report))
    finally:
        for place, skipped in batch.tally.skipped:
            tell(f'{place}: not kept: "{one_line(skipped.text)}" {skipped.reason}')
        if batch.tally.done:
            click.echo(printable(_summary(batch.tally, memory, name, describe(budget.usage))))
    _exit(batch.tally)


def _read(logs: Path, pass_at: float | None, layers: Sequence[str]) -> list[LogRow]:
    from reflexion_graph.learning.logs.batch import latest
    from reflexion_graph.learning.logs.ratings import read_log

    rows = read_log(logs, pass_at)
    # One customer's conversations must not teach another customer's memory.
    ours = [row for row in rows if row.conversation.mark.agrees_with(layers)]
    marks = [row.conversation.mark for row in rows]
    others = sorted({mark.layers[-1] for mark in marks if not mark.agrees_with(layers)})
    named = ", ".join(map(repr, others[:5]))
    elsewhere = f"served from another namespace ({named}). Name it with --namespace"
    if not ours:
        raise CouldNotRun(printable(f"Every conversation was {elsewhere}."))
    kept = latest(ours)
    verdicts = Counter(row.passed for row in kept)
    unrated = f" {verdicts[None]:,} had no rating." if verdicts[None] else ""
    read = counted(len(kept), "conversation")
    tell(f"Read {read}: {verdicts[True]:,} passed and {verdicts[False]:,} failed.{unrated}")
    if repeated := len(ours) - len(kept):
        tell(f"Left out {counted(repeated, 'row')} whose conversation a later row rates again.")
    if foreign := len(rows) - len(ours):
        tell(f"Left out {counted(foreign, 'row')} {elsewhere}.")
    return kept


def _summary(tally: Tally, memory: Playbook, name: str, cost: str) -> str:
    lines = [f"Learned from {counted(tally.learned, 'conversation')}. It cost {cost}."]
    if tally.repeated:
        lines.append(f"Skipped {tally.repeated:,} that had been learned before.")
    if tally.merged_away:
        lines.append(f"Merged away {counted(tally.merged_away, 'rule')} that repeated others.")
    if tally.questions:
        lines.append(f"Kept {counted(tally.questions, 'failure')} that gave no rule, as open questions.")
    if (rules := memory.batches().get(name)) is None:
        return "\n".join(lines)
    states = Counter(rule.state for rule in rules)
    lines += [
        f"The batch {name} has {counted(states['pending'], 'rule')} waiting for review, "
        f"and {states['promoted']:,} in use.",
        "",
        f"Review it:    {lessons_command('review' if states['pending'] else 'rules', '--batch', name)}",
        f"Take it back: {lessons_command('undo', name)}",
    ]
    if flagged := len(memory.rules(flagged=True)):
        lines.append(f"See {counted(flagged, 'flagged rule')}: {lessons_command('review')}")
    return "\n".join(lines)


def _exit(tally: Tally) -> None:
    undone = tally.total - tally.done
    left = f"{counted(undone, 'conversation') if undone else 'the merging'} left"
    if tally.errors:
        place, error = tally.errors[0]
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise CouldNotRun(printable(f"{place}: {cause}. With {left}, the same command resumes."))
    if not tally.finished:
        tell(f"Stopped at the cap, with {left}. The same command resumes.")
        raise click.exceptions.Exit(1)
