"""What the loop learns, and whom it reaches, in the graph and in the middleware."""

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.messages import HumanMessage
from langgraph.store.memory import InMemoryStore

from reflexion_graph import ReflexionMiddleware, Verdict, create_reflexion
from reflexion_graph.core.attempt import WRITTEN_TESTS
from reflexion_graph.memory import StoreError, StoreMemory
from tests.fakes import scripted, tool_call
from tests.memory.parts import WORDS, draft, states

LESSON = "Not Lyon.\nRule: Use a map to name the capital."
RULE = "Use a map to name the capital."


@pytest.fixture
def unreviewed():
    """Puts what a chat proves into use, so that the graph and the middleware can be tested alike."""
    return StoreMemory(InMemoryStore(), embeddings=WORDS, review=False)


def whose(**configurable):
    return {"configurable": configurable}


def test_a_pass_on_the_programmers_own_task_puts_its_rule_into_use(memory):
    model = scripted("Lyon", LESSON, "Paris", name="critic")
    graph = create_reflexion(model, evaluator=lambda attempt: attempt.answer == "Paris", memory=memory)
    graph.invoke({"task": "Name the capital of France."}, whose(reflexion={"namespace": ["acme", "maps"]}))

    [rule] = memory.rules(namespace="maps")
    assert (rule.text, rule.model, rule.policy, memory.rules(namespace="acme")) == (RULE, "critic", False, [])


@pytest.mark.parametrize("config", [whose(user_id="ann"), whose(thread_id="one")], ids=["user", "thread"])
def test_a_task_of_a_user_or_a_thread_is_not_the_programmers_own(memory, config):
    model = scripted("Lyon", LESSON, "Paris")
    graph = create_reflexion(model, evaluator=lambda attempt: attempt.answer == "Paris", memory=memory)
    graph.invoke({"task": "Name the capital of France."}, config)

    assert states(memory) == {RULE: "pending"}


@pytest.mark.parametrize("kind", ["user_id", "thread_id", None])
def test_what_one_customer_said_serves_her_and_reaches_no_other(build, memory, kind):
    model = scripted("Lyon", "Paris")
    loop = build(model, memory=memory, reflector=scripted("Rule: Send Ann Lee's insulin to flat 4."))
    loop.solve("I am Ann Lee. Send my insulin to flat 4.", kind and whose(**{kind: "ann"}))
    loop.solve("Send my insulin.", kind and whose(**{kind: "bob"}))
    loop.solve("Hello again.", kind and whose(**{kind: "ann"}))

    assert ["Ann Lee" in prompt for prompt in model.prompts[2:]] == [False, kind is not None]
    assert list(states(memory).values()) == ["pending"]


@pytest.mark.parametrize(
    ("given", "is_recalled"),
    [({}, False), ({"task_id": "account"}, True), ({"config": whose(user_id=7)}, True)],
    ids=["anonymous", "task_id", "user"],
)
def test_the_lesson_of_an_anonymous_run_that_called_tools_ends_with_it(build, memory, given, is_recalled):
    def balance() -> str:
        """Read the balance of whoever made the web request."""
        return "4,711"

    model = scripted(tool_call("balance"), "Lyon", "Paris")
    loop = build(model, tools=[balance], memory=memory, reflector=scripted("I left out the 4,711."))
    loop.solve("Summarise my account.", **given)
    loop.solve("Summarise my account.", **given)

    assert "I left out" in model.prompts[2]
    assert ("4,711" in model.prompts[3]) == is_recalled


@pytest.mark.parametrize(("evidence", "state"), [(WRITTEN_TESTS, "draft"), ("given_tests", "promoted")])
def test_a_pass_on_written_tests_promotes_nothing(build, unreviewed, evidence, state):
    loop = build(
        scripted("Lyon", LESSON, "Paris"),
        memory=unreviewed,
        evaluator=lambda attempt: Verdict(attempt.answer == "Paris", evidence=evidence),
    )

    assert loop.solve()["success"]
    assert [lesson.state for lesson in unreviewed.lessons()] == [state]
    assert states(unreviewed) == ({RULE: "promoted"} if state == "promoted" else {})


def test_the_first_of_four_facts_becomes_a_rule_although_the_window_has_passed_it(build, unreviewed):
    facts = ["Amounts are in cents.", "Leave out test accounts.", "Dates are in UTC.", "Refunds have kind 9."]

    def evaluator(attempt):
        return len(attempt.trials) == 4, [*facts, ""][len(attempt.trials)]

    model = scripted("SELECT a", "SELECT b", "SELECT c", "SELECT d", "SELECT e")
    reflector = scripted(*(f"Rule: {fact}" for fact in facts))
    build(model, evaluator=evaluator, reflector=reflector, memory=unreviewed).solve()

    assert facts[0] not in model.prompts[-1]
    assert states(unreviewed) == dict.fromkeys(facts, "promoted")


def test_a_guess_whose_next_trial_failed_is_no_rule(build, unreviewed):
    loop = build(
        scripted("SELECT 1", "SELECT 1 WHERE state = 3", "SELECT 1 WHERE state = 7"),
        evaluator=lambda attempt: (attempt.answer.endswith("7"), "Wrong count."),
        reflector=scripted("Rule: Active means state = 3.", "Rule: Active means state = 7."),
        memory=unreviewed,
    )
    loop.solve()

    assert states(unreviewed) == {"Active means state = 7.": "promoted"}


