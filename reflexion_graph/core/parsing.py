"""Parsing Python that a model or a user wrote, from any thread."""

import ast
import symtable
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_FILENAME = "<reflexion>"
# Early releases of Python 3.11 share the parser's depth between threads, and then raise `SystemError`.
_lock = threading.RLock()


def module_tree(source: str | bytes) -> ast.Module:
    with _parsing():
        return ast.parse(source, _FILENAME)


def expression_tree(source: str) -> ast.expr:
    with _parsing():
        return ast.parse(source.lstrip(" \t"), _FILENAME, "eval").body


def symbol_table(source: str) -> symtable.SymbolTable:
    with _parsing():
        return symtable.symtable(source, _FILENAME, "exec")


def literal_value(source: str) -> Any:
    return ast.literal_eval(expression_tree(source))


@contextmanager
def _parsing() -> Iterator[None]:
    with _lock:
        # A bad escape in a model's code is no concern of the program's, even of one that has since turned
        # warnings into errors. `catch_warnings` is not thread-safe.
        warnings.filterwarnings("ignore", module=_FILENAME)
        yield
