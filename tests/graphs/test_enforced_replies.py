"""Replies are checked against the rules, in the graph and in the middleware."""

import re

import pytest
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from reflexion_graph import Budget, Learner, create_reflexion
from reflexion_graph.graphs import studio
from reflexion_graph.memory import ChromaMemory
from reflexion_graph.prompts.checker import WITHHELD
from tests.fakes import ScriptedModel, scripted, tool_call
from tests.mock_openai import MockOpenAI

SIGN = "Sign with Ada."
FINE = "Broken: none"
UNSIGNED = "Broken: r1 the last line has no name"


@pytest.fixture
def enforced(build, memory):
    def enforced(model, **options):
        return build(model, **{"evaluator": None, "memory": memory, "enforce": True, **options})

    return enforced


def test_a_retry_is_told_the_rule_and_the_place_and_nothing_is_learned(enforced, memory):
    key = memory.add(SIGN)
    actor, checker, reflector = scripted("Paris", "Paris. Ada"), scripted(UNSIGNED, FINE), scripted()
    result = enforced(actor, checker=checker, reflector=reflector).solve()

    assert [message.text for message in result["messages"][1:]] == ["Paris. Ada"]
    assert (result["success"], result["stop_reason"], result["broken"]) == (True, "solved", [])
    assert f"Rule: {SIGN}\n  Fault: the last line has no name" in actor.prompts[1]
    assert (reflector.calls, memory.lessons(), memory.rules("pending")) == ([], [], [])
    [rule] = memory.rules()
    assert (rule.id, rule.checked, rule.broken) == (key, 1, 1)


def test_one_call_checks_all_rules_and_by_default_the_agents_model_makes_it(enforced, memory):
    memory.add_all([{"text": SIGN}, {"text": "Be brief."}])
    model = scripted("Paris. Ada", FINE)
    result = enforced(model).solve()

    assert len(model.calls) == 2
    assert f"[r1] {SIGN}\n[r2] Be brief." in model.prompts[1]
    assert model.prompts[1].count(SIGN) == 1
    assert {role: used["total_tokens"] for role, used in result["usage"]["by_role"].items()} == {
        "actor": 15,
        "checker": 15,
    }
    # Keeping the rules says nothing about whether the task was done.
    assert [(rule.checked, rule.broken, rule.passes) for rule in memory.rules()] == [(1, 0, 0)] * 2


@pytest.mark.parametrize("rule", [None, {"text": "Ask first.", "tools": ["refund"]}])
def test_with_nothing_to_check_a_reply_costs_and_streams_as_before(enforced, memory, rule):
    memory.add_all([rule] if rule else [])
    model = scripted("Paris")
    chunks = enforced(model).stream("messages")

    assert [(message.text, about.get("reflexion_role")) for message, about in chunks] == [("Paris", "actor")]
    assert len(model.calls) == 1


def test_without_enforce_a_rule_is_only_shown(enforced, memory):
    memory.add(SIGN)
    model = scripted("Paris")

    assert enforced(model, enforce=False).solve()["stop_reason"] == "unjudged"
    assert len(model.calls) == 1


def test_a_users_own_rules_are_checked_apart_and_only_for_that_user(enforced, memory):
    memory.add(SIGN)
    memory.add("Never sign.", user="bo")
    checker = scripted(FINE)
    for user in ("bo", "cy"):
        enforced(scripted("Paris"), checker=checker, user=user).solve()

    assert f"<rules>\n[r1] {SIGN}\n</rules>" in checker.prompts[0]
    assert "<notes>\n[r2] Never sign.\n</notes>" in checker.prompts[0]
    assert [prompt.count("Never sign.") for prompt in checker.prompts] == [1, 0]


def test_a_reply_must_pass_both_the_evaluator_and_the_rules(enforced, memory):
    memory.add(SIGN)
    actor, reflector = scripted("Lyon", "Paris", "Paris. Ada"), scripted("Wrong city.")
    result = enforced(
        actor,
        evaluator=lambda attempt: ("Paris" in attempt.answer, "Check the city."),
        checker=scripted(UNSIGNED, UNSIGNED, FINE),
        reflector=reflector,
    ).solve()

    assert [trial["passed"] for trial in result["trials"]] == [False, False, True]
    assert "Check the city." in actor.prompts[1]
    assert "has no name" in actor.prompts[1]
    assert len(reflector.calls) == 1


