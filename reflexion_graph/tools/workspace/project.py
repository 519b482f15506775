"""A user's project, and running its commands on a throwaway copy, confined."""

import json
import os
import re
import shlex
import shutil
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.access import search_path, user_path
from reflexion_graph.tools.sandbox.commands import run_command
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.workspace.listing import Listing
from reflexion_graph.tools.workspace.output import useful_part
from reflexion_graph.tools.workspace.result import CheckResult
from reflexion_graph.tools.workspace.watchdog import scratch_folder

Command = str | Sequence[str]

_OUTCOMES = ".reflexion-test-outcomes"
_CLOSING_FILTERS = re.compile(r"(?:(?<![|>\\])\| *(?:tail|head|tee|cat)\b(?: [\w +=./-]*+)?)+\s*\Z")


@dataclass(frozen=True)
class Project:
    path: Path
    check: Command
    leave_out: Sequence[str]
    timeout: float
    sandbox: Sandbox

    def __post_init__(self) -> None:
        check_timeout(self.timeout)
        if not as_line(self.check).strip():
            raise ValueError("The check is empty. Give a command, such as `pytest -q`.")

    @property
    def folder(self) -> Path:
        if not self.path.expanduser().is_dir():
            raise ValueError(f"There is no folder {self.path}.")
        return self.path.expanduser().resolve()


class Scratch:
    """A temporary folder for copies of a project. It lasts until `remove`."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.listing = Listing(project.folder, project.leave_out, project.sandbox.readable)
        cleanup = ExitStack()
        self.remove = weakref.finalize(self, cleanup.close)
        self.path = cleanup.enter_context(scratch_folder())
        self._plugin = self.path / "plugin"
        _install_plugin(self._plugin)

    def copy(self) -> Path:
        copy = self._place("copy", self.listing.folder)
        self.listing.copy_to(copy)
        self.listing.link_from(copy)
        return copy

    async def run(
        self, command: Command, copy: Path, calls: Calls, readable: Sequence[Path] = ()
    ) -> CheckResult:
        sandbox = self._sandbox(copy, readable)
        result = await run_command(command, copy, timeout=self.project.timeout, sandbox=sandbox, calls=calls)
        tests = await calls.run(lambda: _take_outcomes(copy / _OUTCOMES))
        output = useful_part(result.output, copy)
        return CheckResult(as_line(command), result.exit_code, result.output, output, tests)

    def _place(self, parent: str, folder: Path) -> Path:
        """For a copy of `folder`. It goes on PATH and PYTHONPATH, which would split it at their separator."""
        return self.path / parent / (folder.name.replace(os.pathsep, "-") or "project")

    def _sandbox(self, copy: Path, readable: Sequence[Path]) -> Sandbox:
        """The project's sandbox, set up to use the user's packages, the code in `copy`, and our plugin."""
        sandbox = self.project.sandbox
        folder = self.listing.folder
        packages = [folder / name for name in self.listing.packages]
        granted = [*sandbox.readable, *readable, *packages]
        if sandbox.confinement == "container":
            return replace(sandbox, readable=granted)
        own = [path for path in packages if path.parent == folder and path.name != "node_modules"]
        # A project with an environment never gets our pytest, which lacks its packages and may skip tests.
        programs = user_path() if own else search_path()
        env = {
            "PATH": _joined(*(each / "bin" for each in own), copy / "node_modules/.bin", programs),
            # Ahead of any installed copy of the project, editable or not, which lacks the answer.
            "PYTHONPATH": _joined(copy, copy / "src"),
            "REFLEXION_TEST_OUTCOMES": str(copy / _OUTCOMES),
        }
        if own:
            # `uv run` would otherwise build the copy an environment of its own, for which it needs a network.
            env |= {"UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": str(own[0])}
        env |= sandbox.env
        env["PYTHONPATH"] = _joined(env["PYTHONPATH"], self._plugin)
        return replace(sandbox, readable=[*granted, self._plugin], env=env)


def as_line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def without_closing_filters(line: str) -> str:
    """`pytest | tail` has the status of `tail`. The output is cut down anyway, so the filter can go."""
    return _CLOSING_FILTERS.sub("", line).rstrip()


def _joined(*paths: Path | str) -> str:
    return os.pathsep.join(map(str, paths))


def _install_plugin(folder: Path) -> None:
    """As an entry point. If the check sets a PYTHONPATH of its own, pytest then runs without the plugin."""
    metadata = folder / "reflexion_test_outcomes-0.dist-info"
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
