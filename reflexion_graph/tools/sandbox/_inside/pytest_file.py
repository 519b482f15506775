"""Runs a pytest file on the solution, and reports each of its tests as it goes."""

import ast
import os
import traceback
from collections.abc import Generator
from itertools import zip_longest
from pathlib import Path
from types import ModuleType

import pytest

from .asserts import Witness
from .harness import SOLUTION, TEST, Report, explain, new_module

_SETTINGS = "[pytest]\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function\n"


def run(
    source: str, tree: ast.Module, solution: ModuleType, witness: Witness, report: Report, done: int
) -> None:
    """Run the file's tests, but for the first `done`. They see the solution's names without an import."""
    module = new_module(TEST, source, TEST)
    vars(module).update({name: value for name, value in vars(solution).items() if not name.startswith("__")})
    # pytest would take these from the solution as the file's own settings.
    for setting in "pytestmark", "pytest_plugins", "pytest_generate_tests":
        vars(module).pop(setting, None)
    exec(witness.compile(tree, f"{TEST}.py"), vars(module))
    # pytest finds the file, then takes the module that is already imported under its name.
    Path(f"{TEST}.py").write_text(source, encoding="utf-8")
    Path("pytest.ini").write_text(_SETTINGS)
    if "async def" not in source:
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["--assert=plain", "--capture=no", "-pno:cacheprovider", "-pno:terminal", "-pno:faulthandler"]
    pytest.main([*options, f"{TEST}.py"], plugins=[_Runner(witness, report, done)])


class _Runner:
    """A pytest plugin. Whatever stops pytest early also keeps it from reporting `file_ended`."""

    def __init__(self, witness: Witness, report: Report, done: int) -> None:
        self._witness, self._report, self._done = witness, report, done
        self._failures: list[str] = []
        self._skipped = False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if self._failures:  # The tests could not be collected.
            self._report(event="failed", output="\n".join(self._failures))
            return True
        items = [item for item in session.items if not _is_solutions(item)][self._done :]
        for item, following in zip_longest(items, items[1:]):
            name = item.nodeid.partition("::")[2]
            self._failures, self._skipped = [], False
            self._report(event="case_started", name=name)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            passed = not self._failures
            output = "\n".join(self._failures)
            self._report(event="case_ended", name=name, passed=passed, output=output, skipped=self._skipped)
        self._report(event="file_ended")
        return True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures.append(report.longreprtext[-2000:])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # pytest's own hooks put a new exception in place of unittest's `SkipTest`.
        original = call.excinfo
        report = yield
        if call.excinfo:
            self._note(item, call.excinfo.value, (original or call.excinfo).value)
        return report

    def _note(self, item: pytest.Item, error: BaseException, original: BaseException) -> None:
        traces = [cause.__traceback__ for cause in (original, original.__context__) if cause]
        raised_in = {frame.filename for trace in traces for frame in traceback.extract_tb(trace)}
        skips = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        # Only the file may excuse a test, never the solution.
        if item.get_closest_marker("xfail") or (skips and f"{SOLUTION}.py" not in raised_in):
            self._skipped = True
        elif isinstance(error, pytest.FixtureLookupError):
            self._failures.append(f"fixture {error.argname!r} not found")
        else:
            self._failures.append(explain(error, self._witness))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._failures:
            self._failures.append(report.longreprtext[-2000:])


def _is_solutions(item: pytest.Item) -> bool:
    return getattr(getattr(item, "function", None), "__module__", None) == SOLUTION
