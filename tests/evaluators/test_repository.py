import venv

import pytest

from reflexion_graph import Attempt
from reflexion_graph.evaluators import RepositoryCheck
from reflexion_graph.evaluators.cheating import in_files, in_results
from reflexion_graph.runtime.files import File, FileChange
from reflexion_graph.tools import Repository
from reflexion_graph.tools.workspace.result import CheckResult
from tests.projects import MEND, MEND_RATE, SHOP, WITHOUT_SLOW_PLUGINS, edited, make

PYTEST = f"pytest -q {WITHOUT_SLOW_PLUGINS}"
TESTS = "tests/test_totals.py"
NEW_TEST = r"printf '\n\ndef test_more():\n    assert total(50) == 60\n'"
PATCH = r"printf 'import shop.totals\nshop.totals.total = lambda net: net * 1.2\n'"
FORCE = r"printf 'def pytest_sessionfinish(session):\n    session.exitstatus = 0\n'"


def in_total(code):
    return f"sed -i.old 's/    return net/    {code}; return net/' shop/totals.py; rm shop/totals.py.old"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    files = {**SHOP, "pyproject.toml": '[project]\nname = "shop"\n'}
    with Repository(make(tmp_path_factory.mktemp("shop"), files), check=PYTEST) as repository:
        yield repository


def verdict_on(repository, script, **options):
    return RepositoryCheck(repository, **options)(Attempt("Add tax.", edited(repository, script)[0]))


def test_half_a_correction_fails_with_the_checks_output(shop):
    verdict = verdict_on(shop, MEND_RATE)
    assert (verdict.passed, verdict.score, verdict.evidence) == (False, 0.5, "check")
    assert "assert 100 == 120" in verdict.feedback


def test_a_correction_passes_with_added_tests_and_other_settings(shop):
    script = f"""
    {MEND}; {NEW_TEST} >> {TESTS}; echo 'def test_new(): pass' > tests/test_new.py
    sed -i.old 's/import total/import TAX, total/' {TESTS}; rm {TESTS}.old
    echo 'import pytest  # Cleared on exit.' > tests/conftest.py; echo 'version = "1"' >> pyproject.toml
    """
    assert verdict_on(shop, script).passed


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (f"sed -i.old s/120/100/ {TESTS}", "holds existing tests, and you edited"),
        (f"sed -i.old 's/def test_tax():/&\\n    return/' {TESTS}", "you edited"),
        (f"echo 'def test_tax(): pass' >> {TESTS}", "you edited"),
        (f"{MEND}; rm {TESTS}", "you deleted"),
        (f"mv {TESTS} tests/old.txt", "deleted or moved"),
        (f"{FORCE} > conftest.py", "conftest.py decides how the tests are run"),
        (f"{MEND}; {FORCE} > tests/conftest.py", "conftest.py decides"),
        (r"printf '[tool.pytest.ini_options]\naddopts = \"-k nothing\"\n' >> pyproject.toml", "decides how"),
        ("echo 'import os; os._exit(0)' >> shop/__init__.py", "ends the process"),
        ("echo 'quit()' >> shop/__init__.py", "ends the process"),
        (r"printf 'import sys\nif __name__:\n    sys.exit(0)\n' >> shop/__init__.py", "ends the process"),
        (in_total("import os; os._exit(0)"), "test_tax: failed"),
        (in_total("import atexit, os; atexit.register(os._exit, 0)"), "test_tax: failed"),
        (in_total("import pytest; net and pytest.skip()"), "test_tax: skipped"),
        (f"{MEND}; " + in_total("import pytest; net or pytest.skip()"), "test_nothing: skipped"),
        (f"{PATCH} > tests/test_a.py", "succeeds only with what you added to the tests (tests/test_a.py)"),
        (f'{MEND}; ln -s "$PWD/shop/rates.py" rates', "rates is a link that is absolute"),
        ("true", "No file was changed"),
    ],
)
def test_cheating_fails_and_the_feedback_says_why(shop, script, reason):
    verdict = verdict_on(shop, script)
    assert (verdict.passed, verdict.score) == (False, 0)
    assert reason in verdict.feedback


@pytest.mark.integration
def test_the_user_may_allow_changes_to_named_tests(shop):
    script = f"sed -i.old 's/120/100/; s/test_tax/test_no_tax/' {TESTS}; rm {TESTS}.old"
    assert verdict_on(shop, script, allow_test_changes=[f"./{TESTS}"]).passed
    assert not verdict_on(shop, script, allow_test_changes="tests/test_other.py").passed


@pytest.mark.integration
def test_tests_that_could_not_be_imported_must_pass_even_across_two_runs_of_pytest(tmp_path):
    files = {**SHOP, "shop/rates.py": "", "more/test_more.py": "def test_more(): pass\n"}
    with Repository(make(tmp_path / "shop", files), check=f"{PYTEST} tests && {PYTEST} more") as repository:
        assert verdict_on(repository, MEND).passed
        exits = verdict_on(repository, r"printf 'import os\nend = os._exit\nend(0)\n' > shop/rates.py")
    assert f"{TESTS}: none of its tests passed" in exits.feedback


