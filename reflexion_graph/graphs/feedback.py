"""The whole cycle in one chat, for Studio: answer, take feedback, learn, and review the new rules."""

from typing import Any, Literal

from langchain.agents import create_agent
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt

from reflexion_graph.evaluators.rulings import typed_ruling
from reflexion_graph.graphs.middleware import ReflexionMiddleware
from reflexion_graph.learning.learner import Learner
from reflexion_graph.memory import Playbook
from reflexion_graph.models import Model
from reflexion_graph.nodes.caller import user_of
from reflexion_graph.runtime.calls import BLOCKING, run_blocking

_RATE = 'Was this answer right? Answer "yes", or "no" followed by what is wrong.'
_REVIEW = 'Put this rule into use? Answer "yes" or "no".'


class State(MessagesState):
    rules_shown: list[str]
    passed: bool
    comment: str
    to_review: list[str]
    """The ids of the pending rules that the feedback gave."""


def create_feedback_graph(
    model: str, memory: Playbook, instructions: str, context_schema: type[Any], *, enforce: bool = False
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """The nodes are sync, so the server runs them in threads, where blocking calls are allowed."""
    actor, learner = Model(model), Learner(model, memory=memory)

    def answer(state: State) -> dict[str, Any]:
        chat: Any = run_blocking(actor.open(BLOCKING))
        agent = create_agent(
            chat, system_prompt=instructions, middleware=[ReflexionMiddleware(memory=memory, enforce=enforce)]
        )
        result = agent.invoke({"messages": list(state["messages"])})
        shown = [rule["text"] for rule in result["reflexion"]["recalled"]]
        return {"messages": result["messages"], "rules_shown": shown}

    def take_feedback(state: State) -> dict[str, Any]:
        passed, comment = _ask(_RATE, answer=state["messages"][-1].text, rules_shown=state["rules_shown"])
        return {"passed": passed, "comment": comment}

    def learn(state: State) -> dict[str, Any]:
        learned = learner.learn(
            state["messages"],
            passed=state["passed"],
            comment=state["comment"],
            system=instructions,
            user=user_of(None, get_config()),
        )
        return {
            "to_review": [rule.id for rule in (*learned.rules, *learned.merged) if rule.state == "pending"]
        }

    def review(state: State) -> dict[str, Any]:
        first, *others = state["to_review"]
        for rule in memory.get(first):
            approved, _ = _ask(_REVIEW, rule=rule.text, task=rule.task, feedback=rule.feedback)
            (memory.approve if approved else memory.reject)(rule.id)
        return {"to_review": others}

    def next_rule(state: State) -> Literal["review", "__end__"]:
        return "review" if state["to_review"] else "__end__"

    graph = StateGraph(State, context_schema=context_schema, input_schema=MessagesState)
    graph.add_sequence([answer, take_feedback, learn])
    graph.add_node(review)
    graph.add_edge(START, "answer")
    graph.add_conditional_edges("learn", next_rule)
    graph.add_conditional_edges("review", next_rule)
    return graph.compile(name="feedback")


def _ask(question: str, **about: Any) -> tuple[bool, str]:
    request = {"question": question, **about}
    while (ruling := typed_ruling(interrupt(request))) is None:
        request = {**request, "problem": "That was neither a clear yes nor a clear no."}
    return ruling.passed, ruling.feedback
