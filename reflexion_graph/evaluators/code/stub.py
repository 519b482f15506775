"""The code that a task gives, and the function in it that is left to write."""

import re
import typing
from dataclasses import dataclass

from reflexion_graph.evaluators.code.fences import code_blocks
from reflexion_graph.evaluators.code.python import BUILTINS, parsed
from reflexion_graph.evaluators.code.syntax import (
    SYNTAXES,
    Piece,
    functions_in,
    logical_lines,
    masked,
    pieces,
)

_PYTHON_PLACEHOLDER = re.compile(r"(?:pass|\.\.\.|raise NotImplementedError.*)?")
_BRACED_PLACEHOLDER = re.compile(r"\s*(?:(?:todo!|unimplemented!|panic|throw )[^;{}]*;?)?[\s};]*")
_DOCSTRING_OR_IMPORT = re.compile(r'\s*+(?:r?"+|(?:import|from) .*)?\s*')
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
    signature: str
    head: str = ""
    """The code up to where the body goes, from the start of any class. Empty for a signature in prose."""


def stub_in(task: str, language: str) -> Stub | None:
    """The function that a task leaves unfinished. A language that a user added shows none."""
    return given_code(task, language)[1] if language in SYNTAXES else None


def given_code(task: str, language: str) -> tuple[list[Piece], Stub | None]:
    """The imports and finished declarations in a task, and its last stub."""
    finished = []
    stub = None
    blocks = code_blocks(task.replace("\r\n", "\n"), language)
    for piece in pieces("\n".join(block.text for block in blocks), language):
        if piece.kind == "statement":
            continue
        if found := _python_stub(piece.text) if language == "python" else _braced_stub(piece.text, language):
            stub = found
        elif language != "python" or parsed(piece.text):
            finished.append(piece)
    if stub and language == "python":
        # Puzzle sites write `List[int]` in a signature and import it out of sight.
        implied = set(re.findall(r"\b[A-Z]\w+", stub.signature)).intersection(typing.__all__)
        for name in sorted(implied.difference(*(piece.names for piece in finished))):
            finished += pieces(f"from typing import {name}", language)
    return finished, stub


def _python_stub(code: str) -> Stub | None:
    lines = list(logical_lines(code, "python"))
    while lines and _PYTHON_PLACEHOLDER.fullmatch(lines[-1][1].strip()):
        lines.pop()
    for line, mask in reversed(lines):
        if found := re.fullmatch(r"(?s)\s*(?:async )?def (\w+).*:\s*", mask):
            return Stub(found[1], line.strip(), "\n".join(line for line, _ in lines).strip("\n"))
        if not _DOCSTRING_OR_IMPORT.fullmatch(mask):
            break
    return None


def _braced_stub(code: str, language: str) -> Stub | None:
    mask = masked(code, language)
    body = mask.rfind("{") + 1
    starts = functions_in(code[:body], language)
    if not (starts and _BRACED_PLACEHOLDER.fullmatch(mask, body)):
        return None
    name = max(starts, key=starts.__getitem__)
    return Stub(name, code[starts[name] : body], code[:body].strip("\n"))


def asked_for(task: str, language: str) -> set[str]:
    """The functions that a task plainly asks for, even where the language has its own of that name."""
    stub = stub_in(task, language)
    names = {stub.name} if stub else set()
    for request in _REQUEST.findall(task):
        names.update(re.findall(r"\w+(?=[(`]|$)", request))
    return names


def prose_stubs(task: str) -> dict[str, Stub]:
    """Each Python function whose signature is in a sentence, as in "Write `pad(text, width)`", by name."""
    stubs: dict[str, Stub] = {}
    only_mentioned = BUILTINS - asked_for(task, "python")
    for found in re.finditer(r"(?<![\w.])([a-z_]\w*+)\([^()\n]{1,200}\)(?! ?=[^=>])", task):
        signature = f"def {found[0]}:"
        if found[1] not in only_mentioned and parsed(f"{signature} pass"):
            stubs.setdefault(found[1], Stub(found[1], signature))
    return stubs
