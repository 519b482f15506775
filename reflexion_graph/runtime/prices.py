"""What one model call cost, from the user's own prices or from the list prices in genai-prices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import inf
from types import ModuleType

from reflexion_graph.core.usage import Tokens, detail, tokens_of

Prices = Mapping[str, Mapping[str, float]]
"""Dollars per million tokens, by model: `{"my-model": {"input": 0.25, "output": 2, "cache_read": 0.025}}`."""

_KINDS = {"input", "output", "cache_read", "cache_creation"}
_HOW_TO_PRICE = (
    'Write dollars per million tokens, 0 or more, as {"my-model": {"input": 0.25, "output": 2}}. '
    "`cache_read` and `cache_creation` may be added."
)

# LangChain's name for each provider that has list prices, and the library's name for it.
_LISTED = {
    **{name: name for name in ("anthropic", "azure", "baseten", "cerebras", "cohere", "deepseek", "groq")},
    **{name: name for name in ("fireworks", "mistral", "openai", "openrouter", "perplexity", "together")},
    **dict.fromkeys(("amazon_bedrock", "anthropic-bedrock", "bedrock", "bedrock_converse"), "aws"),
    **dict.fromkeys(("google_genai", "google_vertexai"), "google"),
    "xai": "x-ai",
}


@dataclass(frozen=True)
class Call:
    """What a call's price depends on, beside its tokens."""

    names: Sequence[str]
    """Each name that the model goes by."""
    provider: str | None
    speed: str | None = None
    web_searches: int = 0


def checked(prices: Prices | None) -> dict[str, dict[str, float]]:
    """A plain copy of the user's prices. Raises `ValueError` if they are not in the right form."""
    if not isinstance(prices, Mapping | None):
        raise ValueError(f"`prices` is {prices!r:.100}. {_HOW_TO_PRICE}")
    for model, price in (prices or {}).items():
        is_whole = isinstance(price, Mapping) and {"input", "output"} <= price.keys() <= _KINDS
        is_dollars = is_whole and all(
            isinstance(each, int | float) and 0 <= each < inf for each in price.values()
        )
        if not (isinstance(model, str) and is_dollars):
            raise ValueError(f"The price of {model!r} is {price!r:.100}. {_HOW_TO_PRICE}")
    return {model: dict(price) for model, price in (prices or {}).items()}


def cost_of(tokens: Tokens, call: Call, prices: Prices | None) -> float | None:
    """The dollars for one call, or `None` if its price is unknown.

    Calls are priced one by one, since a long prompt can cost more per token.
    """
    for name in call.names:
        for key, price in (prices or {}).items():
            if name in (key, key.partition(":")[2]):  # The key may be written as provider:name.
                return _at_own_price(tokens, price) + _cost_of_searches(call)
    if call.provider == "local":
        return 0.0
    return _at_list_price(tokens, call, _LISTED[call.provider]) if call.provider in _LISTED else None


def must_load(provider: str | None) -> bool:
    """Whether pricing a call to this provider would first read the list prices from disk."""
    return provider in _LISTED and not _library.cache_info().currsize


def _at_own_price(tokens: Tokens, price: Mapping[str, float]) -> float:
    read, written = _cached(tokens)
    return (
        max(0, tokens["input_tokens"] - read - written) * price["input"]
        + read * price.get("cache_read", price["input"])
        + written * price.get("cache_creation", price["input"])
        + tokens["output_tokens"] * price["output"]
    ) / 1e6


def _cost_of_searches(call: Call) -> float:
    """At the list price, since the user's prices are for tokens."""
    if not (call.web_searches and call.provider in _LISTED):
        return 0
    return _at_list_price(tokens_of({}), call, _LISTED[call.provider]) or 0


def _at_list_price(tokens: Tokens, call: Call, provider: str) -> float | None:
    library = _library()
    details = tokens["input_token_details"]
    read, written = _cached(tokens)
    audio = detail(details, "audio")
    counts = {
        "input_tokens": tokens["input_tokens"],
        "output_tokens": tokens["output_tokens"],
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": details.get("ephemeral_1h_input_tokens", 0),
        "input_audio_tokens": audio,
        # Providers do not say how much of the audio was cached, so this is the least that it can be.
        "cache_audio_read_tokens": max(0, read + audio - tokens["input_tokens"]),
        "output_audio_tokens": detail(tokens["output_token_details"], "audio"),
        "web_searches": call.web_searches,
    }
    tier = next((tier for tier in ("flex", "priority") if tier in details), None)
    context = {key: value for key, value in (("service_tier", tier), ("speed", call.speed)) if value}
    for name in call.names:
        with suppress(LookupError, ValueError):  # An unlisted model, or counts that contradict each other.
            price = library.calc_price(
                library.Usage(**counts), name, provider_id=provider, price_context=context
            )
            return float(price.total_price)
    return None


def _cached(tokens: Tokens) -> tuple[int, int]:
    """The input tokens read from the provider's cache, and those written to it."""
    details = tokens["input_token_details"]
    # Anthropic and Bedrock split what was written by how long it is kept.
    by_lifetime = details.get("ephemeral_5m_input_tokens", 0) + details.get("ephemeral_1h_input_tokens", 0)
    return detail(details, "cache_read"), by_lifetime or detail(details, "cache_creation")


@cache
def _library() -> ModuleType:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()
    return genai_prices
