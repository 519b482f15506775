"""From the reflector's reply to the memory. Each rule in it is kept, held for a person, or skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage

from reflexion_graph.learning.privacy import contact_details, holds_secret, masked
from reflexion_graph.learning.reply import CUT_OFF, Reply, read_reply
from reflexion_graph.learning.words import holds_answer
from reflexion_graph.memory import Outcome, ProposedRule
from reflexion_graph.memory.patterns import checked_pattern, first_match, texts_in

LONGEST_RULE = 1_000
"""Characters. A longer rule would crowd the others out of the prompt, so a person decides."""
_CUT_OFF = "The reflector's reply was cut off, so part of this may be missing. Raise its token limit."


def checked_reply(
    outcome: Outcome, labelled: Sequence[str], failure: Sequence[BaseMessage], reference: str | None = None
) -> Reply:
    """What the lesson of `outcome` asks for, and what of that cannot be kept.

    Args:
        outcome: Its `lesson` is the reflector's reply.
        labelled: The ids of the rules that the reflector saw, in the order of their labels.
        failure: The agent's messages, which a proposed pattern must match.
        reference: The task's answer, which no rule may give away.
    """
    written = read_reply(outcome.lesson or "", labelled)
    reply = replace(written, rules=[])
    for rule in written.rules:
        if holds_secret(rule.text):
            reply.skip(rule.text, "It holds a key, a password or a card number, and those are never stored.")
        elif reference and holds_answer(rule.text, reference):
            reply.skip(rule.text, "It gives away the answer to its task.")
        else:
            kept = replace(rule, hold=rule.hold or _why_held(rule, outcome))
            if rule.forbid and (reason := _why_no_pattern(rule.forbid, rule.tools, failure)):
                reply.skip(f"Forbid: {rule.forbid}", reason)
                kept = replace(kept, forbid=None)
            reply.rules.append(kept)
    if reply.lesson.endswith(CUT_OFF):
        reply.skip(outcome.feedback, _CUT_OFF)
    return reply


def to_store(outcome: Outcome, reply: Reply) -> Outcome:
    """`outcome` as the memory may have it: with what `reply` asks for, and with its texts masked."""
    return replace(
        outcome,
        rules=reply.rules,
        wrong=reply.wrong,
        task=masked(outcome.task),
        feedback=masked(outcome.feedback),
        reply=masked(outcome.reply),
        lesson=outcome.lesson and masked(outcome.lesson),
    )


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
