"""An answer that is a whole file: taking it from a reply unchanged, and finding what it leaves out."""

import ast
import re
from types import EllipsisType

from reflexion_graph.core.text import labelled
from reflexion_graph.evaluators.code.fences import Block, code_blocks, fenced_blocks, plain_reply
from reflexion_graph.evaluators.code.python import parsed
from reflexion_graph.evaluators.code.syntax import ELISION, SYNTAXES, definitions, masked, pieces, trimmed
from reflexion_graph.prompts import shell_check as prompts
from reflexion_graph.prompts.template import quoted

_OUTPUT_TAGS = ("text", "txt", "output", "console", "bash", "sh", "shell", "diff")
_FULL_NAMES = {"md": "markdown", "rb": "ruby", "sh": "bash", "ts": "typescript", "yml": "yaml"}
_ASKED_TO_REMOVE = re.compile(r"(?i)(?<!not )(?<!n't )\b(?:remove|delete|rename)((?:\W+\w+){1,3})")
_LEAST_SHARE_KEPT = 0.8


def extract_file(reply: str, task: str, language: str | None) -> str:
    """One block of `reply`, exactly as it is written. Extracting from the result gives the same file."""
    text = file_text(reply, task, language)
    # A file that holds fences would be read as a reply the next time, so it keeps a fence around it.
    return text if file_text(text, task, language) == text else quoted(text, language or "")


def file_text(reply: str, task: str, language: str | None) -> str:
    """The block that is new, whole, and defines most of what `task` names."""
    text = plain_reply(reply)
    blocks = _candidates(text, language)
    if not blocks:
        return trimmed(text)
    mentioned = set(re.findall(r"\w+", task))
    longest = max(len(block.text) for block in blocks)

    def rank(at: int) -> tuple[object, ...]:
        code = blocks[at].text
        named = sum(mentioned.issuperset(name.split(".")) for name in _defined(code, language))
        # A correction is about as long as its draft. A usage example is much shorter.
        is_long = 2 * len(code) >= longest
        return code.strip() not in task, not ELISION.search(code), named, is_long, at

    return trimmed(blocks[max(range(len(blocks)), key=rank)].text)


def _candidates(text: str, language: str | None) -> list[Block]:
    if language == "python":
        # Prose may be cut from the two ends of unfenced code, and never from its middle.
        found = code_blocks(text, language)
        return [each for each in found if each.is_closed or each.tag or each.text in text]
    tags = SYNTAXES[language].tags if language in SYNTAXES else [_FULL_NAMES.get(language or "", language)]
    blocks = fenced_blocks(text)
    named = [block for block in blocks if _FULL_NAMES.get(block.tag, block.tag) in tags]
    if language == "markdown":
        # A page that came with no fence around it may hold short blocks of its own.
        return named or [each for each in blocks if not each.tag and 2 * len(each.text) > len(text)]
    return named or [block for block in blocks if block.tag not in _OUTPUT_TAGS] or blocks


def why_incomplete(new: str, old: str, language: str | None, *, task: str, reply: str) -> str | None:
    """Feedback for a file that would lose a part of `old` by accident, or `None` if it loses nothing."""
    for gap in ELISION.finditer(new):
        if gap[0].strip() not in old:
            return prompts.ELIDED.format(comment=gap[0].strip())
    meant = [value for _, value in labelled(reply, "removed")]
    meant += _ASKED_TO_REMOVE.findall(task.replace(old.rstrip(), ""))
    if language in SYNTAXES:
        excused = set(re.findall(r"\w+", " ".join(meant)))
        lost = _defined(old, language) - _defined(new, language, imports=True)
        lost |= _hollowed(old, new) if language == "python" else set()
        lost = {name for name in lost if not excused & set(name.split("."))}
        names = sorted(name for name in lost if name.partition(".")[0] not in lost - {name})
        return prompts.LEFT_OUT.format(parts=", ".join(names)) if names else None
    before, after = (len(re.findall(r"(?m)^[ \t]*+\S", text)) for text in (old, new))
    if not meant and after < min(before * _LEAST_SHARE_KEPT, before - 1):
        return prompts.LEFT_OUT.format(parts=f"{before - after} of its {before} lines")
    return None


def _hollowed(old: str, new: str) -> set[str]:
    """The functions whose body is now only a placeholder, and the imports that are gone but still used."""
    before, after = parsed(old), parsed(new)
    if not (before and after):
        return set()
    used = {node.id for node in ast.walk(after) if isinstance(node, ast.Name)}
    dropped = _imported(before) - _imported(after) - _defined(new, "python")
    emptied = _functions(before, empty=False) & _functions(after, empty=True) - _functions(after, empty=False)
    return emptied | (set() if "*" in _imported(after) else dropped & used)


def _imported(tree: ast.AST) -> set[str]:
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    return {alias.asname or alias.name.partition(".")[0] for alias in aliases}


def _functions(tree: ast.AST, *, empty: bool) -> set[str]:
    def does_nothing(line: ast.stmt) -> bool:
        match line:
            case ast.Pass() | ast.Expr(ast.Constant(str() | EllipsisType())):
                return True
        return False

    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return {function.name for function in found if all(map(does_nothing, function.body)) == empty}


def _defined(code: str, language: str | None, *, imports: bool = False) -> set[str]:
    """The names of a file's top-level definitions and constants, and of its classes' methods."""
    if language not in SYNTAXES:
        return set()
    kinds = ("value", "import") if imports else ("value",)
    names = definitions(code, language)
    names.update(*(piece.names for piece in pieces(code, language) if piece.kind in kinds))
    if language == "python":
        names |= {"docstring"} if re.match(r'\s*+[ru]?"', masked(code, language)) else set()
        names |= set(re.findall(r"(?m)^if __name__ == .(__main__)", code))
    return names
