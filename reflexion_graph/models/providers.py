"""Opening a chat model from its name. All of this blocks, if only on imports."""

import math
import os
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from langchain_core.exceptions import ModelAuthenticationError, ModelError, ModelNotFoundError
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from reflexion_graph.models import DEFAULT_MODEL, LOCAL_MODEL
from reflexion_graph.models.errors import one_line, printable_cause
from reflexion_graph.models.inspection import no_retries

TIMEOUT = 180.0
_CONNECT_TIMEOUT = 10.0
_OPENAI_NAMES = ("openai:", "gpt-", "chatgpt", "o1", "o3")
_HOW_TO_NAME = f"Write provider:name, such as {DEFAULT_MODEL} or {LOCAL_MODEL}."


def open_named(name: str) -> BaseChatModel:
    try:
        return _open(name)
    except ModelError:
        raise
    except Exception as error:
        cause = error
    # Out here, so that an error which may hold a key is not its context.
    raise ModelError(one_line(f"{name} could not be opened: {cause}")) from printable_cause(cause)


def _open(name: str) -> BaseChatModel:
    if not name or name.endswith(":"):
        raise ModelNotFoundError(f"{name!r} names no model. {_HOW_TO_NAME}")
    if name.startswith("local:"):
        from reflexion_graph.models.local import open_local

        return open_local(name.removeprefix("local:"))
    if name.startswith(_OPENAI_NAMES):
        return _openai(name.removeprefix("openai:"))
    return _ollama(name) if name.startswith("ollama:") else _other(name)


def _openai(model: str) -> BaseChatModel:
    base_url = _setting("OPENAI_BASE_URL") or _setting("OPENAI_API_BASE")
    key = _setting("OPENAI_API_KEY")
    address = urlsplit(base_url or "https://api.openai.com/v1")
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ModelError(
            one_line(f"OPENAI_BASE_URL is {base_url!r}. Write it like http://localhost:8000/v1.")
        )
    if not key and address.hostname == "api.openai.com":
        raise ModelAuthenticationError(
            f"openai:{model} needs a key. Set OPENAI_API_KEY, or set OPENAI_BASE_URL to your own server, "
            f"or use {LOCAL_MODEL}, which needs no key."
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelAuthenticationError(
            "OPENAI_API_KEY holds a character that no key has. Copy the key again."
        )
    timeout = _timeout()

    from langchain_openai import ChatOpenAI
    from openai import Timeout

    return ChatOpenAI(
        model=model,
        base_url=address.geturl(),
        api_key=SecretStr(key or "none"),  # The SDK wants one even for a server that does not.
        timeout=Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)),
        stream_chunk_timeout=timeout,
        max_retries=0,
        stream_usage=True,
        require_finish_signal=True,
    )


def _ollama(name: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    # LangChain would fall back on a class that langchain-community no longer has, and report that.
    if not find_spec("langchain_ollama"):
        raise ModelError(f"{name} needs its provider's package: pip install langchain-ollama")
    # No timeout unless one is set, since a CPU can take many minutes to read a long prompt.
    timeout = _timeout() if _setting("REFLEXION_MODEL_TIMEOUT") else None
    return init_chat_model(name, client_kwargs={"timeout": timeout})


def _other(name: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        chat: BaseChatModel = init_chat_model(name)
    except ValueError as error:
        if "Unable to infer model provider" in str(error):
            raise ModelNotFoundError(one_line(f"{name!r} names no known provider. {_HOW_TO_NAME}")) from None
        raise
    # Built twice: only an instance shows which settings its class takes, and they cannot be set later.
    fields = type(chat).model_fields
    accepted = {*fields, *(field.alias for field in fields.values())}
    timeout = math.ceil(_timeout())
    wanted: dict[str, Any] = {
        "max_retries": no_retries(chat),
        "timeout": timeout,
        "stream_chunk_timeout": timeout,
        "require_finish_signal": True,
    }
    if name.startswith("openrouter:"):
        # Its timeout is in milliseconds, and with `max_retries=0` alone its SDK retries for an hour.
        wanted |= {"timeout": timeout * 1000, "model_kwargs": {"retries": None}}
    settings = {setting: value for setting, value in wanted.items() if setting in accepted}
    return init_chat_model(name, **settings) if settings else chat


def _timeout() -> float:
    given = _setting("REFLEXION_MODEL_TIMEOUT")
    with suppress(ValueError):
        if 0 < (seconds := float(given or TIMEOUT)) < math.inf:
            return seconds
    raise ModelError(f"REFLEXION_MODEL_TIMEOUT is {given!r}. Set it to a number of seconds above 0.")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip()
