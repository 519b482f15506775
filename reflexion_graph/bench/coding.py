"""Coding tasks in the forms of HumanEval, MultiPL-E and LeetcodeHardGym, and how a solution is graded."""

import re
from dataclasses import dataclass, replace

from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.sandbox.languages import find_language
from reflexion_graph.tools.sandbox.results import TestResult
from reflexion_graph.tools.sandbox.session import Session
from reflexion_graph.tools.sandbox.testing import run_tests_in_session

ID_FIELDS = ("task_id", "id", "name")

_TYPING = "from typing import *\n"
_LEETCODE = (
    "import bisect, collections, functools, heapq, itertools, math, re, string\n"
    "from bisect import *; from collections import *; from functools import *; from heapq import *\n"
    "from itertools import *; from math import ceil, comb, floor, gcd, inf, isqrt, lcm, sqrt\n"
)
_KEYWORD = r"^(?:(?:pub|async) )*(def|fn|func|function) +"
_LANGUAGE_OF = {"def": "python", "fn": "rust", "func": "go", "function": "javascript"}
_FUTURE = re.compile(r"^from __future__ import .*\n", re.M)
_NOT_CODE = re.compile(r"""//.*|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'""")


@dataclass(frozen=True, kw_only=True)
class CodingTask:
    id: str
    language: str
    prompt: str
    entry_point: str
    """The function that the prompt asks for."""
    hidden_tests: tuple[str, ...] = ()
    """For grading only: they must never reach the loop."""
    visible_tests: tuple[str, ...] = ()
    preamble: str = ""
    """The imports that the benchmark takes for granted."""
    tests_close_function: bool = False
    """The benchmark's tests came with the function's last brace, so a solution may leave it out."""

    def grade(self, solution: str, session: Session, timeout: float = 10) -> TestResult:
        """Run a solution on the hidden tests, or else the visible ones. Gives the first failure, if any."""
        tests = self.hidden_tests or self.visible_tests
        with session:
            results = run_tests_in_session(session, self.program(solution), tests, self.language, timeout)
        return next((result for result in results if not result.passed), results[-1])

    def program(self, solution: str) -> str:
        """The code to test. A solution is the whole function, or the body that continues the prompt."""
        defines = re.compile(rf"{_KEYWORD}{re.escape(self.entry_point)}\b", re.M)
        if self.language != "python":
            whole = defines.search(solution) or self.prompt.strip().rpartition("\n")[2].strip() in solution
            code = solution if whole else self.prompt + solution
            bare = _NOT_CODE.sub("", code)
            unclosed = bare.count("{") > bare.count("}") and (self.tests_close_function or not whole)
            return f"{code}\n}}" if unclosed else code
        if not defines.search(solution) or solution.lstrip("\r\n")[:1].isspace():
            return self.preamble + self.prompt + solution
        # The prompt may start with imports and helpers that the function or its tests use.
        signature = defines.search(self.prompt)
        code = self.preamble + self.prompt[: signature.start() if signature else 0] + solution
        return "".join(_FUTURE.findall(code)) + _FUTURE.sub("", code)


def is_coding_task(row: Row) -> bool:
    # MultiPL-E's own files call their hidden tests `tests`, and are told by `stop_tokens`.
    marks = ("entry_point", "test", "visible_tests", "stop_tokens")
    return "prompt" in row.fields and any(name in row.fields for name in marks)


def coding_task(row: Row, identity: str) -> CodingTask:
    if "plus_input" in row.fields:
        # Its `test` or `assertion` holds only the base tests, whose result must not be reported as its own.
        name = "MBPP+" if identity.lower().startswith("mbpp") else "HumanEval+"
        raise ValueError(
            f"this is {name}, whose added tests are inputs with no expected results. "
            "Grade it with its makers' tool, `evalplus.evaluate`."
        )
    if "test_list" in row.fields:
        name = "MBPP+" if "test" in row.fields else "MBPP"
        raise ValueError(
            f"this is {name} with a prompt in prose, which is not supported. Use MultiPL-E's form of MBPP, "
            "or grade MBPP+ with its makers' tool, `evalplus.evaluate`."
        )
    prompt = row.first("prompt")
    if not isinstance(prompt, str):
        raise row.lacks("prompt")
    prompt = prompt if prompt.endswith("\n") else f"{prompt}\n"
    functions = re.findall(rf"{_KEYWORD}(\w+)", prompt, re.M)
    keyword, last_function = functions[-1] if functions else ("def", "")
    language = find_language(str(row.first("language") or _LANGUAGE_OF[keyword])).name
    named = str(row.first("entry_point") or "").strip()
    hidden, visible = _tests(row, "test", "tests"), _tests(row, "visible_tests")
    if not hidden and not visible:
        raise row.lacks("test", "visible_tests")
    # LeetCode's entry point is the name of its page.
    is_function = named.isidentifier() and (not functions or named in (name for _, name in functions))
    entry_point = named if is_function else last_function
    task = CodingTask(
        id=identity, language=language, prompt=prompt, entry_point=entry_point, visible_tests=visible
    )
    if language != "python":
        closes = any(test.lstrip().startswith("}") for test in hidden)
        hidden = tuple(test.lstrip().removeprefix("}") for test in hidden)
        return replace(task, hidden_tests=hidden, tests_close_function=closes)
    # HumanEval, the form with a canonical solution, imports what it needs.
    preamble = "" if "canonical_solution" in row.fields else _TYPING if hidden else _TYPING + _LEETCODE
    return replace(
        task, hidden_tests=tuple(_calling_check(test, entry_point) for test in hidden), preamble=preamble
    )


def _tests(row: Row, *names: str) -> tuple[str, ...]:
    return tuple(test for test in row.texts(*names) if test.strip())


def _calling_check(test: str, entry_point: str) -> str:
    """HumanEval's tests define `check` and leave the call to the grader."""
    if not re.search(r"^def check\(", test, re.M) or re.search(r"^[ \t]*check\(", test, re.M):
        return test
    return f"{test}\ncheck({entry_point})\n"
