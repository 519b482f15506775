"""The actions that take one click, on one rule or many, and Undo."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response

from reflexion_graph.core.text import counted
from reflexion_graph.memory import Playbook
from reflexion_graph.serve.page.rules import show_changed
from reflexion_graph.serve.page.seen import ACTING, read_seen
from reflexion_graph.serve.page.visit import Visitor

router = APIRouter()

_ACTIONS = {
    "approve": (Playbook.approve, "Approved", "rule"),
    "reject": (Playbook.reject, "Rejected", "rule"),
    "keep": (Playbook.approve, "Kept", "rule"),
    "remove": (Playbook.retire, "Removed", "rule"),
    "pin": (Playbook.pin, "Pinned", "rule"),
    "unpin": (Playbook.unpin, "Unpinned", "rule"),
    "dismiss": (Playbook.reject, "Dismissed", "question"),
}


@router.post("/act")
def act(visit: Visitor) -> Response:
    if visit.field("do") not in _ACTIONS:
        raise HTTPException(422, "The form does not say what to do. Load the page again.")
    method, verb, noun = _ACTIONS[visit.field("do")]
    selected = [read_seen(str(field)) for field in visit.form.getlist("rule")]
    if not selected:
        return visit.done("Nothing was selected.")
    unchanged = []
    with ACTING:
        for seen in selected:
            for rule in visit.find(seen.namespace, seen.id):
                changed = visit.changed_since(seen, rule)
                if changed is None:
                    unchanged.append(rule)
                elif len(selected) == 1 and not rule.question:
                    return show_changed(visit, visit.rule(rule.namespace, rule.id, counts=True), changed)
        namespaces = {rule.namespace for rule in unchanged}
        for name in namespaces:
            method(
                visit.memory, *(rule.id for rule in unchanged if rule.namespace == name), **visit.author(name)
            )
    text = f"{verb} {counted(len(unchanged), noun)}."
    if left := len(selected) - len(unchanged):
        text += f" Left out {left:,} that someone else had changed meanwhile."
    return visit.done(text, namespaces)


@router.get("/undo")
def confirm_undo(visit: Visitor) -> Response:
    """From a rule's history, where it is not plain how many other rules the same action changed."""
    rule = visit.rule(visit.namespace, visit.field("id"))
    rules = visit.memory.rules(None, batch=visit.field("batch"), namespace=visit.namespace, counts=False)
    others = [each for each in rules if each.id != rule.id]
    return visit.show("undo.html", page=visit.page_of([rule, *others], 50))


@router.post("/undo")
def undo(visit: Visitor) -> Response:
    places = [visit.layers(str(name)) for name in visit.form.getlist("namespace")]
    with ACTING:
        for layers in places:
            with suppress(ValueError):  # Someone else has already taken it back.
                visit.memory.undo(visit.field("batch"), namespace=layers, by=visit.reviewer.name)
    return visit.done("Undone.")
