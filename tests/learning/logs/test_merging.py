import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage

from reflexion_graph.learning.logs.merging import Merge, merges_in, propose_merges
from reflexion_graph.memory import Rule
from reflexion_graph.models import Model
from tests.fakes import scripted

TEXTS = {
    "a": "Helmets can be returned within 9 days.",
    "b": "Accept a helmet's return only within 9 days.",
    "c": "Helmets can be returned within 30 days.",
    "d": "Greet customers by name.",
}
RULES = [Rule(id=key, text=text) for key, text in TEXTS.items()]
MERGED = "Helmets can be returned only within 9 days."


@pytest.mark.parametrize(
    "reply",
    [
        f"Same: r1, r2\nRule: {MERGED}",
        f"1. **Same:** [R1] and [r2], r9\n\n   **Rule:** {MERGED}",
        f"Same: r1, r2, r3, r4\nRule: {MERGED}",
        f"Same: r1, r2\nRule: {MERGED}\nSame: r2, r1\nRule: {MERGED}",
    ],
    ids=["plain", "markdown", "another value and another subject", "twice"],
)
def test_only_rules_that_the_merged_rule_stands_for_are_merged(reply):
    assert merges_in(reply, RULES) == [Merge(["a", "b"], MERGED)]


@pytest.mark.parametrize(
    "reply",
    [
        f"Rule: {MERGED}",
        "Same: r1, r2",
        f"Same: r1\nRule: {MERGED}",
        f"Same: r1, r2\nRule: {MERGED} The fee is $5.",
        f"Same: r1, r2\nRule: {MERGED} Write to ann@example.com.",
        f"Same: r1, r2\nRule: {MERGED * 9}",
    ],
    ids=["no group", "no rule", "one member", "a new value", "an address", "too long"],
)
def test_a_doubtful_merge_changes_nothing(reply):
    assert merges_in(reply, RULES) == []


async def test_a_rule_that_was_cut_off_merges_nothing():
    reply = AIMessage(
        f"Same: r1, r2\nRule: {MERGED[:-1]} unless", response_metadata={"finish_reason": "length"}
    )

    assert await propose_merges(RULES, Model(scripted(reply)), {}) == []


async def test_a_list_that_is_too_long_for_the_model_is_halved():
    model = scripted(ContextOverflowError("Too long."), f"Same: r1, r2\nRule: {MERGED}", "None.")

    assert await propose_merges(RULES, Model(model), {}) == [Merge(["a", "b"], MERGED)]
    assert [TEXTS["d"] in prompt for prompt in model.prompts] == [True, False, True]


@pytest.mark.parametrize(
    ("rules", "merged", "is_made"),
    [
        (["Do not refund sale items.", "Sale items are never refunded."], "Refund sale items.", False),
        (["Do not refund sale items.", "Sale items are never refunded."], "Never refund sale items.", True),
        (["Refund sale items.", "Sale items are refunded."], "Do not refund sale items.", False),
        (["Refund sale items.", "Don't refund sale items."], "Never refund sale items.", False),
        (["Do not refund tyres.", "Do not ship lamps."], "Refund tyres, and do not ship lamps.", False),
        (["Do not refund tyres.", "Always ship lamps."], "Do not refund tyres, and always ship lamps.", True),
    ],
)
def test_a_merge_keeps_every_not_and_adds_none(rules, merged, is_made):
    given = [Rule(id=str(number), text=text) for number, text in enumerate(rules)]

    assert bool(merges_in(f"Same: r1, r2\nRule: {merged}", given)) == is_made
