"""A session: the scratch folders and confined processes of one caller, which can all be stopped at once."""

import os
import platform
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from reflexion_graph.tools.sandbox import access, macos
from reflexion_graph.tools.sandbox._inside import landlock
from reflexion_graph.tools.sandbox._inside.folders import remove
from reflexion_graph.tools.sandbox._inside.job import Job, ProcessResult
from reflexion_graph.tools.sandbox._inside.syscalls import ARCHITECTURES
from reflexion_graph.tools.sandbox.container import Container
from reflexion_graph.tools.sandbox.launcher import Launcher
from reflexion_graph.tools.sandbox.policy import OTHER_WAYS, Sandbox, SandboxError, check_timeout
from reflexion_graph.tools.sandbox.supervisors import Supervisor

if TYPE_CHECKING:  # So that `reflexion grade` does not wait for LangChain.
    from reflexion_graph.runtime.calls import Calls

Result = TypeVar("Result")

HARNESS = ()
"""The argv that runs the Python harness."""


class Session:
    """Used by one thread, as a context manager. Any other thread may `stop` it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.contained = sandbox.confinement == "container"
        self.search_path = sandbox.env.get("PATH") or access.search_path()
        self.active = False
        is_default_here = sandbox.confinement == "auto" and sys.platform == "darwin"
        self._on_macos = sandbox.confinement == "macos" or is_default_here
        self._lock = threading.Lock()
        self._stopped = False
        self._runner: Supervisor | Launcher

    def __enter__(self) -> Self:
        self._landlock = self._check_confinement()
        with self._lock:
            if self._stopped:
                raise SandboxError("The run was stopped.")
            if self.contained:
                self._runner = Container(self.sandbox)
            elif sys.platform == "win32":
                self._runner = Launcher()
            else:
                self._runner = Supervisor.take(confines=self._landlock > 0)
            self.active = True
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.active = False
            self._runner.release()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self.active:
                self._runner.stop()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty scratch folder, removed afterwards even if this process is killed."""
        folder = Path(tempfile.mkdtemp(dir=self._runner.scratch))
        try:
            yield folder
        finally:
            remove(folder)

    def run(
        self,
        argv: Sequence[str],
        folder: Path,
        timeout: float,
        *,
        home: Path | None = None,
        caches: Mapping[str, str] = {},
        programs: Sequence[str] = (),
    ) -> ProcessResult:
        """Run a program that may start `programs`, and write to `folder`, `home` and `caches`.

        `caches` maps environment variables to folders.
        """
        check_timeout(timeout)
        sandbox = self.sandbox
        home = home or folder
        env = access.toolchain_environment(sandbox.network) if argv else access.python_environment()
        homes = ("HOME", "TMPDIR", "TEMP", "USERPROFILE") if os.name == "nt" else ("HOME", "TMPDIR")
        env |= dict.fromkeys(homes, str(home))
        # Numerical libraries would start a thread, with its buffers, for every core.
        env |= {"PATH": self.search_path, "OMP_NUM_THREADS": "1", **sandbox.env, **caches}
        job = Job(
            argv=list(argv),
            folder=str(folder),
            env=env,
            timeout=timeout,
            readable=access.readable(sandbox, [*argv[:1], *programs], self.search_path),
            writable=list({str(folder), str(home), *caches.values()}),
            landlock=self._landlock,
            network=sandbox.network,
            memory_mb=sandbox.memory_mb,
            disk_mb=sandbox.disk_mb,
            processes=sandbox.processes,
            files=sandbox.files,
            output_bytes=sandbox.output_bytes,
        )
        result = self._runner.run(macos.sandboxed(job) if self._on_macos else job)
        if self._on_macos and result.exit_code and result.printed.startswith("sandbox-exec: sandbox_"):
            raise SandboxError(f"The macOS sandbox did not start: {result.printed.strip()}")
        return result

    def _check_confinement(self) -> int:
        """The version of Landlock to confine with, or 0 where something else was chosen."""
        if self.sandbox.confinement in ("container", "unconfined"):
            return 0
        if self._on_macos:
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
