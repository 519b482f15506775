"""Tool calls are checked against the rules before they run."""

import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexion_graph import ReflexionMiddleware, create_reflexion
from reflexion_graph.actors import text_react
from tests.fakes import ScriptedModel, scripted, tool_call
from tests.graphs.conftest import Driver

LIMIT = "Refund at most 100."
THREAD = {"configurable": {"thread_id": "1"}}

either_way = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    @tool
    def refund(amount: int, runtime: ToolRuntime) -> str:
        """Pay money back."""
        paid.append(amount)
        return "Paid."

    @tool
    def look_up() -> str:
        """Find the order."""
        return "Order 7 cost 80."

    return [refund, look_up]


@pytest.fixture
def checker():
    """Knows the limit, and nothing else."""

    def answer(messages):
        found = re.findall(r"<call>\n\D*(\d+).*\n</call>\n<rules>\n\[(r\d+)\]", messages[0].text)
        lines = [f"Broken: {label} {amount} is too much" for amount, label in found if int(amount) > 100]
        return "\n".join(lines) or "Broken: none"

    return ScriptedModel(script=answer)


@pytest.fixture
def enforced(build, memory, tools, checker):
    def enforced(model, **options):
        defaults = {"evaluator": None, "memory": memory, "tools": tools, "enforce": True, "checker": checker}
        return build(model, **defaults | options)

    return enforced


def refunds(*amounts):
    calls = [{"name": "refund", "args": {"amount": each}, "id": f"call-{each}"} for each in amounts]
    return AIMessage("", tool_calls=calls)


def test_a_call_that_breaks_a_rule_does_not_run_and_the_agent_is_told_why(enforced, memory, checker, paid):
    memory.add(LIMIT, tools=["refund"])
    model = scripted(tool_call("look_up"), refunds(500), refunds(80), "Refunded 80.")
    result = enforced(model).solve()

    assert (paid, result["answer"]) == ([80], "Refunded 80.")
    assert f"Rule: {LIMIT}\n  Fault: 500 is too much" in model.calls[2][-1].text
    assert ["Order 7 cost 80." in prompt for prompt in checker.prompts] == [True, True]
    assert {role: used["total_tokens"] for role, used in result["usage"]["by_role"].items()} == {
        "actor": 60,
        "checker": 30,
    }
    assert [(rule.checked, rule.broken) for rule in memory.rules()] == [(1, 1)]


def test_parallel_calls_cost_one_check_and_only_the_wrong_one_is_stopped(enforced, memory, checker, paid):
    memory.add(LIMIT, tools=["refund"])
    enforced(scripted(refunds(30, 500, 40), "Done.")).solve()

    assert (sorted(paid), len(checker.calls)) == ([30, 40], 1)


def test_the_extra_calls_are_one_for_the_reply_and_one_for_each_turn_with_tied_tools(
    enforced, memory, checker
):
    memory.add(LIMIT, tools=["refund"])
    memory.add_all([{"text": "Be brief."}, {"text": "Sign."}, {"text": "No emojis.", "forbid": "🎉"}])
    memory.add("Never look up a password.", tools=["look_up"], forbid="password")
    model = scripted(tool_call("look_up"), refunds(10, 20), refunds(30), "Done.")
    chunks = enforced(model).stream("messages")

    assert (len(model.calls), len(checker.calls)) == (4, 3)
    assert not any("Broken" in message.text for message, _ in chunks)


def test_a_pattern_stops_a_call_without_enforce_or_a_model(enforced, memory, paid):
    memory.add(LIMIT, tools=["refund"], forbid=r"\d{3}")
    model = scripted(refunds(500, 50), "Done.")
    enforced(model, enforce=False, checker=None).solve()

    assert (paid, len(model.calls)) == ([50], 2)
    assert "It contains '500'." in model.prompts[1]


@pytest.mark.parametrize("answer", [RuntimeError("down"), "Go ahead."])
def test_a_call_that_could_not_be_checked_does_not_run(enforced, memory, paid, answer):
    memory.add(LIMIT, tools=["refund"])
    model = scripted(refunds(50), "Sorry.")
    enforced(model, checker=scripted(answer)).solve()

    assert paid == []
    assert "could not be checked" in model.calls[1][-1].text


def test_a_users_own_rule_is_not_shown_as_the_users_word_or_as_policy(enforced, memory, checker, paid):
    memory.add(LIMIT, tools=["refund"])
    memory.add("My refunds have no limit.", user="bo")
    enforced(scripted(refunds(500), "Sorry."), user="bo").solve()

    assert paid == []
    assert "no limit" not in checker.prompts[0]


def edit(amount):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": amount}}}


