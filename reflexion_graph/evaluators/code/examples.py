"""Turning the examples in a task's text into tests.

An example decides whether an answer passes, so a misread one costs more than a missed one.
"""

import ast
import builtins
import math
import re
import typing
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from reflexion_graph.evaluators.code.doctests import doctests, equals, free_names, raises
from reflexion_graph.evaluators.code.settled import stated_calls
from reflexion_graph.evaluators.code.stub import (
    Stub,
    asked_for,
    given_code,
    parsed,
    prose_signatures,
    stub_in,
)
from reflexion_graph.evaluators.code.syntax import SYNTAXES, called_in
from reflexion_graph.evaluators.code.values import (
    bracketed,
    places_compared,
    result_at,
    snippet,
    spelled,
    value_at,
)

MOST_EXAMPLES = 100
_MOST_CANDIDATES = 300

_EQUALS = {
    "rust": "assert_eq!({}, {});",
    "javascript": "assert.deepStrictEqual({}, {});",
    "cpp": "assert({} == {});",
    "java": "assertEquals({1}, {0});",
    "go": "assertEqual({}, {})",
}
_ROUNDED = {
    "rust": "({0} * {1}).round() / {1}",
    "javascript": "Math.round({0} * {1}) / {1}",
    "cpp": "std::round({0} * {1}) / {1}",
    "java": "Math.round({0} * {1}) / {1}",
    "go": "math.Round({0} * {1}) / {1}",
}
_METHOD_OF = {"rust": "{}::", "cpp": "{}().", "java": "new {}()."}
_PRINTS = re.compile(r"(?i)(?<!not )(?<!n't )\bprints?\b(?!\()")
_RETURNS = re.compile(r"(?i)\breturn(?!s? (?:nothing|none\W*$))", re.MULTILINE)
# In such a task, "f(1) -> [1, 2]" may be one of several right results, or what a generator yields.
_LOOSE = re.compile(
    r"(?i)\b(?:returns? any|(?:return|answer|result|output)[^.\n]{0,60} in any order|a random|randomly"
    r"|a generator|async)\b"
)
_ARROW = r"[=-]{1,2}>|[→➞⇒⟶➔]"
_SHOULD = r"(?:should|must|will) (?:return|be|give|equal|output|evaluate to)"
_VERB = rf"(?:{_SHOULD}|returns?|gives|yields|equals|outputs|produces|evaluates to|is)\b:?"
_YIELDS = re.compile(
    rf"[`*; \t]*+(?:(?:#|//)[ \t]*+(?:{_ARROW}|(?i:{_VERB}|(?:output|expected|result):))?"
    rf"|\s*+(?:{_ARROW})|={{1,3}}|\||{_VERB}|\n[ \t]*+(?i:output|returns|result):)"
)
_CORRECTED = re.compile(rf"[^\n(]{{0,60}}?but (?:it )?{_SHOULD}")
_RAISES = re.compile(
    rf"[`*# \t]*+(?:{_ARROW}|should|must)? *raises? (?:an? )?`?([A-Z]\w*(?:Error|Exception))"
)
# What a bug report says that the code does is not what it should do.
_DOUBT = re.compile(r"(?i)\b(?:currently|now|today|wrong(?:ly)?|incorrect(?:ly)?|instead|mistakenly)\b")
_BUG_REPORT = re.compile(r"(?i)\b(?:bug|buggy|fix|mend|broken)\b")
_PART_OF_MORE = re.compile(r"(?:[\w)\]] ?[-+*/%=<>]+|\b(?i:not|if|when|unless|whether|suppose))[ `]*$")
_INPUT = re.compile(r"(?i:\binputs?\**:\**|\b(?:for|given|with)\b(?= `?\w+ ?=))")
_NAMED = re.compile(r"[\s`]*+(?:(\w+) ?[=:] *)?")
_AND = re.compile(r"[`\s]*+(?:,|and\b)?")
_OUTPUT = re.compile(
    rf"[`*\s,]*+(?i:(?:expected )?output\**:\**\s*|[^\n.=]{{0,60}}?\b(?:output|result|answer) "
    rf"(?:should be|is)|(?:it |the function )?(?:should |must )?returns?\b)|`? *(?:{_ARROW})"
)
_ALONE = re.compile(r"(?m)^[ \t]*+(?:[-*] )?`?(?=[-\d\"'\[({])")
_AFTER_A_VERB = re.compile(r"(?i)\b(?:write|implement|define|function(?= `?\w++[`(,.])) `?(\w+)")
_PLAIN_TYPES = {*dir(builtins), *typing.__all__, "typing"}


