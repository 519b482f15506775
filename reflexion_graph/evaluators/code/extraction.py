"""Taking the program out of a reply: one block as it is written, and what that block needs from others."""

import re
import textwrap
from collections.abc import Sequence
from collections.abc import Set as AbstractSet

from reflexion_graph.evaluators.code.bodies import declares, dedented, enclosed, is_body, with_body
from reflexion_graph.evaluators.code.borrowing import SCAFFOLDING, borrowing, definitions, methods
from reflexion_graph.evaluators.code.choice import ELISION, Standing, standings
from reflexion_graph.evaluators.code.fences import Block
from reflexion_graph.evaluators.code.stub import Stub, code_blocks, given_code, prose_signatures, stub_in
from reflexion_graph.evaluators.code.syntax import (
    SYNTAXES,
    Piece,
    called_in,
    pieces,
    trimmed,
    without_prose,
)
from reflexion_graph.evaluators.code.unwrapping import other_readings, plain_reply
from reflexion_graph.evaluators.whole_file import extract_file

_METHOD = re.compile(r"(?m)\A(?:\s*(?:@|#).*\n)*\s*(?:async )?def \w+\(\s*(?:self|cls)\b")


def extract_code(reply: str, task: str, language: str | None) -> str:
    """The program that `reply` amounts to, with whatever it needs from the code in `task`.

    Code that is broken stays broken, so that the compiler's complaint becomes feedback. For a language with
    no entry in `SYNTAXES`, the most likely block is taken as it stands.
    """
    if language is None or language not in SYNTAXES:
        return extract_file(reply, task, language)
    text = plain_reply(reply)
    blocks = _blocks(text, language)
    if not blocks:
        return ""
    given, stub = given_code(task, language)
    sources = _completed(
        [trimmed(each.text) for each in blocks], stub or _described(task, language), language
    )
    code = (
        sources[0] if len(blocks) == 1 else _program(sources, standings(blocks, task, text), task, language)
    )
    # A stub's helpers come along even when the answer does not use them, since its tests may.
    helpers = [piece for piece in given if piece.kind in ("function", "type") or not piece.names]
    if stub and stub.name in code:
        return borrowing(code, given, language, always=helpers)
    # A task's `n = len(items)` is more often an aside than a global.
    constants = [piece for piece in given if piece.kind != "value" or all(map(str.isupper, piece.names))]
    return borrowing(code, constants, language)


def _blocks(text: str, language: str) -> list[Block]:
    blocks = [block for block in code_blocks(text, language) if block.text.strip()]
    # An indented block is the body of a function, and any other code in it is only mentioned.
    if any(block.text[0] in " \t" or _defines_something(block.text, language) for block in blocks):
        return blocks
    others = [each for each in other_readings(text) if _defines_something(each, language)]
    return [Block("", without_prose(each, SYNTAXES[language])) for each in others] or blocks


def _defines_something(code: str, language: str) -> bool:
    """Whether `code` has a function or a type that is more than a signature."""
    found = pieces(dedented(code, language), SYNTAXES[language])
    return bool(definitions(found)) and not stub_in(code, language)


def _described(task: str, language: str) -> Stub | None:
    if language == "python":
        for name, parameters in prose_signatures(task).items():
            return Stub(name, f"def {name}({parameters}):")
    return None


def _completed(blocks: Sequence[str], stub: Stub | None, language: str) -> list[str]:
    """Give the task's signature to a body that came alone, and the task's class to a method."""
    whole = [dedented(block, language) for block in blocks]
    if stub and not any(declares(block, stub.name, language) for block in whole):
        bodies = [index for index, block in enumerate(blocks) if is_body(block, stub, language)]
        if bodies:
            last = max(bodies, key=lambda index: ("return" in blocks[index], index))
            whole[last] = with_body(stub, blocks[last], language)
            return ["" if index in bodies and index != last else block for index, block in enumerate(whole)]
    elif stub and stub.enclosing:
        return [enclosed(block, stub, language) for block in whole]
    return whole


