"""The Linux calls that Python does not wrap."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x00020000
_CAPABILITIES_VERSION_3 = 0x20080522
_DETACH = 2

SHARED_MEMORY = "/dev/shm"
_TMPFS = (b"tmpfs", SHARED_MEMORY.encode(), b"tmpfs", 0, b"size=256m,nr_inodes=4096,mode=700")


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    """Call a function of the C library, and raise its `errno` if it fails."""
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc(), function)(*widened)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans() -> None:
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    """Drop every capability permanently, so that root is an ordinary user here."""
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", _CAPABILITIES_VERSION_3.to_bytes(4, sys.byteorder) + bytes(4), bytes(24))


def fork(work: Callable[[], object], *, quiet: bool = False) -> int:
    """Do `work` in a new process, and return its id. Its status is 0 only if `work` returns."""
    if child := os.fork():
        return child
    try:
        work()
        os._exit(0)
    except Exception as error:
        if not (quiet or isinstance(error, ConnectionError)):  # A closed socket only says to stop.
            os.write(2, f"{type(error).__name__}: {error}\n".encode())
    finally:
        os._exit(1)


def kill_group(group: int) -> None:
    # macOS says PermissionError of a group that holds only ended processes.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def own_shared_memory() -> bool:
    """Mount a private /dev/shm, which `multiprocessing` needs for its locks, if the system allows it."""
    # Try it in a child first: some systems allow a user namespace but no mount, and it cannot be left.
    if allowed := os.waitpid(fork(_mount_shared_memory, quiet=True), 0)[1] == 0:
        _mount_shared_memory()
    return allowed


def _mount_shared_memory() -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", _NEW_USER_AND_MOUNT_NAMESPACES)
    settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    call("mount", *_TMPFS)


def renew_shared_memory() -> None:
    call("umount2", SHARED_MEMORY.encode(), _DETACH)
    call("mount", *_TMPFS)
