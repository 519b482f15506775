"""A task's examples, a writer's tests and a bare body, compiled and run in each language."""

import pytest

from reflexion_graph import Attempt
from reflexion_graph.evaluators import UnitTests
from tests.fakes import scripted

pytestmark = pytest.mark.integration

# The task, a body with a gap for what it adds, and a test with a gap for its argument and result.
LANGUAGES = {
    "rust": (
        "/// >>> size(vec![7, 8])\n/// 2\nfn size(items: Vec<i32>) -> usize {\n",
        "    items.len() + {}",
        "assert_eq!(size(vec![{}]), {});",
    ),
    "javascript": (
        "/**\n * size([7, 8]) // => 2\n */\nfunction size(items) {\n",
        "  return items.length + {};",
        "assert.strictEqual(size([{}]), {});",
    ),
    "cpp": (
        "#include <vector>\n// size_of({7, 8}) == 2\nint size_of(std::vector<int> items) {\n",
        "    return items.size() + {};",
        "assert(size_of({{{}}}) == {});",
    ),
    "java": (
        "class Solution {\n    // size(new int[]{7, 8}) returns 2\n    static int size(int[] items) {\n",
        "        return items.length + {};",
        "assertEquals({1}, Solution.size(new int[]{{{0}}}));",
    ),
    "go": (
        "package main\n\n// Size([]int{7, 8}) -> 2\nfunc Size(items []int) int {\n",
        "\treturn len(items) + {}",
        "assertEqual(Size([]int{{{}}}), {})",
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_an_example_decides_and_written_tests_inform(language):
    task, body, test = LANGUAGES[language]
    written = [test.format("1", 1), test.format("7,8", 5), test.format("2", 9)]
    evaluator = UnitTests(writer=scripted("\n".join(written)), language=language, timeout=60)
    right, wrong = (evaluator(Attempt(task, body.format(extra))) for extra in (0, 40))
    assert (right.passed, right.evidence) == (True, "examples"), right.feedback
    assert "Failed 1 of 2 tests that a model wrote" in right.feedback
    assert not wrong.passed
    assert "42" in wrong.feedback


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_test_that_does_not_parse_is_the_users_mistake(language):
    task, body, test = LANGUAGES[language]
    with pytest.raises(ValueError, match="cannot be run"):
        UnitTests(test.format("1", "1 +"), language=language, examples=False)(Attempt(task, body.format(0)))


def test_a_missing_function_is_a_wrong_answer():
    verdict = UnitTests("assert_eq!(one(), 1);", language="rust")(Attempt("", "fn uno() -> i32 { 1 }"))
    assert not verdict.passed
    assert "cannot find function `one`" in verdict.feedback


def test_a_written_test_of_the_wrong_type_does_not_condemn_right_code():
    writer = scripted('assert_eq!(one(), 1);\nassert_eq!(one(), "1");')
    assert UnitTests(writer=writer, language="rust")(Attempt("", "fn one() -> i32 { 1 }")).passed


def test_a_written_test_of_a_function_that_the_answer_lacks_still_counts():
    evaluator = UnitTests(writer=scripted("assert_eq!(one(), 1);\nassert_eq!(two(), 2);"), language="rust")
    assert not evaluator(Attempt("Write one() and two().", "fn one() -> i32 { 1 }")).passed


def test_an_example_that_does_not_fit_the_tasks_own_signature_does_not_condemn_right_code():
    task = "/// half(4) -> 2\nfn half(n: f64) -> f64 {\n"
    evaluator = UnitTests(language="rust")
    with pytest.raises(ValueError, match="no test compiles"):
        evaluator(Attempt(task, "    n / 2.0"))
    assert not evaluator(Attempt(task, "fn half(n: &str) -> f64 { 2.0 }")).passed


@pytest.mark.parametrize(
    ("language", "task", "body"),
    [
        ("rust", "impl Solution {\n    // f(0.1) -> 0.3\n    fn f(n: f64) -> f64 {\n", "        n * {}.0"),
        ("javascript", "// f(0.1) -> 0.3\nfunction f(n) {\n", "    return n * {};"),
        ("cpp", "// f(1) -> {1, 3}\nstd::vector<int> f(int n) {\n", "    return {{n, {}}};"),
        (
            "java",
            "class Solution {\n    // f(0.1) -> 0.3\n    double f(double n) {\n",
            "        return n * {};",
        ),
        ("go", "// f(0.1) -> 0.3\nfunc f(n float64) float64 {\n", "\treturn n * {}"),
    ],
)
def test_an_example_may_be_of_a_float_a_method_or_a_braced_list(language, task, body):
    right, wrong = (UnitTests(language=language, timeout=60)(Attempt(task, body.format(n))) for n in (3, 4))
    assert (right.passed, wrong.passed) == (True, False), right.feedback


def test_a_test_that_needs_jest_is_no_wrong_answer():
    evaluator = UnitTests("test('one', () => expect(one()).toBe(1));", language="javascript")
    with pytest.raises(ValueError, match="test is not defined"):
        evaluator(Attempt("", "const one = () => 1;"))


@pytest.mark.parametrize(
    ("language", "name", "test", "code"),
    [
        ("javascript", "parseInt", "assert.equal(parseInt('7'), 7);", "const {} = (text) => +text;"),
        ("go", "max", "assertEqual(max(1, 2), 2)", "func {}(a, b int) int {{ return b }}"),
    ],
)
def test_the_languages_own_function_does_not_pass_for_the_tasks(language, name, test, code):
    tests = UnitTests(test, language=language, timeout=60)
    right, wrong = (tests(Attempt(f"Write {name}.", code.format(each))) for each in (name, "other"))
    assert right.passed, right.feedback
    assert wrong.feedback == f"The code does not define {name}."
