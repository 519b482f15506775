"""Adding to a program the imports and helpers that it uses and does not declare."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from reflexion_graph.core.parsing import symbol_table
from reflexion_graph.evaluators.code.python import PARSE_ERRORS
from reflexion_graph.evaluators.code.syntax import Piece, declared_in, pieces, trimmed, words

SCAFFOLDING = re.compile(r"main|tests?(?:_\w*)?|Test(?:[A-Z]\w*)?|\w+Tests?")
"""The names of definitions that run or test a solution and are no part of it."""

_OPENS_A_FILE = re.compile(r"""(?m)^(?:package |from __future__ |#!\[)|\A\s*["']""")


def borrowing(code: str, library: Sequence[Piece], language: str, surroundings: Sequence[Piece] = ()) -> str:
    """Add to `code` the pieces that it uses and does not declare. Of two with one name, the later is taken.

    `surroundings` is the code around a stub. Its helpers come along even if unused, since tests may use them.
    """
    offered = list(_on_offer([*surroundings, *library], language))
    declared = declared_in(code, language)
    spare = {name: piece for piece in offered for name in piece.names - declared}
    wanted = _read_by(code, language)
    for piece in surroundings:
        wanted.update(name for name in piece.names if piece.is_definition or not name.isidentifier())
    needed = set()
    while wanted:
        if found := spare.pop(wanted.pop(), None):
            needed.add(found)
            wanted |= _read_by(found.text, language)
    borrowed = [piece for piece in dict.fromkeys(offered) if piece in needed]
    return _joined(borrowed, pieces(code, language), language) if borrowed else code


def _joined(borrowed: Sequence[Piece], own: Sequence[Piece], language: str) -> str:
    """One file: what must open it, the imports, the borrowed declarations, and the rest."""

    def opens(piece: Piece) -> bool:
        return piece.kind in ("import", "statement") and bool(_OPENS_A_FILE.search(piece.text))

    opening = list(takewhile(lambda piece: piece.kind == "import" or opens(piece), own))
    imports = opening + [piece for piece in borrowed if piece.kind == "import"]
    imports.sort(key=opens, reverse=True)
    parts = [
        "\n".join(piece.text.strip("\n") for piece in imports),
        *(piece.text for piece in borrowed if piece.kind != "import"),
        "\n".join(piece.text for piece in own[len(opening) :]),
    ]
    return ("\n\n\n" if language == "python" else "\n\n").join(filter(None, map(trimmed, parts)))


def _read_by(code: str, language: str) -> set[str]:
    """The global names that some Python uses. In other code, all its words."""
    if language == "python":
        with suppress(*PARSE_ERRORS):
            scopes = [symbol_table(code)]
            for scope in scopes:
                scopes += scope.get_children()
            return {each.get_name() for scope in scopes for each in scope.get_symbols() if each.is_global()}
    return words(code)


def _on_offer(library: Sequence[Piece], language: str) -> Iterator[Piece]:
    """All but scaffolding. Go refuses an unused import, so its groups of imports are taken apart."""
    for piece in library:
        if language == "go" and piece.kind == "import" and '"' in piece.text:
            for path in re.findall(r'"[\w./-]+"', piece.text):
                yield from pieces(f"import {path}", language)
        elif not (piece.is_definition and SCAFFOLDING.fullmatch(min(piece.names))):
            yield piece
