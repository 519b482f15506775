"""Record an attempt with its check against the rules, and add what that found to its verdict."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, message_to_dict, messages_from_dict

from reflexion_graph.actors.recording import ActorOutput, attempt_record
from reflexion_graph.core.attempt import RULES, Check, Checks, Verdict
from reflexion_graph.core.state import AttemptRecord, Guard, RunState, Update, guards, with_seconds
from reflexion_graph.core.usage import total
from reflexion_graph.enforcement.checks import Enforcer, listed_faults
from reflexion_graph.enforcement.record import checks_in
from reflexion_graph.nodes import Components, announce
from reflexion_graph.prompts.checker import REPLY_BREAKS, WITHHELD
from reflexion_graph.runtime.calls import Calls


async def end_attempt(
    output: ActorOutput, asked: Sequence[BaseMessage], run: RunState, parts: Components, calls: Calls
) -> Update:
    """The update that ends `act`. Made there, the check is not repeated after an evaluator's pause."""
    attempt = attempt_record(output, run, parts.responses)
    if parts.code_reader and attempt["answer"] and not attempt["structured"]:
        attempt["answer"] = parts.code_reader.extract(attempt["answer"], run["run_job"]["task"])
    else:
        attempt["answer"] = attempt["answer"].strip()
    announce({"type": "attempt", "trial": attempt["number"], "answer": attempt["answer"]})

    seconds = output.seconds
    if guards(run["run_job"]):
        with parts.metered("checker", run, [output.usage]) as meter:
            attempt["checks"] = await _checks(attempt, asked, parts.enforcer(run), calls)
        attempt["checks"]["calls"] += output.checks
        attempt["usage"] = total([output.usage, meter.usage])
        seconds += meter.seconds
    return {"latest_work": attempt, "run_tally": with_seconds(run["run_tally"], seconds)}


async def _checks(
    attempt: AttemptRecord, asked: Sequence[BaseMessage], enforcer: Enforcer, calls: Calls
) -> Checks:
    patterns = [rule for rule in enforcer.rules if rule["forbid"]]
    if attempt["failure"]:
        enforcer = replace(enforcer, rules=patterns)
    steps = messages_from_dict(attempt["trajectory"][: attempt["steps"]])
    [reply] = messages_from_dict([attempt["reply"]])
    conversation = [SystemMessage(attempt["instructions"]), *asked, *steps]
    structured = attempt["structured"] and attempt["structured"]["value"]
    check = await enforcer.check_reply(reply.text, structured, conversation, calls)
    is_withheld = any(rule["id"] in check["broken"] for rule in patterns)
    return Checks(reply=check, calls=checks_in(steps), is_withheld=is_withheld)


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
