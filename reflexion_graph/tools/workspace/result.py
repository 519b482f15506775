"""How one run of a check went."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reflexion_graph.core.attempt import Verdict
from reflexion_graph.core.text import encodable
from reflexion_graph.prompts.repository import NOT_SEEN_TO_PASS
from reflexion_graph.tools.workspace.output import reports_failure, share_passed, why_it_never_ran

_MOST_NAMED = 10
_EXPECTS_FAILURE = re.compile(r"""(?:^|[;&|(] *)! |\$\?"? +(?:-eq|==?) +"?[1-9]|\$\?"? +(?:-ne|!=) +"?0""")


@dataclass(frozen=True)
class CheckResult:
    command: str
    exit_code: int
    printed: str
    output: str
    """What was printed, cut down for a model to read."""
    tests: Mapping[str, str]
    """By pytest's id: `passed`, `failed`, `skipped`, or for a file `not collected`. Empty without pytest."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self._hidden_failures()

    def __str__(self) -> str:
        if self.exit_code == 0 and (hidden := self._hidden_failures()):
            return f"{not_seen_to_pass(hidden)}\n{self.output}".rstrip()
        ending = "was stopped" if self.exit_code < 0 else f"failed with status {self.exit_code}"
        return f"`{self.command}` {'succeeded' if self.passed else ending}.\n{self.output}".rstrip()

    def verdict(self, objection: str | None = None, least_score: float = 0) -> Verdict:
        """`objection` says why a pass does not count."""
        details = {"exit_code": self.exit_code, "output": self.output}
        if not self.passed:
            score = max(share_passed(self.printed), least_score)
            return Verdict(False, score, str(self), details, evidence="check")
        return Verdict(not objection, None, encodable(objection or ""), details, evidence="check")

    def require_ran(self, file: Path) -> None:
        """Raises `RuntimeError` if the command itself is at fault, which no answer in `file` could mend."""
        if reason := why_it_never_ran(self.command, self.exit_code, self.output, file):
            raise RuntimeError(f"`{self.command}` checked nothing: {reason}")

    def has_a_pass_in(self, path: str) -> bool:
        passed = (test for test, outcome in self.tests.items() if outcome == "passed")
        return any(path == "." or test.startswith((f"{path}::", f"{path}/")) for test in passed)

    def _hidden_failures(self) -> list[str]:
        """What status 0 can hide: a failure before a pipe or a semicolon, or an early exit."""
        if _EXPECTS_FAILURE.search(self.command):
            return []
        if not self.tests:
            return ["those that the runner reports as failed"] if reports_failure(self.printed) else []
        failed = [f"{test}: failed" for test, outcome in self.tests.items() if outcome == "failed"]
        files = [path for path, outcome in self.tests.items() if outcome == "not collected"]
        empty = [path for path in files if not self.has_a_pass_in(path)]
        return failed + ["no test passed" if path == "." else f"{path}: not collected" for path in empty]


def not_seen_to_pass(tests: Sequence[str]) -> str:
    more = [f"and {len(tests) - _MOST_NAMED} more"] if len(tests) > _MOST_NAMED else []
    return NOT_SEEN_TO_PASS.format(tests="\n".join([*tests[:_MOST_NAMED], *more]))
