"""Running a command on a copy of a project, confined, and learning how each of its tests went."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reflexion_graph.prompts.repository import NOT_SEEN_TO_PASS
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.access import search_path, user_path
from reflexion_graph.tools.sandbox.commands import run_command
from reflexion_graph.tools.workspace.copy import Omitted
from reflexion_graph.tools.workspace.output import reports_failure, useful_part

_OUTCOMES = ".reflexion-test-outcomes"
_MOST_NAMED = 10
_CLOSING_FILTERS = re.compile(r"(?:(?<![|>\\])\| *(?:tail|head|tee|cat)\b(?: [\w +=./-]*+)?)+\s*\Z")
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


def without_closing_filters(line: str) -> str:
    """`pytest | tail` has the status of `tail`. The output is cut down anyway, so the filter can go."""
    return _CLOSING_FILTERS.sub("", line).rstrip()


async def run_check(
    command: str | Sequence[str], copy: Path, sandbox: Sandbox, seconds: float, calls: Calls
) -> CheckResult:
    result = await run_command(command, copy, timeout=seconds, sandbox=sandbox, calls=calls)
    tests = await calls.run(lambda: _take_outcomes(copy / _OUTCOMES))
    line = command if isinstance(command, str) else shlex.join(command)
    return CheckResult(line, result.exit_code, result.output, useful_part(result.output, copy), tests)


def project_sandbox(copy: Path, omitted: Omitted, plugin: Path, sandbox: Sandbox) -> Sandbox:
    """`sandbox`, set up to use the user's packages, the code in `copy`, and our plugin, put in `plugin`."""
    packages = [omitted.folder / name for name in omitted.packages]
    readable = [*(Path(path).expanduser().resolve() for path in sandbox.readable), *packages]
    if sandbox.confinement == "container":
        return replace(sandbox, readable=readable)
    _install_plugin(plugin)
    own = [path for path in packages if path.parent == omitted.folder and path.name != "node_modules"]
    # A project with its own environment never gets our pytest, which lacks its packages and may skip tests.
    path = [
        *(each / "bin" for each in own),
        copy / "node_modules/.bin",
        user_path() if own else search_path(),
    ]
    env = {
        "PATH": os.pathsep.join(map(str, path)),
        # Ahead of any installed copy of the project, editable or not, which lacks the answer.
        "PYTHONPATH": os.pathsep.join(map(str, [copy, copy / "src"])),
        "REFLEXION_TEST_OUTCOMES": str(copy / _OUTCOMES),
    }
    if own:
        # `uv run` would otherwise build the copy an environment of its own, for which it needs a network.
        env |= {"UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": str(own[0])}
    env |= sandbox.env
    env["PYTHONPATH"] += f"{os.pathsep}{plugin}"
    return replace(sandbox, readable=[*readable, plugin], env=env)


def _install_plugin(folder: Path) -> None:
    """As an entry point. If the check sets a PYTHONPATH of its own, pytest then runs without the plugin."""
    metadata = folder / "reflexion_test_outcomes-0.dist-info"
    if not metadata.exists():
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text("Name: reflexion-test-outcomes\nVersion: 0\n")
        (metadata / "entry_points.txt").write_text("[pytest11]\nreflexion = reflexion_test_outcomes\n")
        shutil.copy(Path(__file__).with_name("pytest_plugin.py"), folder / "reflexion_test_outcomes.py")


def _take_outcomes(file: Path) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    # The code under test could have put anything here.
    if file.is_file() and not file.is_symlink():
        for line in file.read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                test, outcome = json.loads(line)
                outcomes[str(test)] = str(outcome)
        file.unlink()
    return outcomes
