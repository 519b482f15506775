"""The patterns that rules forbid."""

import json
from collections.abc import Iterator

import regex

_MAX_LENGTH = 1_000
_MAX_REPEATS = 10_000
_SECONDS = 1.0


def checked_pattern(pattern: str) -> str:
    """`pattern`, or a `ValueError` that says why it cannot be used."""
    if not isinstance(pattern, str) or len(pattern) > _MAX_LENGTH:
        raise ValueError(f"A pattern is text of at most {_MAX_LENGTH:,} characters.")
    # Compiling unrolls counted repeats, nested ones too, and has no time limit.
    repeats = 1
    for count in regex.findall(r"(?<!\\[pPNxuU])\{(\d+)", pattern):
        repeats *= max(int(count), 1)
    if repeats > _MAX_REPEATS:
        raise ValueError(f"The pattern {pattern!r} repeats too often. Use + or * in place of a count.")
    try:
        matches_nothing = regex.search(pattern, "", timeout=_SECONDS)
    except (regex.error, TimeoutError, RecursionError) as error:
        raise ValueError(f"The pattern {pattern!r} is not a usable regular expression: {error}.") from None
    if matches_nothing:
        raise ValueError(f"The pattern {pattern!r} matches empty text, so it would forbid too much.")
    return pattern


def first_match(pattern: str, text: str) -> str | None:
    """The first part of `text` that matches. Raises `TimeoutError` if the search takes over a second."""
    found = regex.search(pattern, text, timeout=_SECONDS)
    return found[0] if found else None


def texts_in(value: object) -> Iterator[str]:
    """What a pattern is tried on in an argument: its JSON, each string, and a list as a command line."""
    yield value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield " ".join(value)
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
