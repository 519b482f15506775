"""The record of each run's use of the rules, and the counts that follow. Counts flag a rule, and no more."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Outcome
from reflexion_graph.memory.plan import batch_name
from reflexion_graph.memory.records import MAX_FEEDBACK, Rule, Use, digest, storable, timestamp

_RECENT_USES = 10
"""A rule is judged on its latest uses, so a long good record cannot hide that it has become wrong."""
_FAILURES_TO_FLAG = 5
_PASS_RATE = 0.2


def has_feedback(outcome: Outcome, namespace: Namespace) -> bool:
    use = _use_of(outcome, namespace)
    heard = {_feedback_key(outcome), _feedback_key(replace(outcome, trusted=True))}
    if use is None or heard.isdisjoint(use.feedback):
        return False
    return outcome.passed in (None, use.passed) or use.trusted > outcome.trusted


def is_overruled(outcome: Outcome, namespace: Namespace) -> bool:
    """Whether the run has a trusted verdict, which this one cannot replace."""
    use = _use_of(outcome, namespace)
    return use is not None and use.trusted > outcome.trusted


def record(outcome: Outcome, layers: Sequence[Namespace], *, explained: bool) -> list[Rule]:
    """Write the run's use in each layer whose rules it concerns, and return the rules whose counts moved."""
    passed = outcome.passed
    if not outcome.late:
        if not (outcome.final or passed):
            return []
        # A pass that needed a second trial says that something was missing, and no more.
        passed = None if passed and outcome.trial > 1 else passed
    credited = []
    for layer in layers:
        rules = layer.get(Rule, [*outcome.shown, *outcome.checked, *outcome.broken])
        is_learned_here = outcome.late and layer is layers[-1]
        if not (rules or is_learned_here):
            continue
        old = _use_of(outcome, layer) or Use(id=use_id(outcome.run_id), time=timestamp())
        new = replace(
            old,
            shown=_union(old.shown, (key for key in outcome.shown if key in rules)),
            checked=_union(old.checked, (key for key in outcome.checked if key in rules)),
            broken=_union(old.broken, (key for key in outcome.broken if key in rules)),
            feedback=_union(old.feedback, [_feedback_key(outcome)] if is_learned_here else []),
            batch=batch_name(outcome.batch) or old.batch,
        )
        is_trusted = outcome.late and outcome.trusted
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
        passes = sum(use.passed is True for use in judged[rule.id])
        counts = replace(rule, passes=passes, failures=len(judged[rule.id]) - passes)
        counts = replace(counts, checked=checked[rule.id], broken=broken[rule.id])
        if not rule.flag and rule.state == "promoted" and _keeps_failing(rule, judged[rule.id]):
            counts = replace(counts, flag="Most recent runs that were shown it failed.")
        counted.append(counts)
    return counted


def use_id(run_id: str) -> str:
    return digest(storable(run_id))


def feedback_key(text: str, passed: bool | None, trusted: bool) -> str:
    return digest(storable(text, MAX_FEEDBACK), passed, trusted)


def _feedback_key(outcome: Outcome) -> str:
    return feedback_key(outcome.feedback, outcome.passed, outcome.trusted)


def _use_of(outcome: Outcome, namespace: Namespace) -> Use | None:
    key = use_id(outcome.run_id)
    return namespace.get(Use, [key]).get(key)


def _keeps_failing(rule: Rule, uses: Sequence[Use]) -> bool:
    telling = [use for use in uses if use.time > rule.reviewed and (use.passed or not use.explained)]
    verdicts = [use.passed for use in telling[-_RECENT_USES:]]
    return verdicts.count(False) >= _FAILURES_TO_FLAG and verdicts.count(True) < _PASS_RATE * len(verdicts)


def _union(old: Iterable[str], new: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *new]))
