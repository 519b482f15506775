import pytest

from reflexion_graph.evaluators.code.settled import not_settled_by

ONE = "assert f(1) == 1"


@pytest.mark.parametrize(
    ("language", "trusted", "test", "kept"),
    [
        ("python", "assert f('a')", 'assert not f("a")', False),
        ("python", "def test_f():\n    assert f(1) is None", ONE, False),
        ("python", "assert round(f(1), 6) == 0.5", ONE, False),
        ("python", "assert f(1) > 0", ONE, True),
        ("python", "assert len(f(1)) == 1", "assert f(1) == [0]", True),
        ("python", "assert f([1], [])", "assert f([], [1])", True),
        ("rust", "assert_eq!(f(1, 2), 3);", "assert_eq!(f(1,2), 4);", False),
        ("rust", "assert_eq!(f(1), Some(3));", "assert_eq!(f(2), Some(3));", True),
    ],
)
def test_a_test_is_dropped_only_when_a_trusted_one_settles_its_call(language, trusted, test, kept):
    assert not_settled_by([trusted], [test], "Write f. It returns Some(n).", language) == [test] * kept
