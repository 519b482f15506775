import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.evaluators.code.examples import MOST_EXAMPLES, read_examples
from reflexion_graph.evaluators.code.python import parsed


def stub(text, signature="pad(text, width)"):
    return (
        f'def {signature}:\n    """Pad the text.\n\n'
        + "".join(f"    {line}\n" for line in text.split("\n"))
        + '    """\n'
    )


@pytest.mark.parametrize("wrap", [stub, "Write `pad(text, width)`. Don't cut it.\n{}".format])
@pytest.mark.parametrize(
    "example",
    [
        ">>> pad('a', 2)\n'a '",
        '>>> pad("a", 2)  # short\n"a "\nThat is all.',
        ">>> pad('a', 2) == 'a '",
        "assert pad('a', 2) == 'a '",
        *(f"pad('a', 2) {link} 'a '" for link in ("==", "=", "=>", "==>", "->", "→", "➞", "#", "# =>", "is")),
        "pad('a', 2)  # returns 'a '",
        "- `pad('a', 2)` should return `'a '`.",
        "So pad('a', 2) gives 'a ', since it is short.",
        "| `pad('a', 2)` | `'a '` |",
        "pad(\n  'a',\n  2\n) == 'a '",
        "Input: text = 'a', width = 2\nOutput: 'a '",
        "**Input:** width = 2, text = 'a'\r\n**Output:** 'a '",
        "Input:\n  text: 'a'\n  width: 2\nExpected output:\n  'a '",
        "Input: 'a', 2\nOutput: 'a '",
        "For text = 'a' and width = 2, the result should be 'a '.",
        "'a', 2 -> 'a '",
        "Currently pad('a', 2) returns 'a', but it should return 'a '.",
        "pad('a', 2) should return 'a ' instead of 'a'.",
    ],
)
def test_an_example_is_read_in_the_forms_that_people_write(example, wrap):
    assert read_examples(wrap(example)) == ["assert pad('a', 2) == 'a '"]


@pytest.mark.parametrize(
    "text",
    [
        "pad(text, 0) == text",
        "pad(abc, 1) => 3",
        "pad('a', 2) != 'a'",
        "pad('a', 2) is not 'a'",
        "pad('a', 2) should not return 'a'",
        "len(pad('a', 2)) == 2",
        "2 * pad('a', 2) == 'a a '",
        "pad('a', 2) == 'a' + ' '",
        "pad('a', 2) returns 2 characters",
        "pad('a', 2) -> 1,000",
        "pad('a', 2) -> ['a', ...]",
        "pad('a', 2)  # 1st case",
        "other('a', 2) == 'a'",
        "Currently pad('a', 2) returns 'a'.",
        "pad('a', 2) returns 'a', which is wrong.",
        "pad('a', 2) returns 'a' instead of 'a '.",
        "Fix the bug.\npad('a', 2) returns 'a'",
        "Before:\n>>> pad('a', 2)\n'a'\nAfter:\n>>> pad('a', 2)\n'b'",
        "If pad('a', 2) returns 'a', start again.",
        "pad('a', 2) == 'a'\npad('a', 2) == 'b'",
        "Input: 'a'\nOutput: 'a'",
        ">>> pad('a', 2)",
        ">>> pad(name, 2)\n'a '",
        ">>> pad('a', 2)  # doctest: +SKIP\n'a '",
        ">>> pad('a', 9)  # doctest: +ELLIPSIS\n'a...'",
        ">>> pad('a', 2)\n1\n2",
        "Print it and return nothing.\n>>> pad('1', 1)\n1",
        "Return the rows in any order. pad('a', 2) -> ['a', ' ']",
        "It adds a random letter. pad('a', 2) -> 'ax'",
        "It is a generator. pad('a', 2) -> ['a', ' ']",
    ],
)
def test_what_might_be_misread_is_left_out(text):
    assert read_examples(stub(text)) == []


@pytest.mark.parametrize(
    ("text", "test"),
    [
        ("f(1) => true", "assert f(1) == True"),
        ("f(1) -> 3 - 1 = 2", "assert f(1) == 2"),
        ("f(1) -> 0.3", "assert round(f(1), 6) == 0.3"),
        ("f(2) -> 12.57", "assert round(f(2), 2) == 12.57"),
        ("Round it. f(2) -> 12.57", "assert round(f(2), 6) == 12.57"),
        ("f(1) -> [0.3, 1]", "assert [round(each, 6) for each in f(1)] == [0.3, 1]"),
        ("Do not print it. f(1) -> 1", "assert f(1) == 1"),
        ("f([null]) -> null", "assert f([None]) is None"),
        (">>> f(0)\n>>> f(x)\n1", "assert f(0) is None"),
        (">>> print(f(1))\none", "assert str(f(1)) == 'one'"),
        (">>> f(1)\nPoint(x=1)", "assert repr(f(1)) == 'Point(x=1)'"),
        (">>> items = [1]\n>>> f(items)\n>>> items\n[]", "items = [1]\nf(items)\nassert items == []"),
    ],
)
def test_a_result_means_what_its_writer_meant(text, test):
    assert read_examples(stub(text, "f(n)")) == [test]


