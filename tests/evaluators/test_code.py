import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph import Attempt
from reflexion_graph.evaluators import UnitTests
from reflexion_graph.evaluators.answer_format import code_reader
from reflexion_graph.evaluators.whole_file import file_text

TASK = "Write add(a, b)."
ADD = "def add(a, b):\n    return a + b"
WRONG = "def add(a, b):\n    return a - b"
STUB = '''from typing import List


def double(n):
    return 2 * n


def total(numbers: List[int]) -> int:
    """Twice the sum.
    >>> total([1])
    2
    """
'''


def fenced(code, tag="python"):
    return f"```{tag}\n{code}\n```\n"


def extracted(reply, task=TASK, language="python"):
    extract = UnitTests(language=language).extract
    code = extract(reply, task)
    assert extract(code, task) == code
    return code


def run(code, expression):
    """Only for the fixed strings of this file."""
    namespace = {}
    exec(code, namespace)
    return eval(expression, namespace)


@pytest.mark.parametrize(
    "reply",
    [
        ADD,
        fenced(ADD),
        fenced(ADD, ""),
        fenced(ADD, "Python3"),
        fenced(ADD, 'py title="add.py"'),
        fenced(ADD).replace("\n", "\r\n"),
        f"~~~python\n{ADD}\n~~~",
        f"````python\n{ADD}\n````",
        f"Here it is: ```python\n{ADD}```",
        f"Sure!\n```python\n{ADD}",
        f"{ADD}\n```",
        "1. Write it:\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
        "Like so:\n\n    def add(a, b):\n        return a + b",
        f"Here's the function (it's short):\n\n{ADD}\n\nIt adds a and b.\n- a: a number\n  and more",
        f"here is the code:\n{ADD}\nHope this helps",
        f"<think>\n{fenced(WRONG)}</think>\n{fenced(ADD)}",
        f"{fenced('pip install nothing', 'bash')}{fenced(ADD)}{fenced('print(add(1, 2))')}{fenced('3', '')}",
        fenced(ADD) + fenced("from solution import add\n\ndef test_add():\n    assert add(1, 2) == 3"),
        fenced(ADD) + fenced(">>> add(1, 2)\n3"),
        fenced(ADD) + fenced("def add(a, b):\n    ..."),
        "return a + b",
        f"Вот функция:\n{ADD}\n它把两个数相加。",
        f"Aquí está la función:\n{ADD}",
        f"{ADD}\n```\nThat adds them.",
        f"```python\n{ADD}``` Enjoy!",
        "> ```python\n> def add(a, b):\n>     return a + b\n> ```",
        f"```python\n{ADD}<|im_end|>",
        fenced(ADD) + "Once more:\n" + fenced(ADD),
        fenced(ADD) + "This line names it:\n" + fenced("def add(a, b):"),
        fenced(ADD) + fenced("def demo():\n    print(add(input(), 1))\n\ndemo()"),
    ],
)
def test_the_function_is_found_however_it_is_wrapped(reply):
    assert extracted(reply) == ADD


@pytest.mark.parametrize(
    "reply",
    [
        fenced(ADD) + "A frequent mistake:\n" + fenced(WRONG),
        fenced(WRONG) + "Wait, that subtracts.\n" + fenced(ADD),
        fenced("    return a - b") + fenced("    return a + b"),
        fenced(f"def one():\n    return 0\n{ADD}") + "Oops:\n" + fenced("def one():\n    return 1"),
    ],
)
def test_a_reply_with_two_solutions_is_kept_whole_and_asked_for_again(reply):
    assert extracted(reply) == reply
    verdict = UnitTests("assert add(0, 0) == 0")(Attempt(TASK, reply))
    assert (verdict.passed, verdict.evidence) == (False, "given_tests")
    assert "Send exactly one code block" in verdict.feedback


@pytest.mark.parametrize(
    "reply",
    [
        "const plus = (x) => x + b;\nreturn plus(a);",
        "function plus(x) { return x + b; }\nreturn plus(a);",
        "```js\n  return a + b;\n```\n```js\nconsole.log(add(1, 2));\n```",
    ],
)
def test_a_body_in_braces_may_define_helpers_or_stand_beside_its_use(reply):
    code = UnitTests(language="javascript").extract(reply, "function add(a, b) {\n")
    assert code.startswith("function add(a, b) {\n")
    assert code.endswith(";\n}")


@pytest.mark.parametrize(
    "reply",
    [
        "```def add(a, b): return a + b```",
        "Here:\n```python def add(a, b): return a + b```",
        "def add(a, b):\n    a += b\n    return a```\nThat adds them.",
        fenced("  def add(a, b):\n      '''Adds\nthem.'''\n      return a + b"),
    ],
)
def test_no_line_is_lost_to_an_odd_fence_or_margin(reply):
    assert run(extracted(reply), "add(1, 2)") == 3


