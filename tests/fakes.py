"""A chat model that says what a test tells it to."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field


class ScriptedModel(BaseChatModel):
    """Replies from a list, whose last entry repeats, or from a function of the messages.

    A reply is text, an `AIMessage`, or an exception to raise. Each call costs 10 tokens in and 5 out.
    """

    script: list[Any] | Callable
    model_name: str = "scripted"
    calls: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    @property
    def prompts(self):
        """The text of each call."""
        return ["\n".join(message.text for message in messages) for messages in self.calls]

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.calls.append(list(messages))
        if callable(self.script):
            reply = self.script(messages)
        else:
            reply = self.script[min(len(self.calls), len(self.script)) - 1]
        if isinstance(reply, BaseException):
            raise reply
        message = reply.model_copy(deep=True) if isinstance(reply, AIMessage) else AIMessage(reply)
        message.usage_metadata = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        message.response_metadata.setdefault("model_name", self.model_name)
        return ChatResult(generations=[ChatGeneration(message=message)])


def scripted(*replies, name="scripted"):
    return ScriptedModel(script=list(replies), model_name=name)


def tool_call(name, call_id="call", /, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": call_id}])