def test_an_evaluators_pause_does_not_repeat_the_check(enforced, memory):
    memory.add(SIGN)
    model, thread = scripted("Paris. Ada", FINE), {"configurable": {"thread_id": "1"}}
    options = {"evaluator": lambda attempt: interrupt("Right?"), "checkpointer": InMemorySaver()}
    enforced(model, **options).solve(config=thread)

    assert enforced(model, **options).invoke(Command(resume=True), thread)["success"] is True
    assert len(model.calls) == 2


def test_at_the_cap_the_reply_that_breaks_least_is_returned_with_what_it_breaks(enforced, memory):
    first, _ = memory.add_all([{"text": SIGN}, {"text": "Be brief."}])
    checker = scripted(UNSIGNED, f"{UNSIGNED}\nBroken: r2 long")
    result = enforced(scripted("Paris", "It is Paris"), checker=checker, max_trials=2).solve()

    assert (result["messages"][-1].text, result["success"], result["broken"]) == ("Paris", False, [first])
    assert memory.rules(flagged=True) == []


@pytest.mark.parametrize(("max_trials", "stop_reason"), [(3, "max_trials"), (9, "stalled")])
def test_rules_that_cannot_both_be_kept_are_flagged_together(enforced, memory, max_trials, stop_reason):
    sign, never, _ = memory.add_all([{"text": SIGN}, {"text": "Give no name."}, {"text": "Be brief."}])
    checker = scripted(*[UNSIGNED, "Broken: r2 Ada"] * 5)
    result = enforced(scripted(*["Paris", "Paris. Ada"] * 5), checker=checker, max_trials=max_trials).solve()

    assert (result["stop_reason"], result["success"]) == (stop_reason, False)
    flags = {rule.id: rule.flag for rule in memory.rules(flagged=True)}
    assert flags.keys() == {sign, never}
    assert never in flags[sign]
    assert sign in flags[never]


@pytest.mark.parametrize("answer", [RuntimeError("down"), "Looks fine."])
@pytest.mark.parametrize("evaluator", [None, lambda attempt: True])
def test_a_reply_that_could_not_be_checked_is_returned_as_unchecked(enforced, memory, answer, evaluator):
    memory.add(SIGN)
    loop = enforced(scripted("Paris"), checker=scripted(answer), evaluator=evaluator)
    result = loop.solve()

    assert (result["answer"], result["success"], result["stop_reason"]) == ("Paris", None, "unchecked")
    assert "The checker failed" in result["error"]
    assert memory.rules()[0].checked == 0
    assert [message.text for message, _ in loop.stream("messages")] == ["Paris"]


def test_the_stream_has_neither_a_failed_reply_nor_the_checkers_words(enforced, memory):
    memory.add(SIGN)
    chunks = enforced(scripted("Paris", UNSIGNED, "Paris. Ada", FINE)).stream("messages")

    assert [message.text for message, _ in chunks] == ["Paris. Ada"]


def test_the_checkers_calls_count_in_the_budgets(enforced, memory):
    memory.add(SIGN)
    shared = Budget(tokens=1_000)
    checker = scripted(UNSIGNED, name="cheap")
    result = enforced(scripted("Paris"), checker=checker, token_budget=30, budget=shared).solve()

    assert (result["stop_reason"], len(result["trials"])) == ("budget", 1)
    assert shared.usage["by_model"]["cheap"]["total_tokens"] == 15


def test_a_pattern_acts_without_enforce_and_costs_no_call(enforced, memory):
    memory.add("No emojis.", forbid=r"\p{Emoji_Presentation}")
    model = scripted("Paris 🎉", "Paris")
    chunks = enforced(model, enforce=False).stream("messages")

    assert [message.text for message, _ in chunks] == ["Paris"]
    assert len(model.calls) == 2
    assert "Rule: No emojis.\n  Fault: It contains '🎉'." in model.prompts[1]


@pytest.mark.parametrize("evaluator", [None, lambda attempt: True, lambda attempt: 1 / 0])
def test_a_reply_that_still_matches_a_pattern_is_withheld(enforced, memory, evaluator):
    key = memory.add("Never give the staff code.", forbid=r"STAFF-\d+")
    result = enforced(scripted("Use STAFF-50."), evaluator=evaluator, max_trials=2).solve()

    assert [message.text for message in result["messages"][1:]] == [WITHHELD]
    assert (result["answer"], result["success"], result["broken"]) == (WITHHELD, False, [key])


def test_a_reply_that_may_be_shown_is_better_than_a_later_one_that_may_not(enforced, memory):
    memory.add("Never give the staff code.", forbid=r"STAFF-\d+")
    loop = enforced(
        scripted("Lyon", "STAFF-50"), evaluator=lambda attempt: False, reflect=False, max_trials=2
    )

    assert loop.solve()["answer"] == "Lyon"


