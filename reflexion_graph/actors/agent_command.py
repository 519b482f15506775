"""A coding agent that is a program of the user's. It runs with their rights, keys and network."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from click import unstyle
from langchain_core.messages import BaseMessage

from reflexion_graph.core.text import encodable
from reflexion_graph.models import redact
from reflexion_graph.prompts.repository import SOURCE_FOLDER
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.tools.sandbox.policy import check_timeout
from reflexion_graph.tools.workspace.git import environment_without_repository
from reflexion_graph.tools.workspace.unlinking import copies_for_links, environment_for
from reflexion_graph.tools.workspace.watchdog import AGENT_FOLDER, end_agents
from reflexion_graph.tools.workspace.workspace import Workspace

_PROMPT = "{prompt}"
_SHELL_SYNTAX = {"|", "||", "&&", ";", "<", ">", ">>", "2>&1"}
_LONGEST_ARGUMENT = 131_071  # On Linux.
_LAST_BYTES = 2_000


class AgentCommand:
    def __init__(self, command: str | Sequence[str], timeout: float) -> None:
        check_timeout(timeout)
        self._timeout = timeout
        self._argv = _split(command) if isinstance(command, str) else list(map(os.fspath, command))
        if not self._argv:
            raise ValueError("The agent's command is empty.")
        if any(_PROMPT in word and word != _PROMPT for word in self._argv):
            raise ValueError(f"{_PROMPT} must be a whole argument, so that no shell ever reads the prompt.")

    async def edit(
        self, workspace: Workspace, messages: Sequence[BaseMessage], calls: Calls
    ) -> tuple[str, str | None]:
        """Run the agent. Returns the end of what it printed, and why it did not finish, if it did not."""
        prompt = encodable("\n\n".join(message.text for message in messages)).replace("\0", "")
        cancelled = threading.Event()
        running = threading.Lock()

        def run() -> tuple[str, str | None]:
            with copies_for_links(workspace), running:
                return ("", None) if cancelled.is_set() else self._run(workspace, prompt, cancelled)

        try:
            return await calls.run(run, queued=False)
        finally:
            cancelled.set()
            with running:  # Not awaited, so that a second Ctrl-C cannot leave the agent running.
                pass

    def _run(self, workspace: Workspace, prompt: str, cancelled: threading.Event) -> tuple[str, str | None]:
        folder = workspace.folder
        if any(folder.glob("src/*/__init__.py")):
            prompt += f"\n\n{SOURCE_FOLDER}"
        argv = self._arguments(prompt)
        env = environment_for(workspace, environment_without_repository())
        env |= {"PWD": str(folder), AGENT_FOLDER: str(folder)}
        deadline = time.monotonic() + self._timeout
        # Files and not pipes, which a child that lives on would hold open.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
            stdin.write(b"" if _PROMPT in self._argv else prompt.encode())
            stdin.seek(0)
            process = subprocess.Popen(
                argv, cwd=folder, env=env, stdin=stdin, stdout=output, stderr=output, start_new_session=True
            )
            try:
                while (status := process.poll()) is None and time.monotonic() < deadline:
                    if cancelled.wait(0.02):
                        break
            finally:
                end_agents(folder, process.pid)
                process.wait()
            printed = _last_words(output, folder)
        if status is None:
            return printed, f"The agent was stopped after {self._timeout:g} s."
        return printed, f"The agent exited with status {status}." if status else None

    def _arguments(self, prompt: str) -> list[str]:
        program = shutil.which(Path(self._argv[0]).expanduser())
        if not program:
            raise ValueError(f"The agent {self._argv[0]} was not found, or is not executable.")
        if _PROMPT in self._argv and len(prompt.encode()) > _LONGEST_ARGUMENT:
            raise ValueError(f"The prompt is too long for an argument. Leave out {_PROMPT}, and use stdin.")
        if _PROMPT in self._argv and str(program).lower().endswith((".bat", ".cmd")):
            raise ValueError(f"Windows runs {program} in a shell. Leave out {_PROMPT}, and use stdin.")
        # Absolute, since the agent runs in another folder.
        return [
            str(Path(program).absolute()),
            *(prompt if word == _PROMPT else word for word in self._argv[1:]),
        ]


def _split(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError as error:
        raise ValueError(f"The agent's command cannot be read: {error}.") from None
    if syntax := _SHELL_SYNTAX.intersection(words):
        raise ValueError(f"No shell runs the agent's command, so it cannot use {min(syntax)}. Use a script.")
    return words


def _last_words(output: IO[bytes], folder: Path) -> str:
    """Agents end with their conclusion or their error. Before that, many repeat the prompt."""
    start = output.seek(max(output.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
    if start:
        output.readline(_LAST_BYTES // 2)  # The cut may have left a part of a secret.
    return redact(unstyle(output.read().decode(errors="replace")).replace(f"{folder}{os.sep}", "")).strip()
