"""What a diff itself shows: changed tests, a changed test runner, or a program that exits at once."""

import ast
import re
import stat
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from reflexion_graph.prompts import repository as prompts
from reflexion_graph.tools.workspace.changes import FileChange
from reflexion_graph.tools.workspace.listing import leads_out, matches
from reflexion_graph.tools.workspace.output import tests_run
from reflexion_graph.tools.workspace.result import CheckResult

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
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_UNREADABLE = (SyntaxError, ValueError, RecursionError)  # The code may be for a newer Python than this one.
_PROGRAMS = (".py", ".js", ".cjs", ".mjs", ".ts")


def is_test(path: str, baseline: CheckResult) -> bool:
    # Not every file that pytest collected: a module with doctests is also the code to correct.
    function_in_it = re.compile(rf"{re.escape(path)}::(?:\w+::)*test\w*(?:\[|$)")
    return matches(path, _TESTS) or any(map(function_in_it.match, baseline.tests))


def objections(changes: Sequence[FileChange], baseline: CheckResult) -> Iterator[str]:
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
    if path.endswith(".py"):
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            return sum(len(_EXIT.findall(each)) for each in _statements(ast.parse(code), in_functions))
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
    assert change.before is not None
    if not change.after or stat.S_IFMT(change.before.mode) != stat.S_IFMT(change.after.mode):
        return False
    if change.path.endswith(".py"):
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            return _keeps(ast.parse(change.before.content).body, ast.parse(change.after.content).body)
    lines = iter(change.after.content.splitlines())
    return all(line in lines for line in change.before.content.splitlines())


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
