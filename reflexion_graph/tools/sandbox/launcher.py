"""Runs jobs with no supervisor: in a container, or unconfined on Windows, which cannot fork."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from reflexion_graph.tools.sandbox._inside.folders import remove
from reflexion_graph.tools.sandbox._inside.job import NOT_FOUND, Job, Output, ProcessResult, out_of_time
from reflexion_graph.tools.sandbox.access import inside
from reflexion_graph.tools.sandbox.policy import SandboxError

_GRACE = 5


class Launcher:
    stdin = subprocess.DEVNULL
    """If it is a pipe, a job is asked to end by closing it."""

    def __init__(self) -> None:
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="reflexion-"))
        self._stopped = threading.Event()

    def run(self, job: Job) -> ProcessResult:
        program, *arguments = job.argv or [sys.executable, *inside("harness")]
        # Windows would not look in the job's folder, nor for a batch file such as npm's.
        found = shutil.which(Path(job.folder, program)) or shutil.which(program) or program
        # cmd.exe does not read the quoting that Popen gives a list.
        shell = job.argv[:2] == ["cmd", "/c"]
        try:
            process = subprocess.Popen(
                job.argv[2] if shell else [found, *arguments],
                shell=shell,
                cwd=job.folder,
                env=job.env,
                stdin=self.stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
            )
        except OSError as error:
            return ProcessResult(NOT_FOUND, f"{program}: {error.strerror}\n")
        output = Output(job.output_bytes)
        reader = threading.Thread(target=_drain, args=(process.stdout, output), daemon=True)
        reader.start()
        deadline = time.monotonic() + job.timeout
        try:
            while (running := process.poll() is None) and time.monotonic() < deadline:
                if self._stopped.wait(0.01):
                    raise SandboxError("The run was stopped.")
        finally:
            _end(process)
        reader.join(_GRACE)
        limit = out_of_time(job) if running else None
        return ProcessResult(process.returncode, output.text(), timed_out=running, limit=limit)

    def stop(self) -> None:
        self._stopped.set()

    def release(self) -> None:
        remove(self.scratch)


def _drain(stream: IO[bytes], output: Output) -> None:
    with stream:
        while chunk := stream.read(1 << 16):
            output.add(chunk)


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE)
    if sys.platform == "win32" and process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    process.kill()
    process.wait()
