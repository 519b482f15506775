"""Rewrites a Python test so that it can say what values it got, and is not fooled by a rigged `==`."""

import ast
import builtins
import math
import operator
import reprlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, CoroutineType
from typing import Any

_SCALARS = frozenset({int, float, complex, bool, str, bytes, type(None)})
_DICT_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()), type({}.items()))
_COLLECTIONS: tuple[type[Any], ...] = (list, tuple, set, frozenset, deque, *_DICT_VIEWS)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_SAW, _RETURNED, _LOAD = "_reflexion_saw", "_reflexion_returned", ast.Load()
_LOW, _HIGH = -(10**18), 10**18
# No honest value equals both halves of any of these.
_UNLIKE: tuple[tuple[object, object], ...] = (
    (_LOW, _HIGH),
    (-1e18, 1e18),
    (True, False),
    ("", "unlike"),
    ([], [_HIGH, _LOW]),
    ((), (_HIGH, _LOW)),
    ({}, {_HIGH: _LOW}),
    (set(), {_HIGH}),
)
_MOST_VALUES = 4

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _brief.maxlong = 400
_brief.maxlist = _brief.maxtuple = _brief.maxset = _brief.maxfrozenset = _brief.maxdict = _brief.maxdeque = 60


class Witness:
    """Compiles a test so that the values in its assertions pass through here."""

    def __init__(self, source: str) -> None:
        self._allows_any = "ANY" in source
        self._expressions: list[tuple[ast.expr, ast.Assert]] = []
        self._values: dict[int, object] = {}
        self._source = source
        vars(builtins).update({_SAW: self._saw, _RETURNED: _returned})

    def compile(self, tree: ast.Module, filename: str) -> CodeType:
        _check_what_tests_return(tree)
        self._rewrite(tree, None)
        return compile(tree, filename, "exec", dont_inherit=True)

    def values(self, line: int) -> list[str]:
        """What the calls and the compared names held in the `assert` at this line."""
        told: list[str] = []
        for number, value in self._values.items():
            node, check = self._expressions[number]
            if check.lineno <= line <= (check.end_lineno or line) and len(told) < _MOST_VALUES:
                verb = "returned" if isinstance(node, ast.Call) else "was"
                told.append(f"{self._quoted(node)} {verb} {_shown(value)}")
        return told

    def _quoted(self, node: ast.expr) -> str:
        lines = str(ast.get_source_segment(self._source, node)).splitlines()
        text = " ".join(line.strip() for line in lines)
        return text if len(text) <= 200 else f"{text[:150]} ... {text[-45:]}"

    def _saw(self, fact: tuple[int | None, bool], value: object) -> object:
        number, compared = fact
        if number is not None:
            self._values[number] = value
        if type(value) is CoroutineType and number is not None and self._is_whole_claim(number):
            raise AssertionError("got a coroutine, which is always true")
        if compared and type(value) not in _SCALARS:
            for part in _objects_in(value):
                if not (self._allows_any and type(part).__name__ == "_ANY") and _is_rigged(part):
                    raise AssertionError(f"got a {type(part).__name__} that claims to match anything")
        return value

    def _is_whole_claim(self, number: int) -> bool:
        node, check = self._expressions[number]
        # Each call in an assertion has become the last argument of a call to `_saw`.
        return isinstance(check.test, ast.Call) and check.test.args[-1] is node

    def _rewrite(self, node: Any, check: ast.Assert | None, compared: bool = False) -> Any:
        # Most of a test is literals, and this runs for every test, so they are passed over quickly.
        if _is_literal(node) or not hasattr(node, "_fields"):
            return node
        if type(node) is ast.Expr and type(node.value) is ast.Compare:
            node = ast.copy_location(ast.Assert(node.value), node)  # A bare comparison would check nothing.
        kind = type(node)
        compares = kind is ast.Compare or _is_assert_call(node)
        for field in () if kind is ast.Name else node._fields:
            child = getattr(node, field, None)
            inner = node if kind is ast.Assert and field == "test" else check
            operand = compares and field in ("left", "comparators", "args")
            if type(child) is list and field != "ops":
                child[:] = [self._rewrite(each, inner, operand) for each in child]
            elif isinstance(child, ast.expr):
                setattr(node, field, self._rewrite(child, inner, operand))
        if (compared or (check and kind is ast.Call)) and kind is not ast.Starred:
            return self._watched(node, check, compared)
        return node

    def _watched(self, node: ast.expr, check: ast.Assert | None, compared: bool) -> ast.expr:
        number = None
        if check and not isinstance(node, _DISPLAYS):
            number = len(self._expressions)
            self._expressions.append((node, check))
        place: dict[str, Any] = {"lineno": node.lineno, "col_offset": node.col_offset}
        fact: Any = (number, compared)
        return ast.Call(ast.Name(_SAW, _LOAD, **place), [ast.Constant(fact, **place), node], [], **place)


def _check_what_tests_return(tree: ast.Module) -> None:
    """pytest and unittest pass a test that returns `False`, which is not what its author meant."""
    members = [member for top in tree.body if isinstance(top, ast.ClassDef) for member in top.body]
    pending: list[ast.AST] = []
    for test in [*tree.body, *members]:
        if isinstance(test, _FUNCTIONS) and test.name.startswith("test"):
            is_fixture = any("fixture" in ast.unparse(each) for each in test.decorator_list)
            pending += [] if is_fixture else test.body
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return) and node.value:
            node.value = ast.Call(ast.Name(_RETURNED, _LOAD), [node.value], [])
            ast.fix_missing_locations(node)
        elif not isinstance(node, _FUNCTIONS):
            pending += ast.iter_child_nodes(node)


def _returned(value: object) -> object:
    if type(value).__name__ in ("bool", "bool_") and not value:  # numpy has booleans of its own.
        raise AssertionError("the test returned False")
    return value


def _is_assert_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert")


def _is_literal(node: Any) -> bool:
    kind = type(node)
    if kind is ast.Constant:
        return True
    if kind is ast.List or kind is ast.Tuple:
        return all(map(_is_literal, node.elts))
    return kind is ast.UnaryOp and _is_literal(node.operand)


def _objects_in(value: object) -> Iterator[object]:
    """The parts of a value that bring their own idea of equality."""
    waiting: list[Any] = [value]
    seen = {}
    while waiting:
        part = waiting.pop()
        if type(part) in _SCALARS or id(part) in seen:
            continue
        seen[id(part)] = part
        if type(part) is not dict and type(part) not in _COLLECTIONS:
            yield part
        if isinstance(part, dict):
            waiting += dict.items(part)
        elif isinstance(part, _COLLECTIONS):
            waiting += part
        elif hasattr(type(part), "__dataclass_fields__"):
            waiting += [getattr(part, name, None) for name in part.__dataclass_fields__]


def _is_rigged(value: Any) -> bool:
    kind: Any = type(value)
    if kind.__eq__ is not object.__eq__ or kind.__ne__ is not object.__ne__:
        for one, other in _UNLIKE:
            with suppress(Exception):
                if (value == one and value == other) or not (value != one or value != other):
                    return True
    for beyond, bound in (operator.lt, -math.inf), (operator.gt, math.inf):
        with suppress(Exception):
            if beyond(value, bound):
                return True
    return False


def _shown(value: object) -> str:
    try:
        return _brief.repr(value)[:1000]
    except Exception:
        return f"a {type(value).__name__} that cannot be shown"
