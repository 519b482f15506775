"""Reading one value out of running text. Whatever could be read two ways is not read at all."""

import ast
import re
from typing import NamedTuple

from reflexion_graph.evaluators.code.python import LONGEST, snippet
from reflexion_graph.evaluators.code.syntax import masked

_OPENER = re.compile(r"(?:(?:new )?[A-Za-z_\[][\w:.<>!\[\]]{0,80}?)??[\[({]")
_TYPE_GOES_ON = re.compile(r"\][\w\[\]]*\{")  # As in Go's `[]int{1}` and Java's `new int[]{1}`.
_SCALAR = re.compile(r'"+|[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?[lLf]?\b|(?i:true|false|none|null|nil|undefined)\b')
_WORKING = re.compile(r"(?:[\d(-][-+*/()\d. ]{1,80}+= *){1,5}")
_DECORATION = re.compile(r"[ \t`*]*")
_ENDS_HERE = re.compile(
    r"[`*]*[ \t]*(?:$|#|//|[;|]|\"{3}|'{3}|\)?\.(?!\S)|\)$|\([a-z]{2,} |"
    r",(?![ \t]*[-\d\"'\[({])|(?:and|as|because|but|instead|since|whereas|while)\b)",
    re.MULTILINE,
)
_CONSTANTS = {"true", "false", "null", "nil", "undefined", "None"}
_SPELLINGS = {"true": True, "false": False, "null": None, "none": None}
# Lists, and in Rust strings, that are spelled as in Python would not compile.
_FOREIGN = {
    "rust": r'(?<![!&(\w])\[|^\w+\(\[|[{]|(?<!::from\()(?<!")"++(?!\.)',
    "cpp": r"\[",
    "java": r"\[(?!\])|(?<![\] ])\{",
    "go": r"\[(?!\]|\w+\]\w)|(?<![\w{} ])\{",
}


class Value(NamedTuple):
    source: str
    end: int


def bracketed(text: str, start: int, language: str) -> int | None:
    """Where the call or collection that begins at `start` ends."""
    if not _OPENER.match(text, start):
        return None
    depth = 0
    mask = masked(text[start : start + LONGEST], language)
    for bracket in re.finditer(r"[][(){}]", mask):
        depth += 1 if bracket[0] in "([{" else -1
        if depth == 0 and not _TYPE_GOES_ON.match(mask, bracket.start()):
            return start + bracket.end()
    return None


def value_at(text: str, start: int, language: str) -> Value | None:
    """The literal that begins at `start`."""
    end = bracketed(text, start, language)
    if end is None:
        line = text[start : start + LONGEST].partition("\n")[0]
        scalar = _SCALAR.match(masked(line, language))
        if scalar is None:
            return None
        end = start + scalar.end()
    source = spelled(text[start:end], language)
    return None if source is None else Value(source, end)


def result_at(text: str, start: int, language: str) -> Value | None:
    """The result that is stated from `start` on, after any calculation such as `1 + 9 =`."""
    for prefix in (_DECORATION, _WORKING):
        if skipped := prefix.match(text, start):
            start = skipped.end()
    value = value_at(text, start, language)
    return value if value and _ENDS_HERE.match(text, value.end) else None


def spelled(source: str, language: str, *, call: bool = False) -> str | None:
    """A literal, or a call on literals, as `language` spells it. `None` if it is anything else."""
    mask = masked(source, language)
    if "..." in mask:
        return None
    if language == "python":
        return _in_python(source, call=call)
    names = re.findall(r"(?<![\w.:\]<])[A-Za-z_]\w*+(?![(!:<.\[{ >])", mask)
    is_foreign = language in _FOREIGN and re.search(_FOREIGN[language], mask)
    return source if _CONSTANTS.issuperset(names) and not is_foreign else None


def _in_python(source: str, *, call: bool) -> str | None:
    tree = snippet(source)
    if not (tree and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr)):
        return None
    expression = _Respell().visit(tree.body[0].value)
    literals = [expression]
    if call and isinstance(expression, ast.Call):
        literals = [*expression.args, *(keyword.value for keyword in expression.keywords)]
    try:
        for literal in literals:
            ast.literal_eval(literal)
        return ast.unparse(expression)
    except (ValueError, TypeError, OverflowError):
        return None


class _Respell(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_SPELLINGS[node.id.lower()]) if node.id.lower() in _SPELLINGS else node
