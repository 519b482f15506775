"""What an outcome does to a memory: its lesson, its rules and its use.

The rule behind it all: no one's words become another's instructions unless a person approved them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from reflexion_graph.memory import erasure, history, uses
from reflexion_graph.memory.listing import lessons_with_state
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Changes, Outcome
from reflexion_graph.memory.patterns import checked_pattern
from reflexion_graph.memory.plan import Plan, batch_name, inherited
from reflexion_graph.memory.records import (
    LIVE,
    MAX_FEEDBACK,
    MAX_TASK,
    Lesson,
    ProposedRule,
    Rule,
    Source,
    digest,
    owner_of,
    storable,
    timestamp,
)
from reflexion_graph.memory.reviewing import check_dates, tool_names
from reflexion_graph.memory.wording import key_of, seem_to_contradict, wording

Authority = Literal["person", "evaluator", "stranger"]
"""Trusted feedback sets policy. An evaluator proves a rule of the programmer's own task. All else waits."""

_REWORDING = 0.8
_OUTDATED = "It was said before the rule that it would replace."
_REWORDED = "A person changed this wording before."
_REPLACED = "It was replaced before."


def is_recorded(outcome: Outcome, namespace: Namespace) -> bool:
    """Whether this feedback would change nothing, because it is known or was erased."""
    return _is_erased(outcome, namespace) or uses.has_feedback(outcome, namespace)


def record(outcome: Outcome, layers: Sequence[Namespace], review: bool | None) -> Changes:
    namespace = layers[-1]
    outcome = _storable(outcome)
    owner = owner_of(outcome.user, outcome.thread)
    erased_before = namespace.erased([owner] if owner else [])
    if _is_erased(outcome, namespace):
        return Changes(erased=True)
    if outcome.late and uses.has_feedback(outcome, namespace):
        return Changes()

    lesson = _lesson(outcome, namespace)
    changes = Changes()
    if outcome.proves or outcome.wrong or outcome.clashing or outcome.late:
        changes, lesson = _Learning(outcome, layers, review).run(lesson)
    elif lesson:
        namespace.put(lesson)
    # The use is written last, because it says that the feedback has been learned.
    credited = uses.record(outcome, layers, explained=bool(changes.added or changes.merged))
    if owner and namespace.erased([owner]) != erased_before:
        erasure.forget_owner(namespace, owner)
        return Changes(erased=True)
    return replace(changes, lesson=lesson, credited=tuple(credited))


