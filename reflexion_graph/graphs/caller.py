"""Who a run is for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from reflexion_graph.core.identity import user_id
from reflexion_graph.core.job import Caller
from reflexion_graph.core.settings import Settings
from reflexion_graph.runtime.langgraph_internals import callers_config


def caller(settings: Settings, config: RunnableConfig, agent_state: Mapping[str, Any]) -> Caller:
    """The user is the setting, or else the server's authenticated identity, or else `user_id`."""
    runtime, configurable = get_runtime(), config.get("configurable", {})
    signed_in = runtime.server_info and runtime.server_info.user
    user = settings["user"] or (signed_in.identity if signed_in else None) or configurable.get("user_id")
    thread = configurable.get("thread_id")
    theirs = {
        key: value for key, value in callers_config(config).items() if not str(key).startswith("reflexion")
    }
    traits = {"config": theirs or None, "context": runtime.context, "state": dict(agent_state) or None}
    return Caller(
        user=user_id(user),
        thread=None if thread is None else str(thread),
        traits={name: value for name, value in traits.items() if value is not None},
    )
