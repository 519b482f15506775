"""Search and lookup over Wikipedia, through the MediaWiki Action API."""

import logging
import os
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from json import JSONDecodeError
from typing import Any
from urllib.parse import quote

import httpx
from cachetools.func import ttl_cache
from langchain_core.tools import BaseTool, ToolException
from tenacity import Retrying, retry_if_exception

from reflexion_graph.models.retries import BACKOFF
from reflexion_graph.tools.search import SUGGESTIONS, Page, Reader

_TIMEOUT = 15
_CACHED_PAGES = 128
_CACHE_SECONDS = 3600
_HEADING = re.compile(r"^=+ (.*) =+$", re.MULTILINE)
# `|` and U+001F would make the API read one title as a list of several.
_SEPARATORS = re.compile(r"[|\x1f]")


def wikipedia_tools(
    language: str = "en", *, user_agent: str | None = None, api_url: str | None = None
) -> list[BaseTool]:
    """`search` and `lookup` over one language's Wikipedia, or over the MediaWiki at `api_url`.

    Wikimedia requires a way to contact you: put it in `user_agent`, or set REFLEXION_CONTACT.
    """
    if not re.fullmatch("[a-z]+(-[a-z]+)*", language):
        raise ValueError(f"{language!r} is not a Wikipedia language code, such as 'en' or 'zh-yue'.")
    wiki = _Wikipedia(api_url or f"https://{language}.wikipedia.org/w/api.php", user_agent)
    cached = ttl_cache(_CACHED_PAGES, _CACHE_SECONDS)(wiki.page)  # Each lookup asks for its page again.
    return list(Reader("Wikipedia", cached, wiki.similar).tools)


@dataclass(frozen=True)
class _Wikipedia:
    api_url: str
    user_agent: str | None

    def similar(self, query: str) -> list[str]:
        found = self._query(list="search", srsearch=query, srlimit=SUGGESTIONS + 1, srprop="")
        return [hit["title"] for hit in found.get("search", ())]

    def page(self, title: str) -> Page | None:
        if _SEPARATORS.search(title):
            return None
        found = self._query(
            titles=title, redirects=1, prop="extracts|pageprops", explaintext=1, ppprop="disambiguation"
        )
        # A title that is missing, invalid, special or on another wiki has no extract.
        for page in found.get("pages", ()):
            if "extract" in page:
                ambiguous = "disambiguation" in page.get("pageprops", ())
                return Page(page["title"], _HEADING.sub(r"\1:", page["extract"]), ambiguous)
        return None

    def _query(self, **params: str | int) -> dict[str, Any]:
        params |= {"action": "query", "format": "json", "formatversion": 2}
        retrying = Retrying(retry=retry_if_exception(_may_pass), **BACKOFF)
        try:
            body = retrying(lambda: self._client.get(self.api_url, params=params).raise_for_status()).json()
        except httpx.HTTPStatusError as error:
            status = f"{error.response.status_code} {error.response.reason_phrase}"
            raise ToolException(f"Wikipedia answered {status}.") from error
        except httpx.HTTPError as error:
            raise ToolException(f"Wikipedia could not be reached: {error}") from error
        except (JSONDecodeError, UnicodeDecodeError) as error:
            raise ToolException("Wikipedia's reply was not JSON. The API's address may be wrong.") from error
        if "error" in body:
            raise ToolException(f"Wikipedia refused the request: {body['error'].get('info')}")
        return dict(body.get("query", {}))

    @cached_property
    def _client(self) -> httpx.Client:
        user_agent = self.user_agent or _default_user_agent()
        return httpx.Client(headers={"User-Agent": user_agent}, timeout=_TIMEOUT, follow_redirects=True)


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, httpx.HTTPStatusError):
        return False
    return error.response.status_code == httpx.codes.TOO_MANY_REQUESTS or error.response.is_server_error


def _default_user_agent() -> str:
    """In the form of Wikimedia's User-Agent policy: client/version (contact) library/version."""
    # Quoted, since a header holds only ASCII and one line.
    contact = quote(os.environ.get("REFLEXION_CONTACT", "").strip(), safe=" @:/;+?=&#%,")
    if not contact:
        logging.getLogger(__name__).warning(
            "Wikimedia limits or blocks clients that give no contact. "
            "Set REFLEXION_CONTACT to your email address or website."
        )
    comment = f" ({contact})" if contact else ""
    return f"reflexion-graph/{version('reflexion-graph')}{comment} httpx/{httpx.__version__}"
