"""The graph and the middleware on each provider's real SDK, against a mock of its API."""

import asyncio
import json
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError, ModelError, ModelRateLimitError, ModelTimeoutError
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import ReflexionMiddleware, create_reflexion
from reflexion_graph.memory import WindowMemory
from reflexion_graph.models import ollama
from tests import mock_openai
from tests.mock_anthropic import MockAnthropic
from tests.mock_openai import MockOpenAI
from tests.mock_others import (
    MockAzure,
    MockBedrock,
    MockGemini,
    MockOllama,
    MockOpenRouter,
    bedrock_stream_error,
    gemini_error,
)
from tests.mock_provider import HANG, Raw, calls_tool
from tests.models.asking import Watched, ask
from tests.models.provider_table import FAILS_THE_TRIAL, NAMED, PROVIDERS, RETRIED

# Importing and building six SDKs takes too long for the quick suite.
pytestmark = pytest.mark.integration

LESSON = "I guessed.\nRule: Look a capital up before naming it."
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of Norway?"}]}

providers = pytest.mark.parametrize("provider", PROVIDERS)
forms = pytest.mark.parametrize("form", ["graph", "middleware"])


def with_fault(kinds):
    cases = [(name, kind) for name, each in PROVIDERS.items() for kind in kinds if kind in each.faults]
    return pytest.mark.parametrize(("provider", "fault"), cases)


def look_up(country: str) -> str:
    """Find a country's capital."""
    return "Oslo"


def named(provider):
    return f"{provider}:{PROVIDERS[provider].model}"


def build(form, model, tools=(), middleware=lambda ours: [ours], **settings):
    settings = {"evaluator": lambda attempt: attempt.answer == "Oslo", "memory": WindowMemory(), **settings}
    if form == "graph":
        return create_reflexion(model, tools=tools or None, **settings)
    checkpointer = settings.pop("checkpointer", None)
    ours = ReflexionMiddleware(**settings)
    return create_agent(model, tools, middleware=middleware(ours), checkpointer=checkpointer)


def outcome(result):
    return result.get("reflexion", result)


@providers
@forms
def test_a_run_with_tools_learns_passes_and_is_priced(provider, form):
    looking = calls_tool("look_up", country="Norway")
    with PROVIDERS[provider].mock(looking, "Bergen", LESSON, looking, "Oslo") as server:
        result = outcome(build(form, named(provider), [look_up]).invoke(QUESTION))
    assert (result["success"], len(server.requests), result["usage"]["total_tokens"]) == (True, 5, 75)
    assert "Look a capital up" in str(server.requests[-1])
    assert (result["usage"]["cost"] is None) == (provider == "ollama")


@providers
@pytest.mark.parametrize("tools", [(), [look_up]], ids=["no tools", "tools"])
def test_one_graph_serves_one_event_loop_after_another(provider, tools):
    with PROVIDERS[provider].mock("Oslo") as server:
        graph = build("graph", named(provider), tools)
        assert [asyncio.run(graph.ainvoke(QUESTION))["answer"] for _ in range(2)] == ["Oslo"] * 2
    assert len(server.requests) == 2


@pytest.mark.parametrize("provider", ["azure_openai", "ollama"])
def test_a_model_object_serves_one_event_loop_after_another(provider):
    with PROVIDERS[provider].mock("Oslo"):
        graph = build("graph", init_chat_model(named(provider)))
        assert [outcome(asyncio.run(graph.ainvoke(QUESTION)))["success"] for _ in range(2)] == [True] * 2


@with_fault(RETRIED)
def test_a_passing_fault_is_retried_by_us_alone(provider, fault):
    calls = Watched()
    options = {"stream": True} if (provider, fault) == ("anthropic", "error in a 200") else {}
    with PROVIDERS[provider].mock(PROVIDERS[provider].faults[fault], "Oslo") as server:
        assert ask(named(provider), calls=calls, **options).text == "Oslo"
    assert (len(server.requests), len(calls.waits)) == (2, 1)


@with_fault(NAMED)
def test_an_empty_account_is_named_at_once(provider, fault):
    with (
        PROVIDERS[provider].mock(PROVIDERS[provider].faults[fault]) as server,
        pytest.raises(ModelRateLimitError, match="no quota left"),
    ):
        ask(named(provider))
    assert len(server.requests) == 1


@with_fault(FAILS_THE_TRIAL)
@forms
def test_an_overflow_or_a_refusal_fails_the_trial_and_not_the_run(provider, fault, form):
    steps = calls_tool("look_up", country="Norway"), PROVIDERS[provider].faults[fault], LESSON, "Oslo"
    with PROVIDERS[provider].mock(*steps):
        result = outcome(build(form, named(provider), [look_up]).invoke(QUESTION))
    assert [trial["passed"] for trial in result["trials"]] == [False, True]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_silent_server_times_out(provider, monkeypatch):
    monkeypatch.setenv("REFLEXION_MODEL_TIMEOUT", "1")
    monkeypatch.setattr("reflexion_graph.models.retries.TRIES", 1)
    with PROVIDERS[provider].mock(HANG) as server, pytest.raises(ModelTimeoutError):
        ask(named(provider))
    assert len(server.requests) == 1


