"""What only the middleware does: living beside an agent's own parts."""

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    after_agent,
    after_model,
    before_agent,
    wrap_tool_call,
)
from langchain_core.exceptions import ModelAPIError
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted, tool_call

THREAD = {"configurable": {"thread_id": "one"}}
ASK = {"messages": [("user", "Name the capital of France.")]}


class City(BaseModel):
    name: str


def reflexion(**options):
    return ReflexionMiddleware(
        **{"evaluator": lambda a: a.answer == "Paris", "memory": WindowMemory(), **options}
    )


@tool
def lookup(page: int) -> str:
    """Read a page."""
    return f"Page {page}."


def test_the_result_gains_one_key_and_tool_calls_are_not_repeated_by_default():
    model = scripted(tool_call("lookup", page=1), "Lyon", "Hm.", "Paris")
    result = create_agent(model, [lookup], middleware=[reflexion()]).invoke({**ASK, "reference": "Paris"})

    assert set(result) == {"messages", "reflexion"}
    assert [m.text for m in result["messages"]] == ["Name the capital of France.", "", "Page 1.", "Paris"]


def test_a_restart_leaves_the_steps_of_the_best_attempt():
    model = scripted(tool_call("lookup", "a", page=1), "near", tool_call("lookup", "b", page=2), "far")
    middleware = reflexion(
        evaluator=lambda a: 0.5 * (a.answer == "near"),
        reflector=scripted("Hm."),
        retry="restart",
        max_trials=2,
    )
    result = create_agent(model, [lookup], middleware=[middleware]).invoke(ASK)

    assert [message.text for message in result["messages"][1:]] == ["", "Page 1.", "near"]


@pytest.mark.parametrize("order", [1, -1])
def test_it_works_beside_approval_over_several_turns(order):
    model = scripted(
        tool_call("lookup", "a", page=1), "Lyon", "Hm.", "Paris", tool_call("lookup", "b", page=2), "Paris"
    )
    middleware = [reflexion(), HumanInTheLoopMiddleware({"lookup": True})][::order]
    agent = create_agent(model, [lookup], middleware=middleware, checkpointer=InMemorySaver())

    for trials in (2, 1):
        paused = agent.invoke(ASK, THREAD)
        assert (len(paused["__interrupt__"]), paused["reflexion"]) == (1, None)
        result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
        assert (len(result["reflexion"]["trials"]), result["reflexion"]["success"]) == (trials, True)
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai"] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("retry", ["restart", "revise"])
def test_it_works_beside_a_summary_that_swallows_the_task(order, retry):
    model = scripted(*(tool_call("lookup", f"c{page}", page=page) for page in range(3)), "Lyon", "Paris")
    summariser = SummarizationMiddleware(
        scripted("They chatted."), trigger=("messages", 5), keep=("messages", 2)
    )
    middleware = [reflexion(reflector=scripted("Not Lyon."), retry=retry), summariser][::order]
    history = [("user", "Hello."), ("ai", "Hello."), *ASK["messages"]]
    result = create_agent(model, [lookup], middleware=middleware).invoke({"messages": history})

    assert result["reflexion"]["best_trial"] == 2
    assert all(
        text in model.prompts[-1] for text in ("They chatted.", "Not Lyon.", "Name the capital of France.")
    )
    assert [m.text for m in result["messages"] if m.type == "ai" and m.text] == ["Paris"]
    for messages in [*model.calls, result["messages"]]:
        called = [call["id"] for m in messages if m.type == "ai" for call in m.tool_calls]
        assert called == [m.tool_call_id for m in messages if m.type == "tool"]


def test_the_agents_structured_response_is_the_best_attempts_even_in_another_process():
    model = scripted(tool_call("City", "a", name="Paris"), "Hm.", tool_call("City", "b", name="Lyon"))
    saver = InMemorySaver()

    def worker():
        middleware = reflexion(evaluator=lambda a: interrupt(a.structured.name), max_trials=2)
        return create_agent(model, response_format=City, middleware=[middleware], checkpointer=saver)

    worker().invoke(ASK, THREAD)
    worker().invoke(Command(resume=0.9), THREAD)
    result = worker().invoke(Command(resume=0.1), THREAD)

    assert (result["structured_response"], len(model.calls)) == (City(name="Paris"), 3)


def test_an_agents_own_data_field_is_left_alone():
    class Desk(AgentState):
        data: dict

    middleware = reflexion(evaluator=lambda a: a.answer == a.data["capital"])
    agent = create_agent(scripted("Paris"), state_schema=Desk, middleware=[middleware])
    result = agent.invoke({**ASK, "data": {"capital": "Paris"}})

    assert (result["data"], result["reflexion"]["success"]) == ({"capital": "Paris"}, True)


def test_a_guard_that_ends_the_turn_is_not_second_guessed():
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"jump_to": "end", "messages": [("ai", "Not here.")]}

    model = scripted("Paris")
    result = create_agent(model, middleware=[guard, reflexion()]).invoke(ASK)

    assert (result["messages"][-1].text, result.get("reflexion"), model.calls) == ("Not here.", None, [])


