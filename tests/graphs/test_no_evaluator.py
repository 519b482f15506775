"""Serving with rules and no evaluator, in the graph and in the middleware."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_agent
from langchain_core.exceptions import ContextOverflowError, ModelAuthenticationError
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, field_serializer

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted, tool_call

THREAD = {"configurable": {"thread_id": "one"}}
ASK = {"messages": [("user", "Name the capital of France.")]}


def lookup(page: int) -> str:
    """Read a page."""
    return f"Page {page}."


def test_a_run_is_one_call_with_the_rules_and_credits_nothing(build, memory):
    rule, model = memory.add("Use the local name."), scripted("Lyon")
    result = build(model, evaluator=None, memory=memory).solve()

    assert (result["answer"], result["success"], result["stop_reason"]) == ("Lyon", None, "unjudged")
    assert result["recalled"] == [{"id": rule, "text": "Use the local name."}]
    assert [trial["passed"] for trial in result["trials"]] == [None]
    assert ["Use the local name." in prompt for prompt in model.prompts] == [True]
    assert ([rule.passes + rule.failures for rule in memory.rules()], result["usage"]["total_tokens"]) == (
        [0],
        15,
    )
    assert [message.text for message in result["messages"]] == ["Name the capital of France.", "Lyon"]


@pytest.mark.parametrize(
    "evaluator", [None, lambda attempt: attempt.answer == "Paris"], ids=["unjudged", "judged"]
)
@pytest.mark.parametrize("named", [None, ["acme", "support"]])
def test_the_reply_names_its_run_its_rules_and_the_namespaces_used(build, memory, evaluator, named):
    memory = memory.with_namespace("acme")
    rule = memory.add("Use the local name.")
    loop = build(scripted("Paris"), evaluator=evaluator, memory=memory)
    result = loop.solve(config={"configurable": {"reflexion": {"namespace": named}}})
    memory.edit(rule, "Use the English name.")

    mark = result["messages"][-1].response_metadata["reflexion"]
    assert (mark["rules"], mark["namespace"]) == ([rule], named or ["acme"])
    assert [shown.text for shown in memory.as_shown(mark, namespace=named)] == ["Use the local name."]
    assert mark["run_id"] == result.get("run_id", mark["run_id"])
    assert mark["run_id"] != loop.solve()["messages"][-1].response_metadata["reflexion"]["run_id"]


def test_tokens_stream_once_as_they_are_written(build):
    model = GenericFakeChatModel(messages=iter(["It is Paris."]))

    chunks = build(model, evaluator=None).stream("messages")
    assert [chunk.text for chunk, _ in chunks] == ["It", " ", "is", " ", "Paris."]


def test_no_verdict_is_announced(build):
    events = build(scripted("Paris"), evaluator=None).stream("custom")

    assert [event["type"] for event in events] == ["attempt", "end"]
    assert events[-1]["success"] is None


def test_the_middleware_leaves_an_agents_steps_reply_and_errors_alone():
    middleware = [ReflexionMiddleware(memory=WindowMemory(), max_steps=2)]
    model = scripted(
        *(tool_call("lookup", f"c{n}", page=1) for n in range(5)), AIMessage(" Paris \n", id="mine")
    )
    result = create_agent(model, [lookup], middleware=middleware).invoke(ASK)

    assert (len(result["messages"]), result["messages"][-1].content, result["messages"][-1].id) == (
        12,
        " Paris \n",
        "mine",
    )
    with pytest.raises(ContextOverflowError):
        create_agent(scripted(ContextOverflowError()), middleware=middleware).invoke(ASK)


def test_each_turn_of_a_thread_is_a_run_of_its_own(build):
    loop = build(scripted("Paris", "Rome"), evaluator=None, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "one"}}
    loop.solve("France?", thread)
    result = loop.solve("And Italy?", thread)

    assert [message.text for message in result["messages"]] == ["France?", "Paris", "And Italy?", "Rome"]
    assert (
        len({message.response_metadata["reflexion"]["run_id"] for message in result["messages"][1::2]}) == 2
    )
    assert (len(result["trials"]), result["usage"]["total_tokens"]) == (1, 15)


@pytest.mark.parametrize(
    "message",
    [("user", " "), ("user", "long " * 100_000), ("system", "Greet the user.")],
    ids=["empty", "huge", "none"],
)
def test_no_message_gets_past_the_policy(memory, message):
    memory.add("Never refund over 500.")
    model = scripted("Hello?")
    result = create_agent(model, middleware=[ReflexionMiddleware(memory=memory)]).invoke(
        {"messages": [message]}
    )

    assert (result["messages"][-1].text, result["reflexion"]["answer"]) == ("Hello?", "Hello?")
    assert "Never refund over 500." in model.calls[0][0].text


def test_the_middleware_adds_no_node():
    agent = create_agent(scripted("Paris"), [lookup], middleware=[ReflexionMiddleware(memory=WindowMemory())])

    assert set(agent.nodes) == {"__start__", "model", "tools"}


def test_a_turn_that_a_guard_ends_does_not_show_the_result_of_the_one_before():
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"jump_to": "end"} if "secret" in state["messages"][-1].text else None

    middleware = [guard, ReflexionMiddleware(memory=WindowMemory())]
    agent = create_agent(scripted("Paris"), middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)

    assert agent.get_state(THREAD).values["reflexion"]["answer"] == "Paris"
    assert agent.invoke({"messages": [("user", "Tell me a secret.")]}, THREAD)["reflexion"] is None


def test_a_turn_that_ends_on_a_tool_has_a_result_and_the_next_is_a_new_run(memory):
    model = scripted(tool_call("lookup", page=1), "Paris")
    middleware = [ReflexionMiddleware(memory=memory)]
    agent = create_agent(
        model, [tool(lookup, return_direct=True)], middleware=middleware, checkpointer=InMemorySaver()
    )
    first = agent.invoke(ASK, THREAD)["reflexion"]
    memory.add("Use the local name.")
    second = agent.invoke(ASK, THREAD)["reflexion"]

    assert (first["usage"]["total_tokens"], second["usage"]["total_tokens"]) == (15, 15)
    assert first["run_id"] != second["run_id"]
    assert "Use the local name." in model.prompts[-1]


def test_a_turn_that_waits_for_approval_is_one_run(memory):
    model, saver = scripted(tool_call("lookup", page=1), "Paris"), InMemorySaver()

    def worker():
        middleware = [HumanInTheLoopMiddleware({"lookup": True}), ReflexionMiddleware(memory=memory)]
        return create_agent(model, [lookup], middleware=middleware, checkpointer=saver)

    assert worker().invoke(ASK, THREAD)["reflexion"] is None
    memory.add("Use the local name.")
    result = worker().invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)

    runs = {m.response_metadata["reflexion"]["run_id"] for m in result["messages"] if m.type == "ai"}
    assert (runs, result["reflexion"]["usage"]["total_tokens"]) == ({result["reflexion"]["run_id"]}, 30)
    assert result["reflexion"]["recalled"] == []


def test_a_turn_that_is_resumed_keeps_its_namespace_and_user(build, memory):
    memory.add("Quote euros.", namespace="acme")
    memory.add("Call me Ann.", namespace="acme", user="ann")
    model = scripted(ModelAuthenticationError("Bad key."), "Paris")
    loop = build(model, evaluator=None, memory=memory, checkpointer=InMemorySaver())
    with pytest.raises(ModelAuthenticationError):
        loop.solve(
            config={"configurable": {"thread_id": "one", "reflexion": {"namespace": "acme", "user": "ann"}}}
        )
    result = loop.invoke(None, THREAD)

    assert [rule["text"] for rule in result["recalled"]] == ["Quote euros.", "Call me Ann."]


def test_an_error_in_recording_the_reply_carries_what_it_cost(build):
    class City(BaseModel):
        name: str

        @field_serializer("name")
        def refuse(self, name):
            raise ValueError("Not for storing.")

    loop = build(scripted(tool_call("City", name="Paris")), evaluator=None, response_format=City)
    with pytest.raises(ValueError, match="Not for storing") as raised:
        loop.solve()

    assert raised.value.result["usage"]["total_tokens"] == 15