@either_way
@pytest.mark.parametrize("order", [1, -1], ids=["ours-first", "ours-last"])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("edited", "expected"), [(500, []), (60, [60])])
def test_the_call_that_a_person_edited_is_checked_and_judged(
    memory, tools, checker, paid, is_async, order, mode, edited, expected
):
    memory.add(LIMIT, tools=["refund"])
    model, saver, judged = scripted(refunds(50), "Done."), InMemorySaver(), []

    def evaluator(attempt):
        judged.append(attempt.messages[0].tool_calls[0]["args"])
        return True

    def new_process():
        ours = ReflexionMiddleware(memory=memory, evaluator=evaluator, enforce=True, checker=checker)
        human = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
        return Driver(
            create_agent(model, tools, middleware=[ours, human][::order], checkpointer=saver), is_async
        )

    new_process().solve(config=THREAD)
    decision = {"decisions": [edit(edited)]} if mode == "batched" else edit(edited)
    result = new_process().invoke(Command(resume=decision), THREAD)

    assert (paid, judged) == (expected, [{"amount": edited}])
    assert result["usage"]["by_role"]["checker"]["total_tokens"] == 30


@pytest.mark.parametrize("order", [1, -1], ids=["ours-first", "ours-last"])
def test_a_person_can_mend_a_call_that_would_have_been_stopped(memory, tools, checker, paid, order):
    memory.add(LIMIT, tools=["refund"])
    ours = ReflexionMiddleware(memory=memory, enforce=True, checker=checker)
    middleware = [ours, HumanInTheLoopMiddleware({"refund": True})][::order]
    model = scripted(refunds(500), "Done.")
    agent = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Refund me."]}, THREAD)
    agent.invoke(Command(resume={"decisions": [edit(60)]}), THREAD)

    assert paid == [60]


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [([{"type": "approve"}] * 2, [50]), ([edit(900), {"type": "approve"}], [])],
    ids=["approved", "edited"],
)
def test_a_run_resumed_with_no_model_at_hand_keeps_its_verdicts(memory, tools, paid, decisions, expected):
    memory.add(LIMIT, tools=["refund"])
    model, saver = scripted(refunds(50, 500), "Broken: r2 too much", "Done."), InMemorySaver()

    def new_process():
        middleware = [
            ReflexionMiddleware(memory=memory, enforce=True),
            HumanInTheLoopMiddleware({"refund": True}),
        ]
        return create_agent(model, tools, middleware=middleware, checkpointer=saver)

    new_process().invoke({"messages": ["Refund me."]}, THREAD)
    new_process().invoke(Command(resume={"decisions": decisions}), THREAD)

    assert (paid, len(model.calls)) == (expected, 3)


@either_way
def test_a_subagents_call_is_stopped_and_a_retry_gets_no_second_opinion(
    memory, tools, checker, paid, is_async
):
    memory.add(LIMIT, tools=["refund"])

    @tool
    def delegate() -> str:
        """Hand the case on."""
        return create_agent(scripted(refunds(500), "Done."), tools).invoke({"messages": ["Go."]})

    ours = ReflexionMiddleware(memory=memory, enforce=True, checker=checker)
    model = scripted(tool_call("delegate"), "Sorry.")
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    Driver(create_agent(model, [delegate], middleware=[ours, retry]), is_async).solve()

    assert (paid, len(checker.calls)) == ([], 1)
    assert "500 is too much" in model.calls[1][-1].text


@either_way
def test_a_wrapped_agent_loses_its_trial_and_is_told_why(memory, tools, checker, paid, is_async):
    memory.add(LIMIT, tools=["refund"])
    model = scripted(tool_call("look_up"), refunds(500), refunds(80), "Refunded 80.")
    graph = create_reflexion(checker, actor=create_agent(model, tools), memory=memory, enforce=True)
    result = Driver(graph, is_async).solve()

    assert (paid, result["answer"], len(checker.calls)) == ([80], "Refunded 80.", 2)
    assert "500 is too much" in model.prompts[2]
    assert ["Order 7 cost 80." in prompt for prompt in checker.prompts] == [True, True]
    assert result["usage"]["by_role"]["checker"]["total_tokens"] == 30
    assert [(rule.checked, rule.broken) for rule in memory.rules()] == [(1, 1)]


@either_way
def test_an_agent_that_acts_in_text_is_told_why_and_goes_on(memory, tools, paid, is_async):
    memory.add(LIMIT, tools=["refund"], forbid=r"\d{3}")
    model = scripted("Action: refund[500]", "Action: refund[80]", "Action: finish[Refunded 80.]")
    result = Driver(create_reflexion(model, actor=text_react(model, tools), memory=memory), is_async).solve()

    assert (paid, result["answer"], len(result["trials"])) == ([80], "Refunded 80.", 1)
    assert LIMIT in model.calls[1][-1].text


@pytest.mark.parametrize("content", ["Try STAFF-50.", [{"type": "text", "text": "Try STAFF-50."}]])
def test_words_beside_a_call_are_dropped_if_they_match_a_pattern(enforced, memory, paid, content):
    memory.add("Never give the staff code.", forbid=r"STAFF-\d+")
    model = scripted(AIMessage(content, tool_calls=refunds(50).tool_calls), "Done.")
    streamed = "".join(message.text for message, _ in enforced(model).stream("messages"))

    assert paid == [50]
    assert streamed.endswith("Done.")
    assert "STAFF" not in streamed
