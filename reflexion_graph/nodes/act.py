"""The actor attempts the task."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage, messages_from_dict
from langchain_core.runnables.config import RunnableConfig, merge_configs
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.runtime import get_runtime
from langgraph.types import Command

from reflexion_graph.actors.briefing import Briefing
from reflexion_graph.actors.chat import Actor
from reflexion_graph.actors.failure import OVERFLOWED, failed_trial
from reflexion_graph.actors.recording import ActorOutput
from reflexion_graph.actors.repeats import RepeatGuard
from reflexion_graph.actors.thinking import with_prompt_hashes
from reflexion_graph.actors.tool_agent import ToolAgent
from reflexion_graph.actors.watcher import Watcher
from reflexion_graph.core.job import conversation
from reflexion_graph.core.result import keeping_result
from reflexion_graph.core.state import State, Update, guards
from reflexion_graph.enforcement.gate import Gate
from reflexion_graph.models import first_that_fits
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.check import end_attempt
from reflexion_graph.nodes.tool_calls import Acting, acting
from reflexion_graph.runtime.calls import Calls, Step


async def act(
    state: State,
    parts: Components,
    calls: Calls,
    *,
    first: Actor | ToolAgent,
    after_failure: Actor | ToolAgent,
    outputs: Collection[str],
) -> Update:
    """`outputs` are the fields of the actor's own state that the run gives back."""
    job = state["run_job"]
    chosen = after_failure if state["trials"] else first
    is_ours = isinstance(chosen, ToolAgent | Step)
    actor = await chosen.open(calls) if isinstance(chosen, ToolAgent) else chosen

    asked = conversation(job, state.get("messages", []))
    kept = messages_from_dict(state["kept_steps"])
    briefing = Briefing(
        asked + kept, state, parts.prompts, notes_apart=not is_ours, is_users_agent=not is_ours
    )
    fields = job["actor_fields"]
    if kept and state["latest_work"]:  # The calls stand, and so does what they wrote to the actor's state.
        fields = fields | state["latest_work"]["actor_fields"]

    async def attempt(prompt: list[BaseMessage]) -> ActorOutput:
        watcher = Watcher(prompt, job["settings"]["max_steps"], on_resumed=meter.count)
        try:
            await _run(actor, fields, prompt, watcher, calls)
            while watcher.is_paused():
                await _run(actor, fields, [*prompt, *watcher.trajectory], watcher, calls)
            if isinstance(actor, PregelProtocol) and not isinstance(actor, Pregel):
                meter.count(watcher.trajectory)
            output = ActorOutput(watcher.trajectory, response=watcher.state.get("structured_response"))
        except Exception as error:
            failure = failed_trial(error, watcher.trajectory)
            output = ActorOutput(failure.messages, failure.feedback)
        output.trajectory = with_prompt_hashes(prompt, job["tools"], output.trajectory)
        output.fields = {key: value for key, value in watcher.state.items() if key in outputs}
        return output

    gate = None
    with parts.metered("actor", state) as meter, acting(Acting(state, asked, parts)):
        if not isinstance(chosen, ToolAgent):  # That one guards each call itself.
            config = get_config()
            # Our own actors that name no tools work on a copy, where a repeat does no harm.
            if kept and (job["tools"] or not is_ours):
                repeats = RepeatGuard(kept, job["tools"])
                config["callbacks"] = merge_configs(config, {"callbacks": [repeats]})["callbacks"]
            if guards(job):
                gate = Gate(parts.enforcer(state), briefing.messages)
                gate.watch(config)
        try:
            output = await first_that_fits(attempt, briefing.prompts())
        except ContextOverflowError:
            output = ActorOutput([], OVERFLOWED)

    output.instructions = meter.system_prompt
    output.checks = gate.checks if gate else ()
    output.tools_run = {} if is_ours else meter.tools_run  # Ours hide only tools that work on a copy.
    output.usage = meter.usage
    output.seconds = meter.seconds
    with keeping_result(state, [output.usage]):
        return await end_attempt(output, asked, state, parts, calls)


async def _run(
    actor: Actor, fields: Mapping[str, Any], messages: list[BaseMessage], watcher: Watcher, calls: Calls
) -> None:
    # Copies, so that an actor that changes its input in place cannot reach the next trial.
    given = {**deepcopy(fields), "messages": [message.model_copy() for message in messages]}
    try:
        if isinstance(actor, Pregel):
            await calls.watch(actor, given, watcher.see, stream_mode="values", context=get_runtime().context)
        elif isinstance(actor, PregelProtocol):
            watcher.read(await _run_remotely(actor, given, calls))
        else:
            watcher.read(await calls.invoke(actor, given))
    except ParentCommand as handoff:
        # The agent meant the graph that it was put in, and knows nothing of this one in between.
        raise ParentCommand(replace(handoff.args[0], graph=Command.PARENT)) from None


async def _run_remotely(actor: Actor, given: Mapping[str, Any], calls: Calls) -> Any:
    """On no thread, since the caller's would carry one trial into the next."""
    labels = {key: value for key, value in get_config()["metadata"].items() if key.startswith("reflexion_")}
    state = await calls.invoke(actor, given, RunnableConfig(metadata=labels), context=get_runtime().context)
    if "__interrupt__" in state:
        raise RuntimeError("A remote actor cannot interrupt. Serve the loop itself, and call that remotely.")
    return state
