"""`reflexion learn`: rules from a log of rated conversations."""

from __future__ import annotations

import asyncio
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.lessons.options import lessons_command, with_memory
from reflexion_graph.cli.lessons.showing import counted, tell
from reflexion_graph.cli.options import max_dollars_option, model_option, price_option
from reflexion_graph.cli.progress import progress_bar
from reflexion_graph.cli.terminal import CouldNotRun, printable

if TYPE_CHECKING:
    from reflexion_graph.learning.logs.batch import Progress
    from reflexion_graph.learning.logs.ratings import LogRow
    from reflexion_graph.memory import Playbook


@click.command(short_help="Learn rules from a log of rated conversations.")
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
@click.option(
    "--token-cap", type=click.IntRange(min=1), metavar="N", help="Start no more work after this many tokens."
)
@max_dollars_option
@price_option
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    metavar="N",
    help="Model calls at once.",
)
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
) -> None:
    """Learn rules from the failed conversations in LOGS, and credit the rules behind those that passed.

    LOGS is JSON Lines or JSON, which may be compressed. Each row has `messages`, a rating (`passed`, `reward`
    or `score`), and perhaps `comment` and `task_id`. The whole file is checked before any model is called.

    The same command resumes, and pays for nothing twice. Exit status: 0 finished, 1 stopped at a cap,
    2 an error, 130 interrupted.
    """
    from reflexion_graph.core.usage import describe, format_dollars
    from reflexion_graph.learning.logs.batch import Batch, content_id
    from reflexion_graph.runtime.prices import checked
    from reflexion_graph.runtime.usage import Budget, Meter

    ratings = _read(logs, pass_at, memory.namespace)
    name = name or f"{logs.name.lstrip('.-').partition('.')[0]}-{content_id(ratings)[:6]}"
    budget = Budget(dollars=max_dollars, tokens=token_cap)
    meter = Meter("reflector", checked(prices), budget)
    batch = Batch(
        ratings,
        name=name,
        model=model,
        memory=memory,
        trusted=trusted,
        budget=budget,
        config={"callbacks": [meter]},
    )
    try:
        with progress_bar() as show:

            def report(now: Progress) -> None:
                used = budget.usage
                work = "Merging rules" if now.merging else f"{now.done:,} of {now.total:,} conversations"
                cost = f", {format_dollars(used['cost'])}" if used["cost"] else ""
                show(f"{work}, {used['total_tokens']:,} tokens{cost}", now.done, now.total)

            asyncio.run(batch.run(concurrency, report))
    finally:
        if batch.progress.done:
            click.echo(printable(_summary(batch.progress, memory, name, describe(budget.usage))))
    _exit(batch.progress)


def _read(logs: Path, pass_at: float | None, namespace: str | None) -> list[LogRow]:
    from reflexion_graph.learning.logs.ratings import read_log

    log = read_log(logs, pass_at)
    rows = [row for row in log if row.passed is not None]
    unrated = len(log) - len(rows)
    # One customer's conversations must not teach another customer's memory.
    ours = [row for row in rows if row.conversation.namespace in (None, namespace)]
    others = sorted({row.conversation.namespace or "" for row in rows} - {"", namespace})
    elsewhere = (
        f"served from another namespace ({', '.join(map(repr, others[:5]))}). Name it with --namespace"
    )
    if not ours:
        raise CouldNotRun(printable(f"Every conversation was {elsewhere}."))
    latest = list({row.conversation.run_id: row for row in ours}.values())
    passed = sum(bool(row.passed) for row in latest)
    tell(
        f"Read {counted(len(latest), 'conversation')}: {passed:,} passed and {len(latest) - passed:,} failed."
    )
    for count, reason in (
        (unrated, "with an empty rating"),
        (len(ours) - len(latest), "whose conversation a later row rates again"),
        (len(rows) - len(ours), elsewhere),
    ):
        if count:
            tell(f"Left out {counted(count, 'row')} {reason}.")
    return latest


def _summary(progress: Progress, memory: Playbook, name: str, cost: str) -> str:
    lines = [f"Learned from {counted(progress.learned, 'conversation')}. It cost {cost}."]
    if progress.repeated:
        lines.append(f"Skipped {progress.repeated:,} that had been learned before.")
    if progress.merged_away:
        lines.append(f"Merged away {counted(progress.merged_away, 'rule')} that repeated others.")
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


def _exit(progress: Progress) -> None:
    undone = progress.total - progress.done
    left = f"{counted(undone, 'conversation') if undone else 'the merging'} left"
    if progress.errors:
        place, error = progress.errors[0]
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise CouldNotRun(printable(f"{place}: {cause}. With {left}, the same command resumes."))
    if not progress.finished:
        tell(f"Stopped at the cap, with {left}. The same command resumes.")
        raise click.exceptions.Exit(1)
