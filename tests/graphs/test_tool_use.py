"""Agents that call tools, in the graph and in the middleware."""

from itertools import count
from typing import Annotated

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.runtime import get_runtime
from pydantic import AfterValidator, BaseModel, Field

from reflexion_graph.actors import TrialFailed
from tests.fakes import ScriptedModel, scripted, tool_call


def refunding(*replies):
    """Refunds order 7 unless it can see that it has, then gives the next reply."""
    ids, replies = count(), iter(replies)

    def script(messages):
        if any(isinstance(message, ToolMessage) for message in messages):
            return next(replies)
        return tool_call("refund", f"call-{next(ids)}", order=7)

    return ScriptedModel(script=script)


def assert_no_orphans(model):
    for messages in model.calls:
        called = [call["id"] for m in messages if isinstance(m, AIMessage) for call in m.tool_calls]
        assert called == [m.tool_call_id for m in messages if isinstance(m, ToolMessage)]


def is_polite(attempt):
    return "sorry" in attempt.answer, "Apologise."


def test_a_revision_keeps_the_tool_calls_and_redoes_the_reply(build, refund, refunds):
    model, seen, resets = refunding("Done.", "Done!", "Done, sorry."), [], []

    def evaluator(attempt):
        seen.append([message.text for message in attempt.messages])
        return is_polite(attempt)

    options = {"evaluator": evaluator, "reflector": scripted("I was curt."), "reset": resets.append}
    result = build(model, tools=[refund], retry="revise", **options).solve("Refund order 7.")

    assert (result["answer"], refunds, resets) == ("Done, sorry.", [7], [1])
    assert seen == [["", "Refunded 7.", reply] for reply in ("Done.", "Done!", "Done, sorry.")]
    assert [m.type for m in model.calls[-1]][-5:] == ["human", "ai", "tool", "ai", "human"]
    assert "Apologise." in model.calls[-1][-1].text
    assert [m.text for m in result["messages"] if m.type == "ai" and m.text] == ["Done, sorry."]
    assert_no_orphans(model)


def test_a_restart_begins_afresh_after_the_world_is_reset(build, refund, refunds):
    resets = []

    async def reset(trial):
        resets.append((trial, list(refunds)))
        refunds.clear()

    model = refunding("Done.", "Done, sorry.")
    options = {"evaluator": is_polite, "reflector": scripted("I was curt."), "reset": reset}
    result = build(model, tools=[refund], retry="restart", **options).solve("Refund order 7.")

    assert (result["success"], refunds, resets) == (True, [7], [(1, []), (2, [7])])
    assert [message.type for message in model.calls[2] if message.type != "system"] == ["human"]
    assert sum(message.type == "tool" for message in result["messages"]) <= 1


def test_the_reflector_sees_every_step_with_long_results_shortened(build):
    @tool
    def read(page: int) -> str:
        """Read a page."""
        return f"Page {page} begins. " + "word " * 50_000

    reflector = scripted("Read less.")
    model = scripted(*(tool_call("read", f"c{page}", page=page) for page in range(5)), "Lyon", "Paris")
    build(model, tools=[read], reflector=reflector).solve()

    [prompt] = reflector.prompts
    assert len(prompt) < 20_000
    assert all(
        f'read({{"page": {page}}})' in prompt and f"Page {page} begins." in prompt for page in range(5)
    )
    assert "Lyon" in prompt


@pytest.mark.parametrize("retry", ["restart", "revise"])
@pytest.mark.parametrize(
    ("flounder", "calls", "cause"),
    [
        (lambda n: tool_call("refund", f"c{n}", order=7), 4, "stuck"),
        (lambda n: tool_call("refund", f"c{n}", order=n), 6, "ran out of steps"),
        (
            lambda n: ContextOverflowError() if n > 2 else tool_call("refund", f"c{n}", order=n),
            2,
            "out of context",
        ),
    ],
)
def test_an_agent_that_flounders_fails_the_trial_and_learns(
    build, refund, refunds, flounder, calls, cause, retry
):
    def script(messages):
        return "Paris" if any("Just answer." in m.text for m in messages) else flounder(len(model.calls))

    model, reflector, judged = ScriptedModel(script=script), scripted("Just answer."), []
    options = {"evaluator": lambda a: judged.append(a.answer) or True, "max_steps": 6, "retry": retry}
    result = build(model, tools=[refund], reflector=reflector, **options).solve()

    assert (result["best_trial"], len(refunds), judged) == (2, calls, ["Paris"])
    assert cause in result["trials"][0]["feedback"]
    assert "Refunded" in reflector.prompts[0]
    assert_no_orphans(model)


def test_three_repeats_are_not_yet_stuck(build, refund):
    model = scripted(*(tool_call("refund", f"c{n}", order=7) for n in range(3)), "Paris")
    assert build(model, tools=[refund]).solve()["best_trial"] == 1


