"""What an outcome does to a memory: its lesson, its rules and its use.

The rule behind it all: no one's words become another's instructions unless a person approved them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from reflexion_graph.memory import erasure, history, replacing, undoing, uses
from reflexion_graph.memory.lessons import lesson_of, put_once
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Outcome, Recorded
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import (
    LIVE,
    MAX_FEEDBACK,
    Lesson,
    ProposedRule,
    Rule,
    Source,
    digest,
    storable,
    timestamp,
    unique,
    words_of,
)
from reflexion_graph.memory.wording import key_of, seem_to_contradict, wording_key

Authority = Literal["person", "evaluator", "stranger"]
"""Trusted feedback sets policy. An evaluator proves a rule of the programmer's own task. All else waits."""

_REWORDING = 0.8
_OUTDATED = "It was said before the rule that it would replace."
_REWORDED = "A person changed this wording before."
_REPLACED = "It was replaced before."


def source_id(run_id: str | None, feedback: str) -> str:
    return digest("feedback", run_id and storable(run_id), storable(feedback, MAX_FEEDBACK))


def is_stored(outcome: Outcome, namespace: Namespace) -> bool:
    """Whether this feedback would change nothing, because it is known or was erased."""
    is_erased = _is_erased(outcome, namespace, _erased_at(outcome, namespace))
    return is_erased or uses.has_feedback(outcome, namespace)


def store(outcome: Outcome, layers: Sequence[Namespace], review: bool | None) -> Recorded:
    namespace = layers[-1]
    changes_rules = outcome.late or outcome.proves or outcome.wrong or outcome.clashing
    if not (changes_rules or outcome.lesson or uses.is_use(outcome)):
        return Recorded()
    erased_at = _erased_at(outcome, namespace)
    if _is_erased(outcome, namespace, erased_at):
        return Recorded(erased=True)
    if outcome.late and uses.has_feedback(outcome, namespace):
        return Recorded()

    lesson = lesson_of(outcome, source_id(outcome.run_id, outcome.feedback))
    if lesson and not outcome.late:
        lesson = put_once(namespace, lesson)
    changes = _Learning(outcome, layers, review).run(lesson) if changes_rules else Recorded(lesson=lesson)
    # The use is written last, because it says that the feedback has been learned.
    credited = uses.credit(outcome, layers, explained=bool(changes.added or changes.merged))
    if outcome.owner and _erased_at(outcome, namespace) != erased_at:
        erasure.forget_owner(namespace, outcome.owner)
        return Recorded(erased=True)
    return replace(changes, credited=tuple(credited))


