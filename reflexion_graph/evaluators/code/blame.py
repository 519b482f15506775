"""Telling a failure that is the answer's from one that is the test's own."""

import re
from collections.abc import Sequence

from reflexion_graph.evaluators.code.evidence import GIVEN_TESTS
from reflexion_graph.evaluators.code.given import glimpse
from reflexion_graph.evaluators.code.python import BUILTINS
from reflexion_graph.evaluators.code.stub import asked_for, stub_in
from reflexion_graph.evaluators.code.syntax import (
    SYNTAXES,
    called_in,
    declared_in,
    definitions,
    functions_in,
    logical_lines,
    masked,
    words,
)
from reflexion_graph.tools.sandbox.results import TestResult

_MALFORMED = re.compile(
    r"SyntaxError|syntax error|error: (?:expected|unexpected|unterminated|unclosed|illegal start|"
    r"missing terminating|mismatched closing|this file contains an unclosed|\S+ expected|"
    r"a function-definition is not allowed|Write this test as statements)"
)
_NEEDS_A_RUNNER = re.compile(
    r"ModuleNotFoundError: No module named 'pytest'|(?:.* failed:\n)?fixture '\w+' not found"
    r"|ReferenceError: (?:test|it|describe|expect) is not defined"
)
_NEEDS_A_MODULE = re.compile(r"(?:test_solution\.py, line .*\n)?ModuleNotFoundError")


def findings(
    kinds: Sequence[str], results: Sequence[TestResult], *, code: str, task: str, language: str
) -> dict[str, list[TestResult]]:
    """The results by kind of evidence. A test at fault is left out, and if the user gave it, raises."""
    well_typed = not all(result.invalid for result in results) or _keeps_signature(code, task, language)
    found: dict[str, list[TestResult]] = {}
    for kind, result in zip(kinds, results, strict=True):
        if kind == GIVEN_TESTS:
            if _is_malformed(result) or _lacks_a_dependency(result, code, task):
                raise ValueError(f"A given test cannot be run: {glimpse(result.test)}\n{result.output}")
        elif _is_malformed(result) or (result.invalid and well_typed and _supplies(code, result.test, task)):
            continue
        found.setdefault(kind, []).extend(result.cases or [result])
    if not found:
        complaint = results[0].output
        raise ValueError(f"There is nothing to test with: no test compiles. Give `tests`.\n{complaint}")
    return found


def undefined(tests: Sequence[str], *, code: str, task: str, language: str) -> set[str]:
    """The task's functions that `code` lacks, so that `tests` passed on the language's own, such as `sum`."""
    if language not in SYNTAXES:
        return set()
    asked = asked_for(task, language)
    declared = declared_in(code, language)
    lacking = set()
    for test in tests:
        lines = [mask for _, mask in logical_lines(test, language)]
        called = set(re.findall(r"(?<![\w.:])(?!assert)(\w+)\(", "\n".join(lines))) - declared
        lacking |= called & asked
        # However the task is worded, a lone assertion that uses nothing of the code tests only the language.
        if len(lines) == 1 and declared.isdisjoint(words(lines[0])):
            lacking |= called & words(task)
    if language == "python":
        return lacking & BUILTINS
    # These languages have more ways to bind a name than we read, so any use but a plain call counts as one.
    bound = re.findall(r"\b\w++(?!\([^()]*+\)(?!\s*\{))", masked(code, language))
    return lacking.difference(bound, functions_in(code, language))


def _is_malformed(result: TestResult) -> bool:
    """A test that does not compile may only need a name that the answer lacks, unless it does not parse."""
    first_error = next((line for line in result.output.split("\n") if "error" in line.lower()), None)
    return result.invalid and (first_error is None or bool(_MALFORMED.search(first_error)))


def _lacks_a_dependency(result: TestResult, code: str, task: str) -> bool:
    if _NEEDS_A_RUNNER.match(result.output):
        return True
    if not _NEEDS_A_MODULE.match(result.output):
        return False
    # An import of the solution under the project's name for it also fails when the answer lacks a function.
    calls_the_code = not called_in(result.test).isdisjoint(definitions(code, "python"))
    return calls_the_code and _supplies(code, result.test, task)


def _supplies(code: str, test: str, task: str) -> bool:
    """Whether the code has each of the task's functions that a test calls."""
    return called_in(test) & called_in(task) <= words(code)


def _keeps_signature(code: str, task: str, language: str) -> bool:
    stub = stub_in(task, language)
    signature = stub.signature[stub.signature.rfind(stub.name) :] if stub else ""
    return bool(stub) and "".join(signature.split()) in "".join(code.split())
