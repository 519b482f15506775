"""End the run with its best attempt."""

from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict

from reflexion_graph.core.job import conversation
from reflexion_graph.core.marks import MARK, mark_for
from reflexion_graph.core.result import result_of, success_of
from reflexion_graph.core.server_tools import server_paired
from reflexion_graph.core.state import RunState, State, Update
from reflexion_graph.events import EndEvent
from reflexion_graph.nodes import Components, announce
from reflexion_graph.runtime.calls import Calls


async def finish(state: State, parts: Components, calls: Calls) -> Update:
    [reply] = final_messages(state, with_steps=False)
    earlier = state.get("messages", [])
    # As a dict, so that a stream of messages does not echo the user's own task.
    asked = [
        {"role": "user", "content": m.content, "id": m.id}
        for m in conversation(state["run_job"], earlier)[len(earlier) :]
    ]
    actor_fields = state["best_work"]["actor_fields"] if state["best_work"] else {}
    cleared: Update = {"latest_work": None, "best_work": None, "kept_steps": []}
    return {**actor_fields, **cleared, **conclude(state), "messages": [*asked, reply]}


def conclude(run: RunState) -> dict[str, Any]:
    """The run's output."""
    result = result_of(run)
    ending = {key: result[key] for key in ("success", "stop_reason", "best_trial")}
    announce(cast("EndEvent", {"type": "end", **ending}))
    return result


def final_messages(run: RunState, *, with_steps: bool) -> list[BaseMessage]:
    """They end in the run's one reply, which is empty if it made no attempt."""
    best = run["best_work"]
    steps = []
    if best and with_steps:
        # After a revision every call stands, whichever reply was the best.
        steps = messages_from_dict(run["kept_steps"] or best["trajectory"][: best["steps"]])
    [reply] = messages_from_dict([best["reply"]]) if best else [AIMessage("")]
    # A stream skips an id that it has seen. That is right only if the attempt was streamed as the reply.
    if run["stop_reason"] != "unjudged" or not reply.id:
        reply.id = str(uuid4())
    ending = {"success": success_of(run), "stop_reason": run["stop_reason"]}
    reply.response_metadata = {MARK: mark_for(run["run_job"]), **reply.response_metadata, **ending}
    return server_paired([*steps, reply])
