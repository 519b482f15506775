"""Reading `>>>` sessions, which people write more loosely than `doctest` allows."""

import ast
import builtins
import re
from collections.abc import Iterator

from reflexion_graph.evaluators.code.stub import parsed
from reflexion_graph.evaluators.code.syntax import called_in
from reflexion_graph.evaluators.code.values import (
    LONGEST,
    MOST_PLACES,
    places_compared,
    result_at,
    snippet,
)

_PROMPT = re.compile(r"(?m)^[ \t\"']*+>>> ?(?P<source>.*(?:\n[ \t]*+\.\.\. .*)*)(?=(?P<gap>\n?[ \t]*))")
_TRACEBACK = re.compile(r"Traceback .*\n(?:.*\n){0,9}?[ \t]*(?:\w+\.)*([A-Z]\w*)(?::.*)?(?:\n|$)")
_NOTHING = re.compile(r">>>|\n|\"{3}|'{3}|```|\Z")
_DECIMALS = re.compile(r"\[(?:-?(?:0|[1-9]\d*+)(?:\.(?!000)\d++)?(?:, |\]$))++")
_MOST_STEPS = 100


def equals(call: str, expected: str, task: str) -> str:
    """The assertion that a Python expression has a value."""
    if expected == "None":
        return f"assert {call} is None"
    if places := places_compared(expected, task):
        return f"assert round({call}, {places}) == {round(float(expected), places)}"
    if _DECIMALS.fullmatch(expected) and "." in expected:
        rounded = [round(number, MOST_PLACES) for number in ast.literal_eval(expected)]
        return f"assert [round(each, {MOST_PLACES}) for each in {call}] == {rounded}"
    return f"assert {call} == {expected}"


def raises(call: str, error: str) -> str:
    """The test that a Python expression raises the exception of that name."""
    check = f"    assert {error!r} in [kind.__name__ for kind in type(error).__mro__], repr(error)"
    complaint = f"    raise AssertionError(f'it returned {{result!r}} and did not raise {error}')"
    return f"try:\n    result = {call}\nexcept Exception as error:\n{check}\nelse:\n{complaint}"


def free_names(tree: ast.AST) -> set[str]:
    """The names that some code reads, and that neither it nor Python binds."""
    read = set()
    bound = set(dir(builtins))
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                read.add(name)
            case ast.Name(id=name) | ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                bound.add(name)
            case ast.ExceptHandler(name=str(name)):
                bound.add(name)
            case ast.alias():
                bound.add(node.asname or node.name.partition(".")[0])
    return read - bound


def doctests(task: str, functions: set[str]) -> Iterator[str]:
    """A test for each step that shows a result, after the earlier steps that it depends on."""
    steps = list(_PROMPT.finditer(task))[:_MOST_STEPS]
    shows_results = any(not _NOTHING.match(task, step.end("gap")) for step in steps)
    session: list[str] = []
    for step in steps:
        source = re.sub(r"\n[ \t]*\.\.\. ", "\n", step["source"]).strip()
        tree = None if re.search(r"\+(?:SKIP|ELLIPSIS)", source) else snippet(source)
        if not tree or not tree.body:
            continue
        check = None
        if isinstance(tree.body[0], ast.Assert):
            check = ast.unparse(tree)
        elif len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            silent = shows_results and not session and "#" not in source
            check = _check(tree.body[0].value, task, step.end("gap"), none_if_silent=silent)
        test = "\n".join([*session, check or ""])
        whole = parsed(test) if check else None
        if (
            whole
            and free_names(whole) <= functions
            and (session or free_names(whole) or called_in(test) & functions)
        ):
            yield test
        has_raised = check and check.startswith("try:")
        if not has_raised and (session or not isinstance(tree.body[0], ast.Expr | ast.Assert)):
            session.append(source)


def _check(expression: ast.expr, task: str, shown: int, *, none_if_silent: bool) -> str | None:
    code = ast.unparse(expression)
    if traceback := _TRACEBACK.match(task, shown):
        return raises(code, traceback[1])
    line = task[shown : shown + LONGEST].partition("\n")[0].rstrip()
    following = task[shown + len(line) : shown + LONGEST].partition("\n")[2].lstrip(" \t")
    match expression:
        case ast.Call(func=ast.Name(id="print"), args=[printed], keywords=[]):
            shows = _NOTHING.match(following) and not _NOTHING.match(task, shown)
            return f"assert str({ast.unparse(printed)}) == {line!r}" if shows else None
    if not _NOTHING.match(task, shown) and (result := result_at(task, shown, "python")):
        # A column of values was printed, and not returned.
        column = (
            result.end <= shown + len(line)
            and not _NOTHING.match(following)
            and result_at(following, 0, "python")
        )
        return None if column else equals(f"({code})", result.source, task)
    if isinstance(expression, ast.Compare):
        return f"assert {code}"
    if re.fullmatch(r"[A-Z]\w*\(.*\)", line):
        return f"assert repr({code}) == {line!r}"
    return f"assert {code} is None" if none_if_silent and _NOTHING.match(task, shown) else None
