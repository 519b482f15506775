"""Rules that take each other's place: one of them is shown, or a person is told that both are."""

import io
from datetime import date, timedelta

import pytest

from reflexion_graph.memory import ProposedRule
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.wording import seem_to_contradict
from tests.memory.parts import learn, outcome, texts, told

OLD, NEW, THIRD = (f"Returns are accepted within {days} days." for days in (30, 14, 7))
TODAY, WEEK = date.today(), timedelta(days=7)
LAYERS = ["acme", "team"]


def shown(memory, **keywords):
    return texts(memory.brief("Hello", **keywords).rules)


@pytest.mark.parametrize("days", [{}, {"expires": TODAY}])
def test_a_rule_that_a_temporary_one_hid_can_take_its_place_back(quick, days):
    temporary = quick.add(NEW, replaces=quick.add(OLD), expires=TODAY + WEEK)
    quick.add(OLD, replaces=temporary, **days)
    assert shown(quick) == [OLD]


def test_a_team_can_go_back_to_the_companys_wording(quick):
    team = quick.with_namespace(LAYERS)
    team.add(OLD, replaces=team.add(NEW, replaces=quick.add(OLD, namespace="acme")))
    assert shown(team) == [OLD]


def test_an_earlier_layer_hides_nothing_of_a_later_one(quick):
    company = quick.with_namespace("acme")
    company.add(NEW, replaces=company.add(OLD), expires=TODAY)
    quick.add(OLD, namespace="team")
    assert shown(quick, namespace=LAYERS) == [NEW, OLD]


def test_a_teams_approved_replacement_keeps_the_pin_tools_and_pattern_of_the_companys_rule(quick):
    old = quick.add(OLD, pinned=True, tools=["refund"], forbid="late", namespace="acme")
    new = told(quick, NEW, replaces=old, user="u1", namespace=LAYERS)
    assert texts(quick.brief("Hello", LAYERS, "u1").guards) == [OLD]
    quick.approve(new.id, namespace="team")
    [guard] = quick.brief("Hello", LAYERS).guards
    assert (guard.text, guard.pinned, guard.tools, guard.forbid) == (NEW, True, ("refund",), "late")


def test_adding_the_words_of_a_waiting_rule_takes_nothing_else_from_it(quick):
    old = quick.add(OLD)
    told(quick, ProposedRule(NEW, old, tools=("shell",), forbid="days"), user="u1")
    [new] = quick.get(quick.add(NEW))
    assert (new.tools, new.forbid, new.conflicts) == ((), None, (old,))


def undo_a_retirement(memory, old):
    memory.retire(old, batch="tidy")
    memory.add(NEW)
    memory.undo("tidy")


def reject_a_replacement(memory, old):
    between = memory.add("We take nothing back.", replaces=old)
    memory.add(NEW)
    memory.reject(between)


def extend_an_expired_rule(memory, old):
    memory.edit(old, expires=TODAY - WEEK)
    memory.add(NEW)
    memory.edit(old, expires=None)


@pytest.mark.parametrize("bring_back", [undo_a_retirement, reject_a_replacement, extend_an_expired_rule])
def test_a_rule_that_comes_back_is_flagged_if_it_contradicts_another(quick, bring_back):
    bring_back(quick, quick.add(OLD))
    assert texts(quick.rules()) == [OLD, NEW]
    assert texts(quick.rules(flagged=True)) == [OLD]


def test_two_workers_that_replace_one_rule_at_once_leave_a_flag(quick, monkeypatch):
    old, save = quick.add(OLD), Plan.save

    def let_another_go_first(plan, *records):
        monkeypatch.setattr(Plan, "save", save)
        quick.add(NEW, replaces=old)
        save(plan, *records)

    monkeypatch.setattr(Plan, "save", let_another_go_first)
    quick.add("We take nothing back.", replaces=old)
    assert texts(quick.rules(flagged=True)) == ["We take nothing back."]


def test_rules_for_different_days_do_not_contradict_each_other(quick):
    quick.add(OLD, expires=TODAY)
    quick.add(NEW, starts=TODAY + WEEK)
    assert quick.rules(flagged=True) == []


def test_the_same_words_for_other_days_are_another_rule(quick):
    days = [TODAY + number * WEEK for number in range(3)]
    quick.add("We are closed.", starts=days[0], expires=days[0])
    quick.add("We are closed.", starts=days[1], expires=days[1])
    told(quick, ProposedRule("We are closed.", starts=days[2], expires=days[2]), trusted=True)
    quick.add("We are closed.", starts=days[1], expires=days[1])
    assert [rule.starts for rule in quick.rules()] == days


