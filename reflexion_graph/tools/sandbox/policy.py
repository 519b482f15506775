"""What confined code may do."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

Confinement = Literal["auto", "macos", "container", "unconfined"]

OTHER_WAYS = (
    "Use a container, or accept the risk of running untrusted code with --unconfined, "
    'which is Sandbox(confinement="unconfined") in Python.'
)


class SandboxError(RuntimeError):
    """The code could not be run, because confinement or a toolchain is missing. It is not a wrong answer."""


def check_timeout(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise ValueError(f"`timeout` must be a number of seconds above 0, not {seconds!r}.")


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The limits of one test or command, and how they are enforced."""

    confinement: Confinement = "auto"
    """`auto` takes the system's own sandbox, on Linux or macOS. `unconfined` accepts the risk of none."""
    memory_mb: int = 2048
    processes: int = 256
    """Processes and threads together."""
    disk_mb: int = 1024
    """How much the scratch folder may grow."""
    files: int = 20_000
    """How many files and folders the scratch folder may gain."""
    output_bytes: int = 65_536
    """How much of the output is kept, from its two ends."""
    readable: Sequence[str | os.PathLike[str]] = ()
    """Files and folders that the code may read, beside the system's programs and the installed packages."""
    network: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Environment variables to set. None of the caller's are passed on."""
    image: str | None = None
    """The image for `confinement="container"`. It must hold `sh` and the language's toolchain."""

    def __post_init__(self) -> None:
        if self.confinement not in get_args(Confinement):
            choices = ", ".join(get_args(Confinement))
            raise ValueError(f"`confinement` must be one of {choices}, not {self.confinement!r}.")
        if (self.confinement == "container") != bool(self.image):
            raise ValueError('Give `confinement="container"` and an `image`, such as python:3.13, together.')
        for limit in "memory_mb", "processes", "disk_mb", "files", "output_bytes":
            if not isinstance(value := getattr(self, limit), int) or value < 1:
                raise ValueError(f"`{limit}` must be a whole number above 0, not {value!r}.")
        if wrong := [name for name, text in self.env.items() if not isinstance(text, str)]:
            raise ValueError(f"The value of {wrong[0]} in `env` must be a string.")
        # A string would be read as a list of characters, and its "/" would make everything readable.
        given = [self.readable] if isinstance(self.readable, str | os.PathLike) else self.readable
        object.__setattr__(self, "readable", tuple(given))
