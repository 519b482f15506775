"""What model calls used, as plain JSON, and the arithmetic on it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Final

from typing_extensions import TypedDict

_DETAILS: Final = ("input_token_details", "output_token_details")


class Tokens(TypedDict):
    """LangChain's `usage_metadata`, and what it cost."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_token_details: dict[str, int]
    output_token_details: dict[str, int]
    cost: float | None
    """In US dollars. `None` if any call's price is unknown."""


class Usage(Tokens):
    by_model: dict[str, Tokens]
    by_role: dict[str, Tokens]
    """For `actor`, `evaluator`, `reflector` and `checker`, each only if it called a model."""


class UnknownCostError(ValueError):
    """A budget was set, but what it limits cannot be counted."""


def total(usages: Iterable[Usage]) -> Usage:
    """The sum. It may be one of `usages` itself, so it must not be changed."""
    used = [usage for usage in usages if usage["by_model"]]
    return used[0] if len(used) == 1 and "by_role" in used[0] else new_total(used)


def new_total(usages: Iterable[Usage]) -> Usage:
    """The sum, sharing nothing with `usages`. One stored in format 1 has no details, roles or cost."""
    overall = _no_tokens()
    by_model = defaultdict[str, Tokens](_no_tokens)
    by_role = defaultdict[str, Tokens](_no_tokens)
    for usage in usages:
        for model, tokens in usage["by_model"].items():
            _add(overall, tokens)
            _add(by_model[model], tokens)
        for role, tokens in usage.get("by_role", {}).items():
            _add(by_role[role], tokens)
    return {**overall, "by_model": dict(by_model), "by_role": dict(by_role)}


def _no_tokens() -> Tokens:
    return {
        "input_tokens": 0,
        "output_tokens": 0,
        "total_tokens": 0,
        "input_token_details": {},
        "output_token_details": {},
        "cost": 0.0,
    }


def _add(running: Tokens, more: Tokens) -> None:
    running["input_tokens"] += more["input_tokens"]
    running["output_tokens"] += more["output_tokens"]
    running["total_tokens"] += more["total_tokens"]
    for details in _DETAILS:
        if details in more:
            for kind, count in more[details].items():
                running[details][kind] = running[details].get(kind, 0) + count
    cost = more.get("cost")
    # Rounded, so that a sum does not depend on the order of its parts.
    running["cost"] = None if cost is None or running["cost"] is None else round(running["cost"] + cost, 12)


def tokens_of(reported: Mapping[str, Any]) -> Tokens:
    """One call's `usage_metadata`, not yet priced."""
    return {
        "input_tokens": reported.get("input_tokens", 0),
        "output_tokens": reported.get("output_tokens", 0),
        "total_tokens": reported.get("total_tokens", 0),
        "input_token_details": _counts(reported.get("input_token_details")),
        "output_token_details": _counts(reported.get("output_token_details")),
        "cost": None,
    }


def _counts(details: Mapping[str, Any] | None) -> dict[str, int]:
    return {kind: count for kind, count in details.items() if isinstance(count, int)} if details else {}


def detail(details: Mapping[str, int], kind: str) -> int:
    """One kind of token, on any service tier: OpenAI's `flex_cache_read` is a `cache_read`."""
    return sum(count for name, count in details.items() if name.endswith(kind))


def has_reached(usage: Usage, *, dollars: float | None = None, tokens: int | None = None) -> bool:
    """Whether `usage` has reached either limit. Raises `UnknownCostError` if that cannot be told."""
    if dollars is None and tokens is None:
        return False
    known, unpriced = _known_cost(usage)
    if dollars is not None and known >= dollars:
        return True
    if tokens is not None and usage["total_tokens"] >= tokens:
        return True
    if silent := _silent(usage):
        unit = "dollars" if tokens is None else "tokens"
        raise UnknownCostError(f"{silent} reports no token usage, so a budget in {unit} cannot be kept.")
    if dollars is not None and unpriced:
        raise UnknownCostError(
            f"The price of {unpriced} is unknown, so a budget in dollars cannot be kept. "
            "Give it in `prices` (--price on the command line), or set the budget in tokens."
        )
    return False


def _known_cost(usage: Usage) -> tuple[float, str]:
    """The cost of the models that have a price, and the names of the others."""
    costs = {model: tokens.get("cost") for model, tokens in usage["by_model"].items()}
    known = round(sum(cost for cost in costs.values() if cost is not None), 12)
    return known, ", ".join(model for model, cost in costs.items() if cost is None)


def _silent(usage: Usage) -> str:
    return ", ".join(model for model, tokens in usage["by_model"].items() if not tokens["total_tokens"])


def describe(usage: Usage) -> str:
    """Such as `$0.0042 for 1,500 tokens (1,200 in, of which 800 cached; 300 out)`."""
    known, unpriced = _known_cost(usage)
    read = _part(
        usage["input_tokens"], "in", detail(usage.get("input_token_details", {}), "cache_read"), "cached"
    )
    written = _part(
        usage["output_tokens"], "out", detail(usage.get("output_token_details", {}), "reasoning"), "reasoning"
    )
    tokens = f"{usage['total_tokens']:,} tokens ({read}; {written})"
    if not unpriced:
        return f"{format_dollars(known)} for {tokens}"
    amount = f"at least {format_dollars(known)}" if known else "an unknown amount"
    silent = _silent(usage)
    why = f"{silent} reports no usage" if silent else f"no price is known for {unpriced}"
    return f"{amount} for {tokens}: {why}"


def _part(count: int, direction: str, special: int, kind: str) -> str:
    return f"{count:,} {direction}" + (f", of which {special:,} {kind}" if special else "")


def format_dollars(cost: float | None) -> str:
    """With enough digits that a small cost never reads as zero."""
    if cost is None:
        return "unknown"
    if cost == 0 or cost >= 0.1:
        return f"${cost:,.2f}"
    return f"${cost:.4f}" if cost >= 0.0001 else "under $0.0001"
