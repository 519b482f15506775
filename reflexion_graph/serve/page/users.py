"""One user's own rules, and erasing that user."""

from fastapi import APIRouter, Response

from reflexion_graph.core.text import counted
from reflexion_graph.serve.page.visit import Visit, Visitor

router = APIRouter()


@router.get("/users")
def one_user(visit: Visitor) -> Response:
    return _show_user(visit)


@router.post("/users/erase")
def erase(visit: Visitor) -> Response:
    user = visit.field("user")
    if visit.field("confirmation") != user:
        return _show_user(visit, 422, "What you typed is not this user's id, so nothing was erased.")
    erased = sum(visit.memory.forget_user(user, namespace=name) for name in visit.chosen)
    return visit.done(f"Erased the user's words, and {counted(erased, 'rule')}.")


def _show_user(visit: Visit, status: int = 200, error: str = "") -> Response:
    user = visit.field("user")
    places = visit.chosen if user else []
    rules = []
    for name in places:
        rules += visit.memory.rules(None, user=user, namespace=name, counts=False)
        # What a user taught serves them while it waits to be approved for everyone.
        serving = visit.memory.own_rules(user=user, namespace=name)
        rules += [rule for rule in serving if rule.state == "pending"]
    return visit.show("users.html", status, user=user, rules=rules, error=error)
