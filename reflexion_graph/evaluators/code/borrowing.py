"""Adding to a program the imports and helpers that it uses and does not declare."""

import re
import symtable
from collections.abc import Iterator, Sequence
from contextlib import suppress

from reflexion_graph.evaluators.code.stub import FILENAME
from reflexion_graph.evaluators.code.syntax import SYNTAXES, Piece, masked, pieces, trimmed

SCAFFOLDING = re.compile(r"main|tests?(?:_\w*)?|Test(?:[A-Z]\w*)?|\w+Tests?")
"""The names of declarations that run or test a solution and are no part of it."""

_HEADER, _IMPORTS, _BODY = range(3)  # The parts of a file, in their order.
_OPENS_A_FILE = re.compile(r"""(?m)^(?:package |from __future__ |#!\[)|\A\s*["']""")


def definitions(found: Sequence[Piece]) -> set[str]:
    """The names of the functions and types among some pieces."""
    return {name for piece in found if piece.kind in ("function", "type") for name in piece.names}


def methods(found: Sequence[Piece], language: str) -> Iterator[tuple[str, str]]:
    """The methods of the types among some pieces, each as (type, method)."""
    syntax = SYNTAXES[language]
    for piece in found:
        body = masked(piece.text, syntax) if piece.kind == "type" else ""
        margin = min(re.findall(r"\n([ \t]+)\w", body), key=len, default="")
        members = re.finditer(rf"\n{margin}(?=\w)(?:{syntax.defines})", body)
        yield from ((min(piece.names), each["function"]) for each in members if each["function"])


def borrowing(code: str, library: Sequence[Piece], language: str, *, always: Sequence[Piece] = ()) -> str:
    """Add from `library` what `code` uses and does not declare, and the pieces that are also in `always`."""
    if not library:
        return code
    syntax = SYNTAXES[language]
    own = pieces(code, syntax)
    declared = {name for piece in own for name in piece.names}
    lines = {*code.split("\n"), *masked(code, syntax).split("\n")}

    def is_lacking(piece: Piece) -> bool:
        if piece.names:
            return not (piece.names <= declared or any(map(SCAFFOLDING.fullmatch, definitions([piece]))))
        line = piece.text.strip().rpartition("\n")[2]
        if line.startswith("package "):
            return not any(each.startswith("package ") for each in lines)
        return line not in lines

    spare = list(filter(is_lacking, dict.fromkeys(_one_import_a_piece(library, language))))
    forced = [piece for piece in spare if piece in always]
    needed = _needed([code, *(piece.text for piece in forced)], spare, declared, language)
    borrowed = [piece for piece in spare if piece in forced or piece in needed]
    if not borrowed:
        return code
    opening = next((at for at, piece in enumerate(own) if _place(piece) == _BODY), len(own))
    first = sorted([*own[:opening], *borrowed], key=_place)
    imports = "\n".join(piece.text.strip("\n") for piece in first if _place(piece) != _BODY)
    declarations = [piece.text for piece in first if _place(piece) == _BODY]
    parts = [imports, *declarations, "\n".join(piece.text for piece in own[opening:])]
    return ("\n\n\n" if language == "python" else "\n\n").join(filter(None, map(trimmed, parts)))


def _needed(users: Sequence[str], spare: Sequence[Piece], declared: set[str], language: str) -> set[Piece]:
    """The pieces that declare a name which `users` read, directly or through another such piece."""
    unused = {name: piece for piece in spare for name in piece.names - declared}
    needed: set[Piece] = set()
    unread = list(users)
    while unread:
        for name in _read_by(unread.pop(), language) & unused.keys():
            piece = unused.pop(name)
            needed.add(piece)
            unread.append(piece.text)
    return needed


def _read_by(code: str, language: str) -> set[str]:
    """The global names that some Python uses. In other code, all its words."""
    if language == "python":
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            scopes = [symtable.symtable(code, FILENAME, "exec")]
            for scope in scopes:
                scopes += scope.get_children()
            return {each.get_name() for scope in scopes for each in scope.get_symbols() if each.is_global()}
    return set(re.findall(r"\w+", code))


def _one_import_a_piece(library: Sequence[Piece], language: str) -> Iterator[Piece]:
    """Go refuses an import that is not used, so a group of them cannot be borrowed whole."""
    for piece in library:
        if language == "go" and piece.kind == "import" and piece.names:
            for path in re.findall(r'"[\w./-]+"', piece.text):
                yield from pieces(f"import {path}", SYNTAXES[language])
        else:
            yield piece


def _place(piece: Piece) -> int:
    if piece.kind in ("import", "statement") and _OPENS_A_FILE.search(piece.text):
        return _HEADER
    return _IMPORTS if piece.kind == "import" else _BODY
