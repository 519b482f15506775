"""What the agent would be shown for a message, and what a waiting rule would change in a reply."""

from fastapi import APIRouter, HTTPException, Response
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.core.text import reply_text
from reflexion_graph.memory import Brief, Rule
from reflexion_graph.prompts.rules import NOTES, POLICY, with_rules
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from reflexion_graph.serve.page.rules import tool_names
from reflexion_graph.serve.page.seen import read_seen
from reflexion_graph.serve.page.visit import Visitor

router = APIRouter()


@router.api_route("/preview", methods=["GET", "POST"])
def preview(visit: Visitor) -> Response:
    message = visit.field("text")
    if not message:
        return visit.show("preview.html", brief=None)
    layers = visit.layers(visit.namespace)
    if visit.field("beneath"):
        layers = tuple(dict.fromkeys([*visit.layers(visit.field("beneath")), *layers]))
    user = visit.field("user") or None
    tools = tool_names(visit.field("tools"))
    brief = visit.memory.brief(message, namespace=layers, user=user, tools=tools)
    matches = visit.memory.explain(message, namespace=layers, user=user, tools=tools)
    return visit.show("preview.html", brief=brief, matches=matches)


@router.post("/compare")
def compare(visit: Visitor) -> Response:
    """Ask the question that failed twice: as things are, and as if the rule had been approved."""
    seen = read_seen(visit.field("rule"))
    rule = visit.rule(seen.namespace, seen.id)
    model = visit.service.model
    if model is None:
        raise HTTPException(501, "Trying a rule needs a model. Ask whoever runs this page to add --model.")
    question = visit.field("text") or rule.task
    if not question:
        raise HTTPException(422, "This rule did not come from a question, so there is nothing to ask.")
    replaced = visit.find(rule.namespace, *rule.replaces)
    brief = visit.memory.brief(question, namespace=visit.layers(rule.namespace), tools=rule.tools)
    config = visit.service.allowance.admit(visit.reviewer.name)
    before, after = (
        reply_text(run_blocking(model.ask(_prompt(question, brief, approved), BLOCKING, config)))
        for approved in ([], [rule])
    )
    return visit.show(
        "compare.html", rule=rule, replaced=replaced, question=question, before=before, after=after
    )


def _prompt(question: str, brief: Brief, approved: list[Rule]) -> list[BaseMessage]:
    gone = {rule_id for rule in approved for rule_id in (rule.id, *rule.replaces)}
    kept = [rule for rule in brief.policy_rules if rule.id not in gone]
    policy = with_rules(POLICY, [rule.text for rule in (*kept, *approved)])
    notes = with_rules(NOTES, [rule.text for rule in brief.note_rules if rule.id not in gone])
    asked = HumanMessage(f"{notes}\n\n{question}".strip())
    return [SystemMessage(policy), asked] if policy else [asked]
