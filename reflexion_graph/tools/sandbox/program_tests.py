"""Testing any language but Python: build one program with all the tests, and start it once for each."""

import os
import re
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from reflexion_graph.core.text import encodable
from reflexion_graph.tools.sandbox._inside.job import ProcessResult
from reflexion_graph.tools.sandbox.languages import Language
from reflexion_graph.tools.sandbox.policy import SandboxError
from reflexion_graph.tools.sandbox.results import TestResult, cut_short, last_part
from reflexion_graph.tools.sandbox.session import Session

_COMPILE_TIMEOUT = 120
_CAN_FAIL = re.compile(r"assert|expect|check|should|throw|raise|panic|fail|exit|abort|\bif\b", re.I)
_LONGEST_OUTPUT = 3000


@dataclass(frozen=True)
class ProgramTester:
    session: Session
    language: Language
    timeout: float
    _token: str = field(default_factory=secrets.token_hex)

    def test(self, code: str, tests: Sequence[str]) -> list[TestResult]:
        bare, *results = self._build_and_run(code, tests)
        if bare.invalid:  # Either the code or a test does not compile.
            [bare] = self._build_and_run(code, [])
            if bare.passed:
                results = [replace(self._build_and_run(code, [test])[-1], test=test) for test in tests]
        if not bare.passed:
            self._check_toolchain()
            return [replace(bare, test=test, load_failed=True, invalid=False) for test in tests]
        hint = f"The test compares, but asserts nothing. Write it like this: {self.language.example}"
        return [
            TestResult(each.test, False, hint, invalid=True) if _only_compares(each.test) else each
            for each in results
        ]

    def _check_toolchain(self) -> None:
        """Raise if even an empty program fails, so a broken toolchain is not taken for a wrong answer."""
        [empty] = replace(self, timeout=_COMPILE_TIMEOUT)._build_and_run("", [])
        if not empty.passed:
            program = (self.language.compile or self.language.run)[0]
            raise SandboxError(
                f"Testing {self.language.name} needs `{program}` on the PATH. "
                f"It is missing, or fails in the sandbox: {empty.output}"
            )

    def _build_and_run(self, code: str, tests: Sequence[str]) -> list[TestResult]:
        """The result of running no test and then, if that passed, the result of each."""
        language = self.language
        cases = [
            Template(language.case).safe_substitute(number=number, test=language.prepare_test(test))
            for number, test in enumerate(tests, 1)
        ]
        fields = {"tests": "\n".join(cases), "passed": self._token, **language.prepare_code(code)}
        with self.session.folder() as built:
            for name, template in language.files.items():
                source = Template(template).safe_substitute(fields)
                (built / name).write_text(encodable(source), encoding="utf-8")
            bare = self._compile(built) or self._run(built, 0, "")
            if not bare.passed:
                return [bare]
            return [bare, *(self._run(built, number, test) for number, test in enumerate(tests, 1))]

    def _compile(self, built: Path) -> TestResult | None:
        """The compiler's errors, if it has any."""
        if not self.language.compile:
            return None
        caches = {}
        if self.language.cache_variable and not self.session.contained:
            caches[self.language.cache_variable] = _cache_folder(self.language)
        with self.session.folder() as home:
            run = self.session.run(self.language.compile, built, _COMPILE_TIMEOUT, home=home, caches=caches)
        if run.exit_code == 0:
            return None
        errors = self._stable_output(run, built)
        if len(errors) > _LONGEST_OUTPUT:
            errors = f"{errors[:_LONGEST_OUTPUT]}..."
        return TestResult("", False, f"{errors}\n{run.stopped or ''}".strip(), invalid=True)

    def _run(self, built: Path, number: int, test: str) -> TestResult:
        with self.session.folder() as folder:
            shutil.copytree(built, folder, symlinks=True, dirs_exist_ok=True)
            run = self.session.run([*self.language.run, str(number)], folder, self.timeout)
        if run.exit_code == 0 and self._token in run.printed.splitlines():
            return TestResult(test, True)
        output = last_part(self._stable_output(run, folder), _LONGEST_OUTPUT)
        if run.exit_code <= 0 or not run.printed.strip():
            output = f"{output}\n{cut_short(run)}".strip()
        return TestResult(test, False, output, timed_out=run.timed_out)

    def _stable_output(self, run: ProcessResult, folder: Path) -> str:
        """Output that is the same on every run, so that a repeated failure is recognised."""
        text = self.language.noise.sub("", run.printed) if self.language.noise else run.printed
        return text.replace(f"{folder}{os.sep}", "").replace(self._token, "").strip()


def _only_compares(test: str) -> bool:
    """A bare `f(1) == 2` would pass whatever `f` returned."""
    return "==" in test and not _CAN_FAIL.search(test)


def _cache_folder(language: Language) -> str:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = caches / "reflexion-graph" / language.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SandboxError(f"Cannot make {folder}: {error.strerror}. Set XDG_CACHE_HOME elsewhere.") from None
    return str(folder.resolve())
