"""`reflexion solve`: one task through the loop."""

import difflib
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from reflexion_graph.cli.options import SECONDS, open_memory, run_options
from reflexion_graph.cli.reading import read_input, read_task
from reflexion_graph.cli.running import run_task
from reflexion_graph.cli.terminal import CouldNotRun, printable

if TYPE_CHECKING:
    from reflexion_graph.evaluators import ShellCheck


@click.command()
@click.argument("task", required=False)
@click.option("--test", multiple=True, metavar="CODE", help="A test that the code must pass. Repeatable.")
@click.option("--tests", type=Path, metavar="FILE", help="A file of tests, such as a pytest file.")
@click.option("--write-tests", is_flag=True, help="Have the model write tests, which count least.")
@click.option(
    "--language",
    metavar="NAME",
    help="The code's language, by default python. Given alone, the examples in the task are the tests.",
)
@click.option("--reference", metavar="ANSWER", help="The expected answer, to match or to show to --judge.")
@click.option("--judge", metavar="CRITERIA", help="Have the model judge the answer by these criteria.")
@click.option("--check", metavar="COMMAND", help="A command that must succeed on a copy of your folder.")
@click.option("--file", metavar="PATH", help="With --check: the file in the folder that the answer replaces.")
@click.option("--folder", type=Path, metavar="DIR", help="With --check: the folder, by default this one.")
@click.option("--write", is_flag=True, help="With --check: save a passing answer to the real file.")
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="SECONDS",
    help="For each test (default 10) and for --check (default 120).",
)
@run_options
def solve(task: str | None, **given: Any) -> None:
    """Try TASK until it passes a check, learning from each failure.

    TASK is text, a file, or - for stdin. Trials appear on stderr as they happen, and the answer on stdout.
    The exit status is 0 if the task was solved, 1 if it was not, and 2 if it could not be run.
    """
    options = SimpleNamespace(**given)
    task = read_task(task)
    _refuse_mistakes(options)
    tests = _given_tests(options)

    from reflexion_graph import create_reflexion
    from reflexion_graph.evaluators import AllOf

    evaluators, shell_check = _evaluators(options, task, tests)
    if shell_check:
        task = shell_check.with_file(task)
        if not _file(options).is_file():
            new = printable(options.file or "answer.txt")
            click.echo(f"The answer goes to {new}, a new file. Name a file to mend with --file.", err=True)
    graph = create_reflexion(
        options.model,
        evaluator=evaluators[0] if len(evaluators) == 1 else AllOf(*evaluators),
        memory=open_memory(options.memory, options.namespace),
        max_trials=options.max_trials,
        escalate_to=options.escalate_to,
        cost_budget=options.max_dollars,
        prices=options.prices,
    )
    inputs = {"task": task, "tests": tests, "reference": options.reference}
    answer = run_task(graph, inputs, asking=options.model, as_json=options.as_json)
    if shell_check and options.write:
        _write(shell_check, answer, options)


def _refuse_mistakes(options: SimpleNamespace) -> None:
    if not (_runs_tests(options) or options.reference or options.judge or options.check):
        raise CouldNotRun(
            "Nothing would judge the answer. Give --test, --tests, --reference, --judge or --check, "
            "or for code, --language to use the task's own examples, or --write-tests."
        )
    for_check = options.file or options.folder or options.write or options.allow_read or options.allow_network
    if for_check and not options.check:
        raise CouldNotRun("--file, --folder, --write, --allow-read and --allow-network need --check.")
    if options.write and not options.file:
        raise CouldNotRun("--write needs --file, to know where the answer goes.")


def _runs_tests(options: SimpleNamespace) -> bool:
    only_language = options.language and not (options.check or options.judge or options.reference)
    return bool(options.test or options.tests or options.write_tests or only_language)


def _given_tests(options: SimpleNamespace) -> list[str] | str:
    if options.tests is None:
        return list(options.test)
    text = read_input(options.tests)
    if not text.strip():
        raise CouldNotRun(f"{options.tests} is empty.")
    return [text, *options.test] if options.test else text


def _evaluators(
    options: SimpleNamespace, task: str, tests: list[str] | str
) -> tuple[list[Any], "ShellCheck | None"]:
    """All that judge the answer, and the one of them that runs --check."""
    from reflexion_graph.evaluators import ExactMatch, Judge, ShellCheck, UnitTests
    from reflexion_graph.tools.sandbox import Sandbox

    sandbox = Sandbox(confinement="unconfined" if options.unconfined else "auto")
    settings = {"sandbox": sandbox, "timeout": options.timeout} if options.timeout else {"sandbox": sandbox}
    evaluators: list[Any] = []
    shell_check = None
    if _runs_tests(options):
        writer = options.model if options.write_tests else None
        unit_tests = UnitTests(writer=writer, language=options.language or "python", **settings)
        if not unit_tests.trusted_tests(task, tests) and not writer:
            raise CouldNotRun(
                "There are no tests, and the task has no examples. Give --test or --write-tests."
            )
        evaluators.append(unit_tests)
    if options.check:
        settings |= {"allow_read": options.allow_read, "allow_network": options.allow_network}
        shell_check = ShellCheck(options.check, file=options.file, folder=options.folder or ".", **settings)
        evaluators.append(shell_check)
    if options.judge:
        evaluators.append(Judge(options.model, options.judge))
    elif options.reference:
        evaluators.append(ExactMatch())
    return evaluators, shell_check


def _file(options: SimpleNamespace) -> Path:
    return Path(options.folder or "", options.file or "").expanduser()


def _write(shell_check: "ShellCheck", answer: str, options: SimpleNamespace) -> None:
    """Save the answer, and show what changed."""
    name = printable(options.file)
    old = _lines(_file(options))
    shell_check.write(answer)
    for line in difflib.unified_diff(old, _lines(_file(options)), name, name, lineterm=""):
        click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[:1]), err=True)
    click.echo(f"Wrote {name}.", err=True)


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", errors="replace").splitlines() if path.exists() else []
