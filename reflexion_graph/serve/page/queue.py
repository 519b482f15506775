"""What waits for a person: rules to review, and questions to answer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Response

from reflexion_graph.memory import Rule
from reflexion_graph.serve.page.entries import Entry
from reflexion_graph.serve.page.visit import Visit, Visitor

router = APIRouter()

_PAGE_SIZE = 20
_SIMILAR_SHOWN = 3


@router.get("/")
def review(visit: Visitor) -> Response:
    chosen = set(visit.chosen)
    page = visit.page_of([entry for entry in visit.queue if entry.first.namespace in chosen], _PAGE_SIZE)
    cards = _cards(page.items, visit)
    is_new = not cards and chosen.isdisjoint(visit.memory.namespaces())
    return visit.show("review.html", page=page, cards=cards, is_new=is_new)


@router.get("/questions")
def questions(visit: Visitor) -> Response:
    chosen = set(visit.chosen)
    asked = [question for question in visit.questions if question.namespace in chosen]
    return visit.show("questions.html", page=visit.page_of(asked, _PAGE_SIZE))


def _cards(entries: Sequence[Entry], visit: Visit) -> list[dict[str, Any]]:
    """The queue is read without conversations. Those of one page are read here, once for each namespace."""
    named = defaultdict[str, list[str]](list)
    for entry in entries:
        for rule in entry.rules:
            named[rule.namespace] += [rule.id, *rule.replaces, *rule.conflicts]
    known = {name: {rule.id: rule for rule in visit.find(name, *ids)} for name, ids in named.items()}
    return [_card(entry, known[entry.first.namespace], visit) for entry in entries]


def _card(entry: Entry, known: dict[str, Rule], visit: Visit) -> dict[str, Any]:
    """An entry, and the rules that it would replace, seems to contradict, or resembles."""

    def those(*ids: str) -> list[Rule]:
        return [known[rule_id] for rule_id in ids if rule_id in known]

    rule = entry.first
    replaced = [] if entry.is_flagged else those(*rule.replaces)
    conflicting = those(*rule.conflicts) if entry.is_flagged else []
    named = {other.id for other in (rule, *replaced, *conflicting)}
    limit = len(named) + _SIMILAR_SHOWN
    related = visit.memory.related(rule.text, limit=limit, namespace=visit.layers(rule.namespace))
    return {
        "entry": entry,
        "sources": those(*(each.id for each in entry.rules)),
        "complaints": [each.complaint for each in (*those(rule.id), *replaced) if each.complaint],
        "replaced": replaced,
        "conflicting": conflicting,
        "similar": [other for other in related if other.id not in named][:_SIMILAR_SHOWN],
    }
