"""Running tests on code, each on its own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reflexion_graph.tools.sandbox.languages import Language, find_language
from reflexion_graph.tools.sandbox.policy import Sandbox
from reflexion_graph.tools.sandbox.program_tests import ProgramTester
from reflexion_graph.tools.sandbox.python_tests import run_python_tests
from reflexion_graph.tools.sandbox.results import TestResult
from reflexion_graph.tools.sandbox.session import Session, in_session

if TYPE_CHECKING:
    from reflexion_graph.runtime.calls import Calls

LONGEST_SOURCE = 1_000_000

_DEFAULT = Sandbox()


async def run_tests(
    code: str,
    tests: Sequence[str],
    *,
    language: str | Language = "python",
    timeout: float = 10,  # noqa: ASYNC109
    sandbox: Sandbox = _DEFAULT,
    calls: "Calls",
) -> list[TestResult]:
    """One result for each test, in order. `timeout` is in seconds, for each test.

    A test is one or more statements of the language or, for Python, a whole pytest file. Raises
    `SandboxError` if the code cannot be confined or its toolchain is missing.
    """
    return await in_session(
        lambda session: run_tests_in_session(session, code, tests, language, timeout), sandbox, calls
    )


def run_tests_in_session(
    session: Session, code: str, tests: Sequence[str], language: str | Language, timeout: float
) -> list[TestResult]:
    language = find_language(language)
    if any(len(test) > LONGEST_SOURCE for test in tests):
        raise ValueError(f"A test is longer than the limit of {LONGEST_SOURCE:,} characters.")
    if len(code) > LONGEST_SOURCE:
        output = f"The code is longer than the limit of {LONGEST_SOURCE:,} characters."
        return [TestResult(test, False, output, load_failed=True) for test in tests]
    if not tests:
        return []
    if language.run:
        return ProgramTester(session, language, timeout).test(code, tests)
    return run_python_tests(session, code, tests, timeout)
