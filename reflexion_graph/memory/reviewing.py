"""What a person does to rules: adding, approving, rejecting, editing, merging and undoing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from reflexion_graph.core.identity import user_id
from reflexion_graph.memory import history, listing
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.patterns import checked_pattern
from reflexion_graph.memory.plan import Plan, batch_name
from reflexion_graph.memory.records import (
    MAX_TASK,
    MAX_TEXT,
    Change,
    Lesson,
    ProposedRule,
    Rule,
    Source,
    Use,
    digest,
    in_sequence,
    owner_of,
    storable,
    timestamp,
    unique,
)
from reflexion_graph.memory.wording import key_of

_CONTENT = ("text", "user", "starts", "expires", "tools", "forbid", "pattern_approved", "file")


def checked_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a rule that a person gave, or a `ValueError` that names the one at fault."""
    fields = dict(given)
    if unknown := fields.keys() - {*_CONTENT, "task", "pinned", "replaces"}:
        raise ValueError(f"A rule has no field {', '.join(map(repr, unknown))}.")
    if "text" in fields:
        fields["text"] = _typed(fields["text"])
    if "user" in fields:
        fields["user"] = user_id(fields["user"])
    if "tools" in fields:
        fields["tools"] = tool_names(fields["tools"])
    if "forbid" in fields:
        fields["pattern_approved"] = fields["forbid"] is not None and bool(checked_pattern(fields["forbid"]))
    for name in ("task", "file"):
        if fields.get(name):
            fields[name] = storable(fields[name], MAX_TASK)
    check_dates(fields.get("starts"), fields.get("expires"))
    return fields


def rule_of(keywords: Mapping[str, Any]) -> Rule:
    """The rule that a person typed, from the keywords of `Playbook.add`."""
    fields = checked_fields(keywords)
    old = fields.pop("replaces", None)
    return Rule(id="", origin="person", replaces=(old,) if old else (), **fields)


def tool_names(tools: Iterable[Any] | None) -> tuple[str, ...]:
    """Of names, LangChain tools or functions."""
    tools = [tools] if isinstance(tools, str) else tools or ()
    names = [getattr(tool, "name", None) or getattr(tool, "__name__", tool) for tool in tools]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(f"`tools` holds the names of tools, not {names!r:.200}.")
    return unique(map(storable, names))


def check_dates(starts: date | None, expires: date | None) -> None:
    for name, value in (("starts", starts), ("expires", expires)):
        if not isinstance(value, date | None) or (isinstance(value, datetime) and value.tzinfo is None):
            raise ValueError(f"`{name}` is a date, or a datetime with a time zone, not {value!r}.")
    if not in_sequence(starts, expires):
        raise ValueError(f"A rule cannot expire ({expires}) before it starts ({starts}).")


def add(plan: Plan, rules: Sequence[Rule], earlier: Sequence[Namespace] = ()) -> list[str]:
    """It does not save the plan. `earlier` holds the layers before this one, whose rules it may replace."""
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
        if rule.replaces:
            fields |= plan.replace(rule, rule.replaces, elsewhere)
        own = _own_source(rule)
        plan.change(rule.id, "added", sources=[source.id for source in own], **fields)
        ids.append(rule.id)
        plan.records += own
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
            taken_on[rule.id] = plan.replace(replace(rule, pattern_approved=True), olds)
            if foreign := [key for key in rule.replaces if not plan.changes(key)]:
                taken_on[rule.id]["hides"] = [*taken_on[rule.id].get("hides", ()), *foreign]
            closed.update(taken_on[rule.id].get("replaces", ()))
    approved = [rule for rule in oldest_first if rule.id not in closed]
    for rule in approved:
        fields: dict[str, Any] = {**_as_policy(rule), "state": "promoted", "flag": None, "conflicts": []}
        if rule.forbid:
            fields["pattern_approved"] = True
        fields |= taken_on.get(rule.id, {}) | ({"pinned": True} if pin else {})
        plan.change(rule.id, "pinned" if pin else "approved", **fields)
    plan.save()


def edit(plan: Plan, key: str, given: Mapping[str, Any]) -> None:
    """It does not save the plan."""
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
    merged = replace(first, text=_typed(text), task="")
    key = _id_for(plan, merged)
    others = [part for part in parts if part.id != key]
    own = _own_source(replace(merged, id=key))
    origins = (history.cited(history.uncancelled(plan.changes(part.id)), history.ORIGINS) for part in parts)
    sources = unique(*origins, [source.id for source in own])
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
        "replaces": unique(*((part.id, *part.replaces) for part in others)),
        "hides": [old for part in parts for old in part.hides],
    }
    plan.change(key, "merged", sources=sources, **fields)
    for part in others:
        # If one user's words are erased, the merged rule goes, and the other parts come back.
        cited = () if is_policy else sources
        plan.change(part.id, "replaced", sources=cited, state="replaced", replaced_by=key)
    plan.records += own
    plan.save()
    return key


def undo(plan: Plan, batch: str) -> list[Rule]:
    namespace, tag = plan.namespace, [digest(batch_name(batch))]
    plan.cancel(list(namespace.find(Change, "batch", tag).values()))
    uses = namespace.find(Use, "batch", tag)
    lessons = [each for each in namespace.find(Lesson, "batch", tag).values() if each.state != "retired"]
    if not (plan.before or uses or lessons):
        held = ", ".join(map(repr, listing.batches(namespace))) or "none"
        raise ValueError(f"This namespace has no batch {batch!r}. Batches here: {held}.")
    plan.save()
    namespace.put(*(replace(lesson, state="retired") for lesson in lessons))
    namespace.backend.delete(namespace.table("uses"), list(uses))
    states = {key: rule.state for key, rule in plan.before.items() if rule}
    return [rule for rule in plan.rules(states) if rule.state != states[rule.id]]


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


def _own_source(rule: Rule) -> list[Source]:
    """It holds the task. A user's own rule needs one too, through which it is recalled and erased."""
    if rule.user is None and not rule.task:
        return []
    said = timestamp()
    source = Source(
        id=digest(rule.id, said), owner=owner_of(rule.user), said=said, task=rule.task, rules=(rule.id,)
    )
    return [source if rule.user is None else replace(source, serves={rule.id: ProposedRule(rule.text)})]


def _typed(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("A rule is text, and cannot be empty.")
    if len(text.strip()) > MAX_TEXT:
        raise ValueError(f"A rule holds at most {MAX_TEXT:,} characters, and this one has {len(text):,}.")
    return storable(text, 6 * MAX_TEXT)
