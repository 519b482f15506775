"""A session: the scratch folders and confined processes of one caller, which can all be stopped at once."""

import os
import platform
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from reflexion_graph.tools.sandbox import access, container, macos
from reflexion_graph.tools.sandbox._inside import landlock
from reflexion_graph.tools.sandbox._inside.folders import empty
from reflexion_graph.tools.sandbox._inside.job import Ending, Job
from reflexion_graph.tools.sandbox._inside.syscalls import ARCHITECTURES
from reflexion_graph.tools.sandbox.launcher import Launcher
from reflexion_graph.tools.sandbox.policy import OTHER_WAYS, Sandbox, SandboxError, check_timeout
from reflexion_graph.tools.sandbox.supervisors import Supervisor, entry

if TYPE_CHECKING:
    from reflexion_graph.runtime.calls import Calls

Result = TypeVar("Result")

_LIMITS = {
    "memory_mb": "used more than {} MB of memory",
    "processes": "started more than {} processes and threads",
    "disk_mb": "wrote more than {} MB",
    "files": "made more than {} files",
}


@dataclass(frozen=True)
class ProcessResult:
    exit_code: int
    """Negative if a signal ended the process, as it does at a limit."""
    printed: str
    """Standard output and error together."""
    timed_out: bool
    stopped: str | None
    """A sentence on the limit or signal that ended it, if one did."""

    @property
    def output(self) -> str:
        return f"{self.printed.rstrip()}\n{self.stopped}".lstrip("\n") if self.stopped else self.printed


