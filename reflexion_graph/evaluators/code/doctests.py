"""Reading `>>>` sessions, which people write more loosely than `doctest` allows."""

import ast
import re
from collections.abc import Iterator

from reflexion_graph.evaluators.code.assertions import equals, raises
from reflexion_graph.evaluators.code.python import snippet
from reflexion_graph.evaluators.code.values import result_at

# What a step shows runs to a blank line, the next step, or the end of the docstring or block.
_STEP = re.compile(
    r"(?m)^[ \t\"']*+>>> ?(?P<source>.*(?:\n[ \t]*+\.\.\. .*)*)"
    r"(?P<shown>(?:\n(?![ \t\"']*+>>>|[ \t]*+(?:\"{3}|'{3}|```|$)).*)*)"
)
_TRACEBACK = re.compile(r"Traceback .*\n(?:.*\n){0,9}?[ \t]*(?:\w+\.)*([A-Z]\w*)(?::.*)?(?:\n|$)")
_MOST_STEPS = 100


def doctests(task: str) -> Iterator[str]:
    """A test for each step that shows a result, after the earlier steps that it depends on."""
    steps = _STEP.findall(task)[:_MOST_STEPS]
    shows_results = any(shown for _, shown in steps)
    session: list[str] = []
    for typed, shown in steps:
        source = re.sub(r"\n[ \t]*\.\.\. ", "\n", typed).strip()
        tree = snippet(source)
        if not (tree and tree.body) or re.search(r"\+(?:SKIP|ELLIPSIS)", source):
            continue
        check = source if isinstance(tree.body[0], ast.Assert) else None
        if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            silent = shows_results and not session and "#" not in source
            check = _check(tree.body[0].value, shown.strip(), task, none_if_silent=silent)
        if check:
            yield "\n".join([*session, check])
        changes_state = session or not isinstance(tree.body[0], ast.Expr | ast.Assert)
        if changes_state and not _TRACEBACK.match(shown.strip()):
            session.append(source)


def _check(expression: ast.expr, shown: str, task: str, *, none_if_silent: bool) -> str | None:
    code = ast.unparse(expression)
    if traceback := _TRACEBACK.match(shown):
        return raises(code, traceback[1])
    line, _, following = shown.partition("\n")
    match expression:
        case ast.Call(ast.Name("print"), [printed], []):
            return f"assert str({ast.unparse(printed)}) == {line!r}" if line and not following else None
    if result := result_at(shown, 0, "python"):
        # A column of values was printed, and not returned.
        is_column = result.end <= len(line) and result_at(following, 0, "python")
        return None if is_column else equals(f"({code})", result.source, task, "python")
    if isinstance(expression, ast.Compare):
        return f"assert {code}"
    if re.fullmatch(r"[A-Z]\w*\(.*\)", line):
        return f"assert repr({code}) == {line!r}"
    return f"assert {code} is None" if none_if_silent and not shown else None
