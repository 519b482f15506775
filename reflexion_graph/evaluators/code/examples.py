"""Turning the examples in a task's text into tests.

An example decides whether an answer passes, so a misread one costs more than a missed one.
"""

import ast
import math
import re
import typing
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from reflexion_graph.evaluators.code.assertions import equals, raises, stated_calls
from reflexion_graph.evaluators.code.doctests import doctests
from reflexion_graph.evaluators.code.python import BUILTINS, free_names, snippet
from reflexion_graph.evaluators.code.stub import Stub, asked_for, given_code, prose_stubs, stub_in
from reflexion_graph.evaluators.code.syntax import SYNTAXES, called_in, masked, words
from reflexion_graph.evaluators.code.values import bracketed, result_at, spelled, value_at

MOST_EXAMPLES = 100
_MOST_CANDIDATES = 300

_METHOD_OF = {"python": "{}().", "rust": "{}::", "cpp": "{}().", "java": "new {}()."}
_PRINTS = re.compile(r"(?i)(?<!not )(?<!n't )\bprints?\b(?!\()")
_RETURNS = re.compile(r"(?i)\breturn(?!s? (?:nothing|none\W*$))", re.MULTILINE)
# In such a task, "f(1) -> [1, 2]" may be one of several right results, or what a generator yields.
_LOOSE = re.compile(
    r"(?i)\b(?:returns? any|(?:return|answer|result|output)[^.\n]{0,60} in any order|a random|randomly"
    r"|a generator|async)\b"
)
# What may stand between a call and its outcome.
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
_NEXT_LINE = re.compile(r";? *\n")
# What a bug report says that the code does is not what it should do.
_DOUBT = re.compile(r"(?i)\b(?:currently|now|today|wrong(?:ly)?|incorrect(?:ly)?|instead|mistakenly)\b")
_BUG_REPORT = re.compile(r"(?i)\b(?:bug|buggy|fix|mend|broken)\b")
_PART_OF_MORE = re.compile(r"(?:[\w)\]] ?[-+*/%=<>]+|\b(?i:not|if|when|unless|whether|suppose))[ `]*$")
# Examples with no call.
_INPUT = re.compile(r"(?i:\binputs?\**:\**|\b(?:for|given|with)\b(?= `?\w+ ?=))")
_NAMED = re.compile(r"[\s`]*+(?:(\w+) ?[=:] *)?")
_AND = re.compile(r"[`\s]*+(?:,|and\b)?")
_OUTPUT = re.compile(
    rf"[`*\s,]*+(?i:(?:expected )?output\**:\**\s*|[^\n.=]{{0,60}}?\b(?:output|result|answer) "
    rf"(?:should be|is)|(?:it |the function )?(?:should |must )?returns?\b)|`? *(?:{_ARROW})"
)
_ALONE = re.compile(r"(?m)^[ \t]*+(?:[-*] )?`?(?=[-\d\"'\[({])")
_AFTER_A_VERB = re.compile(r"(?i)\b(?:write|implement|define|function(?= `?\w++[`(,.])) `?(\w+)")
_ASSERTION = re.compile(r"(?m)^[ \t`*-]*+(assert .*)")
_PLAIN_TYPES = {*BUILTINS, *typing.__all__, "typing"}


def read_examples(task: str, language: str = "python") -> list[str]:
    """The first `MOST_EXAMPLES` examples in `task`, each as a test in `language`."""
    if language not in SYNTAXES:
        return []
    task = re.sub(r"\r\n?", "\n", task).replace("\xa0", " ")
    if _PRINTS.search(task) and not _RETURNS.search(task):
        return []  # What such examples show is printed, and a test sees only what is returned.
    if language == "python":
        examples = _python_examples(task)
    else:
        stub = stub_in(task, language)
        uncommented = re.sub(r"(?m)^[ \t]*+(?:/{2,}+|\*(?!/))!? ?", "", task)
        examples = _calls(uncommented, {stub.name} if stub else _called(task), stub, language)
    distinct = list(dict.fromkeys(examples))
    results = Counter(call for call, _ in distinct)
    # A call that is given two different results is left out.
    return [test for call, test in distinct if results[call] == 1][:MOST_EXAMPLES]


def _python_examples(task: str) -> Iterator[tuple[str, str]]:
    """Each example as the call that it is about, and its test."""
    given, stub = given_code(task, "python")
    declared = {name for piece in given for name in piece.names if name.isidentifier()}
    if stub:
        targets = {stub.name} | set(re.findall(r"(?m)^(?:def|class) (\w+)", task)) - declared
        known = declared | targets
    else:
        described = prose_stubs(task)
        targets = declared.union(described) or _called(task)
        known = targets | _called(task)
        stub = described.popitem()[1] if len(described) == 1 else None
    tests = [*doctests(task), *(line.rstrip("` ") for line in _ASSERTION.findall(task)[:_MOST_CANDIDATES])]
    tests += [test for _, test in _calls(task, targets, stub, "python")]
    tests += _inputs_and_outputs(task, stub) if stub else []
    for tree in filter(None, map(snippet, tests)):
        test = ast.unparse(tree)
        needs = free_names(tree)
        is_session = "\n" in test  # Its earlier steps may change what a call returns.
        if needs <= known and (needs or is_session or called_in(test) & known):
            yield test if is_session else next(stated_calls(test, "python"), test), test


