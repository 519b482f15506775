"""Naming, opening and calling chat models."""

from typing import TYPE_CHECKING

from reflexion_graph.models.names import DEFAULT_MODEL, LOCAL_MODEL
from reflexion_graph.models.secrets import redact
from reflexion_graph.runtime import lazy

if TYPE_CHECKING:
    from reflexion_graph.models.errors import is_overflow
    from reflexion_graph.models.inspection import prepared
    from reflexion_graph.models.model import Model, ModelLike
    from reflexion_graph.models.retries import first_that_fits, with_retries

__all__ = [
    "DEFAULT_MODEL",
    "LOCAL_MODEL",
    "Model",
    "ModelLike",
    "first_that_fits",
    "is_overflow",
    "prepared",
    "redact",
    "with_retries",
]

# So that `reflexion --help` can name the default model without LangChain.
if not TYPE_CHECKING:
    __getattr__ = lazy.exports(
        __name__,
        Model="model",
        ModelLike="model",
        first_that_fits="retries",
        is_overflow="errors",
        prepared="inspection",
        with_retries="retries",
    )