@dataclass
class _Learning:
    outcome: Outcome
    layers: Sequence[Namespace]
    review: bool | None

    def __post_init__(self) -> None:
        self.namespace = self.layers[-1]
        self.plan = Plan(self.namespace, self.outcome.by, self.outcome.batch)
        self.said_again: list[str] = []

    def run(self, lesson: Lesson | None) -> tuple[Changes, Lesson | None]:
        outcome, plan = self.outcome, self.plan
        if outcome.late and outcome.passed and not uses.is_overruled(outcome, self.namespace):
            self._take_back_failures()
        source = _source(outcome, lesson)
        source = self._learn_all(outcome.rules if outcome.late else (), source)
        if lesson and outcome.late:
            lesson = replace(lesson, learned=self._wordings(source))
        source = self._ask(source) if outcome.question and outcome.task else source
        source = self._doubt(source)
        self._flag_clash()
        records: list[Source | Lesson] = [self._with_earlier(source), *filter(None, [lesson])]
        if outcome.late:
            self._withdraw(source)
        for proved in self.namespace.get(Lesson, outcome.proves).values():
            records += self._prove(proved)
        plan.save(*(each for each in records if isinstance(each, Lesson) or each.rules))
        return self._changes(), lesson

    def _authority(self, source: Source) -> Authority:
        if not source.trusted:
            return "stranger"
        if self.outcome.late:
            return "person"
        return "evaluator" if source.owner is None else "stranger"

    def _prove(self, lesson: Lesson) -> list[Source | Lesson]:
        key = digest("proof", lesson.id, lesson.run_id)
        known = self.namespace.get(Source, [key])
        if lesson.state == "retired" or any(each.erased for each in known.values()):
            return []
        source = Source(
            id=key,
            owner=lesson.owner or owner_of(self.outcome.user, self.outcome.thread),
            said=lesson.created,
            task=lesson.task,
            feedback=lesson.feedback,
            reply=lesson.reply,
            model=lesson.model,
            run_id=lesson.run_id,
            lesson=lesson.id,
            trusted=lesson.trusted and self.outcome.trusted,
        )
        unproved = {storable(text) for text in self.outcome.unproved}
        # A guess must not be learned by the next pass either.
        kept = tuple(rule for rule in lesson.rules if rule.text not in unproved)
        source = self._learn_all(kept, source)
        return [source, replace(lesson, state="promoted", rules=kept, learned=self._wordings(source))]

    def _learn_all(self, proposals: Sequence[ProposedRule], source: Source) -> Source:
        rules, serves = list(source.rules), dict(source.serves)
        for proposed in proposals:
            replaces = [each.replaces for each in proposals if each.text == proposed.text]
            rule = self._learn(proposed, replaces, source)
            rules.append(rule.id)
            serves_meanwhile = rule.state == "pending" and not self.review and rule.reason != _OUTDATED
            if source.owner and (rule.user is not None or serves_meanwhile):
                serves[rule.id] = proposed
        return replace(source, rules=tuple(dict.fromkeys(rules)), serves=serves)

    def _learn(self, proposed: ProposedRule, replaces: Sequence[str | None], source: Source) -> Rule:
        plan, speaker = self.plan, self._speaker(source)
        rule = Rule(
            id="",
            text=proposed.text,
            user=speaker if proposed.personal else None,
            starts=proposed.starts,
            expires=proposed.expires,
            tools=proposed.tools,
            forbid=proposed.forbid,
        )
        known = plan.worded(rule)
        olds = [old for old in self._rules(replaces) if old.user in (None, speaker)]
        olds = [old for old in olds if not known or old.id != known.id]
        reason = None if rule.user is not None else self._reason_to_wait(proposed, source, known, olds)
        waiting = [each for each in plan.rules(filter(None, [proposed.same_as])) if each.state == "pending"]
        if not known or key_of(known) != key_of(rule) or known.has_expired():
            known = waiting[0] if reason and waiting else None
        rule = replace(rule, id=known.id if known else plan.new_id(key_of(rule)))
        if known and known.state in (*LIVE, "rejected"):
            self.said_again.append(known.id)
        # The same words count again only if they are now trusted, and that was all that they waited for.
        may_go_in = known and known.state == "pending" and known.reason not in (_REWORDED, _REPLACED)
        if known and self._cites(known, source) and (reason or not may_go_in):
            return known
        if known and known.replaced_by and not olds:
            olds = plan.rules([known.replaced_by])

        fields: dict[str, Any] = {"text": rule.text, "said": source.said}
        fields |= {"starts": rule.starts, "expires": rule.expires}
        fields |= {name: getattr(rule, name) for name in ("user", "tools") if getattr(rule, name)}
        if rule.forbid and not (known and known.pattern_approved):
            fields |= {"forbid": rule.forbid, "pattern_approved": False}
        elsewhere = [old for old in olds if old.namespace != self.namespace.name]
        if reason:
            fields |= {"state": "pending", "reason": reason, "replaces": [old.id for old in olds]}
            fields |= inherited(rule, elsewhere)  # Whoever approves it may not name the earlier layers.
            self._flag_disputed(known, olds)
        else:
            is_policy = rule.user is None and self._authority(source) == "person"
            fields |= {"state": "promoted", "policy": is_policy}
            olds += waiting if rule.user is None else []
            fields |= plan.replace(rule, [old.id for old in olds if old.id != rule.id], elsewhere)
        plan.change(rule.id, "learned", sources=[source.id], **fields)
        return plan.rules([rule.id])[0]

    def _withdraw(self, source: Source) -> None:
        """Take back the speaker's own rules that they now replace or call wrong. What others said stays."""
        disowned = {*self.outcome.wrong, *(rule.replaces for rule in self.outcome.rules if rule.replaces)}
        disowned -= source.serves.keys()
        if source.owner is None or not disowned:
            return
        own = self.namespace.find(Source, "owner", [source.owner]).values()
        earlier = {each.id: each for each in own if each.said <= source.said}
        for rule in self.plan.rules(
            key for each in earlier.values() for key in each.serves if key in disowned
        ):
            is_merged = rule.state == "replaced" and not rule.policy_since
            if rule.user is None and (rule.state == "pending" or is_merged):
                changes = [each for each in self.plan.changes(rule.id) if each.kind == "learned"]
                self.plan.cancel([each for each in changes if not earlier.keys().isdisjoint(each.sources)])
            elif rule.user is not None and rule.state == "promoted":
                self.plan.change(rule.id, "retired", sources=[source.id], state="retired")

    def _flag_disputed(self, known: Rule | None, olds: Sequence[Rule]) -> None:
        """Nobody is asked to approve a rule that is in use, so its claim is raised on the old rule."""
        if known and known.state == "promoted":
            for old in self.plan.rules(old.id for old in olds if old.state == "promoted"):
                self.plan.change(old.id, "flagged", flag=f"Feedback says that rule {known.id} replaces it.")

    def _cites(self, rule: Rule, source: Source) -> bool:
        """Whether these words have changed the rule before, as when a killed write is repeated."""
        return any(source.id in change.sources for change in history.uncancelled(self.plan.changes(rule.id)))

    def _reason_to_wait(
        self, proposed: ProposedRule, source: Source, known: Rule | None, olds: Sequence[Rule]
    ) -> str | None:
        authority = self._authority(source)
        if proposed.hold:
            return proposed.hold
        if proposed.personal:
            return "It is about one person, and nobody said who the user is."
        if any(old.state in LIVE and old.said > source.said for old in olds):
            return _OUTDATED
        if self.review:
            return "Every rule that a model writes is reviewed."
        if authority == "stranger" and self.review is None:
            return "It came from a user, and nobody has approved it for others."
        if authority != "person" and any(old.policy and old.state == "promoted" for old in olds):
            return "It would replace a rule that a person stands behind."
        if known and key_of(known) != key_of(Rule(id="", text=proposed.text)):
            return _REWORDED
        if known and known.state == "replaced" and known.replaced_by not in {old.id for old in olds}:
            return _REPLACED
        if (not known or known.state == "rejected") and self._is_like_rejected(proposed.text):
            return "A person rejected a rule like it."
        return None

    def _is_like_rejected(self, text: str) -> bool:
        table = self.namespace.rules_table()
        rows = self.namespace.backend.find(table, "state", ["rejected"], vectors=True) if table else []
        for rule, vector in self.namespace.with_vectors(rows):
            similarity = float(self.namespace.embed([text])[0] @ vector)
            is_alike = rule.user is None and similarity >= _REWORDING
            if is_alike and not seem_to_contradict(text, rule.text, similarity):
                return True
        return False

    def _ask(self, source: Source) -> Source:
        question = Rule(id="", text=storable(source.task, MAX_FEEDBACK), question=True)
        known = self.plan.worded(question)
        key = known.id if known else self.plan.new_id(key_of(question))
        self.plan.change(
            key, "learned", sources=[source.id], text=question.text, question=True, state="pending"
        )
        return replace(source, rules=(*source.rules, key))

    def _doubt(self, source: Source) -> Source:
        """Retire or flag the rules that the reflector found to be wrong."""
        authority, speaker, doubted = self._authority(source), self._speaker(source), []
        complaint = "Feedback says that it is wrong."
        for rule in self._rules(self.outcome.wrong):
            if rule.user not in (None, speaker) or rule.state != "promoted":
                continue
            if rule.namespace != self.namespace.name:
                self._flag_elsewhere(rule, complaint)
                continue
            if self._cites(rule, source):
                continue
            may_retire = authority == "person" or (authority == "evaluator" and not rule.policy)
            if rule.user is not None or (may_retire and not self.review):
                self.plan.keep_replaced(rule)
                self.plan.change(rule.id, "retired", sources=[source.id], state="retired")
            else:
                self.plan.change(rule.id, "flagged", sources=[source.id], flag=complaint)
            doubted.append(rule.id)
        return replace(source, rules=(*source.rules, *doubted))

    def _flag_clash(self) -> None:
        rules = self._rules(self.outcome.clashing)
        for rule in rules:
            others = ", ".join(other.id for other in rules if other.id != rule.id)
            flag = f"The agent could not keep both this rule and {others}."
            if not others or rule.flag or rule.state != "promoted":
                continue
            if rule.namespace == self.namespace.name:
                self.plan.change(rule.id, "flagged", flag=flag)
            else:
                self._flag_elsewhere(rule, flag)

    def _flag_elsewhere(self, rule: Rule, flag: str) -> None:
        """An earlier layer gets none of the words, which belong to this namespace."""
        if not rule.flag:
            plan = Plan(next(layer for layer in self.layers if layer.name == rule.namespace), self.outcome.by)
            plan.change(rule.id, "flagged", flag=flag)
            plan.save()

    def _take_back_failures(self) -> None:
        """A pass replaces an earlier failure of the run. What a person has reviewed since then stays."""
        sources = self.namespace.find(Source, "run", [digest(self.outcome.run_id)]).values()
        failures = [each for each in sources if each.passed is False and each.trusted <= self.outcome.trusted]
        ids = {source.id for source in failures}
        taken_back = []
        for rule in self.plan.rules(key for source in failures for key in source.rules):
            changes = history.uncancelled(self.plan.changes(rule.id))
            caused = [change for change in changes if not ids.isdisjoint(change.sources)]
            reviews = [change for change in changes if change.kind in history.REVIEWS]
            taken_back += [each for each in caused if not reviews or reviews[-1].revision < each.revision]
        self.plan.cancel(taken_back)

    def _rules(self, ids: Sequence[str | None]) -> list[Rule]:
        """From this namespace, or else from the latest layer that has them."""
        wanted = [key for key in ids if key]
        found = {key: rule for layer in self.layers[:-1] for key, rule in layer.get(Rule, wanted).items()}
        return list((found | {rule.id: rule for rule in self.plan.rules(wanted)}).values())

    def _speaker(self, source: Source) -> str | None:
        """The `user` of a personal rule from this source. With no user, it serves the thread."""
        if source.owner != owner_of(self.outcome.user, self.outcome.thread):
            return None
        return source.owner if self.outcome.user is None else self.outcome.user

    def _with_earlier(self, source: Source) -> Source:
        """The same words may have been learned before, with less trust or another verdict."""
        for earlier in self.namespace.get(Source, [source.id] if source.rules else []).values():
            rules = tuple(dict.fromkeys([*earlier.rules, *source.rules]))
            return replace(source, rules=rules, serves=earlier.serves | source.serves)
        return source

    def _wordings(self, source: Source) -> dict[str, str]:
        return {rule.id: key_of(rule) for rule in self.plan.rules(source.rules)}

    def _has_entered(self, rule: Rule) -> bool:
        before = self.plan.before.get(rule.id, rule)
        return rule.state in LIVE and not rule.question and (before is None or before.state != rule.state)

    def _changes(self) -> Changes:
        rules = self.plan.rules(self.plan.before)
        added = [rule for rule in rules if self._has_entered(rule)]
        known = [(before, rule) for rule in rules if (before := self.plan.before[rule.id])]
        return Changes(
            added=tuple(added),
            merged=tuple(rule for rule in self.plan.rules(self.said_again) if rule not in added),
            flagged=tuple(rule for before, rule in known if rule.flag and not before.flag),
            retired=tuple(rule for before, rule in known if before.state in LIVE and rule.state not in LIVE),
        )


