import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from reflexion_graph.tools.sandbox._inside import landlock

TASKS = [
    {"task_id": "add", "prompt": "def add(a, b):\n", "test": "def check(f):\n    assert f(1, 2) == 3"},
    {"task_id": "neg", "prompt": "def neg(a):\n", "visible_tests": ["assert neg(1) == -1"]},
]
RIGHT, WRONG = {"id": "add", "solution": "    return a + b"}, {"id": "add", "solution": "    return a"}


def grade(solutions, *options):
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, TASKS)))
    Path("solutions.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, solutions)).encode()))
    return CliRunner().invoke(main, ["grade", "tasks.jsonl", "solutions.jsonl.gz", *options])


def test_it_names_failures_and_says_what_the_count_rests_on():
    ran = grade([WRONG, {"task_id": "neg", "completion": "    return -a"}])
    assert ran.exit_code == 0
    assert ran.stdout == (
        "Failed add: f(1, 2) returned 1\n"
        "1 of 2 solutions passed (50.0%).\n"
        "Graded on visible tests, for want of hidden ones: 1 of 2 tasks. "
        "A solution that passes them may still be wrong.\n"
    )
    assert "Graded 2 of 2" in ran.stderr


def test_json_holds_every_result_in_order_and_pass_at_k():
    report = json.loads(
        grade([WRONG, RIGHT, {"id": "add", "solution": None}, WRONG], "--json", "-k1", "-k2").stdout
    )
    assert (report["total"], report["passed"], report["pass_at_k"]) == (4, 1, {"1": 0.25, "2": 0.5})
    assert [row["passed"] for row in report["results"]] == [False, True, False, False]
    assert report["results"][1] == {
        "id": "add",
        "passed": True,
        "sample": 1,
        "tests": "hidden",
        "timed_out": False,
        "output": "",
    }
    assert report["notes"] == ["Not counted, for want of a solution: 1 of 2 tasks."]


def test_pass_at_k_is_shown_when_a_task_has_several_solutions():
    assert "pass@1 50.0%  pass@2 100.0%" in grade([RIGHT, WRONG]).stdout
    assert "pass@2 100.0%" in grade([{"id": "add", "solutions": ["", RIGHT["solution"]]}]).stdout


def test_a_solution_cannot_drive_the_terminal():
    assert "\\x1b[2J" in grade([{"id": "add", "solution": "    raise ValueError('\\x1b[2J')"}]).stdout


@pytest.mark.parametrize(
    ("solutions", "options", "said"),
    [
        ([RIGHT, {"id": "sub", "solution": ""}], [], "line 2: no task has the id sub"),
        ([{"id": "add", "code": ""}], [], "no `solution` or `completion`. Its fields are: id, code."),
        ([{"id": "add", "solution": 3}], [], "`solution` must be text"),
        ([], [], "holds no solutions"),
        ([RIGHT], ["-k", "2"], "pass@2 needs that many solutions a task, but add has 1."),
        ([RIGHT], ["--unconfined", "--container", "python"], "not both"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(solutions, options, said):
    ran = grade(solutions, *options)
    assert (ran.exit_code, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert said in ran.stderr


def test_with_no_confinement_it_runs_only_when_told_to(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    refused = grade([RIGHT])
    assert (refused.exit_code, "--unconfined" in refused.stderr) == (2, True)
    assert "1 of 1 solutions passed" in grade([RIGHT], "--unconfined").stdout


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"task_id": "HumanEval/0", "base_input": [[1, 2]], "plus_input": [[0, 0]]}, "HumanEval+"),
        ({"task_id": "Mbpp/2", "base_input": [[1, 2]], "plus_input": {}}, "MBPP+"),
        ({"task_id": 2, "prompt": "Add two numbers.", "test_list": ["assert add(1, 2) == 3"]}, "MBPP+"),
    ],
)
def test_evalplus_is_refused_by_name_and_not_graded_on_its_base_tests(fields, name):
    Path("plus.jsonl").write_text(json.dumps({**TASKS[0], "solution": RIGHT["solution"], **fields}))
    ran = CliRunner().invoke(main, ["grade", "plus.jsonl", "plus.jsonl"])
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert f"this is {name}" in ran.stderr
