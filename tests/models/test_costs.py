"""What a call costs beyond plain tokens, read from the real SDKs against mocks."""

import json

import pytest
from langchain.chat_models import init_chat_model

from reflexion_graph.runtime.usage import Meter
from tests import mock_anthropic
from tests.mock_anthropic import MockAnthropic
from tests.mock_openai import MockOpenAI
from tests.mock_provider import Raw

pytestmark = pytest.mark.integration

CLAUDE = "anthropic:claude-opus-5"  # Dollars per million tokens: 5 in and 25 out, and twice that when fast.
STANDARD = (10 * 5 + 5 * 25) / 1e6


def cost(model, prices=None, **options):
    meter = Meter(prices=prices)
    model.invoke("Hello", {"callbacks": [meter]}, **options)
    return meter.usage["cost"]


def claude_adds(monkeypatch, content=(), **usage):
    plain = mock_anthropic._message

    def message(*args):
        made = plain(*args)
        return {**made, "content": [*content, *made["content"]], "usage": {**made["usage"], **usage}}

    monkeypatch.setattr(mock_anthropic, "_message", message)


@pytest.mark.parametrize("cached", [0, 500])
def test_audio_has_its_own_price(cached):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 1000,
        "total_tokens": 2000,
        "prompt_tokens_details": {"audio_tokens": 900, "cached_tokens": cached},
        "completion_tokens_details": {"audio_tokens": 800},
    }
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    with MockOpenAI(Raw(200, json.dumps({"model": "gpt-audio", "choices": [choice], "usage": usage}))):
        dollars = cost(init_chat_model("openai:gpt-audio"))
    assert dollars == pytest.approx((100 * 2.5 + 900 * 32 + 200 * 10 + 800 * 64) / 1e6)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_bound", [False, True])
def test_fast_mode_costs_twice_as_much(monkeypatch, stream, is_bound):
    claude_adds(monkeypatch, speed="fast")
    with MockAnthropic("Hi") as server:
        model = init_chat_model(CLAUDE, model_kwargs={} if is_bound else {"speed": "fast"})
        assert cost(model.bind(speed="fast") if is_bound else model, stream=stream) == 2 * STANDARD
    assert server.requests[0]["speed"] == "fast"


def test_a_fast_request_that_was_served_at_standard_speed_costs_the_standard_price(monkeypatch):
    claude_adds(monkeypatch, speed="standard")
    with MockAnthropic("Hi"):
        assert cost(init_chat_model(CLAUDE), speed="fast") == STANDARD


@pytest.mark.parametrize("stream", [False, True])
def test_each_web_search_costs_a_cent(monkeypatch, stream):
    searches = [
        {"type": "server_tool_use", "id": f"srvtoolu_{n}", "name": "web_search", "input": {"query": "Oslo"}}
        for n in range(3)
    ]
    claude_adds(monkeypatch, searches, server_tool_use={"web_search_requests": 3, "web_fetch_requests": 0})
    with MockAnthropic("Hi", "Hi"):
        model = init_chat_model(CLAUDE).bind_tools([{"type": "web_search_20250305", "name": "web_search"}])
        assert cost(model, stream=stream) == pytest.approx(STANDARD + 0.03)
        assert cost(model, {CLAUDE: {"input": 0, "output": 0}}, stream=stream) == pytest.approx(0.03)
