import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.evaluators.code.given import given_tests
from reflexion_graph.evaluators.code.python import parsed

ONE = "assert f(1) == 1"


def test_a_string_of_assertions_is_split_and_each_keeps_the_imports():
    source = "  import math\r\n  assert f('é') == 1; assert f(\r\n    2) == 4\r\n"
    assert given_tests(source, "", "python") == [
        "import math\nassert f('é') == 1",
        "import math\nassert f(\n  2) == 4",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "stack = Stack([1])\nassert stack.pop() == 1\nassert stack.empty()",
        "assert f(1); n = 2\nassert f(n)",
        "import math; n = 2\nassert f(n)\nassert f(1)",
        "asserted = f(1)\nassert asserted",
    ],
)
def test_assertions_that_share_state_stay_together(source):
    assert given_tests(source, "", "python") == [source]


def test_a_check_function_that_nothing_calls_is_called_on_the_tasks_function():
    source = "METADATA = {}\ndef check(candidate):\n    assert candidate(1) == 1"
    assert given_tests(source, "def f(n):\n", "python") == [f"{source}\n\ncheck(f)"]
    with pytest.raises(ValueError, match="never call it"):
        given_tests(source, "Square it.", "python")


@pytest.mark.parametrize(
    ("language", "test"),
    [
        *(
            ("python", test)
            for test in ("f(1)", "check_digit(1)", "print(f(1) == 1)", "tests/test_f.py", "# f(1)")
        ),
        ("python", "assert True"),
        ("python", f"{ONE}\nassert (f(2) == 4, 'squares')"),
        ("python", f"CASES = []\ndef run_tests():\n    {ONE}"),
        ("javascript", "if (f(1) !== 1) console.log('assertion failed');"),
        ("javascript", "function testF() { assert.equal(f(1), 1); }"),
        ("rust", "fn test_f() { assert_eq!(f(1), 1); }"),
        ("cpp", "#include <cassert>\nf(1);"),
        ("java", "class FTest {\n  public static void main(String[] a) { assertEquals(1, f(1)); }\n}"),
    ],
)
def test_a_given_test_that_could_never_fail_is_refused(language, test):
    with pytest.raises(ValueError, match="checks nothing"):
        given_tests([test], "", language)


def test_tests_that_are_not_text_are_refused():
    with pytest.raises(TypeError, match="list of strings"):
        given_tests([{"input": 1}], "", "python")


def test_other_languages_are_split_by_the_same_rule():
    assert given_tests("assert_eq!(f(1),\n 1);\nassert!(g());", "", "rust") == [
        "assert_eq!(f(1),\n 1);",
        "assert!(g());",
    ]
    assert len(given_tests("assert_eq!(f(), vec![0; 3]);\nassert!(g());", "", "rust")) == 2
    assert len(given_tests("let x = f(1);\nassert!(x);", "", "rust")) == 1
    with pytest.raises(ValueError, match="not paired"):
        given_tests("assert!(g();", "", "rust")


@given(
    st.lists(
        st.sampled_from([ONE, "assert ", "```", "\n", " ", "(", ")", "'", '"""', "\\", "\x00", "é", ";"])
    )
)
def test_no_text_crashes_the_reader(parts):
    text = "".join(parts)
    try:
        tests = given_tests(text, "", "python")
    except ValueError as error:
        refusal, tests = str(error), []
        assert refusal.startswith("A given test")
    assert all(parsed(test) for test in tests)
