"""The reflector writes down why the attempt failed."""

from langchain_core.messages import HumanMessage, messages_from_dict
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp

from reflexion_graph.core import decisions
from reflexion_graph.core.state import RunState, State, Update, rules_shown, with_seconds
from reflexion_graph.core.transcript import attachments_in
from reflexion_graph.core.usage import total
from reflexion_graph.learning.reflector import Evidence, write_lesson
from reflexion_graph.models import Model, redact
from reflexion_graph.nodes import Components, announce, logger
from reflexion_graph.runtime.calls import Calls

RAISE_REFLECTOR_ERRORS = "reflexion_raise_reflector_errors"
"""A `configurable` key for comparisons, whose figures would be wrong if a lesson were lost unnoticed."""


def should_reflect(run: RunState, parts: Components) -> bool:
    seconds, settings = run["run_tally"]["seconds"], run["run_job"]["settings"]
    return (
        not run["error"]
        and decisions.worth_reflecting(run["trials"], seconds, settings, lasts=parts.memory.learns)
        and not parts.budget_is_spent()
    )


async def reflect(state: State, parts: Components, calls: Calls) -> Update:
    trial, reflector = state["trials"][-1], parts.reflector(state)
    if reflector is None:
        return {}
    with parts.metered("reflector", state) as meter:
        lesson = await _lesson(_evidence(state), reflector, parts, calls)
    if lesson:
        announce({"type": "lesson", "trial": trial["number"], "text": lesson})
    trial = {**trial, "lesson": lesson, "usage": total([trial["usage"], meter.usage])}
    counters = {**with_seconds(state["run_tally"], meter.seconds), "reflector": reflector.name}
    return {"trials": [trial], "run_tally": counters}


async def _lesson(evidence: Evidence, reflector: Model, parts: Components, calls: Calls) -> str | None:
    try:
        return await write_lesson(evidence, reflector, parts.prompts.reflector, calls)
    except Exception as error:
        if isinstance(error, GraphBubbleUp) or get_config()["configurable"].get(RAISE_REFLECTOR_ERRORS):
            raise
        logger.warning("The reflector failed, so this trial has no lesson: %s", redact(str(error)))
        return None


def _evidence(state: State) -> Evidence:
    job, attempt = state["run_job"], state["latest_work"]
    assert attempt is not None
    turns = state.get("messages", [])
    at = next((at for at, turn in enumerate(turns) if turn.id == job["task_message_id"]), len(turns))
    around = [*turns[:at][-10:], HumanMessage(job["task"]), *turns[at + 1 :]]
    steps = messages_from_dict(attempt["trajectory"])
    return Evidence(
        task=around if len(around) > 1 else job["task"],
        images=attachments_in([*turns, *steps]),
        attempt=steps if len(steps) > 1 or not attempt["answer"] else attempt["answer"],
        feedback=state["trials"][-1]["feedback"],
        instructions=attempt["instructions"],
        tools=list(job["tools"]),
        rules={rule["id"]: rule["text"] for rule in rules_shown(state)},
        # Even with a window of 0, the reflector should not repeat its last plan.
        lessons=decisions.newest_lessons(
            job["own_lessons"], state["trials"], max(job["settings"]["window"], 1)
        ),
    )
