from pathlib import Path

import pytest
from langchain_core.exceptions import ModelError

from reflexion_graph import Attempt, create_reflexion
from reflexion_graph.evaluators import UnitTests
from reflexion_graph.evaluators.code.blame import undefined
from reflexion_graph.evaluators.protocol import ReadsCode
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted

TASK = "Write add(a, b)."
WITH_EXAMPLE = f"{TASK} For example, add(2, 2) -> 4."
RIGHT = "def add(a, b):\n    return a + b"
PRODUCT = "def add(a, b):\n    return a * b"
PYTEST_FILE = """\
import pytest
from calculator import add

@pytest.mark.parametrize("a, b, total", [(2, 2, 4), (1, 2, 3)])
def test_add(a, b, total):
    assert add(a, b) == total
"""


def writer(*tests):
    return scripted("Reasoning first.\n```python\n" + "\n".join(tests) + "\n```")


def solve(evaluator, *replies, **given):
    graph = create_reflexion(
        scripted(*replies),
        reflector=scripted("Add."),
        evaluator=evaluator,
        memory=WindowMemory(),
        max_trials=3,
    )
    return graph.invoke({"task": TASK, **given})


def test_feedback_names_each_failed_test_with_its_value_and_how_far_to_trust_it():
    evaluator = UnitTests(
        ["assert add(1, 2) == 3", "assert add(0, 0) == 0"], writer=writer("assert add(3, 3) == 7")
    )
    verdict = evaluator(Attempt(WITH_EXAMPLE, f"Here:\n```python\n{PRODUCT}\n```"))
    given, examples, written = verdict.feedback.split("\n\n")
    assert (verdict.passed, verdict.evidence) == (False, "given_tests")
    assert given == (
        "Failed 1 of 2 given tests. These are trusted, so the code must change.\n"
        "assert add(1, 2) == 3\n"
        "    add(1, 2) returned 2"
    )
    assert examples == "Passed 1 of 1 examples in the task."
    assert "doubtful" in written
    assert written.endswith("add(3, 3) returned 9")


@pytest.mark.parametrize(
    ("task", "settings", "passed", "evidence"),
    [
        (WITH_EXAMPLE, {"tests": "assert add(1, 2) == 3"}, True, "given_tests"),
        (f"{TASK} add(5, 5) -> 0", {"tests": "assert add(1, 2) == 3"}, False, "given_tests"),
        (WITH_EXAMPLE, {}, True, "examples"),
        (TASK, {}, False, "written_tests"),
        (WITH_EXAMPLE, {"examples": False}, False, "written_tests"),
        (WITH_EXAMPLE, {"require_all": True}, False, "examples"),
    ],
)
def test_written_tests_decide_only_alone_or_if_all_are_required(task, settings, passed, evidence):
    verdict = UnitTests(writer=writer("assert add(3, 3) == 7"), **settings)(Attempt(task, RIGHT))
    assert (verdict.passed, verdict.evidence) == (passed, evidence)


@pytest.mark.parametrize("name", ["add", "pow"])
@pytest.mark.parametrize("given", ["assert {}(2, 2) == 4", "assert {}(1, 2)", "assert {}(1, 2) > 0"])
def test_code_that_passes_the_given_test_and_breaks_an_example_fails(name, given):
    task = f'def {name}(a, b):\n    """\n    >>> {name}(1, 2)\n    3\n    """\n'
    right, wrong = (UnitTests(given.format(name))(Attempt(task, f"    return a {sign} b")) for sign in "+*")
    assert (right.passed, wrong.passed) == (True, False)
    assert "Failed 1 of 1 examples in the task" in wrong.feedback


@pytest.mark.parametrize(
    ("task", "tests"),
    [
        ("Write sum(items).", "assert sum([1, 2]) == 3"),
        ("Schreibe sum.", "assert sum([1, 2]) == 3"),
        ("Write total(items) and sum(items).", "def test_both():\n    assert sum([1]) == total([1])"),
        ("def sum(items):\n", "items = [1, 2]\nassert sum(items) == 3"),
        ("Write a function named sum.\n>>> sum([1, 2])\n3", None),
    ],
)
def test_a_builtin_does_not_pass_for_the_function_that_was_asked_for(task, tests):
    total = "def total(items):\n    return items[0] + total(items[1:]) if items else 0"
    verdict = UnitTests(tests)(Attempt(task, total))
    assert (verdict.passed, verdict.feedback) == (False, "The code does not define sum.")
    assert UnitTests(tests)(Attempt(task, f"{total}\nsum = total")).passed


