"""By default, a retry does not do again what a tool has done."""

from itertools import count
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from reflexion_graph import create_reflexion
from reflexion_graph.actors import text_react
from reflexion_graph.memory import WindowMemory
from tests.fakes import ScriptedModel, scripted, tool_call

TASK = {"task": "Refund order 7."}


def refunding():
    """Refunds order 7 unless it can see that it has."""
    ids = count()

    def script(messages):
        if any("Refunded" in message.text for message in messages):
            return f"Action: finish[Done {next(ids)}.]"
        call = tool_call("refund", f"call-{next(ids)}", order=7)
        return call.model_copy(update={"content": "Action: refund[7]"})

    return ScriptedModel(script=script)


def never_satisfied(**options):
    parts = {"evaluator": lambda attempt: False, "reflector": scripted("Hm."), "memory": WindowMemory()}
    return create_reflexion(refunding(), **parts, **options)


ACTORS = {
    "tools": lambda refund: {"tools": [refund]},
    "agent": lambda refund: {"actor": create_agent(refunding(), [refund])},
    "pipe": lambda refund: {"actor": create_agent(refunding(), [refund]) | (lambda state: state)},
    "text": lambda refund: {"actor": text_react(refunding(), [refund])},
}


@pytest.mark.parametrize("actor", ACTORS)
def test_five_trials_make_one_refund(refund, refunds, actor):
    result = never_satisfied(**ACTORS[actor](refund)).invoke(TASK)

    assert (len(result["trials"]), refunds) == (5, [7])


@pytest.mark.parametrize("actor", ACTORS)
@pytest.mark.parametrize("allowed_by", ["request", "reset", "read-only"])
def test_a_trial_restarts_only_where_that_is_safe_or_asked_for(refund, refunds, actor, allowed_by):
    refund.metadata = {"readOnlyHint": allowed_by == "read-only"}
    options = {"request": {"retry": "restart"}, "reset": {"reset": lambda trial: None}}.get(allowed_by, {})
    never_satisfied(**ACTORS[actor](refund), **options, max_trials=2).invoke(TASK)

    assert refunds == [7, 7]


@pytest.mark.parametrize(
    ("is_read_only", "stop_reason", "calls"), [(False, "side_effects", 1), (True, "max_trials", 5)]
)
def test_an_actor_that_hides_its_calls_is_not_run_again(
    refund, refunds, caplog, is_read_only, stop_reason, calls
):
    refund.metadata = {"readOnlyHint": is_read_only}
    reply_alone = create_agent(refunding(), [refund]) | (lambda state: {"messages": state["messages"][-1:]})
    result = never_satisfied(actor=reply_alone).invoke(TASK)

    assert (result["stop_reason"], len(refunds)) == (stop_reason, calls)
    assert ('retry="restart"' in caplog.text) == (not is_read_only)


@pytest.mark.parametrize(
    ("call", "stop_reason"),
    [
        ({"type": "mcp_tool_use", "name": "refund", "server_name": "shop"}, "side_effects"),
        ({"type": "server_tool_use", "name": "web_search"}, "max_trials"),
    ],
)
def test_a_call_that_the_provider_made_to_an_mcp_server_is_not_made_again(build, call, stop_reason):
    content = [{**call, "id": "srv_1", "input": {}}, {"type": "text", "text": "Lyon"}]
    model = scripted(AIMessage(content, response_metadata={"model_provider": "anthropic"}))

    assert build(model, reflect=False, max_trials=2).solve()["stop_reason"] == stop_reason


def test_a_call_that_a_revision_repeats_gets_its_earlier_result(build, refund, refunds):
    again = [tool_call("refund", f"call-{n}", order=7) for n in range(3)]
    model = scripted(again[0], "Lyon", again[1], "Nice", again[2], "Paris")
    result = build(model, tools=[refund], reflector=scripted("Hm.")).solve()

    assert (result["best_trial"], refunds) == (3, [7])
    assert model.calls[-1][-1].text.count("not run again") == 1
    assert model.calls[-1][-1].text.endswith("Refunded 7.")


@pytest.mark.parametrize("wrap", [create_agent, text_react])
@pytest.mark.parametrize(("orders", "expected"), [([7], [7]), ([8, 7], [7, 8, 7])])
def test_your_own_actor_repeats_a_call_only_after_a_new_one(refund, refunds, caplog, wrap, orders, expected):
    calls = [
        tool_call("refund", f"call-{n}", order=order).model_copy(
            update={"content": f"Action: refund[{order}]"}
        )
        for n, order in enumerate([7, *orders])
    ]
    model = scripted(calls[0], "Action: finish[Lyon]", *calls[1:], "Action: finish[Paris]")
    result = create_reflexion(
        scripted("Hm."),
        actor=wrap(model, [refund]),
        evaluator=lambda attempt: "Paris" in attempt.answer,
        memory=WindowMemory(),
    ).invoke(TASK)

    assert (result["best_trial"], refunds) == (2, expected)
    assert ("not run again" in model.calls[-1][-1].text) == (expected == [7])
    assert "Refunded" not in caplog.text


def test_after_a_new_call_a_revision_may_repeat_an_old_one(build, refund, refunds):
    calls = [tool_call("refund", f"call-{n}", order=order) for n, order in enumerate([7, 8, 7])]
    build(scripted(calls[0], "Lyon", *calls[1:], "Paris"), tools=[refund], reflector=scripted("Hm.")).solve()

    assert refunds == [7, 8, 7]


def test_a_revision_starts_from_what_the_tools_wrote_to_the_agents_state():
    class Desk(AgentState):
        refunded: Annotated[list[int], list.__add__]

    @tool
    def refund(order: int, runtime: ToolRuntime) -> Command:
        """Refund an order."""
        done = ToolMessage("Refunded.", tool_call_id=runtime.tool_call_id)
        return Command(update={"refunded": [order], "messages": [done]})

    result = never_satisfied(actor=create_agent(refunding(), [refund], state_schema=Desk)).invoke(TASK)

    assert (result["best_trial"], result["refunded"]) == (5, [7])
