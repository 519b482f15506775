"""Learning from what a person says: a rating, a comment, a rewritten reply, or their words in the chat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.constants import TAG_NOSTREAM

from reflexion_graph.core.identity import is_users_own
from reflexion_graph.core.trajectory import attachments_in
from reflexion_graph.core.usage import Usage
from reflexion_graph.learning.conversation import Conversation
from reflexion_graph.learning.logs.merging import stands_for
from reflexion_graph.learning.outcomes import Namespace, Skipped, record, with_proposals
from reflexion_graph.learning.privacy import masked
from reflexion_graph.learning.provenance import copies_from, echoes_agent
from reflexion_graph.learning.reflector import PART_SIZE, Evidence, prompt_for, write_lesson
from reflexion_graph.memory import Outcome, Playbook, ProposedRule, Rule
from reflexion_graph.models import Model, redact
from reflexion_graph.prompts import reflector as prompts
from reflexion_graph.runtime.calls import Calls
from reflexion_graph.runtime.usage import Meter

_SIMILAR_RULES = 30
_OWN_RULES = 60
"""The reflector is shown this many stored rules, so that it can say which it repeats or replaces."""
_NO_REPLY = "The reflector gave no reply. Nothing was recorded, so the same feedback can be given again."
NO_RULE = "The reflector found nothing in it that would matter in another conversation."
_ERASED = "The user's words were erased meanwhile."
_TOO_LONG = f"It is over {PART_SIZE:,} characters, so its middle may not have been read. Give it in parts."
_OUTDATED = "The same user has since said otherwise."
_NOT_THE_USERS = "These are the agent's words, and only the user's own can teach."


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """What a person made of a conversation. `Learner.learn` describes the fields."""

    passed: bool | None = None
    comment: str = ""
    better_reply: str = ""
    in_chat: bool = False
    """Whether `comment` is what the user wrote in the conversation itself."""
    trusted: bool = False
    user: str | None = None
    thread: str | None = None
    at: datetime = field(default_factory=lambda: datetime.now().astimezone())
    batch: str | None = None
    by: str | None = None
    contrast: Sequence[BaseMessage] = ()

    @property
    def text(self) -> str:
        rewritten = self.better_reply and prompts.BETTER_REPLY.format(reply=self.better_reply)
        return redact(f"{self.comment}\n\n{rewritten}".strip())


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
    strangers: Sequence[Rule] = ()
    """Those of `known` that someone else said, and that wait for review."""


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """Asks `reflector` about feedback, and writes the answer to one namespace of `memory`."""

    reflector: Model
    memory: Playbook
    calls: Calls
    namespace: Namespace = None
    template: str | None = None
    config: RunnableConfig | None = None

    async def learn(
        self, conversation: Conversation, feedback: Feedback, tools: Sequence[str] = ()
    ) -> Learned:
        """`tools` are the names of the agent's tools, besides those that it called."""
        meter = Meter("reflector")
        outcome = _outcome(conversation, feedback)
        if await self.calls.run(lambda: self._is_known(outcome), queued=False):
            return Learned(run_id=outcome.run_id, usage=meter.usage, repeated=True)
        stored = await self.calls.run(lambda: self._stored(conversation, outcome), queued=False)
        outcome = replace(outcome, shown=[rule.id for rule in stored.shown])

        skipped: list[Skipped] = []
        if feedback.text or feedback.passed is False:
            config = merge_configs(
                ensure_config(self.config),
                {"callbacks": [meter], "tags": [TAG_NOSTREAM], "metadata": {"reflexion_role": "reflector"}},
            )
            evidence = _evidence(conversation, feedback, tools, stored)
            outcome, skipped = await self._reflect(outcome, evidence, stored.strangers, config)
            if outcome.lesson is None:
                lost = Skipped(masked(feedback.text or outcome.task), _NO_REPLY)
                return Learned(run_id=outcome.run_id, usage=meter.usage, skipped=[lost])
            outcome, skipped = _checked(outcome, skipped, conversation, feedback, stored)

        # The lesson is not stored: no later task is this run's, and it may hold the user's own rules.
        changes = await record(replace(outcome, lesson=None), self.memory, self.calls, self.namespace)
        if changes.erased:
            return Learned(run_id=outcome.run_id, usage=meter.usage, skipped=[Skipped("", _ERASED)])
        return Learned(
            run_id=outcome.run_id,
            usage=meter.usage,
            lesson=outcome.lesson,
            rules=changes.added,
            skipped=skipped,
            question=outcome.question,
            merged=changes.merged,
            credited=changes.credited,
            flagged=changes.flagged,
            retired=changes.retired,
        )

    def _is_known(self, outcome: Outcome) -> bool:
        as_stored = replace(outcome, feedback=masked(outcome.feedback))
        return self.memory.has_verdict(as_stored, namespace=self.namespace)

    def _stored(self, conversation: Conversation, outcome: Outcome) -> _Stored:
        whose: dict[str, Any] = {"namespace": self.namespace, "user": outcome.user, "thread": outcome.thread}
        shown = self.memory.as_shown(conversation.mark.model_dump(), **whose)
        if outcome.passed and not outcome.feedback:
            return _Stored(shown)
        own = self.memory.own_rules(**whose)[-_OWN_RULES:]
        similar = self.memory.similar(f"{outcome.feedback}\n{outcome.task}", limit=_SIMILAR_RULES, **whose)
        # The user's own wording of a rule that waits takes the place of a stranger's.
        rules = {rule.id: rule for rule in (*similar, *own)}
        known = [rule for rule in rules.values() if all(rule.id != each.id for each in shown)]
        if outcome.trusted:  # What the reflector writes now goes into use, so no waiting words may steer it.
            return _Stored(_in_use(shown), _in_use(known), own)
        strangers = [rule for rule in known if rule.state == "pending" and rule not in own]
        return _Stored(shown, known, own, strangers)

    async def _reflect(
        self, outcome: Outcome, evidence: Evidence, strangers: Sequence[Rule], config: RunnableConfig
    ) -> tuple[Outcome, list[Skipped]]:
        """Ask the reflector. If it copies a stranger's waiting words, ask again without showing them."""
        template = self.template or (prompts.TOLD if outcome.feedback else prompts.RATED)

        async def ask(given: Evidence) -> tuple[Outcome, list[Skipped]]:
            lesson = await write_lesson(given, self.reflector, template, self.calls, config)
            answered = replace(outcome, lesson=lesson, model=self.reflector.name)
            return with_proposals(
                answered, given.labelled, () if isinstance(given.attempt, str) else given.attempt
            )

        first, skipped = await ask(evidence)
        theirs = _listed(strangers)
        without_theirs = replace(evidence, known=[rule for rule in evidence.known if rule not in theirs])
        written = [each.text for each in first.rules] + [each.text for each in skipped]
        # With no user and no thread, a waiting rule is shown to nobody but a reviewer.
        is_served = outcome.user is not None or outcome.thread is not None
        if not (
            is_served
            and copies_from(written, [rule.text for rule in strangers], prompt_for(without_theirs, template))
        ):
            return first, skipped
        second, skipped = await ask(without_theirs)
        if len(second.rules) == len(first.rules):
            pairs = zip(second.rules, first.rules, strict=True)
            second = replace(second, rules=[replace(new, same_as=old.same_as) for new, old in pairs])
        return second, skipped