@pytest.mark.parametrize("test", ["assert add(1, 2) == sum([1, 2])", "n = add(1, 2)\nassert sum([n]) == 3"])
def test_a_test_may_use_a_builtin_that_the_task_only_mentions(test):
    assert UnitTests(test)(Attempt(f"{TASK} It is like sum(items).", RIGHT)).passed


def test_no_number_of_written_tests_outweighs_one_given_test():
    evaluator = UnitTests(
        ["assert add(1, 2) == 3", "assert add(0, 0) == 1"],
        writer=writer(*(f"assert add({n}, 1) == {n}" for n in range(2, 8))),
    )
    right, product, neither = (evaluator(Attempt(TASK, code)) for code in (RIGHT, PRODUCT, "add = print"))
    assert right.score > product.score > neither.score == 0


def test_where_every_test_must_pass_none_is_called_doubtful():
    evaluator = UnitTests(writer=writer("assert add(3, 3) == 7"), require_all=True)
    verdict = evaluator(Attempt(WITH_EXAMPLE, RIGHT))
    assert "Failed 1 of 1 tests that a model wrote. Every test must pass.\n" in verdict.feedback


def test_what_contradicts_a_more_trusted_test_is_dropped():
    tests = writer("assert add(1,2) == 4", "assert 5 == add(2, 2)", "assert add(0, 0) == 0")
    evaluator = UnitTests("assert add(1, 2) == 3", writer=tests, require_all=True)
    verdict = evaluator(Attempt(f"{WITH_EXAMPLE} And add(1, 2) -> 12.", RIGHT))
    assert verdict.passed
    assert verdict.details == {"written_tests": ["assert add(0, 0) == 0"]}


def test_tests_are_written_once_from_the_task_alone():
    tests = writer(*(f"assert add({n}, 1) == {n + 1}" for n in range(2, 12)))
    result = solve(
        UnitTests(writer=tests), "No idea.", PRODUCT, RIGHT, tests=["assert add(1, 2) == 3"], reference="s3"
    )
    [prompt] = tests.prompts
    assert TASK in prompt
    assert not any(hidden in prompt for hidden in ("return a", "s3", "No idea"))
    assert (result["answer"], result["best_trial"]) == (RIGHT, 3)
    assert [len(trial["details"]["written_tests"]) for trial in result["trials"]] == [6, 6, 6]


def test_the_writer_is_not_shown_the_given_tests_and_its_prompt_can_be_replaced():
    tests = writer("assert add(1, 1) == 2")
    UnitTests("assert add(40, 2) == 42", writer=tests, prompt="{language}: {task}")(Attempt("{add}", RIGHT))
    assert tests.prompts == ["python: {add}"]


def test_right_code_is_returned_though_a_wrong_test_never_lets_it_pass():
    evaluator = UnitTests(
        writer=writer("assert add(1, 2) == 3", "assert add(2, 3) == 5", "assert add(3, 3) == 9")
    )
    result = solve(evaluator, RIGHT, PRODUCT)
    assert (result["success"], result["answer"]) == (False, RIGHT)


def test_an_endless_loop_in_one_test_does_not_hide_the_rest():
    code = "def add(a, b):\n    while a < 0:\n        pass\n    return 1 // a"
    tests = "assert add(-1, 0) == -1\nassert add(0, 0) == 0\nassert add(1, 0) == 1"
    verdict = UnitTests(tests, timeout=2)(Attempt(TASK, code))
    assert verdict.score == pytest.approx(1 / 3)
    assert "ZeroDivisionError" in verdict.feedback


