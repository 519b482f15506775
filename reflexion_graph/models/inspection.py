"""Looking into a chat model, through the bindings and fallbacks that a user may have put around it."""

from collections.abc import Iterator
from typing import Any, TypeVar, cast

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.retry import RunnableRetry
from pydantic import SecretStr

from reflexion_graph.models.ollama import context_settings

Chat = TypeVar("Chat")


def name_of(chat: object) -> str:
    layers = list(_layers(chat))
    for layer in layers:
        for field in ("model_name", "model", "model_id"):
            name = _fields(layer).get(field)
            if name and isinstance(name, str):
                return name
    return type(next((layer for layer in layers if isinstance(layer, BaseChatModel)), chat)).__name__


def keys_of(chat: object) -> list[str]:
    fields = (value for layer in _layers(chat) for value in _fields(layer).values())
    return [value.get_secret_value() for value in fields if isinstance(value, SecretStr)]


def has_retry_wrapper(chat: object) -> bool:
    return any(isinstance(layer, RunnableRetry) for layer in _layers(chat))


def has_sdk_retries(chat: object) -> bool:
    return any(
        _fields(layer).get("max_retries", no_retries(layer)) != no_retries(layer) for layer in _layers(chat)
    )


def no_retries(chat: object) -> int:
    """The `max_retries` that turns a model's own retries off. `None` leaves its SDK's default on."""
    # Google's integration counts the first try, and takes 0 to mean its default.
    return 1 if type(chat).__module__.startswith("langchain_google_genai") else 0


def prepared(chat: Chat) -> Chat:
    """`chat`, or a copy that neither replays a failed answer from the LLM cache nor cuts a prompt unseen."""
    if not any(map(_changes_to, _layers(chat))):
        return chat
    changes: dict[str, Any]
    match chat:
        case RunnableBindingBase():
            changes = {"bound": prepared(chat.bound)}
        case RunnableWithFallbacks():
            changes = {"runnable": prepared(chat.runnable), "fallbacks": [*map(prepared, chat.fallbacks)]}
        case RunnableSequence():
            first, *middle, last = map(prepared, chat.steps)
            changes = {"first": first, "middle": middle, "last": last}
        case _:
            changes = _changes_to(chat)
    return cast("Chat", cast("Any", chat).model_copy(update=changes))


def _changes_to(layer: object) -> dict[str, Any]:
    if not isinstance(layer, BaseChatModel):
        return {}
    changes = context_settings(layer) if "num_ctx" in _fields(layer) else {}
    caches = get_llm_cache() is not None if layer.cache is None else layer.cache is not False
    return {**changes, "cache": False} if caches else changes


def _layers(chat: object) -> Iterator[object]:
    yield chat
    match chat:
        case RunnableBindingBase():
            yield from _layers(chat.bound)
        case RunnableWithFallbacks():
            for each in chat.runnables:
                yield from _layers(each)
        case RunnableSequence():
            for step in chat.steps:
                yield from _layers(step)


def _fields(layer: object) -> dict[str, Any]:
    # Not getattr: a wrapper forwards it, and a configurable model would build itself to answer it.
    return getattr(layer, "__dict__", {})
