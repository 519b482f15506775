from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph import Attempt
from reflexion_graph.bench.tasks.questions import HotPotMatch
from reflexion_graph.evaluators import ExactMatch


@pytest.mark.parametrize(
    ("answer", "reference", "passed"),
    [
        ("the  Eiffel tower.", "Eiffel Tower", True),
        ("It is the Eiffel Tower", "Eiffel Tower", False),
        ("a.", "A", True),
        ("", "A", False),
        ("-", "+", False),
        ("5", "-5", False),
        ("15", "1.5", False),
        ("1000", "1,000", True),
        ("1,000.0", "1000", True),
        (".50", "0.5", True),
        ("F16", "F-16", True),
        ("-5 degrees", "5 degrees", False),
        ("$1.50", "$150", False),
        ("1/2", "12", False),
        ("[1,23]", "[12,3]", False),
        ("x > 1", "x < 1", False),
        ("C#", "C++", False),
        ("\u201cO\u2019Brien\u201d", "O'Brien", True),
        ("Cafe\u0301", "Caf\u00e9", True),
    ],
)
def test_answers_match_after_normalising(answer, reference, passed):
    verdict = ExactMatch()(Attempt("?", answer, reference=reference))

    assert verdict.passed is passed
    assert "Eiffel" not in verdict.feedback


def test_without_a_reference_it_is_broken():
    with pytest.raises(ValueError, match="`reference`"):
        ExactMatch()(Attempt("?", "Paris"))


def matches(answer, reference):
    return ExactMatch()(Attempt("?", answer, reference=reference)).passed


@pytest.mark.parametrize(
    "spellings",
    [
        ["Oslo", "« Oslo »", "**Oslo**.", "「Oslo」。", "¡OSLO!", "`oslo`", "(Oslo)", "\uff2fslo"],
        ["मुंबई", "मुंबई।"],
        ["Fuß", "FUSS"],
        ["1914-1918", "1914\u20131918", "1914 - 1918"],
        ["€7", "€7.00", "€ 7"],
        ["12000", "12,000", "12\u202f000", "+12000"],
        ["J. K. Rowling", "J.K. Rowling"],
        ["the U.S.", "US"],
        ["Jean-Luc", "Jean Luc"],
        ["Austin, Texas", "Austin Texas"],
        ["an apple", "Apple"],
        ["5 mL", "5 ml", "5ml"],
        ["5 kg", "5 KG"],
        ["5 pm", "5 PM"],
        ["3 May", "3 may"],
        ["B", "b"],
        ["No", "NO"],
        ["n-1", "n \u2212 1"],
    ],
)
def test_typography_is_ignored(spellings):
    assert all(matches(one, other) for one, other in permutations(spellings, 2))


@pytest.mark.parametrize(
    "meanings",
    [
        ["p+q", "p-q", "p*q", "p/q", "pq", "p q"],
        ["B+", "B-", "B", "-B", "B'"],
        ["€7", "-€7", "$7", "7%", "7", "7!", '7"', "007"],
        ["[2, 3]", "(2, 3)", "[2, 3)", "{2, 3}", "2.3", "23"],
        ["A, B, D", "B, D"],
        ["A or B", "or B"],
        ["Plan A", "Plan"],
        ["10²", "102"],
        ["[1,234]", "[1234]"],
        ["1.10.2", "1.1.2"],
        ["__init__", "init"],
        ["sí", "si"],
        ["5 mW", "5 MW", "5 mw"],
        ["a 5-mW laser", "a 5-MW laser"],
        ["five mW", "five MW"],
        ["8Mb", "8MB"],
        ["100 Mbps", "100 MBps"],
        ["2 mm", "2 mM", "2 Mm"],
        ["3 m", "3 M"],
        ["4 Pa", "4 pA"],
        ["1 m\u2126", "1 M\u2126"],
        ["9 g/mL", "9 g/ML"],
        ["Co", "CO"],
    ],
)
def test_meaning_is_never_ignored(meanings):
    assert not any(matches(one, other) for one, other in permutations(meanings, 2))


@given(st.text(max_size=30).filter(str.strip))
def test_any_reference_matches_itself(text):
    assert matches(text, text)


def test_hotpotqa_keeps_its_official_normalisation():
    attempt = Attempt("?", "Vitamin", reference="Vitamin A")

    assert HotPotMatch()(attempt).passed
    assert not ExactMatch()(attempt).passed
