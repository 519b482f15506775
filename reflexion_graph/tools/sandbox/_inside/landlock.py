"""Landlock: which files a process may open. See the kernel's userspace-api/landlock page."""

import os
import stat
import struct
from collections.abc import Iterable

from .kernel import call, drop_privileges

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _DEVICE_IOCTL = 1 << 14, 1 << 15
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _DEVICE_IOCTL
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11

# The version of Landlock that added each feature.
MOVES_FILES, GUARDS_TRUNCATE, GUARDS_IOCTL, GUARDS_SIGNALS, GUARDS_UNIX_SOCKETS = 2, 3, 5, 6, 9


def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def enforce(abi: int, readable: Iterable[str], writable: Iterable[str]) -> None:
    """Drop all privileges, and allow this process and its descendants only these paths and all below."""
    # Each of these versions added one right to the thirteen of the first.
    added = sum(abi >= since for since in (MOVES_FILES, GUARDS_TRUNCATE, GUARDS_IOCTL, GUARDS_UNIX_SOCKETS))
    everything = (1 << 13 + added) - 1
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= GUARDS_SIGNALS else 0
    attributes = struct.pack("QQQ", everything, 0, scopes)
    rules = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path in readable:
        _allow(rules, path, _READ)
    for path in writable:
        _allow(rules, path, everything & ~_MAKE_DEVICES)
    drop_privileges()  # Only now, since root may have needed them to find the paths.
    call("syscall", _RESTRICT_SELF, rules, 0)


def _allow(rules: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _ON_FILES
    call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", rights, target), 0)
    os.close(target)
