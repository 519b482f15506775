"""The screens, through their forms. What needs a browser is in test_browser.py."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reflexion_graph.memory import ProposedRule, StoreMemory
from tests.fakes import ScriptedModel, scripted
from tests.memory.parts import WORDS, late, run, states, told
from tests.serve.parts import OTHER_REVIEWER, RULE, FailingStore, Screen

pytestmark = pytest.mark.integration

OLD = "Returns are accepted for 30 days."
HANDBOOK = f"# Shop\n\n- {OLD}\n- Helmets that were worn cannot come back.\n"


def upload(lead, text, name="handbook.md", encoding="utf-8"):
    return lead.open("/handbook").press("See the difference", files={"file": (name, text.encode(encoding))})


def in_order(text, *parts):
    return bool(re.search(".*".join(map(re.escape, parts)), text))


def test_an_entry_shows_its_conversation_its_difference_and_similar_rules(memory, serve, reviewer):
    old = memory.add(OLD)
    memory.add("Returns are accepted only with a receipt.")
    memory.add("Zebra crossings matter.")
    told(
        memory,
        RULE,
        replaces=old,
        task="Can I return it?",
        reply="Too late.",
        feedback="It says 60.",
        user="u1",
    )

    screen = reviewer(serve(memory)).open()

    assert "Returns are accepted for <del>30</del> <ins>60</ins> days." in screen.response.text
    assert in_order(screen.text, "Why it waits", "from a user", "Similar rules in use", "only with a receipt")
    assert in_order(screen.text, "Can I return it?", "Too late.", "It says 60.")
    assert "Zebra" not in screen.text


def test_one_queue_holds_every_namespace_most_often_learned_first(quick, serve, reviewer):
    told(quick, "Said once.")
    for user in ("u1", "u2", "u3"):
        told(quick, "Said thrice.", namespace="büro/2 & co", user=user)
    lead = reviewer(serve(quick))

    assert in_order(lead.open().text, "Learned 3 times", "Said thrice.", "Said once.")
    assert "Said once." not in lead.open(namespace="büro/2 & co").text
    lead.open().press("Approve")
    assert states(quick.with_namespace("büro/2 & co")) == {"Said thrice.": "promoted"}


def test_a_decision_returns_to_the_same_rulebook_and_page_of_the_queue(quick, serve, reviewer):
    told(quick, "Another customer's.")
    for number in range(22):
        told(quick, f"Item{number} is sold out.", namespace="acme")

    screen = reviewer(serve(quick)).open(namespace="acme", page=2).press("Approve")

    assert "Page 2 of 2" in screen.text
    assert screen.tags.count("article") == 1
    assert screen.press("Undo").tags.count("article") == 2


def test_a_namespace_with_half_a_character_in_its_name_does_not_close_the_queue(quick, serve, reviewer):
    told(quick, RULE, namespace="shop \ud83d")

    assert RULE in reviewer(serve(quick)).open().text


@pytest.mark.parametrize(
    ("button", "typed", "after"),
    [
        ("Approve", {}, {OLD: "replaced", RULE: "promoted"}),
        ("Reject", {}, {OLD: "promoted", RULE: "rejected"}),
        (
            "Save and approve",
            {"text": "Returns:\r\n90 days."},
            {OLD: "replaced", "Returns:\n90 days.": "promoted"},
        ),
    ],
)
def test_a_decision_is_recorded_by_name_and_can_be_undone(memory, serve, reviewer, button, typed, after):
    rule = told(memory, RULE, replaces=memory.add(OLD))

    screen = reviewer(serve(memory)).open().press(button, **typed)

    assert states(memory) == after
    assert memory.history(rule.id)[-1].by == "support-lead"
    screen.press("Undo")
    assert states(memory) == {OLD: "promoted", RULE: "pending"}
    assert screen.press("Undo").status == 200


def test_rival_replacements_are_one_choice(quick, serve, reviewer):
    old = quick.add(OLD)
    told(quick, RULE, replaces=old)
    told(quick, "Returns are accepted for 90 days.", replaces=old)
    screen = reviewer(serve(quick)).open()
    assert screen.tags.count("article") == 1

    screen = screen.press("Use this one", 1)

    assert [rule.text for rule in quick.rules()] == ["Returns are accepted for 90 days."]
    assert "Nothing is waiting" in screen.text
    screen.press("Undo").press("Reject all, and keep the rule as it is")
    assert sorted(states(quick).values()) == ["promoted", "rejected", "rejected"]


@pytest.mark.parametrize(
    ("button", "typed", "in_use"),
    [("Keep", {}, [OLD]), ("Save and approve", {"text": RULE}, [RULE]), ("Remove", {}, [])],
)
def test_a_flagged_rule_shows_the_complaint_and_is_kept_changed_or_removed(
    memory, serve, reviewer, button, typed, in_use
):
    old = memory.add(OLD)
    memory.record(late(wrong=[old], shown=[old], feedback="That ended in May.", trusted=False))
    screen = reviewer(serve(memory)).open()
    assert "That ended in May." in screen.text

    screen = screen.press(button, **typed)

    assert [rule.text for rule in memory.rules()] == in_use
    assert "That ended in May." not in screen.text
    assert "That ended in May." in screen.press("Undo").text


def test_a_flagged_rule_with_a_replacement_is_one_entry_that_shows_the_complaint(quick, serve, reviewer):
    old = quick.add(OLD)
    quick.record(late(wrong=[old], shown=[old], feedback="That ended in May.", trusted=False))
    told(quick, RULE, replaces=old)

    screen = reviewer(serve(quick)).open()

    assert screen.tags.count("article") == 1
    assert "That ended in May." in screen.text


def test_a_rule_that_keeps_failing_joins_the_queue(quick, serve, reviewer):
    old = quick.add(OLD)
    for _ in range(5):
        run(quick, [old], passed=False)

    screen = reviewer(serve(quick)).open()

    assert in_order(screen.text, "flagged", OLD, "went badly5")
    assert "Nothing is waiting" in screen.press("Keep").text


def test_all_that_approving_would_switch_on_is_shown(quick, serve, reviewer):
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "pay")
    told(
        quick, ProposedRule(f"Be brief.{hidden}", tools=("refund",), forbid="sorry", expires=date(2099, 1, 8))
    )

    text = reviewer(serve(quick)).open().text

    assert in_order(text, "Be brief.[U+E0070][U+E0061][U+E0079]", "Until 8 Jan 2099", "Tool: refund", "sorry")


def test_a_contradiction_is_named_in_words_as_soon_as_it_is_in_use(quick, serve, reviewer):
    old = quick.add(OLD)
    lead = reviewer(serve(quick))

    screen = lead.open("/rules/new").press("Add the rule", text=RULE)

    assert in_order(screen.text, "seem to disagree", RULE, OLD)
    assert in_order(lead.open().text, RULE, "seems to contradict", OLD)
    assert old not in lead.open().text


def test_an_answer_becomes_a_rule_and_closes_its_question(memory, serve, reviewer):
    for task in ("Test rides?", "Do you ship to Canada?", "Do you ship to Canada?"):
        memory.record(late(task=task, reply="No idea.", question=True, trusted=False))
    screen = reviewer(serve(memory)).open("/questions")
    assert in_order(screen.text, "Asked 2 times", "Canada?", "No idea.", "Test rides?")

    screen = screen.press("Save as a rule", text="We ship to Canada.")

    assert [(rule.text, rule.policy) for rule in memory.rules()] == [("We ship to Canada.", True)]
    screen = screen.press("Dismiss")
    assert "No open questions" in screen.text
    screen.press("Undo")
    assert [question.text for question in memory.questions()] == ["Test rides?"]


def test_a_rule_is_added_dated_tied_pinned_and_its_history_says_who(memory, serve, reviewer):
    url = serve(memory)
    reviewer(url).open("/rules/new").press(
        "Add the rule", text=OLD, expires="2099-01-08", tools="refund, cancel"
    )
    [rule] = memory.rules()
    assert (rule.expires, rule.tools) == (date(2099, 1, 8), ("refund", "cancel"))

    screen = (
        reviewer(url, OTHER_REVIEWER)
        .open("/rule", id=rule.id)
        .press("Save", text=RULE, expires="")
        .press("Pin")
    )

    [rule] = memory.rules()
    assert (rule.text, rule.expires, rule.tools, rule.pinned) == (RULE, None, ("refund", "cancel"), True)
    assert in_order(
        screen.text, "Pinned by deputy", "Edited by deputy", "Last day: none", "Added by support-lead"
    )


def test_rewording_keeps_what_the_form_cannot_show(quick, serve, reviewer):
    ends = datetime(2099, 1, 8, 17, 30, tzinfo=UTC)
    rule = quick.add(OLD, expires=ends, tools=["look up order"], forbid=" 30 ")

    reviewer(serve(quick)).open("/rule", id=rule).press("Save", text=RULE)

    assert [(rule.text, rule.expires, rule.tools, rule.forbid) for rule in quick.rules()] == [
        (RULE, ends, ("look up order",), " 30 ")
    ]


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ({"starts": "2099-02-01", "expires": "2099-01-01"}, "before it starts"),
        ({"expires": "next week"}, "is not a date"),
        ({"forbid": "(unclosed"}, "pattern"),
    ],
)
def test_a_bad_field_is_explained_and_the_form_keeps_what_was_typed(quick, serve, reviewer, typed, says):
    rule = quick.add(OLD)
    lead = reviewer(serve(quick))

    for screen, button in ((lead.open("/rules/new"), "Add the rule"), (lead.open("/rule", id=rule), "Save")):
        screen = screen.press(button, text=RULE, **typed)
        assert screen.status == 422
        assert says in screen.text
        assert all(
            screen.form(button)["fields"][name] == [value] for name, value in (typed | {"text": RULE}).items()
        )
    assert states(quick) == {OLD: "promoted"}


def test_a_removal_can_be_undone_later_from_the_rules_history(quick, serve, reviewer):
    rule = quick.add(OLD)
    lead = reviewer(serve(quick))
    lead.open("/rule", id=rule).press("Remove")
    assert OLD in lead.open("/rules", state="retired").text

    link = re.search(r'href="(/undo\?[^"]+)"', lead.open("/rule", id=rule).response.text)[1]
    confirmation = lead.open(link.replace("&amp;", "&"))

    assert in_order(confirmation.text, "It changed 1 rule.", OLD)
    confirmation.press("Undo")
    assert states(quick) == {OLD: "promoted"}


def test_rules_are_searched_filtered_and_paged_under_the_budget(opened, serve, reviewer):
    memory = opened(policy_tokens=100)
    memory.add_all([{"text": f"Item{number} lives on shelf{number}."} for number in range(60)])
    memory.add("Straße: refunds need a number.", tools=["pay_back"])
    lead = reviewer(serve(memory))

    assert in_order(lead.open("/rules").text, "Full", "61 rules", "Page 1 of 2")
    assert lead.open("/rules", page="99").text.count("lives on") == 11
    for query in ({"q": "NUMBER strasse"}, {"q": "pay_back"}, {"kind": "tools"}):
        assert in_order(lead.open("/rules", **query).text, "1 rule ", "Straße")
    assert "No rule matches" in lead.open("/rules", q="unicorn").text


def test_the_preview_is_exactly_what_the_agent_is_shown(quick, serve, reviewer):
    quick.add(OLD, namespace="company")
    quick.add("Be brief.", pinned=True, namespace="team")
    quick.add("Use centimetres.", user="u1", namespace="team")
    memory = quick.with_namespace(["company", "team"])

    screen = (
        reviewer(serve(memory)).open("/preview").press("Show what the agent sees", text="Size?", user="u1")
    )

    brief = memory.brief("Size?", user="u1")
    assert in_order(screen.text, " ".join(brief.policy.split()), " ".join(brief.notes.split()))
    assert in_order(
        screen.text, OLD, "Be brief.", "pinned", "Use centimetres.", "user's own", "Word for word"
    )


def test_trying_a_rule_asks_its_question_with_and_without_it_and_changes_nothing(quick, serve, reviewer):
    quick.add("Be brief.")
    told(quick, RULE, replaces=quick.add(OLD), task="How long for returns?", user="u1")
    model = ScriptedModel(script=lambda messages: "Sixty." if RULE in messages[0].text else "Thirty.")
    before = states(quick)

    screen = reviewer(serve(quick, model=model, limits={"per_minute": 1})).open().press("Try it")

    assert in_order(screen.text, "Without the rule", "Thirty.", "With the rule", "Sixty.")
    assert model.prompts[1] == model.prompts[0].replace(OLD, RULE)
    assert model.calls[0][1].text == "How long for returns?"
    assert states(quick) == before
    assert screen.press("Ask again").status == 429
    assert "Try it" not in reviewer(serve(quick)).open().text


def test_a_handbook_applies_only_after_its_difference_and_can_be_undone(memory, serve, reviewer):
    lead = reviewer(serve(memory))
    difference = upload(lead, HANDBOOK, encoding="utf-16")
    assert "New2" in difference.text
    assert memory.rules() == []
    difference.press("Apply these changes")
    first = {rule.text for rule in memory.rules()}

    difference = upload(lead, f"# Shop\n\n- {RULE}\n")

    assert in_order(
        difference.response.text.replace("\n", ""), "<del>", "Helmets", "<del>30</del> <ins>60</ins>"
    )
    screen = difference.press("Apply these changes")
    [rule] = memory.rules()
    assert RULE in rule.text
    screen.press("Undo")
    assert {rule.text for rule in memory.rules()} == first


def test_a_handbook_is_not_applied_if_its_difference_has_changed(quick, serve, reviewer):
    difference = upload(reviewer(serve(quick)), HANDBOOK)
    quick.add("Added meanwhile.", file="handbook.md")

    screen = difference.press("Apply these changes")

    assert (screen.status, states(quick)) == (409, {"Added meanwhile.": "promoted"})
    assert in_order(screen.text, "changed while you were reading", "Added meanwhile.")


def test_a_handbooks_difference_shows_a_change_of_settings(quick, serve, reviewer):
    rule = quick.add(OLD, file="handbook.md", pinned=True)
    lead = reviewer(serve(quick))
    pinned = lead.client.get("/handbook/download").text
    quick.unpin(rule)

    difference = upload(lead, pinned)

    assert in_order(difference.text, "Changed", OLD, "Now: no settings", "In the file: Pinned")
    difference.press("Apply these changes")
    assert in_order(lead.open("/rule", id=rule).text, "History", "by support-lead", "Pinned", "Unpinned")


def test_the_download_holds_no_users_rule_and_uploads_as_no_change(quick, serve, reviewer):
    quick.add(OLD, pinned=True, tools=["refund"])
    quick.add("Use centimetres.", user="u1")
    lead = reviewer(serve(quick))

    download = lead.client.get("/handbook/download")

    assert download.headers["Content-Disposition"].startswith("attachment")
    assert OLD in download.text
    assert "centimetres" not in download.text
    assert "nothing to apply" in upload(lead, download.text).text


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"x" * 2_000_001, 413), (b"PK\x03\x04\x00\x00\x81\x8d\x00", 422)],
    ids=["large", "docx"],
)
def test_a_file_that_is_no_handbook_is_refused_on_the_form(quick, serve, reviewer, content, status):
    screen = (
        reviewer(serve(quick))
        .open("/handbook")
        .press("See the difference", files={"file": ("a.md", content)})
    )

    assert (screen.status, quick.rules()) == (status, [])
    assert screen.form("See the difference")


def test_a_user_is_shown_and_erased_only_after_confirming(memory, serve, reviewer):
    memory.add("Use centimetres.", user="u1", namespace="other")
    memory.add("Use inches.", user="u2")
    told(memory, RULE, user="u1", task="I live in Secret Lane.")
    lead = reviewer(serve(memory))
    screen = lead.open("/users", user="u1")
    assert in_order(screen.text, RULE, "Waiting", "Use centimetres.", "In use")
    assert "inches" not in screen.text

    assert screen.press("Erase for good", confirmation="u2").status == 422
    assert "Secret Lane" in lead.open().text
    screen = screen.press("Erase for good", confirmation="u1")

    assert "Undo" not in screen.text
    assert "Secret Lane" not in lead.open().text
    assert "no rules of their own" in lead.open("/users", user="u1").text
    assert len(memory.rules(user="u2")) == 1


@pytest.mark.parametrize(("first", "then"), [("Approve", "Save"), ("Reject", "Add as a rule")])
def test_the_second_reviewer_is_told_and_keeps_their_text(memory, serve, reviewer, first, then):
    told(memory, RULE)
    url = serve(memory)
    mine, theirs = reviewer(url).open(), reviewer(url, OTHER_REVIEWER).open()
    theirs.press(first)
    before = states(memory)

    screen = mine.press("Save and approve", text="My own wording.")

    assert (screen.status, states(memory)) == (409, before)
    assert in_order(screen.text, "changed while you were looking", "by deputy", "My own wording.")
    assert mine.press("Reject").status == 409
    screen.press(then)
    assert [rule.text for rule in memory.rules()] == ["My own wording."]


@pytest.mark.parametrize("path", ["/", "/rule"])
@pytest.mark.parametrize("button", ["Approve", "Save and approve"])
def test_a_replacement_is_not_approved_over_an_edit_that_the_reviewer_never_saw(
    quick, serve, reviewer, path, button
):
    old = quick.add(OLD)
    screen = reviewer(serve(quick)).open(path, id=told(quick, RULE, replaces=old).id)
    quick.edit(old, "Returns are accepted for 45 days.", by="deputy")

    screen = screen.press(button)

    assert in_order(
        screen.text, "The rule that this one would replace changed", "edited by deputy", "45 days"
    )
    assert states(quick)[RULE] == "pending"
    screen.press("Approve")
    assert states(quick)[RULE] == "promoted"


def test_nor_is_it_approved_over_such_an_edit_after_it_was_tried(quick, serve, reviewer):
    old = quick.add(OLD)
    told(quick, RULE, replaces=old)
    screen = reviewer(serve(quick, model=scripted("Sixty."))).open().press("Try it").press("Ask again")
    quick.edit(old, "Returns are accepted for 45 days.")

    assert screen.press("Approve").status == 409
    assert states(quick)[RULE] == "pending"


def test_of_reviewers_who_act_at_the_same_moment_one_wins(quick, serve, reviewer):
    told(quick, RULE)
    url = serve(quick)
    screens = [reviewer(url).open() for _ in range(4)]

    with ThreadPoolExecutor(4) as pool:
        after = pool.map(lambda at: screens[at].press("Save and approve", text=f"Wording {at}."), range(4))

    assert sorted(screen.status for screen in after) == [200, 409, 409, 409]


def test_a_rule_that_was_only_learned_again_can_still_be_approved(quick, serve, reviewer):
    told(quick, RULE, user="u1")
    screen = reviewer(serve(quick)).open()
    told(quick, RULE, user="u2")

    assert "Approved 1 rule." in screen.press("Approve").text


def test_a_bulk_action_leaves_out_what_changed_and_is_undone_as_one(quick, serve, reviewer):
    changed = told(quick, "Alpha.")
    told(quick, "Beta.")
    told(quick, "Gamma.", namespace="other")
    screen = reviewer(serve(quick)).open()
    selected = [screen.form("Approve", number)["fields"]["rule"][0] for number in range(3)]
    quick.edit(changed.id, "Never seen.")

    screen = screen.press("Approve selected", rule=selected)

    assert "Approved 2 rules. Left out 1" in screen.text
    assert states(quick) == {"Never seen.": "pending", "Beta.": "promoted"}
    assert screen.press("Undo").tags.count("article") == 3


def test_the_second_answer_to_a_question_is_kept_on_the_screen(quick, serve, reviewer):
    quick.record(late(task="Do you ship to Canada?", question=True, trusted=False))
    screen = reviewer(serve(quick)).open("/questions")
    screen.press("Save as a rule", text="We ship to Canada.")

    screen = screen.press("Save as a rule", text="We ship worldwide.")

    assert screen.status == 409
    assert screen.form("Add the rule")["fields"]["text"] == ["We ship worldwide."]


def test_an_empty_memory_says_how_rules_get_here_even_with_no_namespace(opened, serve, reviewer):
    lead = reviewer(serve(opened(namespace=None)))

    assert "Rules get here in three ways" in lead.open().text
    for path in ("/questions", "/rules", "/rules/new", "/preview", "/handbook", "/users"):
        screen = lead.open(path)
        assert screen.status == 200
        assert not re.search("namespace|promoted|pending|None", screen.text, re.IGNORECASE)


def test_a_store_that_is_down_or_a_session_that_ended_gives_back_what_was_typed(serve, reviewer):
    store = FailingStore()
    lead = reviewer(serve(StoreMemory(store, embeddings=WORDS)))
    form = lead.open("/rules/new")
    store.is_down = True

    assert "The rules cannot be reached" in lead.open().text
    down = form.press("Add the rule", text=RULE)
    lead.client.cookies.clear()
    signed_out = form.press("Add the rule", text=RULE)

    assert (down.status, signed_out.status) == (503, 401)
    assert RULE in down.text
    assert RULE in signed_out.text


def test_mounted_in_another_app_every_link_and_action_stays_under_its_path(quick, serve, client):
    from fastapi import FastAPI

    def mounted(app):
        outer = FastAPI()
        outer.mount("/rules", app)
        return outer

    told(quick, RULE)
    browser = client(serve(quick, wrap=mounted))
    screen = Screen(browser, browser.get("/rules/")).press("Sign in", token=OTHER_REVIEWER)

    for link in set(re.findall(r'(?:href|src)="(/[^"]*)"', screen.response.text)):
        assert browser.get(link.replace("&amp;", "&")).status_code == 200, link
    assert "Approved 1 rule." in screen.press("Approve").text
    assert Screen(browser, browser.get("/rules/rules")).form("Search")
    assert browser.post("/rules/v1/brief", json={}).json() == {"detail": "`messages`: Field required."}


@given(st.text("ab \n"), st.text("ab \n"))
def test_a_difference_holds_both_wordings(old, new):
    from reflexion_graph.serve.page.words import difference

    runs = difference(old, new)

    assert "".join(text for kind, text in runs if kind != "added").strip() == old.strip()
    assert "".join(text for kind, text in runs if kind != "removed").strip() == new.strip()
