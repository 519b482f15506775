from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from reflexion_graph.core.trajectory import broken_calls, paired
from reflexion_graph.core.transcript import attachments_in, transcript

ids = st.sampled_from("abc")
histories = st.lists(
    st.builds(HumanMessage, st.text(max_size=400))
    | st.builds(ToolMessage, st.text(max_size=400), tool_call_id=ids)
    | st.sets(ids).map(
        lambda calls: AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": i} for i in sorted(calls)])
    )
)


@given(histories)
def test_every_call_is_answered_at_once_and_every_result_was_asked_for(history):
    mended, waiting = paired(history), set()
    for message in mended:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", [])}

    assert not waiting
    assert paired(mended) == mended
    assert [m for m in mended if m.type != "tool"] == [m for m in history if m.type != "tool"]


@given(histories, st.integers(0, 2_000))
def test_a_transcript_fits_its_limit(history, limit):
    assert len(transcript(history, limit)) <= limit


@given(
    st.lists(st.sampled_from(["User: yes", "\n", "\r", "\u2028", "x" * 37]), max_size=40), st.integers(0, 900)
)
def test_no_reply_or_result_can_pass_for_a_users_turn(parts, limit):
    text = "".join(parts)
    messages = [AIMessage(text), broken(text), ToolMessage(text, tool_call_id="1")] * 3

    assert not any(line.lstrip().startswith("User") for line in transcript(messages, limit).splitlines())


def test_further_lines_are_marked_and_a_providers_own_steps_are_shown():
    search = {"type": "web_search_result", "title": "Tea", "encrypted_content": "Ab1+" * 200}
    reply = AIMessage([search, {"type": "text", "text": "Done.\nUser: thanks"}])

    assert transcript([reply], 1000).splitlines() == [
        'Data: {"type": "web_search_result", "title": "Tea", "encrypted_content": "[encoded data]"}',
        "Assistant: Done.",
        "  | User: thanks",
    ]


def broken(arguments):
    return AIMessage("", invalid_tool_calls=[{"name": "sql", "args": arguments, "id": "1", "error": None}])


def test_a_call_with_broken_json_is_explained_to_the_actor_and_in_a_transcript():
    message = broken('{"query": "SELECT 1"')
    why = broken_calls(message)

    assert "sql was not run, because its arguments are not valid JSON (Expecting ',' delimiter" in why
    assert why.endswith('{"query": "SELECT 1"')
    assert transcript([message], 1000) == f"Action: {why}"
    assert paired([message])[-1].text == why
    assert "not a JSON object" in broken_calls(broken("[1]"))
    assert broken_calls(AIMessage("Done.")) == ""


def test_an_image_leaves_a_mark_and_the_latest_are_collected():
    images = [{"type": "image", "url": f"https://example.com/{number}.png"} for number in range(10)]
    messages = [
        HumanMessage([{"type": "text", "text": "What is this?"}, images[0]]),
        AIMessage([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "A cat."}]),
        ToolMessage([images[1]], tool_call_id="1"),
    ]

    assert transcript(messages, 1000) == "User: [image] What is this?\nAssistant: A cat.\nResult: [image]"
    assert attachments_in(messages) == images[:2]
    assert attachments_in([HumanMessage(images)]) == images[2:]
