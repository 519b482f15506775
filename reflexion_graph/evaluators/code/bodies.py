"""Fitting a body, or a method that came alone, to the signature that the task gave."""

import ast
import re
import textwrap
from collections.abc import Iterator

from reflexion_graph.evaluators.code.stub import Stub, parsed
from reflexion_graph.evaluators.code.syntax import SYNTAXES, logical_lines, masked, nesting, pieces


def dedented(block: str, language: str) -> str:
    margin = block[: len(block) - len(block.lstrip(" \t"))]
    if not margin:
        return block
    lines = [line for line, _ in logical_lines(block, SYNTAXES[language])]
    if any(line.strip() and not line.startswith(margin) for line in lines):
        return block
    return "\n".join(line.removeprefix(margin) for line in block.split("\n"))


def declares(block: str, name: str, language: str) -> bool:
    """Whether `block` has its own signature for the function, at any depth."""
    syntax = SYNTAXES[language]
    mask, defines = masked(block, syntax), re.compile(syntax.defines)
    for line in re.finditer(r"(?m)^[ \t]*+(?=\w)", mask):
        found = defines.match(mask, line.end())
        if found and found["function"] == name:
            return True
    return False


def is_body(block: str, stub: Stub, language: str) -> bool:
    if language == "python":
        tree = parsed(dedented(block, language))
        if tree is None:
            return not re.match(r"def |class |>>>", block) and bool(
                re.search(r"\b(return|yield)\b|\A\s", block)
            )
        return any(_leaves(statement) for statement in tree.body) or (
            block[0].isspace() and not isinstance(tree.body[-1:] and tree.body[-1], ast.FunctionDef)
        )
    found = pieces(dedented(block, language), SYNTAXES[language])
    uses_it = re.search(rf"\b{re.escape(stub.name)} ?[(=]", block) and not any(
        piece.kind == "statement" and "return" in piece.text for piece in found
    )
    return any(piece.kind == "statement" for piece in found) and (block[0].isspace() or not uses_it)


def _leaves(statement: ast.AST) -> bool:
    """Whether a statement returns or yields, which it can only do inside a function."""
    pending = [statement]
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
        return _closed(f"{head}\n{body}", language)
    programs = [f"{head}\n{fitted}" for fitted in _indentations(body, stub)]
    return next((program for program in programs if parsed(program)), programs[0])


def _indentations(body: str, stub: Stub) -> Iterator[str]:
    last = list(logical_lines(stub.head, SYNTAXES["python"]))[-1]
    margin = last[0][: len(last[0]) - len(last[0].lstrip())] + "    " * last[1].rstrip().endswith(":")
    if body[0].isspace():
        yield body
    yield textwrap.indent(textwrap.dedent(body), margin)
    # Servers strip a reply, and with it the indentation of the first line alone.
    yield margin + body.lstrip()


def enclosed(block: str, stub: Stub, language: str) -> str:
    """Put a method that came alone back into the task's class."""
    found = pieces(block, SYNTAXES[language])
    if not any(stub.name in piece.names for piece in found) or (language == "python" and "self" not in block):
        return block
    imports = [piece.text for piece in found if piece.kind == "import"]
    members = "\n".join(piece.text for piece in found if piece.kind != "import")
    margin = stub.head[: len(stub.head) - len(stub.head.lstrip())]
    code = "\n".join([*imports, stub.enclosing, textwrap.indent(members, margin)])
    return code if language == "python" else _closed(code, language)


def _closed(code: str, language: str) -> str:
    return code + "\n}" * nesting(masked(code, SYNTAXES[language]))