def test_a_replacement_of_several_rules_is_tied_to_the_tools_of_all(quick):
    olds = [quick.add(OLD, tools=["refund"]), quick.add(THIRD, tools=["cancel"])]
    quick.record(outcome(late=True, rules=[ProposedRule(NEW, old) for old in olds]))
    assert [rule.tools for rule in quick.rules()] == [("refund", "cancel")]


def test_a_merge_that_would_drop_a_pattern_is_refused(quick):
    ids = [quick.add("No emojis.", forbid="🙂"), quick.add("No smileys.", forbid=":-D")]
    with pytest.raises(ValueError, match="pattern"):
        quick.merge(ids, "No emojis or smileys.")


def test_a_users_merged_rules_still_serve_them(quick):
    ids = [quick.add("Be brief.", user="u1"), quick.add("Keep it short.", user="u1")]
    quick.merge(ids, "Be brief and short.")
    assert shown(quick, user="u1") == ["Be brief and short."]
    quick.forget(quick.own_rules(user="u1")[0].id, user="u1")
    assert quick.rules(None, user="u1") == []


def test_a_stranger_who_repeats_a_replaced_rule_revives_it_for_nobody_else(quick):
    first = told(quick, OLD, user="u1")
    quick.approve(first.id)
    quick.add(NEW, replaces=first.id)
    told(quick, OLD, user="u2")
    assert shown(quick, user="u1") == [NEW]
    assert shown(quick, user="u2") == [NEW, OLD]


def test_a_mark_gives_no_strangers_wording_of_a_rule_that_was_never_in_use(quick):
    hers = told(quick, "Zqxjk likes tea.", user="her")
    told(quick, ProposedRule("Offer tea.", same_as=hers.id), user="him")
    mark = quick.brief("Hello", user="him").mark
    quick.reject(hers.id)
    assert texts(quick.as_shown(mark, user="him")) == ["Offer tea."]
    assert quick.as_shown({"rules": [hers.id]}, user="him") == []


def test_a_lasting_replacement_of_a_temporary_rule_replaces_what_that_hid(quick):
    temporary = quick.add(NEW, replaces=quick.add(OLD), expires=TODAY)
    quick.add(THIRD, replaces=temporary, batch="for good")
    assert texts(quick.rules()) == [THIRD]
    quick.undo("for good")
    assert (texts(quick.rules()), shown(quick)) == ([OLD, NEW], [NEW])


@pytest.mark.parametrize("name", ["rules.md", "rules.jsonl"])
def test_a_file_keeps_the_same_words_for_other_days_apart(quick, name):
    days = [TODAY, TODAY + WEEK]
    for day in days:
        quick.add("We are closed.", starts=day, expires=day)
    other = quick.with_namespace("other")
    if name.endswith(".md"):
        quick.export_markdown(name)
        other.import_markdown(name, sync=True)
        other.import_markdown(name, sync=True)
    else:
        lines = (f'{{"text": "We are closed.", "starts": "{day}", "expires": "{day}"}}\n' for day in days)
        assert other.import_lessons(io.StringIO("".join(lines))) == 2
    assert [rule.starts for rule in other.rules()] == days


@pytest.mark.parametrize("personal", [True, False])
def test_undoing_a_users_change_of_mind_brings_back_their_first_rule(quick, personal):
    first = told(quick, ProposedRule(OLD, personal=personal), user="u1")
    told(quick, ProposedRule(NEW, first.id, personal=personal), user="u1", batch="log")
    assert shown(quick, user="u1") == [NEW]
    quick.undo("log")
    assert shown(quick, user="u1") == [OLD]


def test_undone_words_stop_serving_their_user_though_another_said_the_same(quick):
    told(quick, OLD, user="u1")
    told(quick, OLD, user="u2", batch="log")
    quick.undo("log")
    assert (shown(quick, user="u1"), shown(quick, user="u2")) == ([OLD], [])


def test_a_user_can_withdraw_words_that_were_merged(quick):
    parts = [told(quick, OLD, user="u1").id, told(quick, "Be kind.", user="u2").id]
    quick.merge(parts, "Be kind, and take returns for 30 days.")
    quick.record(outcome(late=True, trusted=False, wrong=parts[:1], user="u1"))
    assert (shown(quick, user="u1"), shown(quick, user="u2")) == ([], ["Be kind."])


