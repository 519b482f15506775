"""The routes that programs call."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request

from reflexion_graph.memory import StoreError
from reflexion_graph.serve.service import BriefReply, BriefRequest, FeedbackReply, FeedbackRequest, Service
from reflexion_graph.serve.tokens import KnownTokens, Token


async def bearer(request: Request) -> Token:
    """A browser's session opens none of these routes."""
    tokens: KnownTokens = request.app.state.tokens
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    token = tokens.with_secret(secret)
    if token is None or scheme.lower() != "bearer":
        message = "Send one of this server's tokens, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    return token


Bearer = Annotated[Token, Depends(bearer)]


def api_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/brief")
    async def brief(request: BriefRequest, token: Bearer) -> BriefReply:
        return await service.brief(request, token)

    @router.post("/v1/feedback")
    async def feedback(request: FeedbackRequest, token: Bearer) -> FeedbackReply:
        return await service.feedback(request, token)

    @router.api_route("/health", methods=["GET", "HEAD"])
    def health() -> dict[str, str]:
        try:
            service.memory.namespaces()
        except StoreError as error:  # Its text may name the store's address, and this route has no token.
            raise HTTPException(503, "The store does not answer.") from error
        return {"status": "ok"}

    return router
