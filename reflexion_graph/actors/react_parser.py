"""Reading a thought and an action from a reply, however a model writes them."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reflexion_graph.core.parsing import expression_tree
from reflexion_graph.core.text import label, label_value

FINISH = "finish"

_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_FINISHES = (FINISH, "final_answer", "answer")

_THOUGHT = label("thought")
_ACTION = label("action")
_INPUT = label("action[ _]input|input")
_ANSWER = label("final[ _]answer|answer|finish")
# These end a step, so they count only with their capitals and at the start of a line.
_INVENTED = label("(?-i:Observation)")
_NEXT_LABEL = label("(?-i:Thought|Action|Final Answer)")
_NAME = re.compile(
    r"""[\s*`"'\[]*(?:(?<=```)\w*\n\s*(?=\w+ ?[\[(]))?(final answer|\w[\w-]*)[*`"']*[ \t]*""", re.I
)
_CALL_ON_ITS_LINE = re.compile(r"^[ `*]{0,4}([\w-]++)[\[(]", re.M)
# Within a sentence, "search(es)" and "answer[0]" are likelier prose and code than actions.
_CALL_IN_A_SENTENCE = re.compile(r"(?<![\w-])(?!answer\b)([\w-]++)\[")
_FENCED = re.compile(r"```(?:[\w+-]*\n)?(.*?)(?:```|\Z)", re.S)
_QUOTED = re.compile(r"""\"([^"]*)"|'([^']*)'|`([^`]*)`|\u201c([^\u201c\u201d]*)\u201d""")
_BRACKETS = re.compile(r"[][()]")
_BRACKETS_AND_STRINGS = re.compile(r"""(?<!\w)"[^"\n]*"|(?<!\w)'[^'\n]*'|[][()]""")
_NAME_KEYS = ("action", "name", "tool")
_ARGUMENT_KEYS = ("action_input", "arguments", "args", "input")
_JSON_ACTION = re.compile(r'\{\s*"(?:thought|action|name|tool)"\s*:')


@dataclass(frozen=True)
class ReactStep:
    thought: str
    action: str | None = None
    """A tool's own name, `FINISH`, an unknown name as it was written, or `None` if there is none."""
    argument: str = ""


def parse_step(reply: str, tools: Collection[str]) -> ReactStep:
    """The first action in `reply`. Whatever follows it, such as an invented observation, is dropped."""
    names = {**dict.fromkeys(_FINISHES, FINISH), **{_plain(tool): tool for tool in tools}}
    text = _before(_INVENTED, reply.replace("\r\n", "\n"))
    found = _labelled(text, names) or _unlabelled(text, names)
    if found is None:
        return ReactStep(_thought(text))
    start, name, argument = found
    action = names.get(_plain(name), name)
    argument = argument.strip()
    if action != FINISH and (fenced := _FENCED.match(argument)):
        argument = fenced[1].strip()
    return ReactStep(_thought(text[:start]), action, argument)


def tool_arguments(argument: str, parameters: Sequence[str], required: int = 1) -> dict[str, Any]:
    """Read `argument` as JSON or as `a=1, b=2` if it names `parameters`, and else as the first of them."""
    if not parameters:
        return {}
    with suppress(*_UNREADABLE):
        named = json.loads(argument) if argument.startswith("{") else None
        if named is not None and set(named) <= set(parameters):
            return dict(named)
    with suppress(*_UNREADABLE):
        given, named = _literals(argument)
        if len(given) == 1 and isinstance(given[0], dict) and given[0] and set(given[0]) <= set(parameters):
            given, named = [], given[0]
        if (named or required > 1) and set(named) <= set(parameters[len(given) :]):
            arguments = {**dict(zip(parameters[: len(given)], given, strict=True)), **named}
            return dict(json.loads(json.dumps(arguments)))  # A checkpoint takes only JSON.
    return {parameters[0]: argument}


def _literals(argument: str) -> tuple[list[Any], dict[Any, Any]]:
    call = expression_tree(f"f({argument})")
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("not a list of arguments")
    named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return [ast.literal_eval(value) for value in call.args], named


_Found = tuple[int, str, str] | None
"""Where the action starts, its name and its argument."""


def _labelled(text: str, names: Collection[str]) -> _Found:
    found = _ACTION.search(text)
    name = found and _NAME.match(text, found.end())
    if not (found and name):
        return None
    rest = text[name.end() :]
    if rest.startswith(("[", "(")):
        return found.start(), name[1], _enclosed(rest)
    rest = _this_step(rest.removeprefix("]"))
    if given := _INPUT.match(rest.lstrip()):
        return found.start(), name[1], _unquoted(rest.lstrip()[given.end() :])
    if _plain(name[1]) not in names:
        return None  # Prose, as in "Action: I will use search[Oslo]".
    rest = rest.removeprefix(":").strip()
    if _plain(name[1]) in _FINISHES:
        # "Action: finish" may only announce an answer that has a label of its own.
        return _answer(text) if not rest or _ANSWER.match(rest) else (found.start(), FINISH, _unquoted(rest))
    argument = rest if rest.startswith(("```", "{")) else rest.partition("\n")[0]
    return found.start(), name[1], _unquoted(argument)


def _in_json(text: str) -> _Found:
    start = _JSON_ACTION.search(text)
    if start is None:
        return None
    try:
        call, _ = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        name = next((call[key] for key in _NAME_KEYS if key in call), None)
        argument = next((call[key] for key in _ARGUMENT_KEYS if key in call), "")
        if isinstance(argument, dict) and len(argument) == 1 and _plain(str(name)) in _FINISHES:
            [argument] = argument.values()
        written = argument if isinstance(argument, str) else json.dumps(argument, ensure_ascii=False)
    except _UNREADABLE:
        return None
    return (start.start(), name, written) if isinstance(name, str) and name else None


def _unlabelled(text: str, names: Collection[str]) -> _Found:
    # The earliest, since an answer may hold JSON or a call. A call within a sentence may be a mere mention.
    found = [_in_json(text), _call(_CALL_ON_ITS_LINE, text, names), _answer(text)]
    return min(filter(None, found), default=None) or _call(_CALL_IN_A_SENTENCE, text, names)


def _call(pattern: re.Pattern[str], text: str, names: Collection[str]) -> _Found:
    call = next((call for call in pattern.finditer(text) if _plain(call[1]) in names), None)
    return call and (call.start(), call[1], _enclosed(text[call.end() - 1 :]))


def _answer(text: str) -> _Found:
    found = _ANSWER.search(text)
    if found is None:
        return None
    return found.start(), FINISH, _unquoted(label_value(found, _this_step(text[found.end() :])))


def _before(labels: re.Pattern[str], text: str, start: int = 0) -> str:
    starts = (found.start() for found in labels.finditer(text, start))
    return text[: next((at for at in starts if at == 0 or text[at - 1] == "\n"), None)]


def _this_step(text: str) -> str:
    return _before(_NEXT_LABEL, text, 1)


def _enclosed(text: str) -> str:
    """What lies between the bracket that starts `text` and its mate, or to the end if it has none."""
    opening, closing = "[]" if text.startswith("[") else "()"
    for tokens in (_BRACKETS_AND_STRINGS, _BRACKETS):
        depth = 0
        for token in tokens.finditer(text):
            depth += (token[0] == opening) - (token[0] == closing)
            if depth == 0:
                return _unquoted(text[1 : token.start()])
    return _unquoted(_this_step(text[1:]).rstrip().removesuffix(closing))


def _unquoted(argument: str) -> str:
    argument = argument.strip()
    if argument.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(argument))
    quoted = _QUOTED.fullmatch(argument)
    return quoted[quoted.lastindex or 0] if quoted else argument


def _thought(text: str) -> str:
    text = re.sub(r"(?:```\w*+|<tool_call>)\s*+\Z", "", text)
    return _THOUGHT.sub("", _ACTION.split(text, maxsplit=1)[0]).strip(" \t\n`*")


def _plain(name: str) -> str:
    return re.sub("[ -]", "_", name.lower())
