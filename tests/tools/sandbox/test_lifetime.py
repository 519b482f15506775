"""No process outlives its run, however the run ends."""

import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from reflexion_graph.runtime.calls import AWAITED
from reflexion_graph.tools.sandbox import supervisors
from reflexion_graph.tools.sandbox.commands import run_command
from reflexion_graph.tools.sandbox.testing import run_tests

DAEMON = "setsid sleep 600 & echo $! $$ > ids.new; mv ids.new ids"
CALLER = """
import sys
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.tools.sandbox.commands import run_command
run_blocking(run_command(sys.argv[1], sys.argv[2], timeout=600, calls=BLOCKING))
"""


@pytest.fixture
def started(scratch, eventually):
    return lambda: eventually(lambda: (scratch / "ids").exists() and (scratch / "ids").read_text().split())


def test_a_daemon_ends_with_the_command(command, started, alive):
    assert command(DAEMON).exit_code == 0
    assert not any(map(alive, started()))


def test_a_timeout_ends_every_process(command, started, alive):
    assert command(f"trap '' TERM; {DAEMON}; wait", timeout=1.5).timed_out
    assert not any(map(alive, started()))


async def test_cancelling_ends_every_process_before_the_wait_does(scratch, started, alive):
    running = asyncio.create_task(run_command(f"{DAEMON}; wait", scratch, timeout=600, calls=AWAITED))
    processes = await asyncio.to_thread(started)
    assert all(map(alive, processes))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not any(map(alive, processes))
    assert (await run_tests("", ["pass"], calls=AWAITED))[0].passed


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_caller_leaves_nothing(
    ending, scratch, tmp_path, started, alive, eventually
):
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", CALLER, f"{DAEMON}; wait", scratch],
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as caller:
        processes = started()
        assert all(map(alive, processes))
        assert list(temporary.iterdir())
        caller.send_signal(ending)
    eventually(lambda: not any(map(alive, processes)) and not list(temporary.iterdir()))


def test_a_run_ends_though_nothing_is_left_to_end_it(scratch, tmp_path, started, alive, eventually):
    arguments = [sys.executable, "-c", CALLER, f"trap '' HUP IO TERM; {DAEMON}; wait", scratch]
    with subprocess.Popen(arguments, env={**os.environ, "TMPDIR": str(tmp_path)}) as caller:
        processes = started()
        [supervisor] = psutil.Process(caller.pid).children()
        [forker] = supervisor.children()
        # All are stopped first, so that none can act on the death of another.
        for ending in signal.SIGSTOP, signal.SIGKILL:
            for process in forker, supervisor, caller:
                process.send_signal(ending)
    eventually(lambda: not any(map(alive, processes)))


def test_an_idle_supervisor_that_died_is_replaced(result):
    result("", "pass")
    supervisors._idle[True][-1]._process.kill()
    supervisors._idle[True][-1]._process.wait()
    assert result("", "pass").passed


def test_threads_get_their_own_results(result):
    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(lambda n: result(f"def f(): return {n}", "assert f() < 0").output, range(20))
    assert list(outputs) == [f"f() returned {n}" for n in range(20)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_caller_starts_supervisors_of_its_own(result):
    result("", "pass")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(bool(supervisors._idle[True]) or not result("", "pass").passed)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
    assert result("", "pass").passed
