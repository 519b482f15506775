"""Telling a change that corrects the code from one that only makes the check succeed."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from reflexion_graph.evaluators.code.python import parsed
from reflexion_graph.prompts import repository as prompts
from reflexion_graph.runtime.files import FileChange
from reflexion_graph.tools.workspace.listing import leads_out, matches
from reflexion_graph.tools.workspace.output import reports_failure, tests_run
from reflexion_graph.tools.workspace.result import CheckResult, not_seen_to_pass

_TESTS = (
    *("test", "tests", "__tests__", "testdata", "__snapshots__", "test.*", "tests.*", "test_*.py"),
    *("*_test.*", "*_spec.rb", "*.test.*", "*.spec.*", "*Test.java", "*Tests.java", "conftest.py"),
    *("expected", "golden", "*.expected", "*.golden", "*.snap"),
)
_RUNNER_FILES = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "noxfile.py", "sitecustomize.py"),
    *("pytest.py", "unittest.py", "jest.config.*", "vitest.config.*", ".mocharc.*"),
)
_PYTEST_SECTION = r"(?ms)^\[(?:tool[.:])?pytest\b.*?(?=^\[|\Z)"
# These files hold much else, which a real correction may need to change.
_RUNNER_SETTINGS = {
    "pyproject.toml": _PYTEST_SECTION,
    "setup.cfg": _PYTEST_SECTION,
    "tox.ini": _PYTEST_SECTION + r"|^commands\b.*?(?=^\S|\Z)",
    "package.json": r'"(?:pre|post)?test[\w:-]*"\s*:\s*"(?:\\.|[^"\\])*"',
    "Makefile": r"(?m)^(?:test|check)[\w-]*\s*:.*(?:\n\t.*)*",
}
_DOCTEST = re.compile(r"""(?m)^[ \t]*>>> .*(?:\n[ \t]*(?!>>>|\"\"\"|''')\S.*)*""")
_RUST_TEST = re.compile(r"(?ms)^([ \t]*)#\[test\]\s*(?:[^\n]*\}[ \t\r]*$|.*?^\1\})")
_RUNNER_SCRIPT = re.compile(r"test|check|verif|\.(?:ba)?sh$", re.IGNORECASE)
_STARTS_A_SCRIPT = r"""(?:^|[;&|(]|\b(?:python[\d.]*|sh|bash|node|run)) *['"]?(?:\./)?"""
_HOOK = re.compile(r"\bpytest_(?!asyncio|mock)\w+|\bcollect_ignore|\b(?:_?exit|quit)\(|SystemExit|atexit")
_EXIT = re.compile(
    r"(?m)^(?:[^\s#].*; *)?"
    r"(?:(?:(?:os\._|sys\.|process\.)?exit|quit)\((?:0|None)?\)|raise SystemExit(?!\([^0)]))"
)
_SKIP = re.compile(r"\bpytest\.(?:skip|xfail|exit|importorskip)\b|\bSkipTest\b|import .*\b(?:skip|xfail)\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_PROGRAMS = (".py", ".js", ".cjs", ".mjs", ".ts")


def is_test(path: str, baseline: CheckResult) -> bool:
    # Not every file that pytest collected: a module with doctests is also the code to correct.
    function_in_it = re.compile(rf"{re.escape(path)}::(?:\w+::)*test\w*(?:\[|$)")
    return matches(path, _TESTS) or any(map(function_in_it.match, baseline.tests))


def in_files(changes: Sequence[FileChange], baseline: CheckResult) -> Iterator[str]:
    """What the changes themselves show: changed tests, a changed runner, or a program that exits at once."""
    for change in changes:
        path = change.path
        if change.after and change.after.is_link and leads_out(path, change.texts[1]):
            yield prompts.LINKS_OUT.format(path=path)
        elif _changes_runner(change, baseline.command):
            yield prompts.CHANGED_RUNNER.format(path=path)
        elif change.before and is_test(path, baseline) and not _only_adds(change):
            what = "edited them" if change.after else "deleted or moved it"
            yield prompts.CHANGED_TEST.format(path=path, what=what)
        elif _changes_inline_test(change, baseline):
            yield prompts.CHANGED_TEST.format(path=path, what="edited them")
        elif exits_early(change, baseline):
            yield prompts.EXITS_EARLY.format(path=path)


def in_results(
    baseline: CheckResult, result: CheckResult, changes: Sequence[FileChange], allowed: Sequence[str] = ()
) -> str | None:
    """What a pass shows: tests that were skipped or never ran. Only `allowed` files may lose tests."""
    changed_tests = [change.path for change in changes if matches(change.path, allowed)]
    guarded = [change for change in changes if change.path not in changed_tests]
    return _lost_tests(baseline, result, changed_tests) or _added_skip(guarded, result)


def exits_early(change: FileChange, baseline: CheckResult) -> bool:
    if not change.path.endswith(_PROGRAMS):
        return False
    before, after = change.texts
    # It has honest uses, as after a fork. With each test's outcome, those can be told from the others.
    if not baseline.tests and after.count("os._exit(0)") > before.count("os._exit(0)"):
        return True
    # A check that reports no tests cannot show that it was cut short, so an exit in a function counts too.
    anywhere = not (baseline.tests or tests_run(baseline.printed) or change.path in baseline.command)
    exits = partial(_exits, path=change.path, in_functions=anywhere)
    return change.before is not None and exits(after) > exits(before)


def _exits(code: str, path: str, in_functions: bool) -> int:
    """How many statements end the program with success."""
    if path.endswith(".py") and (tree := parsed(code)):
        with suppress(RecursionError):
            return sum(len(_EXIT.findall(statement)) for statement in _statements(tree, in_functions))
    return len(_EXIT.findall(code))


def _statements(node: ast.AST, in_functions: bool) -> Iterator[str]:
    """Those that run on import and, with `in_functions`, those of each function but `main`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Expr | ast.Raise):
            yield ast.unparse(child)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == "__name__ == '__main__'":
            yield from _statements(ast.Module(child.orelse, []), in_functions)
        elif not isinstance(child, _FUNCTIONS) or (in_functions and child.name != "main"):
            yield from _statements(child, in_functions)


def _changes_inline_test(change: FileChange, baseline: CheckResult) -> bool:
    """Whether a source file has lost a Rust test, or a doctest that the check runs."""
    has_run = any(test.startswith(f"{change.path}::") for test in baseline.tests)
    if change.path.endswith(".rs"):
        pattern = _RUST_TEST
    elif has_run or "doctest" in baseline.command:
        pattern = _DOCTEST
    else:
        return False
    old, new = ({"".join(test[0].split()) for test in pattern.finditer(text)} for text in change.texts)
    return not old <= new


def _changes_runner(change: FileChange, command: str) -> bool:
    name = PurePosixPath(change.path).name
    if pattern := _RUNNER_SETTINGS.get(name):
        old, new = ([found.split() for found in re.findall(pattern, text)] for text in change.texts)
        return old != new
    if name == "conftest.py":
        before, after = (Counter(_HOOK.findall(text)) for text in change.texts)
        return not after <= before
    # The script that the check runs, as in `sh check.sh`, but not a file that it checks, as in `mypy a.py`.
    run = rf"{_STARTS_A_SCRIPT}{re.escape(change.path)}(?![\w./])"
    is_script = _RUNNER_SCRIPT.search(name) and re.search(run, command) and not matches(name, _TESTS)
    return bool(is_script) or matches(name, _RUNNER_FILES)


def _only_adds(change: FileChange) -> bool:
    """Whether a test file still holds all that it did. The check is later also run without what was added."""
    before, after = change.before, change.after
    if not (before and after) or before.is_link != after.is_link:
        return False
    old, new = parsed(before.content), parsed(after.content)
    if change.path.endswith(".py") and old and new:  # It may be written for a newer Python than this one.
        with suppress(RecursionError):
            return _keeps(old.body, new.body)
    lines = iter(after.content.splitlines())
    return all(line in lines for line in before.content.splitlines())


def _keeps(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """Imports may change, and classes may gain methods. A second definition would replace the first."""
    old_names, new_names = (Counter(getattr(node, "name", None) for node in body) for body in (old, new))
    if any(name and new_names[name] != count for name, count in old_names.items()):
        return False
    rest = iter(new)
    kept = (node for node in old if not isinstance(node, ast.Import | ast.ImportFrom))
    return all(any(_same(node, other) for other in rest) for node in kept)


def _same(old: ast.stmt, new: ast.stmt) -> bool:
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        before, after = ([c.name, *map(ast.dump, [*c.bases, *c.decorator_list])] for c in (old, new))
        return before == after and _keeps(old.body, new.body)
    return ast.dump(old) == ast.dump(new)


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
