from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from reflexion_graph.memory import ProposedRule, StoreError
from tests.memory.parts import late, learn, run, states, texts, told

OLD, NEW = "Returns are accepted within 30 days.", "Returns are accepted within 14 days."
TODAY, DAY = date.today(), timedelta(days=1)


def test_a_rule_keeps_every_field_and_says_who_changed_it(opened):
    noon = datetime(2031, 1, 1, tzinfo=UTC)
    text = "Größe \0 \ud800 " + "語" * 9_000
    key = opened().add(
        text, task="Why?", starts=TODAY, expires=noon, tools=["shell"], forbid="rm -rf", by="a"
    )
    opened().edit(key, "Be brief.", by="b")

    [rule] = opened().rules()
    assert (rule.id, rule.text, rule.task, rule.policy) == (key, "Be brief.", "Why?", True)
    assert (rule.starts, rule.expires, rule.tools, rule.forbid) == (TODAY, noon, ("shell",), "rm -rf")
    first, second = opened().history(key)
    assert (first.kind, first.by, second.kind, second.by) == ("added", "a", "edited", "b")
    assert first.text.endswith("語" * 9_000)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"text": " "}, "empty"),
        ({"text": "x" * 10_001}, "at most 10,000"),
        ({"forbid": "("}, "not a usable regular expression"),
        ({"forbid": "a*"}, "matches empty text"),
        ({"forbid": "(a{1000}){1000}"}, "repeats too often"),
        ({"expires": datetime(2030, 1, 1)}, "time zone"),
        ({"expires": "2030-01-01"}, "is a date"),
        ({"starts": TODAY, "expires": TODAY - DAY}, "before it starts"),
        ({"replaces": "unknown"}, "no rule with the id"),
        ({"user": ""}, "user's id"),
        ({"tools": [3]}, "names of tools"),
    ],
)
def test_a_bad_rule_is_refused_with_all_that_came_with_it(quick, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        quick.add_all([{"text": OLD}, {"text": NEW, **keywords}])
    assert quick.rules(None) == []


def test_adding_a_rule_again_counts_a_repeat(quick):
    assert quick.add("Always quote the price.") == quick.add("Quote  price")
    assert [rule.repeats for rule in quick.rules()] == [1]


def test_a_replacement_inherits_the_pin_the_tools_and_the_pattern(quick):
    old = quick.add(OLD, pinned=True, tools=["refund"], forbid="31 days")
    quick.approve(told(quick, NEW, replaces=old).id)

    [rule] = quick.rules()
    assert (rule.text, rule.pinned, rule.tools) == (NEW, True, ("refund",))
    assert [guard.forbid for guard in quick.brief("Hi").guards] == ["31 days"]


@pytest.mark.parametrize("author", ["trusted feedback", "approved feedback", "a person"])
def test_a_pattern_that_passes_to_a_models_wording_is_flagged(quick, author):
    old, allowed = quick.add("Never say cheap.", forbid="cheap"), "You may call things inexpensive or cheap."
    if author == "a person":
        quick.add(allowed, replaces=old)
    elif author == "trusted feedback":
        told(quick, allowed, replaces=old, trusted=True)
    else:
        quick.approve(told(quick, allowed, replaces=old).id)

    [rule] = quick.rules()
    assert (rule.forbid, "pattern" in (rule.flag or "")) == ("cheap", author != "a person")
    quick.approve(rule.id)
    assert quick.rules(flagged=True) == []


def test_trusted_feedback_replaces_a_rule_that_a_person_added(quick):
    told(quick, NEW, replaces=quick.add(OLD), trusted=True)
    assert states(quick) == {OLD: "replaced", NEW: "promoted"}


def test_rival_replacements_are_one_decision(memory):
    old = memory.add(OLD)
    first, second, third = (told(memory, f"Returns take {n} days.", replaces=old) for n in (7, 8, 9))

    memory.approve(second.id, batch="choice")
    assert (texts(memory.rules()), memory.rules("pending")) == ([second.text], [])
    memory.undo("choice")
    assert (texts(memory.rules()), len(memory.rules("pending"))) == ([OLD], 3)
    memory.approve(first.id, second.id, third.id)
    assert texts(memory.rules()) == [third.text]
    memory.approve(first.id)
    assert texts(memory.rules()) == [first.text]


def test_rejecting_a_replacement_brings_back_the_old_rule_unless_a_third_took_over(quick):
    new = quick.add(NEW, replaces=quick.add(OLD))
    newest = quick.add("Returns are accepted within 7 days.", replaces=new)
    quick.reject(newest)
    assert texts(quick.rules()) == [NEW]
    quick.approve(newest)
    quick.reject(new)
    assert texts(quick.rules()) == ["Returns are accepted within 7 days."]


def test_undoing_a_middle_replacement_does_not_revive_the_first(quick):
    new = quick.add(NEW, replaces=quick.add(OLD), batch="middle")
    quick.add("Returns are accepted within 7 days.", replaces=new)
    quick.undo("middle")
    assert texts(quick.rules()) == ["Returns are accepted within 7 days."]


def test_a_complaint_flags_a_rule_and_keeping_it_clears_the_flag(quick):
    key = quick.add(OLD)
    quick.record(late(wrong=[key], feedback="That is out of date.", trusted=False))

    [rule] = quick.rules(flagged=True)
    assert rule.complaint == "That is out of date."
    quick.approve(key)
    assert (quick.rules(flagged=True), texts(quick.rules())) == ([], [OLD])


def test_rejecting_a_proposed_replacement_leaves_the_rule_in_use(quick):
    quick.reject(told(quick, NEW, replaces=quick.add(OLD)).id)
    assert states(quick) == {OLD: "promoted", NEW: "rejected"}


@pytest.mark.parametrize("action", ["approve", "reject", "retire", "pin", "unpin"])
@pytest.mark.parametrize("pending", [True, False])
def test_every_action_can_be_undone(quick, action, pending):
    old = quick.add(OLD, pinned=True)
    key = told(quick, NEW, replaces=old).id if pending else quick.add(NEW, replaces=old)

    def seen():
        return [(rule.text, rule.state, rule.pinned, rule.policy) for rule in quick.rules(None)]

    before = seen()
    getattr(quick, action)(key, batch="oops")
    quick.undo("oops")
    assert seen() == before
    with pytest.raises(ValueError, match="no batch 'oops'"):
        quick.undo("oops")


def test_undoing_an_edit_keeps_a_later_pin(quick):
    key = quick.add(OLD)
    quick.edit(key, NEW, batch="edit")
    quick.pin(key)
    quick.undo("edit")
    assert [(rule.text, rule.pinned) for rule in quick.rules()] == [(OLD, True)]


def test_undoing_feedback_takes_back_its_approved_rule_its_lesson_and_its_credit(quick):
    old = quick.add(OLD)
    quick.approve(told(quick, NEW, replaces=old, shown=[old], batch="log").id)
    assert {name: texts(rules) for name, rules in quick.batches().items()} == {"log": [NEW]}

    quick.undo("log")
    assert states(quick) == {OLD: "promoted", NEW: "undone"}
    assert (quick.get(old)[0].failures, quick.lessons()[0].state, quick.batches()) == (0, "retired", {})


def test_undoing_feedback_takes_back_its_credit_in_every_layer_and_keeps_what_was_checked(quick):
    team = quick.with_namespace(["acme", "team"])
    ids = [quick.add(OLD, namespace="acme"), team.add("Be kind.")]
    run(team, ids, passed=None, checked=ids, run_id="run")
    team.record(late(shown=ids, run_id="run", batch="log"))
    team.undo("log")
    rules = [*quick.rules(namespace="acme"), *team.rules()]
    assert [(rule.failures, rule.checked) for rule in rules] == [(0, 1), (0, 1)]


@pytest.mark.parametrize(
    ("first", "second", "contradict"),
    [
        (OLD, NEW, True),
        ("A tune-up costs 69.", "A tune-up costs 79 now.", True),
        ("Quote prices in EUR.", "Quote prices in USD.", True),
        ("Use emojis in replies.", "Never use emojis in replies.", True),
        ("Helmets: return within 9 days.", "Shoes: return within 30 days.", False),
        (OLD, "Returns are accepted within 30 days of delivery.", False),
    ],
)
def test_a_person_is_told_of_a_rule_that_seems_to_contradict(quick, first, second, contradict):
    old, new = quick.add(first), quick.add(second)
    named = {key: texts(rules) for key, rules in quick.conflicts(new).items()}
    assert named == ({new: [first]} if contradict else {})
    assert texts(quick.rules(flagged=True)) == [second] * contradict
    quick.retire(old)
    assert quick.rules(flagged=True) == []


def test_approving_and_importing_name_contradictions_too(quick):
    _, second = quick.add_all([{"text": "A tune-up costs 69."}, {"text": "A tune-up costs 79."}])
    third = told(quick, "A tune-up costs 89.").id
    quick.approve(third)
    assert {key: len(rules) for key, rules in quick.conflicts(second, third).items()} == {second: 1, third: 2}


def test_a_merge_keeps_the_pin_and_the_wordings_of_its_parts(quick):
    parts = [quick.add("Greet by name.", pinned=True), learn(quick, "Say goodbye.").id]
    merged = quick.merge(parts, "Greet by name, and say goodbye.")
    assert [(rule.id, rule.pinned, rule.policy) for rule in quick.rules()] == [(merged.id, True, True)]
    assert texts(quick.history(merged.id))[:2] == ["Greet by name.", "Say goodbye."]


def test_an_open_question_is_counted_and_a_rule_answers_it(quick):
    for _ in range(2):
        quick.record(late(task="Do you rent tandems?", reply="I do not know.", question=True, trusted=False))
    [question] = quick.questions()
    assert (question.repeats, question.reply, quick.rules(None)) == (1, "I do not know.", [])
    with pytest.raises(ValueError, match="cannot be approved"):
        quick.approve(question.id)

    quick.add("We rent tandems.", replaces=question.id, expires=TODAY, batch="answer")
    assert quick.questions() == []
    quick.undo("answer")
    assert texts(quick.questions()) == ["Do you rent tandems?"]


def test_a_proposed_pattern_acts_only_once_a_person_approves_it(quick):
    rule = told(quick, ProposedRule("Never force-push.", forbid="--force"), trusted=True)
    assert (quick.brief("Push.").guards, texts(quick.rules(flagged=True))) == ((), [rule.text])
    quick.approve(rule.id)
    assert [guard.forbid for guard in quick.brief("Push.").guards] == ["--force"]


def test_a_frozen_memory_changes_nothing(opened):
    opened().add(OLD)
    frozen = opened(frozen=True)
    with pytest.raises(StoreError, match="frozen"):
        frozen.add(NEW)
    frozen.record(late(NEW))
    assert texts(frozen.rules(None)) == [OLD]


def test_odd_arguments_are_taken_as_meant_or_refused_by_name(quick):
    key = quick.add(OLD, by=17, batch=2031, file=Path("rules.md"))
    assert (quick.history(key)[0].by, quick.get(key)[0].file) == ("17", "rules.md")
    assert texts(quick.brief("Hello", tools=None).rules) == texts(quick.undo(2031)) == [OLD]
    with pytest.raises(ValueError, match="no field 'expire'"):
        quick.add_all([{"text": NEW, "expire": TODAY}])
    with pytest.raises(ValueError, match="cannot be stored"):
        quick.add(NEW, user="\ud800")
    with pytest.raises(TypeError, match="list of messages"):
        quick.brief({"messages": [("user", "Hello")]})
