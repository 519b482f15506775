"""The supervisor's answers to the system calls that a filter cannot judge alone. See seccomp_unotify(2)."""

import ctypes
import errno
import os
import struct
from collections.abc import Sequence
from contextlib import suppress

from .kernel import call
from .seccomp import SIGNALS
from .syscalls import numbers

_RECEIVE, _SEND, _CARRY_ON = 0xC0502100, 0xC0182101, 1
_QUESTION = struct.Struct("QIIiIQ6Q")
_WORKING_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH = 4096
_TWO_TIMES = struct.calcsize("4q")


def answer(listener: int, group: int, writable: Sequence[str]) -> None:
    """Allow or refuse one system call from a process of `group`."""
    question = ctypes.create_string_buffer(_QUESTION.size)
    # The calling process may be interrupted or killed at any point, and then the reply fails.
    with suppress(FileNotFoundError, InterruptedError):
        call("ioctl", listener, _RECEIVE, question)
        identity, asker, _, number, _, _, *arguments = _QUESTION.unpack(question.raw)
        name = next(name for name, known in numbers().items() if known == number)
        error = flags = 0
        try:
            if name in SIGNALS:
                _check_signal(ctypes.c_int(arguments[0]).value, group)
                flags = _CARRY_ON
            else:
                _change_metadata(asker, name, arguments, writable)
        except OSError as refusal:
            error = refusal.errno or errno.EPERM
        except (OverflowError, ValueError):
            error = errno.EINVAL
        call("ioctl", listener, _SEND, struct.pack("QqiI", identity, 0, -error, flags))


def _check_signal(target: int, group: int) -> None:
    if target not in (0, -group) and (target < 0 or os.getpgid(target) != group):
        raise PermissionError


def _change_metadata(asker: int, name: str, arguments: list[int], writable: Sequence[str]) -> None:
    """Make the change here, since the calling process could swap the path after it was checked."""
    if name == "chmod":
        arguments = [_WORKING_FOLDER, *arguments]
    elif name == "fchmod":
        arguments = [arguments[0], 0, arguments[1]]
    start, address, change = arguments[:3]
    follow = name not in ("fchmodat2", "utimensat") or not arguments[3] & _NO_FOLLOW
    target = _open(asker, ctypes.c_int(start).value, address, follow)
    try:
        pinned = f"/proc/self/fd/{target}"
        if not f"{os.readlink(pinned)}/".startswith(tuple(f"{folder}/" for folder in writable)):
            raise PermissionError
        if name == "utimensat":
            times = _read(asker, change, _TWO_TIMES) if change else None
            call("utimensat", _WORKING_FOLDER, pinned.encode(), times, 0)
        else:
            os.chmod(pinned, change & 0o1777)
    finally:
        os.close(target)


def _open(asker: int, start: int, address: int, follow: bool) -> int:
    origin = f"/proc/{asker}/cwd" if start == _WORKING_FOLDER else f"/proc/{asker}/fd/{start}"
    path = os.fsdecode(_read(asker, address, _LONGEST_PATH).partition(b"\0")[0]) if address else ""
    if not path:
        return os.open(origin, os.O_PATH)
    if path.startswith("/proc/self/"):
        path = path.replace("self", str(asker), 1)
    return os.open(os.path.join(origin, path), os.O_PATH | (0 if follow else os.O_NOFOLLOW))


def _read(asker: int, address: int, size: int) -> bytes:
    with open(f"/proc/{asker}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address).ljust(size, b"\0")
