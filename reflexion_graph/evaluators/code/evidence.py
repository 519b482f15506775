"""Weighing test results by who wrote the tests."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from reflexion_graph.core.attempt import WRITTEN_TESTS, Verdict
from reflexion_graph.core.text import shorten

GIVEN_TESTS = "given_tests"
EXAMPLES = "examples"

_MOST_TRUSTED_FIRST = {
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


@dataclass(frozen=True)
class Finding:
    """How one test went."""

    evidence: str
    test: str
    passed: bool
    output: str


def weigh(findings: Sequence[Finding], *, require_all: bool) -> Verdict:
    """Every given test and example must pass. Written tests decide only alone, or if all are required."""
    kinds = [[each for each in findings if each.evidence == kind] for kind in _MOST_TRUSTED_FIRST]
    kinds = [kind for kind in kinds if kind]
    trusted = [finding for finding in findings if finding.evidence != WRITTEN_TESTS]
    passed = all(finding.passed for finding in (findings if require_all else trusted or findings))
    feedback = "\n\n".join(_report(kind, require_all=require_all) for kind in kinds)
    return Verdict(passed, _score(kinds), feedback, evidence=kinds[0][0].evidence)


def _score(kinds: Sequence[Sequence[Finding]]) -> float:
    """Each kind is a digit of one number, so no count of lesser tests outweighs one more trusted test."""
    earned = possible = 0
    for kind in kinds:
        earned = earned * (len(kind) + 1) + sum(finding.passed for finding in kind)
        possible = possible * (len(kind) + 1) + len(kind)
    return earned / possible


def _report(kind: Sequence[Finding], *, require_all: bool) -> str:
    name, advice = _MOST_TRUSTED_FIRST[kind[0].evidence]
    failures = [finding for finding in kind if not finding.passed]
    if not failures:
        return f"Passed {len(kind)} of {len(kind)} {name}."
    lines = [f"Failed {len(failures)} of {len(kind)} {name}. {_ALL_REQUIRED if require_all else advice}"]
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