class Session:
    """Used by one thread, as a context manager. Any other thread may `stop` it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._lock = threading.Lock()
        self._stopped = False
        self._runner: Supervisor | Launcher | None = None
        self.active = False

    def __enter__(self) -> Self:
        self.active = True
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            runner, self._runner = self._runner, None
        try:
            if runner:
                runner.release()
        finally:
            self.active = False

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._runner:
                self._runner.stop()

    @property
    def contained(self) -> bool:
        return self.sandbox.confinement == "container"

    @property
    def search_path(self) -> str:
        return self.sandbox.env.get("PATH") or access.search_path()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty scratch folder, emptied afterwards even if this process is killed."""
        runner = self._open()
        # Removing a folder can take longer than running a test, so emptied ones are reused.
        folder = runner.spare.pop() if runner.spare else Path(tempfile.mkdtemp(dir=runner.scratch))
        try:
            yield folder
        finally:
            if empty(folder):
                runner.spare.append(folder)

    def run(
        self,
        argv: Sequence[str],
        folder: Path,
        timeout: float,
        *,
        home: Path | None = None,
        cache: Path | None = None,
        env: Mapping[str, str] | None = None,
        programs: Sequence[str] = (),
    ) -> ProcessResult:
        """Run a program that may write to `folder`, `home` and `cache`, and start `programs`."""
        job = self._job(folder, timeout, home or folder, access.toolchain_environment(self.sandbox.network))
        job["argv"] = list(argv)
        job["env"].update(env or {})
        job["readable"] += access.readable_for_programs([argv[0], *programs], self.search_path)
        job["writable"] += [str(cache)] if cache else []
        if sys.platform == "win32" and not self.contained and argv[0] != "cmd":
            job["argv"][0] = shutil.which(folder / argv[0]) or shutil.which(argv[0]) or argv[0]
        return self._run(job)

    def run_harness(self, folder: Path, timeout: float) -> ProcessResult:
        """Run the Python harness: forked from the supervisor if that can be confined, else a new process."""
        job = self._job(folder, timeout, folder, access.python_environment())
        if self.contained:
            job["argv"] = ["python3", *entry("harness"), container.HARNESS_FOLDER]
        elif isinstance(self._open(), Launcher) or self._uses_macos:
            job["argv"] = [sys.executable, *entry("harness"), str(access.INSIDE.parent)]
            job["readable"].append(str(access.INSIDE.parent))
        return self._run(job)

    @property
    def _uses_macos(self) -> bool:
        confinement = self.sandbox.confinement
        return confinement == "macos" or (confinement == "auto" and sys.platform == "darwin")

    def _open(self) -> Supervisor | Launcher:
        if self._runner is None:
            self._landlock = self._check_confinement()
            runner: Supervisor | Launcher
            if self.contained or sys.platform == "win32":
                runner = Launcher(ends_with_input=self.contained)
            else:
                runner = Supervisor.take(confines=self._landlock > 0)
            with self._lock:
                self._runner = runner
        if self._stopped:
            raise SandboxError("The run was stopped.")
        return self._runner

    def _check_confinement(self) -> int:
        """The version of Landlock to confine with, or 0 where something else was chosen."""
        if self.sandbox.confinement in ("container", "unconfined"):
            return 0
        if self._uses_macos:
            if Path(macos.SANDBOX_EXEC).exists():
                return 0
            lack = f"{macos.SANDBOX_EXEC} is missing"
        elif sys.platform != "linux" or platform.machine() not in ARCHITECTURES:
            lack = f"there is no built-in sandbox for {sys.platform} on {platform.machine()}"
        elif version := landlock.version():
            return version
        else:
            lack = "this kernel has no Landlock (Linux 5.13 or later), or it is turned off"
        raise SandboxError(f"Code cannot be confined here: {lack}. {OTHER_WAYS}")

    def _job(self, folder: Path, timeout: float, home: Path, env: dict[str, str]) -> Job:
        check_timeout(timeout)
        self._open()
        sandbox = self.sandbox
        homes = ("HOME", "TMPDIR", "TEMP", "USERPROFILE") if os.name == "nt" else ("HOME", "TMPDIR")
        env |= dict.fromkeys(homes, str(home))
        # Numerical libraries would start a thread, with its buffers, for every core.
        env |= {"PATH": self.search_path, "OMP_NUM_THREADS": "1", **sandbox.env}
        return {
            "argv": [],
            "folder": str(folder),
            "env": env,
            "timeout": timeout,
            "readable": [*access.readable_for_python(sandbox.network), *self._granted()],
            "writable": list({str(folder), str(home)}),
            "landlock": self._landlock,
            "network": sandbox.network,
            "memory_mb": sandbox.memory_mb,
            "disk_mb": sandbox.disk_mb,
            "processes": sandbox.processes,
            "files": sandbox.files,
            "output_bytes": sandbox.output_bytes,
        }

    def _granted(self) -> list[str]:
        try:
            return [str(Path(path).expanduser().resolve(strict=True)) for path in self.sandbox.readable]
        except FileNotFoundError as error:
            raise SandboxError(
                f"The sandbox cannot make {error.filename} readable: it is not there."
            ) from None

    def _run(self, job: Job) -> ProcessResult:
        if self.contained:
            job = container.contained(job, self.sandbox, self._granted())
        elif self._uses_macos:
            job = macos.sandboxed(job)
        ending = self._open().run(job)
        if self.contained and ending["exit_code"] == container.ENGINE_FAILED:
            raise SandboxError(f"The container did not start: {ending['output'].strip()}")
        if self._uses_macos and ending["exit_code"] and ending["output"].startswith("sandbox-exec: sandbox_"):
            raise SandboxError(f"The macOS sandbox did not start: {ending['output'].strip()}")
        timed_out = ending["exceeded"] == "timeout"
        return ProcessResult(
            ending["exit_code"], ending["output"], timed_out, self._why_stopped(ending, job["timeout"])
        )

    def _why_stopped(self, ending: Ending, timeout: float) -> str | None:
        if ending["exceeded"] == "timeout":
            return f"Timed out after {timeout:g} s."
        if limit := ending["exceeded"]:
            return f"Stopped: it {_LIMITS[limit].format(getattr(self.sandbox, limit))}."
        if ending["exit_code"] < 0:
            return f"Crashed: {signal.strsignal(-ending['exit_code'])}."
        return None


async def in_session(work: Callable[[Session], Result], sandbox: Sandbox, calls: "Calls") -> Result:
    """Do blocking work in a new session. If the wait is cancelled, its processes are gone before it ends."""
    session = Session(sandbox)

    def work_and_close() -> Result:
        with session:
            return work(session)

    try:
        return await calls.run(work_and_close)
    finally:
        session.stop()
        while session.active:
            await calls.sleep(0.005)