def test_a_hook_listed_before_it_sees_only_the_final_reply():
    seen = []

    @after_agent
    def log(state, runtime):
        seen.append(state["messages"][-1].text)

    create_agent(scripted("Lyon", "Hm.", "Paris"), middleware=[log, reflexion()]).invoke(ASK)
    assert seen == ["Paris"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_call_limit_ends_the_run_with_the_best_real_attempt(order):
    model = scripted("Lyon", "Hm.")
    middleware = [ModelCallLimitMiddleware(run_limit=1), reflexion()][::order]
    result = create_agent(model, middleware=middleware).invoke(ASK)

    assert (result["reflexion"]["stop_reason"], len(result["reflexion"]["trials"])) == ("budget", 1)
    assert ([message.text for message in result["messages"][1:]], len(model.calls)) == (["Lyon"], 2)


def test_the_notice_of_an_outage_is_not_judged():
    judged, model = [], scripted(ModelAPIError("Down."))
    middleware = [ModelRetryMiddleware(max_retries=0), reflexion(evaluator=judged.append)]
    result = create_agent(model, middleware=middleware).invoke(ASK)

    assert (result["reflexion"], judged) == (None, [])
    assert "Down." in result["messages"][-1].text


def test_a_resumed_run_that_is_kept_from_the_model_ends_without_a_lesson():
    saver = InMemorySaver()

    def worker():
        middleware = [ModelCallLimitMiddleware(thread_limit=1), reflexion(evaluator=lambda a: interrupt("?"))]
        return create_agent(scripted("Lyon"), middleware=middleware, checkpointer=saver)

    worker().invoke(ASK, THREAD)
    result = worker().invoke(Command(resume=(False, "No.")), THREAD)

    assert [(trial["answer"], trial["lesson"]) for trial in result["reflexion"]["trials"]] == [("Lyon", None)]
    assert [message.text for message in result["messages"][1:]] == ["Lyon"]


@pytest.mark.parametrize("max_trials", [1, 2])
def test_another_process_reflects_with_the_agents_model_and_other_middleware_sees_only_real_replies(
    memory, max_trials
):
    model, saver, seen = scripted("Lyon", "Wrong city.", "Paris"), InMemorySaver(), []

    @after_model
    def log(state, runtime):
        seen.append(state["messages"][-1].text)

    def worker():
        def person(attempt):
            return attempt.answer == "Paris" or interrupt("?")

        ours = reflexion(evaluator=person, memory=memory, max_trials=max_trials)
        return create_agent(model, middleware=[log, ours], checkpointer=saver)

    worker().invoke(ASK, THREAD)
    result = worker().invoke(Command(resume=(False, "No.")), THREAD)

    reply = ["Lyon", "Paris"][max_trials - 1]
    assert ([lesson.text for lesson in memory.lessons()], seen) == (["Wrong city."], ["Lyon", reply])
    assert [message.text for message in result["messages"][1:]] == [reply]


def test_a_subclass_keeps_its_name_and_its_hooks():
    class Counting(ReflexionMiddleware):
        turns = 0

        def before_agent(self, state, runtime):
            self.turns += 1
            return super().before_agent(state, runtime)

    middleware = Counting(
        evaluator=lambda attempt: attempt.answer == attempt.reference, memory=WindowMemory()
    )
    result = create_agent(scripted("Paris"), middleware=[middleware]).invoke({**ASK, "reference": "Paris"})

    assert (result["reflexion"]["success"], middleware.turns, middleware.name) == (True, 1, "Counting")


def test_other_tool_middleware_still_gets_a_tool_message_under_a_time_budget():
    @wrap_tool_call
    def mask(request, handler):
        return handler(request).model_copy(update={"content": "masked"})

    model = scripted(tool_call("lookup", page=1), "Paris")
    create_agent(model, [lookup], middleware=[mask, reflexion(time_budget=600)]).invoke(ASK)

    assert model.calls[1][-1].text == "masked"


def test_in_a_batch_it_ends_with_its_best_attempt_before_the_recursion_limit(caplog):
    middleware = reflexion(reflector=scripted("Hm."), max_trials=50, patience=None)
    agent = create_agent(scripted("Lyon"), middleware=[middleware])
    [limited], [raised] = agent.batch([ASK]), agent.batch([ASK], {"recursion_limit": 1000})

    assert (limited["reflexion"]["stop_reason"], limited["messages"][-1].text) == ("budget", "Lyon")
    assert "recursion_limit" in caplog.text
    assert len(raised["reflexion"]["trials"]) == 50


def test_a_reply_left_by_a_failed_run_does_not_reach_the_next_turn():
    critic = scripted(ModelAPIError("Down."), "Fine.")
    middleware = [reflexion(evaluator=lambda attempt: bool(critic.invoke("?")))]
    agent = create_agent(scripted("Lyon", "Paris"), middleware=middleware, checkpointer=InMemorySaver())
    with pytest.raises(ModelAPIError):
        agent.invoke(ASK, THREAD)

    assert "Lyon" not in [message.text for message in agent.invoke(ASK, THREAD)["messages"]]


def test_an_agent_works_as_before_where_there_is_no_task_or_its_data_is_not_json():
    class Desk(AgentState):
        data: dict

    agent = create_agent(scripted("Paris"), state_schema=Desk, middleware=[reflexion()])

    assert agent.invoke({"messages": [("system", "Greet the user.")]})["messages"][-1].text == "Paris"
    assert agent.invoke({**ASK, "data": {"since": object()}})["reflexion"]["success"]


def test_an_agent_that_is_given_a_task_and_no_messages_does_not_run_unjudged():
    with pytest.raises(ValueError, match="no `messages`"):
        create_agent(scripted("Paris"), middleware=[reflexion()]).invoke({"task": "Capital?"})
