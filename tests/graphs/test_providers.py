"""What reaches each provider's API, through its real SDK and a mock."""

import json

import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_anthropic.middleware import AnthropicPauseTurnMiddleware
from langchain_openai import ChatOpenAI, custom_tool
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import ReflexionMiddleware, create_reflexion
from tests.fakes import scripted
from tests.graphs.conftest import Driver
from tests.mock_anthropic import MockAnthropic
from tests.mock_openai import MockOpenAI
from tests.mock_provider import Raw, calls_tool
from tests.models.provider_table import PROVIDERS

pytestmark = pytest.mark.integration

THREAD = {"configurable": {"thread_id": "one"}}
POLICY, NOTE = "Get a yes first.", "Call me Ann."
CLAUDE = "anthropic:claude-sonnet-5-5"


@pytest.fixture(params=["graph", "middleware", "wrapped"])
def agent(request, memory):
    def agent(model, tools=(), **options):
        chat, saver = init_chat_model(model) if isinstance(model, str) else model, InMemorySaver()
        options = {"memory": memory, "user": "ann", "reflector": scripted("Hm."), **options}
        if request.param == "graph":
            graph = create_reflexion(chat, tools=tools, checkpointer=saver, **options)
        elif request.param == "wrapped":
            actor = create_agent(chat, tools, system_prompt="You sell.")
            graph = create_reflexion(chat, actor=actor, checkpointer=saver, **options)
        else:
            middleware = [ReflexionMiddleware(**options)]
            graph = create_agent(
                chat, tools, system_prompt="You sell.", middleware=middleware, checkpointer=saver
            )
        return Driver(graph, is_async=False)

    return agent


def system_of(body):
    """Under each API's own name for it."""
    in_messages = [each for each in body.get("messages", []) if each["role"] in ("system", "developer")]
    return json.dumps(body.get("system") or body.get("systemInstruction") or in_messages)


@pytest.mark.parametrize("name", PROVIDERS)
def test_the_policy_is_sent_as_instructions_and_the_notes_are_not(agent, memory, name):
    provider = PROVIDERS[name]
    memory.add(POLICY)
    memory.add(NOTE, user="ann")
    with provider.mock("Hello.") as server:
        agent(f"{name}:{provider.model}").solve("Hi.", THREAD)

    [body] = server.requests
    assert (POLICY in system_of(body), NOTE in system_of(body), NOTE in json.dumps(body)) == (
        True,
        False,
        True,
    )


def test_a_search_result_is_all_that_its_tool_result_holds(agent, memory):
    found = {
        "type": "search_result",
        "title": "Fares",
        "source": "faq",
        "content": [{"type": "text", "text": "No."}],
    }

    def search(query: str) -> list:
        """Search the FAQ."""
        return [found]

    memory.add(POLICY, tools=["search"])
    with MockAnthropic(calls_tool("search", query="refund"), "No.") as server:
        agent(CLAUDE, [search]).solve("Can I get a refund?", THREAD)

    [result] = server.requests[1]["messages"][-1]["content"]
    assert result["content"] == [found]
    assert [POLICY in system_of(body) for body in server.requests] == [True, True]


def test_the_rule_of_a_custom_tool_reaches_the_wire_before_its_call(agent, memory):
    @custom_tool
    def run_sql(query: str) -> str:
        """Run a query."""
        return "3 rows"

    call = {
        "type": "custom_tool_call",
        "id": "ctc_1",
        "call_id": "call_1",
        "name": "run_sql",
        "input": "SELECT 1",
    }
    response = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "status": "completed"}
    rule = memory.add(POLICY, tools=["run_sql"])
    with MockOpenAI(Raw(200, json.dumps({**response, "output": [call]})), "Three.") as server:
        result = agent(ChatOpenAI(model="m", use_responses_api=True), [run_sql]).solve("How many?", THREAD)

    assert [POLICY in json.dumps(body["input"]) for body in server.requests] == [True, True]
    assert server.requests[1]["input"][-1]["output"] == "3 rows"
    assert result["messages"][-1].response_metadata["reflexion"]["rules"] == [rule]


def test_a_live_thread_of_claudes_goes_on_after_the_policy_changes(agent, memory):
    def book() -> str:
        """Book it."""
        return "Booked."

    with MockAnthropic(*[calls_tool("book"), "Done."] * 4) as server:
        loop = agent(CLAUDE, [book])
        loop.solve("Monday.", THREAD)
        rule = memory.add(POLICY)
        loop.solve("Tuesday.", THREAD)
        loop.solve("Friday.", THREAD)
        memory.retire(rule)
        loop.solve("Sunday.", THREAD)

    assert server.rejected == []
    assert [POLICY in system_of(body) for body in server.requests[::2]] == [False, True, True, False]
    assert all('"thinking"' in json.dumps(body["messages"]) for body in server.requests[1::2])


SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "capital"}}
PAGE = {
    "type": "web_search_result",
    "url": "https://example.org",
    "title": "France",
    "encrypted_content": "x",
}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def claude_says(*blocks, stop_reason="end_turn"):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "content": content}
    usage = {"input_tokens": 10, "output_tokens": 5}
    return Raw(200, json.dumps({**message, "stop_reason": stop_reason, "usage": usage}))


def server_blocks(contents):
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return [block["type"] for block in blocks if block["type"] in (SEARCH["type"], FOUND["type"])]


def sent(body):
    return server_blocks(message["content"] for message in body["messages"])


PAIRED = ([], [SEARCH["type"], FOUND["type"]])
PAUSED = claude_says("I will search.", SEARCH, stop_reason="pause_turn")


@pytest.mark.parametrize("evaluator", [None, lambda a: a.answer == "Paris"], ids=["unjudged", "judged"])
def test_a_paused_turn_is_finished_and_leaves_no_orphan(agent, evaluator):
    with MockAnthropic(PAUSED, claude_says(FOUND, "Paris"), claude_says("Paris")) as server:
        loop = agent(CLAUDE, [WEB_SEARCH], evaluator=evaluator)
        result = loop.solve("Capital?", THREAD)
        loop.solve("Sure?", THREAD)

    assert ([trial["answer"] for trial in result["trials"]], result["usage"]["total_tokens"]) == (
        ["Paris"],
        30,
    )
    assert sent(server.requests[1]) == [SEARCH["type"]]
    assert sent(server.requests[2]) in PAIRED
    assert server_blocks(message.content for message in result["messages"]) in PAIRED


@pytest.mark.parametrize("order", [1, -1])
def test_it_works_beside_anthropics_own_middleware_for_paused_turns(memory, order):
    middleware = [
        AnthropicPauseTurnMiddleware(),
        ReflexionMiddleware(memory=memory, evaluator=lambda a: True),
    ]
    with MockAnthropic(PAUSED, claude_says(FOUND, "Paris")):
        graph = create_agent(CLAUDE, [WEB_SEARCH], middleware=middleware[::order])
        result = graph.invoke({"messages": [("user", "Capital?")]})

    assert result["reflexion"]["answer"] == "Paris"
    assert server_blocks(message.content for message in result["messages"]) in PAIRED


def test_a_turn_that_never_stops_pausing_fails_its_trial(agent):
    with MockAnthropic(claude_says("Wait.", stop_reason="pause_turn")) as server:
        result = agent(CLAUDE, [WEB_SEARCH], evaluator=lambda a: True, max_steps=3, max_trials=1).solve(
            "Hi.", THREAD
        )

    assert ("ran out of steps" in result["trials"][0]["feedback"], len(server.requests)) == (True, 3)


def test_a_revision_sends_no_server_call_without_its_result(agent):
    def book() -> str:
        """Book it."""
        return "Booked."

    both = claude_says(
        SEARCH, {"type": "tool_use", "id": "t", "name": "book", "input": {}}, stop_reason="tool_use"
    )
    with MockAnthropic(both, claude_says(FOUND, "Lyon"), claude_says("Paris")) as server:
        result = agent(CLAUDE, [WEB_SEARCH, book], evaluator=lambda a: a.answer == "Paris").solve(
            "Book.", THREAD
        )

    assert (result["best_trial"], sent(server.requests[1])) == (2, [SEARCH["type"]])
    assert sent(server.requests[2]) in PAIRED
    assert server_blocks(message.content for message in result["messages"]) in PAIRED


@pytest.mark.parametrize("evaluator", [None, lambda a: a.answer == "Paris"], ids=["unjudged", "judged"])
def test_a_reply_that_ends_in_a_newline_keeps_its_citations(agent, evaluator):
    cited = {
        "type": "web_search_result_location",
        "url": PAGE["url"],
        "cited_text": "Paris",
        "encrypted_index": "x",
    }
    with MockAnthropic(claude_says(SEARCH, FOUND, {"type": "text", "text": "Paris\n", "citations": [cited]})):
        result = agent(CLAUDE, [WEB_SEARCH], evaluator=evaluator).solve("Capital?", THREAD)

    assert (result["answer"], result["messages"][-1].content[-1]["citations"][0]["url"]) == (
        "Paris",
        PAGE["url"],
    )
