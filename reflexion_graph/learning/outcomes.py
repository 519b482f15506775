"""From the reflector's reply to the memory. Each rule in it is kept, held for a person, or skipped."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph.learning.privacy import contact_details, holds_answer, holds_secret, masked
from reflexion_graph.learning.reply import CUT_OFF, read_reply
from reflexion_graph.memory import Changes, Outcome, Playbook, ProposedRule
from reflexion_graph.memory.patterns import checked_pattern, first_match, texts_in
from reflexion_graph.runtime.calls import Calls

logger = logging.getLogger("reflexion_graph")

Namespace = str | Sequence[str] | None

LONGEST_RULE = 1_000
"""Characters. A longer rule would crowd the others out of the prompt, so a person decides."""


@dataclass(frozen=True)
class Skipped:
    """Something that was told and not kept."""

    text: str
    reason: str


async def record_lesson(
    outcome: Outcome,
    memory: Playbook,
    calls: Calls,
    *,
    namespace: Namespace = None,
    labelled: Sequence[str] = (),
    failure: Sequence[BaseMessage] = (),
    reference: str | None = None,
) -> tuple[Changes, list[Skipped]]:
    """Record `outcome` with the rules that its lesson gives. The arguments are those of `with_proposals`."""
    outcome, skipped = with_proposals(outcome, labelled, failure, reference)
    for each in skipped:
        logger.info("A rule was not kept. %s", each.reason)
    return await record(outcome, memory, calls, namespace), skipped


def with_proposals(
    outcome: Outcome,
    labelled: Sequence[str] = (),
    failure: Sequence[BaseMessage] = (),
    reference: str | None = None,
) -> tuple[Outcome, list[Skipped]]:
    """`outcome` with what its lesson asks for, and what of that cannot be kept.

    Args:
        outcome: Its `lesson` is the reflector's reply.
        labelled: The ids of the rules that the reflector saw, in the order of their labels.
        failure: The agent's messages, which a proposed pattern must match.
        reference: The task's answer, which no rule may give away.
    """
    lesson = outcome.lesson or ""
    reply = read_reply(lesson, labelled)
    rules, skipped = [], []
    for rule in reply.rules:
        if reason := _why_not_kept(rule, reference):
            skipped.append(Skipped(masked(rule.text), reason))
            continue
        kept = replace(rule, hold=rule.hold or _why_held(rule, outcome))
        if rule.forbid and (reason := _why_no_pattern(rule.forbid, rule.tools, failure)):
            skipped.append(Skipped(f"Forbid: {masked(rule.forbid)}", reason))
            kept = replace(kept, forbid=None)
        rules.append(kept)
    if lesson.endswith(CUT_OFF):
        reason = "The reflector's reply was cut off, so part of this may be missing. Raise its token limit."
        skipped.append(Skipped(masked(outcome.feedback), reason))
    return replace(outcome, rules=rules, wrong=reply.wrong), list(dict.fromkeys(skipped))


async def record(outcome: Outcome, memory: Playbook, calls: Calls, namespace: Namespace) -> Changes:
    """Hand `outcome` to the memory, with its texts masked."""
    stored = replace(
        outcome,
        task=masked(outcome.task),
        feedback=masked(outcome.feedback),
        reply=masked(outcome.reply),
        lesson=outcome.lesson and masked(outcome.lesson),
    )
    return await calls.run(lambda: memory.record(stored, namespace=namespace), queued=False)


def _why_not_kept(rule: ProposedRule, reference: str | None) -> str | None:
    if holds_secret(rule.text):
        return "It holds a key, a password or a card number, and those are never stored."
    if reference and holds_answer(rule.text, reference):
        return "It gives away the answer to its task."
    return None


def _why_held(rule: ProposedRule, outcome: Outcome) -> str | None:
    if rule.personal:
        return None
    if len(rule.text) > LONGEST_RULE:
        return f"It is longer than {LONGEST_RULE:,} characters."
    # The shop's hotline comes from the trusted person. A customer's number comes from the conversation.
    stated = contact_details(outcome.feedback) if outcome.late and outcome.trusted else set()
    if contact_details(rule.text) - stated:
        return "It holds contact details, which may be one customer's."
    return None


def _why_no_pattern(pattern: str, tools: Sequence[str], failure: Sequence[BaseMessage]) -> str | None:
    try:
        checked_pattern(pattern)
        if any(first_match(pattern, text) is not None for text in _checked_texts(tools, failure)):
            return None
    except (ValueError, TimeoutError) as error:
        return f"The rule was kept without this pattern. {error}"
    return "The rule was kept without this pattern, which does not match what the agent did."


def _checked_texts(tools: Sequence[str], failure: Sequence[BaseMessage]) -> Iterator[str]:
    """What a pattern would be tried on: the arguments of its tools or, with no tools, the replies."""
    for message in failure:
        if not isinstance(message, AIMessage):
            continue
        if not tools:
            yield message.text
        for call in message.tool_calls:
            if call["name"] in tools:
                for argument in call["args"].values():
                    yield from texts_in(argument)
