"""Fingerprints of a comparison's tasks, models and parts, so that a resume can detect a change."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from pathlib import PurePath

from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool

from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.models.model import Chat

_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort", "seed")


def of_tasks(tasks: Sequence[Task]) -> str | None:
    contents = [(task.id, task.content()) for task in tasks]
    return f"{len(tasks)} with digest {checksum(contents)}" if tasks else None


def of_model(given: ModelLike, chat: Chat) -> str:
    name = Model(given).name
    bound = chat.kwargs if isinstance(chat, RunnableBindingBase) else {}
    fields = {**vars(chat.bound if isinstance(chat, RunnableBindingBase) else chat), **bound}
    sampling = [f"{key} {fields[key]}" for key in _SAMPLING if fields.get(key) is not None]
    return f"{name} ({', '.join(sampling)})" if sampling else name


def of_part(part: object) -> str | None:
    """A name, with a digest of what can be seen inside: a function's source, or an object's settings."""
    if part is None or isinstance(part, str | int | float):
        return None if part is None else str(part)
    name = getattr(part, "__name__", None) or type(part).__name__
    return f"{name} with digest {checksum(_contents(part))}"


def _contents(part: object) -> object:
    match part:
        case None | str() | int() | float() | PurePath():
            return str(part)
        case list() | tuple():
            return [_contents(each) for each in part]
        case Mapping():
            return {str(key): _contents(each) for key, each in part.items()}
        case Model():
            return part.name
        case BaseTool():
            return [part.name, part.description, _contents(vars(part).get("func"))]
        case RunnableLambda():
            return _contents(getattr(part, "func", None))
        case partial():
            return _contents([part.func, part.args, part.keywords])
    if inspect.isroutine(part) or inspect.isclass(part):
        with suppress(OSError, TypeError, ValueError):
            source, constants = inspect.getsource(part).strip(), _constants(part)
            return [source, constants] if constants else source
        return part.__name__
    return [type(part).__name__, _contents(vars(part)) if _holds_only_settings(part) else None]


def _constants(function: object) -> dict[str, object]:
    """The texts and numbers that a function closes over or reads as CONSTANTS, such as its prompt."""
    if not inspect.isfunction(function):
        return {}
    outside = inspect.getclosurevars(function)
    named = {**{name: each for name, each in outside.globals.items() if name.isupper()}, **outside.nonlocals}
    return {name: named[name] for name in sorted(named) if isinstance(named[name], str | int | float)}


def _holds_only_settings(part: object) -> bool:
    """Any other object may hold a counter or a cache, and would seem changed at every resume."""
    is_ours = type(part).__module__.startswith(("reflexion_graph.evaluators", "reflexion_graph.prompts"))
    is_frozen = is_dataclass(part) and getattr(part, "__dataclass_params__").frozen  # noqa: B009
    return hasattr(part, "__dict__") and (is_ours or is_frozen)


def checksum(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
