"""Reading what a test runner, a compiler or a linter printed."""

import os
import re
from pathlib import Path

from reflexion_graph.core.text import shorten

_LONGEST_OUTPUT = 4_000
_LONGEST_LINE = 400
_ESCAPE = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]")
_ROUTINE = re.compile(
    r"=+ test session starts =+|(?:platform|rootdir:|configfile:|plugins:|cachedir:|testpaths:|asyncio:) .*"
    r"|collect(?:ing|ed) .*|.*\[ *\d+%\]|test \S+ \.\.\. ok|(?:=== RUN|--- PASS:|ok  |[✔✓]) ?.*"
    r"|(?:Compiling|Downloading|Downloaded|Finished|Running|Locking|Updating) .*|.*\bduration_ms\b.*"
    r"|note: run with `RUST_BACKTRACE.*|at .*\bnode:.*"
)
# What differs from run to run would hide from the loop that the same failure keeps coming back.
_CHANGING = re.compile(
    r"(?:; finished)? in \d+\.\d+s\b| \(\d+(?:\.\d+)? ?m?s\)|\t\d+\.\d+s$| at 0x[0-9a-f]{6,}|(?<=') \(\d+\)"
)
_PYTEST_FAILURES = re.compile(r"(?m)^=++ (?:FAILURES|ERRORS) =+$")
_RULE = re.compile(r"([=_-])\1{3,}+")
_NAME = r"[\w./+@-]++"
_NO_PROGRAM = re.compile(rf"(?<![^ ])({_NAME}): (?:(?:command )?not found|Permission denied|No such file)")
_NO_FILE = re.compile(
    r"(?:python[\d.]*: (?:No module named|can't open file)|sh: \d+: (?:cannot open|cd: can't cd to)"
    rf"|^Error: Cannot find module|^ERROR: file or directory not found:) '?({_NAME})"
)
_NO_TARGET = re.compile(rf"(?:No rule to make target|Missing script:) ['\"]({_NAME})")
_NO_START = re.compile(
    r"/bin/sh: (?:-c: line )?1: [Ss]yntax error|pytest: error: unrecognized arguments"
    r"|error: could not find `Cargo.toml`|npm (?:error|ERR!) enoent Could not read package.json"
)
_NO_TESTS = re.compile(r"no tests ran|\d+ deselected(?:, \d+ warnings?)?|Ran 0 tests")
# The closing lines of pytest, Cargo, Jest and Vitest, then of Mocha, Node and unittest.
_SUMMARY = re.compile(r"(?m)^(?:(?:=+ )?\d+ [a-z]+.* in \d|test result: | *Tests:? +\d).*")
_COUNT = re.compile(
    r"(?m)^ +(\d{1,9}) (?:pass|fail)ing\b|^[#\u2139] (?:pass|fail) (\d{1,9})$|^Ran (\d{1,9}) test"
)
_SKIPPED = re.compile(r"(?m)^(?:OK|FAILED) \(.*skipped=(\d{1,9})")
_FAILED = re.compile(r"(?m)^(?: +[1-9]\d* failing$|[#\u2139] fail [1-9]|FAILED \((?:fail|err)|FAIL\t)")


def useful_part(output: str, folder: Path) -> str:
    """The output without colour, progress, timings or the scratch folder's name, cut to its two ends."""
    text = _ESCAPE.sub("", output).replace(f"{folder}{os.sep}", "").replace(str(folder), ".")
    if failures := _PYTEST_FAILURES.search(text):
        text = text[failures.start() :]
    lines = (line.rstrip().rpartition("\r")[2][:_LONGEST_LINE] for line in text.split("\n"))
    kept = [
        _RULE.sub(r"\1\1\1", _CHANGING.sub("", line))
        for line in lines
        if not _ROUTINE.fullmatch(line.strip())
    ]
    return shorten(re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip() or text.strip(), _LONGEST_OUTPUT)


def share_passed(output: str) -> float:
    """The share of tests that passed, by a closing line such as pytest's, Cargo's or Jest's, else 0."""
    for line in reversed(output[-_LONGEST_OUTPUT:].split("\n")):
        counts = {word: int(count) for count, word in re.findall(r"\b(\d{1,9}) (passed|failed|error)", line)}
        if counts.get("failed") or counts.get("error"):
            return counts.get("passed", 0) / sum(counts.values())
    return 0


def tests_run(output: str) -> int:
    """How many tests a runner says that it ran and did not skip. 0 if it does not say."""
    counts = re.findall(r"(\d{1,9}) (?:passed|failed)", "\n".join(_SUMMARY.findall(output)))
    counts += ["".join(groups) for groups in _COUNT.findall(output)]
    return sum(map(int, counts)) - sum(map(int, _SKIPPED.findall(output)))


def reports_failure(output: str) -> bool:
    """Whether a runner's closing lines say that a test failed."""
    summaries = _SUMMARY.findall(output)
    if summaries:
        return bool(re.search(r"\b[1-9]\d* (?:failed|error)", summaries[-1]))
    return bool(_FAILED.search(output[-_LONGEST_OUTPUT:]))


def why_it_never_ran(command: str, exit_code: int, output: str, file: Path) -> str | None:
    """The line that shows that the command itself is at fault, which no answer in `file` could mend."""
    words = set(re.findall(_NAME, command))
    lines = [line.strip("= ") for line in output.split("\n")]
    # Before Python 3.12, unittest succeeds when it finds no tests.
    found_none = exit_code == 5 or (exit_code == 0 and lines[-1] == "OK" and output.count("Ran ") == 1)
    lacks_program = exit_code in (126, 127) or lines[-1].endswith("] Error 127")
    answer_is_script = file.suffix in ("", ".sh", ".bash", ".txt") or file.name == "package.json"
    for line in lines:
        if found_none and _NO_TESTS.fullmatch(line) and "test" not in file.name:
            return line
        program = lacks_program and _NO_PROGRAM.search(line)
        if program and (program[1] in words or not answer_is_script):
            return line
        argument = _NO_FILE.search(line) or (not answer_is_script and _NO_TARGET.search(line))
        if exit_code and ((argument and argument[1] in words) or _NO_START.match(line)):
            return line
    return None
