"""Counting and capping what model calls use."""

import math
import threading
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from reflexion_graph.core.usage import Usage, has_reached, new_total, tokens_of, total
from reflexion_graph.runtime.prices import Call, Prices, cost_of, must_load

_UNSEEN = Call((), None)


class Budget:
    """A cap in dollars, tokens or both, shared by any number of runs and threads in one process.

    Work that is under way when the cap is reached still finishes, so the total can end above it.
    """

    def __init__(self, *, dollars: float | None = None, tokens: int | None = None) -> None:
        for name, limit in (("dollars", dollars), ("tokens", tokens)):
            if limit is not None and not (isinstance(limit, int | float) and 0 < limit < math.inf):
                raise ValueError(f"A budget's `{name}` must be a number above 0, not {limit!r}.")
        self.dollars = dollars
        self.tokens = tokens
        self._usage = total([])
        self._counted: LRUCache[object, bool] = LRUCache(1024)
        self._lock = threading.Lock()

    @property
    def usage(self) -> Usage:
        """All that has been used so far."""
        return new_total([self._usage])

    def add(self, usage: Usage, *, call_id: object = None) -> None:
        """Count `usage`. A `call_id` counts once, so nested runs can share a budget."""
        with self._lock:
            if call_id is not None:
                if call_id in self._counted:
                    return
                self._counted[call_id] = True
            self._usage = new_total([self._usage, usage])

    def is_spent(self) -> bool:
        """Raises `UnknownCostError`, a `ValueError`, if a model's price or usage is needed and unknown."""
        return has_reached(self._usage, dollars=self.dollars, tokens=self.tokens)


class Meter(BaseCallbackHandler):
    """A callback that counts and prices every model call made under it, however deep."""

    run_inline = True
    ignore_chain = True

    def __init__(
        self, role: str | None = None, prices: Prices | None = None, budget: Budget | None = None
    ) -> None:
        self._role = role
        self._prices = prices
        self._budget = budget
        self._asked: dict[UUID, Call] = {}
        self._roles: dict[object, str] = {}
        self.usages: list[Usage] = []
        """One for each call."""

    @property
    def usage(self) -> Usage:
        return total(self.usages)

    def count(self, messages: Iterable[BaseMessage]) -> None:
        """Count replies that were paid for where no callback could see: on a server, or before a pause."""
        for message in messages:
            if isinstance(message, AIMessage) and message.usage_metadata:
                self._count(message, _UNSEEN, message.id)

    def on_chat_model_start(
        self, *args: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        metadata = metadata or {}
        provider = metadata.get("ls_provider")
        sent = kwargs.get("invocation_params") or {}
        speed = sent.get("speed") or (sent.get("model_kwargs") or {}).get("speed")
        self._asked[run_id] = Call([metadata.get("ls_model_name", "")], provider, speed)
        # These two are also asked in the middle of the actor's work: about a call, and by `remember`.
        if metadata.get("reflexion_role") in ("checker", "reflector"):
            self._roles[run_id] = metadata["reflexion_role"]
        if must_load(provider):
            self.run_inline = False  # LangChain then calls us in a thread, so the event loop is not blocked.

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        asked = self._asked.pop(run_id, _UNSEEN)
        for choices in response.generations:
            # Each choice of one request repeats the usage of the whole request.
            if choices and isinstance(choices[0], ChatGeneration):
                self._count(choices[0].message, asked, run_id)

    def _count(self, message: BaseMessage, asked: Call, call_id: object) -> None:
        call = _as_answered(asked, message)
        tokens = tokens_of(getattr(message, "usage_metadata", None) or {})
        if tokens["total_tokens"]:  # A call that reports nothing has an unknown cost, not a cost of 0.
            cost = cost_of(tokens, call, self._prices)
            tokens["cost"] = cost and round(cost, 12)
        role = self._roles.pop(call_id, self._role)
        by_role = {role: tokens} if role else {}
        usage: Usage = {**tokens, "by_model": {call.names[0]: tokens}, "by_role": by_role}
        self.usages.append(usage)
        if self._budget is not None:
            self._budget.add(usage, call_id=call_id)


def _as_answered(asked: Call, reply: BaseMessage) -> Call:
    """What the reply says of its call. A streamed one says less, so the request and its blocks fill in."""
    about = reply.response_metadata
    billed = about.get("usage") or {}
    searches = (billed.get("server_tool_use") or {}).get("web_search_requests")
    if searches is None:
        blocks = [] if isinstance(reply.content, str) else reply.content_blocks
        searches = sum(each["type"] == "server_tool_call" and each["name"] == "web_search" for each in blocks)
    return Call(
        names=[name for name in (about.get("model_name"), *asked.names) if name] or ["unknown"],
        provider=asked.provider or about.get("model_provider"),
        speed=billed.get("speed") or asked.speed,
        web_searches=searches,
    )
