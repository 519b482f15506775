"""The scope in which a node calls the actor, the evaluator, the reflector or the checker of rules."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackManager, Callbacks
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from reflexion_graph.core.result import keeping_result
from reflexion_graph.core.settings import Inherited
from reflexion_graph.core.state import RunState
from reflexion_graph.core.tool_use import is_read_only
from reflexion_graph.core.usage import Usage
from reflexion_graph.runtime.langgraph_internals import is_message_stream
from reflexion_graph.runtime.prices import Prices
from reflexion_graph.runtime.usage import Budget, Meter

Role = Literal["actor", "evaluator", "reflector", "checker"]

_NODES_PER_STEP = 10
"""A wrapped graph's recursion limit is this many times `max_steps`, since each middleware adds nodes."""


class RoleMeter(Meter):
    """What one role's model calls used, how long the role took, and what its model was told."""

    def __init__(self, role: Role, prices: Prices | None, budget: Budget | None) -> None:
        super().__init__(role, prices, budget)
        self.role = role
        self.system_prompts: list[str] = []
        """One for each call."""
        self.has_failed_calls = False
        self.tools_run: dict[str, bool] = {}
        """The tools that finished, by name, and whether each is known to be read-only."""
        self._running_tools: dict[UUID, tuple[str, bool]] = {}
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def system_prompt(self) -> str:
        return next(filter(None, self.system_prompts), "")

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        super().on_chat_model_start(*args, **kwargs)
        # Only here can the system prompt of a user's own agent be seen.
        _, [messages, *_] = args
        self.system_prompts.append("\n\n".join(m.text for m in messages if m.type == "system"))

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.has_failed_calls = True

    def on_tool_start(self, serialized: dict[str, Any], *args: Any, run_id: UUID, **kwargs: Any) -> None:
        self._running_tools[run_id] = serialized["name"], is_read_only(kwargs.get("metadata"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        name, read_only = self._running_tools.pop(run_id)
        self.tools_run[name] = read_only


@contextmanager
def in_role(
    meter: RoleMeter, run: RunState, unrecorded: Iterable[Usage] = (), *, is_quiet: bool
) -> Iterator[RoleMeter]:
    """Count and label every model call made inside and, if `is_quiet`, keep it out of the chat stream.

    An error gets the run's output so far, whose usage includes those calls and `unrecorded`.
    """
    job, config = run["run_job"], get_config()
    settings = job["settings"]
    inherited = {"namespace": settings["namespace"], "user": job["user"]}
    scoped: RunnableConfig = {
        **config,
        "callbacks": _metered(config.get("callbacks"), meter, is_quiet=is_quiet),
        "tags": [*config.get("tags", []), *([TAG_NOSTREAM] if is_quiet else [])],
        "metadata": {
            **config.get("metadata", {}),
            "reflexion_trial": len(run["trials"]) + (meter.role != "reflector"),
            "reflexion_role": meter.role,
            "reflexion_run_id": job["run_id"],
            "reflexion_task_id": job["task_id"],
        },
        # A loop inside this one keeps the run's namespace and user, and its own settings otherwise.
        "configurable": {
            **config.get("configurable", {}),
            "reflexion": Inherited({name: value for name, value in inherited.items() if value is not None}),
        },
        "recursion_limit": _NODES_PER_STEP * (settings["max_steps"] + 1),
    }
    # Set as the ambient config, it also reaches a model that a user's function calls with no config.
    token = var_child_runnable_config.set(scoped)
    try:
        with keeping_result(run, chain(unrecorded, meter.usages)):
            yield meter
    finally:
        var_child_runnable_config.reset(token)


def _metered(callbacks: Callbacks, meter: Meter, *, is_quiet: bool) -> Callbacks:
    if not isinstance(callbacks, BaseCallbackManager):
        return [*(callbacks or []), meter]
    manager = callbacks.copy()
    if is_quiet:
        # The tag hides a model's tokens, but the stream would still show what an agent's nodes return.
        for handler in filter(is_message_stream, callbacks.handlers):
            manager.remove_handler(handler)
    manager.add_handler(meter)
    return manager
