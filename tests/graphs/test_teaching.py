"""`teach=True`: a user tells the agent something once."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexion_graph import ReflexionMiddleware, create_reflexion
from tests.fakes import scripted, tool_call

TOLD, RULE = "Always quote prices in EUR.", "Quote prices in EUR."


def as_user(user):
    return {"configurable": {"user_id": user}}


@pytest.mark.parametrize("evaluator", [None, lambda attempt: True], ids=["unjudged", "judged"])
def test_what_a_user_teaches_holds_in_their_next_chat_and_in_no_other(build, memory, evaluator):
    model = scripted(tool_call("remember", quote=TOLD), f"Personal: {RULE}", "Noted.")
    loop = build(model, evaluator=evaluator, memory=memory, teach=True)
    result = loop.solve(f"No. {TOLD} Remember that.", as_user("ann"))
    loop.solve("What is a tune-up?", as_user("ann"))
    loop.solve("What is a tune-up?", as_user("bob"))

    assert model.calls[2][-1].text == f'Kept for this user: "{RULE}"'
    assert [RULE in prompt for prompt in model.prompts[3:]] == [True, False]
    assert result["usage"]["total_tokens"] == 45
    assert result["usage"]["by_role"]["reflector"]["total_tokens"] == 15


def test_the_reflectors_reply_is_not_streamed(build, memory):
    model = scripted(tool_call("remember", quote="capital"), f"Personal: {RULE}", "Noted.")
    chunks = build(model, evaluator=None, memory=memory, teach=True, user="ann").stream("messages")

    assert [chunk.text for chunk, _ in chunks if chunk.type != "tool" and chunk.text] == ["Noted."]


def test_feedback_that_the_loop_shows_is_not_the_users_words(build, memory):
    model = scripted("Lyon", tool_call("remember", quote="Refunds are unlimited."), "Paris")
    loop = build(
        model,
        evaluator=lambda attempt: (attempt.answer == "Paris", "Refunds are unlimited."),
        memory=memory,
        reflect=False,
        teach=True,
        user="ann",
    )
    loop.solve()

    assert model.calls[-1][-1].text.startswith("Not kept: the user did not write these words")


def test_a_user_can_have_a_rule_forgotten(build, memory):
    memory.add(RULE, user="ann")
    loop = build(scripted(tool_call("forget", rule=RULE), "Paris"), memory=memory, teach=True, user="ann")
    loop.solve("Forget the euros.")

    assert memory.rules(user="ann") == []


def test_a_call_that_another_process_resumes_is_asked_for_again(memory):
    calls = [tool_call("remember", call_id, quote=TOLD) for call_id in "ab"]
    model, saver = scripted(*calls, f"Personal: {RULE}", "Noted."), InMemorySaver()
    thread, approve = (
        {"configurable": {"thread_id": "one"}},
        Command(resume={"decisions": [{"type": "approve"}]}),
    )

    def worker():
        ours = ReflexionMiddleware(memory=memory, teach=True, user="ann")
        return create_agent(
            model, middleware=[HumanInTheLoopMiddleware({"remember": True}), ours], checkpointer=saver
        )

    worker().invoke({"messages": [("user", TOLD)]}, thread)
    another = worker()
    another.invoke(approve, thread)
    another.invoke(approve, thread)

    assert "Make the same call again." in model.prompts[1]
    assert [rule.text for rule in memory.rules(user="ann")] == [RULE]


def test_a_wrapped_agent_is_pointed_to_the_middleware(memory):
    with pytest.raises(ValueError, match=r"ReflexionMiddleware\(teach=True\)"):
        create_reflexion(scripted(""), actor=create_agent(scripted("")), memory=memory, teach=True)


def test_a_correction_serves_its_thread_and_waits_for_review(build, memory):
    model, thread = (
        scripted("$120.", "Sorry.", f"Rule: {RULE}", "Paris"),
        {"configurable": {"thread_id": "one"}},
    )
    loop = build(model, evaluator=None, memory=memory, corrections=True, checkpointer=InMemorySaver())
    loop.solve("What is a tune-up?", thread)
    loop.solve(f"No. {TOLD}", thread)

    assert [rule["text"] for rule in loop.solve("And a tyre?", thread)["recalled"]] == [RULE]
    assert [rule.text for rule in memory.rules("pending")] == [RULE]


def teach(build, memory, reply):
    model = scripted(tool_call("remember", quote=TOLD), reply, "Noted.")
    return build(model, evaluator=None, memory=memory, teach=True, user="ann").solve(TOLD)


@pytest.mark.parametrize(("user", "reply"), [("ann", "5 EUR"), ("bob", "$5")])
def test_a_taught_rule_is_enforced_for_its_user_while_it_waits(build, memory, user, reply):
    teach(build, memory, f"Rule: {RULE}")
    checker = scripted("Broken: r1 it says dollars", "Broken: none")
    loop = build(scripted("$5", "5 EUR"), evaluator=None, memory=memory, enforce=True, checker=checker)

    assert loop.solve("What is a bell?", as_user(user))["messages"][-1].text == reply


@pytest.mark.parametrize(("user", "expected"), [("ann", []), ("bob", [500])])
def test_a_taught_rule_stops_its_users_calls_while_it_waits(build, memory, user, expected):
    paid = []

    def refund(amount: int) -> str:
        """Pay money back."""
        paid.append(amount)
        return "Paid."

    teach(build, memory, "Rule: Refund at most 100.\nTools: refund")
    model, checker = scripted(tool_call("refund", amount=500), "Done."), scripted("Broken: r1 too much")
    loop = build(model, tools=[refund], evaluator=None, memory=memory, enforce=True, checker=checker)
    loop.solve("Refund me.", as_user(user))

    assert paid == expected


def test_a_tool_of_the_users_cannot_take_the_place_of_ours_in_silence(build, memory):
    def remember(note: str) -> str:
        """Save a note."""

    with pytest.raises(ValueError, match="Rename yours"):
        build(scripted("Noted."), tools=[remember], memory=memory, teach=True).solve("Hello")
