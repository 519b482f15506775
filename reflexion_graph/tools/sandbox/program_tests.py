"""Testing any language but Python: build one program with all the tests, and start it once for each."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from string import Template

from reflexion_graph.core.text import encodable
from reflexion_graph.tools.sandbox.languages import Language
from reflexion_graph.tools.sandbox.policy import SandboxError
from reflexion_graph.tools.sandbox.results import TestResult, cut_short
from reflexion_graph.tools.sandbox.session import ProcessResult, Session

COMPILE_TIMEOUT = 120

_NO_TEST = 0
_CAN_FAIL = re.compile(r"assert|expect|check|should|throw|raise|panic|fail|exit|abort|\bif\b", re.I)
_LONGEST_OUTPUT = 3000

_working: set[object] = set()


def run_program_tests(
    session: Session, language: Language, code: str, tests: Sequence[str], timeout: float
) -> list[TestResult]:
    _require_toolchain(session, language)
    real = [test for test in tests if not _only_compares(test)]
    results = iter(_run_all(session, language, code, real, timeout) if real else ())
    hint = f"The test compares, but asserts nothing. Write it like this: {language.example}"
    return [
        TestResult(test, False, hint, invalid=True) if _only_compares(test) else next(results)
        for test in tests
    ]


def _only_compares(test: str) -> bool:
    """A bare `f(1) == 2` would pass whatever `f` returned."""
    return "==" in test and not _CAN_FAIL.search(test)


def _run_all(
    session: Session, language: Language, code: str, tests: Sequence[str], timeout: float
) -> list[TestResult]:
    tester = _Tester(session, language, timeout)
    with tester.built(code, tests) as (folder, errors):
        if errors is None:
            first = tester.run(folder, 1, tests[0])
            if first.passed or (bare := tester.run(folder, _NO_TEST, "")).passed:
                return [first, *(tester.run(folder, n, test) for n, test in enumerate(tests[1:], 2))]
    if errors is not None and (bare := tester.alone(code)).passed:
        if len(tests) == 1:
            return [TestResult(tests[0], False, errors, invalid=True)]
        return [tester.alone(code, test) for test in tests]
    tester.check_toolchain()
    return [replace(bare, test=test, load_failed=True, invalid=False) for test in tests]


def _require_toolchain(session: Session, language: Language) -> None:
    for program in (*language.compile[:1], language.run[0]):
        is_ours_to_find = not (session.contained or program.startswith("./"))
        if is_ours_to_find and not shutil.which(program, path=session.search_path):
            raise SandboxError(
                f"Testing {language.name} needs `{program}`. Install it, or add it to the PATH."
            )


class _Tester:
    def __init__(self, session: Session, language: Language, timeout: float) -> None:
        self._session = session
        self._language = language
        self._timeout = timeout
        self._token = secrets.token_hex(16)

    @contextmanager
    def built(self, code: str, tests: Sequence[str]) -> Iterator[tuple[Path, str | None]]:
        """The folder with the program, and the compiler's errors if it has any."""
        language = self._language
        cases = [
            Template(language.case).safe_substitute(number=number, test=language.prepare_test(test))
            for number, test in enumerate(tests, 1)
        ]
        fields = {"tests": "\n".join(cases), "passed": self._token, **language.prepare_code(code)}
        with self._session.folder() as folder:
            for name, template in language.files.items():
                source = Template(template).safe_substitute(fields)
                (folder / name).write_text(encodable(source), encoding="utf-8")
            yield folder, self._compile(folder)

    def _compile(self, folder: Path) -> str | None:
        if not self._language.compile:
            return None
        cache, env = None, {}
        if self._language.cache_variable and not self._session.contained:
            cache = _cache_folder(self._language)
            env = {self._language.cache_variable: str(cache)}
        with self._session.folder() as home:
            run = self._session.run(
                self._language.compile, folder, COMPILE_TIMEOUT, home=home, cache=cache, env=env
            )
        return None if run.exit_code == 0 else self._stable_output(run, folder, run.stopped, from_end=False)

    def run(self, built: Path, number: int, test: str) -> TestResult:
        with self._session.folder() as folder:
            shutil.copytree(built, folder, symlinks=True, dirs_exist_ok=True)
            run = self._session.run([*self._language.run, str(number)], folder, self._timeout)
        if run.exit_code == 0 and self._token in run.printed.splitlines():
            return TestResult(test, True)
        explained = run.exit_code > 0 and run.printed.strip()
        output = self._stable_output(run, folder, None if explained else cut_short(run), from_end=True)
        return TestResult(test, False, output, timed_out=run.timed_out)

    def alone(self, code: str, *test: str) -> TestResult:
        """Build and run the code with one test, or with none."""
        with self.built(code, test) as (folder, errors):
            if errors is not None:
                return TestResult("".join(test), False, errors, invalid=True)
            return self.run(folder, len(test), "".join(test))

    def check_toolchain(self) -> None:
        """Raise if even an empty program fails, so a broken toolchain is not taken for a wrong answer."""
        language, session = self._language, self._session
        setup = (language.name, language.compile, session.search_path, session.sandbox)
        if setup not in _working:
            empty = _Tester(session, language, COMPILE_TIMEOUT).alone("")
            if not empty.passed:
                raise SandboxError(f"The {language.name} toolchain fails in the sandbox: {empty.output}")
            _working.add(setup)

    def _stable_output(self, run: ProcessResult, folder: Path, ending: str | None, *, from_end: bool) -> str:
        """Output that is the same on every run, so that a repeated failure is recognised."""
        text = self._language.noise.sub("", run.printed) if self._language.noise else run.printed
        text = text.replace(f"{folder}{os.sep}", "").replace(self._token, "").strip()
        if len(text) > _LONGEST_OUTPUT:
            text = f"...{text[-_LONGEST_OUTPUT:]}" if from_end else f"{text[:_LONGEST_OUTPUT]}..."
        return "\n".join(filter(None, [text, ending]))


def _cache_folder(language: Language) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = caches / "reflexion-graph" / language.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SandboxError(f"Cannot make {folder}: {error.strerror}. Set XDG_CACHE_HOME elsewhere.") from None
    return folder.resolve()
