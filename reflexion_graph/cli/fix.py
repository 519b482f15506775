"""`reflexion fix`: mend a repository until its own check passes."""

import hashlib
import json
import re
import signal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
from click.core import ParameterSource

from reflexion_graph.cli.options import SECONDS, open_memory, run_options
from reflexion_graph.cli.reading import read_task
from reflexion_graph.cli.running import run_task, section
from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.text import encodable
from reflexion_graph.core.usage import total

_timeout_option = partial(click.option, type=SECONDS, metavar="SECONDS", show_default=True)


@click.command()
@click.argument("task", required=False)
@click.option("--check", required=True, metavar="COMMAND", help="The command that must succeed.")
@click.option(
    "--agent",
    metavar="COMMAND",
    help="Your own coding agent. It is NOT confined. It gets the prompt on stdin, or in place of {prompt}.",
)
@click.option("--folder", type=Path, default=".", metavar="DIR", help="The project, by default this folder.")
@click.option("--write", is_flag=True, help="Apply a diff that passes to the folder.")
@click.option(
    "--allow-test-changes", multiple=True, metavar="PATTERN", help="Tests that may be changed. Repeatable."
)
@click.option("--leave-out", multiple=True, metavar="PATTERN", help="Files not to copy. Repeatable.")
@_timeout_option("--timeout", default=300, help="For the check.")
@_timeout_option("--agent-timeout", default=1800, help="For --agent, in each trial.")
@run_options
def fix(task: str | None, **given: Any) -> None:
    """Mend a project until its own check passes, learning from each failure.

    TASK is text, a file, or - for stdin. Each trial edits a copy of the folder. The best diff goes to stdout,
    for `git apply`. The exit status is 0 if the check passes, 1 if it does not, and 2 if it could not be run.
    """
    options = SimpleNamespace(**given)
    task = read_task(task)
    if options.agent is not None and options.escalate_to:
        raise CouldNotRun(
            "--escalate-to is for the built-in agent. With --agent, your agent picks its model."
        )

    from reflexion_graph import Prompts, create_reflexion
    from reflexion_graph.actors import repository_actor
    from reflexion_graph.evaluators import RepositoryCheck
    from reflexion_graph.prompts.repository import MAY_CHANGE_TESTS, REFLECTOR
    from reflexion_graph.runtime.calls import BLOCKING, run_blocking
    from reflexion_graph.tools import Repository
    from reflexion_graph.tools.sandbox import Sandbox

    sandbox = Sandbox(
        confinement="unconfined" if options.unconfined else "auto",
        readable=options.allow_read,
        network=options.allow_network,
    )
    repository = Repository(
        options.folder,
        check=options.check,
        leave_out=options.leave_out,
        timeout=options.timeout,
        sandbox=sandbox,
    )
    repository.warn = partial(section, "Not in the copy", colour="yellow")
    built_in = options.model if options.agent is None else None
    graph = create_reflexion(
        options.model,
        actor=repository_actor(repository, built_in, command=options.agent, timeout=options.agent_timeout),
        evaluator=RepositoryCheck(repository, allow_test_changes=options.allow_test_changes),
        escalate_to=repository_actor(repository, options.escalate_to) if options.escalate_to else None,
        reflector=options.escalate_to or None,
        # Any rule about this project may apply, however different the task that taught it.
        memory=open_memory(*_where_rules_are(options), min_similarity=-1),
        prompts=Prompts(reflector=REFLECTOR),
        max_trials=options.max_trials,
        cost_budget=options.max_dollars,
        prices=options.prices or None,
    )
    _take_signals_as_ctrl_c()
    with repository:
        baseline = run_blocking(repository.baseline(BLOCKING))
        if baseline.passed:
            _report_passing(options.as_json)
            return
        section("Before any change", str(baseline), "red")
        if options.agent:
            warning = "It runs with your files, keys and network. Its own cost is not counted here."
            section("Your agent is not confined", warning, "yellow")
        if options.allow_test_changes:
            task += "\n\n" + MAY_CHANGE_TESTS.format(patterns=", ".join(options.allow_test_changes))
        # "Make the tests pass" is a new task, with no lessons of its own, when other tests fail.
        inputs = {"task": task, "task_id": _digest(f"{task}\n{baseline}")}
        diff = run_task(
            graph, inputs, asking=built_in or options.agent, as_json=options.as_json, is_diff=True
        )
        if options.write:
            click.echo(printable(f"Wrote {', '.join(repository.write(diff))}."), err=True)


def _where_rules_are(options: SimpleNamespace) -> tuple[str, str]:
    """Rules belong to one project: they are in its folder or, in a shared memory, in its own namespace."""
    folder = options.folder.expanduser().resolve()
    if click.get_current_context().get_parameter_source("memory") is ParameterSource.DEFAULT:
        return str(folder / options.memory), options.namespace or "default"
    if options.namespace is not None:
        return options.memory, options.namespace or "default"
    namespace = f"{re.sub(r'[^A-Za-z0-9]+', '-', folder.name)}-{_digest(str(folder))[:8]}"
    click.echo(f"This project's rules are in the namespace {namespace}.", err=True)
    return options.memory, namespace


def _report_passing(as_json: bool) -> None:
    click.secho("The check passes already, so there is nothing to fix.", bold=True, err=True)
    if as_json:
        result = {"answer": "", "best_trial": 0, "success": True, "stop_reason": "solved", "error": None}
        click.echo(json.dumps({**result, "trials": [], "recalled": [], "usage": total([])}, indent=2))


def _digest(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()[:32]


def _take_signals_as_ctrl_c() -> None:
    """The agent has a session of its own, so it would outlive a closed terminal or a cancelled CI job."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            click.get_current_context().call_on_close(partial(signal.signal, number, signal.SIG_DFL))
