"""One implementation for the sync and async paths.

A step that waits for something is written once, as a coroutine that does all its waiting through a `Calls`.
Given `AWAITED` it runs on an event loop and never blocks it. Given `BLOCKING` it never suspends, so
`run_blocking` can finish it with no event loop at all.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from langchain_core.runnables import Runnable, RunnableConfig

Input = TypeVar("Input")
Output = TypeVar("Output")


@dataclass(frozen=True)
class Calls:
    is_async: bool

    async def invoke(
        self, runnable: Runnable[Any, Output], given: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Output:
        """Call a model, a tool or a graph."""
        if self.is_async:
            return await runnable.ainvoke(given, config, **kwargs)
        return runnable.invoke(given, config, **kwargs)

    async def watch(self, graph: Any, given: Any, see: Callable[[Any], None], **kwargs: Any) -> None:
        """Stream a graph and show `see` each chunk. If `see` raises, the graph stops there."""
        if self.is_async:
            async with aclosing(graph.astream(given, **kwargs)) as chunks:
                async for chunk in chunks:
                    see(chunk)
        else:
            with closing(graph.stream(given, **kwargs)) as chunks:
                for chunk in chunks:
                    see(chunk)

    async def run(self, function: Callable[[], Output], *, queued: bool = True) -> Output:
        """Call a function that blocks. Unless `queued`, it gets a thread of its own, not one of a few."""
        if not self.is_async:
            return function()
        if queued:
            return await asyncio.to_thread(function)
        thread = ThreadPoolExecutor(1)
        running = thread.submit(copy_context().run, function)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(running)

    async def wait(self, pending: Awaitable[Output]) -> Output:
        """Finish something that needs an event loop."""
        if self.is_async:
            return await pending
        # On a thread of its own, since the caller's may already run a loop, as in a notebook.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(copy_context().run, lambda: asyncio.run(AWAITED.wait(pending))).result()

    async def sleep(self, seconds: float) -> None:
        if self.is_async:
            await asyncio.sleep(seconds)
        else:
            time.sleep(seconds)  # noqa: ASYNC251


BLOCKING = Calls(is_async=False)
AWAITED = Calls(is_async=True)


def run_blocking(step: Coroutine[Any, Any, Output]) -> Output:
    """Finish a step that was given `BLOCKING`."""
    try:
        step.send(None)
    except StopIteration as finished:
        return cast("Output", finished.value)
    step.close()
    raise RuntimeError("A step waited on an event loop. Use ainvoke or astream to run it.")


async def call_either(function: Callable[[Input], Any], given: Input, calls: Calls) -> Any:
    """Call a user's function, which may be sync or async, on either path."""
    if inspect.iscoroutinefunction(function):
        return await calls.wait(function(given))
    returned = await calls.run(lambda: function(given))
    return await calls.wait(returned) if inspect.isawaitable(returned) else returned


class Step(Runnable[Input, Output]):
    """A step as a runnable. Unlike `RunnableLambda` it adds no span to a trace, and reads no source file."""

    def __init__(
        self,
        name: str,
        step: Callable[[Input, RunnableConfig | None, Calls], Coroutine[Any, Any, Output]],
        tools: Sequence[object] = (),
    ) -> None:
        self.name = name
        self.tools = tools
        """Those that it may call, if it is an actor."""
        self._step = step

    def invoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output:  # noqa: A002
        return run_blocking(self._step(input, config, BLOCKING))

    async def ainvoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output:  # noqa: A002
        return await self._step(input, config, AWAITED)
