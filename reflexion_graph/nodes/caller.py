"""Who a run is for."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from reflexion_graph.core.identity import user_id
from reflexion_graph.core.job import Caller
from reflexion_graph.core.settings import Inherited, Settings, settings_for_run
from reflexion_graph.runtime.langgraph_internals import callers_config

ANY_USER = "reflexion:any_user"


def caller(defaults: Settings, agent_state: Mapping[str, Any] | None) -> Caller:
    """With no `agent_state`, no lesson leaves the run."""
    config = get_config()
    settings = settings_for_run(defaults, config)
    thread = config.get("configurable", {}).get("thread_id")
    traits = None if agent_state is None else _traits(config, agent_state)
    user = user_of(settings["user"], config)
    if settings["user"] != defaults["user"]:
        _check_may_choose(user, config)
    return Caller(settings, user, None if thread is None else str(thread), traits)


def user_of(setting: str | None, config: RunnableConfig) -> str | None:
    """The setting, or else the server's authenticated identity, or else `user_id`."""
    server = get_runtime().server_info
    signed_in = server.user.identity if server and server.user else None
    for user in (setting, signed_in, config.get("configurable", {}).get("user_id")):
        if user not in (None, ""):  # A server with no authentication gives "".
            return user_id(user)
    return None


def _check_may_choose(user: str | None, config: RunnableConfig) -> None:
    """A client writes its run's config, and could otherwise read and write anyone's own rules."""
    server = get_runtime().server_info
    client = server.user if server else None
    if client is None or str(client.identity) in ("", user):
        return
    configurable = config["configurable"]
    # Studio and a LangSmith key belong to the deployment's developers. A queued run has the user as JSON.
    is_developer = getattr(client, "kind", type(client).__name__) == "StudioUser"
    is_permitted = ANY_USER in (configurable.get("langgraph_auth_permissions") or ())
    if not (is_developer or is_permitted or isinstance(configurable["reflexion"], Inherited)):
        # Not a `PermissionError`, whose message the server would hide.
        raise ValueError(
            f"{client.identity!r} is signed in, and may not run as {user!r}. If this is your own backend, "
            f"have the server's `authenticate` give it the permission {ANY_USER!r}."
        )


def _traits(config: RunnableConfig, agent_state: Mapping[str, Any]) -> dict[str, Any]:
    """Whichever are set of the config, the context and the agent's state."""
    theirs = {
        key: value for key, value in callers_config(config).items() if not str(key).startswith("reflexion")
    }
    known = {"config": theirs or None, "context": get_runtime().context, "state": dict(agent_state) or None}
    return {name: value for name, value in known.items() if value is not None}
