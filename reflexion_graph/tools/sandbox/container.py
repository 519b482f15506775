"""Confinement by Docker or Podman, for systems with no sandbox of their own."""

import csv
import io
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from reflexion_graph.tools.sandbox._inside.job import MEGABYTE, Job, ProcessResult
from reflexion_graph.tools.sandbox.access import INSIDE, PYTHON_SETTINGS, granted, inside
from reflexion_graph.tools.sandbox.launcher import Launcher
from reflexion_graph.tools.sandbox.policy import Sandbox, SandboxError

_ENGINE_FAILED = 125

# The container ends with its first process, and that ends when the client's input closes. So a timeout, a
# cancellation and a killed caller all stop it, which killing the client alone would not.
_UNTIL_INPUT_CLOSES = """
eval "$REFLEXION_ENV" 2>/dev/null
unset REFLEXION_ENV
exec 3<&0
"$@" </dev/null 3<&- &
job=$!
{ read -r _ <&3; kill -9 $job; } >/dev/null 2>&1 &
wait $job
"""


class Container(Launcher):
    """Runs each job in a new container, with its folder mounted."""

    stdin = subprocess.PIPE

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        self._sandbox = sandbox

    def run(self, job: Job) -> ProcessResult:
        engine = shutil.which("docker") or shutil.which("podman")
        if engine is None:
            raise SandboxError("A container needs Docker or Podman, and neither is on the PATH.")
        env = {"HOME": "/tmp", **PYTHON_SETTINGS, **self._sandbox.env}
        shown = {path: "/" + "/".join(Path(path).parts[1:]) for path in granted(self._sandbox)}
        options = [
            *("--rm", "--interactive", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
            # Pulling would count against the job's time.
            "--pull=never",
            *([] if job.network else ["--network=none"]),
            f"--memory={job.memory_mb}m",
            f"--memory-swap={job.memory_mb}m",
            f"--pids-limit={job.processes}",
            f"--ulimit=fsize={job.disk_mb * MEGABYTE}",
            f"--tmpfs=/tmp:exec,size={job.disk_mb}m",
            *_as_this_user(engine),
            _mount(job.folder, "/scratch"),
            _mount(str(INSIDE), f"/reflexion/{INSIDE.name}", "readonly"),
            *(_mount(path, target, "readonly") for path, target in shown.items()),
            "--workdir=/scratch",
            "--env=REFLEXION_ENV",  # Taken from the client's, since `ps` shows a command line to everyone.
            "--entrypoint=sh",
        ]
        command = job.argv or ["python3", *inside("harness", "/reflexion")]
        argv = [engine, "run", *options, str(self._sandbox.image), "-c", _UNTIL_INPUT_CLOSES, "sh", *command]
        # One each, so that a name which no shell can hold does not take the others with it.
        exports = "\n".join(
            shlex.join(["command", "export", f"{name}={value}"]) for name, value in env.items()
        )
        # The client needs the user's environment to find its engine. The container gets none of it.
        result = super().run(job._replace(argv=argv, env={**os.environ, "REFLEXION_ENV": exports}))
        if result.exit_code == _ENGINE_FAILED:
            raise SandboxError(f"The container did not start: {result.printed.strip()}")
        return result


def _as_this_user(engine: str) -> list[str]:
    if sys.platform == "win32":
        return []
    return ["--userns=keep-id"] if Path(engine).name == "podman" else [f"--user={os.getuid()}:{os.getgid()}"]


def _mount(source: str, target: str, *flags: str) -> str:
    fields = ["type=bind", f"source={source}", f"target={target}", *flags]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return f"--mount={line.getvalue()}"
