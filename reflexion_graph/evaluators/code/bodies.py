"""Fitting a body that came alone to the signature that the task gave."""

import ast
import re
import textwrap
from collections.abc import Iterator

from reflexion_graph.evaluators.code.stub import Stub, parsed
from reflexion_graph.evaluators.code.syntax import SYNTAXES, logical_lines, masked, nesting, pieces


def _margin(text: str) -> str:
    return text.removesuffix(text.lstrip(" \t"))


def dedented(block: str, language: str) -> str:
    margin = _margin(block)
    if not margin:
        return block
    lines = [line for line, _ in logical_lines(block, SYNTAXES[language])]
    if any(line.strip() and not line.startswith(margin) for line in lines):
        return block
    return "\n".join(line.removeprefix(margin) for line in block.split("\n"))


def is_body(block: str, stub: Stub, language: str) -> bool:
    """Whether a block is the inside of a function, and not a whole one or an example of its use."""
    is_indented = block[0].isspace()
    if language != "python":
        found = pieces(dedented(block, language), SYNTAXES[language])
        statements = "".join(piece.text for piece in found if piece.kind == "statement")
        is_usage = re.search(rf"\b{re.escape(stub.name)} ?[(=]", block) and "return" not in statements
        return bool(statements) and (is_indented or not is_usage)
    tree = parsed(dedented(block, language))
    if tree is None:
        returns = bool(re.search(r"\b(?:return|yield)\b", block))
        return is_indented or (returns and not block.startswith(("def ", "class ", ">>>")))
    is_function = any(isinstance(last, ast.FunctionDef) for last in tree.body[-1:])
    return _leaves(tree) or (is_indented and not is_function)


def _leaves(tree: ast.AST) -> bool:
    """Whether code returns or yields, which it can only do inside a function."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))
    return False


def with_body(stub: Stub, body: str, language: str) -> str:
    head = f"{stub.enclosing}\n{stub.head}".lstrip("\n")
    if language != "python":
        code = f"{head}\n{body}"
        return code + "\n}" * nesting(masked(code, SYNTAXES[language]))
    programs = [f"{head}\n{fitted}" for fitted in _indentations(body, stub)]
    return next((program for program in programs if parsed(program)), programs[0])


def _indentations(body: str, stub: Stub) -> Iterator[str]:
    *_, (line, mask) = logical_lines(stub.head, SYNTAXES["python"])
    margin = _margin(line)
    if mask.rstrip().endswith(":"):  # Otherwise the line is a docstring, which is indented already.
        margin += "    "
    if body[0].isspace():
        yield body
    yield textwrap.indent(textwrap.dedent(body), margin)
    # Servers strip a reply, and with it the indentation of the first line alone.
    yield margin + body.lstrip()
