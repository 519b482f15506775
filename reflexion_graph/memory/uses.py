"""The record of each run's use of the rules, and the counts that follow. Counts flag a rule, and no more."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reflexion_graph.memory import in_use
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Outcome
from reflexion_graph.memory.records import MAX_FEEDBACK, Rule, Use, digest, storable, timestamp, unique

_RECENT_USES = 10
"""A rule is judged on its latest uses, so a long good record cannot hide that it has become wrong."""
_FAILURES_TO_FLAG = 5
_PASS_RATE = 0.2


def use_id(run_id: str) -> str:
    return digest(storable(run_id))


def feedback_key(text: str, passed: bool | None, trusted: bool) -> str:
    return digest(storable(text, MAX_FEEDBACK), passed, trusted)


def use_of(outcome: Outcome, namespace: Namespace) -> Use:
    """What is stored of its run so far, which may be nothing."""
    key = use_id(outcome.run_id)
    return namespace.get(Use, [key]).get(key, Use(id=key, time=timestamp()))


def has_feedback(outcome: Outcome, namespace: Namespace) -> bool:
    use = use_of(outcome, namespace)
    heard = {feedback_key(outcome.feedback, outcome.passed, trusted) for trusted in (outcome.trusted, True)}
    is_settled = outcome.passed in (None, use.passed) or use.trusted > outcome.trusted
    return is_settled and not heard.isdisjoint(use.feedback)


def is_use(outcome: Outcome) -> bool:
    """Whether it is feedback, or the end of a run that met some rule."""
    has_ended = outcome.final or outcome.passed
    return outcome.late or bool(has_ended and (outcome.shown or outcome.checked or outcome.broken))


def credit(outcome: Outcome, layers: Sequence[Namespace], *, explained: bool) -> list[Rule]:
    """Write the run's use in each layer whose rules it concerns, and return the rules whose counts moved."""
    # A pass that needed a second trial says that something was missing, and no more.
    passed = None if outcome.passed and outcome.trial > 1 and not outcome.late else outcome.passed
    is_trusted = outcome.late and outcome.trusted
    heard = feedback_key(outcome.feedback, outcome.passed, outcome.trusted)
    ids = {*outcome.shown, *outcome.checked, *outcome.broken}
    credited = []
    for layer in layers if is_use(outcome) else ():
        # The store is asked only for the rules that this process does not hold.
        rules = {rule.id: rule for rule in in_use.shared_rules(layer).rules if rule.id in ids} if ids else {}
        rules |= layer.get(Rule, ids - rules.keys())
        is_learned_here = outcome.late and layer is layers[-1]
        if not (rules or is_learned_here):
            continue
        old = use_of(outcome, layer)
        new = replace(
            old,
            shown=unique(old.shown, filter(rules.get, outcome.shown)),
            checked=unique(old.checked, filter(rules.get, outcome.checked)),
            broken=unique(old.broken, filter(rules.get, outcome.broken)),
            feedback=unique(old.feedback, [heard] if is_learned_here else []),
            batch=outcome.batch or old.batch,
        )
        if passed is not None and is_trusted >= old.trusted and (outcome.late or not old.feedback):
            new = replace(new, passed=passed, trusted=is_trusted, explained=explained)
        if new != old:
            layer.put(new)
        if new.passed != old.passed:
            credited += [rules[key] for key in new.shown if key in rules]
    return credited


def with_counts(rules: Sequence[Rule], uses: Iterable[Use]) -> list[Rule]:
    checked, broken = Counter[str](), Counter[str]()
    judged = defaultdict[str, list[Use]](list)
    for use in sorted(uses, key=lambda use: use.time):
        checked.update(use.checked)
        broken.update(use.broken)
        for key in use.shown if use.passed is not None else ():
            judged[key].append(use)
    counted = []
    for rule in rules:
        verdicts = Counter(use.passed for use in judged[rule.id])
        if not rule.flag and rule.state == "promoted" and _keeps_failing(rule, judged[rule.id]):
            rule = replace(rule, flag="Most recent runs that were shown it failed.")
        rule = replace(rule, passes=verdicts[True], failures=verdicts[False])
        counted.append(replace(rule, checked=checked[rule.id], broken=broken[rule.id]))
    return counted


def _keeps_failing(rule: Rule, uses: Sequence[Use]) -> bool:
    telling = [use for use in uses if use.time > rule.reviewed and (use.passed or not use.explained)]
    verdicts = [use.passed for use in telling[-_RECENT_USES:]]
    return verdicts.count(False) >= _FAILURES_TO_FLAG and verdicts.count(True) < _PASS_RATE * len(verdicts)
