"""A pytest plugin that appends each test's outcome to a file, as a line of JSON.

It is copied into the project's own Python, which may be old, so it imports only the standard library.
`--junitxml` would not do: a second run of pytest in one check overwrites it, and a crash leaves it empty.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

# Both are taken only once, so that a test that itself runs pytest adds nothing.
_FILE = os.environ.pop("REFLEXION_TEST_OUTCOMES", None)
_unclaimed = [_FILE] if _FILE else []


def _record(test: str, outcome: str) -> None:
    if _FILE:
        with Path(_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps([test, outcome]) + "\n")


class _Recorder:
    def __init__(self, config: Any) -> None:
        self._root = Path(str(config.rootdir))
        self._failed: set[str] = set()

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._record(report.nodeid, "not collected" if report.failed else "skipped")

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items if session.config.option.collectonly else ():
            self._record(item.nodeid, "passed")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._failed.discard(nodeid)
        self._record(nodeid, "failed")  # This stands if the test hangs, or ends the process.

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if report.when == "call" or not report.passed:
            self._record(report.nodeid, "failed" if report.nodeid in self._failed else report.outcome)

    def _record(self, nodeid: str, outcome: str) -> None:
        file, separator, test = nodeid.partition("::")
        path = Path(os.path.relpath(self._root / file, Path(str(_FILE)).parent))
        _record(path.as_posix() + separator + test, outcome)


def pytest_configure(config: Any) -> None:
    if _unclaimed and _unclaimed.pop():
        config.pluginmanager.register(_Recorder(config))


_record(".", "not collected")  # Even if a conftest.py fails to load, some test must pass later.
