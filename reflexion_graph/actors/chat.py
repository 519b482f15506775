"""Actors that make one model call."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig

from reflexion_graph.core.messages import preceded_by
from reflexion_graph.core.text import label, label_value, reply_text
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts import loop as prompts
from reflexion_graph.prompts.template import check_template
from reflexion_graph.runtime.calls import Calls, Step

Actor = Runnable[Any, Any]
"""A runnable or a graph that takes and returns `{"messages": [...]}`."""

_ANSWER_LABEL = label("(?:final )?answer")


def plain_actor(model: ModelLike, *, prompt: str = prompts.ACTOR) -> Actor:
    """Asks `model` once. Its reply is the answer."""
    check_template(prompt)
    return chat_actor(Model(model), prompt.format())


def code_actor(model: ModelLike, language: str = "python", *, prompt: str = prompts.CODE) -> Actor:
    """Asks `model` once for code. `prompt` may use `{language}`."""
    check_template(prompt, "language")
    return chat_actor(Model(model), prompt.format(language=language))


def chain_of_thought(model: ModelLike, *, prompt: str = prompts.CHAIN_OF_THOUGHT) -> Actor:
    """Asks `model` to reason, then answer. The reflector sees the reasoning; the answer comes without it."""
    check_template(prompt)
    think = chat_actor(Model(model), prompt.format())

    async def answer(state: Any, config: RunnableConfig | None, calls: Calls) -> dict[str, Any]:
        messages = (await calls.invoke(think, state, config))["messages"]
        reasoning = messages[-1]
        text = reply_text(reasoning)
        labels = list(_ANSWER_LABEL.finditer(text))
        if not labels:
            return {"messages": messages}
        value = label_value(labels[-1], text[labels[-1].end() :])
        final = AIMessage(value, response_metadata=reasoning.response_metadata)
        return {"messages": [*messages, final]}

    return Step("chain_of_thought", answer)


def chat_actor(model: Model, system_prompt: str) -> Actor:
    system = SystemMessage(system_prompt)

    async def answer(state: Any, config: RunnableConfig | None, calls: Calls) -> dict[str, Any]:
        messages = convert_to_messages(state["messages"])
        reply = await model.ask(with_system_prompt(system, messages), calls, config)
        return {"messages": [*messages, reply]}

    return Step("actor", answer)


def with_system_prompt(prompt: SystemMessage, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Put `prompt` first, in one message with the conversation's own: many models take only one."""
    if not prompt.content:
        return list(messages)
    if messages and isinstance(messages[0], SystemMessage):
        return [preceded_by(prompt.text, messages[0]), *messages[1:]]
    return [prompt, *messages]
