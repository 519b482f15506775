"""Just enough of each language's grammar to take source apart at the top level, even when it is broken."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_DOUBLE = r'"(?:\\[\s\S]|[^"\\\n])*+"?'
_SINGLE = r"'(?:\\.|[^'\\\n])*+'?"
_CHARACTER = r"'(?:\\[^\n]{1,9}?|[^'\\\n])'"
_TRIPLE = r'"""(?:\\[\s\S]|[^\\])*?(?:"""|\\?\Z)' + r"|'''(?:\\[\s\S]|[^\\])*?(?:'''|\\?\Z)"
_BACKTICKS = r"`[^`]*+`"
_SLASHES = r"//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
_JS_PATTERN = r"(?<=[(=,])[ ]?/(?![/*])(?:\\.|[^/\\\n]){1,200}+/"

_NOT_A_STATEMENT = r"(?!(?:return|else|new|throw|if|for|while|switch|catch|do|case|delete|assert)\b)"
_C_FUNCTION = (
    rf"{_NOT_A_STATEMENT}[\w<][\w<>\[\]:,.?*& \t]{{0,200}}?[ *&]{_NOT_A_STATEMENT}(?P<function>[\w:~]++)"
    r"[ ]?\([^;{}]{0,600}\{"
)
_C_VALUE = r"[\w<>\[\]:,*& ]{1,200}? (?P<value>\w++)(?:\[\w*\])? ?="


@dataclass(frozen=True)
class Syntax:
    tags: tuple[str, ...]
    """What a fence may call the language."""
    strings: str
    comments: str
    imports: str
    defines: str
    """Matches the start of a declaration, with its name in the group `function`, `type` or `value`."""


SYNTAXES = {
    "python": Syntax(
        ("python", "py", "python3", "py3"),
        strings=f"{_TRIPLE}|{_DOUBLE}|{_SINGLE}",
        comments=r"#[^\n]*+",
        imports=r"import [\w.]+|from\b ?[\w.]+ import\b",
        defines=r"(?:(?:async )?def |(?=\w+ ?= ?lambda\b))(?P<function>\w+)|class (?P<type>\w+)"
        r"|(?!(?:try|else)\b)(?P<value>\w++)(?::[^=\n]++)? ?=(?!=)",
    ),
    "rust": Syntax(
        ("rust", "rs"),
        strings=r'r#"[\s\S]*?(?:"#|\Z)|"(?:\\[\s\S]|[^"\\])*+"?|' + _CHARACTER,
        comments=_SLASHES,
        imports=r"(?:pub )?use |extern crate |#!\[",
        defines=r"(?:pub(?:\(\w+\))? )?(?:(?:(?:const|async|unsafe) ){0,3}fn (?P<function>\w+)"
        r"|(?:(?:struct|enum|trait|type|mod|macro_rules!) |(?=impl\b))(?P<type>impl\b[^{\n]*|\w+)"
        r"|(?:const|static) (?:mut )?(?P<value>\w+))",
    ),
    "javascript": Syntax(
        ("javascript", "js", "node", "mjs", "cjs", "jsx"),
        strings=f"{_DOUBLE}|{_SINGLE}|{_BACKTICKS}|{_JS_PATTERN}",
        comments=_SLASHES,
        imports=r"import\b|(?:const|let|var) [^=\n]++= require\(",
        defines=r"(?:export (?:default )?)?(?:class (?P<type>\w+)"
        r"|(?:(?:async )?function\b[* ]*+|(?:const|let|var) (?=\w+ ?= ?(?:async )?"
        r"(?:function\b|\([^()]{0,300}\) ?=>|\w+ ?=>)))(?P<function>\w+)|(?:const|let|var) (?P<value>\w+))",
    ),
    "cpp": Syntax(
        ("cpp", "c++", "cc", "cxx", "c"),
        strings=rf'R"\([\s\S]*?(?:\)"|\Z)|{_DOUBLE}|{_CHARACTER}',
        comments=_SLASHES,
        imports=r"# ?include\b|using (?:namespace |std::)",
        defines=r"(?:struct|class|enum(?: class)?|namespace|using|#define) (?P<type>\w+)"
        f"|{_C_FUNCTION}|{_C_VALUE}",
    ),
    "java": Syntax(
        ("java",),
        strings=f"{_TRIPLE}|{_DOUBLE}|{_CHARACTER}",
        comments=_SLASHES,
        imports=r"(?:import|package) ",
        defines=r"(?:(?:public|final|abstract|static) ){0,4}(?:class|interface|enum|record) (?P<type>\w+)"
        f"|{_C_FUNCTION}|{_C_VALUE}",
    ),
    "go": Syntax(
        ("go", "golang"),
        strings=f"{_DOUBLE}|{_CHARACTER}|{_BACKTICKS}",
        comments=_SLASHES,
        imports=r"(?:import|package)\b",
        defines=r"func (?P<function>(?:\([^()\n]*\) )?\w+)|type (?P<type>\w+)|(?:var|const) (?P<value>\w+)",
    ),
}

ELISION = re.compile(
    r"(?im)^[ \t]*+(?:(?:pass|\.\.\.) *)?(?:#|//|/\*|<!--|--)[ \t(\[]*+(?:\.\.\.|\u2026"
    r"|.{0,40}\b(?:rest of (?:the |your )?(?:file|code|class|module)|same as (?:before|above)\W*$"
    r"|(?:existing|other|remaining|previous) (?:code|methods|functions|imports))"
    r"|(?:the rest |everything else |\S+ )?(?:(?:is|are|remains?|stays?) )?unchanged\W*$).*"
)
"""A comment that stands for code that was left out."""

_CONTINUES = re.compile(r"[\s{)\].]|(?:else|elif|except|finally|catch|where)\b")
_INTRODUCES = re.compile(r"@|#\[|template\b[^(;{]*$")
_OPENS_CODE = re.compile(rf'{_INTRODUCES.pattern}|"""|#!')
_LETTER = r"[a-z'\u00df-\u024f\u2019]"
_PROSE = re.compile(
    r"(?!(?:if|elif|else|for|while|with|try|except|finally|def|class|match|case|return|async|assert)\b)"
    rf"(?:[A-Z]{_LETTER}*[,!.:]?(?: (?!=).*)?[.:!?]"
    rf"|[A-Z]{_LETTER}*[,!.:]?(?: {_LETTER}+[,.]?){{2}}(?: .*)?(?<![;{{(,=])"
    r"|(?![\w.]+ ?[=(\[])[^\x00-\x7f].*|[^\s#/][^#/]*[\u3002\uff1a]|</?\w+>|\[/?[A-Z]+\]|-{3,}"
    r"|(?:[a-z']+,? ){2}[\w ,']*[.:!?]"
    r"|(?:[-*] |\d+[.)] |\*\*|#{2,} |`{3}).*)"
)


@dataclass(frozen=True)
class Piece:
    """One top-level statement or declaration, with the comments and blank lines above it."""

    text: str
    kind: Literal["import", "function", "type", "value", "statement"]
    names: frozenset[str]


def syntax_like(language: str) -> Syntax:
    """A language that a user added is taken to quote and comment as C does."""
    return SYNTAXES.get(language, SYNTAXES["cpp"])


def called_in(text: str) -> set[str]:
    """The names that are written as calls or signatures."""
    return set(re.findall(r"\b([A-Za-z_]\w*+)\(", text))


def trimmed(code: str) -> str:
    """Drop blank lines at both ends, and keep the first line's indentation."""
    return re.sub(r"\A(?:[^\S\n]*+\n)+", "", code).rstrip()


def masked(code: str, syntax: Syntax) -> str:
    """`code` at the same length, with comments blanked and each string, line breaks too, filled with `"`."""

    def fill(found: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", found[0]) if found["comment"] else '"' * len(found[0])

    return re.sub(f"(?P<comment>{syntax.comments})|{syntax.strings}", fill, code)


def nesting(mask: str) -> int:
    """How many more brackets are opened than closed."""
    return sum(map(mask.count, "([{")) - sum(map(mask.count, ")]}"))


def closing(mask: str, opening: int, *, within: int) -> int | None:
    """The index just past the bracket that closes the one at `opening`."""
    depth = 0
    for bracket in re.compile(r"[][(){}]").finditer(mask, opening, opening + within):
        depth += 1 if bracket[0] in "([{" else -1
        if depth == 0:
            return bracket.end()
    return None


def logical_lines(code: str, syntax: Syntax) -> Iterator[tuple[str, str]]:
    """Each line and its mask, joined to the next while a string or a bracket is open."""
    mask = masked(code, syntax)
    start = depth = 0
    end = -1
    for line in mask.split("\n"):
        end += len(line) + 1
        # A sentence's brackets and quotes need not pair up.
        if depth or not _PROSE.fullmatch(code[start:end].rstrip()):
            depth = max(depth + nesting(line), 0)
        if not (depth or line.endswith("\\")) or end == len(code):
            yield code[start:end], mask[start:end]
            start = end + 1


def without_prose(text: str, syntax: Syntax) -> str:
    """Drop each unindented sentence, and whatever follows it until the next import or declaration."""
    kept: list[str] = []
    in_prose = False
    for line, mask in logical_lines(text, syntax):
        if mask[:1].strip() and _PROSE.fullmatch(line.rstrip()):
            in_prose = True
        elif in_prose and (_OPENS_CODE.match(line) or _piece(line, mask, syntax).kind != "statement"):
            in_prose = False
        elif in_prose and not kept and line[:1].isspace() and line.strip():
            in_prose = False  # An indented body, after a sentence that introduces it.
        if not in_prose and (kept or line.strip()):
            kept.append(line)
    return "\n".join(kept).rstrip()


def pieces(code: str, syntax: Syntax) -> list[Piece]:
    """`code` cut at the top level. Joined by line breaks, the pieces give it back."""
    groups: list[tuple[list[str], list[str]]] = []
    above: list[str] = []
    for line, mask in logical_lines(code, syntax):
        if not mask.strip() or _INTRODUCES.match(mask):
            above.append(line)
            continue
        if not groups or not _CONTINUES.match(mask):
            groups.append(([], []))
        groups[-1][0].extend([*above, line])
        groups[-1][1].append(mask)
        above = []
    if not groups:
        groups.append(([], []))
    groups[-1][0].extend(above)
    return [_piece("\n".join(lines), "\n".join(masks), syntax) for lines, masks in groups]


def functions_in(code: str, syntax: Syntax) -> dict[str, int]:
    """Each function that `code` declares, at any depth, and where its last declaration starts."""
    mask = masked(code, syntax)
    defines = re.compile(syntax.defines)
    starts = {}
    for statement in re.finditer(r"(?m)(?:^|(?<=[{};]))[ \t]*+(?=\w)", mask):
        found = defines.match(mask, statement.end())
        if found and found["function"]:
            starts[found["function"]] = statement.start()
    return starts


def _piece(text: str, mask: str, syntax: Syntax) -> Piece:
    if re.match(syntax.imports, mask):
        return Piece(text, "import", _imported(text, mask))
    found = re.match(syntax.defines, mask)
    for kind in ("function", "type", "value"):
        if found and found[kind]:
            return Piece(text, kind, frozenset({found[kind].strip()}))
    return Piece(text, "statement", frozenset())


def _imported(text: str, mask: str) -> frozenset[str]:
    """The names that an import binds, or none where it may bind any."""
    if "*" in mask or re.match(r"#|package|using namespace", mask):
        return frozenset()
    if "=" in mask:
        return frozenset(re.findall(r"\w+", mask.partition("=")[0])[1:])
    if re.fullmatch(r'import[\s(")]+', mask):
        return frozenset(re.findall(r'\b(\w++)"', text))
    bound = re.sub(r'^from \S+|\bfrom "+|\b\w++(?:::|\s++as\b)', " ", mask)
    return frozenset(re.findall(r"\w+", bound)) - {"import", "use", "using", "pub", "static", "self"}
