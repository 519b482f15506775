"""What running a test gives."""

from dataclasses import KW_ONLY, dataclass

from reflexion_graph.tools.sandbox._inside.job import ProcessResult


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # Not for pytest to collect.

    test: str
    passed: bool
    output: str = ""
    """Why it failed: the value that the call got, the exception, the limit or the compiler's error."""
    _: KW_ONLY
    load_failed: bool = False
    """The code itself did not compile or load, so every test has this same `output`."""
    invalid: bool = False
    """The test did not compile, though the code does. It may be malformed, or the code may lack a name."""
    timed_out: bool = False
    cases: tuple["TestResult", ...] = ()
    """For a pytest file, each of its tests that was not skipped, with its name as `test`."""


def cut_short(run: ProcessResult) -> str:
    """Why a process ended before its test did."""
    return run.stopped or f"The code exited early, with status {run.exit_code}."


def last_part(printed: str, length: int) -> str:
    return printed if len(printed) <= length else f"...{printed[-length:]}"
