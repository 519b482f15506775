"""The middleware as nodes of the agent, so that a trial can pause, and a rejected reply can be taken back."""

from typing import Any, cast

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict
from langgraph.config import get_config
from langgraph.types import Command

from reflexion_graph.actors.watcher import halt_feedback
from reflexion_graph.core.long_runs import no_trials
from reflexion_graph.core.result import keeping_result
from reflexion_graph.core.state import Update
from reflexion_graph.core.trajectory import paired, without_reply
from reflexion_graph.graphs.middleware.loop import Loop
from reflexion_graph.graphs.middleware.state import ReflexionState, new_input, no_run, without_unjudged_reply
from reflexion_graph.graphs.middleware.steps import model_step
from reflexion_graph.graphs.middleware.trial import OpenTrial
from reflexion_graph.nodes import logger
from reflexion_graph.nodes.finish import final_messages
from reflexion_graph.nodes.remember import steps_to_keep
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, ModelResult, Request
from reflexion_graph.runtime.langgraph_internals import hide_from_message_stream


def before_agent(state: ReflexionState, loop: Loop) -> Update:
    trial = OpenTrial.read(state)
    was_judged = trial is not None and loop.parts.judges(trial.run["run_job"])
    return {**no_run(), **new_input(state), **(without_unjudged_reply(state) if was_judged else {})}


async def before_model(state: ReflexionState, loop: Loop, calls: Calls) -> Update | None:
    """Start the run at its first model call. Before a later one, end a trial that must not go on."""
    if (trial := OpenTrial.read(state)) is None:
        return await _start(state, loop, calls)
    if loop.parts.evaluator is None or not trial.steps:
        return None
    if any("failure" in record for record in trial.records):
        return {"jump_to": "end"}
    feedback = halt_feedback(
        trial.trajectory, len(trial.steps), trial.run["run_job"]["settings"]["max_steps"]
    )
    return {"jump_to": "end", "reflexion_steps": [{"failure": feedback}]} if feedback else None


async def call_model(request: Request, handler: Handler, loop: Loop, calls: Calls) -> ModelResult:
    state = cast("ReflexionState", request.state)
    if (trial := OpenTrial.read(state)) is None:
        return await handler(request)
    as_read = trial.run
    if trial.run["run_job"]["brief"] is None:
        with keeping_result(trial.run, trial.used()):
            trial.run = await loop.read_rules(trial.run, request, calls)
    if trial.awaits_model:
        loop.models.saw(trial.run["run_job"]["run_id"], request, handler, fell_back=False)
        await loop.follow_edges("reflect", trial, calls)

    best = trial.run["best_work"]
    if trial.run["stop_reason"] and best:
        # That was the last trial. `after_agent` puts this reply in its place.
        response = ModelResponse[Any](messages_from_dict([best["reply"]]))
        response.result[0].id = f"{trial.run['run_job']['run_id']}-best"
        hide_from_message_stream(response.result, get_config())
    else:
        response = await model_step(request, handler, trial, loop, calls)
    update = {"reflexion_steps": trial.steps[-1:]} if trial.run is as_read else trial.stored(state)
    return ExtendedModelResponse(response, Command(update=update))


async def after_agent(state: ReflexionState, loop: Loop, calls: Calls) -> Update | None:
    """Judge the trial and learn from it. Then send the agent back to its model, or let it end."""
    if (trial := OpenTrial.read(state)) is None:
        return None
    if trial.run["stop_reason"]:
        return _finish(trial, state, loop)
    if trial.awaits_model:  # Another middleware kept the agent from its model.
        await loop.follow_edges("reflect", trial, calls)
    elif _was_cut_short(trial):
        return _give_way(trial, state, loop)
    else:
        await loop.close(trial, state.get("structured_response"), calls)

    if not (trial.run["stop_reason"] or trial.awaits_model or _has_room_for_another(trial, state)):
        logger.warning(
            "The agent's recursion_limit leaves no room for another trial. Raise it in the config."
        )
        trial.run["stop_reason"] = "budget"
    if trial.run["stop_reason"]:
        return _finish(trial, state, loop)
    rewrite = trial.keeping_only(messages_from_dict(steps_to_keep(trial.run, loop.parts)))
    following = OpenTrial.begin(trial.run, state, rewrite)
    following.awaits_model = trial.awaits_model
    return {**following.stored(state), "messages": rewrite, "jump_to": "model"}


async def _start(state: ReflexionState, loop: Loop, calls: Calls) -> Update:
    with keeping_result(None):
        run = await loop.start(state.get("reflexion_input", {}), state, calls)
    update = {**OpenTrial.begin(run, state).stored(state), "reflexion_trials": no_trials(loop.parts.settings)}
    return {**update, "jump_to": "end"} if run["stop_reason"] else update


def _give_way(trial: OpenTrial, state: ReflexionState, loop: Loop) -> Update:
    """Another middleware ended the turn. Its notice is no attempt, so nothing is judged or learned."""
    run = trial.run
    if not run["trials"]:
        return no_run()
    if run["run_job"]["settings"]["retry"] != "restart":
        made = without_reply(trial.trajectory, structured=False)
        run["kept_steps"] = run["kept_steps"] + messages_to_dict(paired(made))
    run["stop_reason"] = "budget"
    return _finish(trial, state, loop)


def _finish(trial: OpenTrial, state: ReflexionState, loop: Loop) -> Update:
    update = {**no_run(), "reflexion": loop.finish(trial.run)}
    if not loop.parts.judges(trial.run["run_job"]) and trial.run["trials"]:
        return update  # The agent's own messages stand.
    structured = loop.structured_response(trial.run)
    if structured is not None or state.get("structured_response") is not None:
        update["structured_response"] = structured
    *steps, reply = final_messages(trial.run, with_steps=True)
    return {**update, "messages": [*trial.keeping_only(steps), *_changed(steps, trial), reply]}


def _changed(steps: list[BaseMessage], trial: OpenTrial) -> list[BaseMessage]:
    """The steps that have lost a call of a server's tool, whose result was in a rejected reply."""
    in_state = {message.id: message for message in trial.messages}
    return [
        step
        for step in steps
        if isinstance(step, AIMessage)
        and step.id in in_state
        and len(step.content) < len(in_state[step.id].content)
    ]


def _was_cut_short(trial: OpenTrial) -> bool:
    """Whether the turn ended on a message that the model did not give as its reply."""
    if not trial.steps:
        return True
    if trial.steps[-1].get("reply_ids") or "failure" in trial.steps[-1]:
        return False
    last = trial.trajectory[-1] if trial.trajectory else None
    return isinstance(last, AIMessage) and not last.tool_calls


def _has_room_for_another(trial: OpenTrial, state: ReflexionState) -> bool:
    """A pipe or a batch limits an agent to 25 nodes, and middleware has no way to raise that."""
    left = state["reflexion_nodes_left"]
    return left > trial.nodes_left - left + 1