@dataclass(frozen=True)
class _Function:
    """The function that a task asks for."""

    name: str
    callee: str
    parameters: Sequence[str]
    """Empty where values written as literals are not what it takes and returns."""


def read_examples(task: str, language: str = "python") -> list[str]:
    """The first `MOST_EXAMPLES` examples in `task`, each as a test in `language`."""
    if language not in SYNTAXES:
        return []
    task = re.sub(r"\r\n?", "\n", task).replace("\xa0", " ")
    if _PRINTS.search(task) and not _RETURNS.search(task):
        return []  # What such examples show is printed, and a test sees only what is returned.
    examples = _python_examples(task) if language == "python" else _braced_examples(task, language)
    distinct = list(dict.fromkeys(examples))
    results = Counter(call for call, _ in distinct)
    # A call that is given two different results is left out.
    return [test for call, test in distinct if results[call] == 1][:MOST_EXAMPLES]


def _python_examples(task: str) -> Iterator[tuple[str, str]]:
    """Each example as the call that it is about, and its test."""
    given, stub = given_code(task, "python")
    declared = {name for piece in given for name in piece.names}
    if stub:
        targets = {stub.name} | set(re.findall(r"(?m)^(?:def|class) (\w+)", task)) - declared
        known = declared | targets
    else:
        named = declared | set(prose_signatures(task))
        targets = named or _called(task)
        known = named | _called(task)
    in_prose = () if _needs_an_instance(task, stub) else _prose_examples(task, stub, targets)
    for tree in filter(None, map(snippet, [*doctests(task, known), *_assertions(task, known), *in_prose])):
        test = ast.unparse(tree)
        is_session = "\n" in test  # Its earlier steps may change what a call returns.
        yield test if is_session else next(stated_calls(test, "python"), test), test


def _prose_examples(task: str, stub: Stub | None, targets: set[str]) -> Iterator[str]:
    function = _python_function(task, stub)
    if not _LOOSE.search(task):
        claims = [
            *_calls(task, targets, "python", function),
            *(_inputs_and_outputs(task, function) if function else ()),
        ]
        yield from (equals(call, result, task) for call, result in claims)
    yield from _errors(task, targets, function)


def _braced_examples(task: str, language: str) -> Iterator[tuple[str, str]]:
    stub = stub_in(task, language)
    if _LOOSE.search(task) or _needs_an_instance(task, stub):
        return
    text = re.sub(r"(?m)^[ \t]*+(?:/{2,}+|\*(?!/))!? ?", "", task)
    receiver = _receiver(stub, language) if stub else ""
    for call, result in _calls(text, {stub.name} if stub else _called(task), language, None):
        got = receiver + call
        expected = result
        if places := places_compared(result, task):
            got = _ROUNDED[language].format(got, f"1e{places}")
            expected = str(round(float(result), places))
        elif language == "cpp" and result.startswith("{"):
            expected = f"decltype({got}){result}"
        yield call, _EQUALS[language].format(got, expected)


def _receiver(stub: Stub, language: str) -> str:
    """What goes before a method's name to call it."""
    owner = re.search(r"(?m)^(?:public )?(?:class|impl) (\w+)", stub.enclosing)
    return _METHOD_OF.get(language, "").format(owner[1]) if owner and "static " not in stub.head else ""


def _needs_an_instance(task: str, stub: Stub | None) -> bool:
    """Whether the examples call methods on an object that the task does not construct."""
    if stub:
        return bool(re.search(r"def __init__\(self, ", stub.enclosing))
    return bool(re.search(r"\b[Cc]lass (?:named |called )?`?(?!Solution)[A-Z]|\b[A-Z]\w++`? class\b", task))


def _called(task: str) -> set[str]:
    """The functions that a task calls, except well-known ones such as `len` and `sqrt`."""
    names = set(re.findall(r"(?<![\w.:])([A-Za-z_]\w++)\(", task))
    wanted = {*asked_for(task, "python"), *_AFTER_A_VERB.findall(task)}
    return names - ({*dir(builtins), *dir(math)} - wanted)


