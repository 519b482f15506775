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
ANY_NAMESPACE = "reflexion:any_namespace"


def caller(defaults: Settings, agent_state: Mapping[str, Any] | None) -> Caller:
    """With no `agent_state`, no lesson leaves the run."""
    config = get_config()
    settings = settings_for_run(defaults, config)
    thread = config.get("configurable", {}).get("thread_id")
    traits = None if agent_state is None else _traits(config, agent_state)
    user = user_of(settings["user"], config)
    _check_permissions(settings, defaults, config)
    return Caller(settings, user, None if thread is None else str(thread), traits)


def user_of(setting: str | None, config: RunnableConfig) -> str | None:
    """The setting, or else the server's authenticated identity, or else `user_id`."""
    server = get_runtime().server_info
    signed_in = server.user.identity if server and server.user else None
    for user in (setting, signed_in, config.get("configurable", {}).get("user_id")):
        if user not in (None, ""):  # A server with no authentication gives "".
            return user_id(user)
    return None


def _check_permissions(settings: Settings, defaults: Settings, config: RunnableConfig) -> None:
    """A client writes its run's config, and could otherwise read and write any user's or tenant's rules."""
    server = get_runtime().server_info
    client = server.user if server else None
    if client is None or not str(client.identity):
        return
    configurable = config["configurable"]
    # Studio and a LangSmith key belong to the deployment's developers. A queued run has the user as JSON.
    is_developer = getattr(client, "kind", type(client).__name__) == "StudioUser"
    if is_developer or isinstance(configurable.get("reflexion"), Inherited):
        return
    granted = configurable.get("langgraph_auth_permissions") or ()
    needed = [] if settings["user"] in (None, defaults["user"], str(client.identity)) else [ANY_USER]
    if (names := settings["namespace"]) and ANY_NAMESPACE not in granted:
        needed += [f"reflexion:namespace:{name}" for name in ([names] if isinstance(names, str) else names)]
    if missing := [permission for permission in needed if permission not in granted]:
        # Not a `PermissionError`, whose message the server would hide.
        raise ValueError(
            f"{client.identity!r} is signed in, and may not run with this user or namespace. To allow it, "
            f"have the server's `authenticate` grant {' and '.join(map(repr, missing))}."
        )


def _traits(config: RunnableConfig, agent_state: Mapping[str, Any]) -> dict[str, Any]:
    """Whichever are set of the config, the context and the agent's state."""
    theirs = {
        key: value for key, value in callers_config(config).items() if not str(key).startswith("reflexion")
    }
    known = {"config": theirs or None, "context": get_runtime().context, "state": dict(agent_state) or None}
    return {name: value for name, value in known.items() if value is not None}
