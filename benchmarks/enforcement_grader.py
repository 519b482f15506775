"""Whether a reply's Python code keeps a coding convention of the MemoryCode data.

    python benchmarks/enforcement_grader.py DATA/instructions/replies.jsonl

That compares this grader with the data's recorded labels. A `check` is a kind of object, and then a pattern
for its name, `true` for "has one", or `[name, true]` for "has this decorator or import".
"""

import ast
import json
import re
import sys
from collections import Counter
from pathlib import Path

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def code_in(reply: str) -> str:
    return "\n".join(re.findall(r"```(?:python)?\n(.*?)(?:```|\Z)", reply, re.DOTALL)) or reply


def parsed(reply: str) -> ast.Module | None:
    try:
        return ast.parse(code_in(reply))
    except (SyntaxError, ValueError):
        return None


def is_kept(check: list, reply: str) -> bool | None:
    """`None` if the code has nothing of the kind. A reply whose code does not parse keeps nothing."""
    kind, wanted = check
    if (tree := parsed(reply)) is None:
        return False
    if kind == "comment":
        return "#" in code_in(reply)
    if kind == "import":
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
        return any(alias.name == wanted[0] for node in imports for alias in node.names)
    if isinstance(wanted, str):
        results = [bool(re.match(wanted, name)) for name in names(kind, tree)]
    else:
        owner, feature = kind.split()
        results = [has(feature, wanted, node) for node in definitions(owner, tree)]
    return all(results) if results else None


def definitions(kind: str, tree: ast.Module) -> list:
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    methods = [node for owner in classes for node in owner.body if isinstance(node, FUNCTIONS)]
    if kind == "class":
        return classes
    if kind == "method":
        return [node for node in methods if not node.name.startswith("__")]
    return [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS) and node not in methods]


def names(kind: str, tree: ast.Module) -> list[str]:
    targets = [target for node in ast.walk(tree) if isinstance(node, ast.Assign) for target in node.targets]
    if kind == "variable":
        return [target.id for target in targets if isinstance(target, ast.Name)]
    if kind == "attribute":
        return [each.attr for each in targets if re.fullmatch(r"self\.\w+", ast.unparse(each))]
    if kind == "function argument":
        return [each.arg for node in definitions("function", tree) for each in node.args.args]
    return [node.name for node in definitions(kind, tree)]


def has(feature: str, wanted: object, node: ast.FunctionDef) -> bool:
    if feature == "decorator":
        used = [ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in node.decorator_list]
        return wanted[0] in used
    if feature == "docstring":
        return ast.get_docstring(node) is not None
    if feature == "annotation":
        return node.returns is not None or any(each.annotation for each in node.args.args)
    statement = {"try": ast.Try, "assert": ast.Assert}[feature]
    return any(isinstance(each, statement) for each in ast.walk(node))


def compared(rows: list[dict]) -> Counter:
    """How often each (recorded label, this grader's label) occurs."""
    return Counter(
        (rule["kept"], is_kept(rule["check"], row["reply"])) for row in rows for rule in row["rules"]
    )


if __name__ == "__main__":
    pairs = compared([json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()])
    agreed = sum(count for (recorded, graded), count in pairs.items() if recorded == graded)
    print(f"It agrees with {agreed:,} of {pairs.total():,} labels.")
    for (recorded, graded), count in pairs.most_common():
        print(f"  recorded {recorded}, graded {graded}: {count}")
