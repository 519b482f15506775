"""How a rule takes the place of others, and what becomes of those when it leaves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from reflexion_graph.memory import history
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import LIVE, Rule, digest, unique

_KEPT = ("hides", "tools", "forbid", "pattern_approved")


def take_place(plan: Plan, new: Rule, ids: Sequence[str], elsewhere: Sequence[Rule] = ()) -> dict[str, Any]:
    """Give `new` the place of these rules, and return the fields that it takes on by that.

    A rule of an earlier layer can only be hidden. `new` inherits from it if `elsewhere` holds it.
    """
    if not ids:
        return {}
    if (known := plan.rule(new.id)) and known.state == "promoted":  # It keeps what it took on before.
        kept = {name: getattr(new, name) or getattr(known, name) for name in _KEPT}
        new = replace(new, replaces=known.replaces, **kept)
    olds = _line_of(plan, new, ids)
    foreign = [key for key in ids if not plan.rule(key)]
    hidden = [old for old in olds if _is_only_hidden(old, new)]
    taken = [old for old in olds if old not in hidden]
    overridden = foreign if _is_lasting(new) and new.user is None else []
    if overridden or any(old.state == "promoted" for old in taken):
        taken += _rivals(plan, new, {*overridden, *(old.id for old in taken)})
    for old in taken:
        if old.state in (*LIVE, "replaced"):
            plan.change(old.id, "replaced", state="replaced", replaced_by=new.id)
    _stop_hiding(plan, hidden, new)  # Otherwise each would hide the other.

    replaced = unique(new.replaces, ids, (old.id for old in (*taken, *hidden)))
    fields: dict[str, Any] = {"replaces": [key for key in replaced if key != new.id]}
    if hides := unique(new.hides, foreign, (old.id for old in hidden), *(old.hides for old in taken)):
        fields["hides"] = [key for key in hides if key != new.id]
    # Otherwise, correcting a rule would push it out of a policy that is over its budget.
    if policy := [old for old in olds if old.policy and old.state == "promoted" and new.user is None]:
        first = min(policy, key=lambda old: old.position)
        fields |= {"position": first.position, "policy_since": first.policy_since}
    return fields | inherited(new, [*taken, *hidden, *(old for old in elsewhere if old.id in ids)])


def show_again(plan: Plan, rule: Rule) -> None:
    """For a rule that a person has just put into use. If another hid it, both are shown, and it is flagged.

    A program that adds its rules at each start must not end an override, so it must be new to this layer.
    """
    if (before := plan.before[rule.id]) and before.state != "pending":
        return
    stored = plan.stored("group", "always") if rule.user is None else plan.stored("user", digest(rule.user))
    others = plan.rules(other.id for other in stored if rule.id in other.hides and other.is_in_force())
    hiding = [other for other in others if other.state == "promoted" and rule.id in other.hides]
    _stop_hiding(plan, hiding, rule)
    plan.flag_conflicts(rule.id, [other.id for other in hiding])


def retire(plan: Plan, rule: Rule, sources: Sequence[str] = ()) -> None:
    """A lasting rule that was added with dates has only hidden the old one, which must not return."""
    for old in plan.rules(rule.hides) if rule.state == "promoted" else ():
        if old.state == "promoted" and not _is_only_hidden(old, rule):
            plan.change(old.id, "replaced", state="replaced", replaced_by=rule.id)
    close(plan, rule, "retired", sources)


def close(plan: Plan, rule: Rule, state: Literal["retired", "rejected"], sources: Sequence[str] = ()) -> None:
    """If it is a merged rule that waits, this is the review of its parts too."""
    for part in plan.rules(history.parts(plan.changes(rule.id))) if rule.state == "pending" else ():
        if part.state == "replaced":
            plan.change(part.id, "replaced", state="replaced", replaced_by=part.replaced_by)
    plan.change(rule.id, state, sources=sources, state=state, pinned=False)


def bring_back_replaced(plan: Plan, rule: Rule) -> None:
    """For a rule in use that is rejected or taken back."""
    for old in plan.rules(rule.replaces) if rule.state == "promoted" else ():
        changes = history.uncancelled(plan.changes(old.id))
        if cancelled := [each.id for each in changes if each.replaced_by == rule.id]:
            plan.change(old.id, "undone", cancels=cancelled)


def _line_of(plan: Plan, new: Rule, ids: Sequence[str]) -> list[Rule]:
    """These rules, whatever has taken their place since, and whatever they replaced or hide.

    The oldest must not return if one in the middle is later taken back.
    """
    line = {rule.id: rule for rule in plan.rules(ids) if rule.user in (None, new.user)}
    unread = list(line.values())
    while unread:
        rule = unread.pop()
        earlier = [old for old in plan.rules(rule.replaces) if old.replaced_by == rule.id]
        later = [] if rule.question else plan.rules(filter(None, [rule.replaced_by]))
        for other in (*earlier, *plan.rules(rule.hides), *later):
            if other.id not in line:
                line[other.id] = other
                unread.append(other)
    line.pop(new.id, None)
    return list(line.values())


def _rivals(plan: Plan, new: Rule, ids: set[str]) -> list[Rule]:
    """The other replacements that wait for the same rules. They are one decision with this one."""
    rivals = plan.rules(rule.id for rule in plan.stored("state", "pending") if ids & set(rule.replaces))
    return [rule for rule in rivals if rule.state == "pending" and rule.id not in {new.id, *ids}]


def _is_lasting(rule: Rule) -> bool:
    return rule.expires is None and rule.has_started()


def _is_only_hidden(old: Rule, new: Rule) -> bool:
    """Whether it still serves other users, or other days."""
    has_other_days = old.state in ("promoted", "replaced") and not _is_lasting(new)
    return not old.question and (old.user != new.user or has_other_days)


def _stop_hiding(plan: Plan, rules: Iterable[Rule], hidden: Rule) -> None:
    for rule in rules:
        if hidden.id in rule.hides:
            plan.change(rule.id, "edited", hides=[key for key in rule.hides if key != hidden.id])


def inherited(new: Rule, olds: Iterable[Rule]) -> dict[str, Any]:
    """The pin, tools and pattern that `new` takes over from these rules."""
    fields: dict[str, Any] = {}
    for old in olds:
        if old.state != "promoted" or old.user != new.user:
            continue
        if old.pinned:
            fields["pinned"] = True
        if old.tools:
            fields["tools"] = tuple(dict.fromkeys([*new.tools, *old.tools]))
        if old.forbid and not (new.forbid and new.pattern_approved):
            fields |= {"forbid": old.forbid, "pattern_approved": old.pattern_approved}
            # A model does not see the pattern, so its wording may allow what that still blocks.
            if new.origin == "reflector" and new.forbid != old.forbid:
                fields["flag"] = "It keeps the pattern of the rule that it replaced, which may no longer fit."
        new = replace(new, **fields)
    return fields
