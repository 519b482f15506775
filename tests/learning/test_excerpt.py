from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from reflexion_graph.learning.excerpt import excerpt
from tests.fakes import tool_call

BOOKING = [
    tool_call("book", seats=[f"seat {n}" for n in range(60)]),
    ToolMessage("Booked.", tool_call_id="call"),
]


def looking(times, size):
    return [tool_call("search", page=1), ToolMessage("x" * size, tool_call_id="call")] * times


def test_tool_results_are_cut_before_any_call():
    text = excerpt([*looking(8, 9_000), *BOOKING], 4_000)

    assert text.count("Action: search") == 8
    assert all(f"seat {n}" in text for n in range(60))


def test_one_booking_among_hundreds_of_look_ups_stays_with_its_cause():
    messages = [HumanMessage("Hello."), *looking(200, 500), HumanMessage("Yes, do."), *BOOKING]
    text = excerpt([*messages, *looking(200, 500), AIMessage("Goodbye.")], 6_000)

    assert all(part in text for part in ("Hello.", "Yes, do.", "seat 30", "Booked.", "left out", "Goodbye."))


def test_a_result_is_cut_no_more_than_the_limit_needs():
    assert "x" * 45_000 in excerpt(looking(1, 45_000), 46_000)
    assert 39_990 < len(excerpt(looking(1, 45_000), 40_000)) <= 40_000


@given(st.integers(0, 30), st.integers(0, 3_000), st.integers(50, 5_000))
def test_it_never_passes_its_limit(times, size, limit):
    assert len(excerpt([*looking(times, size), *BOOKING], limit)) <= limit
