"""Checkpoints that grow with the number of trials, not with its square.

LangGraph's `DeltaChannel` stores each trial once. But it is in beta, and needs a checkpointer that keeps a
thread's history. So only a loop that allows many trials uses it. Either channel reads what the other wrote.
"""

from collections.abc import Sequence
from functools import reduce

from langgraph.channels import DeltaChannel
from langgraph.types import Overwrite

from reflexion_graph.core.attempt import Trial
from reflexion_graph.core.settings import Settings
from reflexion_graph.core.state import merge_trials

MANY_TRIALS = 20


def is_long(settings: Settings) -> bool:
    return settings["max_trials"] > MANY_TRIALS


def no_trials(settings: Settings) -> Overwrite | list[Trial]:
    """The write that starts a run. An `Overwrite` is stored whole, so no earlier run is ever replayed."""
    return Overwrite([]) if is_long(settings) else []


def _merge_all(trials: list[Trial], writes: Sequence[list[Trial]]) -> list[Trial]:
    return reduce(merge_trials, writes, trials)


STORED_ONCE = DeltaChannel[list[Trial]](_merge_all, snapshot_frequency=1_000)
