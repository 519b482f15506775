import re

import pytest

from reflexion_graph.learning.privacy import contact_details, holds_secret, masked
from reflexion_graph.learning.words import holds_answer


@pytest.mark.parametrize(
    ("rule", "reference", "shareable"),
    [
        ("Think of the beatles first.", "The Beatles", False),
        ("Remember Paris's river.", "Paris", False),
        ("Expect 1000 of them.", "1,000", False),
        ("Prefer the US reading.", "U.S.", False),
        ("先想到北京再回答", "北京", False),
        ("Use + for this.", "+", False),
        ("Make a comparison.", "Paris", True),
        ("Do not guess.", "no", True),
        ("A table has a header.", "A", True),
        ("Choose A for tables.", "A", False),
    ],
)
def test_a_rule_that_holds_the_reference_stays_with_its_task(rule, reference, shareable):
    assert holds_answer(rule, reference) != shareable


@pytest.mark.parametrize(
    "detail",
    [
        "customer@example.com",
        "+44 20 7946 0958",
        "+14155550132",
        "(415) 555-0132",
        "415.555.0132",
        "020 7946 0958",
        "her phone number 4155550132",
        "4111 1111 1111 1111",
        "4111111111111111",
        "3782 822463 10005",
        "DE89 3704 0044 0532 0130 00",
        "GB29NWBK60161331926819",
        "12 Elm Street",
        "221B Baker St, London",
        "350 5th Avenue",
        "12 elm street, leeds",
        "Mill Lane, Leeds LS1 4AB",
        "Springfield, IL 62704",
        "call me on 5550132",
        "her number 4155550132",
        "Hauptstraße 5",
        "8 rue de Rivoli",
        "the password is hunter2",
        "sk_live_" + "a1B2" * 6,
        "[redacted]",
    ],
)
def test_secrets_and_contact_and_card_details_are_found_and_masked(detail):
    text = f"For this customer, use {detail} each time."

    assert holds_secret(text) or contact_details(text)
    assert re.fullmatch(
        r"For this customer, use \D*\[(redacted|contact detail #...)\]\D* each time\.", masked(text)
    )
    assert masked(masked(text)) == masked(text)


@pytest.mark.parametrize(
    "rule",
    [
        "August 2012 is Date = '201208'.",
        "Times look like 2012-08-23 21:20:00 +0100, and dates like 01-02-2012.",
        "Call the export only after 2024-01-31.",
        "The limit is 1 000 000 000 rows, or 1,000,000,000.",
        "The staging server is 10.100.200.4:5432, on version 3.11.4.",
        "School codes have 14 digits, such as 01100170109835.",
        "A password is at least 12 characters long.",
        "Each extra bag costs $50, and 2 bags is the most for a one way trip.",
        "For refunds over 500, call escalate(queue=1000001).",
        "A call may return 1000000 rows.",
        "Order ids look like #W2378156.",
        "Decorate it with @pytest.fixture.",
    ],
)
def test_facts_with_codes_dates_and_numbers_are_shared(rule):
    assert masked(rule) == rule
