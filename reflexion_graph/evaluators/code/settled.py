"""Dropping the tests whose outcome a more trusted test already fixes."""

import ast
import re
from collections.abc import Iterator, Sequence

from reflexion_graph.evaluators.code.stub import parsed, stub_in
from reflexion_graph.evaluators.code.syntax import closing, masked, syntax_like
from reflexion_graph.evaluators.code.values import LONGEST


def not_settled_by(trusted: Sequence[str], tests: Sequence[str], task: str, language: str) -> list[str]:
    """Drop each test of a call whose result a trusted test fixes: it can only repeat or contradict that."""
    names = _functions_in(task, language) if trusted and tests and language != "python" else set()
    settled = {subject for test in trusted for subject in _subjects(test, names, language, fixed=True)}
    return [
        test
        for test in tests
        if (language == "python" and "\n" in test and not test.startswith("assert"))
        or settled.isdisjoint(_subjects(test, names, language, fixed=False))
    ]


def _functions_in(task: str, language: str) -> set[str]:
    stub = stub_in(task, language)
    return {stub.name} if stub else set(re.findall(r"(?<![.\w])\w+", task))


def _subjects(test: str, names: set[str], language: str, *, fixed: bool) -> Iterator[str]:
    """The calls whose results a test checks; with `fixed`, only those whose results it states."""
    if language == "python":
        tree = parsed(test)
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.Assert) and (call := _checked(node.test, fixed=fixed)):
                yield repr([_token(part) for part in ast.walk(call)])
        return
    mask = masked(test, syntax_like(language))
    for found in re.finditer(r"(?<![\w:])(?<!new )(?!assert|Some\(|Ok\(|Err\()(\w++)\(", mask):
        end = closing(mask, found.end() - 1, within=LONGEST)
        if end and found[1] in names and not mask.startswith((".", "["), end):
            yield re.sub(r"\s*([,()\[\]])\s*", r"\1", test[found.start() : end])


def _token(node: ast.AST) -> list[object]:
    """A node without its children, since `ast.dump` recurses and a test may be nested without limit."""
    fields = [value for _, value in ast.iter_fields(node) if not isinstance(value, ast.AST)]
    return [type(node).__name__, *(len(value) if isinstance(value, list) else value for value in fields)]


def _checked(claim: ast.expr, *, fixed: bool) -> ast.expr | None:
    match claim:
        case ast.UnaryOp(op=ast.Not(), operand=ast.Call() as call) | (ast.Call() as call):
            return call
        case ast.Compare(left=ast.ListComp(elt=ast.Call(func=ast.Name(id="round")), generators=[each])):
            return each.iter
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            sides = [side for side in (left, right) if isinstance(side, ast.Call)]
            if sides and (not fixed or isinstance(op, ast.Eq | ast.Is)):
                match sides[0]:
                    case ast.Call(func=ast.Name(id="round"), args=[ast.Call() as rounded, *_]):
                        return rounded
                return sides[0]
    return None
