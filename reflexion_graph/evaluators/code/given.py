"""Reading the user's tests into a list of tests that each run alone."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from reflexion_graph.core.parsing import module_tree
from reflexion_graph.core.text import shorten
from reflexion_graph.evaluators.code.python import PARSE_ERRORS
from reflexion_graph.evaluators.code.stub import stub_in
from reflexion_graph.evaluators.code.syntax import SYNTAXES, logical_lines, masked, nesting, pieces
from reflexion_graph.tools.sandbox import LANGUAGES

_CHECKING_CALL = re.compile(r"(?i)assert|check|test|verify|validate|expect|raises|main|fail")
_FAILING = re.compile(r"(?i)assert|expect|throw|panic|fatal|exit|abort|unwrap|\b(?:return|Err)\b")


def given_tests(tests: Sequence[str] | str, task: str, language: str) -> list[str]:
    """The user's tests. One that could never pass, or never fail, is their mistake, and raises."""
    sources = [tests] if isinstance(tests, str) else tests
    if not isinstance(sources, Sequence) or not all(isinstance(source, str) for source in sources):
        raise TypeError("`tests` must be a string or a list of strings, each of them source code.")
    found: list[str] = []
    for raw in sources:
        source = textwrap.dedent(re.sub(r"\r\n?", "\n", raw.removeprefix("\ufeff"))).strip()
        if source and language == "python":
            source = _checked_python(source, task)
        elif source and language in SYNTAXES:
            _check_braced(source, language)
        found += _split(source, language)
    return list(dict.fromkeys(filter(None, found)))


def _split(source: str, language: str) -> list[str]:
    """A test for each assertion. Any other statement may leave state for the next, so then all are one."""
    imports = []
    assertions = []
    for statement, mask in _statements(source, language):
        if language == "python" and re.match(r"(?:import|from) ", mask):
            imports.append(statement)
        elif re.match(r"assert\b" if language == "python" else "assert", mask):
            assertions.append(statement)
        elif mask.strip():
            return [source]
    return ["\n".join([*imports, each]) for each in assertions] if len(assertions) > 1 else [source]


def _statements(source: str, language: str) -> Iterator[tuple[str, str]]:
    """Each logical line and its mask. In Python, a `;` ends one too."""
    for line, mask in logical_lines(source, language):
        for found in re.finditer(r"[^ ;][^;]*" if language == "python" else r"(?s).+", mask):
            yield line[found.start() : found.end()], found[0]


def _checked_python(source: str, task: str) -> str:
    """`source`, and a call of its `check` if it has HumanEval's form."""
    try:
        tree = module_tree(source)
    except PARSE_ERRORS as error:
        reason = f"{error.msg}, line {error.lineno}" if isinstance(error, SyntaxError) else str(error)
        raise ValueError(f"A given test is not Python ({reason}): {glimpse(source)}") from None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    uncalled = {
        node.name: node
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and not (node.name in used or node.name.startswith("test"))
    }
    if "check" in uncalled:
        stub = stub_in(task, "python")
        if stub is None:
            raise ValueError("The given tests define `check` and never call it. End them with `check(name)`.")
        return f"{source}\n\ncheck({stub.name})"
    reached = [node for top in tree.body if top not in uncalled.values() for node in ast.walk(top)]
    # `assert (f(1) == 2, "why")` always holds.
    asserts_a_tuple = any(
        isinstance(each, ast.Assert) and isinstance(each.test, ast.Tuple) for each in reached
    )
    if asserts_a_tuple or not any(map(_can_fail, reached)):
        raise _checks_nothing(source, "python")
    return source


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


def _check_braced(source: str, language: str) -> None:
    mask = masked(source, language)
    if nesting(mask):
        raise ValueError(f"A given test has a bracket that is not paired: {glimpse(source)}")
    mentions = Counter(re.findall(r"\w+", mask))
    reached = [
        piece.text
        for piece in pieces(source, language)
        if piece.kind in ("statement", "value")
        or "#[test]" in piece.text
        or (piece.is_definition and any(name == "main" or mentions[name] > 1 for name in piece.names))
    ]
    if not _FAILING.search(masked("\n".join(reached), language)):
        raise _checks_nothing(source, language)


def _checks_nothing(source: str, language: str) -> ValueError:
    return ValueError(
        f"A given test checks nothing when it is run: {glimpse(source)}. "
        f"Give source code with assertions, such as `{LANGUAGES[language].example}`."
    )


def glimpse(source: str) -> str:
    return repr(shorten(source, 200))