class _Learning:
    """The changes to rules that one outcome makes."""

    def __init__(self, outcome: Outcome, layers: Sequence[Namespace], review: bool | None) -> None:
        self.outcome = outcome
        self.layers = layers
        self.namespace = layers[-1]
        self.review = review
        self.plan = Plan(self.namespace, outcome.by, outcome.batch)
        self.said_again: list[str] = []

    def run(self, lesson: Lesson | None) -> Recorded:
        outcome = self.outcome
        source = Source(
            id=source_id(outcome.run_id, outcome.feedback),
            owner=outcome.owner,
            said=timestamp(outcome.at),
            lesson=lesson.id if lesson else None,
            passed=outcome.passed if outcome.late else None,
            trusted=outcome.trusted,
            **words_of(outcome),
        )
        if outcome.late:
            self._take_back_failures()
            source = self._learn_all(outcome.rules, source)
            if lesson:
                lesson = replace(lesson, learned=self._wordings(source))
                self.plan.records.append(lesson)
        source = replace(source, rules=(*source.rules, *self._ask(source), *self._doubt(source)))
        self._flag_clash()
        if outcome.late:
            self._withdraw(source)
        if source.rules:
            # The same words may have been learned before, with less trust or another verdict.
            old = self.namespace.get(Source, [source.id]).get(source.id, source)
            rules = unique(old.rules, source.rules)
            self.plan.records.append(replace(source, rules=rules, serves=old.serves | source.serves))
        for proved in self.namespace.get(Lesson, outcome.proves).values():
            self._prove(proved)
        self.plan.save()
        return self._changes(lesson)

    def _authority(self, source: Source) -> Authority:
        if source.trusted and self.outcome.late:
            return "person"
        return "evaluator" if source.trusted and source.owner is None else "stranger"

    def _prove(self, lesson: Lesson) -> None:
        key = digest("proof", lesson.id, lesson.run_id)
        if lesson.state == "retired" or _was_erased(key, self.namespace):
            return
        source = Source(
            id=key,
            owner=lesson.owner or self.outcome.owner,
            said=lesson.created,
            lesson=lesson.id,
            trusted=lesson.trusted and self.outcome.trusted,
            **words_of(lesson),
        )
        unproved = {storable(text) for text in self.outcome.unproved}
        # A guess must not be learned by the next pass either.
        kept = tuple(rule for rule in lesson.rules if rule.text not in unproved)
        source = self._learn_all(kept, source)
        proved = replace(lesson, state="promoted", rules=kept, learned=self._wordings(source))
        self.plan.records += [source, proved] if kept else [proved]

    def _learn_all(self, proposals: Sequence[ProposedRule], source: Source) -> Source:
        ids, serves = [], {}
        for proposed in proposals:
            replaces = [each.replaces for each in proposals if each.text == proposed.text and each.replaces]
            rule = self._learn(proposed, replaces, source)
            ids.append(rule.id)
            serves_meanwhile = rule.state == "pending" and not self.review and rule.reason != _OUTDATED
            if source.owner and (rule.user is not None or serves_meanwhile):
                serves[rule.id] = proposed
        return replace(source, rules=unique(ids), serves=serves)

    def _learn(self, proposed: ProposedRule, replaces: Sequence[str], source: Source) -> Rule:
        plan, speaker = self.plan, self._speaker(source)
        rule = proposed.as_rule(id="", user=speaker if proposed.personal else None, forbid=proposed.forbid)
        known = plan.worded(rule)
        olds = [old for old in self._rules(replaces) if old.user in (None, speaker)]
        olds = [old for old in olds if not known or old.id != known.id]
        reason = None if rule.user is not None else self._reason_to_wait(proposed, source, known, olds)
        waiting = [each for each in plan.rules(filter(None, [proposed.same_as])) if each.state == "pending"]
        if not known or key_of(known) != key_of(rule) or known.has_expired():
            known = waiting[0] if reason and waiting else None
        rule = replace(rule, id=known.id if known else plan.new_id(key_of(rule)))
        if known:
            if known.state in (*LIVE, "rejected"):
                self.said_again.append(known.id)
            # The same words count again only if they are now trusted, and that was all that they waited for.
            may_go_in = not reason and known.state == "pending" and known.reason not in (_REWORDED, _REPLACED)
            if self._cites(known, source) and not may_go_in:
                return known
            olds = olds or plan.rules(filter(None, [known.replaced_by]))

        fields: dict[str, Any] = {"text": rule.text, "said": source.said}
        fields |= {"starts": rule.starts, "expires": rule.expires}
        fields |= {name: getattr(rule, name) for name in ("user", "tools") if getattr(rule, name)}
        if rule.forbid and not (known and known.pattern_approved):
            fields |= {"forbid": rule.forbid, "pattern_approved": False}
        elsewhere = [old for old in olds if old.namespace != self.namespace.name]
        if reason:
            fields |= {"state": "pending", "reason": reason, "replaces": [old.id for old in olds]}
            fields |= replacing.inherited(rule, elsewhere)  # Its reviewer may not name the earlier layers.
            # Nobody is asked to approve a rule that is in use, so its claim is raised on the old rule.
            if known and known.state == "promoted":
                for old in plan.rules(old.id for old in olds if old.state == "promoted"):
                    self._flag(old, f"Feedback says that rule {known.id} replaces it.")
        else:
            is_policy = rule.user is None and self._authority(source) == "person"
            fields |= {"state": "promoted", "policy": is_policy}
            olds += waiting if rule.user is None else []
            fields |= replacing.take_place(plan, rule, [old.id for old in olds], elsewhere)
        plan.change(rule.id, "learned", sources=[source.id], **fields)
        if fields.get("policy"):
            replacing.show_again(plan, rule)
        return plan.rules([rule.id])[0]

    def _withdraw(self, source: Source) -> None:
        """Take back the speaker's own rules that they now replace or call wrong. What others said stays."""
        disowned = {*self.outcome.wrong, *(rule.replaces for rule in self.outcome.rules if rule.replaces)}
        disowned -= source.serves.keys()
        if source.owner is None or not disowned:
            return
        own = self.namespace.find(Source, "owner", [source.owner]).values()
        earlier = {each.id: each for each in own if each.said <= source.said}
        said = [key for each in earlier.values() for key in each.serves if key in disowned]
        for rule in self.plan.rules(said):
            is_merged = rule.state == "replaced" and not rule.policy_since
            if rule.user is None and (rule.state == "pending" or is_merged):
                changes = [each for each in self.plan.changes(rule.id) if each.kind == "learned"]
                undoing.cancel(self.plan, [each for each in changes if earlier.keys() & each.sources])
            elif rule.user is not None and rule.state == "promoted":
                self.plan.change(rule.id, "retired", sources=[source.id], state="retired")

    def _cites(self, rule: Rule, source: Source) -> bool:
        """Whether these words have changed the rule before, as when a killed write is repeated."""
        return source.id in history.cited(history.uncancelled(self.plan.changes(rule.id)))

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
        if known and key_of(known) != wording_key(proposed.text):
            return _REWORDED
        if known and known.state == "replaced" and known.replaced_by not in {old.id for old in olds}:
            return _REPLACED
        if (not known or known.state == "rejected") and self._is_like_rejected(proposed.text):
            return "A person rejected a rule like it."
        return None

    def _is_like_rejected(self, text: str) -> bool:
        for rule, vector in self.namespace.with_vectors("state", "rejected"):
            similarity = float(self.namespace.embed([text])[0] @ vector)
            is_alike = rule.user is None and similarity >= _REWORDING
            if is_alike and not seem_to_contradict(text, rule.text, similarity):
                return True
        return False

    def _ask(self, source: Source) -> list[str]:
        """Keep the task as an open question, if the outcome says so, and return its id."""
        if not (self.outcome.question and source.task):
            return []
        asked = Rule(id="", text=storable(source.task, MAX_FEEDBACK), question=True)
        known = self.plan.worded(asked)
        key = known.id if known else self.plan.new_id(key_of(asked))
        self.plan.change(key, "learned", sources=[source.id], text=asked.text, question=True, state="pending")
        return [key]

    def _doubt(self, source: Source) -> list[str]:
        """Retire or flag the rules that the reflector found to be wrong, and return the ids of those here."""
        authority, speaker, doubted = self._authority(source), self._speaker(source), []
        for rule in self._rules(self.outcome.wrong):
            is_here = rule.namespace == self.namespace.name
            is_open = rule.state == "promoted" and not (is_here and self._cites(rule, source))
            if not is_open or rule.user not in (None, speaker):
                continue
            may_retire = authority == "person" or (authority == "evaluator" and not rule.policy)
            if is_here and (rule.user is not None or (may_retire and not self.review)):
                replacing.retire(self.plan, rule, [source.id])
            else:
                self._flag(rule, "Feedback says that it is wrong.", [source.id])
            doubted += [rule.id] if is_here else []
        return doubted

    def _flag_clash(self) -> None:
        rules = self._rules(self.outcome.clashing)
        for rule in rules:
            others = ", ".join(other.id for other in rules if other.id != rule.id)
            if others and not rule.flag and rule.state == "promoted":
                self._flag(rule, f"The agent could not keep both this rule and {others}.")

    def _flag(self, rule: Rule, flag: str, sources: Sequence[str] = ()) -> None:
        """An earlier layer gets none of the words, which belong to this namespace."""
        if rule.namespace == self.namespace.name:
            self.plan.change(rule.id, "flagged", sources=sources, flag=flag)
        elif not rule.flag:
            plan = Plan(next(layer for layer in self.layers if layer.name == rule.namespace), self.outcome.by)
            plan.change(rule.id, "flagged", flag=flag)
            plan.save()

    def _take_back_failures(self) -> None:
        """A pass replaces an earlier failure of the run. What a person has reviewed since then stays."""
        outcome = self.outcome
        if not outcome.passed or uses.use_of(outcome, self.namespace).trusted > outcome.trusted:
            return
        sources = self.namespace.find(Source, "run", [digest(outcome.run_id)]).values()
        failures = [each for each in sources if each.passed is False and each.trusted <= outcome.trusted]
        ids = {source.id for source in failures}
        taken_back = []
        for rule in self.plan.rules(key for source in failures for key in source.rules):
            changes = history.uncancelled(self.plan.changes(rule.id))
            caused = [change for change in changes if not ids.isdisjoint(change.sources)]
            reviews = [change for change in changes if change.kind in history.REVIEWS]
            taken_back += [each for each in caused if not reviews or reviews[-1].revision < each.revision]
        undoing.cancel(self.plan, taken_back)

    def _rules(self, ids: Sequence[str]) -> list[Rule]:
        """From this namespace, or else from the latest layer that has them."""
        found = {key: rule for layer in self.layers[:-1] for key, rule in layer.get(Rule, ids).items()}
        return list((found | {rule.id: rule for rule in self.plan.rules(ids)}).values())

    def _speaker(self, source: Source) -> str | None:
        """The `user` of a personal rule from this source. With no user, it serves the thread."""
        if source.owner != self.outcome.owner:
            return None
        return source.owner if self.outcome.user is None else self.outcome.user

    def _wordings(self, source: Source) -> dict[str, str]:
        return {rule.id: key_of(rule) for rule in self.plan.rules(source.rules)}

    def _changes(self, lesson: Lesson | None) -> Recorded:
        rules = self.plan.rules(self.plan.before)
        known = [(before, rule) for rule in rules if (before := self.plan.before[rule.id])]
        unmoved = {rule.id for before, rule in known if before.state == rule.state}
        added = [each for each in rules if each.state in LIVE and each.id not in unmoved]
        return Recorded(
            lesson=lesson,
            added=tuple(rule for rule in added if not rule.question),
            merged=tuple(rule for rule in self.plan.rules(self.said_again) if rule not in added),
            flagged=tuple(rule for before, rule in known if rule.flag and not before.flag),
            retired=tuple(rule for before, rule in known if before.state in LIVE and rule.state not in LIVE),
        )


def _erased_at(outcome: Outcome, namespace: Namespace) -> str:
    """When its owner was last erased, or nothing."""
    return namespace.erased([outcome.owner]).get(outcome.owner, "") if outcome.owner else ""


def _is_erased(outcome: Outcome, namespace: Namespace, erased_at: str) -> bool:
    if outcome.at and erased_at >= timestamp(outcome.at):
        return True
    return outcome.late and _was_erased(source_id(outcome.run_id, outcome.feedback), namespace)


def _was_erased(source: str, namespace: Namespace) -> bool:
    return any(each.erased for each in namespace.get(Source, [source]).values())
