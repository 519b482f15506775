"""Taking the program out of a reply: the block that defines what the task names, and what that needs."""

from collections.abc import Sequence

from reflexion_graph.evaluators.code.bodies import completed
from reflexion_graph.evaluators.code.borrowing import SCAFFOLDING, borrowing
from reflexion_graph.evaluators.code.fences import code_blocks, plain_reply
from reflexion_graph.evaluators.code.stub import given_code, prose_stubs, stub_in
from reflexion_graph.evaluators.code.syntax import (
    ELISION,
    SYNTAXES,
    Piece,
    definitions,
    pieces,
    trimmed,
    words,
)
from reflexion_graph.evaluators.whole_file import file_text


def programs_in(reply: str, task: str, language: str) -> list[str]:
    """Each program in `reply` that may be meant as the answer, in order. No prose or test has a say in this.

    Code that is broken stays broken, so that the compiler's complaint becomes feedback.
    """
    if language not in SYNTAXES:
        return [file_text(reply, task, language)]
    given, stub = given_code(task, language)
    blocks = [trimmed(block.text) for block in code_blocks(plain_reply(reply), language)]
    blocks = [block for block in dict.fromkeys(blocks) if block]
    described = prose_stubs(task).values() if language == "python" else ()
    sources = completed(blocks, stub or next(iter(described), None), language)
    programs = []
    for answer in _answers(sources, task, language):
        others = [piece for source in sources if source != answer for piece in pieces(source, language)]
        if stub and stub.name in answer:
            programs.append(borrowing(answer, _lendable(others), language, surroundings=given))
        else:
            programs.append(borrowing(answer, _lendable([*given, *others]), language))
    return programs


def _answers(sources: Sequence[str], task: str, language: str) -> list[str]:
    """The blocks that define what the task names, and those that define any part of these again."""
    if len(sources) < 2:
        return list(sources)
    defined = {}
    for source in sources:
        # A quotation of the task, or an outline, is no answer.
        if not (source in task or ELISION.search(source) or stub_in(source, language)):
            names = (name.rpartition(".")[2] for name in definitions(source, language))
            defined[source] = {name for name in names if not (SCAFFOLDING.fullmatch(name) or "__" in name)}
    every_name = {name for names in defined.values() for name in names}
    wanted = every_name & words(task) or every_name
    parts = {name for names in defined.values() if names & wanted for name in names}
    return [source for source, names in defined.items() if names & parts] or [max(sources, key=len)]


def _lendable(found: Sequence[Piece]) -> list[Piece]:
    """Without variables: `n = len(items)` is more often an aside than a global."""
    return [piece for piece in found if piece.kind != "value" or min(piece.names).isupper()]
