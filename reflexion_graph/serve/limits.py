"""How much a request may hold, and how much model calls may cost."""

import math
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig
from starlette.exceptions import HTTPException

from reflexion_graph.core.usage import UnknownCostError
from reflexion_graph.runtime.prices import Prices, checked
from reflexion_graph.runtime.usage import Budget, Meter

BODY_BYTES = 4_000_000
"""Large enough for a handbook as base64, when the reviewer confirms it."""
TOO_LARGE = f"A request may hold at most {BODY_BYTES / 1e6:g} MB."

_MINUTE = 60
_DAY = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What feedback, and trying a rule, may use in one process. A day ends at midnight UTC."""

    per_minute: int = 60
    """Requests by each token."""
    daily_tokens: int = 2_000_000
    """Model tokens, for all callers together. Unlike dollars, they can be counted for any model."""
    daily_dollars: float | None = None
    prices: Prices | None = None


class Allowance:
    """Keeps `Limits`. Threads may share one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._prices = checked(limits.prices)
        self._requests: defaultdict[str, deque[float]] = defaultdict(deque)
        self._lock = threading.Lock()
        self._start_day(time.time() // _DAY)

    def admit(self, name: str) -> RunnableConfig:
        """The config that counts the model calls of a request by this token. Past a limit it refuses."""
        with self._lock:
            now = time.time()
            self._check_spending(now)
            self._count_request(name, now)
            return {"callbacks": [Meter(prices=self._prices, budget=self._budget)]}

    def _start_day(self, day: float) -> None:
        self._day = day
        self._budget = Budget(dollars=self._limits.daily_dollars, tokens=self._limits.daily_tokens)

    def _check_spending(self, now: float) -> None:
        if now // _DAY != self._day:
            self._start_day(now // _DAY)
        try:
            is_spent = self._budget.is_spent()
        except UnknownCostError as error:
            raise HTTPException(501, str(error)) from error
        if is_spent:
            cap = f"{self._limits.daily_tokens:,} tokens"
            if self._limits.daily_dollars:
                cap += f" or ${self._limits.daily_dollars:g}"
            message = (
                f"Today's spending cap for the model ({cap}) is reached. It starts again at midnight UTC."
            )
            raise _too_many(message, _DAY - now % _DAY)

    def _count_request(self, name: str, now: float) -> None:
        recent = self._requests[name]
        while recent and recent[0] <= now - _MINUTE:
            recent.popleft()
        if len(recent) >= self._limits.per_minute:
            message = f"The rate limit is {self._limits.per_minute:,} a minute. Try again shortly."
            raise _too_many(message, recent[0] + _MINUTE - now)
        recent.append(now)


def _too_many(message: str, seconds: float) -> HTTPException:
    return HTTPException(429, message, {"Retry-After": str(math.ceil(seconds))})
