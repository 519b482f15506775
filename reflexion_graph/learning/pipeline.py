"""The one way from a person's feedback to the memory, whether it comes by `Learner`, a log or the chat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.constants import TAG_NOSTREAM

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.core.transcript import attachments_in
from reflexion_graph.core.usage import Usage
from reflexion_graph.learning.feedback import Feedback, tools_called
from reflexion_graph.learning.outcomes import checked_reply, to_store
from reflexion_graph.learning.reflector import PART_SIZE, Evidence, prompt_for, write_lesson
from reflexion_graph.learning.reply import Reply, Skipped
from reflexion_graph.learning.words import copies_from, echoes_agent, stands_for
from reflexion_graph.memory import Playbook, ProposedRule, Rule
from reflexion_graph.models import Model
from reflexion_graph.prompts import reflector as prompts
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.usage import Meter

_SIMILAR_RULES = 30
_OWN_RULES = 60
"""The reflector is shown this many stored rules, so that it can say which it repeats or replaces."""
NO_REPLY = "The reflector gave no reply. Nothing was recorded, so the same feedback can be given again."
NO_RULE = "The reflector found nothing in it that would matter in another conversation."
_ERASED = "The user's words were erased meanwhile."
_TOO_LONG = f"It is over {PART_SIZE:,} characters, so its middle may not have been read. Give it in parts."


@dataclass(frozen=True, kw_only=True)
class Learned:
    """What one piece of feedback changed, and what it cost."""

    run_id: str
    usage: Usage
    repeated: bool = False
    """Whether the run already had this feedback, so that nothing was asked or changed."""
    lesson: str | None = None
    rules: Sequence[Rule] = ()
    """The new rules. They are pending, unless the feedback was trusted or they are the user's own."""
    skipped: Sequence[Skipped] = ()
    """What was told and not kept."""
    question: bool = False
    """Whether a failure gave no rule, and was kept as an open question."""
    merged: Sequence[Rule] = ()
    """Known rules that the reflector wrote again."""
    credited: Sequence[Rule] = ()
    flagged: Sequence[Rule] = ()
    retired: Sequence[Rule] = ()
    """Rules that were retired, replaced, or taken back with an earlier verdict."""


@dataclass(frozen=True)
class _Stored:
    """The rules that bear on a piece of feedback."""

    shown: Sequence[Rule]
    """Those that the agent saw."""
    known: Sequence[Rule] = ()
    own: Sequence[Rule] = ()
    """The speaker's own."""

    def is_strangers(self, rule: Rule) -> bool:
        """Whether someone else said it, and it waits for review."""
        return rule.state == "pending" and rule not in self.own and rule not in self.shown


async def learn_from(
    feedback: Feedback, reflector: Model, memory: Playbook, calls: Calls, template: str | None = None
) -> Learned:
    """Ask `reflector` about `feedback`, unless it is a bare pass or a repeat, and tell `memory`."""
    outcome = feedback.outcome
    meter = Meter("reflector")
    is_known = partial(memory.has_verdict, to_store(outcome, Reply()), namespace=feedback.namespace)
    if await calls.run(is_known, queued=False):
        return Learned(run_id=outcome.run_id, usage=meter.usage, repeated=True)
    stored = await calls.run(lambda: _stored(feedback, memory), queued=False)
    outcome = replace(outcome, shown=[rule.id for rule in stored.shown], model=reflector.name)

    reply = Reply()
    if outcome.feedback or outcome.passed is False:
        template = template or (prompts.TOLD if outcome.feedback else prompts.RATED)
        reply = await _reflect(feedback, stored, reflector, template, calls, meter)
        if not reply.lesson:
            reply.skip(outcome.feedback or outcome.task, NO_REPLY)
            return Learned(run_id=outcome.run_id, usage=meter.usage, skipped=reply.skipped)
        _check(reply, feedback, stored)
    if outcome.passed is False and feedback.asked and not (reply.rules or reply.wrong):
        outcome = replace(outcome, question=True, task=feedback.asked[-1])

    # The lesson is not stored: no later task is this run's, and it may hold the user's own rules.
    record = partial(memory.record, to_store(outcome, reply), namespace=feedback.namespace)
    changes = await calls.run(record, queued=False)
    if changes.erased:
        return Learned(run_id=outcome.run_id, usage=meter.usage, skipped=[Skipped("", _ERASED)])
    return Learned(
        run_id=outcome.run_id,
        usage=meter.usage,
        lesson=reply.lesson or None,
        rules=changes.added,
        skipped=reply.skipped,
        question=outcome.question,
        merged=changes.merged,
        credited=changes.credited,
        flagged=changes.flagged,
        retired=changes.retired,
    )


def _stored(feedback: Feedback, memory: Playbook) -> _Stored:
    outcome = feedback.outcome
    shown = memory.as_shown(feedback.mark.model_dump(), **feedback.whose)
    if outcome.passed and not outcome.feedback:
        return _Stored(shown)
    own = memory.own_rules(**feedback.whose)[-_OWN_RULES:]
    similar = memory.similar(f"{outcome.feedback}\n{outcome.task}", limit=_SIMILAR_RULES, **feedback.whose)
    # The user's own wording of a rule that waits takes the place of a stranger's.
    rules = {rule.id: rule for rule in (*similar, *own)}
    known = [rule for rule in rules.values() if all(rule.id != each.id for each in shown)]
    if outcome.trusted:  # What the reflector writes now goes into use, so no waiting words may steer it.
        shown = [rule for rule in shown if rule.state != "pending"]
        known = [rule for rule in known if rule.state != "pending"]
    return _Stored(shown, known, own)


