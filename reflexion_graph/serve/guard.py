"""What every request passes before any route sees it, and the headers of every response."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reflexion_graph.serve.limits import BODY_BYTES, TOO_LARGE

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

        app = self._refusal(scope["method"], Headers(scope=scope)) or self._app
        return await app(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> JSONResponse | None:
        host = _host_name(headers.get("host", ""))
        # A stranger's site can point a name of its own at this server. It cannot do that with an address.
        if host not in self._hosts and not _is_address(host):
            return JSONResponse(
                {"detail": "This server does not know that Host. Name it with --allow-host."}, 400
            )
        if method not in ("GET", "HEAD") and _is_from_another_origin(headers):
            return JSONResponse({"detail": "This server takes no requests from another site's pages."}, 403)
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            return JSONResponse({"detail": TOO_LARGE}, 413)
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
