"""Close the trial: tell the memory its outcome, and decide whether and how to go on."""

import time
from dataclasses import replace
from datetime import datetime
from functools import partial

from langchain_core.messages import messages_from_dict

from reflexion_graph.core import decisions, proof
from reflexion_graph.core.attempt import RULES
from reflexion_graph.core.settings import Retry
from reflexion_graph.core.state import (
    AttemptRecord,
    Counters,
    RunState,
    StopReason,
    StoredLesson,
    StoredMessage,
    Update,
    rules_shown,
    with_seconds,
)
from reflexion_graph.core.task_id import private_task_id
from reflexion_graph.core.trajectory import actions
from reflexion_graph.enforcement.record import clashing, totals
from reflexion_graph.learning.outcomes import checked_reply, to_store
from reflexion_graph.memory import Lesson, Outcome
from reflexion_graph.models import redact
from reflexion_graph.nodes import Components, logger
from reflexion_graph.runtime.calls import Calls, call_either


async def remember(run: RunState, parts: Components, calls: Calls) -> Update:
    attempt, trial = run["latest_work"], run["trials"][-1]
    assert attempt is not None
    kept = steps_to_keep(run, parts)
    if run["error"] or trial["passed"] is None:
        if parts.memory.learns and any(totals(run["trials"])):
            outcome = _outcome(run, run["run_tally"], final=True)
            await _store(replace(outcome, passed=None), run, attempt, parts, calls)
        return {"stop_reason": _why_no_verdict(run), "kept_steps": kept}

    started = time.monotonic()
    counters = _counted(run, attempt, parts)
    stop_reason = _stop_reason(run, counters, parts)
    if parts.memory.learns:
        outcome = _outcome(run, counters, final=stop_reason is not None)
        if lesson := await _store(outcome, run, attempt, parts, calls):
            rules = [rule.text for rule in lesson.rules]
            stored = StoredLesson(id=lesson.id, trial=trial["number"], rules=rules)
            counters["lessons"] = [*counters["lessons"], stored]
    # Here and not in `act`, which runs again after an interrupt and would wipe a trial in progress.
    if parts.reset and not stop_reason and _next_retry(run, parts) == "restart":
        await call_either(parts.reset, trial["number"] + 1, calls)
    return {
        "stop_reason": stop_reason,
        "kept_steps": kept,
        "run_tally": with_seconds(counters, time.monotonic() - started),
    }


def steps_to_keep(run: RunState, parts: Components) -> list[StoredMessage]:
    """The tool calls and results that stand after the latest trial."""
    attempt = run["latest_work"]
    assert attempt is not None
    return attempt["trajectory"][: attempt["steps"]] if _next_retry(run, parts) == "revise" else []


def _next_retry(run: RunState, parts: Components) -> Retry | None:
    assert run["latest_work"] is not None
    asked, tool_use = run["run_job"]["settings"]["retry"], run["latest_work"]["tool_use"]
    return decisions.next_retry(asked, tool_use, can_reset=parts.reset is not None)


def _why_no_verdict(run: RunState) -> StopReason:
    if not run["error"]:
        return "unjudged"
    return "unchecked" if run["trials"][-1]["passed"] is None else "evaluator_error"


def _stop_reason(run: RunState, counters: Counters, parts: Components) -> StopReason | None:
    settings = run["run_job"]["settings"]
    if reason := decisions.stop_reason(run["trials"], counters["repeats"], counters["seconds"], settings):
        return reason
    if parts.budget_is_spent():
        return "budget"
    if _next_retry(run, parts) is None:
        logger.warning(
            "The actor ran a tool whose call is not a message of its own, so a retry would run it again. "
            'Return the tool calls in `messages`, or allow that with retry="restart".'
        )
        return "side_effects"
    return None


def _counted(run: RunState, attempt: AttemptRecord, parts: Components) -> Counters:
    counters, trial = run["run_tally"].copy(), run["trials"][-1]
    if attempt["tool_use"] != "none":
        counters["has_called_tools"] = True
    if trial["passed"] or run["run_job"]["settings"]["patience"] is None:
        return counters
    taken = actions(messages_from_dict(attempt["trajectory"][len(run["kept_steps"]) : attempt["steps"]]))
    mark = decisions.fingerprint(
        trial["answer"], taken, trial["feedback"], is_code=parts.code_reader is not None
    )
    fingerprints = [*counters["fingerprints"], mark]
    repeats = counters["repeats"] + 1 if decisions.is_repeat(run["trials"], fingerprints) else 0
    return {**counters, "fingerprints": fingerprints, "repeats": repeats}


def _outcome(run: RunState, counters: Counters, *, final: bool) -> Outcome:
    job, trial = run["run_job"], run["trials"][-1]
    proved = counters["lessons"] if proof.is_proof(trial) else []
    # A tool may know the user from elsewhere, such as the web request.
    is_private = job["is_anonymous"] and counters["has_called_tools"]
    checked, broken = totals(run["trials"])
    return Outcome(
        task=job["task"],
        task_id=private_task_id(job["run_id"]) if is_private else job["task_id"],
        run_id=job["run_id"],
        trial=trial["number"],
        passed=None if trial["evidence"] == RULES else trial["passed"],
        lesson=trial["lesson"],
        feedback=trial["feedback"],
        reply=trial["answer"],
        model=counters["reflector"],
        shown=[rule["id"] for rule in rules_shown(run)],
        checked=checked,
        broken=broken,
        clashing=clashing(run["trials"]) if final else (),
        proves=[lesson["id"] for lesson in proved],
        unproved=proof.failed_guesses(proved, run["trials"]),
        final=final,
        trusted=not job["is_chat"],
        user=job["user"],
        thread=job["thread"],
        at=datetime.fromisoformat(job["started"]) if job["started"] else None,
    )


async def _store(
    outcome: Outcome, run: RunState, attempt: AttemptRecord, parts: Components, calls: Calls
) -> Lesson | None:
    """The lesson as it was stored, if the trial has one."""
    if not (outcome.lesson or outcome.proves or (outcome.final and (outcome.shown or outcome.checked))):
        return None
    job = run["run_job"]
    try:
        failure = messages_from_dict(attempt["trajectory"])
        stored = to_store(outcome, checked_reply(outcome, outcome.shown, failure, job["reference"]))
        record = partial(parts.memory.record, stored, namespace=job["settings"]["namespace"])
        changes = await calls.run(record, queued=False)
    except Exception as error:
        logger.warning(
            "The memory failed, so trial %d is not remembered: %s", outcome.trial, redact(str(error))
        )
        return None
    return changes.lesson
