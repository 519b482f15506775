"""Templates, links and the cookies that carry a session and a notice."""

from functools import partial
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, Response
from markupsafe import Markup

from reflexion_graph.core.text import counted, encodable
from reflexion_graph.serve.page import words
from reflexion_graph.serve.page.seen import seen


def _shown(value: object) -> object:
    return words.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("reflexion_graph.serve.page"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(STATES=words.STATES, CHANGES=words.CHANGES, difference=words.difference)
_TEMPLATES.filters.update(counted=counted, rulebook=words.rulebook, when=words.when, seen=seen)


def html(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    context |= {"url": partial(link, request), "banner": request.app.state.banner}
    return HTMLResponse(_TEMPLATES.get_template(template).render(context), status)


def link(request: Request, path: str, **query: str) -> str:
    """A path of this app, wherever it is mounted."""
    given = urlencode({name: encodable(value) for name, value in query.items() if value})
    root: str = request.scope.get("root_path", "")
    return root + path + (f"?{given}" if given else "")


def cookie(request: Request, name: str) -> str:
    return request.cookies.get(_cookie_name(request, name), "")


def set_cookie(request: Request, response: Response, name: str, value: str = "", seconds: int = 0) -> None:
    """With no value, it is deleted."""
    response.set_cookie(
        _cookie_name(request, name),
        value,
        max_age=seconds,
        path=link(request, "") or "/",
        httponly=True,
        samesite="lax",
        # Behind a proxy that ends TLS, only the form's origin shows it.
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
    )


def _cookie_name(request: Request, name: str) -> str:
    """The ports of one host share their cookies."""
    return f"reflexion-{name}-{request.url.port or 0}"
