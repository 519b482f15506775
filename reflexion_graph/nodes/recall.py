"""Start a run with the task's own lessons, the policy and the notes."""

import time
from collections.abc import Collection, Sequence
from functools import partial

from langchain_core.messages import BaseMessage

from reflexion_graph.core.job import conversation, read_job
from reflexion_graph.core.long_runs import no_trials
from reflexion_graph.core.marks import marked
from reflexion_graph.core.result import no_result
from reflexion_graph.core.state import Job, RunState, State, StoredBrief, StoredLesson, Update, with_seconds
from reflexion_graph.core.task_id import private_task_id
from reflexion_graph.enforcement.checks import rules_to_check
from reflexion_graph.memory import Brief, Lesson, StoreError
from reflexion_graph.models import redact
from reflexion_graph.nodes import Components, announce, logger
from reflexion_graph.nodes.caller import caller
from reflexion_graph.runtime.calls import Calls, call_either


async def recall(
    state: State, parts: Components, calls: Calls, *, inputs: Collection[str], tools: dict[str, bool]
) -> Update:
    """`inputs` are the fields of its own state that the actor takes."""
    fields = {name: value for name, value in state.items() if name in inputs}
    job = read_job(state, fields, caller(parts.settings, {}))
    if "task" in inputs:
        job["actor_fields"]["task"] = job["task"]
    run = await start(job, parts, calls)
    if not run["stop_reason"]:
        run = await read_rules(run, state.get("messages", []), tools, parts, calls)
    # With no result yet, so that an interrupted run does not show that of the one before.
    return {**no_result(), **run, "trials": no_trials(parts.settings)}


async def start(job: Job, parts: Components, calls: Calls) -> RunState:
    """A run with its lessons. `read_rules` completes it, once the actor's tools are known."""
    started = time.monotonic()
    is_spent = parts.budget_is_spent()
    lessons = [] if is_spent else await _own_lessons(job, parts, calls)
    if parts.reset and not is_spent:
        await call_either(parts.reset, 1, calls)
    return {
        "run_job": {**job, "own_lessons": [lesson.text for lesson in lessons]},
        "latest_work": None,
        "best_work": None,
        "kept_steps": [],
        "run_tally": {
            "seconds": time.monotonic() - started,
            "fingerprints": [],
            "repeats": 0,
            "has_called_tools": False,
            "lessons": _to_prove(lessons),
            "reflector": None,
        },
        "trials": [],
        "recalled": [{"id": lesson.id, "text": lesson.text} for lesson in lessons],
        "stop_reason": "budget" if is_spent else None,
        "error": None,
    }


async def read_rules(
    run: RunState, messages: Sequence[BaseMessage], tools: dict[str, bool], parts: Components, calls: Calls
) -> RunState:
    """`run` with its rules. If the store is down and none were ever read, this raises."""
    started, job = time.monotonic(), run["run_job"]
    read = partial(
        parts.memory.brief,
        conversation(job, messages),
        namespace=job["settings"]["namespace"],
        user=job["user"],
        tools=list(tools),
        thread=job["thread"],
        keep=[rule_id for message in messages for rule_id in marked(message, "notes")],
    )
    brief = await calls.run(read, queued=False)
    recalled = run["recalled"] + [{"id": rule.id, "text": rule.text} for rule in brief.rules]
    if recalled:
        announce({"type": "recall", "lessons": recalled})
    return {
        **run,
        "run_job": {**job, "tools": tools, "brief": _stored(brief, parts)},
        "run_tally": with_seconds(run["run_tally"], time.monotonic() - started),
        "recalled": recalled,
    }


async def _own_lessons(job: Job, parts: Components, calls: Calls) -> list[Lesson]:
    if job["task_id"] == private_task_id(job["run_id"]):
        return []
    read = partial(
        parts.memory.recall,
        job["task"],
        task_id=job["task_id"],
        window=job["settings"]["window"],
        user=job["user"],
        namespace=job["settings"]["namespace"],
    )
    try:
        return await calls.run(read, queued=False)
    except StoreError as error:
        logger.warning("The memory failed, so this task's lessons are not recalled: %s", redact(str(error)))
        return []


def _to_prove(lessons: Sequence[Lesson]) -> list[StoredLesson]:
    """None if the task has a promoted lesson, since a pass may be due to that one."""
    if any(lesson.state != "draft" for lesson in lessons):
        return []
    return [StoredLesson(id=each.id, trial=0, rules=[rule.text for rule in each.rules]) for each in lessons]


def _stored(brief: Brief, parts: Components) -> StoredBrief:
    return {
        "policy": brief.policy,
        "policy_rules": [rule.id for rule in brief.policy_rules],
        "note_rules": [rule.id for rule in brief.note_rules],
        "guards": rules_to_check(brief, enforce=parts.enforce),
        "mark": brief.mark,
    }
