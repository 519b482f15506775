"""Who a run is for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from reflexion_graph.core.identity import user_id
from reflexion_graph.core.job import Caller
from reflexion_graph.core.settings import Settings, settings_for_run
from reflexion_graph.runtime.langgraph_internals import callers_config


def caller(defaults: Settings, agent_state: Mapping[str, Any] | None) -> Caller:
    """With no `agent_state`, no lesson leaves the run."""
    config = get_config()
    settings = settings_for_run(defaults, config)
    thread = config.get("configurable", {}).get("thread_id")
    traits = None if agent_state is None else _traits(config, agent_state)
    user = user_of(settings["user"], config)
    return Caller(settings, user, None if thread is None else str(thread), traits)


def user_of(setting: str | None, config: RunnableConfig) -> str | None:
    """The setting, or else the server's authenticated identity, or else `user_id`."""
    server = get_runtime().server_info
    signed_in = server.user.identity if server and server.user else None
    for user in (setting, signed_in, config.get("configurable", {}).get("user_id")):
        if user not in (None, ""):  # A server with no authentication gives "".
            return user_id(user)
    return None


def _traits(config: RunnableConfig, agent_state: Mapping[str, Any]) -> dict[str, Any]:
    """Whichever are set of the config, the context and the agent's state."""
    theirs = {
        key: value for key, value in callers_config(config).items() if not str(key).startswith("reflexion")
    }
    known = {"config": theirs or None, "context": get_runtime().context, "state": dict(agent_state) or None}
    return {name: value for name, value in known.items() if value is not None}
