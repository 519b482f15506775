"""Turning any provider's failure into a LangChain `ModelError` that says what to do, and holds no key."""

import re
import traceback
from collections.abc import Mapping, Sequence
from json import JSONDecodeError
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    IncompleteStreamError,
    ModelAPIError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelError,
    ModelInvalidRequestError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelRateLimitError,
    ModelRefusalError,
    ModelTimeoutError,
)
from pydantic import ValidationError

from reflexion_graph.core.text import shorten
from reflexion_graph.models.secrets import redact

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceeds the context window|input tokens exceed"  # OpenAI
    r"|maximum context length|maximum model length|context length is only"  # OpenAI and vLLM
    r"|too long and exceeds limit|longer than the model's context length"  # vLLM and SGLang
    r"|exceeds the available context size|exceed_context_size|context size has been exceeded"  # llama.cpp
    r"|prompt is too long|input is too long|exceeds the maximum number of tokens",  # Anthropic, AWS, Google
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|spend_limit_reached|credit balance is too low")
_FILTERED = re.compile(r"""code['"]: ['"]content_filter['"]|due to a content filter""")  # Azure
# A failure after the 200 was sent has no HTTP status, so it is read from the error's own code.
_STATUS_IN_BODY = re.compile(r"""\bcode['"]?[:=] ?['"]?([45]\d\d)\b""")
_BUSY = re.compile(r"rate_limit_(error|exceeded)|throttlingException")
_SERVER_FAULT = re.compile(
    r"\b(overloaded|api|server)_error\b|(internalServer|modelStreamError|serviceUnavailable)Exception"
)
_EMPTY_STREAM = re.compile("No generations found in stream|v2 stream finished without producing a message")
_PROVIDER_MODULE = re.compile(r"langchain_(?!core\b)\w+\.chat_models?\b")


class NoQuotaError(ModelRateLimitError):
    """The account is out of credit. It comes as a 429, but waiting does not help."""

    is_retryable = False


# The first row that fits an error is its kind.
_ADVICE: dict[type[ModelError], tuple[str, str]] = {
    ContextOverflowError: ("The prompt is too long for {model}", "Shorten it, or use a longer context."),
    NoQuotaError: ("The account for {model} has no quota left", "Add credit, or use another model."),
    ModelAuthenticationError: ("The key for {model} was refused", "Check its API key."),
    ModelPermissionDeniedError: ("The key may not use {model}", "Check the account's access to it."),
    ModelNotFoundError: ("The server does not know {model}", "Check the model's name and the base URL."),
    ModelRateLimitError: ("The rate limit of {model} was reached", "Wait, or run fewer tasks at once."),
    ModelTimeoutError: (
        "{model} did not answer in time",
        "Try again, or raise its timeout: REFLEXION_MODEL_TIMEOUT, in seconds, for a model given by name.",
    ),
    ModelConnectionError: (
        "The connection to {model} failed",
        "Check the base URL, and that the server is up.",
    ),
    IncompleteStreamError: ("The reply of {model} was cut off", "Try again, and check any proxy on the way."),
    ModelAPIError: ("The server of {model} failed", "Try again later."),
    ModelInvalidRequestError: ("{model} rejected the request", "Change the request, or use another model."),
    ModelRefusalError: ("{model} refused to answer", "Reword the task, or use another model."),
    ModelError: ("The call to {model} failed", "Check the model's settings and its server."),
}
_BY_STATUS: dict[int, type[ModelError]] = {
    401: ModelAuthenticationError,
    402: NoQuotaError,
    403: ModelPermissionDeniedError,
    404: ModelNotFoundError,
    408: ModelTimeoutError,
    409: ModelAPIError,
    429: ModelRateLimitError,
}


def is_overflow(error: BaseException) -> bool:
    """Whether a model refused a prompt as too long for its context."""
    if isinstance(error, ContextOverflowError):
        return True
    return _status(error) != 429 and bool(_OVERFLOW.search(_all_text(error)))


def is_refusal(error: BaseException) -> bool:
    """Whether a model, or its provider's content filter, declined to answer."""
    return isinstance(error, ModelRefusalError) or bool(_FILTERED.search(_all_text(error)))


def sdk_would_retry(error: BaseException, failure: ModelError) -> bool:
    """An SDK's retries cover a bad status and a failed connection, but not a failure inside a 200."""
    if isinstance(failure, ModelConnectionError | ModelTimeoutError):
        return not _is_stale_connection(error)
    return _status(error) is not None


