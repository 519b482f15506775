"""`reflexion fix`: mend a repository until its own check passes."""

import hashlib
import json
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from reflexion_graph.cli.narration import section
from reflexion_graph.cli.options import open_memory, run_options
from reflexion_graph.cli.running import read_task, run_task
from reflexion_graph.cli.terminal import CouldNotRun, printable
from reflexion_graph.core.text import encodable

if TYPE_CHECKING:
    from reflexion_graph.memory import Playbook
    from reflexion_graph.tools import Repository

_SECONDS: dict[str, Any] = {
    "type": click.FloatRange(min=0, min_open=True),
    "metavar": "SECONDS",
    "show_default": True,
}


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
@click.option(
    "--allow-read",
    multiple=True,
    type=Path,
    metavar="PATH",
    help="What else the check may read, such as an ignored file. Repeatable.",
)
@click.option("--allow-network", is_flag=True, help="Let the check and the built-in agent use the network.")
@click.option("--unconfined", is_flag=True, help="Run them with no sandbox, at your own risk.")
@click.option("--timeout", default=300, help="For the check.", **_SECONDS)
@click.option("--agent-timeout", default=1800, help="For --agent, in each trial.", **_SECONDS)
@run_options
def fix(task: str | None, folder: Path, write: bool, as_json: bool, **options: Any) -> None:
    """Mend a project until its own check passes, learning from each failure.

    TASK is text, a file, or - for stdin. Each trial edits a copy of the folder. The best diff goes to stdout,
    for `git apply`. The exit status is 0 if the check passes, 1 if it does not, and 2 if it could not be run.
    """
    text = read_task(task)
    if options["agent"] is not None and options["escalate_to"]:
        raise CouldNotRun(
            "--escalate-to is for the built-in agent. With --agent, your agent picks its model."
        )

    from reflexion_graph.prompts.repository import MAY_CHANGE_TESTS
    from reflexion_graph.runtime.calls import BLOCKING, run_blocking
    from reflexion_graph.tools.workspace.repository import workspaces_of

    with _signals_interrupt(), _repository(folder, **options) as repository:
        graph = _graph(repository, _memory(folder, options["memory"], options["namespace"]), options)
        workspaces = workspaces_of(repository)
        workspaces.warn = lambda warning: section("Not in the copy", warning, "yellow")
        baseline = run_blocking(workspaces.baseline(BLOCKING))
        if baseline.result.passed:
            _report_passing(as_json)
            return
        section("Before any change", str(baseline.result), "red")
        if options["agent"]:
            warning = "It runs with your files, keys and network. Its own cost is not counted here."
            section("Your agent is not confined", warning, "yellow")
        if allowed := options["allow_test_changes"]:
            text += "\n\n" + MAY_CHANGE_TESTS.format(patterns=", ".join(allowed))
        # "Make the tests pass" is a new task, with no lessons of its own, when other tests fail.
        given = {"task": text, "task_id": _digest(f"{text}\n{baseline.result}")}
        asking = options["agent"] or options["model"]
        result = run_task(graph, given, asking=asking, as_json=as_json, print_answer=_print_diff)
        if write:
            click.echo(printable(f"Wrote {', '.join(repository.write(result['answer']))}."), err=True)


def _repository(
    folder: Path, *, check: str, leave_out: Sequence[str], timeout: float, **options: Any
) -> "Repository":
    from reflexion_graph.tools import Repository
    from reflexion_graph.tools.sandbox import Sandbox

    sandbox = Sandbox(
        confinement="unconfined" if options["unconfined"] else "auto",
        readable=options["allow_read"],
        network=options["allow_network"],
    )
    return Repository(folder, check=check, leave_out=leave_out, timeout=timeout, sandbox=sandbox)


def _memory(folder: Path, place: str, namespace: str | None) -> "Playbook":
    """Rules belong to one project: they are in its folder or, in a shared memory, in its own namespace."""
    from reflexion_graph.memory import ChromaMemory

    folder = folder.expanduser().resolve()
    if click.get_current_context().get_parameter_source("memory") is ParameterSource.DEFAULT:
        place = str(folder / place)
    elif namespace is None:
        namespace = f"{re.sub(r'[^A-Za-z0-9]+', '-', folder.name)}-{_digest(str(folder))[:8]}"
        click.echo(f"This project's rules are in the namespace {namespace}.", err=True)
    if ".py:" in place:
        return open_memory(place, namespace)
    # Any rule about this project may apply, however different the task that taught it.
    return ChromaMemory(place, namespace=namespace or "default", min_similarity=-1)


def _graph(repository: "Repository", memory: "Playbook", options: dict[str, Any]) -> Any:
    from reflexion_graph import Prompts, create_reflexion
    from reflexion_graph.actors import repository_actor
    from reflexion_graph.evaluators import RepositoryCheck
    from reflexion_graph.prompts.repository import REFLECTOR

    model, stronger, agent = options["model"], options["escalate_to"], options["agent"]
    return create_reflexion(
        model,
        actor=repository_actor(
            repository, model if agent is None else None, command=agent, timeout=options["agent_timeout"]
        ),
        evaluator=RepositoryCheck(repository, allow_test_changes=options["allow_test_changes"]),
        escalate_to=repository_actor(repository, stronger) if stronger else None,
        reflector=stronger or None,
        memory=memory,
        prompts=Prompts(reflector=REFLECTOR),
        max_trials=options["max_trials"],
        cost_budget=options["max_dollars"],
        prices=options["prices"] or None,
    )


def _report_passing(as_json: bool) -> None:
    from reflexion_graph.core.usage import total

    click.secho("The check passes already, so there is nothing to fix.", bold=True, err=True)
    if as_json:
        result = {"answer": "", "best_trial": 0, "success": True, "stop_reason": "solved", "error": None}
        click.echo(json.dumps({**result, "trials": [], "recalled": [], "usage": total([])}, indent=2))


def _print_diff(diff: str) -> None:
    # As bytes, since a changed line ending would break it. Only a terminal has to be protected from it.
    click.echo(printable(diff) if sys.stdout.isatty() else diff.encode(), nl=False)


def _digest(text: str) -> str:
    return hashlib.sha256(encodable(text).encode()).hexdigest()[:32]


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """The agent has a session of its own, so it would outlive a closed terminal or a cancelled CI job."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
