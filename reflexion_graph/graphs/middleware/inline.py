"""The middleware with no evaluator. It adds no node: a turn starts and ends in the model's calls."""

from itertools import takewhile
from typing import Any, cast

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain_core.messages import AIMessage
from langgraph.types import Command

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.core.result import keeping_result, result_of
from reflexion_graph.core.state import RunState, Update
from reflexion_graph.graphs.middleware.loop import Loop, as_task
from reflexion_graph.graphs.middleware.state import ReflexionState, new_input, no_run
from reflexion_graph.graphs.middleware.steps import model_step
from reflexion_graph.graphs.middleware.trial import OpenTrial
from reflexion_graph.nodes.finish import final_messages
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, ModelResult, Request, Response


async def call_model(request: Request, handler: Handler, loop: Loop, calls: Calls) -> ModelResult:
    state = cast("ReflexionState", request.state)
    update: Update = {}
    trial = OpenTrial.read(state)
    if trial is None or _is_over(trial):
        update = new_input(state)
        given = update.pop("reflexion_input")
        # As a task, so that a turn that is resumed keeps its namespace and user.
        run = await as_task("recall", lambda: _start(given, request, loop, calls), calls)
        trial = OpenTrial.begin(run, state)
    as_read = None if update else trial.run

    response = None
    while not trial.run["stop_reason"]:
        response = await model_step(request, handler, trial, loop, calls)
        if not trial.steps[-1]["reply_ids"]:
            update |= {"reflexion_steps": trial.steps[-1:]} if trial.run is as_read else trial.stored(state)
            if _ends_the_turn(request, response):
                update["reflexion"] = {
                    **result_of(trial.run, trial.used()),
                    "run_id": trial.run["run_job"]["run_id"],
                }
            return ExtendedModelResponse(response, Command(update=update))
        trial.messages += response.result
        await loop.close(trial, response.structured_response, calls)
        if not trial.run["stop_reason"]:  # It broke a rule. The rejected reply never enters the state.
            trial = OpenTrial.begin(trial.run, state)

    update["reflexion"] = loop.finish(trial.run)
    if response is None or loop.parts.judges(trial.run["run_job"]):
        messages = final_messages(trial.run, with_steps=True)
        response = ModelResponse(messages[-1:], loop.structured_response(trial.run))
    if state.get("reflexion_progress"):
        update |= no_run()
    return ExtendedModelResponse(response, Command(update=update))


async def _start(given: dict[str, Any], request: Request, loop: Loop, calls: Calls) -> RunState:
    with keeping_result(None):
        run = await loop.start(given, cast("ReflexionState", request.state), calls)
        return run if run["stop_reason"] else await loop.read_rules(run, request, calls)


def _is_over(trial: OpenTrial) -> bool:
    """Whether the user has spoken again, after a turn that did not end in a reply of the model's."""
    since_last_call = takewhile(lambda message: message.type != "ai", reversed(trial.messages))
    return any(is_users_own(message) and message.id not in trial.known_ids for message in since_last_call)


def _ends_the_turn(request: Request, response: Response) -> bool:
    """Whether the model called only tools that return directly, after which no hook of ours runs."""
    direct = {tool.name for tool in request.tools if getattr(tool, "return_direct", False)}  # type: ignore[union-attr]
    calls = [call for each in response.result if isinstance(each, AIMessage) for call in each.tool_calls]
    return all(call["name"] in direct for call in calls)
