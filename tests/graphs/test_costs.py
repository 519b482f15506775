"""Paid work, budgets and escalation, in the graph and in the middleware."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.exceptions import ModelAuthenticationError
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import Budget, ReflexionMiddleware, create_reflexion
from reflexion_graph.actors import plain_actor
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted, tool_call

ASK = {"messages": [("user", "Name the capital of France.")]}
CENT_PER_CALL = {"scripted": {"input": 1_000, "output": 0}}
PARTS = {"evaluator": lambda attempt: attempt.answer == "Paris", "memory": WindowMemory()}


def down():
    return ModelAuthenticationError("Bad key.")


def lookup(page: int) -> str:
    """Read a page."""
    return str(1 // page)


def result_of(error, loop, **given):
    with pytest.raises(error) as raised:
        loop.solve(**given)
    return raised.value.result


@pytest.mark.parametrize(
    ("last", "calls"), [(down(), 7), (tool_call("lookup", "b", page=0), 8)], ids=["model", "tool"]
)
def test_an_error_carries_the_best_attempt_and_all_the_usage(build, last, calls):
    scores = {"off": 0.2, "near": 0.8, "far": 0.1}
    model = scripted(*scores, tool_call("lookup", page=1), last)
    loop = build(model, tools=[lookup], reflector=scripted("Hm."), evaluator=lambda a: scores[a.answer])
    result = result_of((ModelAuthenticationError, ZeroDivisionError), loop)

    assert (result["answer"], result["best_trial"], result["success"]) == ("near", 2, False)
    assert (len(result["trials"]), result["stop_reason"], result["usage"]["total_tokens"]) == (
        3,
        None,
        15 * calls,
    )


def test_an_attempt_that_could_not_be_judged_is_kept(build):
    loop = build(scripted("Paris"), evaluator=lambda attempt: scripted(down()).invoke("?"))
    result = result_of(ModelAuthenticationError, loop)

    assert (result["answer"], result["success"], result["usage"]["total_tokens"]) == ("Paris", False, 15)


def test_an_error_from_reset_carries_the_result(build):
    loop = build(scripted("Lyon"), retry="restart", reset=lambda trial: 1 // (2 - trial))
    result = result_of(ZeroDivisionError, loop)

    assert (result["answer"], result["usage"]["total_tokens"]) == ("Lyon", 30)


def test_bad_input_does_not_carry_the_result_of_the_run_before(build):
    loop, thread = (
        build(scripted("Paris"), checkpointer=InMemorySaver()),
        {"configurable": {"thread_id": "1"}},
    )
    loop.solve(config=thread)

    assert result_of(ValueError, loop, task=" ", config=thread)["answer"] == ""


def test_an_errors_own_result_is_left_alone(build):
    error = down()
    error.result = "mine"

    assert result_of(ModelAuthenticationError, build(scripted(error))) == "mine"


def test_a_budget_in_dollars_stops_the_run(build):
    result = build(scripted("Lyon"), cost_budget=0.025, prices=CENT_PER_CALL).solve()

    assert (result["stop_reason"], result["usage"]["cost"]) == ("budget", 0.03)


def test_a_budget_in_dollars_with_no_price_is_an_error_that_keeps_the_attempt(build):
    assert result_of(ValueError, build(scripted("Lyon"), cost_budget=1))["answer"] == "Lyon"


def test_runs_share_a_budget_and_call_no_model_once_it_is_spent(build):
    model, budget = scripted("Paris", "Lyon"), Budget(dollars=0.02)
    loop = build(model, budget=budget, prices=CENT_PER_CALL)
    results = [loop.solve() for _ in range(3)]

    assert [(r["stop_reason"], r["answer"], len(r["trials"])) for r in results] == [
        ("solved", "Paris", 1),
        ("budget", "Lyon", 1),
        ("budget", "", 0),
    ]
    assert (len(model.calls), budget.usage["cost"]) == (2, 0.02)


@pytest.mark.parametrize("tools", [None, [lookup]])
def test_a_stronger_model_reflects_and_takes_over_after_a_failure(build, tools):
    cheap, strong = scripted("Lyon", "Paris"), scripted("Not Lyon.", "Paris", name="strong")
    loop = build(cheap, tools=tools, escalate_to=strong)

    assert [trial["lesson"] for trial in loop.solve()["trials"]] == ["Not Lyon.", None]
    assert loop.solve()["best_trial"] == 1
    assert (len(cheap.calls), len(strong.calls)) == (2, 2)


def test_your_own_actor_escalates_to_a_second_actor():
    acting = {"actor": plain_actor(scripted("Lyon")), **PARTS}
    graph = create_reflexion(scripted("Hm."), escalate_to=plain_actor(scripted("Paris")), **acting)

    assert graph.invoke(ASK)["best_trial"] == 2
    with pytest.raises(TypeError, match="same actor on the stronger model"):
        create_reflexion(scripted("Hm."), escalate_to=scripted("Paris"), **acting)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_async", [False, True])
async def test_the_reflector_falls_back_as_the_agent_does(order, is_async):
    spare = scripted("Lyon", "Not Lyon.", "Paris")
    middleware = [ModelFallbackMiddleware(spare), ReflexionMiddleware(**PARTS)][::order]
    agent = create_agent(scripted(down()), [lookup], system_prompt="You sell.", middleware=middleware)
    result = await agent.ainvoke(ASK) if is_async else agent.invoke(ASK)

    assert [trial["lesson"] for trial in result["reflexion"]["trials"]] == ["Not Lyon.", None]
    assert [message.type for message in spare.calls[1]] == ["human"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_stronger_model_falls_back_too(order):
    ours = ReflexionMiddleware(escalate_to=scripted(down()), reflector=scripted("Hm."), **PARTS)
    agent = create_agent(
        scripted("Lyon"), middleware=[ModelFallbackMiddleware(scripted("Paris")), ours][::order]
    )

    assert agent.invoke(ASK)["reflexion"]["best_trial"] == 2


def test_changing_the_usage_of_a_result_reaches_neither_its_trial_nor_the_budget(build):
    budget = Budget(tokens=1_000)
    loop = build(scripted("Paris"), budget=budget)
    result = loop.solve()
    result["usage"].pop("by_model")["scripted"]["total_tokens"] = 0

    assert result["trials"][0]["usage"]["by_model"]["scripted"]["total_tokens"] == 15
    result["trials"][0]["usage"].clear()
    loop.solve()
    assert budget.usage["total_tokens"] == 30
