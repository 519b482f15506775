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
            is_final = _gives_up(error, tries) or not _is_ours_to_retry(error, failure, chat_model)
            wait = _wait(error, tries)
        if is_final:
            raise failure  # Out here, the provider's error, which may hold a key, is in no context or local.
        logger.info("Trying again in %.1f s. %s", wait, failure)
        await calls.sleep(wait)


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


def _is_ours_to_retry(error: Exception, failure: ModelError, chat_model: object) -> bool:
    if not failure.is_retryable or has_retry_wrapper(chat_model):
        return False
    return not (has_sdk_retries(chat_model) and sdk_would_retry(error, failure))


def _gives_up(error: BaseException, tries: int) -> bool:
    return tries >= TRIES or _retry_after(error) > LONGEST_WAIT


def _wait(error: BaseException, tries: int) -> float:
    asked = _retry_after(error)
    # The jitter keeps runs that failed together from coming back together.
    return asked + FIRST_WAIT * 2.0 ** (tries - 1) * random.uniform(0 if asked else 0.5, 1)


BACKOFF: dict[str, Any] = {
    "stop": lambda state: _gives_up(state.outcome.exception(), state.attempt_number),
    "wait": lambda state: _wait(state.outcome.exception(), state.attempt_number),
    "reraise": True,
}
"""The same waits as keywords for tenacity, for other HTTP requests."""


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
