"""What a text environment is, and the record of one play of it."""

from collections.abc import Mapping
from typing import Any, Protocol, SupportsFloat

from typing_extensions import TypedDict

EPISODE = "reflexion_episode"
"""The key under which the metadata of a trajectory's last message holds its `Episode`."""


class Environment(Protocol):
    """Takes actions as text. These are Gymnasium's signatures, so its environments work unchanged.

    A step wins if its `info` says so under `won` or `is_success`. Where `info` has neither, it wins if it
    terminates the episode with a reward above 0. An environment that has `close` is closed after its trial.
    """

    def reset(self, *, seed: int | None = None) -> tuple[Any, Mapping[str, Any]]:
        """Start again, and return (observation, info)."""

    def step(self, action: str, /) -> tuple[Any, SupportsFloat, bool, bool, Mapping[str, Any]]:
        """Act, and return (observation, reward, terminated, truncated, info)."""


class Episode(TypedDict):
    """One play of an environment. It is stored in the trajectory, so concurrent runs share nothing."""

    actions: list[str]
    reward: float
    won: bool
    stuck: str | None
    """Why the actor was stopped, if the environment did not end the episode itself."""
