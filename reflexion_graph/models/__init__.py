"""Naming, opening and calling chat models."""

from typing import TYPE_CHECKING

from reflexion_graph.models.secrets import redact
from reflexion_graph.runtime import lazy

DEFAULT_MODEL = "openai:gpt-6-luna"
"""Hosted, current and low in cost."""

LOCAL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
"""Needs no key, and is so small that it only shows the loop at work."""

__all__ = ["DEFAULT_MODEL", "LOCAL_MODEL", "Model", "ModelLike", "first_that_fits", "redact", "with_retries"]

if TYPE_CHECKING:
    from reflexion_graph.models.model import Model, ModelLike
    from reflexion_graph.models.retries import first_that_fits, with_retries
else:
    # So that `reflexion --help` can name the default model without LangChain.
    __getattr__ = lazy.exports(
        __name__, Model="model", ModelLike="model", first_that_fits="retries", with_retries="retries"
    )
