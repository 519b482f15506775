"""Taking the program out of a reply: the block that defines what the task names, and what that needs."""

import re
from collections.abc import Sequence

from reflexion_graph.evaluators.code.bodies import dedented, is_body, with_body
from reflexion_graph.evaluators.code.borrowing import SCAFFOLDING, borrowing, definitions, methods
from reflexion_graph.evaluators.code.fences import plain_reply
from reflexion_graph.evaluators.code.stub import Stub, code_blocks, given_code, prose_signatures, stub_in
from reflexion_graph.evaluators.code.syntax import ELISION, SYNTAXES, Piece, functions_in, pieces, trimmed


def programs_in(reply: str, task: str, language: str) -> list[str]:
    """Each program in `reply` that may be meant as the answer, in order. No prose or test has a say in this.

    Code that is broken stays broken, so that the compiler's complaint becomes feedback.
    """
    syntax = SYNTAXES[language]
    given, stub = given_code(task, language)
    blocks = [trimmed(block.text) for block in code_blocks(plain_reply(reply), language)]
    blocks = [block for block in dict.fromkeys(blocks) if block]
    sources = _completed(blocks, stub or _described(task, language), language)
    programs = []
    for answer in _answers(sources, task, language):
        others = [piece for source in sources if source != answer for piece in pieces(source, syntax)]
        code = borrowing(answer, _declarations(others), language)
        if stub and stub.name in code:
            # A stub's helpers come along even when the answer does not use them, since its tests may.
            helpers = [piece for piece in given if piece.kind in ("function", "type") or not piece.names]
            programs.append(borrowing(code, given, language, always=helpers))
        else:
            programs.append(borrowing(code, _declarations(given), language))
    return programs


def _described(task: str, language: str) -> Stub | None:
    if language == "python":
        for name, parameters in prose_signatures(task).items():
            return Stub(name, f"def {name}({parameters}):")
    return None


def _completed(blocks: Sequence[str], stub: Stub | None, language: str) -> list[str]:
    """Give the task's signature to a body that came alone."""
    whole = [dedented(block, language) for block in blocks]
    if stub is None or any(stub.name in functions_in(block, SYNTAXES[language]) for block in whole):
        return whole
    return [
        with_body(stub, block, language) if is_body(block, stub, language) else source
        for block, source in zip(blocks, whole, strict=True)
    ]


def _answers(sources: Sequence[str], task: str, language: str) -> list[str]:
    """The blocks that define what the task names, and those that define any part of these again."""
    if len(sources) < 2:
        return list(sources)
    defined = {source: _defined(source, language) for source in sources if _is_new(source, task, language)}
    every_name = {name for names in defined.values() for name in names}
    wanted = every_name & set(re.findall(r"\w+", task)) or every_name
    parts = {name for names in defined.values() if names & wanted for name in names}
    return [source for source, names in defined.items() if names & parts] or [max(sources, key=len)]


def _is_new(source: str, task: str, language: str) -> bool:
    """Whether a block is more than a quotation of the task, or an outline."""
    return not (source in task or ELISION.search(source) or stub_in(source, language))


def _defined(source: str, language: str) -> set[str]:
    found = pieces(source, SYNTAXES[language])
    names = definitions(found) | {name for _, name in methods(found, language) if not name.startswith("__")}
    return {name for name in names if not SCAFFOLDING.fullmatch(name)}


def _declarations(found: Sequence[Piece]) -> list[Piece]:
    """Without statements and variables: `n = len(items)` is more often an aside than a global."""
    return [
        piece
        for piece in found
        if piece.kind != "statement" and (piece.kind != "value" or all(map(str.isupper, piece.names)))
    ]
