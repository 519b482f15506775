"""Loads a Python solution and runs one test on it, or runs a script.

Its request comes in the file `CHANNEL`, and it writes its findings back there, each line marked with a
token from the request. So nothing that the code prints, and no way that it exits, reads as a pass.
"""

import ast
import importlib
import json
import linecache
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn

from .aliases import alias_imports
from .asserts import Witness

CHANNEL = ".reflexion-harness"
SOLUTION, TEST = "solution", "test_solution"

Report = Callable[..., object]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_FRAMES = 6
_LONGEST_MESSAGE = 2000


def warm_up() -> None:
    """Import once, ahead of all forks, what solutions import most."""
    for name in "bisect", "collections", "copy", "functools", "heapq", "itertools", "math", "re", "string":
        importlib.import_module(name)
    # Python rewrites code as it first runs it, and each child would otherwise copy those pages to do so.
    for _ in range(20):
        _run_test(lambda **finding: json.dumps(finding), "f = sorted", "assert f([2, -1]) == [-1, 2]", 0)


def main() -> NoReturn:
    channel = os.open(CHANNEL, os.O_RDWR)
    size = os.fstat(channel).st_size
    request = json.loads(os.read(channel, size))
    # Blanked, not truncated, which would make ext4 write the file to disk.
    os.lseek(channel, 0, os.SEEK_SET)
    os.write(channel, b" " * size)
    token = request.pop("token")
    process = os.getpid()
    dumps, write, leave = json.dumps, os.write, os._exit  # Taken now, since the code may replace them.

    def report(**finding: object) -> None:
        if os.getpid() == process:
            write(channel, f"\n{token}{dumps(finding)}\n".encode())

    # For processes that the code spawns, which import it again.
    write(os.open(f"{SOLUTION}.py", os.O_WRONLY | os.O_CREAT, 0o644), request["code"].encode())
    sys.path.insert(0, os.getcwd())
    sys.argv = [f"{SOLUTION}.py"]
    exit_code = 1
    try:
        exit_code = _run_script(request["code"]) if request["test"] is None else _run_test(report, **request)
    finally:
        for stream in sys.stdout, sys.stderr:
            with suppress(Exception):
                stream.flush()
        leave(exit_code)


def _run_script(code: str) -> int:
    """Run `code` as `__main__`, and print the value of a closing expression as a notebook does."""
    script = new_module("__main__", code, SOLUTION)
    try:
        tree = ast.parse(code, f"{SOLUTION}.py")
        closing = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
        exec(compile(tree, f"{SOLUTION}.py", "exec", dont_inherit=True), vars(script))
        exec(compile(ast.Interactive(closing), f"{SOLUTION}.py", "single", dont_inherit=True), vars(script))
        if threading := sys.modules.get("threading"):
            threading._shutdown()
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code)
        return 1
    except BaseException as error:
        print(explain(error))
        return 1
    return 0


def _run_test(report: Report, code: str, test: str, done: int) -> int:
    solution = new_module(SOLUTION, code, SOLUTION)
    try:
        exec(compile(code, f"{SOLUTION}.py", "exec", dont_inherit=True), vars(solution))
    except BaseException as error:
        report(event="unloadable", output=explain(error))
        return 1
    report(event="loaded")
    witness = Witness(test)
    try:
        tree = ast.parse(test, f"{TEST}.py")
        if "import" in test:
            alias_imports(tree, solution)
        tree.body = [node for node in tree.body if _called(node) not in ("unittest.main", "pytest.main")]
        if _is_for_pytest(tree):
            from .pytest_file import run

            run(test, tree, solution, witness, report, done)
            return 0
        _remember(f"{TEST}.py", test)
        exec(witness.compile(_as_script(tree), f"{TEST}.py"), _TestNames(solution))
    except BaseException as error:
        invalid = isinstance(error, SyntaxError) and error.filename == f"{TEST}.py"
        output = explain(error, witness, quote_test="\n" in test.strip())
        report(event="failed", output=output, invalid=invalid)
        return 1
    report(event="passed")
    return 0


def new_module(name: str, source: str, stem: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = os.path.abspath(f"{stem}.py")
    _remember(f"{stem}.py", source)
    return module


def _remember(filename: str, source: str) -> None:
    """Let tracebacks and `inspect` find source whatever becomes of its file."""
    lines = [f"{line}\n" for line in source.split("\n")]
    for name in filename, os.path.abspath(filename):
        linecache.cache[name] = (len(source), None, lines, filename)


class _TestNames(dict[str, Any]):
    """A test's globals. It sees the solution's, but cannot replace one or supply a forgotten import."""

    def __init__(self, solution: ModuleType) -> None:
        super().__init__(__name__=SOLUTION)
        self._solutions = vars(solution)

    def __missing__(self, name: str) -> Any:
        is_module = name in sys.stdlib_module_names or name == "pytest"
        if is_module and name not in self._solutions:
            return importlib.import_module(name)
        return self._solutions[name]


def _called(node: ast.stmt) -> str:
    """The `module.function` that a statement only calls, if it does."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(module), function))):
            return f"{module}.{function}"
    return ""


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_for_pytest(tree: ast.Module) -> bool:
    """Whether the source defines tests and leaves it to a runner to call them."""
    tests = [node for node in tree.body if isinstance(node, _DEFINITIONS) and _is_test(node)]
    if not tests:
        return False
    # unittest's own runners report a failure and do not raise it.
    if any(isinstance(test, ast.ClassDef) and test.bases for test in tests):
        return True
    statements = [node for node in tree.body if not (isinstance(node, _DEFINITIONS) or _is_main_block(node))]
    used = {getattr(part, "id", "") for node in statements for part in ast.walk(node)}
    return any(test.name not in used for test in tests)


def _is_test(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(getattr(member, "name", "").startswith("test") for member in node.body)
    return node.name.startswith("test")


def _as_script(tree: ast.Module) -> ast.Module:
    """Run the test's `__main__` block, and take the status of a closing `sys.exit` as its verdict."""
    body: list[ast.stmt] = []
    for node in tree.body:
        body += node.body if isinstance(node, ast.If) and _is_main_block(node) else [node]
    match body[-1:]:
        case [ast.Expr(ast.Call(args=[status])) as last] if _called(last) == "sys.exit":
            check = ast.Assert(ast.UnaryOp(ast.Not(), status))
            body[-1] = ast.fix_missing_locations(ast.copy_location(check, last))
    if all(isinstance(node, (*_DEFINITIONS, ast.Import, ast.ImportFrom)) for node in body):
        raise SyntaxError("the test runs nothing", (f"{TEST}.py", 1, None, None))
    return ast.Module(body, [])


def explain(error: BaseException, witness: Witness | None = None, quote_test: bool = True) -> str:
    """An exception as feedback: the lines of the test and the solution that led to it, then what it says."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename in (f"{SOLUTION}.py", f"{TEST}.py")]
    places = dict.fromkeys(
        f"{frame.filename}, line {frame.lineno}: {(frame.line or '')[:300]}"
        for frame in ours
        if quote_test or frame.filename != f"{TEST}.py"
    )
    said = "".join(traceback.format_exception_only(error)).strip()[:_LONGEST_MESSAGE]
    if isinstance(error, SystemExit):
        said = f"The code exited early ({said})."
    test_asserted = isinstance(error, AssertionError) and frames[-1].filename == f"{TEST}.py"
    values = witness.values(frames[-1].lineno or 0) if witness and test_asserted else []
    return "\n".join([*list(places)[-_MOST_FRAMES:], *values, *([said] if error.args or not values else [])])
