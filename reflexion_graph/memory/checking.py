"""Checking what a person or a run gave, and making it fit to store."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from reflexion_graph.core.identity import user_id
from reflexion_graph.memory.outcome import Outcome
from reflexion_graph.memory.patterns import checked_pattern
from reflexion_graph.memory.records import MAX_FEEDBACK, MAX_TASK, MAX_TEXT, Rule, in_sequence, storable

_KEYWORDS = {"text", "task", "pinned", "replaces", "user", "starts", "expires", "tools", "forbid", "file"}


def rule_of(keywords: Mapping[str, Any]) -> Rule:
    """The rule that a person typed, from the keywords of `Playbook.add`."""
    fields = checked_fields(keywords)
    old = fields.pop("replaces", None)
    fields["task"] = fields.get("task") or ""
    return Rule(id="", origin="person", replaces=(old,) if old else (), **fields)


def checked_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a rule that a person gave, or a `ValueError` that names the one at fault."""
    if unknown := given.keys() - _KEYWORDS:
        raise ValueError(f"A rule has no field {', '.join(map(repr, unknown))}.")
    fields = dict(given)
    for name, check in {"text": checked_text, "user": user_id, "tools": tool_names}.items():
        if name in fields:
            fields[name] = check(fields[name])
    if "forbid" in fields:
        fields["pattern_approved"] = fields["forbid"] is not None and bool(checked_pattern(fields["forbid"]))
    for name in ("task", "file"):
        if fields.get(name):
            fields[name] = storable(fields[name], MAX_TASK)
    check_dates(fields.get("starts"), fields.get("expires"))
    return fields


def checked_outcome(outcome: Outcome) -> Outcome:
    rules = []
    for rule in outcome.rules:
        check_dates(rule.starts, rule.expires)
        forbid = checked_pattern(rule.forbid) if rule.forbid else None
        if text := storable(rule.text):
            rules.append(replace(rule, text=text, tools=tool_names(rule.tools), forbid=forbid))
    return replace(
        outcome,
        task=storable(outcome.task, MAX_TASK),
        lesson=outcome.lesson and storable(outcome.lesson),
        feedback=storable(outcome.feedback, MAX_FEEDBACK),
        reply=storable(outcome.reply, MAX_FEEDBACK),
        task_id=checked_name(outcome.task_id, MAX_TEXT),
        batch=checked_name(outcome.batch),
        run_id=storable(outcome.run_id),
        model=outcome.model and storable(outcome.model),
        user=user_id(outcome.user),
        rules=rules,
    )


def checked_name(name: object, limit: int = 1_000) -> str | None:
    return None if name is None else storable(name, limit)


def checked_text(text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("A rule is text, and cannot be empty.")
    if len(text.strip()) > MAX_TEXT:
        raise ValueError(f"A rule holds at most {MAX_TEXT:,} characters, and this one has {len(text):,}.")
    return storable(text, 6 * MAX_TEXT)  # Escapes may lengthen it, and it is never shortened.


def tool_names(tools: Iterable[Any] | None) -> tuple[str, ...]:
    """Of names, LangChain tools or functions."""
    tools = [tools] if isinstance(tools, str) else tools or ()
    names = [getattr(tool, "name", None) or getattr(tool, "__name__", tool) for tool in tools]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(f"`tools` holds the names of tools, not {names!r:.200}.")
    return tuple(dict.fromkeys(map(storable, names)))


def check_dates(starts: date | None, expires: date | None) -> None:
    for name, value in (("starts", starts), ("expires", expires)):
        if not isinstance(value, date | None) or (isinstance(value, datetime) and value.tzinfo is None):
            raise ValueError(f"`{name}` is a date, or a datetime with a time zone, not {value!r}.")
    if not in_sequence(starts, expires):
        raise ValueError(f"A rule cannot expire ({expires}) before it starts ({starts}).")
