"""Signing in and out, and the page that says what went wrong."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from reflexion_graph.serve.limits import BODY_BYTES
from reflexion_graph.serve.page.rendering import cookie, html, link, set_cookie
from reflexion_graph.serve.tokens import SESSION_SECONDS, KnownTokens, Token, new_session

router = APIRouter()


async def _form(request: Request) -> FormData:
    form = await request.form(max_files=1, max_part_size=BODY_BYTES)
    request.state.typed = form.get("text", "")
    return form


Form = Annotated[FormData, Depends(_form)]


def reviewer(request: Request) -> Token:
    tokens: KnownTokens = request.app.state.tokens
    token = tokens.with_session(cookie(request, "session"))
    if token is None or token.role != "review":
        raise HTTPException(401, "Sign in to review rules.")
    return token


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    token = request.app.state.tokens.with_secret(str(form.get("token", "")))
    if token is None:
        return html(request, "sign_in.html", 401, error="That is not one of this server's tokens.")
    if token.role != "review":
        return html(request, "sign_in.html", 403, error="That is an agent's token. It cannot open this page.")
    response = RedirectResponse(link(request, "/"), 303)
    set_cookie(request, response, "session", new_session(token), SESSION_SECONDS)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = RedirectResponse(link(request, "/"), 303)
    set_cookie(request, response, "session")
    return response


def is_for_a_person(request: Request) -> bool:
    path = request.url.path.removeprefix(link(request, ""))
    # An MCP client that is refused looks under /.well-known/ for a way to sign in.
    return not path.startswith(("/v1/", "/mcp", "/health", "/.well-known/"))


def problem(request: Request, refusal: HTTPException) -> Response:
    """Whatever went wrong, it gives back the text that was typed."""
    template = "sign_in.html" if refusal.status_code == 401 else "problem.html"
    typed = getattr(request.state, "typed", "")
    return html(request, template, refusal.status_code, refusal=refusal, typed=typed)
