"""Running any actor for one trial, and collecting what it did."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.runtime import get_runtime
from langgraph.types import Command

from reflexion_graph.actors.briefing import Briefing
from reflexion_graph.actors.chat import Actor
from reflexion_graph.actors.failure import OVERFLOWED, as_trial_failure
from reflexion_graph.actors.recording import ActorOutput
from reflexion_graph.actors.thinking import with_prompt_hashes
from reflexion_graph.actors.watcher import Watcher
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.usage import Meter


async def run_actor(
    actor: Actor, briefing: Briefing, fields: Mapping[str, Any], meter: Meter, calls: Calls
) -> ActorOutput:
    """Run `actor` until it replies. `fields` are those of its own state. A failed trial is not raised."""
    job = briefing.run["run_job"]

    async def run_on(prompt: list[BaseMessage]) -> ActorOutput:
        watcher = Watcher(prompt, job["settings"]["max_steps"], on_resumed=partial(_count, meter))
        try:
            await _run(actor, fields, prompt, watcher, calls)
            while watcher.is_paused():
                await _run(actor, fields, [*prompt, *watcher.trajectory], watcher, calls)
        except ParentCommand as handoff:
            # The agent meant the graph that it was put in, and knows nothing of this one in between.
            raise ParentCommand(replace(handoff.args[0], graph=Command.PARENT)) from None
        except Exception as error:
            if (failure := as_trial_failure(error, watcher.trajectory)) is None:
                raise
            # A shorter prompt is tried only before the first step, since it would repeat the steps.
            if failure.feedback == OVERFLOWED and not failure.messages:
                raise ContextOverflowError(str(error)) from error
            trajectory = with_prompt_hashes(prompt, job["tools"], failure.messages)
            return ActorOutput(trajectory, watcher.state, failure.feedback)
        if isinstance(actor, PregelProtocol) and not isinstance(actor, Pregel):
            _count(meter, watcher.trajectory)
        return ActorOutput(with_prompt_hashes(prompt, job["tools"], watcher.trajectory), watcher.state)

    try:
        return await briefing.send(run_on)
    except ContextOverflowError:
        return ActorOutput([], failure=OVERFLOWED)


def _count(meter: Meter, messages: Sequence[BaseMessage]) -> None:
    """For messages that were paid for where the meter could not see: on a server, or before a pause."""
    for message in messages:
        meter.count(message)


async def _run(
    actor: Actor, fields: Mapping[str, Any], messages: Sequence[BaseMessage], watcher: Watcher, calls: Calls
) -> None:
    # Copies, so that an actor that changes its input in place cannot reach the next trial.
    given = {**deepcopy(fields), "messages": [message.model_copy() for message in messages]}
    if isinstance(actor, Pregel):
        await calls.watch(actor, given, watcher.see, stream_mode="values", context=get_runtime().context)
    elif isinstance(actor, PregelProtocol):
        watcher.read(await _run_remotely(actor, given, calls))
    else:
        watcher.read(await calls.invoke(actor, given))


async def _run_remotely(actor: Actor, given: Mapping[str, Any], calls: Calls) -> Any:
    """On no thread, since the caller's would carry one trial into the next."""
    config: RunnableConfig = {
        "metadata": {k: v for k, v in get_config()["metadata"].items() if k.startswith("reflexion_")}
    }
    state = await calls.invoke(actor, given, config, context=get_runtime().context)
    if "__interrupt__" in state:
        raise RuntimeError("A remote actor cannot interrupt. Serve the loop itself, and call that remotely.")
    return state