async def _reflect(
    feedback: Feedback, stored: _Stored, reflector: Model, template: str, calls: Calls, meter: Meter
) -> Reply:
    """Ask the reflector. If it copies a stranger's waiting words, ask again without showing them."""
    config = merge_configs(
        ensure_config(feedback.config),
        {"callbacks": [meter], "tags": [TAG_NOSTREAM], "metadata": {"reflexion_role": "reflector"}},
    )

    async def ask(evidence: Evidence) -> Reply:
        lesson = await write_lesson(evidence, reflector, template, calls, config)
        return checked_reply(replace(feedback.outcome, lesson=lesson), evidence.labelled, feedback.turns)

    evidence = _evidence(feedback, stored)
    first = await ask(evidence)
    theirs = {rule.id: rule.text for rule in stored.known if stored.is_strangers(rule)}
    # With no user and no thread, a waiting rule is shown to nobody but a reviewer.
    is_served = feedback.user is not None or feedback.thread is not None
    without_theirs = replace(evidence, known=_listed(rule for rule in stored.known if rule.id not in theirs))
    written = [each.text for each in first.rules] + [each.text for each in first.skipped]
    if not (is_served and copies_from(written, theirs.values(), prompt_for(without_theirs, template))):
        return first
    second = await ask(without_theirs)
    if len(second.rules) == len(first.rules):
        pairs = zip(second.rules, first.rules, strict=True)
        second.rules = [replace(new, same_as=old.same_as) for new, old in pairs]
    return second


def _evidence(feedback: Feedback, stored: _Stored) -> Evidence:
    turns = _dialogue(feedback.turns) if feedback.in_chat else feedback.turns
    kind = prompts.REWROTE if (feedback.better_reply or "").strip() else prompts.COMMENTED
    trust = prompts.TRUSTED if feedback.trusted else prompts.UNTRUSTED
    return Evidence(
        task=feedback.outcome.task,
        attempt=turns,
        feedback=feedback.outcome.feedback,
        source=f"{prompts.CHATTED if feedback.in_chat else kind} {trust}",
        today=feedback.when.date(),
        images=attachments_in(turns),
        instructions=feedback.instructions,
        tools=list(dict.fromkeys([*feedback.tools, *tools_called(turns)])),
        rules=_listed(stored.shown),
        known=_listed(stored.known),
        contrast=Feedback(messages=feedback.contrast or ()).turns,
    )


def _dialogue(turns: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What the user and the agent wrote, and the agent's calls. No tool's result, file or notice."""
    dialogue: list[BaseMessage] = []
    for turn in turns:
        if isinstance(turn, AIMessage):
            dialogue.append(AIMessage(turn.text, tool_calls=turn.tool_calls))
        elif is_users_own(turn):
            dialogue.append(HumanMessage(turn.text))
    return dialogue


def _check(reply: Reply, feedback: Feedback, stored: _Stored) -> None:
    """Leave out what the user did not say or has since changed, and account for what gave no rule."""
    newer = [rule.id for rule in stored.own if datetime.fromisoformat(rule.said) > feedback.when]
    kept = []
    for rule in reply.rules:
        if feedback.in_chat and echoes_agent(rule.text, feedback.turns):
            reply.skip(rule.text, "These are the agent's words, and only the user's own can teach.")
        elif rule.replaces in newer:
            reply.skip(rule.text, "The same user has since said otherwise.")
        else:
            kept.append(_in_known_words(rule, stored))
    reply.rules = kept
    reply.wrong = [key for key in reply.wrong if key not in newer]
    told = feedback.outcome.feedback
    if len(told) > PART_SIZE:
        reply.skip(told, _TOO_LONG)
    if told and not (reply.rules or reply.wrong or reply.skipped):
        reply.skip(told, NO_RULE)


def _in_known_words(rule: ProposedRule, stored: _Stored) -> ProposedRule:
    """A repeat of a rule that already serves this user takes its wording, so that it is not stored twice."""
    same = next((each for each in (*stored.shown, *stored.known) if each.id == rule.same_as), None)
    if same is None or stored.is_strangers(same):
        return rule
    if rule.personal != (same.user is not None) or not stands_for(same.text, rule.text):
        return replace(rule, same_as=None)
    return replace(
        rule, text=same.text, starts=rule.starts or same.starts, expires=rule.expires or same.expires
    )


def _listed(rules: Iterable[Rule]) -> dict[str, str]:
    return {rule.id: with_dates(rule) for rule in rules}


def with_dates(rule: Rule) -> str:
    ends = [f"{word} {day}" for word, day in (("from", rule.starts), ("until", rule.expires)) if day]
    return f"{rule.text} ({' '.join(ends)})" if ends else rule.text
