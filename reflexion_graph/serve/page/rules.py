"""The list of rules, one rule's record, and the forms that add and edit."""

from collections.abc import Callable
from datetime import date
from itertools import groupby
from typing import Any

from fastapi import APIRouter, Response

from reflexion_graph.memory import Change, Rule
from reflexion_graph.memory.records import RuleState
from reflexion_graph.serve.page.seen import ACTING, read_seen, version
from reflexion_graph.serve.page.visit import Visit, Visitor
from reflexion_graph.serve.page.words import CHANGES, STATES, visible

router = APIRouter()

_PAGE_SIZE = 50
_FIELDS = ("text", "starts", "expires", "tools", "forbid")
_KINDS: dict[str, tuple[str, Callable[[Rule], object]]] = {
    "pinned": ("Pinned", lambda rule: rule.pinned),
    "tools": ("Tied to a tool", lambda rule: rule.tools),
    "dated": ("With dates", lambda rule: rule.starts or rule.expires),
    "policy": ("Backed by a person", lambda rule: rule.policy),
    "learned": ("Never reviewed", lambda rule: not rule.policy),
}


@router.get("/rules")
def list_rules(visit: Visitor) -> Response:
    asked = [each for each in STATES if each == visit.field("state")]
    state: RuleState = asked[0] if asked else "promoted"
    rules = [
        rule
        for name in visit.chosen
        for rule in visit.memory.rules(state, namespace=name, counts=False, sources=False)
    ]
    if visit.field("kind") in _KINDS:
        _, is_of_kind = _KINDS[visit.field("kind")]
        rules = [rule for rule in rules if is_of_kind(rule)]
    for word in visit.field("q").casefold().split():
        rules = [rule for rule in rules if word in " ".join([rule.text, *rule.tools]).casefold()]
    rules.sort(key=lambda rule: (rule.pinned, rule.created), reverse=True)
    page = visit.page_of(rules, _PAGE_SIZE)
    budgets = {name: visit.memory.policy_size(namespace=visit.layers(name)) for name in visit.chosen[:3]}
    kinds = {name: label for name, (label, _) in _KINDS.items()}
    return visit.show("rules.html", page=page, state=state, kinds=kinds, budgets=budgets)


@router.get("/rules/new")
def new_rule(visit: Visitor) -> Response:
    return visit.show("new_rule.html", draft=dict.fromkeys(_FIELDS, ""))


@router.post("/rules/new")
def add_rule(visit: Visitor) -> Response:
    """With `rule`, it is the answer to that open question."""
    draft = dict.fromkeys(_FIELDS, "") | _typed(visit)
    question = read_seen(visit.field("rule")) if visit.field("rule") else None
    namespace = visit.namespace
    try:
        with ACTING:
            if question and version(visit.rule(namespace, question.id)) != question.version:
                error = (
                    "Someone else has just dealt with that question. You can still add your answer as a rule."
                )
                return visit.show("new_rule.html", 409, draft=draft, error=error)
            visit.memory.add(
                **_values(draft),
                pinned=bool(visit.field("pinned")),
                replaces=question.id if question else None,
                **visit.author(namespace),
            )
    except ValueError as error:
        return visit.show("new_rule.html", 422, draft=draft, error=str(error), question=visit.field("rule"))
    return visit.done("Your answer is now a rule." if question else "Added the rule.", [namespace])


@router.get("/rule")
def one_rule(visit: Visitor) -> Response:
    return _show_rule(visit, visit.rule(visit.namespace, visit.field("id"), counts=True))


@router.post("/rule")
def edit_rule(visit: Visitor) -> Response:
    """Whoever rewords a rule that waits or is flagged also approves it."""
    seen = read_seen(visit.field("rule"))
    typed = _typed(visit)
    with ACTING:
        rule = visit.rule(seen.namespace, seen.id, counts=True)
        if changed := visit.changed_since(seen, rule):
            return show_changed(visit, rule, changed)
        shown = _as_fields(rule)
        # Only what differs, so that a time of day, which the form cannot show, is kept.
        edited = {name: value for name, value in typed.items() if value != visible(shown[name])}
        needs_approval = rule.state == "pending" or bool(rule.flag)
        try:
            if edited:
                visit.memory.edit(rule.id, **_values(edited), **visit.author(rule.namespace))
        except ValueError as error:
            return _show_rule(visit, rule, 422, typed, str(error))
        if needs_approval:
            visit.memory.approve(rule.id, **visit.author(rule.namespace))
    if not edited and not needs_approval:
        return visit.done("Nothing was changed.")
    return visit.done("Saved and approved." if needs_approval else "Saved.", [rule.namespace])


def show_changed(visit: Visit, rule: Rule, changed: Rule) -> Response:
    """For the second of two reviewers: the rule as it is now, and their own text."""
    last = visit.memory.history(changed.id, namespace=changed.namespace)[-1]
    what = CHANGES.get(last.kind, last.kind).lower() + (f" by {last.by}" if last.by else "")
    which = "This rule" if changed.id == rule.id else "The rule that this one would replace"
    error = f"{which} changed while you were looking at it: it was {what}. Nothing of yours was applied."
    typed = {"text": visit.field("text")} if visit.field("text") else {}
    return _show_rule(visit, rule, 409, typed, error + (" Your text is below." if typed else ""))


def _show_rule(
    visit: Visit, rule: Rule, status: int = 200, typed: dict[str, str] | None = None, error: str = ""
) -> Response:
    return visit.show(
        "rule.html",
        status,
        rule=rule,
        draft=_as_fields(rule) | (typed or {}),
        error=error,
        history=_newest_first(visit.memory.history(rule.id, namespace=rule.namespace)),
        replaced=visit.find(rule.namespace, *rule.replaces),
        successors=visit.find(rule.namespace, rule.replaced_by) if rule.replaced_by else [],
    )


def _newest_first(changes: list[Change]) -> list[Change]:
    """A rule may be learned a thousand times. Of each such run, only the first is listed."""
    runs = groupby(changes, lambda change: change.kind if change.kind == "learned" else change.id)
    return [next(run) for _, run in runs][::-1]


def _typed(visit: Visit) -> dict[str, str]:
    typed = {name: visit.field(name) for name in _FIELDS if name in visit.form}
    if typed.get("forbid"):  # A space at either end is part of a pattern.
        typed["forbid"] = str(visit.form["forbid"])
    return typed


def _as_fields(rule: Rule) -> dict[str, str]:
    return {
        "text": rule.text,
        "starts": f"{rule.starts:%Y-%m-%d}" if rule.starts else "",
        "expires": f"{rule.expires:%Y-%m-%d}" if rule.expires else "",
        "tools": ", ".join(rule.tools),
        "forbid": rule.forbid or "",
    }


def _values(fields: dict[str, str]) -> dict[str, Any]:
    """A form's fields as the keywords of `add` and `edit`."""
    readers: dict[str, Callable[[str], object]] = {
        "text": str,
        "starts": _day,
        "expires": _day,
        "tools": tool_names,
        "forbid": lambda pattern: pattern or None,
    }
    return {name: readers[name](value) for name, value in fields.items()}


def tool_names(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def _day(typed: str) -> date | None:
    try:
        return date.fromisoformat(typed) if typed else None
    except ValueError:
        raise ValueError(f"{typed!r} is not a date. Write it as 2027-01-31.") from None
