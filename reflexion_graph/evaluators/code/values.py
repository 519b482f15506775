"""Reading one value out of running text. Whatever could be read two ways is not read at all."""

import ast
import re
from typing import NamedTuple

from reflexion_graph.evaluators.code.stub import parsed
from reflexion_graph.evaluators.code.syntax import SYNTAXES, closing, masked

LONGEST = 2_000
"""The most characters in an example's call or value."""

MOST_PLACES = 6

_DEEPEST = 50
_OPENER = re.compile(r"(?:(?:new )?[A-Za-z_\[][\w:.<>!\[\]]{0,80}?)??[\[({]")
_SCALAR = re.compile(r'"+|[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?[lLf]?\b|(?i:true|false|none|null|nil|undefined)\b')
_WORKING = re.compile(r"(?:[\d(-][-+*/()\d. ]{1,80}+= *){1,5}")
_DECORATION = re.compile(r"[ \t`*]*")
_ENDS_HERE = re.compile(
    r"[`*]*[ \t]*(?:$|#|//|[;|]|\"{3}|'{3}|\)?\.(?!\S)|\)$|\([a-z]{2,} |"
    r",(?![ \t]*[-\d\"'\[({])|(?:and|as|because|but|instead|since|whereas|while)\b)",
    re.MULTILINE,
)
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


def snippet(source: str) -> ast.Module | None:
    """The tree of some Python that is short and shallow enough for `ast`'s recursive helpers."""
    tree = parsed(source) if len(source) <= LONGEST else None
    level: list[ast.AST] = [tree] if tree else []
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return None if level else tree


def places_compared(expected: str, task: str) -> int | None:
    """How many decimal places of a result must agree, since right answers differ in a float's last digits."""
    decimal = re.fullmatch(r"-?\d{1,9}\.(\d++)", expected)
    if not decimal or 0 < abs(float(expected)) < 1e-3:
        return None
    # 12.57 may be 12.566 written short, unless the task itself speaks of rounding.
    is_exact = len(decimal[1]) < 2 or re.search(r"(?i)\bround|\bdecimal|\bdigits|\bnearest", task)
    return MOST_PLACES if is_exact else min(len(decimal[1]), MOST_PLACES)


def bracketed(text: str, start: int, language: str) -> int | None:
    """Where the call or collection that begins at `start` ends."""
    opener = _OPENER.match(text, start)
    if opener is None:
        return None
    mask = masked(text[start : start + LONGEST], SYNTAXES[language])
    end = closing(mask, opener.end() - 1 - start, within=LONGEST)
    # As in Go's `[]int{1}` and Java's `new int[]{1}`.
    if end and (more := re.compile(r"[\w\[\]]*\{").match(mask, end)) and mask[end - 1] == "]":
        end = closing(mask, more.end() - 1, within=LONGEST)
    return None if end is None else start + end


def value_at(text: str, start: int, language: str) -> Value | None:
    """The literal that begins at `start`."""
    end = bracketed(text, start, language)
    if end is None:
        line = text[start : start + LONGEST].partition("\n")[0]
        scalar = _SCALAR.match(masked(line, SYNTAXES[language]))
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
    if language == "python":
        return _in_python(source, call=call)
    mask = masked(source, SYNTAXES[language])
    words = re.findall(r"(?<![\w.:\]<])[A-Za-z_]\w*+(?![(!:<.\[{ >])", mask)
    if not set(words) <= {"true", "false", "null", "nil", "undefined", "None"} or "..." in mask:
        return None
    if language in _FOREIGN and re.search(_FOREIGN[language], mask):
        return None
    return source


def _in_python(source: str, *, call: bool) -> str | None:
    tree = snippet(source)
    if not (tree and len(tree.body) == 1 and isinstance(statement := tree.body[0], ast.Expr)):
        return None
    try:
        expression = _Respell().visit(statement.value)
        literals = [expression]
        if call:
            if not isinstance(expression, ast.Call):
                return None
            literals = [*expression.args, *(keyword.value for keyword in expression.keywords)]
        for literal in literals:
            ast.literal_eval(literal)
        if any(isinstance(node, ast.Constant) and node.value is ... for node in ast.walk(expression)):
            return None
        return ast.unparse(expression)
    except (ValueError, TypeError, OverflowError):
        return None


class _Respell(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_SPELLINGS[node.id.lower()]) if node.id.lower() in _SPELLINGS else node
