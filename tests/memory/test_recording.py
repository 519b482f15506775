from dataclasses import replace
from datetime import UTC, datetime

import pytest
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import Change, ProposedRule, Recorded, StoreMemory
from reflexion_graph.memory.backends.langgraph import StoreBackend
from tests.memory.parts import (
    LESSON,
    RULE,
    TASK,
    WORDS,
    draft,
    late,
    learn,
    outcome,
    rescue,
    run,
    states,
    texts,
    told,
)

EUR, USD = "Quote prices in EUR.", "Quote prices in USD."


def shown(memory, **who):
    return texts(memory.brief("Quote prices in what?", **who).rules)


def test_a_lesson_stays_with_its_task_and_its_rule_waits_for_a_pass(memory):
    lesson = draft(memory)
    assert (texts(memory.recall(TASK, task_id=TASK)), texts(memory.recall(TASK))) == ([LESSON], [LESSON])
    assert (memory.recall(TASK, task_id="other"), memory.rules(None)) == ([], [])

    proof = outcome(trial=2, passed=True, proves=[lesson.id])
    memory.record(proof)
    memory.record(proof)
    assert [(r.text, r.task, r.policy, r.repeats) for r in memory.rules()] == [(RULE, TASK, False, 0)]
    assert memory.lessons()[0].state == "promoted"


def test_a_guess_is_never_learned(quick):
    lesson = draft(quick, rules=[ProposedRule("state = 3"), ProposedRule("Use UTC.")])
    quick.record(outcome(trial=2, passed=True, proves=[lesson.id], unproved=["state = 3"]))
    quick.record(outcome(passed=True, proves=[lesson.id]))
    assert texts(quick.rules(None)) == ["Use UTC."]


def test_recall_gives_the_newest_lessons_and_proved_ones_first(quick):
    rescue(quick, "proved")
    for text in ("a", "b", "c"):
        draft(quick, text)
    assert texts(quick.recall(TASK, task_id=TASK)) == ["proved", "b", "c"]
    assert quick.recall(TASK, task_id=TASK, window=0) == []


def test_a_lesson_goes_out_of_use_with_its_rule(quick):
    rescue(quick)
    quick.edit(quick.rules()[0].id, "Something else.")
    assert quick.recall(TASK, task_id=TASK) == []


def test_a_lesson_of_one_user_or_of_feedback_reaches_no_other(quick):
    draft(quick, user="u1")
    quick.record(late(EUR))
    assert texts(quick.recall(TASK, task_id=TASK, user="u1")) == [LESSON]
    assert quick.recall(TASK, task_id=TASK, user="u2") == quick.recall(TASK) == []


@pytest.mark.parametrize("teach", [learn, told])
@pytest.mark.parametrize("who", ["user", "thread"])
def test_a_users_words_serve_them_at_once_and_others_after_review(quick, teach, who):
    rule = teach(quick, EUR, **{who: "one"})
    assert (shown(quick, **{who: "one"}), shown(quick, **{who: "two"}), shown(quick)) == ([EUR], [], [])
    quick.approve(rule.id)
    assert shown(quick, **{who: "one"}) == shown(quick, **{who: "two"}) == [EUR]
    quick.reject(rule.id)
    assert shown(quick, **{who: "one"}) == []


def test_a_run_on_a_conversation_with_no_user_serves_nobody(quick):
    assert learn(quick, EUR, trusted=False).state == "pending"


@pytest.mark.parametrize(("review", "state", "own"), [(True, "pending", []), (False, "promoted", [EUR])])
def test_review_overrides_who_said_it(review, state, own):
    memory = StoreMemory(InMemoryStore(), embeddings=WORDS, review=review)
    assert (told(memory, EUR, user="u1").state, shown(memory, user="u1")) == (state, own)
    assert learn(memory, RULE).state == told(memory, "Be brief.", trusted=True).state == state