def test_a_changed_tool_call_is_not_a_repeat(build, refund):
    def script(messages):
        return "Lyon" if messages[-1].type == "tool" else tool_call("refund", order=len(model.calls))

    model = ScriptedModel(script=script)
    result = build(model, tools=[refund], reflector=scripted("Again."), retry="restart").solve()
    assert result["stop_reason"] == "max_trials"


def test_a_revision_that_overflows_is_tried_again_with_shorter_results(build):
    @tool
    def read() -> str:
        """Read it all."""
        return "word " * 10_000

    def script(messages):
        if sum(len(message.text) for message in messages) > 5_000:
            return ContextOverflowError()
        return "Paris" if any(message.type == "tool" for message in messages) else tool_call("read")

    result = build(
        ScriptedModel(script=script), tools=[read], reflector=scripted("Less."), retry="revise"
    ).solve()
    assert result["best_trial"] == 2
    assert result["success"]


def test_orphans_in_the_callers_history_reach_no_model(build):
    history = [
        ToolMessage("stale", tool_call_id="gone"),
        HumanMessage("Hi"),
        tool_call("lost"),
        HumanMessage("Well?"),
    ]
    model = scripted("Paris")

    assert build(model).invoke({"messages": history})["success"]
    assert_no_orphans(model)


def test_a_tool_gets_the_callers_context_and_its_model_calls_are_counted(build):
    helper = scripted("Paris", name="helper")

    @tool
    def ask() -> str:
        """Ask a colleague."""
        return helper.invoke(get_runtime().context["question"]).text

    model = ScriptedModel(
        script=lambda messages: messages[-1].text if messages[-1].type == "tool" else tool_call("ask")
    )
    result = build(model, tools=[ask]).solve(context={"question": "Capital?"})

    assert (result["success"], helper.prompts) == (True, ["Capital?"])
    assert {name: used["total_tokens"] for name, used in result["usage"]["by_model"].items()} == {
        "scripted": 30,
        "helper": 15,
    }


def test_a_tool_that_returns_directly_gives_the_answer(build):
    @tool(return_direct=True)
    def capital() -> str:
        """Look the capital up."""
        return "Paris"

    assert build(scripted(tool_call("capital")), tools=[capital]).solve()["success"]


class City(BaseModel):
    name: str
    population: int = Field(gt=0)


@pytest.mark.parametrize("retry", ["restart", "revise"])
def test_a_reply_that_misses_the_response_format_is_a_failed_trial(build, retry):
    model = scripted(
        "Paris",
        tool_call("City", "a", name="Paris", population=-1),
        tool_call("City", "b", name="Paris", population=2),
        tool_call("City", "c", name="Paris", population=1),
    )
    options = {
        "evaluator": lambda a: a.structured.population / 10,
        "reflector": scripted("Again."),
        "max_trials": 4,
    }
    result = build(model, response_format=City, retry=retry, **options).solve()

    assert "plain text" in result["trials"][0]["feedback"]
    assert "greater than 0" in result["trials"][1]["feedback"]
    assert (result["best_trial"], result["structured_response"]) == (3, {"name": "Paris", "population": 2})
    assert City.model_validate_json(result["answer"]).population == 2
    assert not any(message.type == "tool" for messages in model.calls for message in messages)


def test_the_evaluator_gets_the_very_object_that_the_agent_made(build):
    class Price(BaseModel):
        cents: Annotated[int, AfterValidator(lambda dollars: 100 * dollars)]

    loop = build(
        scripted(tool_call("Price", cents=5)),
        response_format=Price,
        evaluator=lambda a: a.structured.cents == 500,
    )
    assert loop.solve()["best_trial"] == 1


def test_a_tool_can_fail_the_trial(build):
    @tool
    def jump() -> str:
        """Jump."""
        raise TrialFailed("You fell.")

    result = build(scripted(tool_call("jump"), "Paris"), tools=[jump], reflector=scripted("Walk.")).solve()
    assert [trial["feedback"] for trial in result["trials"]] == ["You fell.", ""]


@pytest.mark.parametrize("retry", ["restart", "revise"])
def test_a_tool_call_with_broken_json_fails_the_trial_and_says_why(build, refund, retry):
    broken = AIMessage(
        "", invalid_tool_calls=[{"name": "refund", "args": '{"order": ', "id": "c", "error": None}]
    )
    model, reflector = scripted(broken, "Paris"), scripted("Close the brace.")
    result = build(model, tools=[refund], reflector=reflector, evaluator=lambda a: True, retry=retry).solve()

    assert result["best_trial"] == 2
    assert all(
        "refund" in prompt and "not valid JSON" in prompt for prompt in (model.prompts[1], *reflector.prompts)
    )
