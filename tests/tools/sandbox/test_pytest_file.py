import pytest

ADD = "def add(a, b):\n    return a + b\n\ndef test_own():\n    assert False\n"

FILE = """
import os, unittest
import pytest
from calculator import add

@pytest.fixture
def two():
    return 2

@pytest.mark.parametrize("a", [1, 5])
def test_sum(a, two):
    assert add(a, two) == 3

def test_crash():
    os.abort()

def test_raises(tmp_path, capsys):
    with pytest.raises(TypeError):
        add(1, None)

@pytest.mark.skip
def test_later():
    assert False

class Sums(unittest.TestCase):
    def test_wrong(self):
        self.assertEqual(add(1, 1), 3)

    @unittest.skip("later")
    def test_later(self):
        self.fail()
"""


def test_each_test_of_a_file_gets_its_own_result(result):
    ran = result(ADD, FILE, timeout=60)
    assert [(case.test, case.passed) for case in ran.cases] == [
        ("test_sum[1]", True),
        ("test_sum[5]", False),
        ("test_crash", False),
        ("test_raises", True),
        ("Sums::test_wrong", False),
    ]
    assert not ran.passed
    assert "test_sum[5] failed:\ntest_solution.py, line 12: assert add(a, two) == 3\n" in ran.output
    assert "add(a, two) returned 7" in ran.output
    assert "2 != 3" in ran.output


@pytest.mark.integration
def test_a_hang_hides_no_other_test(result):
    ran = result(
        ADD, "def test_hang():\n    while True: pass\ndef test_sum():\n    assert add(1, 2) == 3", timeout=8
    )
    assert [(case.passed, case.timed_out) for case in ran.cases] == [(False, True), (True, False)]


def test_a_file_ends_though_its_tests_crash_and_change_names(result):
    file = "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid()])\ndef test_it(n):\n    os.abort()"
    assert [case.output for case in result(ADD, file, timeout=60).cases] == ["Crashed: Aborted."]


def test_a_file_sees_the_solution_without_an_import(result):
    assert result(ADD, "def test_sum():\n    assert add(1, 2) == 3", timeout=60).passed


@pytest.mark.parametrize(
    "body",
    [
        "pytest.skip()",
        "pytest.exit('', 0)",
        "os._exit(0)",
        "raise unittest.SkipTest",
        "raise KeyboardInterrupt",
    ],
)
@pytest.mark.parametrize(
    "test",
    ["def test_f():\n    f()", "class F(unittest.TestCase):\n    def test_f(self):\n        f()"],
    ids=["function", "unittest"],
)
def test_a_solution_cannot_excuse_itself(result, body, test):
    file = f"def test_easy():\n    pass\n{test}"
    assert not result(f"import os, pytest, unittest\ndef f():\n    {body}", file, timeout=60).passed


def test_a_file_whose_tests_are_all_skipped_does_not_pass(result):
    ran = result(ADD, "import pytest\ndef test_it():\n    pytest.skip()", timeout=60)
    assert (ran.passed, ran.invalid) == (False, True)


@pytest.mark.parametrize(
    "runner",
    ["unittest.main()", "unittest.TextTestRunner().run(unittest.TestLoader().loadTestsFromTestCase(Sums))"],
)
def test_a_file_that_starts_its_own_runner_is_judged_by_its_tests(result, runner):
    file = f"""import unittest
class Sums(unittest.TestCase):
    def test_right(self): self.assertEqual(add(1, 2), 3)
    def test_wrong(self): self.assertEqual(add(1, 2), 4)
{runner}"""
    assert [case.passed for case in result(ADD, file, timeout=60).cases] == [True, False]


def test_a_file_that_cannot_be_collected_fails_and_says_why(result):
    file = "import pytest\ndef test_easy(): pass\n@pytest.mark.parametrize('n', [1])\ndef test_it(): pass"
    ran = result(ADD, file, timeout=60)
    assert (ran.passed, ran.cases) == (False, ())
    assert "uses no argument 'n'" in ran.output
