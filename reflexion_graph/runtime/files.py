"""Replacing a user's file safely."""

import os
import re
import shutil
from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4


def replace_file(path: Path, parts: Iterable[str]) -> None:
    """Write `parts` as UTF-8. The old file stays whole until the new one is on disk.

    Line endings are written as given, the file's mode is kept, and a symbolic link is followed.
    """
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding="utf-8", newline="") as stream:
            stream.writelines(parts)
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def with_line_endings(text: str, old: str) -> str:
    """`text`, where each line that is also in `old` ends as it did there, and any other as most did."""
    usual = "\r\n" if 2 * old.count("\r\n") > old.count("\n") else "\n"
    endings = defaultdict[str, deque[str]](deque)
    for line, ending in re.findall(r"(?m)^(.*?)(\r?\n)", old):
        endings[line].append(ending)
    *lines, last = re.split(r"\r?\n", text)
    return "".join(line + (endings[line].popleft() if endings[line] else usual) for line in lines) + last
