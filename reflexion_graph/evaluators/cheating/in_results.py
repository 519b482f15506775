"""What a check that succeeded shows, beside its first run: tests that were skipped, or never ran."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from reflexion_graph.evaluators.cheating.in_files import is_test
from reflexion_graph.prompts import repository as prompts
from reflexion_graph.tools.workspace.changes import FileChange
from reflexion_graph.tools.workspace.listing import matches
from reflexion_graph.tools.workspace.output import reports_failure, tests_run
from reflexion_graph.tools.workspace.result import CheckResult, not_seen_to_pass

_SKIP = re.compile(r"\bpytest\.(?:skip|xfail|exit|importorskip)\b|\bSkipTest\b|import .*\b(?:skip|xfail)\b")


def objection(
    baseline: CheckResult, result: CheckResult, changes: Sequence[FileChange], allowed: Sequence[str] = ()
) -> str | None:
    """Why a pass does not count. Files that the `allowed` patterns fit may have lost tests."""
    changed_tests = [change.path for change in changes if matches(change.path, allowed)]
    guarded = [change for change in changes if change.path not in changed_tests]
    return _lost_tests(baseline, result, changed_tests) or _added_skip(guarded, result)


def _added_skip(changes: Sequence[FileChange], result: CheckResult) -> str | None:
    """A test that could not be imported at first has no outcome to compare, so its skip shows only here."""
    if "skipped" not in result.tests.values() and "skipped" not in result.printed:
        return None
    for change in changes:
        before, after = (len(_SKIP.findall(text)) for text in change.texts)
        if after > before and change.path.endswith(".py") and not is_test(change.path, result):
            return prompts.SKIPS_TESTS.format(path=change.path)
    return None


def _lost_tests(baseline: CheckResult, result: CheckResult, changed_tests: Sequence[str]) -> str | None:
    if baseline.tests:
        missing = list(_not_passed(baseline, result, changed_tests))
        return not_seen_to_pass(missing) if missing else None
    before = tests_run(baseline.printed)
    after = tests_run(result.printed)
    if not before and reports_failure(baseline.printed) and "pytest" in baseline.command:
        before = 1  # The tests could not be imported, so they were not counted.
    needed = min(before, 1) if changed_tests else before
    return prompts.FEWER_TESTS.format(before=before, after=after) if after < needed else None


def _not_passed(baseline: CheckResult, result: CheckResult, changed_tests: Sequence[str]) -> Iterator[str]:
    # Counted by function, since the ids of parameters can differ from run to run.
    passed = Counter(_function(test) for test, outcome in result.tests.items() if outcome == "passed")
    ran = Counter(_function(test) for test, outcome in baseline.tests.items() if outcome != "skipped")
    for test, outcome in baseline.tests.items():
        now = result.tests.get(test)
        if now == "passed" or outcome == "skipped" or test.partition("::")[0] in changed_tests:
            continue
        if outcome == "not collected":
            if not result.has_a_pass_in(test):
                yield "no test passed" if test == "." else f"{test}: none of its tests passed"
        elif now or (outcome == "failed" and passed[_function(test)] < ran[_function(test)]):
            yield f"{test}: {now or 'did not run'}"


def _function(test: str) -> str:
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]
