"""Reading the user's tests into a list of tests that each run alone."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Sequence

from reflexion_graph.core.text import shorten
from reflexion_graph.evaluators.code.stub import FILENAME, stub_in
from reflexion_graph.evaluators.code.syntax import (
    SYNTAXES,
    logical_lines,
    masked,
    nesting,
    pieces,
    syntax_like,
)
from reflexion_graph.tools.sandbox import LANGUAGES

_CHECKING_CALL = re.compile(r"(?i)assert|check|test|verify|validate|expect|raises|main|fail")
_FAILING = re.compile(r"(?i)assert|expect|throw|panic|fatal|exit|abort|unwrap|\b(?:return|Err)\b")


def given_tests(tests: Sequence[str] | str, task: str, language: str) -> list[str]:
    """The user's tests. One that could never pass, or never fail, is their mistake, and raises."""
    sources = [tests] if isinstance(tests, str) else tests
    if not isinstance(sources, Sequence) or not all(isinstance(source, str) for source in sources):
        raise TypeError("`tests` must be a string or a list of strings, each of them source code.")
    cleaned = (
        textwrap.dedent(re.sub(r"\r\n?", "\n", each.removeprefix("\ufeff"))).strip() for each in sources
    )
    found: list[str] = []
    for source in filter(None, cleaned):
        found += _python_tests(source, task) if language == "python" else _statements(source, language)
    return list(dict.fromkeys(found))


def _python_tests(source: str, task: str) -> list[str]:
    try:
        tree = ast.parse(source, FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = f"{error.msg}, line {error.lineno}" if isinstance(error, SyntaxError) else str(error)
        raise ValueError(f"A given test is not Python ({reason}): {glimpse(source)}") from None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    uncalled = {
        node.name: node
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (node.name in used or node.name.startswith("test"))
    }
    if "check" in uncalled:  # HumanEval's form.
        stub = stub_in(task, "python")
        if stub is None:
            raise ValueError("The given tests define `check` and never call it. End them with `check(name)`.")
        return [f"{source}\n\ncheck({stub.name})"]
    reached = [node for top in tree.body if top not in uncalled.values() for node in ast.walk(top)]
    if not any(map(_can_fail, reached)) or any(map(_asserts_a_tuple, reached)):
        raise _checks_nothing(source, "python")
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    checks = [node for node in tree.body if isinstance(node, ast.Assert)]
    # Anything else may be state that one assertion leaves for the next, so then they run together.
    if len(checks) < 2 or len(imports) + len(checks) < len(tree.body):
        return [source]
    lines = source.encode().split(b"\n")
    preamble = [_source_of(node, lines) for node in imports]
    return ["\n".join([*preamble, _source_of(check, lines)]) for check in checks]


def _source_of(node: ast.stmt, lines: Sequence[bytes]) -> str:
    """As `ast.get_source_segment`, which splits the whole source again for each node."""
    own = list(lines[node.lineno - 1 : node.end_lineno])
    own[-1] = own[-1][: node.end_col_offset]
    return b"\n".join(own)[node.col_offset :].decode()


def _can_fail(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Assert() | ast.Raise() | ast.Expr(value=ast.Compare()):
            return True
        case ast.Call(func=ast.Attribute(attr=name)):
            return bool(_CHECKING_CALL.search(name))
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.alias(name=name):
            return bool(_CHECKING_CALL.match(name))
    return False


def _asserts_a_tuple(node: ast.AST) -> bool:
    """`assert (f(1) == 2, "why")` always holds."""
    return isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple)


def _statements(source: str, language: str) -> list[str]:
    syntax = syntax_like(language)
    if language in SYNTAXES:
        if nesting(masked(source, syntax)):
            raise ValueError(f"A given test has a bracket that is not paired: {glimpse(source)}")
        if not _FAILING.search(masked(_without_uncalled(source, language), syntax)):
            raise _checks_nothing(source, language)
    lines = [(line, mask) for line, mask in logical_lines(source, syntax) if mask.strip()]
    return [line for line, _ in lines] if all(mask.startswith("assert") for _, mask in lines) else [source]


def _without_uncalled(source: str, language: str) -> str:
    mentions = Counter(re.findall(r"\w+", masked(source, SYNTAXES[language])))
    return "\n".join(
        piece.text
        for piece in pieces(source, SYNTAXES[language])
        if piece.kind in ("statement", "value")
        or "#[test]" in piece.text
        or (piece.kind != "import" and any(name == "main" or mentions[name] > 1 for name in piece.names))
    )


def _checks_nothing(source: str, language: str) -> ValueError:
    return ValueError(
        f"A given test checks nothing when it is run: {glimpse(source)}. "
        f"Give source code with assertions, such as `{LANGUAGES[language].example}`."
    )


def glimpse(source: str) -> str:
    return repr(shorten(source, 200))
