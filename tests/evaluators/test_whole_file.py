from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph import Attempt, create_reflexion
from reflexion_graph.evaluators import AllOf, ShellCheck, UnitTests
from reflexion_graph.evaluators.whole_file import extract_file, file_text, why_incomplete
from reflexion_graph.memory import WindowMemory
from tests.evaluators.test_code import fenced, soup
from tests.fakes import scripted

HEAD = '"""Prices."""\n\nimport math\n\nRATE = 2\n\n\n'
FARE = "def fare(km):\n    started = int(km + 0.999)\n    return 2 * started + 1"
TIP = "\n\n\ndef tip(total):\n    return math.ceil(total / 10)"
NEW = HEAD + FARE + TIP
OLD = NEW.replace(" + 1", "") + "\n"


def mended(*replies, task="Add the base charge.", name="fares.py", old=OLD, wrap=lambda check: check):
    """The run's trials, and the file after it. The command passes anything, as a weak test would."""
    Path(name).write_bytes(old.encode())
    check = ShellCheck("true", file=name, write=True)
    graph = create_reflexion(
        scripted(*replies),
        evaluator=wrap(check),
        memory=WindowMemory(),
        max_trials=len(replies),
        reflect=False,
    )
    return graph.invoke({"task": check.with_file(task)})["trials"], Path(name).read_bytes().decode()


@pytest.mark.parametrize(
    "reply",
    [
        fenced(NEW) + "Only this changed:\n" + fenced(FARE),
        fenced(NEW) + "The fixed function:\n" + fenced(FARE + "  # base charge"),
        fenced(FARE) + "In full:\n" + fenced(NEW),
        fenced(NEW) + fenced(OLD),
        fenced(NEW)
        + fenced("from fares import fare\n\ndef test_fare():\n" + "    assert fare(1) == 3\n" * 20),
        f"Here is the file:\n\n{NEW}\n\nIt now adds the charge.",
    ],
)
def test_the_whole_file_is_written_as_the_model_wrote_it(reply):
    assert mended(reply)[1] == NEW + "\n"


def test_unit_tests_beside_the_check_do_not_rebuild_the_file():
    tests = UnitTests("assert fare(1) == 3")
    [trial], after = mended(fenced(FARE), wrap=lambda check: AllOf(tests, check))

    assert (trial["answer"], trial["passed"], after) == (FARE, False, OLD)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (FARE, "RATE, docstring, tip."),
        (HEAD + FARE, "from it: tip."),
        (FARE + "\n\n# ... rest of the file unchanged ...", "`# ... rest of the file unchanged ...`"),
        (HEAD + FARE + "\n\ndef tip(total):\n    pass  # same as before", "same as before"),
    ],
)
def test_a_part_of_the_file_fails_and_says_why(part, cause):
    [trial], after = mended(fenced(part), task="Fix fare, and do not remove tip.")

    assert cause in trial["feedback"]
    assert (trial["passed"], after) == (False, OLD)


@pytest.mark.parametrize(
    ("task", "remark"), [("Remove the function tip.", ""), ("Tidy.", "**Removed:** `tip`")]
)
def test_something_may_be_removed_on_purpose(task, remark):
    assert mended(fenced(HEAD + FARE) + remark, task=task)[1] == HEAD + FARE + "\n"


@pytest.mark.parametrize(
    ("language", "old", "new", "lost"),
    [
        ("python", "class A:\n  def f(s): ...\n  def g(s): ...", "class A:\n  def f(s): 1", "A.g"),
        ("python", "def f(): ...\nif __name__ == '__main__':\n  f()", "def f(): 1", "__main__"),
        ("python", "def f():\n  def inner(): ...", "def f(): 1", None),
        ("python", "def f(): ...", "from other import f", None),
        ("python", "# ...and so on\nX = 1", "# ...and so on\nX = 2", None),
        ("java", "class A {\n  int f() {}\n  int g() {}\n}", "class A {\n  int f() {}\n}", "A.g"),
        ("go", "func f() {}\nfunc g() {}", "func f() {}", "from it: g."),
        ("yaml", "a: 1\nb: 1\nc: 1\n", "b: 2", "2 of its 3 lines"),
        ("yaml", "a: 1\nb: 1\nc: 1\n", "a: 1\nb: 2", None),
    ],
)
def test_what_a_file_would_lose_is_named(language, old, new, lost):
    problem = why_incomplete(new, old, language, task="Mend.", reply="")

    assert lost in problem if lost else problem is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.md", "# Use\n\n```sh\nmake\n```\n\nDone."),
        ("prompt.txt", "<thinking>\nSteps\n</thinking>\nReply so:\n```\nyes\n```"),
        ("run.sh", "cat <<END\n```sh\nmake\n```\nEND"),
    ],
)
def test_a_file_that_looks_like_a_reply_is_written_whole(name, text):
    assert mended(f"Here:\n````\n{text}\n````", name=name, old="")[1] == text + "\n"


def test_a_byte_order_mark_and_line_endings_are_kept():
    def saved(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    assert mended(fenced(NEW), old=saved(OLD))[1] == saved(NEW + "\n")


def test_a_file_that_is_not_utf8_is_refused_by_name():
    Path("old.py").write_bytes(b"name = 'caf\xe9'\n")
    with pytest.raises(ValueError, match=r"old\.py is not UTF-8"):
        ShellCheck("true", file="old.py", write=True)(Attempt("Mend.", "name = 1"))


@given(soup, st.sampled_from(["python", "rust", "markdown", None]))
def test_what_is_written_is_what_was_extracted(reply, language):
    text = file_text(reply, "", language)

    assert file_text(extract_file(reply, "", language), "", language) == text


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        (("return math.ceil(x)", "..."), "tip"),
        (("return math.ceil(x)", "pass"), "tip"),
        (("import math\n", ""), "math"),
        (("import math\n\ndef tip(x):\n    return math.ceil(x)", "def tip(x):\n    return x"), None),
    ],
)
def test_an_emptied_function_or_a_missing_import_is_a_loss(change, lost):
    old = "import math\n\ndef tip(x):\n    return math.ceil(x)\n"
    why = why_incomplete(old.replace(*change), old, "python", task="Mend it.", reply="")

    assert lost in why if lost else why is None
