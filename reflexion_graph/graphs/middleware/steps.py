"""The agent's model calls and tool calls within a trial: briefing them, counting them and ending them."""

from typing import cast
from uuid import uuid4

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)
from langgraph.config import get_config

from reflexion_graph.actors.briefing import Briefing
from reflexion_graph.actors.failure import OVERFLOWED, TrialFailed, failed_trial
from reflexion_graph.actors.thinking import with_prompt_hashes
from reflexion_graph.actors.tool_agent import in_format
from reflexion_graph.actors.watcher import out_of_steps
from reflexion_graph.core.marks import MARK, mark_for
from reflexion_graph.core.messages import message_in, sendable
from reflexion_graph.core.server_tools import is_paused
from reflexion_graph.core.state import Job, guards
from reflexion_graph.enforcement.gate import check_turn
from reflexion_graph.graphs.middleware.loop import Loop
from reflexion_graph.graphs.middleware.state import StepRecord
from reflexion_graph.graphs.middleware.trial import TOOL_RECORD, OpenTrial, stand_in
from reflexion_graph.models import first_that_fits
from reflexion_graph.models.inspection import prepared
from reflexion_graph.nodes import Components
from reflexion_graph.nodes.tool_calls import Acting, acting, call_tool
from reflexion_graph.prompts.rules import without_rules
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.hooks import Handler, Request, Response, ToolHandler, ToolResult
from reflexion_graph.runtime.langgraph_internals import hide_from_message_stream


async def model_step(
    request: Request, handler: Handler, trial: OpenTrial, loop: Loop, calls: Calls
) -> Response:
    """One model call with the run's briefing. Its record is added to `trial.steps`."""
    run, parts = trial.run, loop.parts
    job = run["run_job"]
    step = StepRecord()
    system = [request.system_message] if request.system_message else []
    briefing = Briefing([*system, *request.messages], run, parts.prompts, is_users_agent=not parts.teach)
    with parts.metered("actor", run, trial.used()) as meter:
        if run["trials"]:
            request = await loop.models.escalated(request, calls)
        if parts.evaluator is None:  # The agent's errors stay its own.
            response = await _ask(request, handler, next(briefing.prompts()), job)
        else:
            request = request.override(model=prepared(request.model))
            response = await _ask_or_fail(request, handler, briefing, trial, step)
        loop.models.saw(job["run_id"], request, handler, fell_back=meter.has_failed_calls)
        if guards(job):
            await check_turn(response.result, [*system, *request.messages], parts.enforcer(run), calls)

    if not trial.steps:
        step["instructions"] = without_rules(meter.system_prompt)
    step |= {"usage": meter.usage, "seconds": meter.seconds, "reply_ids": _reply_ids(response)}
    if step["reply_ids"] and parts.judges(job):
        hide_from_message_stream(response.result, get_config())
    _check_policy_was_sent(job, meter.system_prompts)
    trial.steps.append(step)
    return response


def _check_policy_was_sent(job: Job, system_prompts: list[str]) -> None:
    opening = job["brief"]["policy"].partition("\n")[0] if job["brief"] else ""
    if system_prompts and not any(opening in prompt for prompt in system_prompts):
        raise ValueError(
            "A middleware after ReflexionMiddleware replaced the system message, and with it the policy. "
            "List ReflexionMiddleware last."
        )


async def _ask(request: Request, handler: Handler, prompt: list[BaseMessage], job: Job) -> Response:
    """Ask, and send a paused turn back until it ends. Each message is marked with its rules."""
    system = cast("SystemMessage", sendable(prompt[0])) if request.system_message else None
    conversation = prompt[1:] if system else prompt
    replies: list[BaseMessage] = []
    for _ in range(job["settings"]["max_steps"]):
        messages = cast("list[AnyMessage]", list(map(sendable, conversation + replies)))
        response = await handler(request.override(system_message=system, messages=messages))
        replies += response.result
        if not (replies and is_paused(replies[-1])):
            break
    response.result = with_prompt_hashes(prompt, job["tools"], replies)
    for message in response.result:
        if isinstance(message, AIMessage):
            message.response_metadata = {**message.response_metadata, MARK: mark_for(job)}
    return response


async def _ask_or_fail(
    request: Request, handler: Handler, briefing: Briefing, trial: OpenTrial, step: StepRecord
) -> Response:
    """What fails only the trial goes in `step`."""
    so_far = trial.trajectory

    async def ask(prompt: list[BaseMessage]) -> Response | TrialFailed:
        try:
            response = await _ask(request, handler, prompt, trial.run["run_job"])
            if response.result and is_paused(response.result[-1]):
                raise TrialFailed(out_of_steps(len(response.result)))
            return in_format(request, response)
        except Exception as error:
            return failed_trial(error, so_far)

    try:
        outcome = await first_that_fits(ask, briefing.prompts())
    except ContextOverflowError:
        outcome = TrialFailed(OVERFLOWED)
    if not isinstance(outcome, TrialFailed):
        return outcome
    step["failure"] = outcome.feedback
    step["failed_messages"] = messages_to_dict(outcome.messages[len(so_far) :])
    return ModelResponse([stand_in()])


def _reply_ids(response: Response) -> list[str]:
    """Empty if the model called tools."""
    calls_tools = any(isinstance(message, AIMessage) and message.tool_calls for message in response.result)
    if calls_tools and response.structured_response is None:
        return []
    for message in response.result:
        message.id = message.id or str(uuid4())
    return [str(message.id) for message in response.result]


async def tool_step(
    request: ToolCallRequest, handler: ToolHandler, parts: Components, calls: Calls
) -> ToolResult:
    """The record goes in the tool's message, so that other middleware gets the result that it expects."""
    if (trial := OpenTrial.read(request.state)) is None:
        return await handler(request)
    job, step = trial.run["run_job"], StepRecord()
    instructions = trial.steps[0].get("instructions", "") if trial.steps else ""
    caller = Acting(trial.run, trial.messages, parts, instructions)
    with parts.metered("actor", trial.run, trial.used()) as meter, acting(caller):
        # The tool is called with this very dict, which is its alone, and not with the ambient config.
        scoped, config = get_config(), request.runtime.config
        config.update(
            {"callbacks": scoped["callbacks"], "tags": scoped["tags"], "metadata": scoped["metadata"]}
        )
        config["configurable"] = {**config["configurable"], "reflexion": scoped["configurable"]["reflexion"]}
        try:
            result = await call_tool(request, handler, calls)
        except TrialFailed as failure:
            result = ToolMessage(failure.feedback, tool_call_id=request.tool_call["id"], status="error")
            step["failure"] = failure.feedback
    if (usage := meter.usage)["by_model"]:
        step["usage"] = usage
    if job["settings"]["time_budget"] is not None:
        step["seconds"] = meter.seconds
    if step and (message := message_in(result)):
        message.response_metadata[TOOL_RECORD] = step
    return result