@pytest.mark.parametrize("was_edited", [True, False])
def test_feedback_that_is_repeated_after_a_kill_does_not_skip_its_review(quick, monkeypatch, was_edited):
    if was_edited:
        quick.edit(quick.add(OLD), NEW)
    else:
        quick.add(NEW, replaces=quick.add(OLD))
    monkeypatch.setattr("reflexion_graph.memory.uses.credit", lambda *given, **named: [])
    for _ in range(2):
        assert told(quick, OLD, trusted=True, run_id="run").state == "pending"


@pytest.mark.parametrize("remove", ["forget", "retire"])
@pytest.mark.parametrize("has_started", [True, False])
def test_a_rule_that_was_replaced_from_a_date_returns_only_before_that_date(quick, remove, has_started):
    new = quick.add(NEW, replaces=quick.add(OLD), starts=TODAY + WEEK)
    if has_started:
        quick.edit(new, starts=TODAY)
    getattr(quick, remove)(new)
    assert shown(quick) == ([] if has_started else [OLD])


@pytest.mark.parametrize(
    ("text", "other", "expected"),
    [
        ("A tune-up is 79 now.", "A tune-up costs 69.", True),
        ("Status 1 means that it is paid.", "Status 2 means that it is late.", False),
        ("Never offer a voucher.", "Always give a voucher.", True),
        ("Never quote prices in USD.", "Quote prices in EUR.", False),
    ],
)
def test_alike_rules_contradict_only_if_they_have_one_subject(text, other, expected):
    assert seem_to_contradict(text, other, similarity=0.95) is expected


def test_an_imported_export_is_flagged_where_it_contradicts_a_rule_that_was_here(quick):
    staging = quick.with_namespace("staging")
    staging.approve(staging.add("Be brief."), staging.add("Never be brief."), staging.add(NEW))
    staging.export_lessons("all.jsonl")
    quick.add(OLD)
    quick.import_lessons("all.jsonl")
    assert texts(quick.rules(flagged=True)) == [NEW]


def test_undoing_the_approval_of_a_merged_rule_leaves_its_parts_merged(quick):
    merged = quick.merge([told(quick, "Be brief.").id, told(quick, "Be kind.").id], "Be brief and kind.")
    quick.approve(merged.id, batch="review")
    quick.undo("review")
    assert texts(quick.rules("pending")) == ["Be brief and kind."]


@pytest.mark.parametrize("user", [None, "u1"])
def test_a_program_that_adds_its_rule_at_each_start_does_not_end_an_override(quick, user):
    old = quick.add(OLD, user=user)
    override = quick.add("We take nothing back.", replaces=old, expires=TODAY + WEEK, user=user)
    quick.add(OLD, user=user)
    assert shown(quick, user=user) == ["We take nothing back."]
    quick.retire(override)
    assert shown(quick, user=user) == [OLD]


def test_a_team_can_add_the_company_rule_that_it_had_replaced_and_the_company_cannot(quick):
    team = quick.with_namespace(LAYERS)
    team.add(NEW, replaces=quick.add(OLD, namespace="acme"))
    quick.add(OLD, namespace="acme")
    assert shown(team) == [NEW]
    team.add(OLD)
    assert sorted(shown(team)) == [NEW, OLD]


@pytest.mark.parametrize("trusted", [True, False], ids=["trusted", "approved"])
def test_a_team_can_be_told_the_company_rule_that_it_had_replaced(quick, trusted):
    team = quick.with_namespace(LAYERS)
    team.add(NEW, replaces=quick.add(OLD, namespace="acme"))
    rule = told(team, OLD, user="u1", trusted=trusted)
    if not trusted:
        assert shown(team) == [NEW]
        team.approve(rule.id)
    assert sorted(shown(team)) == [NEW, OLD]
    assert texts(team.conflicts(rule.id)[rule.id]) == [NEW]


def test_adding_a_rule_again_keeps_a_replacement_that_has_not_started(quick):
    new = quick.add(NEW, replaces=quick.add(OLD), starts=TODAY + WEEK)
    quick.add(OLD)
    quick.edit(new, starts=TODAY)
    assert (shown(quick), quick.rules(flagged=True)) == ([NEW], [])


def test_a_program_that_adds_a_rule_and_its_replacement_can_run_twice(quick):
    for _ in range(2):
        quick.add(NEW, replaces=quick.add(OLD), expires=TODAY + WEEK)
        assert (shown(quick), quick.rules(flagged=True)) == ([NEW], [])


def test_a_contradiction_is_settled_once_one_rule_hides_the_other(quick):
    old = quick.add(OLD)
    quick.add(NEW, expires=TODAY + WEEK)
    assert texts(quick.rules(flagged=True)) == [NEW]
    quick.add(NEW, expires=TODAY + WEEK, replaces=old)
    assert quick.rules(flagged=True) == []