def test_an_evaluator_of_the_users_own_gets_the_last_solution():
    assert code_reader("python", None).extract(fenced(WRONG) + fenced(ADD), TASK) == ADD


def test_blocks_are_joined_and_their_usage_is_left_out():
    reply = (
        fenced("import math")
        + fenced("SCALE = 2")
        + fenced("def root(n):\n    return math.sqrt(n)")
        + fenced("def add(a, b):\n    return SCALE * root(a + b)")
        + fenced("total = add(input(), 2)\nprint(total)")
        + fenced("4.0", "text")
    )
    assert run(extracted(reply), "add(1, 3)") == 4


def test_the_users_own_code_is_not_the_answer():
    assert extracted(fenced(ADD) + fenced(WRONG), f"Mend add.\n{fenced(WRONG)}") == ADD


def test_a_block_is_kept_as_written():
    setup = "try:\n    from math import prod\nexcept ImportError:\n    prod = None\n"
    setup += "SQUARES = {}\nfor n in range(4):\n    SQUARES[n] = n * n"
    code = "def add(a, b):\n    return prod([SQUARES[a], b])"
    assert extracted(fenced(f"{setup}\n{code}") + fenced("def show():\n    add(1, 2)")) == f"{setup}\n{code}"


def test_a_block_of_tests_lends_no_imports():
    code = "class A {\n    static int one() { return 1; }\n}"
    tests = "import static org.junit.Assert.*;\nclass ATest {}"
    assert extracted(fenced(code, "java") + fenced(tests, "java"), "Write one().", "java") == code


def test_a_fence_in_a_string_does_not_end_the_block():
    code = f'PAGE = """\n```\ntext\n```\n"""\n{ADD}'
    assert extracted(fenced(code) + "Done.") == code


@pytest.mark.parametrize("wrap", [str, fenced])
def test_a_fence_inside_a_docstring_is_part_of_the_code(wrap):
    code = 'def add(a, b):\n    """Use:\n    ```python\n    add(1, 2)\n    ```\n    """\n    return a + b'
    assert extracted(wrap(code)) == code


@pytest.mark.parametrize(
    "reply",
    [
        "    return double(sum(numbers))",
        "return double(sum(numbers))",
        "\treturn double(sum(numbers))",
        "  n = sum(numbers)\n  return double(n)",
        "    total = sum(numbers)\n    return double(total)",
        "n = sum(numbers)\n    return double(n)",
        "for n in numbers:\n        pass\n    return double(sum(numbers))",
        "    def inner():\n        return sum(numbers)\n    return double(inner())",
        "The body:\n    return double(sum(numbers))\nThat is all.",
        fenced("    return double(sum(numbers))") + fenced("print(total([1]))"),
        fenced("import math") + fenced("    return double(math.fsum(numbers))"),
        fenced("    def up(n):\n        return 2 * n") + fenced("    return up(sum(numbers))"),
        "def inner():\n    return sum(numbers)\nreturn double(inner())",
        "total = sum(numbers)\nreturn double(total)",
        "    def inner():\n        return sum(numbers)\n    return up(inner())\ndef up(n): return 2 * n",
        "def total(numbers: List[int]) -> int:\n    return double(sum(numbers))",
        '"""Totals."""\nfrom __future__ import annotations\ndef total(n: List): return 2 * sum(n)',
    ],
)
@pytest.mark.parametrize(
    "task", [STUB, f"Complete this:\n{fenced(STUB + '    pass')}", f"Finish it.\n\n{STUB}"]
)
def test_a_reply_gets_the_signature_imports_and_helpers_of_its_task(reply, task):
    assert run(extracted(reply, task), "total([1, 2])") == 6


@pytest.mark.parametrize(
    "body", ["    found = []\n\n    def visit(n):\n        found.append(n)", "    # Later."]
)
def test_a_body_that_returns_nothing_is_still_a_body(body):
    assert extracted(body, STUB).endswith(f'"""\n{body}')


def test_a_stub_may_begin_with_an_import():
    task = 'def root(n):\n    import math\n    """The square root."""\n'
    assert run(extracted("    return math.sqrt(n)", task), "root(4)") == 2


def test_the_answers_own_helper_replaces_that_of_the_task():
    code = extracted("def double(n):\n    return n\n\ndef total(numbers):\n    return double(1)", STUB)
    assert code.count("def double") == 1


def test_a_helper_that_only_the_tests_use_comes_along():
    assert run(extracted("def total(numbers):\n    return 0", STUB), "double(2)") == 4


def test_code_that_the_task_only_shows_is_not_added():
    task = f"Replace this with add(a, b).\n{fenced('b = len(items)' + chr(10) + 'def plus(a, b): return 0')}"
    assert extracted(ADD, task) == ADD


def test_a_body_goes_into_the_method_of_its_class():
    code = extracted(
        "        return a + b", "class Solution:\n    def add(self, a: int, b: int) -> int:\n        "
    )
    assert run(code, "Solution().add(1, 2)") == 3


