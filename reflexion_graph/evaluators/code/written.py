"""Reading the tests that a model wrote, and keeping those that could be evidence about the task."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from itertools import islice

from reflexion_graph.evaluators.code.doctests import free_names
from reflexion_graph.evaluators.code.fences import fenced_blocks
from reflexion_graph.evaluators.code.stub import prose_signatures
from reflexion_graph.evaluators.code.syntax import called_in, logical_lines, masked, nesting, syntax_like
from reflexion_graph.evaluators.code.values import LONGEST, snippet

_MOST_CANDIDATES = 100
_MODULES = {*sys.stdlib_module_names, "pytest"}
_ASSERTION = re.compile(r"\A(?:console\.)?assert[\w.]*")
_GUARD = re.compile(r"[ \t]*(?:if|elif|else|try|except|with)\b.*[:{]")


def written_tests(reply: str, task: str, language: str, form: str) -> list[str]:
    """The assertions in a model's reply that stand alone and test the task. `form` is the prompt's sample."""
    starts = rf"assert|console\.assert|{re.escape(re.split(r'[ (]', form)[0])}"
    reply = re.sub(r"\r\n?", "\n", reply)

    spelled_out = called_in(task)
    unwanted = form if spelled_out.isdisjoint(called_in(form)) else None
    is_asked_for = _name_check(task, form)

    def tests_in(code: str) -> list[str]:
        tests = (test for test in _assertions(code, language, starts) if test != unwanted)
        return [test for test in tests if _uses_the_task(test, language, is_asked_for, spelled_out)]

    blocks = list(filter(None, (tests_in(block.text) for block in fenced_blocks(reply))))
    blocks = blocks or [tests_in(re.sub(r"(?m)^[ \t]*+(?:[-*] |\d+\. )?`?|`$", "", reply))]
    # A closing suite replaces the drafts in the reasoning. Otherwise each block holds a test of its own.
    chosen = blocks[-1:] if len(blocks[-1]) > 1 else blocks
    return list(dict.fromkeys(test for block in chosen for test in block))


def _assertions(code: str, language: str, starts: str) -> Iterator[str]:
    syntax = syntax_like(language)
    local = set(re.findall(r"(?m)^[ \t]*+(?:[\w<>\[\]:]++ ){0,2}(\w++) *:?=(?!=)", masked(code, syntax)))
    for line in islice(re.finditer(rf"(?m)^[ \t]*+(?={starts})", code), _MOST_CANDIDATES):
        test, mask = next(logical_lines(code[line.end() : line.end() + LONGEST], syntax))
        guarded = _GUARD.fullmatch(code[: line.start()].rstrip().rpartition("\n")[2])
        if not (guarded or nesting(mask)) and local.isdisjoint(re.findall(r"\b\w++(?!=[^=]|\()", mask)):
            yield test[: len(mask.rstrip())]


def _name_check(task: str, form: str) -> Callable[[str], bool]:
    """Whether the task asks for this name. With no signature, any name but the prompt's sample counts."""
    words = set(re.findall(r"\w+", task))
    if prose_signatures(task):
        return words.__contains__
    ours = {name for name in called_in(form) if not re.search(rf"(?i)\b{name}", task)}
    return lambda name: name not in ours


def _uses_the_task(
    test: str, language: str, is_asked_for: Callable[[str], bool], spelled_out: set[str]
) -> bool:
    """Whether a test calls something that the task asks for and, in Python, needs nothing else."""
    mask = masked(test, syntax_like(language))
    calls = called_in(_ASSERTION.sub("", mask))
    if language != "python":
        return any(map(is_asked_for, calls))
    tree = snippet(test)
    if not (tree and tree.body and isinstance(tree.body[0], ast.Assert)):
        return False
    names = free_names(tree) - (_MODULES & set(re.findall(r"(\w++)\.", mask)))
    # A name in lower case that is never called is a variable, of some loop or of the task's prose.
    known = all(is_asked_for(name) and (name in calls or not name.islower()) for name in names)
    return known and bool(names or calls & spelled_out)