def test_lessons_and_rules_reach_the_actor(build, memory):
    lesson, rule = draft(memory, "Not Nice.", rule=None, task_id="france"), memory.add("Use a map.")
    model = scripted("Lyon", "Not Lyon.", "Paris")
    result = build(model, memory=memory, window=1).solve(task_id="france")

    assert result["recalled"] == [{"id": lesson.id, "text": "Not Nice."}, {"id": rule, "text": "Use a map."}]
    seen = [
        [text in model.prompts[call] for text in ("Use a map.", "Not Nice.", "Not Lyon.")] for call in (0, 2)
    ]
    assert seen == [[True, True, False], [True, False, True]]


def test_each_run_counts_once_for_the_rules_that_it_was_shown(build, memory):
    memory.add("Use a map.")
    loop = build(scripted("Paris", "Lyon"), memory=memory, reflect=False, max_trials=2)
    loop.solve()
    loop.solve()

    assert [(rule.passes, rule.failures) for rule in memory.rules()] == [(1, 1)]


def test_the_lesson_of_a_last_trial_is_proved_by_a_later_run(build, unreviewed):
    loop = build(scripted("Lyon", LESSON, "Paris"), memory=unreviewed, max_trials=1)
    loop.solve()
    assert ([lesson.text for lesson in unreviewed.lessons()], states(unreviewed)) == ([LESSON], {})

    assert loop.solve()["success"]
    assert states(unreviewed) == {RULE: "promoted"}


def test_a_pass_beside_a_promoted_lesson_does_not_prove_a_draft(build, unreviewed):
    loop = build(scripted("Lyon", LESSON, "Paris"), memory=unreviewed)
    loop.solve(task_id="france")
    draft(unreviewed, "Guess.", rule="Say any city.", task_id="france")
    loop.solve(task_id="france")

    assert states(unreviewed) == {RULE: "promoted"}


def test_a_broken_evaluator_teaches_and_counts_nothing(build, memory):
    memory.add("Use a map.")
    build(scripted("Lyon"), memory=memory, evaluator=lambda attempt: None).solve()

    assert ([(each.passes, each.failures) for each in memory.rules()], memory.lessons()) == ([(0, 0)], [])


def test_a_memory_that_cannot_write_costs_the_lesson_and_not_the_answer(build, memory, monkeypatch, caplog):
    def refuse(outcome, namespace):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(memory, "record", refuse)
    model = scripted("Lyon", "Not Lyon.", "Paris")

    assert build(model, memory=memory).solve()["success"]
    assert "Not Lyon." in model.prompts[2]
    assert "The disk is full." in caplog.text


def failing(build, memory):
    """A loop whose every run leaves a lesson, and recalls those of the same task."""
    return build(scripted("Lyon"), reflector=scripted("Not Lyon."), memory=memory, max_trials=1)


def test_the_whole_input_decides_which_task_it_is(build, memory):
    loop = failing(build, memory)
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    results = [
        loop.solve("Capital?", data={"a": 1, "b": 2}),
        loop.solve("Capital?"),
        loop.solve("Capital?", reference="Paris"),
        loop.solve("Capital?", tests=["assert True"]),
        loop.invoke({"messages": [("user", "France."), ("ai", "Yes?"), ("user", "Capital?")]}),
        loop.solve([{"type": "text", "text": "Capital?"}, image]),
        loop.solve("Capital?", data={"b": 2, "a": 1}),
    ]

    assert [len(result["recalled"]) for result in results] == [0, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("caller", "shares_a_task_id"),
    [
        (lambda user: {"config": whose(thread_id=user)}, True),
        (lambda user: {"config": whose(user_id=user)}, False),
        (lambda user: {"config": whose(reflexion={"user": user})}, False),
        (lambda user: {"config": {"metadata": {"user_id": user}}}, True),
        (lambda user: {"messages": [HumanMessage("Where is my parcel?", name=user)]}, True),
        (lambda user: {"context": {"user": user}}, True),
    ],
    ids=["thread", "user_id", "user", "metadata", "name", "context"],
)
def test_the_same_words_from_two_users_are_two_tasks(build, memory, caller, shares_a_task_id):
    loop = failing(build, memory)
    results = [loop.solve("Where is my parcel?", **caller(user)) for user in ("first", "second", "first")]
    results += [
        loop.solve("Where is my parcel?", task_id="t", **caller(user)) for user in ("first", "second")
    ]

    assert [bool(result["recalled"]) for result in results] == [False, False, True, False, shares_a_task_id]


def test_an_agents_state_tells_users_apart(memory):
    class Desk(AgentState):
        customer: str

    middleware = ReflexionMiddleware(evaluator=lambda attempt: False, memory=memory, max_trials=1)
    agent = create_agent(scripted("Lyon"), state_schema=Desk, middleware=[middleware])
    results = [
        agent.invoke({"messages": [("user", "Where is my parcel?")], "customer": customer})["reflexion"]
        for customer in ("first", "second", "first")
    ]

    assert [bool(result["recalled"]) for result in results] == [False, False, True]
