"""The options of `reflexion solve` that say how an answer is judged, and the evaluator that they make."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from reflexion_graph.cli.reading import read_input
from reflexion_graph.cli.terminal import CouldNotRun, printable

if TYPE_CHECKING:
    from reflexion_graph.evaluators import ShellCheck
    from reflexion_graph.evaluators.protocol import Evaluator
    from reflexion_graph.tools.sandbox import Sandbox

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--test", multiple=True, metavar="CODE", help="A test that the code must pass. Repeatable."),
    click.option("--tests", type=Path, metavar="FILE", help="A file of tests, such as a pytest file."),
    click.option("--write-tests", is_flag=True, help="Have the model write tests, which count least."),
    click.option(
        "--language",
        metavar="NAME",
        help="The code's language, by default python. Given alone, the examples in the task are the tests.",
    ),
    click.option(
        "--reference", metavar="ANSWER", help="The expected answer, to match or to show to --judge."
    ),
    click.option("--judge", metavar="CRITERIA", help="Have the model judge the answer by these criteria."),
    click.option("--check", metavar="COMMAND", help="A command that must succeed on a copy of your folder."),
    click.option(
        "--file", metavar="PATH", help="With --check: the file in the folder that the answer replaces."
    ),
    click.option("--folder", type=Path, metavar="DIR", help="With --check: the folder, by default this one."),
    click.option("--write", is_flag=True, help="With --check: save a passing answer to the real file."),
    click.option(
        "--allow-read",
        multiple=True,
        type=Path,
        metavar="PATH",
        help="With --check: something else that it may read. Repeatable.",
    ),
    click.option("--allow-network", is_flag=True, help="With --check: let it use the network."),
    click.option(
        "--timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="For each test (default 10) and for --check (default 120).",
    ),
    click.option(
        "--unconfined", is_flag=True, help="Run the model's code with no sandbox, at your own risk."
    ),
)


def check_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass
class Checks:
    test: Sequence[str]
    tests: Path | None
    write_tests: bool
    language: str | None
    reference: str | None
    judge: str | None
    check: str | None
    file: str | None
    folder: Path | None
    write: bool
    allow_read: Sequence[Path]
    allow_network: bool
    timeout: float | None
    unconfined: bool

    def require_one(self) -> None:
        if not (self._runs_tests or self.reference or self.judge or self.check):
            raise CouldNotRun(
                "Nothing would judge the answer. Give --test, --tests, --reference, --judge or --check, "
                "or for code, --language to use the task's own examples, or --write-tests."
            )
        if not self.check and (
            self.file or self.folder or self.write or self.allow_read or self.allow_network
        ):
            raise CouldNotRun("--file, --folder, --write, --allow-read and --allow-network need --check.")
        if self.write and not self.file:
            raise CouldNotRun("--write needs --file, to know where the answer goes.")

    def prepare(self, task: str, model: str) -> tuple["Evaluator", dict[str, Any]]:
        """The evaluator and the graph's input. What can be refused is refused before a model is paid."""
        from reflexion_graph.evaluators import AllOf, ExactMatch, Judge, UnitTests

        evaluators: list[Evaluator] = []
        tests = self._given_tests()
        if self._runs_tests:
            writer = model if self.write_tests else None
            language = self.language or "python"
            unit_tests = UnitTests(writer=writer, language=language, sandbox=self._sandbox, **self._timeout)
            if not unit_tests.trusted_tests(task, tests) and not writer:
                raise CouldNotRun(
                    "There are no tests, and the task has no examples. Give --test or --write-tests."
                )
            evaluators.append(unit_tests)
        if self.check:
            evaluators.append(self._shell_check)
            task = self._shell_check.with_file(task)
            if not (self.file and Path(self.folder or "", self.file).exists()):
                new = printable(self.file or "answer.txt")
                click.echo(
                    f"The answer goes to {new}, a new file. Name a file to mend with --file.", err=True
                )
        if self.judge:
            evaluators.append(Judge(model, self.judge))
        elif self.reference:
            evaluators.append(ExactMatch())
        evaluator = evaluators[0] if len(evaluators) == 1 else AllOf(*evaluators)
        return evaluator, {"task": task, "tests": tests, "reference": self.reference}

    def deliver(self, answer: str) -> None:
        """With `--write`, save a passing answer and show what changed."""
        if not self.write:
            return
        name = printable(str(self.file))
        old = self._lines_of_file()
        self._shell_check.write(answer)
        for line in difflib.unified_diff(old, self._lines_of_file(), name, name, lineterm=""):
            click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[:1]), err=True)
        click.echo(f"Wrote {name}.", err=True)

    def _lines_of_file(self) -> list[str]:
        path = Path(self.folder or "", self.file or "").expanduser()
        return path.read_text("utf-8-sig", errors="replace").splitlines() if path.exists() else []

    @property
    def _runs_tests(self) -> bool:
        only_language = self.language and not (self.check or self.judge or self.reference)
        return bool(self.test or self.tests or self.write_tests or only_language)

    def _given_tests(self) -> list[str] | str:
        if self.tests is None:
            return list(self.test)
        with self.tests.open("rb") as file:
            text = read_input(file, str(self.tests))
        if not text.strip():
            raise CouldNotRun(f"{self.tests} is empty.")
        return [text, *self.test] if self.test else text

    @property
    def _timeout(self) -> dict[str, Any]:
        return {} if self.timeout is None else {"timeout": self.timeout}

    @property
    def _sandbox(self) -> "Sandbox":
        from reflexion_graph.tools.sandbox import Sandbox

        return Sandbox(confinement="unconfined" if self.unconfined else "auto")

    @cached_property
    def _shell_check(self) -> "ShellCheck":
        from reflexion_graph.evaluators import ShellCheck

        return ShellCheck(
            str(self.check),
            file=self.file,
            folder=self.folder or Path(),
            allow_read=self.allow_read,
            allow_network=self.allow_network,
            sandbox=self._sandbox,
            **self._timeout,
        )