def test_a_personal_rule_is_never_reviewed_and_reaches_no_other(memory):
    rule = told(memory, ProposedRule(EUR, personal=True), user=17)
    assert (texts(memory.rules(user="17")), memory.rules(None), shown(memory, user=18)) == ([EUR], [], [])

    memory.record(late(ProposedRule(USD, rule.id, personal=True), user=18, trusted=False, wrong=[rule.id]))
    assert (shown(memory, user=17), shown(memory, user=18)) == ([EUR], [USD])
    told(memory, ProposedRule(USD, rule.id, personal=True), user=17)
    assert shown(memory, user=17) == [USD]


def test_three_wordings_are_one_entry_and_each_user_is_served_their_own(quick):
    first = told(quick, "Ann says to quote prices in EUR.", user="u1")
    told(quick, ProposedRule(EUR, same_as=first.id), user="u2")
    assert [rule.repeats for rule in quick.rules("pending")] == [1]
    assert shown(quick, user="u2") == [EUR]


def test_a_user_who_changes_their_mind_is_served_the_newer_rule(quick):
    told(quick, USD, replaces=told(quick, EUR, user="u1").id, user="u1")
    assert shown(quick, user="u1") == [USD]


def test_nothing_of_a_strangers_proposal_goes_into_use_under_a_trusted_wording(quick):
    kept = quick.add("Never refund over 500.")
    told(quick, ProposedRule(EUR, kept, tools=("refund",)))
    told(quick, EUR, trusted=True)
    assert [(rule.tools, rule.replaces) for rule in quick.rules()] == [((), ()), ((), ())]


def test_an_evaluator_cannot_replace_or_retire_policy(quick):
    policy, learned = quick.add(EUR), learn(quick, RULE).id
    assert learn(quick, USD, replaces=policy).state == "pending"
    changes = quick.record(outcome(wrong=[policy, learned]))
    assert (texts(changes.flagged), texts(changes.retired)) == ([EUR], [RULE])


def test_a_rejected_or_replaced_rule_does_not_return_by_itself(quick):
    quick.reject(quick.add("Offer a discount to every customer who asks."))
    assert learn(quick, "Offer a discount to every customer who asks.").state == "rejected"
    assert learn(quick, "Offer a discount to every single customer who asks.").state == "pending"
    learn(quick, USD, replaces=learn(quick, EUR).id)
    assert learn(quick, EUR).state == "pending"


@pytest.mark.parametrize("order", [1, -1])
def test_an_older_fact_never_displaces_a_newer_one(quick, order):
    previous = None
    for text, year in [(EUR, 2020), (USD, 2021)][::order]:
        previous = told(quick, text, replaces=previous, trusted=True, at=datetime(year, 1, 1, tzinfo=UTC)).id
    assert texts(quick.rules()) == [USD]


def test_feedback_counts_once_two_comments_both_stand_and_a_pass_takes_them_back(memory):
    key = memory.add(RULE)
    first = late(EUR, feedback="In EUR.", run_id="run", shown=[key], trusted=False)
    second = late("Be brief.", feedback="Too long.", run_id="run", shown=[key], trusted=False)
    assert not memory.has_verdict(first)
    for feedback in (first, second, first):
        memory.record(feedback)
    assert memory.has_verdict(first)
    assert [(rule.repeats, rule.failures) for rule in memory.rules(None)] == [(0, 1), (0, 0), (0, 0)]

    memory.approve(memory.rules("pending")[1].id)
    changes = memory.record(late(passed=True, run_id="run", shown=[key], trusted=False))
    assert states(memory) == {RULE: "promoted", EUR: "undone", "Be brief.": "promoted"}
    assert (texts(changes.retired), texts(changes.credited)) == ([EUR], [RULE])
    assert (memory.get(key)[0].passes, memory.get(key)[0].failures) == (1, 0)


def test_a_stranger_cannot_overturn_a_trusted_verdict(quick):
    told(quick, EUR, trusted=True, run_id="run")
    quick.record(late(passed=True, run_id="run", trusted=False))
    assert texts(quick.rules()) == [EUR]


