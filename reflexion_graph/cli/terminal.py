"""Putting text and errors on a terminal."""

import re

import click

# The last range holds tags and variation selectors, in which a model can read what a person cannot see.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e01ef]"
)


class CouldNotRun(click.ClickException):
    """One line on stderr, and status 2."""

    exit_code = 2


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
