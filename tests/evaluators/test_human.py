import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexion_graph import create_reflexion
from reflexion_graph.evaluators import Human
from reflexion_graph.evaluators.rulings import typed_ruling
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted

THREAD = {"configurable": {"thread_id": "one"}}


def reviewed():
    return create_reflexion(
        scripted("Hey.", "Dear Ada,"),
        reflector=scripted("Be formal."),
        evaluator=Human(),
        memory=WindowMemory(),
        checkpointer=InMemorySaver(),
    )


def test_a_person_rejects_is_asked_again_when_unclear_and_approves():
    graph = reviewed()
    asked = graph.invoke({"task": "Greet Ada."}, THREAD)["__interrupt__"][0].value
    assert (asked["task"], asked["answer"], asked["trial"]) == ("Greet Ada.", "Hey.", 1)
    asked = graph.invoke(Command(resume="hmm"), THREAD)["__interrupt__"][0].value
    assert (asked["answer"], "problem" in asked) == ("Hey.", True)
    asked = graph.invoke(Command(resume="No, too casual"), THREAD)["__interrupt__"][0].value
    assert (asked["answer"], asked["trial"], "problem" in asked) == ("Dear Ada,", 2, False)
    result = graph.invoke(Command(resume="yes"), THREAD)
    assert (result["success"], result["answer"]) == (True, "Dear Ada,")
    assert [(trial["feedback"], trial["evidence"]) for trial in result["trials"]] == [
        ("too casual", "human"),
        ("", "human"),
    ]


async def test_a_person_rules_on_the_async_path_too():
    graph = reviewed()
    await graph.ainvoke({"task": "Greet Ada."}, THREAD)
    await graph.ainvoke(Command(resume=False), THREAD)
    await graph.ainvoke(Command(resume={"passed": False, "feedback": "Warmer."}), THREAD)
    assert (await graph.ainvoke(Command(resume=True), THREAD))["success"]


@pytest.mark.parametrize(
    "typed",
    [True, 1, "1", "y", " YES! ", '"yes"', "true", "LGTM", "ok, thanks", "yes please", {"approved": "yes"}],
)
def test_approval_is_read_however_it_is_typed(typed):
    assert typed_ruling(typed).passed


@pytest.mark.parametrize(
    "typed",
    [
        "no: too long",
        "No too long",
        "reject - too long",
        [False, "too long"],
        {"passed": False, "feedback": "too long"},
        '{"Verdict": "fail", "reason": "too long"}',
    ],
)
def test_a_rejection_keeps_its_reason(typed):
    ruling = typed_ruling(typed)
    assert (ruling.passed, ruling.feedback) == (False, "too long")


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "too long",
        "yes, but shorten it",
        "correct the date",
        "no problems",
        "nothing",
        "yes/no",
        "ok?",
        7,
        {},
        None,
    ],
)
def test_what_could_mean_either_is_no_ruling(typed):
    assert typed_ruling(typed) is None


@given(
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.text() | st.sampled_from(["yes", "no", '"', "0.5"]),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["passed", "score", "feedback"]), inner)
        ),
    )
)
def test_nothing_that_is_entered_crashes_the_reader(typed):
    ruling = typed_ruling(typed)
    assert ruling is None or 0 <= ruling.score <= 1
