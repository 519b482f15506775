"""The one layer that retries a model call."""

import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from langchain_core.exceptions import ContextOverflowError, ModelError
from langgraph.errors import GraphBubbleUp
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from reflexion_graph.models.errors import as_model_error, headers_of, sdk_would_retry
from reflexion_graph.models.inspection import has_retry_wrapper, has_sdk_retries, keys_of, name_of
from reflexion_graph.runtime.calls import Calls

Output = TypeVar("Output")
Size = TypeVar("Size")

TRIES = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
_RETRY_DELAY = re.compile(r"""retryDelay['"]: ['"](\d+(?:\.\d+)?)s""")  # Gemini's, in the body.

logger = logging.getLogger(__name__)


async def with_retries(call: Callable[[], Awaitable[Output]], chat_model: object, calls: Calls) -> Output:
    """Await `call`, which calls `chat_model`, and again after a failure that may pass.

    What the model has already retried is not retried again. A failure is raised as a `ModelError`.
    """
    try:
        return await call()
    except Exception as error:  # Most calls work, so tenacity is set up only now.
        first_error = error
    return await _retried(first_error, call, chat_model, calls)


async def _retried(
    first_error: Exception, call: Callable[[], Awaitable[Output]], chat_model: object, calls: Calls
) -> Output:
    def as_failure(error: BaseException) -> ModelError | None:
        if isinstance(error, GraphBubbleUp) or not isinstance(error, Exception):
            return None
        return as_model_error(error, name_of(chat_model), keys_of(chat_model))

    def may_pass(error: BaseException) -> bool:
        failure = as_failure(error)
        if failure is None or not failure.is_retryable or has_retry_wrapper(chat_model):
            return False
        return not (has_sdk_retries(chat_model) and sdk_would_retry(error, failure))

    def log(state: RetryCallState) -> None:
        logger.info("Trying again in %.1f s. %s", state.upcoming_sleep, as_failure(_error_of(state)))

    tries = AsyncRetrying(retry=retry_if_exception(may_pass), sleep=calls.sleep, before_sleep=log, **BACKOFF)
    try:
        async for attempt in tries:
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first_error
                return await call()
    except Exception as error:
        if (failure := as_failure(error)) is None:
            raise
    assert failure is not None
    raise failure  # Out here, so that the provider's error, which may hold a key, is not its context.


async def first_that_fits(ask: Callable[[Size], Awaitable[Output]], sizes: Iterable[Size]) -> Output:
    """Await `ask(size)` for each size in turn, until the prompt fits the model's context.

    A size is a prompt or what `ask` builds one from, largest first. If none fits, the overflow is raised.
    """
    for size in sizes:
        try:
            return await ask(size)
        except ContextOverflowError as error:
            logger.info("The prompt was too long. %s", error)
            overflow = error
    raise overflow


def _gives_up(state: RetryCallState) -> bool:
    return state.attempt_number >= TRIES or _retry_after(_error_of(state)) > LONGEST_WAIT


def _wait(state: RetryCallState) -> float:
    asked = _retry_after(_error_of(state))
    # The jitter keeps runs that failed together from coming back together.
    return asked + FIRST_WAIT * 2.0 ** (state.attempt_number - 1) * random.uniform(0 if asked else 0.5, 1)


BACKOFF: dict[str, Any] = {"stop": _gives_up, "wait": _wait, "reraise": True}
"""Keywords for tenacity: how long to wait after a failed HTTP request, and when to give up."""


def _error_of(state: RetryCallState) -> BaseException:
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error


def _retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait."""
    if delay := _RETRY_DELAY.search(str(error)):
        return float(delay[1])
    headers = headers_of(error)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
