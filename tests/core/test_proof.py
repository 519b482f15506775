"""Which rules of a run's earlier lessons a pass proves."""

import pytest

from reflexion_graph.core.proof import failed_guesses


def is_proved(rule, feedback, first, second, passing):
    """`rule` was written about the first answer. The second failed too."""
    trials = [{"answer": answer, "feedback": feedback} for answer in (first, second, passing)]
    lessons = [{"id": "a", "trial": 1, "rules": [rule]}, {"id": "b", "trial": 2, "rules": ["The last."]}]
    return {(): True, (rule,): False}[tuple(failed_guesses(lessons, trials))]


@pytest.mark.parametrize(
    "run",
    [
        (
            "Amounts are in cents.",
            "Amounts are stored in cents.",
            "sum(a)",
            "sum(a)/100",
            "sum(a)/100 where b",
        ),
        (
            "Count only state = 7.",
            "Active is 7.",
            "count",
            "count where state=7",
            "count where state=7 and b",
        ),
        ("Filter on deleted_at.", "Too many rows.", "count", "where deleted_at", "where deleted_at and b"),
        ("Always say sorry.", "Too curt.", "Done.", "Done, sorry.", "Sorry, Ann. It is done."),
        ("Beträge sind in Cent.", "Die Beträge sind in Cent angegeben.", "1", "2", "3"),
        ("金额以分为单位", "错误。金额以分为单位。", "1", "2", "3"),
    ],
    ids=lambda run: run[0][:16],
)
def test_a_fact_that_was_stated_or_kept_is_proved(run):
    assert is_proved(*run)


@pytest.mark.parametrize(
    "run",
    [
        ("Active means state = 3.", "Wrong count.", "count", "where state = 3", "where state = 7"),
        (
            "Use state = 3.",
            "Wrong state: 3 rows expected.",
            "limit 3",
            "state = 3 limit 3",
            "state = 7 limit 3",
        ),
        ("Active means state = 3.", "What active means is wrong: see state.", "40", "12", "9"),
        ("The status is open.", "Wrong status.", "count", "status = 'open'", "status = 'live'"),
        ("Use kind = 'B'.", "No rows.", "count", "kind = 'B'", "kind = 'C'"),
        ("Sales have kind 'new'.", "No rows.", "count", "kind = 'new'", "kind = 'old'"),
        ("Use a map.", "", "Lyon", "Nice", "Paris"),
    ],
    ids=lambda run: run[0][:16],
)
def test_a_guess_is_not(run):
    assert not is_proved(*run)


def test_a_guess_that_the_last_lesson_repeats_is_proved():
    trials = [{"answer": answer, "feedback": ""} for answer in ("Lyon", "Nice", "Paris")]
    lessons = [{"id": key, "trial": trial, "rules": ["Use a map."]} for trial, key in enumerate("ab", 1)]

    assert failed_guesses(lessons, trials) == []


def test_of_two_recalled_guesses_a_first_trial_proves_the_one_that_it_used():
    lessons = [{"id": str(n), "trial": 0, "rules": [f"Use state = {n}."]} for n in (3, 7)]

    assert failed_guesses(lessons, [{"answer": "where state = 7", "feedback": ""}]) == ["Use state = 3."]
