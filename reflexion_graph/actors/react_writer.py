"""Writing tools, their calls and their results as text, for a model without tool calling."""

import json
from collections.abc import Iterable

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall
from langchain_core.messages.utils import merge_message_runs
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from reflexion_graph.core.text import shorten

_MAX_OBSERVATION = 8_000


def parameters_of(tool: BaseTool) -> tuple[list[str], int]:
    """The names of a tool's parameters, and how many of the first have no default."""
    schema = convert_to_openai_function(tool)["parameters"]
    required = schema.get("required", ())
    return list(dict.fromkeys([*required, *schema.get("properties", ())])), len(required)


def described(tool: BaseTool) -> str:
    """The tool's line in the prompt."""
    parameters, required = parameters_of(tool)
    takes = "".join(parameters[:1])
    if required > 1:
        takes = "{" + ", ".join(f'"{name}": ...' for name in parameters[:required]) + "}"
    return f"{tool.name}[{takes}]: {' '.join(tool.description.split())}"


def dialogue(system: str, messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    # Merged, since some chat templates take one system message, and roles that alternate.
    return merge_message_runs([SystemMessage(system), *messages], chunk_separator="\n\n")


def observed(observation: object) -> HumanMessage:
    return HumanMessage(f"Observation: {shorten(str(observation), _MAX_OBSERVATION)}")


def as_text(message: BaseMessage) -> BaseMessage:
    if message.type == "tool":
        return observed(message.text)
    if isinstance(message, AIMessage) and message.tool_calls:
        thought = [f"Thought: {message.text}"] if message.text else []
        return AIMessage("\n".join([*thought, *map(_action, message.tool_calls)]))
    return message


def _action(call: ToolCall) -> str:
    values = list(call["args"].values())
    plain = len(values) == 1 and isinstance(values[0], str)
    return f"Action: {call['name']}[{values[0] if plain else json.dumps(call['args'], ensure_ascii=False)}]"
