"""`reflexion compare`: does reflection beat plain retrying on these tasks, with this model?"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli import options
from reflexion_graph.cli.progress import progress_bar
from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.usage import format_dollars

if TYPE_CHECKING:
    from reflexion_graph.bench import Progress

_COUNT = click.IntRange(min=1)


def _share_or_path(ctx: click.Context, param: click.Parameter, value: str | None) -> float | str | None:
    if value is None or Path(value).exists():
        return value
    try:
        return float(value)
    except ValueError:
        raise click.BadParameter(f"{value!r} is neither a file nor a share such as 0.5.") from None


@click.command(short_help="Measure whether reflection beats plain retrying on your tasks.")
@click.argument("tasks", type=click.Path(exists=True, path_type=Path))
@options.model_option
@options.escalate_option
@click.option(
    "--reflector",
    metavar="MODEL",
    help="The model that writes lessons.  [default: --escalate-to, or --model]",
)
@click.option(
    "--temperature",
    type=click.FloatRange(0, 2),
    metavar="T",
    help="How freely the model samples.  [default: its own]",
)
@click.option("--max-tokens", type=_COUNT, metavar="N", help="The longest reply.  [default: the model's own]")
@options.max_trials_option
@click.option(
    "--strategies",
    metavar="A,B,...",
    help="Among single, retry, temperature, feedback, paper, reflexion, and the ablations no-tests, "
    "no-reflection, no-pending and no-memory.  [default: the first six; with --memory, reflexion and the "
    "last two]",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The run folder.  [default: reflexion-runs/<TASKS' name>]",
)
@click.option("--limit", type=_COUNT, help="Take only the first N tasks.", metavar="N")
@click.option(
    "--train",
    metavar="SHARE|FILE",
    callback=_share_or_path,
    help="Learn from this share of TASKS, or from this file, then score the rest with memory frozen.",
)
@options.optional_memory_option
@options.namespace_option
@click.option(
    "--pending/--no-pending",
    default=None,
    help="Also try the rules that wait for review.  [default: unless --unconfined]",
)
@options.max_dollars_option
@options.price_option
@options.token_cap_option
@options.concurrency_option
@click.option("--judge", metavar="CRITERIA", help="Have the model judge your tasks by these criteria.")
@click.option("--language", help="The language of your tasks' tests.  [default: python]")
@click.option(
    "--reasoning",
    type=click.Choice(["cot", "cot-context", "react"]),
    help="How HotPotQA is answered.  [default: cot-context]",
)
@click.option("--unconfined", is_flag=True, help="Run generated code even where there is no sandbox.")
@options.json_option
def compare(
    tasks: Path,
    model: str,
    out: Path | None,
    memory: str | None,
    namespace: str | None,
    max_dollars: float | None,
    unconfined: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run each strategy on TASKS, and report success, cost, and the difference from plain retry.

    TASKS is JSON Lines, JSON or CSV with a `task` and its `tests` or `reference` in each row; or HumanEval,
    MultiPL-E (which has MBPP), LeetcodeHardGym or HotPotQA as published; or a folder of ALFWorld games.

    With --memory, a copy of that memory's rules is tried against no memory.

    All is kept in the run folder as it happens, and the same command resumes. Exit status: 0 finished,
    1 stopped at the cap, 2 could not run, 130 interrupted.
    """
    if memory is None and (namespace is not None or settings["pending"] is not None):
        raise click.UsageError("--namespace, --pending and --no-pending need --memory.")

    from reflexion_graph import bench
    from reflexion_graph.bench.run_folder import REPORT_JSON, REPORT_PAGE
    from reflexion_graph.cli.compare_output import print_report
    from reflexion_graph.tools.sandbox import Sandbox

    sandbox = Sandbox(confinement="unconfined" if unconfined else "auto")
    out = out or Path("reflexion-runs", tasks.resolve().name.removesuffix(".gz")).with_suffix("")
    own = None if memory is None else options.open_memory(memory, namespace)
    settings |= {"memory": own, "dollar_cap": max_dollars}
    with _progress_shown(out) as show:
        report = bench.compare(model, tasks, out=out, sandbox=sandbox, on_progress=show, **settings)
    if as_json:
        click.echo((out / REPORT_JSON).read_bytes(), nl=False)
    else:
        print_report(report)
    spent = f"{report.tokens_spent:,} tokens spent. Cost: {format_dollars(report.dollars_spent)}."
    click.echo(printable(f"{spent} Report: {out / REPORT_PAGE}"), err=True)
    if report.unfinished:
        cap = "token cap" if report.tokens_spent >= (settings["token_cap"] or math.inf) else "cap in dollars"
        click.echo(f"Stopped at the {cap}. Raise it to go on.", err=True)
        raise click.exceptions.Exit(1)
    runs = [run for task in report.tasks for run in task.runs.values()]
    if all(run.error and not run.trials for run in runs):
        raise CouldNotRun(printable(f"Every run met an error. The first: {runs[0].error}"))


@contextmanager
def _progress_shown(out: Path) -> Iterator[Callable[["Progress"], None]]:
    spent = 0

    def show(now: "Progress") -> None:
        nonlocal spent
        spent = now.tokens_spent
        text = f"{now.done} of {now.runs} runs, {now.errors} with errors, {now.tokens_spent:,} tokens"
        text += f", {format_dollars(now.dollars_spent)}" if now.dollars_spent else ""
        update_bar(text, now.done, now.runs)

    try:
        with progress_bar() as update_bar:
            yield show
    except BaseException:
        if spent:
            click.echo(printable(f"\nWhat was done is in {out}. The same command resumes."), err=True)
        raise
