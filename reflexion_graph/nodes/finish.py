"""End the run with its best attempt."""

from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict

from reflexion_graph.core.job import conversation
from reflexion_graph.core.marks import MARK, mark_for
from reflexion_graph.core.result import result_of
from reflexion_graph.core.server_tools import server_paired
from reflexion_graph.core.state import RunState, State, Update
from reflexion_graph.nodes import Components, announce
from reflexion_graph.runtime.calls import Calls


async def finish(state: State, parts: Components, calls: Calls) -> Update:
    result, [reply] = conclude(state, with_steps=False)
    earlier = state.get("messages", [])
    # As a dict, so that a stream of messages does not echo the user's own task.
    asked = [
        {"role": "user", "content": m.content, "id": m.id}
        for m in conversation(state["run_job"], earlier)[len(earlier) :]
    ]
    actor_fields = state["best_work"]["actor_fields"] if state["best_work"] else {}
    cleared: Update = {"latest_work": None, "best_work": None, "kept_steps": []}
    return {**actor_fields, **cleared, **result, "messages": [*asked, reply]}


def conclude(run: RunState, *, with_steps: bool) -> tuple[dict[str, Any], list[BaseMessage]]:
    """The run's output, and its messages. They end in its one reply, which is empty if it made no attempt."""
    result, best, stop_reason = result_of(run), run["best_work"], run["stop_reason"]
    assert stop_reason is not None
    success = result["success"]
    announce(
        {"type": "end", "success": success, "stop_reason": stop_reason, "best_trial": result["best_trial"]}
    )
    steps = []
    if best and with_steps:
        # After a revision every call stands, whichever reply was the best.
        steps = messages_from_dict(run["kept_steps"] or best["trajectory"][: best["steps"]])
    [reply] = messages_from_dict([best["reply"]]) if best else [AIMessage("")]
    # A stream skips an id that it has seen. That is right only if the attempt was streamed as the reply.
    if stop_reason != "unjudged" or not reply.id:
        reply.id = str(uuid4())
    ending = {"success": success, "stop_reason": stop_reason}
    reply.response_metadata = {MARK: mark_for(run["run_job"]), **reply.response_metadata, **ending}
    return result, server_paired([*steps, reply])