def test_openrouter_waits_for_a_slow_reply():
    with MockOpenRouter(lambda body: time.sleep(0.5) or "Oslo") as server:
        assert ask(named("openrouter")).text == "Oslo"
    assert len(server.requests) == 1


def test_gemini_is_given_the_delay_that_its_body_asks_for():
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
    calls = Watched()
    with MockGemini(gemini_error(429, "RESOURCE_EXHAUSTED", "Slow down.", delay), "Oslo"):
        ask(named("google_genai"), calls=calls)
    assert calls.waits == [pytest.approx(37, abs=0.5)]


def test_a_failed_response_is_retried_even_where_the_sdk_has_retries_of_its_own():
    failed = (
        '{"id": "1", "status": "failed", "output": [], "error": {"code": "server_error", "message": "No."}}'
    )
    with MockOpenAI(Raw(200, failed), "Oslo"):
        assert ask(init_chat_model("openai:any-codex")).text == "Oslo"


@pytest.mark.parametrize("kind", ["throttlingException", "serviceUnavailableException"])
def test_a_failure_inside_bedrocks_stream_is_retried(kind):
    with MockBedrock(bedrock_stream_error(kind)) as server, pytest.raises(ModelError):
        ask(init_chat_model(named("bedrock_converse"), streaming=True))
    assert len(server.requests) == 4


def test_a_reply_that_fills_claudes_context_is_known_to_be_cut():
    message = {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-5",
        "content": [{"type": "text", "text": "The capital is"}],
        "stop_reason": "model_context_window_exceeded",
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }
    with MockAnthropic(Raw(200, json.dumps(message))):
        result = build("graph", named("anthropic"), max_trials=1).invoke(QUESTION)
    assert "cut off" in result["trials"][0]["feedback"]


def test_an_unknown_error_in_a_200_is_not_retried():
    with MockOpenAI(Raw(200, '{"error": {"message": "Unknown route."}}')) as server:
        with pytest.raises(ModelError, match="Unknown route"):
            ask("openai:any")
        assert len(server.requests) == 1


@pytest.mark.parametrize("form", ["graph", "middleware", "own agent"])
def test_a_prompt_that_azure_filters_fails_the_trial(form):
    with MockAzure(
        mock_openai.error(400, "The prompt was filtered.", None, "content_filter"), LESSON, "Oslo"
    ):
        model = named("azure_openai")
        graph = (
            build("graph", model, actor=create_agent(model)) if form == "own agent" else build(form, model)
        )
        assert [trial["passed"] for trial in outcome(graph.invoke(QUESTION))["trials"]] == [False, True]


@forms
@pytest.mark.parametrize("retry", ["restart", "revise"])
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_claudes_thinking_stays_valid_over_retries_and_turns(form, retry, streamed):
    looking = calls_tool("look_up", country="Norway")
    turn = looking, "Bergen", LESSON, looking, "Molde", "I guessed again.", looking, "Oslo"
    with MockAnthropic(*turn, *turn, looking, "Oslo") as server:
        model = init_chat_model(named("anthropic"), streaming=streamed)
        graph = build(form, model, [look_up], retry=retry, checkpointer=InMemorySaver())
        results = [outcome(graph.invoke(QUESTION, {"configurable": {"thread_id": "1"}})) for _ in range(3)]
    assert [(result["success"], len(result["trials"])) for result in results] == [
        (True, 3),
        (True, 3),
        (True, 1),
    ]
    assert not server.rejected
    assert "signature" in str(server.requests[-1])


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
def test_the_reflector_falls_back_with_the_actor(order):
    with MockOpenAI(mock_openai.server_error()), MockAnthropic("Bergen", LESSON, "Oslo"):
        down = init_chat_model("openai:any", max_retries=0)
        fallback = ModelFallbackMiddleware(named("anthropic"))
        result = outcome(
            build("middleware", down, middleware=lambda ours: [ours, fallback][::order]).invoke(QUESTION)
        )
    assert (result["success"], result["trials"][0]["lesson"]) == (True, LESSON)


@pytest.mark.parametrize(
    ("setting", "model", "context"),
    [
        ("", lambda: named("ollama"), ollama.CONTEXT),
        ("100", lambda: named("ollama"), 100),
        ("", lambda: init_chat_model(named("ollama")).bind(stop=["."]), ollama.CONTEXT),
        ("100", lambda: init_chat_model(named("ollama"), num_ctx=200), 200),
    ],
)
def test_ollama_is_given_a_context_and_is_never_sent_a_longer_prompt(monkeypatch, setting, model, context):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", setting)
    with MockOllama("Oslo") as server:
        ask(model())
        with pytest.raises(ContextOverflowError, match="would cut it"):
            ask(model(), [HumanMessage("word " * context)])
    assert [request["options"]["num_ctx"] for request in server.requests] == [context]
