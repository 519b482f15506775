"""Why a request is turned down, in words for whoever sent it."""

from collections.abc import Mapping

from langchain_core.exceptions import ModelError

from reflexion_graph.memory import StoreError
from reflexion_graph.models import redact


class RefusedError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


EXPECTED = (RefusedError, StoreError, ModelError, ValueError)
"""What a request may run into through no fault of the server's code."""


def as_refusal(error: Exception) -> RefusedError:
    """One of the `EXPECTED` errors, with its HTTP status."""
    if isinstance(error, RefusedError):
        return error
    cause = redact(str(error))
    if isinstance(error, StoreError):
        return RefusedError(503, cause)
    if isinstance(error, ModelError):
        return RefusedError(502, cause)
    return RefusedError(422, cause)
