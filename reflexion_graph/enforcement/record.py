"""What checks leave in a run's messages and trials, and what the rules' record makes of it."""

from collections.abc import Sequence
from itertools import combinations

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from reflexion_graph.core.attempt import Check, Trial

CHECKS = "reflexion_checks"
"""In the metadata of a tool's message: the checks of its call, and of the calls that the tool made."""
AS_RUN = "reflexion_call"
"""In the same place: the call's name and arguments, if a person or a middleware changed them."""


def as_run(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """`messages` with each call as it reached its tool. The model's message keeps what it proposed."""
    changed = {}
    result: list[BaseMessage] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and AS_RUN in message.response_metadata:
            changed[message.tool_call_id] = message.response_metadata[AS_RUN]
        if isinstance(message, AIMessage) and changed:
            made = [{**call, **changed.pop(str(call["id"]), {})} for call in message.tool_calls]
            result.append(message.model_copy(update={"tool_calls": made}))
        else:
            result.append(message)
    return result[::-1]


def checks_in(messages: Sequence[BaseMessage]) -> list[Check]:
    return [check for message in messages for check in message.response_metadata.get(CHECKS, [])]


def totals(trials: Sequence[Trial]) -> tuple[list[str], list[str]]:
    """The rules that a run checked, and those that any of its replies or calls broke."""
    checks = [
        check
        for trial in trials
        if "checks" in trial
        for check in [trial["checks"]["reply"], *trial["checks"]["calls"]]
    ]
    checked = {key for check in checks for key in check["checked"]}
    return sorted(checked), sorted({key for check in checks for key in check["broken"]})


def clashing(trials: Sequence[Trial]) -> list[str]:
    """Pairs of rules of which the replies kept now one and now the other, and never both."""
    broken = [set(trial["checks"]["reply"]["broken"]) for trial in trials if "checks" in trial]
    sometimes = {key for keys in broken for key in keys if not all(key in others for others in broken)}
    pairs = [pair for pair in combinations(sometimes, 2) if all(keys.intersection(pair) for keys in broken)]
    return sorted({key for pair in pairs for key in pair})
