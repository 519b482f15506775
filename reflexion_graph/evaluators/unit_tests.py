"""Judging code by running tests on it, and trusting each test as far as its author."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from langchain_core.messages import HumanMessage

from reflexion_graph.core.attempt import WRITTEN_TESTS, Attempt, Verdict
from reflexion_graph.core.text import reply_text
from reflexion_graph.evaluators.code.assertions import not_settled_by
from reflexion_graph.evaluators.code.blame import findings, undefined
from reflexion_graph.evaluators.code.evidence import EXAMPLES, GIVEN_TESTS, weigh
from reflexion_graph.evaluators.code.examples import read_examples
from reflexion_graph.evaluators.code.extraction import programs_in
from reflexion_graph.evaluators.code.given import given_tests
from reflexion_graph.evaluators.code.written import written_tests
from reflexion_graph.evaluators.protocol import WaitingEvaluator
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts.template import check_template
from reflexion_graph.prompts.test_writer import WRITE_TESTS
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.decoding import decoded
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.languages import find_language
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.sandbox.results import TestResult
from reflexion_graph.tools.sandbox.testing import run_tests

MOST_WRITTEN_TESTS = 6

_SEVERAL_BLOCKS = (
    "The reply has {count} blocks that could each be the solution, so none was tested. "
    "Send exactly one code block, with the whole solution in it."
)
_DOES_NOT_LOAD = (
    "The code does not compile or load, so no test was run. It must hold no example calls or tests.\n{output}"
)


class UnitTests(WaitingEvaluator):
    """Runs tests on the answer's code, each in a confined process of its own.

    The given tests and the examples in the task's text must all pass. Tests that `writer` writes decide only
    where there are neither. Otherwise they inform the feedback and order the score.

    Args:
        tests: A list of tests, one string of them, or a pytest file as its text or its `Path`. The `tests` in
            a run's input are added to these.
        writer: A chat model, or the name of one, that writes tests once a task from the task alone.
        language: A name in the sandbox's `LANGUAGES`.
        timeout: Seconds for each test.
        examples: Whether to read examples from the task.
        require_all: Make every test count, whoever wrote it, as the paper does.
        sandbox: What the code may do.
        prompt: The writer's template, with `{task}`, `{language}`, `{count}` and `{form}`.
    """

    def __init__(
        self,
        tests: Sequence[str] | str | os.PathLike[str] | None = None,
        *,
        writer: ModelLike | None = None,
        language: str = "python",
        timeout: float = 10,
        examples: bool = True,
        require_all: bool = False,
        sandbox: Sandbox | None = None,
        prompt: str = WRITE_TESTS,
    ) -> None:
        check_template(prompt, "task", "language", "count", "form")
        check_timeout(timeout)
        self._language = find_language(language)
        self._tests = tests
        self._writer = None if writer is None else Model(writer)
        self._timeout = timeout
        self._examples = examples
        self._require_all = require_all
        self._sandbox = sandbox or Sandbox()
        self._prompt = prompt

    @property
    def language(self) -> str:
        return self._language.name

    def extract(self, reply: str, task: str) -> str:
        """The code in a reply. One that offers several solutions is kept whole, and fails when judged."""
        programs = programs_in(reply, task, self.language)
        return reply if len(programs) > 1 else "".join(programs)

    def trusted_tests(self, task: str, tests: Sequence[str] | str | None = None) -> list[str]:
        """The given tests and the examples that would be run for a task. No model is called."""
        return [test for suite in self._trusted(task, tests).values() for test in suite]

    async def judge(self, attempt: Attempt, calls: Calls) -> Verdict:
        suites = await calls.run(lambda: self._trusted(attempt.task, attempt.tests))
        suites[WRITTEN_TESTS] = await self._written(attempt, [*suites[GIVEN_TESTS], *suites[EXAMPLES]], calls)
        if not any(suites.values()):
            raise ValueError(self._no_evidence())
        verdict = await self._tested(attempt, suites, calls)
        details = {WRITTEN_TESTS: suites[WRITTEN_TESTS]} if self._writer else {}
        most_trusted = next(kind for kind in suites if suites[kind])
        return replace(verdict, details=details, evidence=verdict.evidence or most_trusted)

    async def _tested(self, attempt: Attempt, suites: dict[str, list[str]], calls: Calls) -> Verdict:
        programs = await calls.run(lambda: programs_in(attempt.answer, attempt.task, self.language))
        if len(programs) > 1:
            return Verdict(False, feedback=_SEVERAL_BLOCKS.format(count=len(programs)))
        if not any(programs):
            return Verdict(False, feedback=f"The reply holds no {self.language} code in a fenced block.")
        [code] = programs
        tests = [test for suite in suites.values() for test in suite]
        results = await run_tests(
            code, tests, language=self._language, timeout=self._timeout, sandbox=self._sandbox, calls=calls
        )
        if results[0].load_failed:
            return Verdict(False, feedback=_DOES_NOT_LOAD.format(output=results[0].output))
        return await calls.run(lambda: self._verdict(code, attempt.task, suites, results))

    def _verdict(
        self, code: str, task: str, suites: dict[str, list[str]], results: Sequence[TestResult]
    ) -> Verdict:
        kinds = [kind for kind, suite in suites.items() for _ in suite]
        found = findings(kinds, results, code=code, task=task, language=self.language)
        verdict = weigh(found, require_all=self._require_all)
        deciding = [*suites[next(iter(found))], *suites[EXAMPLES]]
        if verdict.passed and (lacking := undefined(deciding, code=code, task=task, language=self.language)):
            return Verdict(False, feedback=f"The code does not define {', '.join(sorted(lacking))}.")
        return verdict

    def _trusted(self, task: str, tests: Sequence[str] | str | None) -> dict[str, list[str]]:
        own = _read_tests(Path(self._tests)) if isinstance(self._tests, os.PathLike) else self._tests
        given = [test for each in (own, tests) if each for test in given_tests(each, task, self.language)]
        examples = read_examples(task, self.language) if self._examples else []
        return {
            GIVEN_TESTS: list(dict.fromkeys(given)),
            EXAMPLES: not_settled_by(given, examples, self.language),
        }

    async def _written(self, attempt: Attempt, trusted: Sequence[str], calls: Calls) -> list[str]:
        if self._writer is None:
            return []
        for trial in attempt.trials:
            if WRITTEN_TESTS in trial["details"]:
                return list(trial["details"][WRITTEN_TESTS])
        form = self._language.example
        request = self._prompt.format(
            task=attempt.task, language=self.language, count=MOST_WRITTEN_TESTS, form=form
        )
        reply = reply_text(await self._writer.ask([HumanMessage(request)], calls))
        tests = await calls.run(lambda: written_tests(reply, attempt.task, self.language, form))
        return not_settled_by(trusted, tests, self.language)[:MOST_WRITTEN_TESTS]

    def _no_evidence(self) -> str:
        if self._writer:
            return f"There is nothing to test with: {self._writer.name} wrote no usable test. Give `tests`."
        return "There is nothing to test with. Give `tests`, put examples in the task, or set a `writer`."


def _read_tests(file: Path) -> str:
    text = decoded(file.read_bytes(), str(file))
    if not text.strip():
        raise ValueError(f"The test file {file} is empty.")
    return text.replace("\r\n", "\n")
