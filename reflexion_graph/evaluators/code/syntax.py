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
    """What it binds. An import that may bind anything, such as an `#include`, is its own name."""

    @property
    def is_definition(self) -> bool:
        return self.kind in ("function", "type")


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def called_in(text: str) -> set[str]:
    """The names that are written as calls or signatures."""
    return set(re.findall(r"\b([A-Za-z_]\w*+)\(", text))


def trimmed(code: str) -> str:
    """Drop blank lines at both ends, and keep the first line's indentation."""
    return re.sub(r"\A(?:[^\S\n]*+\n)+", "", code).rstrip()


def masked(code: str, language: str) -> str:
    """`code` at the same length, with comments blanked and each string, line breaks too, filled with `"`."""

    def fill(found: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", found[0]) if found["comment"] else '"' * len(found[0])

    # A language that a user added is taken to quote and comment as C does.
    syntax = SYNTAXES.get(language, SYNTAXES["cpp"])
    return re.sub(f"(?P<comment>{syntax.comments})|{syntax.strings}", fill, code)


def nesting(mask: str) -> int:
    """How many more brackets are opened than closed."""
    return sum(map(mask.count, "([{")) - sum(map(mask.count, ")]}"))


def logical_lines(code: str, language: str) -> Iterator[tuple[str, str]]:
    """Each line and its mask, joined to the next while a string or a bracket is open."""
    mask = masked(code, language)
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


def without_prose(text: str, language: str) -> str:
    """Drop each unindented sentence, and whatever follows it until the next import or declaration."""
    kept: list[str] = []
    in_prose = False
    for line, mask in logical_lines(text, language):
        if mask[:1].strip() and _PROSE.fullmatch(line.rstrip()):
            in_prose = True
        elif _OPENS_CODE.match(line) or _piece(line, mask, language).kind != "statement":
            in_prose = False
        elif not kept and line[:1].isspace() and line.strip():
            in_prose = False  # An indented body, after a sentence that introduces it.
        if not in_prose and (kept or line.strip()):
            kept.append(line)
    return "\n".join(kept).rstrip()


def pieces(code: str, language: str) -> list[Piece]:
    """`code` cut at the top level. Joined by line breaks, the pieces give it back."""
    groups: list[tuple[list[str], list[str]]] = [([], [])]
    above: list[str] = []
    for line, mask in logical_lines(code, language):
        above.append(line)
        if mask.strip() and not _INTRODUCES.match(mask):
            if groups[-1][0] and not _CONTINUES.match(mask):
                groups.append(([], []))
            groups[-1][0].extend(above)
            groups[-1][1].append(mask)
            above = []
    groups[-1][0].extend(above)
    return [_piece("\n".join(lines), "\n".join(masks), language) for lines, masks in groups]


def declared_in(code: str, language: str) -> set[str]:
    """The names that `code` binds at the top level."""
    return {name for piece in pieces(code, language) for name in piece.names}


def definitions(code: str, language: str) -> set[str]:
    """The names of the top-level functions and types, and of their methods, written `Type.method`."""
    names: set[str] = set()
    for piece in pieces(code, language):
        names |= piece.names if piece.is_definition else set()
        body = masked(piece.text, language) if piece.kind == "type" else ""
        margin = min(re.findall(r"\n([ \t]+)\w", body), key=len, default="")
        members = re.finditer(rf"\n{margin}(?=\w)(?:{SYNTAXES[language].defines})", body)
        names |= {f"{min(piece.names)}.{each['function']}" for each in members if each["function"]}
    return names


def functions_in(code: str, language: str) -> dict[str, int]:
    """Each function that `code` declares, at any depth, and where its last declaration starts."""
    declaration = rf"(?m)(?:^|(?<=[{{}};]))[ \t]*+(?=\w)(?={SYNTAXES[language].defines})"
    found = re.finditer(declaration, masked(code, language))
    return {each["function"]: each.start() for each in found if each["function"]}


def _piece(text: str, mask: str, language: str) -> Piece:
    if re.match(SYNTAXES[language].imports, mask):
        return Piece(text, "import", frozenset(_imported(text, mask)))
    found = re.match(SYNTAXES[language].defines, mask)
    for kind in ("function", "type", "value"):
        if found and found[kind]:
            return Piece(text, kind, frozenset({found[kind].strip()}))
    return Piece(text, "statement", frozenset())


def _imported(text: str, mask: str) -> set[str]:
    if mask.startswith("package"):
        return {"(package)"}  # A file has only one.
    if "*" in mask or mask.startswith(("#", "using namespace")):
        return {"".join(mask.split())}
    if "=" in mask:
        return words(mask.partition("=")[0]) - {"const", "let", "var"}
    if re.fullmatch(r'import[\s(")]+', mask):
        return set(re.findall(r'\b(\w++)"', text))
    bound = re.sub(r'^from \S+|\bfrom "+|\b\w++(?:::|\s++as\b)', " ", mask)
    return words(bound) - {"import", "use", "using", "pub", "static", "self"}