def test_code_that_does_not_load_is_told_so_once():
    verdict = UnitTests(["assert add(1, 2)", "assert add(2, 2)"])(Attempt(TASK, "def add(a, b)\n    pass"))
    assert (verdict.passed, verdict.feedback.count("SyntaxError")) == (False, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_pytest_file_may_be_a_path_and_each_of_its_tests_counts(encoding):
    path = Path("test_add.py")
    path.write_text(PYTEST_FILE, encoding, newline="\r\n")  # noqa: ASYNC240
    verdict = await UnitTests(path).acall(Attempt(TASK, PRODUCT))
    assert (verdict.passed, verdict.score) == (False, 0.5)
    assert "test_add[1-2-3]" in verdict.feedback


def test_a_lone_surrogate_in_the_code_keeps_its_value():
    assert UnitTests("assert ord(f()) == 0xD800")(Attempt("Write f().", "def f(): return '\ud800'")).passed


def test_the_tests_of_a_run_add_to_those_of_the_evaluator():
    verdict = UnitTests("assert add(0, 0) == 0")(Attempt(TASK, RIGHT, tests=PYTEST_FILE))
    assert verdict.feedback == "Passed 3 of 3 given tests."


def test_a_string_in_the_input_is_never_a_path():
    Path("test_add.py").write_text(PYTEST_FILE)
    result = solve(UnitTests(), RIGHT, tests="test_add.py")
    assert result["stop_reason"] == "evaluator_error"
    assert "checks nothing" in result["error"]


@pytest.mark.parametrize(
    ("evaluator", "error"),
    [
        (UnitTests(), "nothing to test with"),
        (UnitTests(writer=scripted("I cannot.")), "wrote no usable test"),
        (UnitTests(["assert add(1, 2 == 3"]), "not Python"),
        (UnitTests(["def helper():\n    assert add(1, 2) == 3"]), "checks nothing"),
        (UnitTests("import no_such_package\nassert add(1, 2) == 3"), "No module named 'no_such_package'"),
        (UnitTests("def test_add(database):\n    assert add(1, 2) == 3", timeout=60), "fixture 'database'"),
        (UnitTests(Path("missing.py")), "missing.py"),
    ],
)
def test_a_lack_of_usable_tests_is_a_broken_evaluator_and_not_a_wrong_answer(evaluator, error):
    result = solve(evaluator, RIGHT)
    assert (result["stop_reason"], result["success"], result["answer"]) == ("evaluator_error", False, RIGHT)
    assert error in result["error"]


@pytest.mark.parametrize(
    "code", ["def plus(a, b):\n    return a + b", "def add(a, b):\n    import no_such_package\n    return 3"]
)
def test_an_import_that_fails_because_of_the_answer_is_a_wrong_answer(code):
    assert not UnitTests("from calculator import add\nassert add(1, 2) == 3")(Attempt(TASK, code)).passed


def test_an_error_of_the_writer_is_raised():
    with pytest.raises(ModelError):
        solve(UnitTests(writer=scripted(ModelError("No quota."))), RIGHT)


def test_the_trusted_tests_are_known_before_any_model_is_called():
    evaluator = UnitTests(writer="openai:never-opened", language="PY")
    assert isinstance(evaluator, ReadsCode)
    assert evaluator.trusted_tests(TASK) == []
    assert evaluator.trusted_tests(WITH_EXAMPLE, "assert add(0, 1)") == [
        "assert add(0, 1)",
        "assert add(2, 2) == 4",
    ]


def test_a_signature_may_use_typing_without_an_import():
    task = "def first(items: List[int]) -> Optional[int]:\n"
    assert UnitTests("assert first([1]) == 1")(Attempt(task, "    return items[0]")).passed


@pytest.mark.parametrize("settings", [{"language": "cobol"}, {"timeout": 0}, {"prompt": "{answer}"}])
def test_mistakes_in_the_settings_are_refused_at_once(settings):
    with pytest.raises(ValueError, match=r"Unknown language|timeout|unknown field"):
        UnitTests(**settings)


@pytest.mark.parametrize(
    "demo",
    [
        "n = int(input())\nprint(half(n))",
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('n')\nparser.parse_args()",
        "assert half(3) == 1",
        "import unittest\nunittest.main()",
    ],
)
def test_code_whose_demo_stops_it_from_loading_is_not_solved(demo):
    verdict = UnitTests("assert half(4) == 2")(Attempt("Halve.", f"def half(n):\n    return n / 2\n{demo}"))
    assert not verdict.passed
    assert "no example calls" in verdict.feedback


def test_a_right_draft_does_not_save_a_wrong_answer():
    reply = "```python\ndef one(): return 1\n```\nOops:\n```python\ndef one(): return 2\n```"
    assert not UnitTests("assert one() == 1")(Attempt("Write one().", reply)).passed


def test_a_test_that_returns_false_fails():
    tests = UnitTests("def test_one():\n    return one() == 1")
    right, wrong = (tests(Attempt("Write one().", f"def one(): return {n}")) for n in (1, 2))
    assert right.passed
    assert "the test returned False" in wrong.feedback


@pytest.mark.parametrize(
    ("language", "code", "lacking"),
    [
        ("javascript", "module.exports = { max: (a, b) => b };", set()),
        ("javascript", "module.exports = { max(a, b) { return b; } };", set()),
        ("java", "class A {\n  static int max(int a, int b) throws Exception { return b; }\n}", set()),
        ("rust", "fn max(a: i32, b: i32) -> i32 { b }", set()),
        ("cpp", "int larger(int a, int b) { return max(a, b); }  // max", {"max"}),
    ],
)
def test_in_other_languages_only_a_name_that_is_bound_nowhere_is_undefined(language, code, lacking):
    assert (
        undefined(["assert(max(1, 2) == 2);"], code=code, task="Write max(a, b).", language=language)
        == lacking
    )
