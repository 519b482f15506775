"""A mock of Anthropic's Messages API, whole or streamed. Every reply starts with a signed thinking block.

It enforces the API's rule for preserved thinking. A block is valid only behind the system prompt, tools and
messages that produced it. Blocks may be left out from the start of the history, from its end, or altogether,
but not from between others.
"""

import hashlib
import json

from tests.mock_provider import KEY, MockProvider, Raw, as_json, event


def error(status, kind, message, **details):
    about = {"type": kind, "message": message, **({"details": details} if details else {})}
    return Raw(status, json.dumps({"type": "error", "error": about}))


class MockAnthropic(MockProvider):
    def __init__(self, *script):
        super().__init__(*script)
        self.rejected = []
        """The body of each request that got a 400 for a thinking block."""
        self._signed = {}

    @property
    def env(self):
        return {"ANTHROPIC_BASE_URL": self.origin, "ANTHROPIC_API_URL": self.origin, "ANTHROPIC_API_KEY": KEY}

    @property
    def prompts(self):
        """The text of the system prompt and every message, for each request."""
        return ["\n".join(_texts([body.get("system"), body["messages"]])) for body in self.requests]

    def reject(self, path, body):
        before = None
        for turn, place, block in _thinking_blocks(body["messages"]):
            prefix, followed = self._signed.get(block.get("signature"), (None, None))
            if prefix != _prefix(body, turn) or before not in (None, followed):
                self.rejected.append(body)
                problem = "Invalid `signature` in `thinking` block: it is bound to a different conversation."
                return error(400, "invalid_request_error", f"messages.{turn}.content.{place}: {problem}")
            before = block["signature"]
        return None

    def render(self, reply, path, body, number):
        signature = f"signature-{number}"
        earlier = [block["signature"] for _, _, block in _thinking_blocks(body["messages"])]
        self._signed[signature] = _prefix(body, len(body["messages"])), earlier[-1] if earlier else None
        message = _message(reply, body["model"], number, signature)
        if body.get("stream"):
            return "text/event-stream", [event(data) for data in _events(message)]
        return as_json(message)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _thinking_blocks(messages):
    for turn, message in enumerate(messages):
        for place, block in enumerate(_blocks(message["content"])):
            if block["type"] == "thinking":
                yield turn, place, block


def _prefix(body, turns):
    """A digest of all that comes before a message, but for thinking blocks and cache markers."""

    def bound(blocks):
        kept = (block for block in blocks if block.get("type") != "thinking" and block.get("text") != "")
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in kept]

    messages = [(message["role"], bound(_blocks(message["content"]))) for message in body["messages"][:turns]]
    prefix = [bound(_blocks(body.get("system"))), bound(body.get("tools", [])), messages]
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def _texts(content):
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict):
        yield from _texts(content.get("text") or content.get("content"))
    else:
        for part in content or ():
            yield from _texts(part)


def _message(reply, model, number, signature):
    content = [{"type": "thinking", "thinking": "Let me think.", "signature": signature}]
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]
    stops = {"refusal": reply.refusal, "max_tokens": reply.at_length_limit, "tool_use": reply.tool_calls}
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": next((reason for reason, applies in stops.items() if applies), "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


def _events(message):
    begun = {**message, "content": [], "stop_reason": None, "usage": {"input_tokens": 10, "output_tokens": 1}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(message["content"]):
        if block["type"] in ("tool_use", "server_tool_use"):
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            fields = [name for name in block if name != "type"]
            empty = {**block, **dict.fromkeys(fields, "")}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in fields]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