def _outcome(conversation: Conversation, feedback: Feedback) -> Outcome:
    asked = conversation.asked or conversation.said
    return Outcome(
        # Words in the chat are about the last reply, and a reviewer has no need of what came before.
        task="\n".join(asked[-1:] if feedback.in_chat else asked),
        run_id=conversation.run_id,
        passed=feedback.passed,
        feedback=feedback.text,
        reply=conversation.reply,
        final=True,
        late=True,
        trusted=feedback.trusted,
        user=feedback.user,
        thread=feedback.thread,
        at=feedback.at,
        batch=feedback.batch,
        by=feedback.by,
    )


def _evidence(
    conversation: Conversation,
    feedback: Feedback,
    tools: Sequence[str],
    stored: _Stored,
) -> Evidence:
    turns = _dialogue(conversation.turns) if feedback.in_chat else conversation.turns
    kind = prompts.REWROTE if feedback.better_reply else prompts.COMMENTED
    trust = prompts.TRUSTED if feedback.trusted else prompts.UNTRUSTED
    return Evidence(
        task="\n".join(conversation.asked or conversation.said),
        attempt=turns,
        feedback=feedback.text,
        source=f"{prompts.CHATTED if feedback.in_chat else kind} {trust}",
        today=feedback.at.date(),
        images=attachments_in(turns),
        instructions=conversation.instructions,
        tools=list(dict.fromkeys([*tools, *conversation.tools_called])),
        rules=_listed(stored.shown),
        known=_listed(stored.known),
        contrast=feedback.contrast,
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


def _checked(
    outcome: Outcome, skipped: list[Skipped], conversation: Conversation, feedback: Feedback, stored: _Stored
) -> tuple[Outcome, list[Skipped]]:
    """Leave out what the user did not say or has since changed, and account for what gave no rule."""
    newer = [rule.id for rule in stored.own if datetime.fromisoformat(rule.said) > feedback.at]
    rules = []
    for rule in outcome.rules:
        if feedback.in_chat and echoes_agent(rule.text, conversation.turns):
            skipped = [*skipped, Skipped(masked(rule.text), _NOT_THE_USERS)]
        elif rule.replaces in newer:
            skipped = [*skipped, Skipped(masked(rule.text), _OUTDATED)]
        else:
            rules.append(_in_known_words(rule, stored))
    outcome = replace(outcome, rules=rules, wrong=[key for key in outcome.wrong if key not in newer])
    if len(feedback.text) > PART_SIZE:
        skipped = [*skipped, Skipped(masked(feedback.text), _TOO_LONG)]
    if outcome.rules or outcome.wrong:
        return outcome, skipped
    if feedback.text and not skipped:
        skipped = [Skipped(masked(feedback.text), NO_RULE)]
    if feedback.passed is False and conversation.asked:
        return replace(outcome, question=True, task=conversation.asked[-1]), skipped
    return outcome, skipped


def _in_known_words(rule: ProposedRule, stored: _Stored) -> ProposedRule:
    """A repeat of a rule that already serves this user takes its wording, so that it is not stored twice."""
    serving = (each for each in (*stored.shown, *stored.known) if each not in stored.strangers)
    same = next((each for each in serving if each.id == rule.same_as), None)
    if same is None:
        return rule
    if rule.personal != (same.user is not None) or not stands_for(same.text, rule.text):
        return replace(rule, same_as=None)
    return replace(
        rule, text=same.text, starts=rule.starts or same.starts, expires=rule.expires or same.expires
    )


def _in_use(rules: Iterable[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.state != "pending"]


def _listed(rules: Iterable[Rule]) -> list[dict[str, str]]:
    return [{"id": rule.id, "text": with_dates(rule)} for rule in rules]


def with_dates(rule: Rule) -> str:
    ends = [f"{word} {day}" for word, day in (("from", rule.starts), ("until", rule.expires)) if day]
    return f"{rule.text} ({' '.join(ends)})" if ends else rule.text
