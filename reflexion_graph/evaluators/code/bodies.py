"""Fitting a body that came alone to the signature that the task gave."""

import ast
import re
import textwrap
from collections.abc import Sequence

from reflexion_graph.evaluators.code.python import parsed
from reflexion_graph.evaluators.code.stub import Stub
from reflexion_graph.evaluators.code.syntax import functions_in, logical_lines, masked, nesting, pieces


def completed(blocks: Sequence[str], stub: Stub | None, language: str) -> list[str]:
    """Each block as top-level code. Where none has the task's function, a body gets its signature."""
    whole = [_dedented(block, language) for block in blocks]
    if stub is None or any(stub.name in functions_in(block, language) for block in whole):
        return whole
    return [
        _with_body(stub, block, language) if _is_body(block, source, stub, language) else source
        for block, source in zip(blocks, whole, strict=True)
    ]


def _margin(text: str) -> str:
    return text.removesuffix(text.lstrip(" \t"))


def _dedented(block: str, language: str) -> str:
    """Unlike in `textwrap.dedent`, the lines inside a string need not have the margin."""
    margin = _margin(block)
    if any(line.strip() and not line.startswith(margin) for line, _ in logical_lines(block, language)):
        return block
    return "\n".join(line.removeprefix(margin) for line in block.split("\n"))


def _is_body(block: str, code: str, stub: Stub, language: str) -> bool:
    """Whether a block, dedented as `code`, is the inside of a function, and not a whole one or its use."""
    is_indented = block[0].isspace()
    if language != "python":
        statements = "".join(piece.text for piece in pieces(code, language) if piece.kind == "statement")
        is_usage = re.search(rf"\b{re.escape(stub.name)} ?[(=]", block) and "return" not in statements
        return bool(statements) and (is_indented or not is_usage)
    tree = parsed(code)
    if tree is None:
        returns = bool(re.search(r"\b(?:return|yield)\b", block))
        return is_indented or (returns and not block.startswith(("def ", "class ", ">>>")))
    kinds = {type(statement) for statement in tree.body} - {ast.Import, ast.ImportFrom}
    return _leaves(tree) or (is_indented and kinds != {ast.FunctionDef})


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


def _with_body(stub: Stub, body: str, language: str) -> str:
    head = stub.head or stub.signature
    if language != "python":
        code = f"{head}\n{body}"
        return code + "\n}" * nesting(masked(code, language))
    *_, (line, mask) = logical_lines(head, language)
    margin = _margin(line)
    if mask.rstrip().endswith(":"):  # Otherwise the line is a docstring, which is indented already.
        margin += "    "
    # The last is for servers that strip a reply, and with it the indentation of the first line alone.
    indented = [body, textwrap.indent(textwrap.dedent(body), margin), margin + body.lstrip()]
    programs = [f"{head}\n{each}" for each in indented if each.startswith(margin)]
    return next(filter(parsed, programs), programs[0])
