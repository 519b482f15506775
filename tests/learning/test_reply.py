from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from reflexion_graph.learning.reply import lesson_from, read_reply
from reflexion_graph.memory import ProposedRule

IDS = ["one", "two", "three"]


def rules_of(reply, **metadata):
    lesson = lesson_from(AIMessage(reply, response_metadata=metadata))
    return [rule.text for rule in read_reply(lesson or "", IDS).rules]


@pytest.mark.parametrize(
    "reply",
    [
        "I guessed.\nRule: Check first.",
        "I guessed. Rule: Check first.",
        "I guessed.\r\n**Rule:** Check first.\r\n",
        "I guessed.\n**Rule**: Check first.",
        "I guessed.\n**Rule: Check first.**",
        "1. I guessed.\n3. RULE: Check first.",
        "### Rule:\nCheck first.",
        "Rule\uff1aCheck first.",
        "Rule: Check first. Plan: I will check.",
        "Rule: [r4] Check first.",
        "- Rule 1: Check first.\n- Rule 2: Check first.\nHope this helps!",
        "<think>\nRule: Guess.\n</think>\nRule: Check first.",
    ],
)
def test_the_rule_is_found_however_it_is_written(reply):
    assert rules_of(reply) == ["Check first."]


@pytest.mark.parametrize(
    "reply",
    [
        "I broke a rule: the answer is 7.",
        "Rule:",
        "Rule: No rule can be derived.",
        "Rule: No general rule is needed, since it was a typo.",
        "Personal: none",
        "Rule: Nothing can be learned from this rating.",
        "Rule: None needed as r1 covers it.",
        "Rule: None needed for now.",
        "Rule: Nothing to add to the existing rules.",
        "Rule: No general rule can be extracted from a bare rating.",
        "Rule: No rule needed for a typo.",
        "Rule: None.",
        "Rule: N/A (a typo)",
    ],
)
def test_a_lesson_without_a_general_line_has_no_rule(reply):
    assert rules_of(reply) == []


@pytest.mark.parametrize(
    "rule",
    [
        "None of the fees is refunded.",
        "`a_b` means *, not _",
        "No rules apply abroad.",
        "None-valued fields are left out.",
        "Nothing is refunded after 9 days.",
        "Nothing is required to open an account.",
        "Nothing is needed from the customer for a refund.",
        "Set both headers. From: is our own address.",
        "A long rule. " * 30 + "End.",
    ],
)
def test_a_rule_is_kept_word_for_word(rule):
    assert rules_of(f"Rule: {rule}") == [rule]


def test_replaces_belongs_to_the_rule_above_it():
    lesson = "Replaces: r3\nRule: A.\nRule: B.\nReplaces: [R2]\n"
    lesson += "Rule: none\nReplaces: r1\nRule: C.\nReplaces: r9"

    assert read_reply(lesson, IDS).rules == [
        ProposedRule("A."),
        ProposedRule("B.", "two"),
        ProposedRule("C."),
    ]


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("Wrong: r2", ["two"]),
        ("**Wrong:** [r1], [r3] and r2", ["one", "three", "two"]),
        ("Wrong: r2, because r1 says otherwise", ["two"]),
        ("Wrong: none, r1 is right", []),
        ("Wrong: I ignored r1.", []),
        ("What went wrong: r1 was ignored.", []),
        ("Wrong: r12", []),
    ],
)
def test_wrong_names_only_the_labels_that_open_its_line(line, wrong):
    assert read_reply(line, IDS).wrong == wrong


@pytest.mark.parametrize(
    "ending",
    [
        {"finish_reason": "length"},
        {"finish_reason": "content_filter"},
        {"finish_reason": "MAX_TOKENS"},
        {"stop_reason": "refusal"},
        {"done_reason": "length"},
        {"finish_reason": "incomplete", "normalized_finish_reason": "length"},
    ],
)
def test_a_reply_that_was_cut_off_gives_no_rule_from_its_unfinished_part(ending):
    assert rules_of("Rule: Back up first.\nRule: Delete the old rows unless", **ending) == ["Back up first."]
    assert rules_of("Rule: Back up first.\nI also think th", **ending) == ["Back up first."]


def test_a_rule_whose_last_day_was_cut_off_is_not_kept_for_ever():
    assert rules_of("Rule: Ask.\nRule: We are closed.\nUntil: 2027-0", finish_reason="length") == ["Ask."]


def test_rambling_prose_is_cut_and_every_rule_is_kept():
    rules = [f"Fact number {number} is true." for number in range(100)]
    lines = "".join(f"\nRule: {rule}" for rule in rules)
    reply = "I went wrong here. " * 500 + lines + "\nPlan: " + "I will ask. " * 500

    assert len(lesson_from(AIMessage(reply))) < len(lines) + 2_500
    assert rules_of(reply) == rules


@pytest.mark.parametrize(
    ("reply", "rules"),
    [
        ("Rules:\n- Ask first.\n- Pay\n  later.\n\nHope this helps!", ["Ask first.", "Pay later."]),
        ("**Rules:**\n\n1. Ask first.\n\n2. Pay later.", ["Ask first.", "Pay later."]),
        ("## Rules\nAsk first.\nPay later.", ["Ask first.", "Pay later."]),
        ("Rule:\n* Ask first.\n* Pay later.", ["Ask first.", "Pay later."]),
        ("Rule: Returns need:\n- a receipt\n- the box\nThanks!", ["Returns need: a receipt; the box"]),
        ("Rule: Start files with:\n```\nimport os\n```", ["Start files with: import os"]),
    ],
)
def test_a_list_is_read_whole(reply, rules):
    assert rules_of(reply) == rules


def test_a_model_that_repeats_a_line_still_gives_each_replacement_once():
    rules = read_reply("Rule: A.\n" + "Replaces: r1, r2\n" * 200, IDS).rules

    assert rules == [ProposedRule("A.", "one"), ProposedRule("A.", "two")]


def test_each_further_line_belongs_to_the_rule_above_it():
    lesson = """\
Rule: Refunds are paused. Until: 2027-01-08
From: Friday, 2027-01-01
Tools: `refund`, cancel
Forbid: `\\bforce_.*`
Same: r2
Personal: The user is vegetarian.
Until: none
Tools: N/A
Rule: The user is vegetarian."""

    assert read_reply(lesson, IDS).rules == [
        ProposedRule(
            "Refunds are paused.",
            same_as="two",
            starts=date(2027, 1, 1),
            expires=date(2027, 1, 8),
            tools=("refund", "cancel"),
            forbid=r"\bforce_.*",
        ),
        ProposedRule("The user is vegetarian.", personal=True),
    ]


@pytest.mark.parametrize(
    "lines",
    ["Until: next Friday", "Until: November", "Until: 2027-02-30", "From: 2027-02-01\nUntil: 2027-01-01"],
)
def test_a_rule_with_a_doubtful_date_waits_for_a_person(lines):
    [rule] = read_reply(f"Rule: We are closed.\n{lines}").rules

    assert rule.hold


@given(
    st.lists(
        st.sampled_from(
            ["Rule:", "Rules:", "Until:", "Replaces: r1", "Plan:", "\n", "\n- ", " ", "*", ". ", "word", "`"]
        )
    )
)
def test_any_short_reply_is_its_own_lesson_and_gives_no_empty_rule(parts):
    reply = "".join(parts).strip()

    assert (lesson_from(AIMessage(reply)) or "") == reply
    assert all(rule.text.strip() for rule in read_reply(reply, IDS).rules)
