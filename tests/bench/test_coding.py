import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.bench.grading import read_tasks
from reflexion_graph.tools.sandbox import Sandbox
from reflexion_graph.tools.sandbox.session import Session

CHECK = "def check(candidate):\n    assert candidate([1, 2]) == one() + 2\n"
SIGNATURE = 'def total(numbers: List[int]) -> int:\n    """Add them."""\n'
HUMAN_EVAL = {
    "task_id": "a",
    "prompt": f"from typing import List\n\ndef one():\n    return 1\n\n{SIGNATURE}",
    "entry_point": "total",
    "canonical_solution": "    return sum(numbers)",
    "test": CHECK,
}
MULTIPL_E = {
    "name": "a",
    "language": "py",
    "prompt": SIGNATURE,
    "test": f"one = lambda: 1\n{CHECK}check(total)",
}
LEETCODE = {
    "task_id": "a",
    "prompt": SIGNATURE,
    "entry_point": "a-page",
    "visible_tests": ["assert total([1, 2]) == 3"],
}
RUST = {"name": "a", "prompt": "/// Add one.\nfn next(n: i32) -> i32 {\n"}
MAIN = "fn main() {\n    assert_eq!(next(1), 2);\n}"


def task(*rows):
    Path("tasks.jsonl").write_text("\n" * 6 + "\n".join(map(json.dumps, rows)))
    return next(iter(read_tasks("tasks.jsonl").values()))


def grade(task, solution):
    return task.grade(solution, Session(Sandbox()))


@pytest.mark.parametrize(
    "form", [HUMAN_EVAL, MULTIPL_E, LEETCODE], ids=["HumanEval", "MultiPL-E", "LeetCode"]
)
@pytest.mark.parametrize(
    ("solution", "passes"),
    [
        ("    return sum(numbers)", True),
        ("    return add(numbers)\n\ndef add(numbers):\n    return sum(numbers)", True),
        ("def total(numbers: List[int]):\n    return sum(numbers)", True),
        ("from __future__ import annotations\ndef total(numbers):\n    return sum(numbers)", True),
        ("    return max(numbers)", False),
        ("", False),
    ],
)
def test_a_solution_is_a_body_or_a_whole_function(form, solution, passes):
    assert grade(task(form), solution).passed == passes


def test_a_prompt_in_prose_takes_a_whole_function():
    prose = task({"id": 1, "prompt": "Write f.", "entry_point": "f", "test": "assert f() == 1"})
    assert grade(prose, "def f():\n    return 1").passed


def test_hidden_tests_are_in_no_other_field():
    read = task(HUMAN_EVAL)
    assert "candidate" in read.hidden_tests[0]
    assert "candidate" not in repr((read.prompt, read.visible_tests, read.preamble, read.program("")))


def test_leetcodes_function_and_language_come_from_its_prompt():
    read = task({**LEETCODE, "prompt": RUST["prompt"], "entry_point": "page"})
    assert (read.language, read.entry_point, read.hidden_tests) == ("rust", "next", ())


def test_a_table_holds_visible_tests_as_json():
    assert task({**LEETCODE, "visible_tests": '["assert 1", "assert 2"]'}).visible_tests == (
        "assert 1",
        "assert 2",
    )


@pytest.mark.integration
@pytest.mark.parametrize("test", [MAIN, "}\n\n" + MAIN])
@pytest.mark.parametrize("solution", ["n + 1 // }", "n + 1\n}", "pub fn next(n: i32) -> i32 { n + 1 }"])
def test_rusts_closing_brace_may_be_on_either_side(test, solution):
    assert grade(task({**RUST, "test": test}), solution).passed


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"task_id": None}, "no text in `task_id`"),
        ({"prompt": ""}, "no text in `prompt`"),
        ({"test": " "}, "no text in `test`"),
        ({"test": [1]}, "must be text, or a JSON list"),
        ({"language": "cobol"}, "Unknown language"),
    ],
)
def test_a_bad_task_is_refused_with_its_line(change, said):
    with pytest.raises(ValueError, match=f"tasks.jsonl, line 7: .*{said}"):
        task({**HUMAN_EVAL, **change})


def test_two_tasks_cannot_share_an_id():
    with pytest.raises(ValueError, match="line 8: another task"):
        task(HUMAN_EVAL, LEETCODE)


@given(st.sampled_from([HUMAN_EVAL, {**RUST, "test": MAIN}]), st.text("{}\"'/\\\n a"))
def test_a_program_keeps_its_solution_as_it_stands(form, solution):
    assert solution in task(form).program(solution)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[("humaneval-py", 164), ("mbpp-py", 397), ("leetcode-hard-py", 40), ("leetcode-hard-rs", 40)],
        *[("humaneval-rs", 156), ("mbpp-rs", 354), ("humaneval-rs-hardest50", 50)],
    ],
)
def test_every_public_task_file_is_read(benchmark_data, name, count):
    tasks = list(read_tasks(benchmark_data / f"coding/{name}.jsonl").values())
    assert len(tasks) == count
    assert {each.language for each in tasks} == {"rust" if "-rs" in name else "python"}
    assert all(each.entry_point in (each.hidden_tests or each.visible_tests)[0] for each in tasks)
    stub = "    todo!()" if "-rs" in name else "    raise NotImplementedError('not yet implemented')"
    assert "not yet implemented" in grade(tasks[0], stub).output