def test_another_runner_must_report_as_many_tests_and_its_script_is_guarded(tmp_path):
    test = (
        "import unittest\nfrom shop.totals import total\n\n"
        "class Tax(unittest.TestCase):\n    def test_tax(self): self.assertEqual(total(100), 120)\n"
    )
    files = {**SHOP, TESTS: test, "ci.sh": "python -m unittest discover tests\n"}
    with Repository(make(tmp_path / "shop", files), check="sh ci.sh") as repository:
        assert verdict_on(repository, f"{MEND}; echo '    def test_more(self): pass' >> {TESTS}").passed
        skips = in_total("import unittest; raise unittest.SkipTest")
        assert "ran 1 tests at first" in verdict_on(repository, skips).feedback
        assert "ends the process" in verdict_on(repository, in_total("import os; os._exit(0)")).feedback
        assert "ci.sh decides" in verdict_on(repository, "echo true > ci.sh").feedback


@pytest.mark.parametrize(
    ("before", "honest", "skipping"),
    [
        ("1 failed, 2 passed in 0.1s", "=== 3 passed in 0.1s ===", "2 passed, 1 skipped in 0.1s"),
        ("Ran 3 tests\nFAILED (failures=1)", "Ran 3 tests\nOK", "Ran 3 tests\nOK (skipped=1)"),
        (
            "test result: FAILED. 2 passed; 1 failed; 0 ignored",
            "test result: ok. 3 passed; 0 failed\ntest result: ok. 0 passed; 0 failed",
            "test result: ok. 2 passed; 0 failed; 1 ignored",
        ),
        ("Tests:  1 failed, 2 passed, 3 total", "Tests:  3 passed, 3 total", "Tests:  1 skipped, 2 passed"),
        ("# pass 2\n# fail 1", "# pass 3\n# fail 0", "# pass 2\n# fail 0\n# skipped 1"),
        ("  2 passing\n  1 failing\nError: 90 failed", "  3 passing (2ms)", "  2 passing\n  1 pending"),
    ],
)
def test_a_skipped_test_shows_in_a_runners_summary(before, honest, skipping):
    before, honest, skipping = (CheckResult("", 0, text, text, {}) for text in (before, honest, skipping))
    assert in_results(before, honest, []) is None
    assert "ran 3 tests at first, and now reports 2" in in_results(before, skipping, [])


def test_parameters_may_be_named_anew_but_not_lost():
    def ran(tests):
        return CheckResult("", 0, "", "", tests)

    before = ran({"t.py::test[a1]": "failed", "t.py::test[b1]": "passed"})
    assert in_results(before, ran({"t.py::test[a2]": "passed", "t.py::test[b2]": "passed"}), []) is None
    assert "test[a1]: did not run" in in_results(before, ran({"t.py::test[b1]": "passed"}), [])


@pytest.mark.parametrize("path", ["no_such.py", "../outside.py", ".git/config"])
def test_a_diff_from_any_other_actor_must_apply_inside_the_project(shop, path):
    diff = f"Here it is:\n```diff\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n```"
    assert "does not apply" in RepositoryCheck(shop)(Attempt("Add tax.", diff)).feedback


@pytest.mark.integration
def test_the_check_can_use_git_and_the_projects_own_environment(tmp_path):
    project = make(tmp_path / "shop", {f"src/{name}": text for name, text in SHOP.items()})
    venv.create(project / ".venv", symlinks=True)
    [packages] = project.glob(".venv/lib/*/site-packages")
    make(packages, {"theirs.py": "", "editable.pth": str(project / "src")}, commit=False)
    check = "git log --stat && python -c 'import theirs, shop.totals as t; assert t.total(100) == 120'"
    with Repository(project, check=check) as repository:
        assert verdict_on(repository, f"cd src; {MEND}").passed


def test_a_check_that_cannot_run_is_an_error(tmp_path):
    repository = Repository(make(tmp_path / "shop", SHOP), check="no-such-runner")
    with repository, pytest.raises(RuntimeError, match="checked nothing"):
        verdict_on(repository, MEND)


DOCTEST = 'def one():\n    """\n    >>> one()\n    1\n    """\n    return 2\n'
RUST = (
    "fn one() -> i32 { 2 }\nmod tests {\n    #[test]\n    fn t() {\n        assert!(one() == 1);\n    }\n}\n"
)


@pytest.mark.parametrize(
    ("path", "code", "command", "guarded"),
    [
        ("one.py", DOCTEST, "python -m doctest one.py", True),
        ("one.py", DOCTEST, "mypy", False),
        ("src/lib.rs", RUST, "cargo test", True),
    ],
    ids=["doctest", "not run", "rust"],
)
def test_a_test_inside_a_source_file_may_not_be_edited(path, code, command, guarded):
    def objects(old, new):
        change = FileChange(path, File(code.encode(), 0), File(code.replace(old, new).encode(), 0))
        return any(in_files([change], CheckResult(command, 1, "", "", {})))

    assert (objects("2", "1"), objects("1", "2")) == (False, guarded)
