"""What the sandbox needs to know of a language."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Language:
    """How to build one program from some code and its tests.

    The program is started with a test's number, from 1, as its last argument, or with 0 to run none. It runs
    that test, and then prints `$passed` on a line of its own and exits with 0.
    """

    name: str
    aliases: tuple[str, ...] = ()
    """Other spellings, on the command line and on a code fence."""
    example: str
    """One test, to show a model the form."""
    files: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The program's source files by name, as templates with `$code`, `$tests` and `$passed`."""
    case: str = ""
    """The template of one test, with `$number` and `$test`. Together they make `$tests`."""
    compile: tuple[str, ...] = ()
    run: tuple[str, ...] = ()
    """Empty only for Python, which has a harness of its own."""
    prepare_code: Callable[[str], Mapping[str, str]] = lambda code: {"code": code}
    """Gives `$code`, and any other fields of the templates, from the code as it was written."""
    prepare_test: Callable[[str], str] = str
    noise: re.Pattern[str] | None = None
    """What to drop from the output."""
    cache_variable: str | None = None
    """The environment variable that names the compiler's cache. Only the compiler may use that folder."""

    def __post_init__(self) -> None:
        if self.name != "python" and not (self.run and self.files and self.case):
            raise ValueError(f"The language {self.name} needs `files`, `case` and `run`.")