def _storable(outcome: Outcome) -> Outcome:
    rules = []
    for rule in outcome.rules:
        check_dates(rule.starts, rule.expires)
        forbid = rule.forbid and checked_pattern(rule.forbid)
        if text := storable(rule.text):
            rules.append(replace(rule, text=text, tools=tool_names(rule.tools), forbid=forbid or None))
    return replace(
        outcome,
        task=storable(outcome.task, MAX_TASK),
        lesson=outcome.lesson and storable(outcome.lesson),
        feedback=storable(outcome.feedback, MAX_FEEDBACK),
        reply=storable(outcome.reply, MAX_FEEDBACK),
        task_id=outcome.task_id and storable(outcome.task_id),
        run_id=storable(outcome.run_id),
        model=outcome.model and storable(outcome.model),
        rules=rules,
    )


def source_id(run_id: str | None, feedback: str) -> str:
    return digest("feedback", run_id and storable(run_id), storable(feedback, MAX_FEEDBACK))


def _is_erased(outcome: Outcome, namespace: Namespace) -> bool:
    owner = owner_of(outcome.user, outcome.thread)
    if owner and outcome.at and namespace.erased([owner]).get(owner, "") >= timestamp(outcome.at):
        return True
    sources = namespace.get(Source, [source_id(outcome.run_id, outcome.feedback)] if outcome.late else [])
    return any(source.erased for source in sources.values())


