"""The page, the API and MCP as one ASGI app."""

from collections.abc import Iterable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.routing import Route

from reflexion_graph.core.text import encodable
from reflexion_graph.memory import Playbook
from reflexion_graph.models import ModelLike
from reflexion_graph.serve import page
from reflexion_graph.serve.api import api_routes
from reflexion_graph.serve.errors import EXPECTED, as_refusal
from reflexion_graph.serve.guard import Guard
from reflexion_graph.serve.limits import BODY_BYTES, Limits
from reflexion_graph.serve.mcp import McpEndpoint
from reflexion_graph.serve.service import Service
from reflexion_graph.serve.tokens import KnownTokens, Token, tokens_from_environment


def create_app(
    memory: Playbook,
    *,
    model: ModelLike | None = None,
    tokens: Iterable[Token] | None = None,
    hosts: Iterable[str] = (),
    limits: Limits | None = None,
    banner: str | None = None,
) -> FastAPI:
    """The app that `reflexion serve` runs, to run or mount in your own.

    Args:
        memory: A `ChromaMemory` or a `StoreMemory`.
        model: Learns from feedback, and answers when a reviewer tries a rule. Without it, neither is offered.
        tokens: Who gets in. By default, `REFLEXION_REVIEW_TOKEN` and `REFLEXION_AGENT_TOKEN`.
        hosts: The names by which the server is reached, besides `localhost` and IP addresses.
        limits: The rate limit and the spending cap.
        banner: A line at the top of every page, such as "Staging".
    """
    service = Service(memory, model, limits or Limits())
    app = FastAPI(title="Reflexion", openapi_url=None)
    app.state.service = service
    app.state.tokens = KnownTokens(tokens_from_environment() if tokens is None else tokens)
    app.state.banner = banner
    # For a body that states no size. It goes inside the guard, whose refusal names the limit.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=BODY_BYTES)
    app.add_middleware(Guard, hosts=[hosts] if isinstance(hosts, str) else list(hosts))
    app.include_router(api_routes(service))
    app.router.routes.append(Route("/mcp", McpEndpoint(service)))
    for router in page.ROUTERS:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[(page.__name__, "static")]))
    for kind in EXPECTED:
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    refusal = as_refusal(error)
    if page.is_for_a_person(request):
        return page.problem(request, refusal)
    return JSONResponse({"detail": encodable(refusal.detail)}, refusal.status_code, refusal.headers)
