"""What every request passes before any route sees it, and the headers of every response."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reflexion_graph.serve.errors import RefusedError
from reflexion_graph.serve.limits import BODY_BYTES

TOO_LARGE = f"A request may hold at most {BODY_BYTES / 1e6:g} MB."

_RESPONSE_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),  # Under no-referrer, our own forms would send `Origin: null`.
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware that refuses unknown hosts, other origins and large bodies."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        self._app = app
        self._hosts = {"localhost", *map(_host_name, hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_RESPONSE_HEADERS]
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        app = JSONResponse({"detail": str(refusal)}, refusal.status) if refusal else self._app
        return await app(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> RefusedError | None:
        host = _host_name(headers.get("host", ""))
        # A stranger's site can point a name of its own at this server. It cannot do that with an address.
        if host not in self._hosts and not _is_address(host):
            return RefusedError(400, "This server does not know that Host. Name it with --allow-host.")
        if method not in ("GET", "HEAD") and _is_from_another_origin(headers):
            return RefusedError(403, "This server takes no requests from another site's pages.")
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            return RefusedError(413, TOO_LARGE)
        return None


def _host_name(host: str) -> str:
    """The name in `host:port` or in a URL. If it is malformed, the text as it is, which matches no name."""
    try:
        return urlsplit(host if "://" in host else f"//{host}").hostname or host
    except ValueError:
        return host


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_from_another_origin(headers: Headers) -> bool:
    """A browser sends one of these headers. The first stays true behind a proxy that rewrites `Host`."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    return "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]
