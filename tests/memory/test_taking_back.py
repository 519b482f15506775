"""Erasing one user's words does not change what was decided about a rule, or what was taken back."""

import pytest

from tests.memory.parts import RULE, late, states, told


def test_an_approved_rule_that_was_undone_does_not_return_when_its_user_is_erased(quick):
    quick.approve(told(quick, RULE, user="u1", batch="log").id)
    quick.undo("log")
    quick.forget_user("u1")
    assert states(quick) == {}


def test_an_undone_approval_does_not_pass_to_the_next_user_who_says_the_same(quick):
    quick.approve(told(quick, RULE, user="u1", batch="log").id)
    quick.undo("log")
    told(quick, RULE, user="u2")
    quick.forget_user("u1")
    assert states(quick) == {RULE: "pending"}


def test_an_approved_rule_outlasts_its_user_though_another_had_taken_the_same_words_back(quick):
    told(quick, RULE, user="u1", batch="log")
    quick.undo("log")
    quick.approve(told(quick, RULE, user="u2").id)
    quick.forget_user("u2")
    assert states(quick) == {RULE: "promoted"}


@pytest.mark.parametrize("state", ["promoted", "retired"])
def test_a_stranger_cannot_take_back_an_approved_rule_whose_user_was_erased(quick, state):
    quick.approve(key := told(quick, RULE, user="u1").id)
    quick.forget_user("u1")
    told(quick, RULE, user="u2", run_id="run", batch="log")
    if state == "retired":
        quick.retire(key)
        quick.undo("log")
    quick.record(late(passed=True, user="u2", run_id="run", trusted=False))
    assert states(quick) == {RULE: state}
