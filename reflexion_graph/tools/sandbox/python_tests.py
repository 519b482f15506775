"""Testing Python: each test gets a new process, which loads the code afresh."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.core.text import encodable
from reflexion_graph.tools.sandbox._inside.harness import CHANNEL
from reflexion_graph.tools.sandbox._inside.job import ProcessResult
from reflexion_graph.tools.sandbox.policy import SandboxError
from reflexion_graph.tools.sandbox.results import TestResult, cut_short, last_part
from reflexion_graph.tools.sandbox.session import HARNESS, Session

HarnessEvent = dict[str, Any]

_LONGEST_REPORT = 16 << 20
_MOST_PRINTED = 1000


def run_python_tests(session: Session, code: str, tests: Sequence[str], timeout: float) -> list[TestResult]:
    first = _run(session, code, tests[0], timeout)
    if first.load_failed:
        return [replace(first, test=test) for test in tests]
    return [first, *(replace(_run(session, code, test, timeout), load_failed=False) for test in tests[1:])]


def ask_harness(
    session: Session, timeout: float, code: str, test: str | None = None, done: int = 0
) -> tuple[ProcessResult, list[HarnessEvent]]:
    """Run `test` on `code`, but for its first `done` cases. With no test, run `code` as a script."""
    token = secrets.token_hex(16)
    request = {"token": token, "code": encodable(code), "test": test and encodable(test), "done": done}
    # Held open throughout: the code could put a link to another file in its place.
    with session.folder() as folder, (folder / CHANNEL).open("w+b", buffering=0) as channel:
        channel.write(json.dumps(request).encode())
        run = session.run(HARNESS, folder, timeout)
        size = channel.seek(0, 2)
        channel.seek(0)
        lines = channel.read(min(size, _LONGEST_REPORT)).decode(errors="replace").split("\n")
    if lines[0].startswith(f'{{"token": "{token}"') and not run.stopped:
        raise SandboxError(f"Python did not start in the sandbox: {run.printed.strip()[-500:]}")
    return run, [json.loads(line.removeprefix(token)) for line in lines[:-1] if line.startswith(token)]


def _run(session: Session, code: str, test: str, timeout: float) -> TestResult:
    """Run one test. A pytest file is started again after each of its tests that hangs or crashes."""
    cases: list[TestResult | None] = []
    while True:
        run, events = ask_harness(session, timeout, code, test, len(cases))
        last: HarnessEvent = events[-1] if events else {"event": "unloadable"}
        ended = [each for each in events if each["event"] == "case_ended"]
        for case in ended:
            skipped = case["skipped"] and case["passed"]
            cases.append(None if skipped else TestResult(case["name"], case["passed"], case["output"]))
        if last["event"] == "passed":
            return TestResult(test, True)
        if last["event"] == "file_ended":
            return _whole_file(test, [case for case in cases if case])
        if ended:
            continue  # They used some of the time, so the next gets a run of its own before it is blamed.
        output = last.get("output") or cut_short(run)
        if printed := last_part(run.printed.strip(), _MOST_PRINTED):
            output += f"\nIt printed:\n{printed}"
        failure = TestResult(test, False, output, invalid=last.get("invalid", False), timed_out=run.timed_out)
        if last["event"] != "case_started":
            return replace(failure, load_failed=last["event"] == "unloadable")
        cases.append(replace(failure, test=last["name"]))


def _whole_file(test: str, cases: list[TestResult]) -> TestResult:
    if not cases:
        return TestResult(test, False, "pytest found no test to run in the file.", invalid=True)
    failed = [case for case in cases if not case.passed]
    output = "\n\n".join(f"{case.test} failed:\n{case.output}" for case in failed)
    timed_out = any(case.timed_out for case in failed)
    return TestResult(test, not failed, output, timed_out=timed_out, cases=tuple(cases))
