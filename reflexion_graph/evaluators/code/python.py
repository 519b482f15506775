"""Looking into Python that a model or a user wrote, and that may be anything."""

import ast
import builtins

from reflexion_graph.core.parsing import module_tree

BUILTINS = frozenset(dir(builtins))
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)

LONGEST = 2_000
"""The most characters in an example or a written test."""
_DEEPEST = 50


def parsed(source: str | bytes) -> ast.Module | None:
    """The tree of some Python, or `None` if it is not Python."""
    try:
        return module_tree(source)
    except PARSE_ERRORS:
        return None


def snippet(source: str) -> ast.Module | None:
    """The tree of some Python that is short and shallow enough for `ast`'s recursive helpers."""
    tree = parsed(source) if len(source) <= LONGEST else None
    level: list[ast.AST] = [tree] if tree else []
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return None if level else tree


def free_names(tree: ast.AST) -> set[str]:
    """The names that some code reads, and that neither it nor Python binds."""
    read = set()
    bound = set(BUILTINS)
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
