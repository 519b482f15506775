"""Taking changes back, one by one or as a batch."""

from collections.abc import Sequence
from dataclasses import replace

from reflexion_graph.memory import history
from reflexion_graph.memory.checking import checked_name
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import Change, Lesson, Rule, Use, digest
from reflexion_graph.memory.replacing import bring_back_replaced


def batches(namespace: Namespace) -> dict[str, list[Rule]]:
    changes, rules = namespace.find(Change), namespace.find(Rule)
    found: dict[str, dict[str, Rule]] = {}
    for change in history.uncancelled(changes.values()):
        if change.batch is not None and (rule := rules.get(change.rule)):
            held = found.setdefault(change.batch, {})
            if change.kind not in ("replaced", "flagged", "retired", "undone") and not rule.question:
                held[rule.id] = rule
    return {name: list(held.values()) for name, held in found.items()}


def undo(plan: Plan, batch: str, layers: Sequence[Namespace]) -> list[Rule]:
    namespace, tag = plan.namespace, [digest(checked_name(batch))]
    cancel(plan, list(namespace.find(Change, "batch", tag).values()))
    runs = namespace.find(Use, "batch", tag)
    lessons = [each for each in namespace.find(Lesson, "batch", tag).values() if each.state != "retired"]
    if not (plan.before or runs or lessons):
        held = ", ".join(map(repr, batches(namespace))) or "none"
        raise ValueError(f"This namespace has no batch {batch!r}. Batches here: {held}.")
    plan.save()
    namespace.put(*(replace(lesson, state="retired") for lesson in lessons))
    for layer in layers:
        judged = layer.get(Use, runs).values()
        layer.put(*(replace(use, passed=None, trusted=False, feedback=(), batch=None) for use in judged))
    states = {key: rule.state for key, rule in plan.before.items() if rule}
    return [rule for rule in plan.rules(states) if rule.state != states[rule.id]]


def cancel(plan: Plan, changes: Sequence[Change]) -> None:
    before = plan.rules(change.rule for change in changes)
    ids = {change.id for change in changes}
    for rule in before:
        counted = history.uncancelled(plan.changes(rule.id))
        if cancelled := [change.id for change in counted if change.id in ids]:
            plan.change(rule.id, "undone", cancels=cancelled)
    for rule in before:
        now = plan.rule(rule.id)
        # A merged rule that waits again still stands for its parts.
        is_merged = any(change.kind == "merged" for change in plan.changes(rule.id))
        if now and (now.state == "undone" or (now.state == "pending" and not is_merged)):
            bring_back_replaced(plan, rule)
