"""The actor attempts the task."""

from collections.abc import Collection
from dataclasses import replace

from langchain_core.messages import messages_from_dict
from langchain_core.runnables.config import merge_configs
from langgraph.config import get_config

from reflexion_graph.actors.briefing import Briefing
from reflexion_graph.actors.chat import Actor
from reflexion_graph.actors.recording import ActorOutput, attempt_record, failure_in
from reflexion_graph.actors.repeats import RepeatGuard
from reflexion_graph.actors.running import run_actor
from reflexion_graph.actors.tool_agent import ToolAgent
from reflexion_graph.core.job import conversation
from reflexion_graph.core.state import AttemptRecord, RunState, State, Update, guards
from reflexion_graph.core.usage import Usage
from reflexion_graph.enforcement.gate import Gate
from reflexion_graph.models import Model
from reflexion_graph.nodes import Components, announce
from reflexion_graph.nodes.check import checked
from reflexion_graph.nodes.tool_calls import Acting, acting
from reflexion_graph.runtime.calls import Calls, Step


async def act(
    state: State,
    parts: Components,
    calls: Calls,
    *,
    first: Actor | ToolAgent,
    after_failure: Actor | ToolAgent,
    actor_outputs: Collection[str],
    reflector: Model,
) -> Update:
    job, last = state["run_job"], state["latest_work"]
    chosen = after_failure if state["trials"] else first
    is_ours = isinstance(chosen, ToolAgent | Step)
    actor = await chosen.open(calls) if isinstance(chosen, ToolAgent) else chosen

    asked = conversation(job, state.get("messages", []))
    kept = messages_from_dict(state["kept_steps"])
    messages = asked + kept
    briefing = Briefing(messages, state, parts.prompts, notes_apart=not is_ours, is_users_agent=not is_ours)
    fields = job["actor_fields"]
    if last and kept:  # The calls stand, and so does what they wrote to the actor's state.
        fields = fields | last["actor_fields"]
    gate = Gate(parts.enforcer(state, reflector), messages)
    with parts.metered("actor", state) as meter, acting(Acting(state, asked, parts, reflector)):
        if not isinstance(chosen, ToolAgent):  # That one guards each call itself.
            config = get_config()
            # Our own actors that name no tools work on a copy, where a repeat does no harm.
            if kept and (job["tools"] or not is_ours):
                repeats = RepeatGuard(kept, job["tools"])
                config["callbacks"] = merge_configs(config, {"callbacks": [repeats]})["callbacks"]
            if guards(job):
                gate.watch(config)
        output = await run_actor(actor, briefing, fields, meter, calls)

    # Our own actors hide only tools that work on a fresh copy.
    output = replace(output, instructions=meter.system_prompt, tools_run={} if is_ours else meter.tools_run)
    attempt = record(output, meter.usage, state, parts)
    attempt["actor_fields"] = {key: value for key, value in output.state.items() if key in actor_outputs}
    return await checked(attempt, meter.seconds, asked, state, parts, reflector, calls, gate.checks)


def record(output: ActorOutput, usage: Usage, run: RunState, parts: Components) -> AttemptRecord:
    """What the actor did, with the answer in the format that was asked for."""
    job, number = run["run_job"], len(run["trials"]) + 1
    response = None if failure_in(output) else output.state.get("structured_response")
    attempt = attempt_record(output, parts.responses.store(response, job["run_id"], number), usage, run)
    answer = attempt["answer"]
    if parts.code_reader and answer and response is None:
        attempt["answer"] = parts.code_reader.extract(answer, job["task"])
    else:
        attempt["answer"] = answer.strip()
    announce({"type": "attempt", "trial": number, "answer": attempt["answer"]})
    return attempt
