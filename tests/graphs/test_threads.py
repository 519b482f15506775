"""Conversations, pauses and resumed runs, in the graph and in the middleware."""

import pytest
from langchain_core.exceptions import ContextOverflowError, ModelAuthenticationError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, interrupt

from tests.fakes import ScriptedModel, scripted, tool_call

THREAD = {"configurable": {"thread_id": "one"}}


@pytest.fixture
def saver():
    return InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))


def test_a_second_task_on_a_thread_inherits_only_the_conversation(build, saver):
    attempts, model = [], scripted("Lyon", "Wrong city.", "Paris", "Rome")
    loop = build(model, evaluator=lambda a: attempts.append(a) or a.answer != "Lyon", checkpointer=saver)
    loop.solve("France?", THREAD, reference="Paris", tests=["t"], data={"a": 1}, task_id="france")
    result = loop.solve("And Italy?", THREAD)

    last = attempts[-1]
    assert (last.task, last.reference, last.tests, last.data, last.trials) == (
        "And Italy?",
        None,
        None,
        None,
        [],
    )
    assert (len(result["trials"]), result["usage"]["total_tokens"]) == (1, 15)
    assert [m.text for m in model.calls[-1] if m.type != "system"] == ["France?", "Paris", "And Italy?"]
    assert [m.text for m in result["messages"]] == ["France?", "Paris", "And Italy?", "Rome"]


@pytest.mark.parametrize("first_task", ["", "France?"])
def test_a_run_that_failed_leaves_its_input_to_no_other(build, saver, first_task):
    model = ScriptedModel(
        script=lambda messages: "Rome" if "Italy" in messages[-1].text else KeyError("down")
    )
    loop = build(model, evaluator=lambda attempt: attempt.reference is None, checkpointer=saver)
    with pytest.raises((ValueError, KeyError)):
        loop.solve(first_task, THREAD, reference="Paris")

    assert loop.solve("And Italy?", THREAD)["success"]


def test_earlier_turns_and_images_reach_the_models(build):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    history = [
        HumanMessage("I am in France."),
        AIMessage("Noted."),
        HumanMessage([{"type": "text", "text": "Where is this?"}, image]),
    ]
    model = scripted("Lyon", "Look again.", "Paris")
    build(model).invoke({"messages": history})

    assert all(image in messages[-1].content for messages in model.calls)
    assert all("I am in France." in prompt for prompt in model.prompts)


def test_an_overflow_drops_the_oldest_turns_and_tries_again(build, caplog):
    history = [("system", "Be brief.")] + [(role, f"{role} {n}") for n in range(4) for role in ("user", "ai")]
    model = ScriptedModel(script=lambda messages: ContextOverflowError() if len(messages) > 6 else "Paris")
    result = build(model).invoke({"messages": [*history, ("user", "Capital?")]})

    assert (result["best_trial"], len(result["messages"])) == (1, 11)
    assert model.calls[-1][0].text.endswith("Be brief.")
    assert [m.text for m in model.calls[-1][1:]] == ["user 2", "ai 2", "user 3", "ai 3", "Capital?"]
    assert "shorter history" in caplog.text


def test_a_reflector_that_overflows_is_asked_again_with_less(build):
    reflector = ScriptedModel(script=lambda m: ContextOverflowError() if len(m[0].text) > 4_000 else "Less.")
    result = build(scripted("long " * 9_000, "Paris"), reflector=reflector).solve()

    assert result["trials"][0]["lesson"] == "Less."


@pytest.mark.parametrize("fails_at", [1, 3])
def test_a_resumed_run_pays_for_no_finished_step_again(build, saver, fails_at):
    script, judged = ["Lyon", "Wrong city.", "Paris"], []
    script.insert(fails_at - 1, ModelAuthenticationError("Bad key."))
    model = scripted(*script)
    loop = build(
        model, evaluator=lambda a: judged.append(a.answer) or a.answer == "Paris", checkpointer=saver
    )
    with pytest.raises(ModelAuthenticationError):
        loop.solve(config=THREAD)
    result = loop.invoke(None, THREAD)

    assert (result["answer"], len(model.calls), judged) == ("Paris", 4, ["Lyon", "Paris"])
    assert result["usage"]["total_tokens"] == 45


def test_a_reflector_that_fails_costs_the_lesson_and_not_the_run(build, caplog):
    result = build(
        scripted("Lyon", "Paris"), reflector=scripted(ModelAuthenticationError("Bad key."))
    ).solve()

    assert (result["best_trial"], result["trials"][0]["lesson"]) == (2, None)
    assert "Bad key." in caplog.text


def test_a_run_paused_in_its_reflection_does_not_judge_again(build, saver):
    judged, reflector = [], ScriptedModel(script=lambda messages: interrupt("Why?"))
    options = {"reflector": reflector, "evaluator": lambda a: judged.append(a.answer) or a.answer == "Paris"}
    loop = build(scripted("Lyon", "Paris"), checkpointer=saver, **options)
    loop.solve(config=THREAD)
    result = loop.invoke(Command(resume="Wrong city."), THREAD)

    assert (result["trials"][0]["lesson"], judged) == ("Wrong city.", ["Lyon", "Paris"])


def test_a_person_can_judge_and_another_process_can_resume(build, saver):
    def person(attempt):
        said = interrupt(attempt.answer)
        return said == "ok", said

    model = scripted("Lyon", "Wrong city.", "Paris")

    def worker():
        return build(model, evaluator=person, checkpointer=saver)

    settings = {"configurable": {"thread_id": "one", "reflexion": {"max_trials": 2}}}
    assert worker().solve(config=settings)["__interrupt__"][0].value == "Lyon"
    assert worker().invoke(Command(resume="Further north."), THREAD)["__interrupt__"][0].value == "Paris"
    result = worker().invoke(Command(resume="Still no."), THREAD)

    assert [(t["feedback"], t["lesson"]) for t in result["trials"]] == [
        ("Further north.", "Wrong city."),
        ("Still no.", None),
    ]
    assert (result["stop_reason"], len(model.calls)) == ("max_trials", 3)
    assert [message.text for message in result["messages"][1:]] == ["Paris"]


def test_an_interrupt_inside_the_actor_passes_through(build, saver):
    @tool
    def ask_user() -> str:
        """Ask the user."""
        return interrupt("Which city?")

    def script(messages):
        return messages[-1].text if messages[-1].type == "tool" else tool_call("ask_user")

    model, resets = ScriptedModel(script=script), []
    options = {"reflector": scripted("Ask again."), "retry": "restart", "reset": resets.append}
    loop = build(model, tools=[ask_user], checkpointer=saver, **options)

    assert loop.solve(config=THREAD)["__interrupt__"][0].value == "Which city?"
    assert loop.invoke(Command(resume="Lyon"), THREAD)["__interrupt__"][0].value == "Which city?"
    result = loop.invoke(Command(resume="Paris"), THREAD)

    assert (result["best_trial"], len(model.calls), resets) == (2, 4, [1, 2])
    assert result["usage"]["total_tokens"] == 75
