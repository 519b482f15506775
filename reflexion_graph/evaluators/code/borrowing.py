"""What a program needs: adding the imports and helpers that it uses, and leaving out its demo."""

import re
import symtable
from collections.abc import Container, Iterator, Sequence

from reflexion_graph.evaluators.code.stub import FILENAME
from reflexion_graph.evaluators.code.syntax import SYNTAXES, Piece, masked, nesting, pieces, trimmed

SCAFFOLDING = re.compile(r"main|tests?(?:_\w*)?|Test(?:[A-Z]\w*)?|\w+Tests?")
"""The names of declarations that run or test a solution and are no part of it."""

_HEADER = re.compile(r"""(?m)^(?:package |from __future__ |#!\[)|\A\s*["']""")
_ASSIGNS = re.compile(r"(?m)(?:^|: )[ \t]*+([\w, ]+?)(?:[.\[][^=\n(]*)? ?[-+*|]?=(?!=)")
_IMPORTS = re.compile(r"\bimport (.+)")
_CALLS_A_METHOD = re.compile(r"(?m)(?:^|: )[ \t]*+(\w++)(?:\[.*\])?\.\w+\(")
_LOCALS = re.compile(r"function[ *]*+\w*+ ?\(([^()]*+)\)|\(([^()]*+)\) ?=>|[ \t(](?:const|let|var) (\w+)")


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


def without_demo(code: str, tests: Sequence[str], language: str) -> str:
    """`code` without the top-level statements that set nothing that its definitions or `tests` read."""
    if nesting(masked(code, SYNTAXES[language])) > 0:
        return code  # A reply that was cut off is broken, even if its function is whole.
    found = pieces(code, SYNTAXES[language])
    kept = {each for each in found if each.kind not in ("statement", "value") or _HEADER.search(each.text)}
    users = [piece.text for piece in kept if not all(map(SCAFFOLDING.fullmatch, piece.names))]
    kept |= _needed([*users, *tests], [piece for piece in found if piece not in kept], language)
    # Blank lines keep the line numbers of a traceback true.
    return "\n".join(piece.text if piece in kept else "\n" * piece.text.count("\n") for piece in found)


def borrowing(code: str, library: Sequence[Piece], language: str, *, always: Sequence[Piece] = ()) -> str:
    """Add from `library` what `code` uses and does not declare, and the pieces that are also in `always`."""
    if not library:
        return code
    syntax = SYNTAXES[language]
    own = pieces(code, syntax)
    declared = {name for piece in own for name in piece.names}
    library = list(dict.fromkeys(library))
    lines = set(masked(code, syntax).split("\n")) | set(code.split("\n"))
    spare = [
        piece
        for piece in _one_import_a_piece(library, language)
        if not (piece.names <= declared if piece.names else piece.text.strip().split("\n")[-1] in lines)
        and not any(map(SCAFFOLDING.fullmatch, definitions([piece])))
        and not (_HEADER.search(piece.text) and "package " in piece.text and re.search("(?m)^package ", code))
    ]
    forced = set(spare) & set(always)
    needed = _needed([code, *(piece.text for piece in forced)], spare, language, known=declared)
    borrowed = [piece for piece in spare if piece in forced or piece in needed]
    if not borrowed:
        return code
    opening = next((at for at, piece in enumerate(own) if _rank(piece) == 2), len(own))
    first = sorted([*own[:opening], *borrowed], key=_rank)
    imports = "\n".join(piece.text.strip("\n") for piece in first if _rank(piece) < 2)
    declarations = [piece.text for piece in first if _rank(piece) == 2]
    parts = [imports, *declarations, "\n".join(piece.text for piece in own[opening:])]
    return ("\n\n\n" if language == "python" else "\n\n").join(filter(None, map(trimmed, parts)))


def _needed(
    users: Sequence[str], spare: Sequence[Piece], language: str, known: Container[str] = ()
) -> set[Piece]:
    """The pieces that set a name which `users` read, directly or through another such piece."""
    variables = {name for piece in spare if piece.kind == "value" for name in piece.names}
    setting: dict[str, list[Piece]] = {}
    for piece in spare:
        statement = masked(piece.text, SYNTAXES[language]) if piece.kind == "statement" else ""
        for name in piece.names | _set_by(statement, variables):
            setting.setdefault(name, []).append(piece)
    needed: set[Piece] = set()
    unread = list(users)
    while unread:
        for name in _read_by(unread.pop(), language):
            used = [] if name in known else setting.pop(name, [])
            needed.update(used)
            unread += [piece.text for piece in used]
    return needed


def _set_by(statement: str, variables: set[str]) -> set[str]:
    """The names that a statement sets, such as a table that a loop fills, or an import under `try`."""
    targets = " ".join([*_ASSIGNS.findall(statement), *_IMPORTS.findall(statement)])
    return set(re.findall(r"\w+", targets)) | (variables & set(_CALLS_A_METHOD.findall(statement)))


def _read_by(code: str, language: str) -> set[str]:
    """The global names that some code reads and does not set. Where it cannot be parsed, all its words."""
    words = set(re.findall(r"\w+", code))
    if language != "python":
        local = " ".join(map("".join, _LOCALS.findall(code))) if language == "javascript" else ""
        return words - set(re.findall(r"\w+", local))
    try:
        scopes = [symtable.symtable(code, FILENAME, "exec")]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return words
    own = {symbol.get_name() for symbol in scopes[0].get_symbols() if symbol.is_assigned()}
    for scope in scopes:
        scopes += scope.get_children()
    return {each.get_name() for scope in scopes for each in scope.get_symbols() if each.is_global()} - own


def _one_import_a_piece(library: Sequence[Piece], language: str) -> Iterator[Piece]:
    """Go refuses an import that is not used, so a group of them cannot be borrowed whole."""
    for piece in library:
        if language == "go" and piece.kind == "import" and piece.names:
            for path in re.findall(r'"[\w./-]+"', piece.text):
                yield from pieces(f"import {path}", SYNTAXES[language])
        else:
            yield piece


def _rank(piece: Piece) -> int:
    """Where a piece must stand: a file's header, then its imports, then the rest."""
    if piece.kind in ("import", "statement") and _HEADER.search(piece.text):
        return 0
    return 1 if piece.kind == "import" else 2
