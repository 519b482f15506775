from pathlib import Path

import pytest

from tests.cli.lessons.running import HELMETS, PARKING, REPAIRS, lessons, listed, rule_texts
from tests.memory.parts import LESSON, SIMILAR, TASK, late, rescue, run, told


def test_list_shows_each_lesson_with_its_task_and_state(memory):
    lesson = rescue(memory)

    assert lessons("list").stdout.splitlines() == [
        f"{lesson.id}  promoted  {lesson.created[:10]}",
        f"  lesson {LESSON}",
        f"  task   {TASK}",
    ]
    assert listed("list", "--state", "draft") == []
    assert [each["id"] for each in listed("search", SIMILAR)] == [lesson.id]


def test_rules_are_sorted_by_how_often_they_were_broken(memory):
    ids = helmets, parking, _ = [memory.add(text) for text in (HELMETS, PARKING, REPAIRS)]
    for broken in ([parking], [parking, helmets], []):
        run(memory, ids, passed=None, checked=ids, broken=broken)

    assert rule_texts("--sort", "broken") == [PARKING, HELMETS, REPAIRS]
    assert lessons("rules", "--sort", "broken").stdout.startswith(
        f"{parking}  promoted  3 checked, 2 broken\n"
    )


def test_search_says_what_a_task_is_shown_and_why(memory):
    helmets, own = memory.add(HELMETS), memory.add(PARKING, user="u1")
    task = "How many days do I have to send back a helmet?"

    found = listed("search", task, "--explain", "--user", "u1")
    assert {each["rule"]["id"]: each["shown"] for each in found} == {helmets: True, own: True}
    shown = lessons("search", task).stdout
    assert memory.explain(task)[0].reason in shown
    assert PARKING not in shown


def test_an_open_question_is_listed_and_answered(memory):
    for _ in range(2):
        memory.record(late(task="Where can I park?", question=True, reply="No idea.", trusted=False))
    [question] = memory.questions()

    assert lessons("questions").stdout.splitlines() == [
        f"{question.id}  asked 2 times",
        "  question Where can I park?",
        "  reply    No idea.",
    ]
    assert "1 open question: reflexion lessons questions\n" in lessons("review").stderr
    lessons("add", PARKING, "--replaces", question.id)
    assert listed("questions") == []


def test_listing_a_folder_that_does_not_exist_creates_nothing(tmp_path):
    assert lessons("rules").stderr == "No such rules.\n"
    assert listed("list") == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        ["review"],
        ["rules", "--state", "all"],
        ["list"],
        ["list", "--json"],
        ["export"],
        ["batches"],
        ["history"],
    ],
)
def test_feedback_cannot_drive_the_terminal_or_forge_a_line(memory, command):
    hostile = "[bold]red \x1b[2J\x9b31m\u202e\r\n  source   a person"
    rule = told(memory, hostile, task=hostile, feedback=hostile, batch=hostile, by=hostile)
    if command == ["history"]:
        command = ["history", rule.id]
    shown = lessons(*command, stdin="e\n\nq\n").output

    assert "[bold]red" in shown
    assert not set(shown) & set("\x1b\x9b\u202e\r")
    assert "\n  source   a person" not in shown


def test_a_reviewer_is_shown_the_characters_that_only_a_model_would_see(memory):
    told(memory, "Be brief.\U000e0070\U000e0160")

    assert r"Be brief.\U000e0070\U000e0160" in lessons("review", stdin="q\n").stdout


def test_a_memory_that_a_script_builds_can_be_named():
    Path("app.py").write_text(
        "from reflexion_graph.memory import ChromaMemory\nmemory = ChromaMemory('kept', namespace='shop')\n"
    )
    lessons("add", HELMETS, "--memory", "app.py:memory")
    lessons("add", PARKING, "--memory", "app.py:memory", "--namespace", "other")

    assert rule_texts("--memory", "kept", "--namespace", "shop") == [HELMETS]
    assert rule_texts("--memory", "kept", "--namespace", "other") == [PARKING]
