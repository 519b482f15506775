"""The one layer that retries a model call."""

import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from langchain_core.exceptions import ContextOverflowError
from langgraph.errors import GraphBubbleUp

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
    tries = 0
    while True:
        tries += 1
        try:
            return await call()
        except GraphBubbleUp:
            raise
        except Exception as error:
            failure = as_model_error(error, name_of(chat_model), keys_of(chat_model))
            if failure is None:
                raise
            wait = wait_after(tries, headers_of(error), str(error))
            was_retried = has_retry_wrapper(chat_model) or (
                has_sdk_retries(chat_model) and sdk_would_retry(error, failure)
            )
        # Raised out here, so that the provider's error, which may hold a key, is not its context.
        if not failure.is_retryable or wait is None or was_retried:
            raise failure
        logger.info("Trying again in %.1f s. %s", wait, failure)
        await calls.sleep(wait)


async def first_that_fits(ask: Callable[[Size], Awaitable[Output]], sizes: Iterable[Size]) -> Output:
    """Await `ask(size)` for each size in turn, until the prompt fits the model's context.

    A size is whatever `ask` builds its prompt from, largest first. If none fits, the last overflow is raised.
    """
    *larger, smallest = sizes
    for size in larger:
        try:
            return await ask(size)
        except ContextOverflowError as error:
            logger.info("Trying again with a shorter prompt. %s", error)
    return await ask(smallest)


def wait_after(tries: int, headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds to wait after `tries` failed requests, or `None` to give up."""
    asked = _retry_after(headers, body)
    if tries >= TRIES or asked > LONGEST_WAIT:
        return None
    # The jitter keeps runs that failed together from coming back together.
    return asked + FIRST_WAIT * 2.0 ** (tries - 1) * random.uniform(0 if asked else 0.5, 1)


def _retry_after(headers: Mapping[str, str], body: str) -> float:
    if delay := _RETRY_DELAY.search(body):
        return float(delay[1])
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
