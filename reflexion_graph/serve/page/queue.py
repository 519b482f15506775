"""What waits for a person: rules to review, and questions to answer."""

from typing import Any

from fastapi import APIRouter, Response

from reflexion_graph.serve.page.entries import Entry
from reflexion_graph.serve.page.visit import Visit, Visitor

router = APIRouter()

_PAGE_SIZE = 20
_SIMILAR_SHOWN = 3


@router.get("/")
def review(visit: Visitor) -> Response:
    chosen = set(visit.chosen)
    page = visit.page_of([entry for entry in visit.queue if entry.first.namespace in chosen], _PAGE_SIZE)
    cards = [_card(entry, visit) for entry in page.items]
    is_new = not cards and chosen.isdisjoint(visit.memory.namespaces())
    return visit.show("review.html", page=page, cards=cards, is_new=is_new)


@router.get("/questions")
def questions(visit: Visitor) -> Response:
    chosen = set(visit.chosen)
    asked = [question for question in visit.questions if question.namespace in chosen]
    return visit.show("questions.html", page=visit.page_of(asked, _PAGE_SIZE))


def _card(entry: Entry, visit: Visit) -> dict[str, Any]:
    """An entry with its conversations, and the rules that it would replace, contradicts or resembles."""
    rule = entry.first
    if not entry.is_flagged:
        entry = Entry(visit.find(rule.namespace, *(each.id for each in entry.rules)) or entry.rules)
    complaints = visit.find(rule.namespace, rule.id) if entry.is_flagged else []
    replaced = [] if entry.is_flagged else visit.find(rule.namespace, *rule.replaces)
    conflicting = visit.find(rule.namespace, *rule.conflicts) if entry.is_flagged else []
    named = {other.id for other in (rule, *replaced, *conflicting)}
    related = visit.memory.related(
        rule.text, limit=len(named) + _SIMILAR_SHOWN, namespace=visit.layers(rule.namespace)
    )
    return {
        "entry": entry,
        "complaints": [each.complaint for each in (*complaints, *replaced) if each.complaint],
        "replaced": replaced,
        "conflicting": conflicting,
        "similar": [other for other in related if other.id not in named][:_SIMILAR_SHOWN],
    }