def test_broken_code_is_kept_for_the_compiler_to_explain():
    broken = "def add(a, b)\n    return (a +"
    assert extracted("Here:\n```python\n" + broken) == broken


@pytest.mark.parametrize("reply", ["", "  \n", "I cannot help with that.", "<think>Let me see, def add("])
def test_a_reply_with_no_code_gives_none(reply):
    assert extracted(reply, STUB) == ""


SIGNATURES = {
    "rust": ("use std::cmp::max;", "fn top(a: i32, b: i32) -> i32 {", "    max(a, b)"),
    "javascript": ('const { max } = require("./m");', "function top(a, b) {", "    return max(a, b);"),
    "cpp": ("#include <algorithm>", "int top(int a, int b) {", "    return std::max(a, b);"),
    "java": ("import java.util.*;", "static int top(int a, int b) {", "    return Math.max(a, b);"),
    "go": ('import "math"', "func top(a, b float64) float64 {", "    return math.Max(a, b)"),
}


@pytest.mark.parametrize("language", SIGNATURES)
def test_each_braced_language_is_completed_from_its_task(language):
    imports, head, body = SIGNATURES[language]
    task, function = f"{imports}\n\n{head}\n", f"{head}\n{body}\n}}"
    for reply in (
        body,
        f"{body}\n}}",
        function,
        f"Here's how I would do it:\n{function}\nThis returns the larger one (of two).",
        fenced(function, language) + fenced("top(1, 2);", language),
    ):
        assert extracted(reply, task, language) == f"{imports}\n\n{function}"


def test_braces_in_strings_and_comments_do_not_count():
    body = "    let _ = ('{', \"{{\"); // {\n    s"
    head = "fn same<'a>(s: &'a str) -> &'a str {"
    assert extracted(body, head, "rust") == f"{head}\n{body}\n}}"


def test_go_borrows_the_package_and_only_the_imports_that_it_uses():
    task = 'package main\n\nimport (\n\t"fmt"\n\t"strings"\n)\n\nfunc Up(s string) string {\n'
    function = "func Up(s string) string {\n\treturn strings.ToUpper(s)\n}"
    assert extracted(function, task, "go") == f'package main\nimport "strings"\n\n{function}'


def test_any_other_language_gets_its_likeliest_block():
    reply = (
        fenced("a: 1\nb: 1", "yaml") + fenced("a: 1\nb: 2", "yaml") + fenced("yamllint settings.yml", "sh")
    )
    assert file_text(reply, "", None) == "a: 1\nb: 2"


@pytest.mark.parametrize(
    ("language", "tag", "code", "usage"),
    [
        ("ts", "typescript", "export const one = (): number => 1", "one()"),
        ("sh", "bash", "for name in *; do echo $name; done", "sh list.sh"),
        ("sql", "sql", "SELECT name FROM orders", "SELECT 1"),
    ],
)
def test_a_short_usage_in_the_same_language_is_not_the_answer(language, tag, code, usage):
    assert file_text(fenced(code, tag) + fenced(usage, language), "", language) == code


def test_markdown_keeps_its_own_fences():
    page = "# Use\n\n```sh\nmake\n```"
    assert file_text(f"````markdown\n{page}\n````", "", "markdown") == page


FRAGMENTS = [
    *(
        "```",
        "```python",
        "~~~",
        "\n",
        "\n\n",
        "    ",
        "\t",
        '"""',
        "'",
        '"',
        "\\",
        "(",
        ")",
        "{",
        "}",
        "#",
        "//",
    ),
    *(
        "/*",
        "<think>",
        "</think>",
        "Here it is:",
        "return 1",
        "x = 1",
        "import os",
        "@",
        "\x00",
        "\ud800",
        "\x0c",
    ),
    *(ADD, STUB, "def total(", "class A:", "fn top() {", "int top() {", "package main", "function top() {"),
]
soup = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


@given(soup, soup, st.sampled_from(["python", *SIGNATURES]))
def test_no_reply_or_task_crashes_the_reader(reply, task, language):
    assert isinstance(UnitTests(language=language).extract(reply, task), str)


@given(
    st.lists(st.sampled_from([ADD, WRONG, "import os", "X = 1", "print(add(1, 2))", "3", "    return 1"])),
    st.sampled_from(["", "Here it is:\n", "Sure. That was wrong, so I fixed it.\n"]),
    st.sampled_from([TASK, STUB, ""]),
)
def test_extracting_twice_changes_nothing(blocks, prose, task):
    extracted("".join(prose + fenced(block) for block in blocks), task)


def test_a_farewell_after_a_fence_that_was_never_closed_is_not_code():
    reply = "Here it is:\n```\ndef double(n):\n    return 2 * n\n\nI hope this helps! Ask me anything else."

    assert extracted(reply, "Write double(n).") == "def double(n):\n    return 2 * n"