def as_model_error(error: Exception, model: str, keys: Sequence[str] = ()) -> ModelError | None:
    """What to raise in place of `error`, or `None` if nothing marks it as a model's failure."""
    kind = _kind(error)
    if kind is None:
        return None
    cause = printable_cause(error, keys)
    if type(cause) is kind:
        return cause  # Its message was written for people, unlike an SDK's dump of the response.
    wrong, advice = _ADVICE[kind]
    detail = one_line(_detail(error), keys).rstrip(".")
    failure = kind(redact(f"{wrong.format(model=model)}{_status_and_host(error)}: {detail}. {advice}", *keys))
    if isinstance(error, kind):
        failure.is_retryable = error.is_retryable
    failure.__cause__ = cause
    return failure


def printable_cause(error: Exception, keys: Sequence[str] = ()) -> Exception | None:
    """The error, unless its traceback would print a key."""
    printed = "".join(traceback.format_exception(error))
    return error if redact(printed, *keys) == printed else None


def one_line(text: str, keys: Sequence[str] = ()) -> str:
    # Redacted before it is cut, since half a key would not be recognised.
    return " ".join(shorten(redact(text, *keys), 500).split())


def _kind(error: Exception) -> type[ModelError] | None:
    if is_overflow(error):
        return ContextOverflowError
    if _NO_QUOTA.search(_all_text(error)):
        return NoQuotaError
    if is_refusal(error):
        return ModelRefusalError
    if isinstance(error, ModelError):
        return next(kind for kind in _ADVICE if isinstance(error, kind))
    if status := _status(error):
        return _kind_of_status(status)
    # By name, since each SDK and HTTP library has classes of its own and most are not installed.
    lineage = " ".join(ancestor.__name__ for ancestor in type(error).__mro__)
    if "Timeout" in lineage:
        return ModelTimeoutError
    if "ConnectionError" in lineage or "TransportError" in lineage or _is_stale_connection(error):
        return ModelConnectionError
    if _EMPTY_STREAM.match(str(error)):
        return IncompleteStreamError
    # A reply that fails validation is a wrong answer, not a failed call.
    if isinstance(error, ValidationError) or not _came_from_a_provider(error):
        return None
    return IncompleteStreamError if isinstance(error, JSONDecodeError) else _kind_in_body(_all_text(error))


def _kind_of_status(status: int) -> type[ModelError]:
    return _BY_STATUS.get(status, ModelAPIError if status >= 500 else ModelInvalidRequestError)


def _kind_in_body(text: str) -> type[ModelError]:
    if status := _STATUS_IN_BODY.search(text):
        return _kind_of_status(int(status[1]))
    if _BUSY.search(text):
        return ModelRateLimitError
    return ModelAPIError if _SERVER_FAULT.search(text) else ModelError


def _is_stale_connection(error: BaseException) -> bool:
    """A model object kept a connection from an earlier `asyncio.run`. The failure closes it."""
    return isinstance(error, RuntimeError) and str(error) == "Event loop is closed"


def _came_from_a_provider(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(_PROVIDER_MODULE.match(module) for module in modules)


def _all_text(error: BaseException) -> str:
    return f"{error} {getattr(error, 'body', '')}"  # The error's code may be in the body alone.


def _status(error: BaseException) -> int | None:
    for status in (
        getattr(error, "status_code", None),
        getattr(getattr(error, "response", None), "status_code", None),
        _aws_metadata(error).get("HTTPStatusCode"),
        getattr(error, "code", None),
    ):
        if isinstance(status, int) and 400 <= status < 600:
            return status
    # Google's integration keeps the status on the SDK's error, which it chains.
    return _status(error.__cause__) if isinstance(error, ModelError) and error.__cause__ else None


def headers_of(error: BaseException) -> Mapping[str, str]:
    """The headers of the response that `error` stands for, wherever its SDK keeps them."""
    headers = getattr(getattr(error, "response", None), "headers", None) or getattr(error, "headers", None)
    return headers or _aws_metadata(error).get("HTTPHeaders") or {}


def _aws_metadata(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}


def _status_and_host(error: Exception) -> str:
    facts = [f"HTTP {status}"] if (status := _status(error)) else []
    # Read from the instance, since httpx's property raises when no request was set.
    url = getattr(vars(error).get("request"), "url", None)
    if host := getattr(url, "netloc", None):
        facts.append(host.decode() if isinstance(host, bytes) else host)
    return f" ({' from '.join(facts)})" if facts else ""


def _detail(error: Exception) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, Mapping):
        body = body.get("error", body)
    if isinstance(body, Mapping) and body.get("message"):
        return str(body["message"])
    return str(error) or type(error).__name__
