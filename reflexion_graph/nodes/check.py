"""Check an attempt against the rules, and add what was found to its verdict."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, message_to_dict, messages_from_dict

from reflexion_graph.core.attempt import RULES, Check, Checks, Verdict
from reflexion_graph.core.state import AttemptRecord, Guard, RunState, Update, guards, with_seconds
from reflexion_graph.core.usage import total
from reflexion_graph.enforcement.checks import listed_faults
from reflexion_graph.enforcement.record import checks_in
from reflexion_graph.models import Model
from reflexion_graph.nodes import Components
from reflexion_graph.prompts.checker import REPLY_BREAKS, WITHHELD
from reflexion_graph.runtime.calls import Calls


async def checked(
    attempt: AttemptRecord,
    seconds: float,
    asked: Sequence[BaseMessage],
    run: RunState,
    parts: Components,
    reflector: Model | None,
    calls: Calls,
    other_calls: Sequence[Check] = (),
) -> Update:
    """The update that ends `act`. Made there, the check is not repeated after an evaluator's pause."""
    if rules := guards(run["run_job"]):
        steps = messages_from_dict(attempt["trajectory"][: attempt["steps"]])
        [reply] = messages_from_dict([attempt["reply"]])
        enforcer = parts.enforcer(run, reflector)
        if attempt["failure"]:
            enforcer = replace(enforcer, rules=[rule for rule in rules if rule["forbid"]])
        conversation = [SystemMessage(attempt["instructions"]), *asked, *steps]
        structured = attempt["structured"] and attempt["structured"]["value"]
        with parts.metered("checker", run, [attempt["usage"]]) as meter:
            check = await enforcer.check_reply(reply.text, structured, conversation, calls)
        is_withheld = any(rule["forbid"] and rule["id"] in check["broken"] for rule in rules)
        checks = Checks(reply=check, calls=[*checks_in(steps), *other_calls], is_withheld=is_withheld)
        attempt = {**attempt, "checks": checks, "usage": total([attempt["usage"], meter.usage])}
        seconds += meter.seconds
    return {"latest_work": attempt, "run_tally": with_seconds(run["run_tally"], seconds)}


def was_stopped(attempt: AttemptRecord) -> bool:
    """Whether the actor gave no answer because its last call was not allowed."""
    calls = attempt["checks"]["calls"] if "checks" in attempt else []
    return bool(attempt["failure"] and calls and (calls[-1]["broken"] or calls[-1]["error"]))


def failed_if_broken(verdict: Verdict, check: Check, rules: Sequence[Guard]) -> Verdict:
    """`verdict`, failed if the reply breaks a rule. The more it breaks, the lower its score."""
    if not check["broken"]:
        return verdict
    faults = REPLY_BREAKS.format(rules=listed_faults(check, rules))
    score = (verdict.score or 0) * (1 - len(check["broken"]) / (len(check["checked"]) + 1))
    if verdict.passed:
        return Verdict(False, score, faults, verdict.details, evidence=RULES)
    return replace(verdict, score=score, feedback=f"{verdict.feedback}\n{faults}".strip())


def for_the_user(attempt: AttemptRecord) -> AttemptRecord:
    """`attempt`, or a refusal in its place if it matches a pattern."""
    if not ("checks" in attempt and attempt["checks"]["is_withheld"]):
        return attempt
    reply = message_to_dict(AIMessage(WITHHELD))
    return {**attempt, "answer": WITHHELD, "reply": reply, "structured": None, "actor_fields": {}}