def _source(outcome: Outcome, lesson: Lesson | None) -> Source:
    return Source(
        id=source_id(outcome.run_id, outcome.feedback),
        owner=owner_of(outcome.user, outcome.thread),
        said=timestamp(outcome.at),
        task=outcome.task,
        feedback=outcome.feedback,
        reply=outcome.reply,
        model=outcome.model,
        run_id=outcome.run_id,
        lesson=lesson.id if lesson else None,
        passed=outcome.passed if outcome.late else None,
        trusted=outcome.trusted,
    )


def _lesson(outcome: Outcome, namespace: Namespace) -> Lesson | None:
    """The same wording on the same task is stored once."""
    if not outcome.lesson:
        return None
    owner = owner_of(outcome.user, outcome.thread)
    task = source_id(outcome.run_id, outcome.feedback) if outcome.late else outcome.task_id or outcome.task
    key = digest("lesson", task, wording(outcome.lesson), owner)
    for known in lessons_with_state(namespace, namespace.get(Lesson, [key]).values()):
        if known.state != "retired" and not outcome.late:
            return known
    return Lesson(
        id=key,
        text=outcome.lesson,
        rules=() if outcome.late else tuple(outcome.rules),
        task=outcome.task,
        task_id=outcome.task_id,
        feedback=outcome.feedback,
        reply=outcome.reply,
        run_id=outcome.run_id,
        model=outcome.model,
        created=timestamp(),
        owner=owner,
        trusted=outcome.trusted,
        late=outcome.late,
        batch=batch_name(outcome.batch),
    )
