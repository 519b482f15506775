"""Weighing test results by who wrote the tests."""

import textwrap
from collections.abc import Mapping, Sequence

from reflexion_graph.core.attempt import WRITTEN_TESTS, Verdict
from reflexion_graph.core.text import shorten
from reflexion_graph.tools.sandbox.results import TestResult

GIVEN_TESTS = "given_tests"
EXAMPLES = "examples"

_WORDING = {
    GIVEN_TESTS: ("given tests", "These are trusted, so the code must change."),
    EXAMPLES: ("examples in the task", "These are trusted, so the code must change."),
    WRITTEN_TESTS: (
        "tests that a model wrote",
        "These are doubtful: such tests are often wrong. Work out from the task what each should give, "
        "and do not bend code that is right to fit one.",
    ),
}
_ALL_REQUIRED = "Every test must pass."
_MOST_FAILURES_SHOWN = 10
_LONGEST_TEST = 400
_LONGEST_OUTPUT = 1_200


def weigh(results: Mapping[str, Sequence[TestResult]], *, require_all: bool) -> Verdict:
    """Every given test and example must pass. Written tests decide only alone, or if all are required.

    `results` holds each kind of evidence that there is, the most trusted first.
    """
    deciding = [kind for kind in results if require_all or kind != WRITTEN_TESTS] or list(results)
    passed = all(result.passed for kind in deciding for result in results[kind])
    # Each kind is a digit of one number, so no count of lesser tests outweighs one more trusted test.
    earned = possible = 0
    for suite in results.values():
        earned = earned * (len(suite) + 1) + sum(result.passed for result in suite)
        possible = possible * (len(suite) + 1) + len(suite)
    feedback = "\n\n".join(_report(kind, results[kind], require_all=require_all) for kind in results)
    return Verdict(passed, earned / possible, feedback, evidence=deciding[0])


def _report(kind: str, suite: Sequence[TestResult], *, require_all: bool) -> str:
    name, advice = _WORDING[kind]
    failures = [result for result in suite if not result.passed]
    if not failures:
        return f"Passed {len(suite)} of {len(suite)} {name}."
    lines = [f"Failed {len(failures)} of {len(suite)} {name}. {_ALL_REQUIRED if require_all else advice}"]
    shown = set()
    for failure in failures[:_MOST_FAILURES_SHOWN]:
        output = failure.output.strip()
        # Code that does not compile fails every test with the same long message.
        said = "the same error" if "\n" in output and output in shown else shorten(output, _LONGEST_OUTPUT)
        shown.add(output)
        lines += [shorten(failure.test, _LONGEST_TEST), textwrap.indent(said, "    ")]
    if len(failures) > _MOST_FAILURES_SHOWN:
        lines.append(f"and {len(failures) - _MOST_FAILURES_SHOWN} more.")
    return "\n".join(filter(None, lines))
