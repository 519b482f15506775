import threading
from concurrent.futures import ThreadPoolExecutor

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from reflexion_graph import Budget
from reflexion_graph.core.usage import UnknownCostError, describe, format_dollars, has_reached, total
from reflexion_graph.runtime import prices
from reflexion_graph.runtime.roles import RoleMeter
from reflexion_graph.runtime.usage import Meter
from tests.fakes import scripted

OWN = {"scripted": {"input": 1000, "output": 2000}}  # Two cents for a scripted call.


def reply(model, provider=None, read=1_000_000, written=0, **details):
    used = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    return AIMessage(
        "",
        usage_metadata={**used, "input_token_details": details},
        response_metadata={"model_name": model, "model_provider": provider},
    )


def used(*replies, role=None, own=None):
    meter = Meter(role, own)
    meter.count(replies)
    return meter.usage


def call(*meters, model=None):
    (model or scripted("Hi")).invoke("Hello", {"callbacks": list(meters)})


def test_details_and_roles_are_kept_and_summed():
    actor = used(reply("a", read=10, cache_read=4), reply("b", read=5, cache_read=1), role="actor")
    usage = total([actor, used(reply("a", read=7), role="reflector")])
    assert (usage["input_tokens"], usage["input_token_details"]) == (22, {"cache_read": 5})
    assert {name: part["input_tokens"] for name, part in usage["by_role"].items()} == {
        "actor": 15,
        "reflector": 7,
    }
    assert {name: part["input_tokens"] for name, part in usage["by_model"].items()} == {"a": 17, "b": 5}
    assert actor["by_model"]["a"]["input_tokens"] == 10


def test_a_format_1_usage_is_summed_and_its_cost_is_unknown():
    tokens = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    old = {**tokens, "by_model": {"old": tokens}}
    usage = total([old, used(reply("scripted", read=10), own=OWN)])
    assert (usage["total_tokens"], usage["cost"], usage["by_model"]["scripted"]["cost"]) == (25, None, 0.01)
    assert describe(old) == "an unknown amount for 15 tokens (10 in; 5 out): no price is known for old"
    assert describe(usage).startswith("at least $0.0100 for 25 tokens")


@pytest.mark.parametrize(
    ("details", "dollars"),
    [
        ({}, 0.3),
        ({"cache_read": 100_000}, 0.03),
        ({"cache_creation": 100_000}, 0.375),
        ({"cache_creation": 0, "ephemeral_5m_input_tokens": 100_000}, 0.375),
        ({"cache_creation": 0, "ephemeral_1h_input_tokens": 100_000}, 0.6),
    ],
)
def test_cached_tokens_have_their_own_list_price(details, dollars):
    assert used(reply("claude-sonnet-4-5", "anthropic", 100_000, **details))["cost"] == dollars


def test_short_calls_do_not_add_up_to_the_price_of_a_long_prompt():
    short, long = (reply("claude-sonnet-4-5", "anthropic", count) for count in (150_000, 300_000))
    assert used(short, short)["cost"] == 0.9 < used(long)["cost"]


def test_a_service_tier_has_its_own_list_price():
    standard = used(reply("gpt-5-mini", "openai"))["cost"]
    assert used(reply("gpt-5-mini", "openai", flex=1_000_000))["cost"] == standard / 2


def test_every_listed_provider_is_one_that_the_library_has():
    assert set(prices._LISTED.values()) <= {provider.id for provider in get_snapshot().providers}


@pytest.mark.parametrize("key", ["gpt-5-mini", "openai:gpt-5-mini"])
def test_own_prices_come_before_list_prices(key):
    own = {key: {"input": 10, "output": 20, "cache_read": 1}}
    message = reply("gpt-5-mini", "openai", 1_000_000, 100_000, cache_read=500_000)
    assert used(message, own=own)["cost"] == 5 + 0.5 + 2


@pytest.mark.parametrize(
    "message",
    [
        reply("smollm2", "openai"),
        reply("gpt-5-mini", "ollama"),
        reply("gpt-5-mini", "openai", 5, cache_read=9),
    ],
)
def test_an_unknown_price_is_not_zero(message):
    assert used(message)["cost"] is None


def test_a_model_that_reports_no_usage_has_an_unknown_cost_and_breaks_a_budget_loudly():
    budget = Budget(tokens=10)
    call(Meter(budget=budget), model=GenericFakeChatModel(messages=iter(["Hi"])))
    assert budget.usage["cost"] is None
    with pytest.raises(UnknownCostError, match="reports no token usage"):
        budget.is_spent()


def test_a_dollar_budget_with_an_unknown_price_says_so_unless_the_known_part_has_spent_it():
    usage = used(reply("scripted", read=10), reply("other"), own=OWN)
    assert has_reached(usage, dollars=0.01)
    with pytest.raises(UnknownCostError, match="price of other is unknown"):
        has_reached(usage, dollars=0.02)


def test_the_checkers_calls_count_in_usage_and_in_a_budget():
    budget = Budget(tokens=15)
    call(RoleMeter("checker", OWN, budget))
    assert (budget.is_spent(), budget.usage["by_role"]["checker"]["cost"]) == (True, 0.02)


def test_threads_share_a_budget():
    budget = Budget(dollars=1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: call(Meter("actor", OWN, budget)), range(49)))
    assert (budget.is_spent(), budget.usage["cost"]) == (False, 0.98)
    call(Meter("actor", OWN, budget))
    assert budget.is_spent()


def test_nested_meters_charge_a_shared_budget_once():
    budget = Budget(tokens=100)
    call(Meter(budget=budget), Meter(budget=budget))
    assert budget.usage["total_tokens"] == 15


async def test_list_prices_are_first_read_off_the_event_loop(monkeypatch):
    threads, calculate = [], genai_prices.calc_price

    def recording(*args, **kwargs):
        threads.append(threading.current_thread())
        return calculate(*args, **kwargs)

    monkeypatch.setattr(genai_prices, "calc_price", recording)
    model = scripted("Hi", name="gpt-5-mini")
    monkeypatch.setattr(type(model), "_get_ls_params", lambda *_, **__: {"ls_provider": "openai"})
    prices._library.cache_clear()
    for _ in range(2):
        await model.ainvoke("Hello", {"callbacks": [Meter()]})
    assert [thread is threading.current_thread() for thread in threads] == [False, True]


@pytest.mark.parametrize(
    "given",
    [
        [1],
        {"m": 1},
        {"m": {"input": 1}},
        {"m": {"input": 1, "output": -1}},
        {"m": {"input": 1, "output": 1, "x": 1}},
    ],
)
def test_prices_in_the_wrong_form_are_refused(given):
    with pytest.raises(ValueError, match="price"):
        prices.checked(given)


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "5"])
def test_a_budget_must_be_a_positive_number(limit):
    with pytest.raises(ValueError, match="above 0"):
        Budget(dollars=limit)


def test_a_usage_is_worded_with_its_cached_tokens():
    usage = used(reply("scripted", read=1200, written=300, cache_read=800), own=OWN)
    assert describe(usage) == "$1.80 for 1,500 tokens (1,200 in, of which 800 cached; 300 out)"


def test_a_small_cost_never_reads_as_zero():
    shown = [format_dollars(cost) for cost in (None, 0, 0.00002, 0.0042, 1234.5)]
    assert shown == ["unknown", "$0.00", "under $0.0001", "$0.0042", "$1,234.50"]
