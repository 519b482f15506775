"""A time limit on requests to a store. Neither Chroma's client nor a LangGraph store has one."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from math import inf
from time import monotonic
from typing import Any, Concatenate, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Owner = TypeVar("Owner")
Result = TypeVar("Result")

_patience: ContextVar[float] = ContextVar("patience", default=inf)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Lowers the limit for the requests made inside."""
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


def time_limit(timeout: float) -> float:
    return min(timeout, _patience.get())


class Deadline:
    def __init__(self, timeout: float) -> None:
        if timeout <= 0:
            raise ValueError("`timeout` must be positive.")
        self._timeout = timeout
        self._hung_for = 0.0
        self._hung_until = 0.0

    def call(self, request: Callable[[], Result]) -> Result:
        """Raises `TimeoutError`. After one, calls fail at once for a while, or each would wait in turn."""
        seconds = time_limit(self._timeout)
        if seconds > self._hung_for or monotonic() >= self._hung_until:
            running = in_thread(request)
            if wait([running], seconds).done:
                self._hung_until = 0.0
                return running.result()
            self._hung_for = seconds
            self._hung_until = monotonic() + self._timeout
        raise TimeoutError(f"it did not answer within {seconds:g} s.")


def in_thread(function: Callable[[], Result]) -> Future[Result]:
    """Not in a pool, which a hung store would fill, and which Python would wait for at exit."""
    future = Future[Result]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="reflexion-memory", daemon=True).start()
    return future


def awaitable(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Coroutine[Any, Any, Result]]:
    """The async twin of a method that blocks."""

    @functools.wraps(method)
    async def twin(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        own = getattr(self, method.__name__)  # That of a subclass, if it has one.
        return await asyncio.wrap_future(in_thread(functools.partial(own, *args, **kwargs)))

    return twin
