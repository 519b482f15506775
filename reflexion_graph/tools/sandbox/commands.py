"""Running a command, confined."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox._inside.job import ProcessResult
from reflexion_graph.tools.sandbox.policy import Sandbox
from reflexion_graph.tools.sandbox.session import Session, in_session

_DEFAULT = Sandbox()
_WORD = re.compile(r"[\w./+@-]+")


async def run_command(
    command: str | Sequence[str],
    folder: str | os.PathLike[str],
    *,
    timeout: float = 60,  # noqa: ASYNC109
    sandbox: Sandbox = _DEFAULT,
    calls: Calls,
) -> ProcessResult:
    """Run a shell string or an argv in `folder`, which it may change at will, so make it a scratch copy.

    The user's installed packages and toolchains are readable. A program that is not found exits with 127.
    """

    def work(session: Session) -> ProcessResult:
        shell = ["cmd", "/c"] if sys.platform == "win32" and not session.contained else ["/bin/sh", "-c"]
        argv = [*shell, command] if isinstance(command, str) else list(map(os.fspath, command))
        words = _WORD.findall(command) if isinstance(command, str) else argv
        with session.folder() as home:
            return session.run(argv, Path(folder).resolve(), timeout, home=home, programs=words)

    return await in_session(work, sandbox, calls)
