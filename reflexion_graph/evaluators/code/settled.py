"""Dropping the tests whose outcome a more trusted test already fixes."""

import ast
import re
from collections.abc import Iterator, Sequence

from reflexion_graph.evaluators.code.syntax import closing, logical_lines, syntax_like
from reflexion_graph.evaluators.code.values import LONGEST, snippet

_EQUALITY = re.compile(
    r"\s*assert(?:_eq!|\.(?:deep|strict|deepStrict)?[eE]qual|Equals?)?\("
    r"(?P<expected>[^,()]++, ?)?(?P<callee>[\w:.]++)\("
)


def not_settled_by(trusted: Sequence[str], tests: Sequence[str], language: str) -> list[str]:
    """Drop each test of a call whose result a trusted test states: it can only repeat or contradict that."""
    settled = {call for test in trusted for call in stated_calls(test, language)}
    return [test for test in tests if "\n" in test or settled.isdisjoint(stated_calls(test, language))]


def stated_calls(test: str, language: str) -> Iterator[str]:
    """The calls that a test says are equal to something, each in one spelling."""
    for line, mask in logical_lines(test, syntax_like(language)):
        if language == "python":
            yield from _stated_in_python(line.strip())
        elif found := _EQUALITY.match(mask):
            end = closing(mask, found.end() - 1, within=LONGEST)
            follows = ")" if found["expected"] else (",", "==")
            if end and mask[end:].lstrip().startswith(follows):
                # In Java, a test may call the solution's methods with or without their class.
                yield re.sub(r",\s+", ",", line[found.start("callee") : end]).removeprefix("Solution.")


def _stated_in_python(line: str) -> Iterator[str]:
    match snippet(line):
        case ast.Module([ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [right]))]):
            match right if isinstance(left, ast.Constant) else left:
                case ast.Call(ast.Name("round"), [ast.Call() as call, *_]) | (ast.Call() as call):
                    yield ast.unparse(call)
                case ast.ListComp(ast.Call(ast.Name("round")), [each]):
                    yield ast.unparse(each.iter)