def test_the_same_feedback_from_a_trusted_person_puts_its_rule_into_use(quick):
    feedback = late(EUR, feedback="In EUR.", trusted=False)
    quick.record(feedback)
    quick.record(replace(feedback, trusted=True))
    assert [(rule.policy, rule.repeats) for rule in quick.rules()] == [(True, 0)]


def test_counts_flag_a_rule_and_never_retire_it(quick):
    key = learn(quick, RULE).id
    for _ in range(22):
        run(quick, [key], passed=False)
    assert [(rule.state, rule.failures) for rule in quick.rules(flagged=True)] == [("promoted", 22)]
    quick.approve(key)
    assert quick.rules(flagged=True) == []


def test_checks_and_clashes_go_on_the_record(quick):
    ids = [quick.add("Answer in one word."), quick.add("Explain each step.")]
    run(quick, ids, passed=None, checked=ids, broken=ids[1:], clashing=ids)
    assert [(r.checked, r.broken, r.failures) for r in quick.rules(flagged=True)] == [(1, 0, 0), (1, 1, 0)]


def test_a_run_with_nothing_to_store_asks_the_store_nothing(quick, monkeypatch):
    key = quick.add(RULE)
    monkeypatch.setattr(InMemoryStore, "batch", None)
    assert run(quick, [], passed=True, user="u1") == Recorded()
    assert quick.record(outcome(shown=[key], user="u1")) == Recorded()


def test_a_use_reads_no_rule_that_the_process_holds_and_credits_no_erased_one(quick, monkeypatch):
    shared, own, erased = quick.add(RULE), quick.add("Be brief.", user="u1"), quick.add("Be kind.")
    quick.brief("Hi")
    quick.forget(erased)
    assert texts(run(quick, [shared, own, erased], passed=True).credited) == [RULE, "Be brief."]
    asked, get = [], StoreBackend.get
    monkeypatch.setattr(StoreBackend, "get", lambda *given: asked.extend(given[2]) or get(*given))
    assert texts(run(quick, [shared, own], passed=True).credited) == [RULE, "Be brief."]
    assert (shared in asked, own in asked) == (False, True)


def test_a_lesson_that_is_written_again_while_another_run_proves_it_stays_proved(quick, monkeypatch):
    lesson, get = draft(quick), StoreBackend.get

    def overtaken(backend, table, keys):
        found = get(backend, table, keys)
        if table.name == "lessons":
            monkeypatch.undo()
            quick.record(outcome(trial=2, passed=True, proves=[lesson.id]))
        return found

    monkeypatch.setattr(StoreBackend, "get", overtaken)
    draft(quick)
    assert [each.state for each in quick.lessons()] == ["promoted"]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(
    ("feedback", "field"),
    [(late(RULE, passed=0.5), "passed"), (late(RULE, replaces=3, user="u1", trusted=False), "replaces")],
)
def test_a_value_of_the_wrong_type_is_refused_and_leaves_the_namespace_readable(quick, feedback, field):
    with pytest.raises(ValueError, match=field):
        quick.record(feedback)
    assert (quick.brief("Hi", user="u1").rules, quick.rules(None), quick.lessons()) == ((), [], [])


def test_an_id_of_zero_and_a_missing_task_are_stored_as_text(quick):
    lesson = draft(quick, task_id=0)
    key = quick.add(RULE, user="u1", task=None, by=0)
    assert quick.recall(TASK, task_id="0") == [lesson]
    assert (quick.get(key)[0].task, quick.history(key)[0].by) == ("", "0")


def test_saying_a_rule_again_does_not_compare_every_repeat_with_every_other(quick, monkeypatch):
    for _ in range(40):
        told(quick, RULE)
    compared, is_equal = [], Change.__eq__
    monkeypatch.setattr(Change, "__eq__", lambda *pair: compared.append(pair) or is_equal(*pair))
    assert told(quick, RULE).repeats == 40
    assert len(compared) < 200
