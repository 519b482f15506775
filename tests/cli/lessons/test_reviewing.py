from dataclasses import replace

import pytest

from tests.cli.lessons.running import HELMETS, OLD_HELMETS, PARKING, REPAIRS, lessons, listed, rule_texts
from tests.memory.parts import late, told


def test_review_shows_a_rule_with_its_source_and_what_it_replaces(memory):
    old = memory.add(OLD_HELMETS)
    source = {"task": "Can I return a helmet?", "reply": "For 30 days.", "feedback": "It is 9 days now."}
    feedback = late(HELMETS, replaces=old, trusted=False, model="scripted", batch="week", **source)
    [rule] = memory.record(replace(feedback, lesson=f"I gave the old limit.\nRule: {HELMETS}")).added
    result = lessons("review", "--by", "ann", stdin="a\n")

    assert result.stdout.splitlines()[2:11] == [
        f"{rule.id}  pending",
        f"  rule     {HELMETS}",
        f"  waits    {rule.reason}",
        f"  replaces {OLD_HELMETS}",
        "  task     Can I return a helmet?",
        "  reply    For 30 days.",
        "  feedback It is 9 days now.",
        "  lesson   I gave the old limit.",
        f"  source   scripted, batch week, {rule.created[:10]}",
    ]
    assert result.stderr == "\nApproved 1, rejected 0. 0 rules left to review.\n"
    assert rule_texts() == [HELMETS]
    assert memory.history(rule.id)[-1].by == "ann"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("a\nr\np\n", ["promoted", "rejected", "pinned"]),
        ("\nmaybe\nskip\nApprove\nq\na\n", ["pending", "promoted", "pending"]),
        ("e\n\nr\n", ["rejected", "pending", "pending"]),
    ],
)
def test_review_saves_each_decision_until_the_reviewer_stops(memory, typed, expected):
    ids = [told(memory, text).id for text in (HELMETS, PARKING, REPAIRS)]
    lessons("review", stdin=typed)

    assert ["pinned" if rule.pinned else rule.state for rule in memory.get(*ids)] == expected


def test_review_starts_with_the_rule_that_was_learned_most_often(memory):
    *_, parking = [told(memory, text) for text in (HELMETS, PARKING, PARKING)]

    assert f"Rule 1 of 2\n{parking.id}  pending  written 2 times" in lessons("review", stdin="q\n").stdout


@pytest.mark.parametrize(
    ("typed", "left"), [("k\n", [OLD_HELMETS]), (f"c\n{HELMETS}\n", [HELMETS]), ("r\n", [])]
)
def test_a_flagged_rule_shows_its_complaint_and_is_kept_changed_or_removed(memory, typed, left):
    memory.record(late(wrong=[memory.add(OLD_HELMETS)], feedback="I was told 9 days.", trusted=False))
    shown = lessons("review", stdin=typed).stdout

    assert "  complaint I was told 9 days.\n" in shown
    assert "[k]eep, [c]hange, [r]emove" in shown
    assert rule_texts() == left
    assert rule_texts("--flagged") == []


def test_an_edit_keeps_the_id_and_the_old_wording(memory):
    key = told(memory, HELMETS).id
    lessons("review", stdin="e\nWithin 10 days.\na\n")
    lessons("edit", key, "Within 11 days.")

    assert [(rule.id, rule.text) for rule in memory.rules()] == [(key, "Within 11 days.")]
    wordings = dict.fromkeys(each["text"] for each in listed("history", key))
    assert list(wordings) == [HELMETS, "Within 10 days.", "Within 11 days."]
