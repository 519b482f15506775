"""Ollama cuts a prompt that is longer than its context, and still answers 200. We refuse it first."""

import os
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.exceptions import ContextOverflowError, ModelError
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

CONTEXT = 16_384
"""Tokens, for a model that sets none. The server's own default is unknown, and can be as low as 4,096."""


class _ContextCheck(BaseCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self, context: int) -> None:
        self._context = context

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        if (length := count_tokens_approximately(messages[0])) > self._context:
            raise ContextOverflowError(
                f"The prompt has about {length:,} tokens, and Ollama would cut it to {self._context:,}. "
                "Shorten it, or raise the model's `num_ctx` or OLLAMA_CONTEXT_LENGTH."
            )


def context_settings(chat: Any) -> dict[str, Any]:
    """The fields that give a `ChatOllama` a known context, and make it refuse a longer prompt."""
    given = os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()
    if given and not given.isdecimal():
        raise ModelError(f"OLLAMA_CONTEXT_LENGTH is {given!r}. Set it to a number of tokens, such as 32768.")
    context = chat.num_ctx or int(given or 0) or CONTEXT
    own = chat.callbacks.handlers if isinstance(chat.callbacks, CallbackManager) else chat.callbacks
    return {"num_ctx": context, "callbacks": [_ContextCheck(context), *(own or [])]}