@pytest.mark.parametrize("days", [{}, {"expires": TODAY + WEEK}])
def test_a_rule_that_replaces_a_second_rule_keeps_the_place_of_the_first(quick, days):
    olds = [quick.add(OLD, tools=["refund"]), quick.add("Ask for the receipt.", tools=["cancel"])]
    for old in olds:
        new = quick.add(NEW, replaces=old, **days)
    assert (shown(quick), quick.get(new)[0].tools) == ([NEW], ("refund", "cancel"))
    quick.reject(new)
    assert shown(quick) == [OLD, "Ask for the receipt."]


@pytest.mark.parametrize(
    "close",
    [
        lambda memory, key: memory.retire(key),
        lambda memory, key: memory.add(NEW, replaces=key),
        lambda memory, key: memory.reject(memory.merge([key, told(memory, "Be kind.").id], "Be fair.").id),
    ],
    ids=["retired", "replaced", "merged and rejected"],
)
def test_saying_a_closed_rule_again_does_not_bring_it_back_for_its_first_speaker(quick, close):
    close(quick, told(quick, OLD, user="u1").id)
    told(quick, OLD, user="u2")
    assert [OLD in shown(quick, user=user) for user in ("u1", "u2")] == [False, True]
    told(quick, OLD, user="u1")
    assert OLD in shown(quick, user="u1")


def test_a_users_temporary_rule_closes_no_rule_that_another_user_waits_for(quick):
    theirs = told(quick, OLD, user="u1")
    told(quick, ProposedRule(NEW, theirs.id, personal=True, expires=TODAY + WEEK), user="u2")
    assert (texts(quick.rules("pending")), shown(quick, user="u1")) == ([OLD], [OLD])


def test_a_temporary_rule_keeps_no_older_rule_out_for_good(quick):
    middle = quick.add(NEW, replaces=quick.add(OLD), batch="mistake")
    temporary = quick.add(THIRD, replaces=middle, expires=TODAY + WEEK)
    quick.undo("mistake")
    assert shown(quick) == [THIRD]
    quick.edit(temporary, expires=TODAY - WEEK)
    assert shown(quick) == [OLD]


def test_retiring_a_temporary_rule_that_was_made_lasting_brings_nothing_back(quick):
    new = quick.add(NEW, replaces=quick.add(OLD), expires=TODAY + WEEK)
    quick.edit(new, expires=None)
    quick.retire(new)
    assert shown(quick) == []


def test_a_teams_rival_replacements_of_the_companys_rule_are_one_decision(quick):
    team, old = quick.with_namespace(LAYERS), quick.add(OLD, namespace="acme")
    first, _ = (told(team, text, replaces=old) for text in (NEW, THIRD))
    team.add("Returns are slow.", replaces=old, user="u1")
    assert len(team.rules("pending")) == 2
    team.approve(first.id)
    assert (shown(team), team.rules("pending")) == ([NEW], [])


def test_a_merge_in_the_words_of_one_part_replaces_what_the_other_would_have(quick):
    old = quick.add(OLD)
    parts = [told(quick, NEW).id, told(quick, ProposedRule("Allow two weeks.", old, tools=("refund",))).id]
    quick.approve(quick.merge(parts, NEW).id)
    assert [(rule.text, rule.tools) for rule in quick.rules()] == [(NEW, ("refund",))]


def test_a_merge_in_the_words_of_another_rule_leaves_that_its_pin_and_its_pattern(quick):
    quick.add("Be brief and kind.", pinned=True, forbid="stupid")
    quick.merge([quick.add("Be brief."), quick.add("Be kind.")], "Be brief and kind.")
    assert [(rule.pinned, rule.forbid) for rule in quick.rules()] == [(True, "stupid")]


def test_a_rule_that_was_given_its_own_place_can_be_approved_again(quick):
    key = quick.add(OLD, replaces=quick.add(OLD))
    quick.retire(key)
    quick.approve(key)
    assert shown(quick) == [OLD]


def test_a_merge_in_rejected_words_leaves_its_parts_in_use(quick):
    quick.reject(quick.add("Be brief and kind."))
    merged = quick.merge([quick.add("Be brief."), quick.add("Be kind.")], "Be brief and kind.")
    assert (merged.state, shown(quick)) == ("rejected", ["Be brief.", "Be kind."])


def test_a_pinned_rule_that_was_called_wrong_is_only_a_note_if_a_model_learns_it_again(quick):
    quick.record(outcome(late=True, wrong=[quick.add(OLD, pinned=True)]))
    assert (learn(quick, OLD).state, quick.brief("Hello").policy) == ("promoted", "")
