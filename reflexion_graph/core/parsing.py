"""Parsing Python that a model or a user wrote, from any thread."""

import ast
import threading
import warnings
from typing import Any

FILENAME = "<reflexion>"
# Early releases of Python 3.11 share the parser's depth between threads, and then raise `SystemError`.
_lock = threading.RLock()

# Silence warnings about a model's code, such as a bad escape. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", module=FILENAME)


def module_tree(source: str | bytes) -> ast.Module:
    with _lock:
        return ast.parse(source, FILENAME)


def expression_tree(source: str) -> ast.expr:
    with _lock:
        return ast.parse(source.lstrip(" \t"), FILENAME, "eval").body


def literal_value(source: str) -> Any:
    return ast.literal_eval(expression_tree(source))
