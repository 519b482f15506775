import pytest

from reflexion_graph.evaluators.code.assertions import not_settled_by

ONE = "assert f(1) == 1"


@pytest.mark.parametrize(
    ("language", "trusted", "test", "kept"),
    [
        ("python", "assert f('a') == 1", 'assert 2 == f("a")', False),
        ("python", "assert f(1)", ONE, True),
        ("rust", "assert!(f(1) > 0);", "assert_eq!(f(1), 4);", True),
        ("java", "assertEquals(3, A.f(1));", "assertEquals(4, A.f(1));", False),
        ("java", "assertEquals(3, f(1));", "assertEquals(4, Solution.f(1));", False),
        ("cpp", "assert(f(1) == 3);", "assert(f(1) == 4);", False),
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
    assert not_settled_by([trusted], [test], language) == [test] * kept
