"""`reflexion solve`: one task through the loop."""

from typing import Any

import click

from reflexion_graph.cli.checks import Checks, check_options
from reflexion_graph.cli.options import open_memory, run_options
from reflexion_graph.cli.running import read_task, run_task


@click.command()
@click.argument("task", required=False)
@check_options
@run_options
def solve(
    task: str | None,
    model: str,
    escalate_to: str | None,
    max_trials: int,
    max_dollars: float | None,
    prices: dict[str, dict[str, float]],
    memory: str,
    namespace: str | None,
    as_json: bool,
    **checking: Any,
) -> None:
    """Try TASK until it passes a check, learning from each failure.

    TASK is text, a file, or - for stdin. Trials appear on stderr as they happen, and the answer on stdout.
    The exit status is 0 if the task was solved, 1 if it was not, and 2 if it could not be run.
    """
    checks = Checks(**checking)
    text = read_task(task)
    checks.require_one()

    from reflexion_graph import create_reflexion

    evaluator, given = checks.prepare(text, model)
    graph = create_reflexion(
        model,
        evaluator=evaluator,
        memory=open_memory(memory, namespace),
        max_trials=max_trials,
        escalate_to=escalate_to,
        cost_budget=max_dollars,
        prices=prices,
    )
    result = run_task(graph, given, asking=model, as_json=as_json)
    checks.deliver(result["answer"])
