import getpass
from pathlib import Path

import pytest
from click.testing import _NamedTextIOWrapper

from tests.cli.lessons.running import HELMETS, OLD_HELMETS, PARKING, REPAIRS, lessons, listed, rule_texts
from tests.memory.parts import states, told


def test_a_rule_is_added_with_its_settings_and_its_author(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ann")
    dates = ["--starts", "2020-01-01", "--expires", "2099-01-08"]
    key = lessons(
        "add", "No force.", *dates, "--tool", "shell", "--tool", "git", "--forbid=--force"
    ).stdout.strip()

    assert lessons("rules").stdout.splitlines() == [
        f"{key}  promoted",
        "  rule    No force.",
        "  tools   shell, git",
        "  forbid  --force",
        "  starts  2020-01-01",
        "  expires 2099-01-08",
    ]
    lessons("edit", key, "--expires", "", "--tool", "", "--by", "bob")
    [rule] = listed("rules")
    assert [rule[name] for name in ("starts", "expires", "tools", "forbid")] == [
        "2020-01-01",
        None,
        [],
        "--force",
    ]
    assert [change["by"] for change in listed("history", key)] == ["ann", "bob"]
    history = lessons("history", key).stdout
    assert "  tools   shell, git\n" in history
    assert history.endswith("edited  by bob\n  expires removed\n  tools   removed\n")


@pytest.mark.parametrize("way", ["add", "approve", "pin", "review", "import"])
def test_a_rule_that_goes_into_use_names_those_that_it_seems_to_contradict(memory, way):
    old, new = memory.add(OLD_HELMETS), told(memory, HELMETS).id
    Path("new.md").write_text(f"- {HELMETS}")
    arguments = {"add": [HELMETS], "review": [], "import": ["new.md"]}.get(way, [new])

    said = lessons(way, *arguments, stdin="a\n").stderr
    assert f"Rule {new} seems to contradict {old}, which is in use: {OLD_HELMETS}\n" in said
    assert said.count("seems to contradict") == 1


def test_a_batch_is_decided_and_undone_as_a_whole(memory):
    for text in (HELMETS, PARKING):
        told(memory, text, batch="week")
    other = told(memory, REPAIRS, batch="other")

    assert lessons("approve", "--batch", "week").stderr == "Approved 2 rules.\n"
    assert lessons("batches").stdout == "week  2 promoted\nother  1 pending\n"
    assert "1 rule to review: reflexion lessons review\n" in lessons("rules").stderr
    lessons("reject", other.id)
    lessons("undo", "week")
    assert states(memory) == {HELMETS: "undone", PARKING: "undone", REPAIRS: "rejected"}


def test_a_rule_is_pinned_unpinned_retired_and_forgotten(memory):
    key = memory.add(HELMETS)
    for command, expected in [("pin", "promoted  pinned"), ("unpin", "promoted"), ("retire", "retired")]:
        lessons(command, key)
        assert lessons("rules", "--state", "all").stdout.startswith(f"{key}  {expected}\n")
    assert lessons("forget", key).stderr == "Forgot 1 of 1 id.\n"
    assert memory.rules(None) == []


def test_a_user_has_rules_of_their_own_and_is_forgotten_alone():
    lessons("add", HELMETS)
    lessons("add", PARKING, "--user", "u1")
    lessons("add", REPAIRS, "--user", "u2")
    assert rule_texts("--user", "u1") == [PARKING]

    assert lessons("forget", "--user", "u1").stderr == "Forgot the words of the user 'u1', and 1 rule.\n"
    assert [rule_texts("--user", "u1"), rule_texts("--user", "u2"), rule_texts()] == [
        [],
        [REPAIRS],
        [HELMETS],
    ]


def test_a_namespace_is_forgotten_only_on_request_and_alone():
    for namespace in ("acme", "other"):
        lessons("add", HELMETS, "--namespace", namespace)
    lessons("forget", "--namespace", "acme", status=2)

    assert lessons("forget", "--all", "--namespace", "acme").stderr == "Forgot 1 rule and 0 lessons.\n"
    assert lessons("rules", "--namespace", "acme").stderr == "No such rules. Namespaces here: 'other'.\n"


@pytest.mark.parametrize("what", [["--all"], ["--user", "u1"]])
def test_a_terminal_is_asked_before_an_erasure(memory, monkeypatch, what):
    memory.add(HELMETS, user="u1")
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True)

    assert "This cannot be undone. [y/N]" in lessons("forget", *what, stdin="\n", status=1).output
    assert rule_texts("--user", "u1") == [HELMETS]
    lessons("forget", *what, stdin="y\n")
    assert rule_texts("--user", "u1") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", " "], "cannot be empty"),
        (["add", "A.", "--forbid", "("], "pattern"),
        (["add", "A.", "--starts", "1/2/2027"], "'1/2/2027' is not a day"),
        (["add", "A.", "--user", ""], "--user"),
        (["add", "A.", "--memory", ""], "--memory"),
        (["add", "A.", "--starts", "2027-02-01", "--expires", "2027-01-01"], "before it starts"),
        (["search", ""], "needs a query"),
        (["approve", "typo"], "'typo'"),
        (["reject", "--batch", "typo"], "'typo'"),
        (["review", "--batch", "typo"], "'typo'"),
        (["rules", "--batch", "typo"], "'typo'"),
        (["edit", "typo", "Text."], "'typo'"),
        (["edit", "typo"], "Give a new TEXT"),
        (["history", "typo"], "'typo'"),
        (["undo", "typo"], "'typo'"),
        (["forget", "typo"], "typo"),
    ],
)
def test_bad_input_names_the_cause_and_changes_nothing(memory, arguments, cause):
    memory.add(HELMETS, batch="week")

    assert cause in lessons(*arguments, status=2).stderr
    assert states(memory) == {HELMETS: "promoted"}
