"""The evaluator judges the attempt."""

import traceback
from copy import deepcopy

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
from reflexion_graph.core.usage import total
from reflexion_graph.enforcement.record import as_run
from reflexion_graph.evaluators.protocol import as_verdict, ruling_from
from reflexion_graph.models import redact
from reflexion_graph.nodes import Components, announce, logger
from reflexion_graph.nodes.check import failed_if_broken, for_the_user, was_stopped
from reflexion_graph.runtime.calls import Calls


async def evaluate(state: State, parts: Components, calls: Calls) -> Update:
    attempt, error = state["latest_work"], None
    assert attempt is not None
    is_judged = parts.judges(state["run_job"]) or was_stopped(attempt)
    with parts.metered("evaluator", state) as meter:
        try:
            verdict = await _verdict(attempt, state, parts, calls)
            details = to_jsonable_python(dict(verdict.details)) if verdict.details else {}
        except (GraphBubbleUp, ModelError):
            raise
        except Exception as broken:
            logger.debug("%s", redact(traceback.format_exc()))
            verdict, details = Verdict(False), {}
            error = shorten(redact(f"{type(broken).__name__}: {broken}"), limits.FEEDBACK)
            logger.warning("The evaluator broke, so the run ends unsolved: %s", error)

    passed = verdict.passed if is_judged else None
    if checks := attempt.get("checks"):
        verdict = failed_if_broken(verdict, checks["reply"], guards(state["run_job"]))
        passed = passed and verdict.passed
        if passed and checks["reply"]["error"]:
            passed, error = None, checks["reply"]["error"]

    remark = None if verdict.passed or error or attempt["failure"] else attempt["remark"]
    trial: Trial = {
        "number": attempt["number"],
        "answer": attempt["answer"],
        "passed": passed,
        "score": (verdict.score or 0.0) if is_judged else 0.0,
        "feedback": shorten(redact("\n".join(filter(None, [verdict.feedback, remark]))), limits.FEEDBACK),
        "evidence": verdict.evidence,
        "details": details,
        "lesson": None,
        "usage": total([attempt["usage"], meter.usage]),
    }
    if checks:
        trial["checks"] = checks
    if not is_judged:
        if attempt["failure"]:
            logger.warning(
                "The actor gave no answer, and with no evaluator it is not retried: %s", trial["feedback"]
            )
    elif error is None:
        _announce_verdict(trial)
    update: Update = {"trials": [trial], "run_tally": with_seconds(state["run_tally"], meter.seconds)}
    if decisions.best_trial([*state["trials"], trial], state["run_job"]["settings"]["pick"]) is trial:
        update["best_work"] = for_the_user(attempt)
    return {**update, "error": error} if error else update


async def _verdict(record: AttemptRecord, state: State, parts: Components, calls: Calls) -> Verdict:
    """The evaluator's. Where it has nothing to judge, the verdict is left to the rules."""
    job = state["run_job"]
    if record["failure"]:
        is_by_rules = was_stopped(record) or (parts.evaluator is None and parts.judges(job))
        return Verdict(False, feedback=record["failure"], evidence=RULES if is_by_rules else None)
    if parts.evaluator is None or ("checks" in record and record["checks"]["is_withheld"]):
        return Verdict(True, evidence=RULES if parts.judges(job) else None)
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


def _announce_verdict(trial: Trial) -> None:
    announce(
        {
            "type": "verdict",
            "trial": trial["number"],
            "passed": bool(trial["passed"]),
            "score": trial["score"],
            "feedback": trial["feedback"],
            "evidence": trial["evidence"],
        }
    )
