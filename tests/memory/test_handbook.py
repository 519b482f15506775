import io
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from reflexion_graph.memory import FormatError, ProposedRule
from reflexion_graph.memory.handbook import settings_of
from reflexion_graph.memory.markdown.syntax import END, START
from tests.memory.parts import learn, states, told

HANDBOOK, AGENTS = Path("handbook.md"), Path("AGENTS.md")
PRICE, NEW_PRICE = "A tune-up costs 69 euros.", "A tune-up costs 79 euros."
PARKING, HELMETS = "Parking is free on Sundays.", "Helmets come back within 9 days."
SOON = date.today() + timedelta(days=30)


def saved(*rules, path=HANDBOOK):
    path.write_text("".join(f"- {rule}\n" for rule in rules), "utf-8")
    return path


def synced(memory, *rules, **options):
    return memory.import_markdown(saved(*rules), sync=True, **options)


def in_use(memory):
    return {rule.text: settings_of(rule) for rule in memory.rules()}


def test_a_handbook_goes_into_the_policy_in_its_order_and_with_its_meaning(memory):
    HANDBOOK.write_text(
        "## Never\n- Share the password.\n## Helmets\n- Within 9 days.\n## Shoes\n- Within 30 days."
    )
    ids = memory.import_markdown(HANDBOOK, by="ann")

    assert ids == [rule.id for rule in memory.rules()]
    policy = "- Never: Share the password.\n- Helmets: Within 9 days.\n- Shoes: Within 30 days.\n"
    assert policy in memory.brief("Hello").policy
    assert memory.history(ids[0])[0].by == "ann"
    again = memory.import_markdown(HANDBOOK)
    assert (again, len(again.unchanged)) == ([], 3)


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("to_file", [False, True])
@pytest.mark.parametrize(
    ("decide", "reason"),
    [
        (lambda memory, key: memory.retire(key), "retired"),
        (lambda memory, key: memory.reject(key), "rejected"),
        (lambda memory, key: memory.undo("first"), "undone"),
        (lambda memory, key: memory.forget(key), "erased"),
        (lambda memory, key: memory.edit(key, NEW_PRICE), "edited"),
        (lambda memory, key: memory.add(NEW_PRICE, replaces=key), "replaced"),
        (lambda memory, key: memory.edit(key, expires=date(2020, 1, 1)), "expired"),
        (lambda memory, key: synced(memory, PARKING), "retired"),
        (lambda memory, key: (memory.retire(key), told(memory, PRICE)), "waits"),
    ],
)
def test_an_old_export_revives_nothing(quick, decide, reason, to_file, sync):
    [key] = quick.import_markdown(saved(PRICE), batch="first")
    text = quick.export_markdown(AGENTS)
    if not to_file:
        AGENTS.write_text(text)
    decide(quick, key)

    difference = quick.import_markdown(AGENTS, sync=sync)

    assert PRICE not in in_use(quick)
    [skipped] = difference.skipped
    assert (skipped.text, skipped.reason.split()[0].rstrip(",")) == (PRICE, reason)


def test_an_import_that_was_undone_can_be_made_again(quick):
    quick.undo(quick.import_markdown(saved(PRICE)).batch)
    quick.import_markdown(saved(PRICE, PARKING))

    assert list(in_use(quick)) == [PRICE, PARKING]


def test_sync_matches_the_file_and_leaves_other_rules_alone(memory):
    price, parking = synced(memory, PRICE, PARKING)
    memory.pin(price)
    memory.edit(price, tools=["quote"])
    memory.add("Smile.")
    memory.import_markdown(saved("Be brief.", path=Path("tone.md")))
    before = in_use(memory)

    planned = synced(memory, NEW_PRICE, HELMETS, dry_run=True)
    assert (planned, in_use(memory)) == ([], before)
    done = synced(memory, NEW_PRICE, HELMETS)

    for difference in (planned, done):
        assert [entry.text for entry in difference.added] == [HELMETS]
        assert [(old.id, new.text) for old, new in difference.changed] == [(price, NEW_PRICE)]
        assert [rule.id for rule in difference.removed] == [parking]
    settings = {"pinned": True, "tools": ("quote",)}
    assert in_use(memory) == {"Smile.": {}, "Be brief.": {}, NEW_PRICE: settings, HELMETS: {}}
    memory.undo(done.batch)
    assert in_use(memory) == before
    assert len(synced(memory, PRICE).removed) == 1


