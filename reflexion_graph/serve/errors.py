"""Why a request is turned down, in words for whoever sent it."""

from fastapi.exceptions import RequestValidationError
from langchain_core.exceptions import ModelError
from starlette.exceptions import HTTPException

from reflexion_graph.memory import StoreError
from reflexion_graph.models import redact
from reflexion_graph.serve.limits import TOO_LARGE

EXPECTED = (HTTPException, RequestValidationError, StoreError, ModelError, ValueError)
"""What a request may run into through no fault of the server's code."""


def as_refusal(error: Exception) -> HTTPException:
    """One of the `EXPECTED` errors, with its HTTP status."""
    match error:
        case HTTPException():
            return HTTPException(413, TOO_LARGE) if error.status_code == 413 else error
        case RequestValidationError():
            return HTTPException(422, _faults(error))
        case StoreError():
            return HTTPException(503, redact(str(error)))
    return HTTPException(502 if isinstance(error, ModelError) else 422, redact(str(error)))


def _faults(error: RequestValidationError) -> str:
    """FastAPI's own reply would repeat the body, and leave the caller to work out what is wrong."""
    faults = error.errors()
    if faults[0]["type"] == "json_invalid" or tuple(faults[0]["loc"]) == ("body",):
        return "The body must be a JSON object, sent with `Content-Type: application/json`."
    sentences = []
    for fault in faults[:5]:
        # Unless a field is missing, the rest of its path may be the name of a type.
        path = fault["loc"][1:] if fault["type"] == "missing" else fault["loc"][1:2]
        sentences.append(f"`{'.'.join(path)}`: {fault['msg']}.")
    return " ".join(sentences)
