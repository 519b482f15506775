"""Keeping signed thinking blocks valid.

Anthropic accepts a thinking block only behind the very system prompt, tools and messages that produced it,
and what the loop adds to those is not stored with the conversation. So each such reply gets a hash of its
prompt, and loses its thinking when the prompt before it is no longer the same.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

_PROMPT_HASH = "reflexion_prompt_hash"
_SIGNED = ("thinking", "redacted_thinking", "reasoning_content")
"""The types of block as Anthropic and Bedrock name them."""


def with_prompt_hashes(
    prompt: Sequence[BaseMessage], tools: Iterable[str], replies: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """`replies`, which followed `prompt` in order, with a hash on each that holds thinking."""
    if not any(map(_has_thinking, replies)):
        return list(replies)
    before = hashlib.sha256(b"".join([json.dumps(list(tools)).encode(), *map(_as_sent, prompt)]))
    hashed = []
    for reply in replies:
        metadata = {**reply.response_metadata, _PROMPT_HASH: before.hexdigest()}
        hashed.append(
            reply.model_copy(update={"response_metadata": metadata}) if _has_thinking(reply) else reply
        )
        before.update(_as_sent(reply))
    return hashed


def without_stale_thinking(
    prompt: Sequence[BaseMessage], tools: Iterable[str], without_us: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """A reply from before the loop was added has no hash. It is valid while `prompt` matches `without_us`."""
    if not any(map(_has_thinking, prompt)):
        return list(prompt)
    before = hashlib.sha256(json.dumps(list(tools)).encode())
    is_untouched = True
    valid = []
    for at, message in enumerate(prompt):
        is_untouched = is_untouched and at < len(without_us) and message is without_us[at]
        signed_behind = message.response_metadata.get(_PROMPT_HASH)
        is_valid = signed_behind == before.hexdigest() if signed_behind else is_untouched
        if _has_thinking(message) and not is_valid:
            is_untouched = False
            valid.append(_without_thinking(message))
        else:
            valid.append(message)
        before.update(_as_sent(valid[-1]))
    return valid


def _as_sent(message: BaseMessage) -> bytes:
    calls = [call["id"] for call in message.tool_calls] if isinstance(message, AIMessage) else []
    sent = [message.type, message.content, calls, len(_details(message))]
    return json.dumps(sent, sort_keys=True, default=str).encode()


def _has_thinking(message: BaseMessage) -> bool:
    if message.type != "ai":
        return False
    blocks = [] if isinstance(message.content, str) else message.content
    return any(map(_is_signed, blocks)) or any(map(_is_anthropics, _details(message)))


def _without_thinking(message: BaseMessage) -> BaseMessage:
    changes: dict[str, Any] = {}
    if isinstance(message.content, list):
        changes["content"] = [block for block in message.content if not _is_signed(block)] or ""
    if any(map(_is_anthropics, _details(message))):
        kept = {k: v for k, v in message.additional_kwargs.items() if not k.startswith("reasoning")}
        changes["additional_kwargs"] = kept
    return message.model_copy(update=changes)


def _is_signed(block: object) -> bool:
    """OpenAI's reasoning items have no signature, and must stay with their tool calls."""
    if not isinstance(block, dict):
        return False
    if block.get("type") == "non_standard":
        return _is_signed(block.get("value"))
    if block.get("type") == "reasoning":
        return "signature" in (block.get("extras") or {})
    return block.get("type") in _SIGNED


def _details(message: BaseMessage) -> list[object]:
    """Where OpenRouter puts thinking."""
    return list(message.additional_kwargs.get("reasoning_details") or ())


def _is_anthropics(detail: object) -> bool:
    return isinstance(detail, dict) and str(detail.get("format")).startswith("anthropic")
