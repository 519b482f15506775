"""The evaluator judges the attempt."""

import traceback
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.exceptions import ModelError
from langchain_core.messages import messages_from_dict
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime
from pydantic_core import to_jsonable_python

from reflexion_graph.core import decisions, limits
from reflexion_graph.core.attempt import RULES, Attempt, Trial, Verdict
from reflexion_graph.core.job import conversation
from reflexion_graph.core.state import AttemptRecord, State, Update, guards, with_seconds
from reflexion_graph.core.text import shorten
from reflexion_graph.core.usage import Usage, total
from reflexion_graph.enforcement.record import as_run
from reflexion_graph.evaluators.protocol import as_verdict, ruling_from
from reflexion_graph.events import VerdictEvent
from reflexion_graph.models import redact
from reflexion_graph.nodes import Components, announce, logger
from reflexion_graph.nodes.check import failed_if_broken, for_the_user, was_stopped
from reflexion_graph.runtime.calls import Calls


@dataclass
class _Judged:
    verdict: Verdict
    details: dict[str, Any] = field(default_factory=dict)
    """The verdict's, as plain JSON."""
    error: str | None = None
    """Why the evaluator broke."""
    usages: Sequence[Usage] = ()
    seconds: float = 0


async def evaluate(state: State, parts: Components, calls: Calls) -> Update:
    job, attempt = state["run_job"], state["latest_work"]
    assert attempt is not None
    has_verdict = parts.judges(job) or was_stopped(attempt)
    checks = attempt.get("checks")
    if attempt["failure"]:
        is_by_rules = was_stopped(attempt) or (has_verdict and parts.evaluator is None)
        judged = _Judged(Verdict(False, feedback=attempt["failure"], evidence=RULES if is_by_rules else None))
    elif parts.evaluator is None or (checks and checks["is_withheld"]):
        judged = _Judged(Verdict(True, evidence=RULES if has_verdict else None))
    else:
        judged = await _ask_evaluator(attempt, state, parts, calls)

    verdict, error = judged.verdict, judged.error
    if checks:
        verdict = failed_if_broken(verdict, checks["reply"], guards(job))
    passed = verdict.passed if has_verdict else None
    if passed and checks and checks["reply"]["error"]:
        passed, error = None, checks["reply"]["error"]

    remark = None if verdict.passed or error or attempt["failure"] else attempt["remark"]
    feedback = "\n".join(filter(None, [verdict.feedback, remark]))
    trial: Trial = {
        "number": attempt["number"],
        "answer": attempt["answer"],
        "passed": passed,
        "score": (verdict.score or 0.0) if has_verdict else 0.0,
        "feedback": feedback and shorten(redact(feedback), limits.FEEDBACK),
        "evidence": verdict.evidence,
        "details": judged.details,
        "lesson": None,
        "usage": total([attempt["usage"], *judged.usages]),
    }
    if checks:
        trial["checks"] = checks
    if has_verdict and error is None:
        told = {key: value for key, value in trial.items() if key in VerdictEvent.__annotations__}
        announce(cast("VerdictEvent", {"type": "verdict", "trial": trial["number"], **told}))
    elif attempt["failure"]:
        logger.warning("The actor gave no answer, and no evaluator retries it: %s", trial["feedback"])

    update: Update = {"trials": [trial], "run_tally": with_seconds(state["run_tally"], judged.seconds)}
    if decisions.best_trial([*state["trials"], trial], job["settings"]["pick"]) is trial:
        update["best_work"] = for_the_user(attempt)
    return {**update, "error": error} if error else update


async def _ask_evaluator(record: AttemptRecord, state: State, parts: Components, calls: Calls) -> _Judged:
    with parts.metered("evaluator", state) as meter:
        try:
            verdict = await _verdict(record, state, parts, calls)
            details = to_jsonable_python(dict(verdict.details)) if verdict.details else {}
        except (GraphBubbleUp, ModelError):
            raise
        except Exception as broken:
            logger.debug("%s", redact(traceback.format_exc()))
            error = shorten(redact(f"{type(broken).__name__}: {broken}"), limits.FEEDBACK)
            logger.warning("The evaluator broke, so the run ends unsolved: %s", error)
            return _Judged(Verdict(False), error=error, usages=meter.usages, seconds=meter.seconds)
    return _Judged(verdict, details, usages=meter.usages, seconds=meter.seconds)


async def _verdict(record: AttemptRecord, state: State, parts: Components, calls: Calls) -> Verdict:
    job = state["run_job"]
    assert parts.evaluator is not None
    attempt = Attempt(
        job["task"],
        record["answer"],
        structured=parts.responses.load(record["structured"], job["run_id"], record["number"]),
        messages=as_run(messages_from_dict(record["trajectory"])),
        conversation=conversation(job, state.get("messages", [])),
        reference=job["reference"],
        tests=deepcopy(job["tests"]),
        data=deepcopy(job["data"]),
        trials=list(state["trials"]),
        context=get_runtime().context,
    )
    try:
        ruling = await ruling_from(parts.evaluator, attempt, calls)
    except (GraphBubbleUp, ModelError):
        raise
    except parts.wrong_answers as wrong:
        return Verdict(False, feedback=str(wrong) or type(wrong).__name__)
    return as_verdict(ruling)
