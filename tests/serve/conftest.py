"""These tests need the `serve` extra. So that the default suite can collect them, only fixtures import it."""

from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.memory.conftest import *  # noqa: F403 (the fixtures that open a memory on each store)
from tests.serve.parts import AGENT, OTHER_REVIEWER, REVIEWER, Reviewer, running


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def clock(monkeypatch):
    """The limits' time, which passes only when a test adds to `now`. So no test meets midnight."""
    clock = SimpleNamespace(now=1_800_000_000, time=lambda: clock.now)
    monkeypatch.setattr("reflexion_graph.serve.limits.time", clock)
    return clock


@pytest.fixture
def serve(closing, clock):
    """Serves a memory on a port of its own, and returns the URL. `wrap` may put the app inside another."""
    from reflexion_graph.serve import Limits, Token, create_app

    def start(memory, *, tokens=(), limits=None, wrap=lambda app: app, **options):
        usual = [
            {"name": "support-lead", "role": "review", "secret": REVIEWER},
            {"name": "deputy", "role": "review", "secret": OTHER_REVIEWER},
            {"name": "shop-agent", "role": "agent", "secret": AGENT},
        ]
        made = [Token(**fields) for fields in [*usual, *tokens]]
        app = create_app(memory, tokens=made, limits=Limits(**limits or {}), **options)
        return closing.enter_context(running(wrap(app)))

    return start


@pytest.fixture
def client(closing):
    def connect(url, token=AGENT):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return closing.enter_context(httpx.Client(base_url=url, headers=headers, timeout=60))

    return connect


@pytest.fixture
def reviewer(client):
    return lambda url, token=REVIEWER, home="/": Reviewer(client(url, None), token, home)
