"""Turning the bytes of a user's file into text."""

import gzip
import lzma
import math
import os
import zlib
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

Source = str | os.PathLike[str] | IO[bytes] | IO[str]
"""A path, or an open file."""

_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
"""In order of preference. The library's own ranking takes some short UTF-8 files for Windows-1252."""
_GARBLED = 0.6
"""Any bytes are Windows-1252. From this `chaos` up, they are more likely another alphabet."""


def decoded(data: bytes, name: str) -> str:
    """The text of a file as editors, Excel and PowerShell save it. `name` is for the error."""
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in str(match) or (match.encoding == "cp1252" and match.chaos >= _GARBLED):
        raise ValueError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text.")
    return str(match)


def file_name(source: Source) -> str:
    """What to call a file in a message."""
    return (
        os.fspath(source) if isinstance(source, str | os.PathLike) else str(getattr(source, "name", "input"))
    )


def read_text(source: Source, limit: int) -> str:
    """The text of a file of at most `limit` bytes. A path may name a file packed with gzip or xz."""
    name = file_name(source)
    try:
        content = _content(source, limit + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > limit:
        raise ValueError(f"{name} is larger than the limit of {limit / 1e6:g} MB. Split it.")
    return content.removeprefix("\ufeff") if isinstance(content, str) else decoded(content, name)


def _content(source: Source, size: int) -> bytes | str:
    if not isinstance(source, str | os.PathLike):
        return source.read(size)
    with Path(source).open("rb") as file:
        match file.peek(2)[:2]:
            case b"\x1f\x8b":
                return gzip.GzipFile(fileobj=file).read(size)
            case b"\xfd7":
                return lzma.LZMAFile(file).read(size)
        return file.read(size)