@pytest.mark.parametrize(
    "task",
    [
        "Write f(n). f(0) raises IndexError. That is wrong: return None for it.",
        "Write f(n). It currently does this:\nf(0) raises IndexError\nMake it return None.",
    ],
)
def test_an_error_that_the_task_complains_of_is_no_example(task):
    assert read_examples(task) == []


@pytest.mark.parametrize(
    "text",
    ["f(0) raises ValueError", ">>> f(0)\nTraceback (most recent call last):\n  ...\nValueError: zero"],
)
def test_an_example_may_expect_an_exception(text):
    [test] = read_examples(stub(text, "f(n)"))
    exec(test, {"f": lambda n: int("zero")})
    with pytest.raises(AssertionError, match="it returned 0"):
        exec(test, {"f": lambda n: n})


def test_a_task_in_plain_words_needs_no_signature():
    task = "Double it in O(1) = 1 step: double(2) -> 4, double(0) -> 0. abs(-1) = 1, sqrt(4) = 2."
    assert read_examples(task) == ["assert double(2) == 4", "assert double(0) == 0"]


def test_a_function_may_share_its_name_with_one_in_math():
    assert read_examples("Write factorial. factorial(3) = 6") == ["assert factorial(3) == 6"]


def test_the_examples_of_every_unfinished_function_and_class_are_read():
    task = stub(">>> f(1)\n2", "f(n)") + stub("g(1) -> 3", "g(n)") + stub(">>> h(1)\n4", "h(n)")
    assert sorted(read_examples(task)) == ["assert f(1) == 2", "assert g(1) == 3", "assert h(1) == 4"]
    task = 'class Box:\n  def size(self):\n    """\n    >>> Box().size()\n    0\n    """\n'
    assert read_examples(task) == ["assert Box().size() == 0"]


def test_a_method_is_called_on_its_class():
    task = "Input: n = 2\nOutput: 4\n\nclass Solution:\n    def double(self, n: int) -> int:\n"
    assert read_examples(task) == ["assert Solution().double(2) == 4"]


@pytest.mark.parametrize("signature", ["flip(head: ListNode | None)", "flip(head: list[int]) -> None"])
def test_a_list_does_not_stand_for_a_linked_list_or_a_change_in_place(signature):
    assert read_examples(stub("Input: head = [1, 2]\nOutput: [2, 1]", signature)) == []


@pytest.mark.parametrize(
    "task",
    [
        "Design a class Tally with add(n), which returns the total.\nadd(1) -> 1\nadd(2) -> 3",
        "# add(1) -> 3\nclass Tally:\n  def __init__(self, n):\n    self.n = n\n  def add(self, n):\n",
    ],
)
def test_a_method_of_an_object_that_is_not_shown_being_made_is_left_out(task):
    assert read_examples(task) == []


def test_printed_output_is_not_a_returned_value():
    assert read_examples("Write show(n), which prints n.\n>>> show(1)\n1") == []


@pytest.mark.parametrize(
    ("language", "task"),
    [
        ("rust", '/// size([1]) -> 1\n/// size("a") -> 1\nfn size(items: Vec<i32>) -> usize {\n'),
        ("cpp", "// size([1]) -> 1\nint size(vector<int> items) {\n"),
        ("java", "// size([1]) -> 1\nstatic int size(int[] items) {\n"),
        ("go", "// size([1]) -> 1\nfunc size(items []int) int {\n"),
    ],
)
def test_an_example_that_would_not_compile_is_left_out(language, task):
    assert read_examples(task, language) == []


def test_an_expression_that_is_nested_too_deeply_is_left_out():
    assert read_examples(f">>> go({'-' * 1500}1)\n1\nassert go({'1+' * 900}1)") == []


def test_the_number_of_examples_is_capped():
    assert len(read_examples("\n".join(f"double({n}) == {2 * n}" for n in range(1000)))) == MOST_EXAMPLES


FRAGMENTS = [
    *(
        "def f(n):\n",
        '"""',
        ">>> ",
        "... ",
        "f(",
        "f(1)",
        "Write go(n).",
        ")",
        "[",
        "]",
        "{",
        "}",
        "'",
        " == ",
        " -> ",
    ),
    *(
        "1",
        "1e999",
        "9" * 5000,
        "{[1]}",
        "\n",
        "Input: ",
        "Output: ",
        "print(",
        "assert ",
        " raises KeyError",
        "\x00",
    ),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join))
def test_whatever_the_task_each_example_is_a_test_that_parses(task):
    assert all(parsed(test) for test in read_examples(task))
    for language in ("rust", "javascript", "cpp", "java", "go"):
        assert all("assert" in test for test in read_examples(task, language))