def _program(sources: Sequence[str], standing: Sequence[Standing], task: str, language: str) -> str:
    parts = [pieces(source, SYNTAXES[language]) for source in sources]
    has_class = any(piece.kind == "type" for each in parts for piece in each)
    defined = [_answers_in(each, task, language, has_class=has_class) for each in parts]
    # An outline, or a block that says that it leaves code out, does not replace a whole one.
    partial = [bool(ELISION.search(source) or stub_in(source, language)) for source in sources]
    best_last = sorted(range(len(parts)), key=lambda at: (not partial[at], standing[at], at))
    winner = {name: at for at in best_last for name in defined[at]}
    named = winner.keys() & set(re.findall(r"\w+", task))
    wanted = named or {name for name in winner if not SCAFFOLDING.fullmatch(name)}
    if not wanted:
        return max(reversed(sources), key=len)
    main = max({winner[name] for name in wanted}, key=lambda at: (standing[at], len(sources[at])))

    program = parts[main]
    for at in range(main + 1, len(parts)):
        if standing[at] > Standing.QUOTED:
            won = {name for name in defined[at] if winner[name] == at}
            program = _amended(program, parts[at], won, wanted, adds_only=standing[at] < Standing.OFFERED)
    # Each name comes from the best block that has it. The others hold drafts, or examples of use.
    source_of = {name: at for at in best_last for piece in parts[at] for name in piece.names} | winner
    library = [
        piece
        for at, each in enumerate(parts)
        for piece in each
        if at != main and all(source_of[name] == at or piece.kind == "import" for name in piece.names)
    ]
    earlier = [piece for each in parts[:main] for piece in each]
    always = [each for each in earlier if each.names & wanted or (each.kind == "import" and not each.names)]
    return borrowing("\n".join(piece.text for piece in program), library, language, always=always)


def _answers_in(block: Sequence[Piece], task: str, language: str, *, has_class: bool) -> set[str]:
    """The names that a block defines and that could be what the task asks for."""
    names = definitions([piece for piece in block if not (has_class and _METHOD.match(piece.text))])
    if language == "java":  # A method is the same answer with or without a class around it.
        names |= {name for _, name in methods(block, language)}
    aliases = {name for piece in block if piece.kind == "value" for name in piece.names}
    return names | (aliases & called_in(task))


def _amended(
    program: Sequence[Piece],
    later: Sequence[Piece],
    won: AbstractSet[str],
    wanted: AbstractSet[str],
    *,
    adds_only: bool,
) -> list[Piece]:
    """`program` with what a later block corrects or adds: a helper, a method, or another part of the task."""
    amended = list(program)
    for piece in later:
        same = [at for at, each in enumerate(amended) if each.names & piece.names and each.kind != "import"]
        classes = same or [at for at, each in enumerate(amended) if each.kind == "type"]
        members = piece.text if piece.kind == "function" else piece.text.strip("\n").partition("\n")[2]
        is_part = piece.kind == "function" or (same and ELISION.search(members))
        if is_part and classes and _METHOD.match(members):
            method = re.findall(r"def \w+\(", members)[0]
            at = next((at for at in classes if method in amended[at].text), classes[-1])
            if not (adds_only and method in amended[at].text):
                amended[at] = _with_members(amended[at], members)
        elif piece.kind != "import" and piece.names & won and same:
            amended[same[-1]] = piece
        elif piece.kind != "import" and piece.names & won & wanted:
            amended.append(Piece(f"\n{piece.text}", piece.kind, piece.names))
    return amended


def _with_members(owner: Piece, members: str) -> Piece:
    """Add methods at the end of a Python class, where they override any of the same name."""
    margin = re.findall(r"\n([ \t]+)\S", owner.text) or ["    "]
    added = textwrap.indent(textwrap.dedent(members).strip("\n"), margin[0])
    return Piece(f"{owner.text}\n\n{added}", owner.kind, owner.names)