def _called(task: str) -> set[str]:
    """The functions that a task calls, except well-known ones such as `len` and `sqrt`."""
    names = set(re.findall(r"(?<![\w.:])([A-Za-z_]\w++)\(", task))
    wanted = {*asked_for(task, "python"), *_AFTER_A_VERB.findall(task)}
    return names - ({*BUILTINS, *dir(math)} - wanted)


def _receiver(task: str, stub: Stub | None, language: str) -> str | None:
    """What goes before the function's name to call it. `None` for an object that the task does not build."""
    if stub is None or not stub.head:
        names_a_class = r"\b[Cc]lass (?:named |called )?`?(?!Solution)[A-Z]|\b[A-Z]\w++`? class\b"
        return None if re.search(names_a_class, task) else ""
    if "def __init__(self, " in stub.head:
        return None
    owner = re.search(r"(?m)^(?:public )?(?:class|impl) (\w+)", masked(stub.head, language))
    return _METHOD_OF.get(language, "").format(owner[1]) if owner and "static " not in stub.signature else ""


def _calls(task: str, names: set[str], stub: Stub | None, language: str) -> Iterator[tuple[str, str]]:
    """Each call on literals that stands by itself and is followed by its outcome, and the test of that."""
    receiver = _receiver(task, stub, language)
    if receiver is None:
        return
    is_loose = _LOOSE.search(task)
    mentions = (found for found in re.finditer(r"(?<![\w.])(\w++) ?\(", task) if found[1] in names)
    for found in islice(mentions, _MOST_CANDIDATES):
        end = bracketed(task, found.end() - 1, language)
        call = end and spelled(task[found.start() : end], language, call=True)
        if not (end and call and (link := _link(task, found.start(), end, language))):
            continue
        if stub and stub.name == found[1]:
            call = receiver + call
        if link.re is _RAISES and language == "python":
            yield call, raises(call, link[1])
        elif not is_loose and (result := result_at(task, link.end(), language)):
            yield call, equals(call, result.source, task, language)


def _link(task: str, start: int, end: int, language: str) -> re.Match[str] | None:
    """The words or sign after the call from `start` to `end`, if they say what it ought to give."""
    before = task[max(start - 200, 0) : start].rpartition("\n")[2]
    link = _CORRECTED.match(task, end) or _RAISES.match(task, end) or _YIELDS.match(task, end)
    if link is None and language != "python" and before.strip() == ">>>":
        link = _NEXT_LINE.match(task, end)
    if link is None or _PART_OF_MORE.search(before):
        return None
    sentence = re.split(r"\. ", before)[-1] + re.split(r"\. |\n", task[end : end + 200])[0]
    describes = _DOUBT.search(sentence) or (re.search(_VERB, link[0]) and _BUG_REPORT.search(task))
    if link.re is _RAISES:  # A task that complains of anything most likely complains of the error.
        describes = _DOUBT.search(task) or _BUG_REPORT.search(task)
    return link if not describes or re.search(r"\b(?:should|must|will)\b", link[0]) else None


def _inputs_and_outputs(task: str, stub: Stub) -> Iterator[str]:
    """Examples that leave the function's name out: "Input: ... Output: ...", "For n = 2 ...", `2 -> 4`."""
    receiver = _receiver(task, stub, "python")
    parameters = _parameters(stub)
    if receiver is None or not parameters or _LOOSE.search(task):
        return
    for pattern, link in ((_INPUT, _OUTPUT), (_ALONE, re.compile(rf"`? *(?:{_ARROW})"))):
        for start in islice(pattern.finditer(task), _MOST_CANDIDATES):
            arguments, end = _arguments(task, start.end(), parameters)
            output = link.match(task, end) if arguments else None
            if output and (result := result_at(task, output.end(), "python")):
                yield equals(f"{receiver}{stub.name}({', '.join(arguments)})", result.source, task, "python")


def _parameters(stub: Stub) -> list[str]:
    """Empty where a literal would stand for an object, such as a linked list, or for a change in place."""
    match snippet(f"{stub.signature}\n    pass"):
        case ast.Module([ast.FunctionDef(args=taken, returns=returns)]):
            arguments = [*taken.posonlyargs, *taken.args]
            takes = " ".join(ast.unparse(each.annotation) for each in arguments if each.annotation)
            gives = ast.unparse(returns) if returns else ""
            if words(f"{takes} {gives}") <= _PLAIN_TYPES and gives != "None":
                return [argument.arg for argument in arguments if argument.arg != "self"]
    return []


def _arguments(task: str, position: int, parameters: list[str]) -> tuple[list[str], int]:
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
