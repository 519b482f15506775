"""What a person does to rules, as changes in a plan. The caller saves it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.memory import history, replacing
from reflexion_graph.memory.checking import check_dates, checked_fields, checked_text
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import ProposedRule, Rule, Source, digest, owner_of, timestamp, unique
from reflexion_graph.memory.wording import key_of

_CONTENT = ("text", "user", "starts", "expires", "tools", "forbid", "pattern_approved", "file")


def add(plan: Plan, rules: Sequence[Rule], earlier: Sequence[Namespace] = ()) -> list[str]:
    """`earlier` holds the layers before this one, whose rules it may replace."""
    plan.load_wordings(map(key_of, rules))
    named = [key for rule in rules for key in rule.replaces]
    elsewhere = [old for layer in earlier for old in layer.get(Rule, named).values() if not plan.rule(old.id)]
    plan.known([key for key in named if key not in {old.id for old in elsewhere}])

    ids = []
    for typed in rules:
        rule = replace(typed, id=_id_for(plan, typed))
        fields = _content(rule)
        fields.update(state="promoted", starts=rule.starts, expires=rule.expires, flag=None)
        if rule.user is None:
            fields["policy"] = True
        if rule.pinned:
            fields["pinned"] = True
        fields |= replacing.take_place(plan, rule, rule.replaces, elsewhere)
        plan.change(rule.id, "added", sources=_add_source(plan, rule), **fields)
        replacing.show_again(plan, rule)
        ids.append(rule.id)
    return ids


def approve(plan: Plan, ids: Sequence[str], *, pin: bool = False) -> None:
    rules = plan.known(ids)
    if undone := [rule.id for rule in rules if rule.state == "undone"]:
        raise ValueError(f"The rule {', '.join(undone)} was taken back. To use it, add it again.")
    if any(rule.question for rule in rules):
        raise ValueError("An open question cannot be approved. Answer it by adding a rule that replaces it.")
    # Of rival replacements the newest goes first, and closes the others.
    oldest_first = sorted(rules, key=lambda rule: rule.said)
    closed = set[str]()
    taken_on = {}
    for rule in reversed(oldest_first):
        if rule.state != "promoted" and rule.id not in closed:
            olds = [*rule.replaces, *filter(None, [rule.replaced_by])]
            taken_on[rule.id] = replacing.take_place(plan, replace(rule, pattern_approved=True), olds)
            closed.update(taken_on[rule.id].get("replaces", ()))
    for rule in [each for each in oldest_first if each.id not in closed]:
        fields: dict[str, Any] = {**_as_policy(rule), "state": "promoted", "flag": None, "conflicts": []}
        if rule.forbid:
            fields["pattern_approved"] = True
        fields |= taken_on.get(rule.id, {}) | ({"pinned": True} if pin else {})
        plan.change(rule.id, "pinned" if pin else "approved", **fields)
        replacing.show_again(plan, rule)


def edit(plan: Plan, key: str, given: Mapping[str, Any]) -> None:
    fields: dict[str, Any] = checked_fields(given) | {"flag": None, "conflicts": []}
    [rule] = plan.known([key])
    check_dates(fields.get("starts", rule.starts), fields.get("expires", rule.expires))
    if rule.state == "promoted":
        fields = _as_policy(rule) | fields
    if "text" in given:
        fields |= {name: getattr(rule, name) for name in ("user", "question") if getattr(rule, name)}
    plan.change(key, "edited", **fields)


def merge(plan: Plan, ids: Sequence[str], text: str) -> str:
    parts = plan.known(ids)
    if {part.state for part in parts} not in ({"pending"}, {"promoted"}):
        raise ValueError("The rules to merge must be all pending, or all in use.")
    if len({(part.user, part.question, part.starts, part.expires) for part in parts}) > 1:
        raise ValueError("The rules to merge must serve the same users, on the same days.")
    if len({part.forbid for part in parts if part.forbid}) > 1:
        raise ValueError("The rules to merge have different patterns, and a rule holds only one.")
    first = parts[0]
    merged = replace(first, text=checked_text(text), task="")
    key = _id_for(plan, merged)
    known = plan.rule(key)
    if known and known.state == "rejected":
        return key
    others = [part for part in parts if part.id != key]
    if known and known.state == first.state:  # It keeps its own pin, tools and pattern.
        parts = [known, *others]
    origins = (history.cited(history.uncancelled(plan.changes(part.id)), history.ORIGINS) for part in parts)
    sources = unique(*origins, _add_source(plan, replace(merged, id=key)))
    is_policy = any(part.policy for part in parts)
    patterned = next((part for part in parts if part.forbid), first)
    fields: dict[str, Any] = {
        **_content(merged),
        "state": first.state,
        "reason": first.reason,
        "policy": is_policy,
        "pinned": any(part.pinned for part in parts),
        "tools": unique(*(part.tools for part in parts)),
        "forbid": patterned.forbid,
        "pattern_approved": patterned.pattern_approved,
        "said": max(part.said for part in parts),
        # What the parts would have replaced on approval, this one now will.
        "replaces": unique((part.id for part in others), *(part.replaces for part in parts)),
        "hides": [old for part in parts for old in part.hides],
    }
    merged_ids = unique(*([part.id, *history.parts(plan.changes(part.id))] for part in others))
    plan.change(key, "merged", sources=sources, parts=merged_ids, **fields)
    for part in others:
        # If one user's words are erased, the merged rule goes, and the other parts come back.
        cited = () if is_policy else sources
        plan.change(part.id, "replaced", sources=cited, state="replaced", replaced_by=key)
    return key


def _id_for(plan: Plan, rule: Rule) -> str:
    known = plan.worded(rule)
    return known.id if known and key_of(known) == key_of(rule) else plan.new_id(key_of(rule))


def _as_policy(rule: Rule) -> dict[str, Any]:
    """What makes a rule policy. It repeats what the person saw, so that it outlasts the rule's source."""
    if rule.user is not None or (rule.policy and rule.state == "promoted"):
        return {}
    return {**_content(rule), "policy": True}


def _content(rule: Rule) -> dict[str, Any]:
    return {name: getattr(rule, name) for name in _CONTENT if getattr(rule, name)}


def _add_source(plan: Plan, rule: Rule) -> list[str]:
    """It holds the task. A user's own rule needs one too, through which it is recalled and erased."""
    if rule.user is None and not rule.task:
        return []
    said, owner = timestamp(), owner_of(rule.user)
    serves = {rule.id: ProposedRule(rule.text)} if owner else {}
    source = Source(id=digest(rule.id, said), owner=owner, said=said, task=rule.task, rules=(rule.id,))
    plan.records.append(replace(source, serves=serves))
    return [source.id]
