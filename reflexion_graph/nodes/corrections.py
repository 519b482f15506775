"""With `corrections=True`, ask whether the user's message corrected the reply before it."""

from langchain_core.messages import messages_from_dict

from reflexion_graph.core.job import conversation
from reflexion_graph.core.state import State, Update
from reflexion_graph.core.usage import UnknownCostError, total
from reflexion_graph.nodes import Components, logger
from reflexion_graph.nodes.tool_calls import Acting
from reflexion_graph.runtime.calls import Calls


async def corrections(state: State, parts: Components, calls: Calls) -> Update:
    trial, attempt = state["trials"][-1], state["latest_work"]
    assert attempt is not None
    try:
        if parts.reflector(state) is None or parts.budget_is_spent():
            return {}
    except UnknownCostError as error:
        logger.warning("The user's message was not checked for a correction: %s", error)
        return {}
    asked = conversation(state["run_job"], state.get("messages", []))
    messages = asked + messages_from_dict(attempt["trajectory"])
    chat = Acting(state, messages, parts, attempt["instructions"]).chat
    with parts.metered("reflector", state) as meter:
        await chat.learn_from_correction(calls)
    return {"trials": [{**trial, "usage": total([trial["usage"], meter.usage])}]}
