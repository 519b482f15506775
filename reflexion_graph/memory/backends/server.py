"""A database on a Chroma server. No header and no password leaves this file in an error."""

import base64
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
from cachetools import LRUCache, cached

from reflexion_graph.memory.backends.database import Collections, Database, Result, settings
from reflexion_graph.memory.backends.deadline import Deadline
from reflexion_graph.memory.errors import StoreError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_QUERY = re.compile(r"((tenant|database)=[\w.-]+(&|$))*")
_HEADER_VALUE = re.compile(r"[ -~]*")

Headers = tuple[tuple[str, str], ...]


def address(url: str, headers: Mapping[str, str]) -> tuple[str, Headers]:
    """The URL without its user and password, and the headers with them."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not _QUERY.fullmatch(parts.query) or parts.fragment or "@" in parts.path:
        raise ValueError(
            "A Chroma server's URL has the form http[s]://[user:password@]host[:port][/path]"
            "[?tenant=...&database=...], with any of / ? # @ in the password percent-encoded."
        )
    sent = {name: value.strip() for name, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(sent[name]) for name in sent):
        raise ValueError("A header for the Chroma server holds a character that HTTP does not allow.")
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        sent.setdefault("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, path=parts.path.rstrip("/")).geturl(), tuple(sent.items())


class Server(Database):
    # Chroma Cloud's limits.
    rows_per_call = 300
    _REQUESTS_AT_ONCE = 10

    def __init__(self, url: str, headers: Headers, timeout: float) -> None:
        self._url = url
        self._headers = headers
        self._deadline = Deadline(timeout)
        self._disconnect()

    def read(self, request: Callable[[Collections], Result]) -> Result:
        try:
            return self._deadline.call(lambda: self._send(request))
        except TimeoutError as error:
            cause = str(error)
        except Exception as error:
            cause = _cause(error)
        # A hung request never gives its place back, and the server may have lost its collections.
        self._disconnect()
        # Raised out here, so that it keeps no link to an error that may quote the request.
        raise StoreError(f"Could not use the Chroma server at {self._url}: {cause}") from None

    def _disconnect(self) -> None:
        self._collections: Collections | None = None
        self._connecting = threading.Lock()
        self._places = threading.Semaphore(self._REQUESTS_AT_ONCE)

    def _send(self, request: Callable[[Collections], Result]) -> Result:
        with self._connecting:
            collections = self._collections = self._collections or self._connect()
        with self._places:
            return request(collections)

    def _connect(self) -> Collections:
        import chromadb

        url, _, query = self._url.partition("?")
        database: dict[str, Any] = dict(parse_qsl(query))
        given = settings()
        # The client would drop those of CHROMA_SERVER_HEADERS.
        headers = dict(self._headers) or given.chroma_server_headers
        given.chroma_server_host = given.chroma_server_http_port = None
        port = urlsplit(url).port or 8000
        return Collections(chromadb.HttpClient(url, port, headers=headers, settings=given, **database))


@cached(LRUCache(16), lock=threading.Lock())
def server_at(url: str, headers: Headers, timeout: float, pid: int) -> Server:
    """Kept by `pid`, so that a forked child never uses its parent's connections."""
    return Server(url, headers, timeout)


def _cause(error: BaseException) -> str:
    """In our own words, because a server or a proxy may quote the credentials that it was sent."""
    from chromadb.errors import ChromaError

    # The client wraps the errors of its first requests.
    while not isinstance(error, ChromaError | httpx.HTTPError) and error.__context__:
        error = error.__context__
    if isinstance(error, httpx.TransportError):
        return f"it cannot be reached ({type(error).__name__}). Check the URL, and that it is running."
    status = None
    if isinstance(error, ChromaError):
        status = error.code()
    elif isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
    if status in (401, 403):
        return "it refused the credentials. Give them in `headers`, the URL or CHROMA_SERVER_HEADERS."
    if status is None:
        return f"its reply, or CHROMA_SERVER_HEADERS, could not be read ({type(error).__name__})."
    return f"it answered with status {status}. Its log has the cause."
