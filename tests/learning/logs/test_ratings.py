import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reflexion_graph.learning.logs.ratings import read_log

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def read(*rows, pass_at=None):
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return read_log("log.jsonl", pass_at)


@pytest.mark.parametrize(
    ("rating", "pass_at", "passed"),
    [
        ({"passed": True}, None, True),
        ({"passed": "False"}, None, False),
        ({"passed": 1, "score": 0}, 4, True),
        ({"passed": None, "reward": 1.0}, None, True),
        ({"reward": 0}, None, False),
        ({"score": -1}, None, False),
        ({"score": "0.5"}, None, True),
        ({"score": 0.9}, 1, False),
        ({"score": 1}, 4, False),
        ({"score": 4}, 4, True),
        ({"Passed": "no"}, None, False),
        ({"score": "0,25"}, None, False),
        ({"score": "75%"}, None, True),
        ({"rating": "Thumbs Up"}, None, True),
        ({"feedback": "thumbs_down"}, None, False),
        ({"feedback": {"score": 0}}, None, False),
        ({"score": None}, None, None),
        ({"score": "N/A"}, None, None),
        ({"score": "NaN"}, None, None),
        ({"score": " - "}, None, None),
        ({"score": "--"}, None, None),
        ({}, None, None),
    ],
)
def test_a_rating_becomes_a_verdict(rating, pass_at, passed):
    [rated] = read({"messages": CHAT, **rating}, pass_at=pass_at)

    assert rated.passed is passed


def test_an_unrated_row_is_kept_unless_the_chat_was_abandoned(caplog):
    rows = read(
        {"messages": CHAT},
        {"messages": CHAT[:1], "at": "never"},
        {"messages": None},
        {"messages": CHAT, "score": 0, "Task ID": 7.0},
    )

    assert [(each.passed, each.task_id) for each in rows] == [(None, None), (False, "7")]
    assert caplog.messages == ["Unrated rows left out, for want of a user's message or a reply: 2."]


def test_a_field_that_is_not_read_is_named(caplog):
    read({"messages": CHAT, "stars": 1})

    assert caplog.messages == ["These fields are not read: 'stars'."]


def test_a_log_in_which_every_score_is_1_needs_a_scale():
    with pytest.raises(ValueError, match=r"Every `score` is 1, .* --pass-at"):
        read({"messages": CHAT, "score": 1}, {"messages": CHAT, "score": "1"})
    assert read({"messages": CHAT, "score": 1}, {"messages": CHAT, "score": 0})[0].passed


@pytest.mark.parametrize(
    "fields",
    [
        {"feedback": "It is 79."},
        {"Comment": "It is 79."},
        {"Comments": ["It is 79."]},
        {"comment": "", "feedback": {"comment": "It is 79."}},
        {"comment": "It is 79.", "feedback": "It is 79."},
    ],
)
def test_a_comment_is_read_under_any_of_its_names(fields):
    assert read({"Messages": CHAT, "passed": False, **fields})[0].comment == "It is 79."


@pytest.mark.parametrize(
    "user",
    [
        {"user": "17"},
        {"userId": 17},
        {"user": {"id": 17, "plan": "free"}},
        {"user": {"userId": 17}},
        {"user": {"plan": "free"}, "user_id": 17},
    ],
)
def test_a_row_says_who_when_and_what_was_better(user):
    [row] = read({"messages": CHAT, "at": "2027-01-31T15:30+01:00", "Better reply": "Welcome!", **user})

    assert (row.user, row.at, row.better_reply) == (
        "17",
        datetime(2027, 1, 31, 14, 30, tzinfo=UTC),
        "Welcome!",
    )


@pytest.mark.parametrize("name", ["id", "user"])
def test_the_same_short_chat_of_two_people_is_two_runs(name):
    one, other, again = (row.run for row in read(*({"messages": CHAT, name: n} for n in (1, 2, 1))))

    assert one == again != other


def test_a_reply_that_names_its_run_keeps_that_name():
    reply = {**CHAT[1], "response_metadata": {"reflexion": {"run_id": "r1"}}}

    assert read({"messages": [CHAT[0], reply], "id": 5})[0].run == "r1"


def test_a_system_prompt_beside_the_messages_is_read():
    [rated] = read({"system": [{"type": "text", "text": "Policy"}], "messages": CHAT, "score": 0})

    assert rated.instructions == "Policy"


def test_a_table_holds_its_messages_as_json():
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Messages", "Passed", "Comment"], [json.dumps(CHAT), "FALSE", "Rude."]])
    [rated] = read_log("log.csv")

    assert (len(rated.turns), rated.passed, rated.comment) == (2, False, "Rude.")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": CHAT, "passed": "maybe"}, "true or false, not 'maybe'"),
        ({"messages": CHAT, "score": "so-so"}, "must be a number"),
        ({"messages": CHAT, "score": 5}, "--pass-at"),
        ({"chat": CHAT, "score": 1}, "no `messages`"),
        ({"messages": "Hi", "score": 1}, "JSON array"),
        ({"messages": CHAT[:1], "score": 1}, "no reply"),
        ({"messages": CHAT[1:], "score": 1}, "no message from the user"),
        ({"messages": [*CHAT, "Bye"], "score": 1}, "message 3 .*no role"),
        ({"messages": CHAT, "date": "01/02/2027"}, "`date` is '01/02/2027', which may have the day or"),
        ({"messages": CHAT, "score": 1, "comment": {"text": "Hm"}}, "`comment` must be text"),
    ],
)
def test_a_bad_row_is_named_by_its_line(row, cause):
    with pytest.raises(ValueError, match=rf"^log\.jsonl, line 2: .*{cause}"):
        read({"messages": CHAT, "score": 1}, row)


@pytest.mark.integration
def test_the_airline_log_is_read_whole(benchmark_data):
    rated = read_log(benchmark_data / "logs/airline-gpt-4o.jsonl.xz")

    assert (len(rated), sum(each.passed for each in rated)) == (160, 59)