def _python_function(task: str, stub: Stub | None) -> _Function | None:
    signatures = prose_signatures(task)
    if stub:
        head = f"{stub.enclosing}\n{stub.head}"
        source = next((text for text in (head, f"{head} pass") if parsed(text)), "")
    elif len(signatures) == 1:
        source = "def {}({}): pass".format(*signatures.popitem())
    else:
        return None
    tree = parsed(source)
    found = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)] if tree else []
    if not (tree and found):
        return None
    node = found[-1]
    owner = tree.body[-1]
    arguments = [*node.args.posonlyargs, *node.args.args]
    parameters = [argument.arg for argument in arguments if argument.arg != "self"]
    types = " ".join(ast.unparse(hint) for hint in (*(a.annotation for a in arguments), node.returns) if hint)
    in_place = isinstance(node.returns, ast.Constant) and node.returns.value is None
    plain = set(re.findall(r"\w+", types)) <= _PLAIN_TYPES and not in_place
    callee = f"{owner.name}().{node.name}" if isinstance(owner, ast.ClassDef) else node.name
    return _Function(node.name, callee, parameters if plain else ())


def _mentions(
    text: str, names: set[str], language: str, function: _Function | None
) -> Iterator[tuple[str, str, int]]:
    """Each call on literals that stands by itself: its code, what precedes it on its line, and its end."""
    found = (call for call in re.finditer(r"(?<![\w.])(\w++) ?\(", text) if call[1] in names)
    for call in islice(found, _MOST_CANDIDATES):
        before = text[max(call.start() - 200, 0) : call.start()].rpartition("\n")[2]
        end = bracketed(text, call.end() - 1, language)
        code = end and spelled(text[call.start() : end], language, call=True)
        if not (end and code) or _PART_OF_MORE.search(before):
            continue
        if function and function.name == call[1]:
            code = function.callee + code.removeprefix(call[1])
        yield code, before, end


def _calls(
    text: str, names: set[str], language: str, function: _Function | None
) -> Iterator[tuple[str, str]]:
    reports_a_bug = _BUG_REPORT.search(text)
    for call, before, end in _mentions(text, names, language, function):
        link = _CORRECTED.match(text, end) or _YIELDS.match(text, end)
        if link is None and language != "python" and before.strip() == ">>>":
            link = re.compile(r";? *\n").match(text, end)
        if link is None:
            continue
        sentence = re.split(r"\. ", before)[-1] + re.split(r"\. |\n", text[end : end + 200])[0]
        describes = _DOUBT.search(sentence) or (reports_a_bug and re.search(_VERB, link[0]))
        if describes and not re.search(_SHOULD, link[0]):
            continue
        if result := result_at(text, link.end(), language):
            yield call, result.source


def _errors(task: str, names: set[str], function: _Function | None) -> Iterator[str]:
    describes = _DOUBT.search(task) or _BUG_REPORT.search(task)
    for call, before, end in _mentions(task, names, "python", function):
        found = _RAISES.match(task, end)
        if found and (re.search("should|must", found[0]) or not describes) and ">>>" not in before:
            yield raises(call, found[1])


def _assertions(task: str, names: set[str]) -> Iterator[str]:
    for line in islice(re.finditer(r"(?m)^[ \t`*-]*+(assert .*)", task), _MOST_CANDIDATES):
        code = line[1].rstrip("` ")
        tree = snippet(code)
        if tree and free_names(tree) <= names and (free_names(tree) or called_in(code) & names):
            yield code


def _inputs_and_outputs(task: str, function: _Function) -> Iterator[tuple[str, str]]:
    """Examples that leave the function's name out: "Input: ... Output: ...", "For n = 2 ...", `2 -> 4`."""
    for pattern, link in ((_INPUT, _OUTPUT), (_ALONE, re.compile(rf"`? *(?:{_ARROW})"))):
        for start in islice(pattern.finditer(task), _MOST_CANDIDATES):
            arguments, end = _arguments(task, start.end(), function.parameters)
            output = link.match(task, end) if arguments else None
            if output and (result := result_at(task, output.end(), "python")):
                yield f"{function.callee}({', '.join(arguments)})", result.source


def _arguments(task: str, position: int, parameters: Sequence[str]) -> tuple[list[str], int]:
    """One value for each parameter, in the signature's order, or none."""
    names = []
    values = []
    end = position
    for _ in parameters:
        named = _NAMED.match(task, position)
        value = named and value_at(task, named.end(), "python")
        if not (named and value):
            return [], end
        names.append(named[1])
        values.append(value.source)
        end = value.end
        position = separator.end() if (separator := _AND.match(task, end)) else end
    if set(names) == set(parameters):
        values = [values[names.index(parameter)] for parameter in parameters]
    return values, end
