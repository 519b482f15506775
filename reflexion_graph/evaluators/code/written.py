"""Reading the tests that a model wrote, and keeping those that could be evidence about the task."""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import islice

from reflexion_graph.evaluators.code.fences import fenced_blocks, plain_reply
from reflexion_graph.evaluators.code.python import LONGEST, free_names, snippet
from reflexion_graph.evaluators.code.stub import prose_stubs
from reflexion_graph.evaluators.code.syntax import called_in, logical_lines, masked, nesting, words

_MOST_CANDIDATES = 100
_MODULES = {*sys.stdlib_module_names, "pytest"}
_ASSERTION = re.compile(r"\A(?:console\.)?assert[\w.]*")
_GUARD = re.compile(r"[ \t]*(?:if|elif|else|try|except|with)\b.*[:{]")


def written_tests(reply: str, task: str, language: str, form: str) -> list[str]:
    """The assertions in a model's reply that stand alone and test the task. `form` is the prompt's sample."""
    reply = plain_reply(reply)
    # With a signature, only the task's own names count. Without one, any name does but the sample's.
    allowed = words(task) if prose_stubs(task) else words(reply)
    allowed -= {name for name in called_in(form) if not re.search(rf"(?i)\b{name}", task)}
    unwanted = form if called_in(task).isdisjoint(called_in(form)) else None

    def tests_in(code: str) -> list[str]:
        tests = _assertions(code, language, form)
        return [test for test in tests if test != unwanted and _tests_the_task(test, task, language, allowed)]

    blocks = list(filter(None, (tests_in(block.text) for block in fenced_blocks(reply))))
    blocks = blocks or [tests_in(re.sub(r"(?m)^[ \t]*+(?:[-*] |\d+\. )?`?|`$", "", reply))]
    # A closing suite replaces the drafts in the reasoning. Otherwise each block holds a test of its own.
    chosen = blocks[-1:] if len(blocks[-1]) > 1 else blocks
    return list(dict.fromkeys(test for block in chosen for test in block))


def _assertions(code: str, language: str, form: str) -> Iterator[str]:
    starts = rf"assert|console\.assert|{re.escape(re.split(r'[ (]', form)[0])}"
    local = set(re.findall(r"(?m)^[ \t]*+(?:[\w<>\[\]:]++ ){0,2}(\w++) *:?=(?!=)", masked(code, language)))
    for line in islice(re.finditer(rf"(?m)^[ \t]*+(?={starts})", code), _MOST_CANDIDATES):
        test, mask = next(logical_lines(code[line.end() : line.end() + LONGEST], language))
        guarded = _GUARD.fullmatch(code[: line.start()].rstrip().rpartition("\n")[2])
        if not (guarded or nesting(mask)) and local.isdisjoint(re.findall(r"\b\w++(?!=[^=]|\()", mask)):
            yield test[: len(mask.rstrip())]


def _tests_the_task(test: str, task: str, language: str, allowed: set[str]) -> bool:
    """Whether a test calls something that the task asks for and, in Python, needs nothing else."""
    mask = masked(test, language)
    calls = called_in(_ASSERTION.sub("", mask))
    if language != "python":
        return bool(calls & allowed)
    tree = snippet(test)
    if not (tree and tree.body and isinstance(tree.body[0], ast.Assert)):
        return False
    names = free_names(tree) - (_MODULES & set(re.findall(r"(\w++)\.", mask)))
    # A name in lower case that is never called is a variable, of some loop or of the task's prose.
    has_variable = any(name.islower() for name in names - calls)
    return names <= allowed and not has_variable and bool(names or calls & called_in(task))