def test_a_plain_import_removes_nothing(quick):
    quick.import_markdown(saved(PRICE, PARKING))
    quick.import_markdown(saved(PRICE))

    assert list(in_use(quick)) == [PRICE, PARKING]


def test_a_file_that_is_reverted_brings_its_rules_back(quick):
    for version in ([PRICE, PARKING], [NEW_PRICE], [PRICE, PARKING], [HELMETS], [NEW_PRICE], [PRICE]):
        assert synced(quick, *version).skipped == []
        assert sorted(in_use(quick)) == sorted(version)


def test_sync_keeps_what_people_have_decided_since_and_reports_it(quick):
    price, parking, helmets = synced(quick, PRICE, PARKING, HELMETS)
    newer = told(quick, NEW_PRICE, replaces=price)
    quick.approve(newer.id)
    quick.retire(parking)
    quick.edit(helmets, "Helmets never come back.")

    difference = synced(quick, PRICE, PARKING, HELMETS)

    assert sorted(in_use(quick)) == [NEW_PRICE, "Helmets never come back."]
    assert [(part.line, part.reason) for part in difference.skipped] == [
        (1, f"replaced by rule {newer.id}"),
        (2, f"retired since, as rule {parking}"),
        (3, f"edited since, in rule {helmets}"),
    ]


def test_a_changed_line_with_a_date_takes_the_old_one_out_of_use(quick):
    synced(quick, PRICE)
    synced(quick, f'{NEW_PRICE} <!-- reflexion: {{"expires": "{SOON}"}} -->')

    assert in_use(quick) == {NEW_PRICE: {"expires": SOON}}


def test_files_of_one_name_are_told_apart_from_any_folder(quick, monkeypatch):
    for folder in (".git", "a", "b"):
        Path(folder).mkdir()
    quick.import_markdown(saved(PRICE, HELMETS, path=Path("a/SKILL.md")))
    quick.import_markdown(saved(PARKING, path=Path("b/SKILL.md")), sync=True)
    monkeypatch.chdir("a")
    with saved(PRICE, path=Path("SKILL.md")).open("rb") as opened:
        quick.import_markdown(opened, sync=True)

    assert {rule.text: rule.file for rule in quick.rules()} == {PRICE: "a/SKILL.md", PARKING: "b/SKILL.md"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "no rule in this file"),
        ("# Notes\n", "no rule in this file"),
        ('- Fine.\n- Bad. <!-- reflexion: {"forbid": "("} -->', "Line 2"),
        ('- Bad. <!-- reflexion: {"starts": "2027-02-01", "expires": "2027-01-01"} -->', "Line 1"),
    ],
)
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bad_file_changes_nothing(quick, document, cause, dry_run):
    synced(quick, PRICE)
    HANDBOOK.write_text(document)
    with pytest.raises(FormatError, match=cause):
        quick.import_markdown(HANDBOOK, sync=True, dry_run=dry_run)

    assert states(quick) == {PRICE: "promoted"}


def test_sync_needs_a_name(quick):
    quick.add(PARKING)
    upload = io.BytesIO(b"- Smile.")
    with pytest.raises(ValueError, match="with a name"):
        quick.import_markdown(upload, sync=True)
    upload.name = "tone.md"
    quick.import_markdown(upload, sync=True)

    assert {rule.text: rule.file for rule in quick.rules()} == {PARKING: None, "Smile.": "tone.md"}


def test_rules_go_from_staging_to_production_with_their_settings(opened):
    staging, production = opened(namespace="staging"), opened(namespace="production")
    push = staging.add("Never force-push.", tools=["shell"], forbid=r"push\b.*(--force|-f\b)", pinned=True)
    staging.add("To build:\n```sh\nmake\nmake test\n```", starts=SOON)
    price = staging.add(PRICE, pinned=True, expires=datetime(2099, 1, 1, tzinfo=UTC))

    def deploy():
        staging.export_markdown(AGENTS)
        production.import_markdown(AGENTS, sync=True)
        assert in_use(production) == in_use(staging)

    deploy()
    staging.unpin(push, price)
    staging.edit(push, forbid=None, tools=[])
    staging.edit(price, NEW_PRICE, expires=None)
    deploy()
    staging.pin(push)
    deploy()
    staging.retire(*(rule.id for rule in staging.rules()))
    deploy()


