"""One way to drive the graph and the middleware, sync and async, so that one suite covers all four."""

import asyncio
from dataclasses import dataclass
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore

from reflexion_graph import ReflexionMiddleware, create_reflexion
from reflexion_graph.memory import StoreMemory, WindowMemory
from tests.memory.parts import WORDS


@dataclass
class Driver:
    graph: Any
    is_async: bool

    def invoke(self, given, config=None, **kwargs):
        if self.is_async:
            result = asyncio.run(self.graph.ainvoke(given, config, **kwargs))
        else:
            result = self.graph.invoke(given, config, **kwargs)
        return {**result, **(result.get("reflexion") or {})}

    def solve(self, task="Name the capital of France.", config=None, context=None, **given):
        return self.invoke({"messages": [("user", task)], **given}, config, context=context)

    def stream(self, mode, config=None, **given):
        given = {"messages": [("user", "Name the capital of France.")], **given}
        if not self.is_async:
            return list(self.graph.stream(given, config, stream_mode=mode))

        async def collect():
            return [chunk async for chunk in self.graph.astream(given, config, stream_mode=mode)]

        return asyncio.run(collect())


@pytest.fixture
def memory():
    return StoreMemory(InMemoryStore(), embeddings=WORDS)


@pytest.fixture(params=["graph-sync", "graph-async", "middleware-sync", "middleware-async"])
def build(request):
    def build(model, *, tools=None, response_format=None, checkpointer=None, **options):
        options = {
            "evaluator": lambda attempt: attempt.answer == "Paris",
            "memory": WindowMemory(),
            **options,
        }
        agent = {"tools": tools, "response_format": response_format, "checkpointer": checkpointer}
        if request.param.startswith("graph"):
            graph = create_reflexion(model, **agent, **options)
        else:
            graph = create_agent(model, **agent, middleware=[ReflexionMiddleware(**options)])
        return Driver(graph, request.param.endswith("async"))

    return build


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    @tool
    def refund(order: int) -> str:
        """Refund an order."""
        refunds.append(order)
        return f"Refunded {order}."

    return refund