class Offer(BaseModel):
    code: str


@pytest.mark.parametrize(("second", "expected"), [("HELLO", {"code": "HELLO"}), ("STAFF-50", None)])
def test_a_structured_reply_is_checked_and_withheld_too(enforced, memory, second, expected):
    memory.add("Never give the staff code.", forbid=r"^STAFF-\d+")
    model = scripted(tool_call("Offer", code="STAFF-50"), tool_call("Offer", code=second))
    result = enforced(model, response_format=Offer, max_trials=2).solve()

    assert result["structured_response"] == expected
    assert len(model.calls) == 2
    assert "STAFF" not in str(result["messages"])


def test_a_proposed_pattern_acts_only_once_a_person_has_approved_it(enforced, memory):
    chat = [("user", "Hi"), AIMessage("Hi!!!")]
    learner = Learner(scripted("Rule: Do not shout.\nForbid: !{2,}"), memory=memory)
    [rule] = learner.learn(chat, passed=False, comment="Do not shout.", trusted=True).rules
    loop = enforced(scripted("Paris!!!"), enforce=False)

    assert loop.solve()["answer"] == "Paris!!!"
    memory.approve(rule.id)
    assert loop.solve()["answer"] == WITHHELD


def test_the_record_counts_runs(enforced, memory):
    memory.add_all([{"text": SIGN}, {"text": "Be brief."}])

    def checker(messages):
        return FINE if re.search(r"Ada\n</reply>", messages[0].text) else UNSIGNED

    for replies in (["Ada"], ["Paris", "Lyon", "Ada"], ["Paris"]):
        enforced(scripted(*replies), checker=ScriptedModel(script=checker)).solve()

    assert [(rule.checked, rule.broken) for rule in memory.rules()] == [(3, 2), (3, 0)]


def test_a_checker_that_would_never_be_asked_is_refused(memory):
    with pytest.raises(ValueError, match="enforce=True"):
        create_reflexion(scripted(), memory=memory, checker=scripted())


def test_a_withheld_reply_ends_an_agent_whose_provider_gives_the_structure(enforced, memory):
    memory.add("Never give the staff code.", forbid=r"STAFF-\d+")
    model = scripted('{"code": "STAFF-50"}')
    result = enforced(model, response_format=ProviderStrategy(Offer), max_trials=2).solve()

    assert (result["messages"][-1].text, result["structured_response"]) == (WITHHELD, None)
    assert len(model.calls) == 2


def test_a_thread_goes_on_after_a_retry_that_called_a_tool(enforced, memory):
    memory.add("No emojis.", forbid="🎉")
    booked = []

    def book(city: str) -> str:
        """Book a trip."""
        booked.append(city)
        return "Booked."

    replies = [
        tool_call("book", "1", city="Paris"),
        "🎉",
        tool_call("book", "2", city="Nice"),
        "Done.",
        "Bye.",
    ]
    loop, thread = (
        enforced(scripted(*replies), tools=[book], checkpointer=InMemorySaver()),
        {"thread_id": "1"},
    )
    loop.solve(config={"configurable": thread})
    result = loop.solve("Thanks.", config={"configurable": thread})

    texts = [message.text for message in result["messages"] if message.type != "tool" and message.text]
    assert (texts[1:], booked, len(result["trials"])) == (["Done.", "Thanks.", "Bye."], ["Paris", "Nice"], 1)


@pytest.mark.parametrize("name", ["question", "feedback"])
def test_studio_has_a_setting(name, monkeypatch, tmp_path):
    monkeypatch.setattr(studio, "_LESSONS", str(tmp_path))
    namespace = f"studio-{name}"
    ChromaMemory(tmp_path, namespace=namespace).add(SIGN)
    form = {"model": "openai:any", "namespace": namespace, "enforce": True}
    graph = getattr(studio, name)({"configurable": form})
    with MockOpenAI("Paris.", UNSIGNED, "Paris", FINE) as server:
        graph.invoke({"messages": [("user", "The capital of France?")], "reference": "Paris"})

    assert ["<reply>" in prompt for prompt in server.prompts] == [False, True, False, True]
    assert "enforce" in graph.get_context_jsonschema()["properties"]
    assert "messages" in graph.get_output_jsonschema()["properties"]


def test_a_providers_tokens_are_held_back_until_the_reply_is_checked(enforced, memory):
    memory.add(SIGN)
    with MockOpenAI("It is Paris", UNSIGNED, "It is Paris. Ada", FINE):
        chunks = enforced("openai:any", corrections=True).stream("messages")

    assert [message.text for message, _ in chunks] == ["It is Paris. Ada"]