def test_an_export_holds_no_customers_words_and_no_unapproved_pattern(quick):
    quick.approve(told(quick, PRICE, task="I am Zoe", feedback="Zoe paid less", user="u1").id)
    told(quick, "Zoe gets a discount.", user="u1")
    quick.add("Call her Zoe.", user="u1")
    told(quick, ProposedRule("Use no emojis.", forbid="Zoe"), trusted=True)
    learn(quick, PARKING, task="Where does Zoe park?")

    assert quick.export_markdown() == f"- {PRICE}\n- Use no emojis.\n- {PARKING}\n"


def test_an_export_keeps_what_others_wrote_between_the_markers(quick):
    mine, teammate = quick.with_namespace("mine"), quick.with_namespace("teammate")
    price, parking, gone = mine.add(PRICE), mine.add(PARKING), mine.add("Call Zoe.")
    teammate.add(HELMETS, tools=["refund"])
    told(mine, "Typed as an item.")
    mine.reject(told(mine, HELMETS).id)
    mine.export_markdown(AGENTS)
    teammate.export_markdown(AGENTS)
    typed = "- Typed as an item.\nTyped right below.\n\n### Never\n- Swear.\n"
    AGENTS.write_text(AGENTS.read_text().replace(f"\n{END}", f"{typed}{END}"))

    mine.edit(price, NEW_PRICE)
    mine.retire(parking)
    mine.forget(gone)
    mine.add("Smile.")
    for memory in (mine, teammate, mine):
        memory.export_markdown(AGENTS)
        assert AGENTS.read_text() == (
            f"{START}\n## Learned rules\n\n- {NEW_PRICE}\n"
            f'- {HELMETS} <!-- reflexion: {{"tools": ["refund"]}} -->\n'
            f"- Typed as an item.\n- Smile.\n\nTyped right below.\n\n### Never\n- Swear.\n{END}\n"
        )


def test_an_import_that_was_undone_takes_no_line_from_its_file(quick):
    AGENTS.write_text(f"{START}\n- {HELMETS}\n{END}\n")
    quick.undo(quick.import_markdown(AGENTS).batch)
    quick.export_markdown(AGENTS)

    assert HELMETS in AGENTS.read_text()


def test_a_file_that_is_its_own_handbook_says_nothing_twice(quick):
    AGENTS.write_text("## Never\n- Swear.\n")
    quick.import_markdown(AGENTS)
    quick.add(PRICE)
    quick.export_markdown(AGENTS)

    assert AGENTS.read_text().count("Swear") == 1
    assert len(quick.import_markdown(AGENTS, sync=True).unchanged) == 2


def test_sync_changes_the_right_one_of_two_rules_with_the_same_words(quick):
    def closed(day, more=""):
        return f'Closed. <!-- reflexion: {{"starts": "{day}", "expires": "{day}"{more}}} -->'

    later = SOON + timedelta(days=7)
    synced(quick, closed(SOON), closed(later))
    synced(quick, closed(SOON), closed(later, ', "pinned": true'))

    assert [(rule.starts, rule.pinned) for rule in quick.rules()] == [(SOON, False), (later, True)]


@pytest.mark.parametrize("text", [PRICE, NEW_PRICE])
def test_a_day_that_does_not_fit_the_rules_other_day_stops_the_whole_sync(quick, text):
    synced(quick, f'{PRICE} <!-- reflexion: {{"expires": "{SOON}"}} -->', PARKING)
    before = in_use(quick)
    HANDBOOK.write_text(f'## Notes\n- {HELMETS}\n- {text} <!-- reflexion: {{"starts": "2999-01-01"}} -->')
    with pytest.raises(FormatError, match=r"Line 3: .*before it starts"):
        quick.import_markdown(HANDBOOK, sync=True)

    assert in_use(quick) == before
