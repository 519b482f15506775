import time
import traceback
from contextlib import nullcontext
from email.utils import formatdate

import httpx
import pytest
from langchain_core import exceptions as errors
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphInterrupt

from reflexion_graph.models import retries, with_retries
from reflexion_graph.models.errors import is_overflow
from reflexion_graph.runtime.calls import BLOCKING, run_blocking
from tests import mock_openai as mock
from tests.fakes import scripted
from tests.mock_openai import MockOpenAI
from tests.models.asking import Watched, ask


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": 7}, 7, 7.5),
        ({"Retry-After": 7, "retry-after-ms": 2500}, 2.5, 3),
        ({"Retry-After": "soon"}, 0.25, 0.5),
        ({"Retry-After": -3}, 0.25, 0.5),
        ({"Retry-After": "nan"}, 0.25, 0.5),
    ],
)
def test_the_wait_is_what_the_server_asks_for(monkeypatch, headers, least, most):
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.5)
    calls = Watched()
    with MockOpenAI(mock.error(429, "Slow down.", headers=headers), "hi"):
        assert ask("openai:any", calls=calls).text == "hi"
    [wait] = calls.waits
    assert least <= wait <= most


def test_retry_after_may_be_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    calls = Watched()
    with MockOpenAI(mock.rate_limited(formatdate(1_000_020, usegmt=True)), "hi"):
        ask("openai:any", calls=calls)
    assert 20 <= calls.waits[0] < 21


def test_waits_grow_and_end_after_four_tries():
    calls = Watched()
    with MockOpenAI(mock.server_error()) as server, pytest.raises(errors.ModelAPIError):
        ask("openai:any", calls=calls)
    assert len(server.requests) == 4
    assert calls.waits == sorted(calls.waits)


def test_a_wait_of_over_a_minute_fails_at_once():
    with MockOpenAI(mock.rate_limited(3600)) as server, pytest.raises(errors.ModelRateLimitError):
        ask("openai:any")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("build", "requests"),
    [
        (lambda: ChatOpenAI(model="any", max_retries=0), 4),
        (lambda: ChatOpenAI(model="any", max_retries=0).bind(temperature=0), 4),
        (lambda: ChatOpenAI(model="any"), 3),
        (lambda: ChatOpenAI(model="any", max_retries=1).bind(temperature=0), 2),
        (lambda: ChatOpenAI(model="any", max_retries=0).with_retry(wait_exponential_jitter=False), 3),
    ],
    ids=["none", "none, bound", "the SDK's default", "the SDK's, bound", "with_retry"],
)
def test_a_given_model_is_retried_in_one_layer(build, requests):
    with MockOpenAI(mock.rate_limited()) as server, pytest.raises(errors.ModelRateLimitError):
        ask(build())
    assert len(server.requests) == requests


class SdkError(Exception):
    def __init__(self, status_code, message="failed"):
        super().__init__(message)
        self.status_code = status_code


@pytest.mark.parametrize(
    ("error", "kind", "tries"),
    [
        (SdkError(401), errors.ModelAuthenticationError, 1),
        (SdkError(403), errors.ModelPermissionDeniedError, 1),
        (SdkError(404), errors.ModelNotFoundError, 1),
        (SdkError(422), errors.ModelInvalidRequestError, 1),
        (SdkError(400, "prompt is too long: 210000 tokens"), errors.ContextOverflowError, 1),
        (SdkError(429, "input tokens exceed this minute's share"), errors.ModelRateLimitError, 4),
        (SdkError(529), errors.ModelAPIError, 4),
        (httpx.ConnectError("refused"), errors.ModelConnectionError, 4),
        (ConnectionResetError(), errors.ModelConnectionError, 4),
        (httpx.ReadTimeout(""), errors.ModelTimeoutError, 4),
        (errors.ModelRefusalError(), errors.ModelRefusalError, 1),
    ],
)
def test_any_providers_failure_becomes_a_model_error(error, kind, tries):
    model = scripted(error)
    with pytest.raises(kind) as raised:
        ask(model)
    assert len(model.calls) == tries
    assert error in (raised.value, raised.value.__cause__)


@pytest.mark.parametrize("error", [KeyError("a bug"), GraphInterrupt(["Is the prompt is too long?"])])
def test_what_is_no_failure_of_a_model_passes_untouched(error):
    async def call():
        raise error

    with pytest.raises(type(error)) as raised:
        run_blocking(with_retries(call, scripted("hi"), BLOCKING))
    assert raised.value is error


@pytest.mark.parametrize("name", ["openai:any", "openai:any-codex"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_web_page_in_place_of_a_reply_is_a_model_error(name, stream):
    with MockOpenAI(mock.Raw(200, "<html>\nSign in</html>", content_type="text/html")):
        with pytest.raises(errors.ModelError) as raised:
            ask(name, stream=stream)
        assert "\n" not in str(raised.value)


@pytest.mark.parametrize("overflow", mock.OVERFLOWS.values(), ids=mock.OVERFLOWS)
def test_overflow_is_told_from_the_error_of_a_model_that_we_did_not_call(overflow):
    with MockOpenAI(overflow, mock.error(400, "Unknown parameter.")):
        for expected in (True, False):
            with pytest.raises(errors.ModelError) as raised:
                ChatOpenAI(model="any", max_retries=0).invoke("Hello")
            assert is_overflow(raised.value) is expected


def test_a_given_models_key_is_in_no_part_of_the_error():
    key = "-".join(["a", "key", "of", "no", "known", "shape"])
    with MockOpenAI(mock.bad_key(key)), pytest.raises(errors.ModelAuthenticationError) as raised:
        ask(ChatOpenAI(model="any", api_key=key).bind(temperature=0))
    assert key not in "".join(traceback.format_exception(raised.value))
    assert (raised.value.__cause__, raised.value.__context__) == (None, None)
    # An error tracker sends the local variables of each frame too.
    frames = traceback.TracebackException.from_exception(raised.value, capture_locals=True).stack
    assert [frame.name for frame in frames[1:] if key in str(frame.locals)] == []


@pytest.mark.parametrize(("room", "asked"), [(8, [8]), (3, [8, 4, 2]), (1, [8, 4, 2])])
def test_a_prompt_shrinks_until_it_fits_or_no_size_is_left(room, asked):
    tried = []

    async def ask_with(size):
        tried.append(size)
        if size > room:
            raise errors.ContextOverflowError("Too long.")
        return size

    with nullcontext() if room > 1 else pytest.raises(errors.ContextOverflowError):
        assert run_blocking(retries.first_that_fits(ask_with, [8, 4, 2])) == asked[-1]
    assert tried == asked
