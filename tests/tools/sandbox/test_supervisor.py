"""The supervisor and its forker serve many runs, which must learn nothing of each other, nor outlive them."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from reflexion_graph.runtime.calls import AWAITED
from reflexion_graph.tools.sandbox import Sandbox, SandboxError, supervisors
from reflexion_graph.tools.sandbox.commands import run_command


def memory_of(process):
    with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
        for region in Path(f"/proc/{process}/maps").read_text().splitlines():
            addresses, rights, *_ = region.split()
            start, end = (int(address, 16) for address in addresses.split("-"))
            if rights.startswith("rw"):
                memory.seek(start)
                yield memory.read(end - start)


def test_a_run_leaves_no_secret_in_the_memory_that_later_runs_inherit(result):
    secret = secrets.token_hex()
    ran = result("import os", "print(os.environ['KEY']); assert False", sandbox=Sandbox(env={"KEY": secret}))
    assert secret in ran.output
    supervisor = supervisors._idle[True][-1]
    [forker] = psutil.Process(supervisor._process.pid).children()
    memory = b"".join(memory_of(forker.pid))
    assert str(supervisor.scratch).encode() in memory
    assert secret.encode() not in memory


@pytest.mark.parametrize("confinement", ["auto", "unconfined"])
@pytest.mark.parametrize("ending", ["kill", "terminate"])
@pytest.mark.parametrize("which", [[0], [1], [1, 0]], ids=["forker", "supervisor", "both"])
async def test_a_run_ends_with_its_supervisor(confinement, ending, which, scratch, eventually, alive):
    # It first prints more than a pipe holds, so the supervisor is watching by the time that it is ended.
    command = "head -c 2000000 /dev/zero; sleep 600 & echo $$ $! > new; mv new ids; wait"
    sandbox = Sandbox(confinement=confinement)
    running = asyncio.create_task(run_command(command, scratch, timeout=600, sandbox=sandbox, calls=AWAITED))
    await asyncio.to_thread(eventually, (scratch / "ids").exists)
    shell, child = map(int, (scratch / "ids").read_text().split())
    ancestors = psutil.Process(shell).parents()
    assert ancestors[2] == psutil.Process()
    for place in which:
        with suppress(psutil.NoSuchProcess):
            getattr(ancestors[place], ending)()
    with pytest.raises(SandboxError, match="stopped"):
        await running
    eventually(lambda: not alive(shell) and not alive(child))


def test_code_is_not_run_if_confining_it_fails(command, scratch):
    (scratch / "loop").symlink_to("loop")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reflexion_graph.tools.sandbox.access.granted", lambda _: [str(scratch / "loop")])
        with pytest.raises(SandboxError, match=r"symbolic links.*--unconfined"):
            command("touch ran")
    assert not (scratch / "ran").exists()
    assert command("true").exit_code == 0


@pytest.mark.integration
def test_a_run_leaves_nothing_in_shared_memory(results):
    mess = "open('/dev/shm/left', 'w').close(); os.chmod('/dev/shm', 0o500)"
    clean = "assert not os.listdir('/dev/shm'); open('/dev/shm/new', 'w').close()"
    assert [each.output for each in results("import os", mess, clean)] == ["", ""]


def test_one_time_of_a_file_can_be_set_and_the_other_kept(command, scratch):
    assert command("touch -d @1000 a b && touch -m -d @2000 a && touch b").exit_code == 0
    status = (scratch / "a").stat()
    assert (status.st_atime, status.st_mtime) == (1000, 2000)
    assert (scratch / "b").stat().st_mtime > 2000
