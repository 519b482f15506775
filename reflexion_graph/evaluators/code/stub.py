"""The code that a task gives, and the function in it that is left to write."""

import ast
import builtins
import re
import typing
import warnings
from dataclasses import dataclass

from reflexion_graph.evaluators.code.fences import Block, fenced_blocks
from reflexion_graph.evaluators.code.syntax import (
    SYNTAXES,
    Piece,
    functions_in,
    logical_lines,
    masked,
    pieces,
    without_prose,
)

FILENAME = "<reflexion>"

# Silence warnings about a model's code, such as a bad escape. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", module=FILENAME)

_PYTHON_PLACEHOLDER = re.compile(r"(?:pass|\.\.\.|raise NotImplementedError.*)?")
_BRACED_PLACEHOLDER = re.compile(r"\s*(?:(?:todo!|unimplemented!|panic|throw )[^;{}]*;?)?[\s};]*")
# As in "Write sum(items)", "implement your own `min` and `max`" and "a function named abs".
_REQUEST = re.compile(
    r"(?i)\b(?:(?:write|(?:re-?)?implement|define|create|complete)"
    r"(?: (?:an?|the|your|own|new|two|python|functions?))*+:? "
    r"(?:`?\w++(?:\([^()\n]*+\)`?|`)(?:, and |, | and )?)++|function (?:named|called) `?\w++)"
)


@dataclass(frozen=True)
class Stub:
    """A function that has a signature and no body."""

    name: str
    head: str
    """The function up to where its body goes."""
    enclosing: str = ""
    """What comes before it in its class, if it is a method."""


def parsed(source: str) -> ast.Module | None:
    """The tree of some Python, or `None` if it is not Python."""
    try:
        return ast.parse(source, FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def code_blocks(text: str, language: str) -> list[Block]:
    """The stretches of `text` that may be code in `language`."""
    if language == "python" and parsed(text):
        return [Block("", text)]
    syntax = SYNTAXES[language]
    fenced = [
        block if block.is_closed else block._replace(text=without_prose(block.text, syntax))
        for block in fenced_blocks(text)
    ]
    bare = Block("", without_prose(fenced[0].lead if fenced else text, syntax))
    blocks = [block for block in fenced if block.text.strip()]
    blocks = [block for block in blocks if block.tag in (*syntax.tags, "")] or blocks
    # Code may come before the first fence, as when the prompt itself opened the block.
    defines = any(piece.kind in ("function", "type") for piece in pieces(bare.text, syntax))
    return [bare, *blocks] if defines or not blocks else blocks


def stub_in(task: str, language: str) -> Stub | None:
    """The function that a task leaves unfinished. A language that a user added shows none."""
    return given_code(task, language)[1] if language in SYNTAXES else None


def given_code(task: str, language: str) -> tuple[list[Piece], Stub | None]:
    """The imports and finished declarations in a task, and its last stub."""
    syntax = SYNTAXES[language]
    finished = []
    stub = None
    blocks = code_blocks(task.replace("\r\n", "\n"), language)
    for piece in pieces("\n".join(block.text for block in blocks), syntax):
        if piece.kind == "statement":
            continue
        if found := _python_stub(piece) if language == "python" else _braced_stub(piece, language):
            stub = found
        elif language != "python" or parsed(piece.text):
            finished.append(piece)
    if stub and language == "python":
        finished += _implied_imports(stub, finished)
    return finished, stub


def _implied_imports(stub: Stub, given: list[Piece]) -> list[Piece]:
    """Puzzle sites write `List[int]` in a signature and import it out of sight."""
    used = set(re.findall(r"\w+", masked(stub.head, SYNTAXES["python"]))) & set(typing.__all__)
    missing = {name for name in used if name.istitle()}.difference(*(piece.names for piece in given))
    return [Piece(f"from typing import {name}", "import", frozenset({name})) for name in sorted(missing)]


def _python_stub(piece: Piece) -> Stub | None:
    lines = list(logical_lines(piece.text, SYNTAXES["python"]))
    while lines and _PYTHON_PLACEHOLDER.fullmatch(lines[-1][1].strip()):
        lines.pop()
    start = len(lines) - 1
    while start > 0 and re.fullmatch(r'\s*+(?:r?"+|(?:import|from) .*)?\s*', lines[start][1]):
        start -= 1
    found = lines and re.fullmatch(r"(\s*)(?:async )?def (\w+).*:\s*", lines[start][1], re.DOTALL)
    if not found:
        return None
    start = start if found[1] else 0
    text = [line for line, _ in lines]
    return Stub(found[2], "\n".join(text[start:]).strip("\n"), "\n".join(text[:start]).strip("\n"))


def _braced_stub(piece: Piece, language: str) -> Stub | None:
    syntax = SYNTAXES[language]
    mask = masked(piece.text, syntax)
    body = mask.rfind("{") + 1
    if not body or not _BRACED_PLACEHOLDER.fullmatch(mask, body):
        return None
    starts = functions_in(piece.text[:body], syntax)
    if not starts:
        return None
    name = max(starts, key=starts.__getitem__)
    start = starts[name] if piece.kind == "type" else 0
    return Stub(name, piece.text[start:body].strip("\n"), piece.text[:start].strip("\n"))


def asked_for(task: str, language: str) -> set[str]:
    """The functions that a task plainly asks for, even where the language has its own of that name."""
    stub = stub_in(task, language)
    names = {stub.name} if stub else set()
    for request in _REQUEST.findall(task):
        names.update(re.findall(r"\w+(?=[(`]|$)", request))
    return names


def prose_signatures(task: str) -> dict[str, str]:
    """The parameters of each function that a task names in a sentence, as in "Write `pad(text, width)`"."""
    signatures: dict[str, str] = {}
    only_mentioned = set(dir(builtins)) - asked_for(task, "python")
    for found in re.finditer(r"(?<![\w.])([a-z_]\w*+)\(([^()\n]{1,200})\)(?! ?=[^=>])", task):
        if found[1] not in only_mentioned and parsed(f"def {found[0]}: pass"):
            signatures.setdefault(found[1], found[2])
    return signatures
