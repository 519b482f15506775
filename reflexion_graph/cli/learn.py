"""`reflexion learn`: rules from a log of conversations."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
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
from reflexion_graph.core.usage import describe, format_dollars

if TYPE_CHECKING:
    from reflexion_graph.learning.logs.batch import Batch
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
    from reflexion_graph.learning.logs.batch import Batch, content_id
    from reflexion_graph.models import Model
    from reflexion_graph.runtime.prices import checked
    from reflexion_graph.runtime.usage import Budget, Meter

    rows = _read(logs, pass_at, memory.layers())
    budget = Budget(dollars=max_dollars, tokens=token_cap)
    batch = Batch(
        rows=rows,
        name=name or f"{logs.name.lstrip('.-').partition('.')[0]}-{content_id(rows)[:6]}",
        by=by,
        trusted=trusted,
        reflector=Model(model),
        memory=memory,
        budget=budget,
        config={"callbacks": [Meter("reflector", checked(prices), budget)]},
    )
    try:
        with progress_bar() as show:
            running = batch.run(concurrency, lambda: show(_doing(batch), len(batch.done), len(rows)))
            finished = asyncio.run(running)
    finally:
        _report(batch)
    undone = len(rows) - len(batch.done)
    left = f"{counted(undone, 'conversation') if undone else 'the merging'} left"
    if batch.errors:
        row, error = batch.errors[0]
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise CouldNotRun(printable(f"{row.place}: {cause}. With {left}, the same command resumes."))
    if not finished:
        tell(f"Stopped at the cap, with {left}. The same command resumes.")
        raise click.exceptions.Exit(1)


def _read(logs: Path, pass_at: float | None, layers: Sequence[str]) -> list[LogRow]:
    from reflexion_graph.learning.logs.batch import latest
    from reflexion_graph.learning.logs.ratings import read_log

    rows = read_log(logs, pass_at)
    # One customer's conversations must not teach another customer's memory.
    ours = [row for row in rows if row.mark.agrees_with(layers)]
    others = sorted({row.mark.layers[-1] for row in rows if not row.mark.agrees_with(layers)})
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


def _doing(batch: Batch) -> str:
    used = batch.budget.usage
    work = (
        "Merging rules" if batch.is_merging else f"{len(batch.done):,} of {len(batch.rows):,} conversations"
    )
    cost = f", {format_dollars(used['cost'])}" if used["cost"] else ""
    return f"{work}, {used['total_tokens']:,} tokens{cost}"


def _report(batch: Batch) -> None:
    from reflexion_graph.learning.pipeline import NO_RULE

    for row, learned in batch.done:
        for skipped in learned.skipped:
            if row.remarks or skipped.reason != NO_RULE:  # Most chats teach nothing, and that is no news.
                tell(f'{row.place}: not kept: "{one_line(skipped.text)}" {skipped.reason}')
    if batch.done:
        click.echo(printable("\n".join(_summary(batch))))


def _summary(batch: Batch) -> Iterator[str]:
    from reflexion_graph.learning.pipeline import NO_REPLY

    repeated = sum(learned.repeated for _, learned in batch.done)
    unanswered = sum(each.reason == NO_REPLY for _, learned in batch.done for each in learned.skipped)
    new = counted(len(batch.done) - repeated - unanswered, "conversation")
    yield f"Learned from {new}. It cost {describe(batch.budget.usage)}."
    if repeated:
        yield f"Skipped {repeated:,} that had been learned before."
    if batch.merged_away:
        yield f"Merged away {counted(batch.merged_away, 'rule')} that repeated others."
    if questions := sum(learned.question for _, learned in batch.done):
        yield f"Kept {counted(questions, 'failure')} that gave no rule, as open questions."
    if (rules := batch.memory.batches().get(batch.name)) is None:
        return
    states = Counter(rule.state for rule in rules)
    waiting = counted(states["pending"], "rule")
    yield f"The batch {batch.name} has {waiting} waiting for review, and {states['promoted']:,} in use.\n"
    command = "review" if states["pending"] else "rules"
    yield f"Review it:    {lessons_command(command, '--batch', batch.name)}"
    yield f"Take it back: {lessons_command('undo', batch.name)}"
    if flagged := len(batch.memory.rules(flagged=True)):
        yield f"See {counted(flagged, 'flagged rule')}: {lessons_command('review')}"
