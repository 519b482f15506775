"""A seccomp filter for what Landlock leaves open: sockets, other processes, and files' metadata."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable
from functools import cache

from . import landlock
from .kernel import call
from .syscalls import ARCHITECTURES, NEWEST_KNOWN, numbers

_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_SET_FILTER, _NEW_LISTENER = 1, 8

_CLONE_NEWUSER, _SET_DUMPABLE, _SET_OWNER, _SET_OWNER_EX = 0x10000000, 4, 8, 15
# TCGETS, TCGETS2, TIOCGPGRP, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
_HARMLESS_IOCTLS = (0x5401, 0x802C542A, 0x540F, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)

SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
METADATA = ("chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat")


def _step(operation: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, if_true, if_false, value)


def _fail(code: int) -> bytes:
    return _step(_RETURN, 0x00050000 | code)


_ALLOW, _ASK_SUPERVISOR = _step(_RETURN, 0x7FFF0000), _step(_RETURN, 0x7FC00000)
_REFUSE, _PRETEND, _ABSENT = _fail(errno.EPERM), _fail(0), _fail(errno.ENOSYS)


def _when(argument: int, values: Iterable[int], then: bytes, mask: int = 0xFFFFFFFF) -> bytes:
    """Do `then` if the argument is one of the values, and otherwise go on to the next step."""
    load = _step(_LOAD, _ARGUMENTS + 8 * argument) + _step(_AND, mask)
    return load + b"".join(_step(_IF_EQUAL, value, 0, len(then) // 8) + then for value in values)


def _rules(abi: int, network: bool) -> dict[str, bytes]:
    families = [socket.AF_INET, socket.AF_INET6] if network else []
    if abi >= landlock.GUARDS_UNIX_SOCKETS:
        families.append(socket.AF_UNIX)
    groups = {
        # Calls that leave state after the run, inspect other processes, or are often used in exploits.
        "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink "
        "add_key request_key keyctl ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd "
        "migrate_pages move_pages unshare setns bpf perf_event_open userfaultfd syslog inotify_add_watch "
        "fanotify_init utime utimes futimesat": _REFUSE,
        # A filter cannot see these calls' arguments. Programs fall back on older calls.
        "clone3 openat2 io_uring_setup pidfd_send_signal": _ABSENT,
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr fallocate": _fail(errno.ENOTSUP),
        # Nothing leaves the process group, so one signal ends the whole run, however fast it forks.
        "setsid setpgid chown fchown lchown fchownat": _PRETEND,
        "prlimit64 sched_setaffinity sched_setscheduler sched_setparam sched_setattr": (
            _when(0, [0], _ALLOW) + _REFUSE
        ),
        "setpriority": _when(0, [os.PRIO_PROCESS], _when(1, [0], _ALLOW) + _REFUSE) + _REFUSE,
        "ioprio_set": _REFUSE,
        "socket": _when(0, families, _ALLOW) + _REFUSE,
        # One end of a datagram pair could still send to any named socket.
        "socketpair": _when(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], _ALLOW, mask=0xF) + _REFUSE,
        "clone": _when(0, [0], _ALLOW, mask=_CLONE_NEWUSER) + _REFUSE,
        "prctl": _when(0, [_SET_DUMPABLE], _REFUSE) + _ALLOW,
        "ioctl": _when(1, _HARMLESS_IOCTLS, _ALLOW) + _fail(errno.ENOTTY),
        " ".join(METADATA): _ASK_SUPERVISOR,
    }
    if abi < landlock.GUARDS_SIGNALS:
        groups[" ".join(SIGNALS)] = _ASK_SUPERVISOR
        groups["fcntl"] = _when(1, [_SET_OWNER, _SET_OWNER_EX], _REFUSE) + _ALLOW
    if abi < landlock.GUARDS_TRUNCATE:
        groups["truncate"] = _REFUSE
        # Only an open for writing is checked as one, and O_TRUNC works without that.
        unchecked, mask = [os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE], os.O_TRUNC | os.O_ACCMODE
        groups["open"] = _when(1, unchecked, _REFUSE, mask) + _ALLOW
        groups["openat"] = _when(2, unchecked, _REFUSE, mask) + _ALLOW
    return {name: rule for names, rule in groups.items() for name in names.split()}


@cache
def program(abi: int, network: bool) -> ctypes.Array[ctypes.c_char]:
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, ARCHITECTURES[os.uname().machine], 1, 0),
        _ABSENT,
        _step(_LOAD, _NUMBER),
        _step(_IF_GREATER, NEWEST_KNOWN, 0, 1),
        _ABSENT,
    ]
    for name, rule in _rules(abi, network).items():
        if name in numbers():
            steps += [_step(_IF_EQUAL, numbers()[name], 0, len(rule) // 8), rule]
    code = b"".join([*steps, _ALLOW])
    return ctypes.create_string_buffer(code, len(code))


def enforce(abi: int, network: bool) -> int:
    """Filter this process and its descendants. Returns the descriptor that the supervisor listens on."""
    code = program(abi, network)
    described = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    return call("syscall", numbers()["seccomp"], _SET_FILTER, _NEW_LISTENER, described)
