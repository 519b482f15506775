import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.evaluators.code.python import parsed
from reflexion_graph.evaluators.code.written import written_tests
from reflexion_graph.tools.sandbox import LANGUAGES

ONE, TWO = "assert f(1) == 1", "assert f(2) == 4"
FORM = LANGUAGES["python"].example


@pytest.mark.parametrize(
    "reply",
    [
        f"{ONE}\n{TWO}",
        f"I'd assert two things (at most.\n1. `{ONE}`\n- {TWO}  # squared",
        f"```python\nassert f(1) == 0\n```\nNo, wait.\n```python\n{ONE}\n{TWO}\n{ONE}\n```",
        f"```python\n{ONE}\n```\nand\n```python\n{TWO}\n```",
        f"```python\ndef test_f():\n    {ONE}\n    {TWO}\n```",
        f"```python\nassert f(0 == 0\n{ONE}\nassert True\nn = 3\nassert f(n) == 9\n{TWO}\nassert f([1,",
    ],
)
def test_written_tests_that_parse_and_stand_alone_are_kept(reply):
    assert written_tests(reply, "Write f(n).", "python", FORM) == [ONE, TWO]


@pytest.mark.parametrize(
    ("task", "reply", "kept"),
    [
        ("Write f(n).", "assert math.isclose(f(0.1), 0.01)", True),
        ("Write f(n), and add one.", FORM, False),
        ("Write add(a, b).", FORM, True),
        ("Write f(n).", "assert add(2, 3) == 5", False),
        ("Write f(n).", "assert len('ab') == 2", False),
        ("Write max(items).", "assert max([1]) == 1", True),
        ("Write f(n).", "assert f(n) == 1", False),
        ("Write f(n).", "assert isclose(f(1), 1)", False),
        ("Write f(n).", "assertEqual(f(1), 1)", False),
        ("Write f(n).", "with pytest.raises(TypeError):\n    assert f(None)", False),
        ("Write a Stack, up to LIMIT.", "assert Stack().room() == LIMIT", True),
        ("Write a function that reverses text.", "assert reverse_string('ab') == 'ba'", True),
        ("Write a function that adds two numbers.", "assert add(2, 3) == 5", True),
        ("Write a function that reverses text.", "assert add(2, 3) == 5", False),
        ("Write flip(text), which reverses text.", "assert reverse_string('ab') == 'ba'", False),
    ],
)
def test_a_written_test_must_use_what_the_task_asks_for_and_nothing_unknown(task, reply, kept):
    assert written_tests(reply, task, "python", FORM) == [reply] * kept


@pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)
def test_a_copy_of_the_prompts_sample_is_no_test(language):
    own = language.example.replace("add", "total")
    reply = f"{language.example}\n{language.example.replace('3', '4')}\n{own}"
    assert written_tests(reply, "Write total(a, b).", language.name, language.example) == [own]


@given(
    st.lists(
        st.sampled_from([ONE, "assert ", "```", "\n", " ", "(", ")", "'", '"""', "\\", "\x00", "é", ";"])
    )
)
def test_no_text_crashes_the_reader(parts):
    text = "".join(parts)
    assert all(parsed(test) for test in written_tests(text, "Write f(n).", "python", FORM))
    assert all(
        test.startswith("assert") for test in written_tests(text, "Write f(n).", "go", "assertEqual(1, 1)")
    )
