import gzip
import json
import re
import shlex
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from reflexion_graph.learning.logs import batch
from reflexion_graph.memory import ChromaMemory
from tests.mock_openai import MockOpenAI, bad_key, error

GOODS = "helmet saddle lamp bell chain pedal tyre basket lock pump mirror bottle".split()  # noqa: SIM905


def row(good, passed=False, reply="You have 30 days.", **more):
    chat = [{"role": "user", "content": f"Can I return my {good}?"}, {"role": "assistant", "content": reply}]
    return {"messages": chat, "passed": passed, **more}


def save(*rows):
    Path("log.jsonl").write_bytes(gzip.compress("".join(json.dumps(each) + "\n" for each in rows).encode()))


def reflect(request):
    prompt = request["messages"][-1]["content"]
    if labels := "five minutes" in prompt and re.findall(r"\[(r\d+)\]", prompt):
        return f"Same: {', '.join(labels)}\nRule: Any item can be returned within 9 days."
    return "Rule: A {} can be returned within 9 days.".format(re.search(r"return my (\w+)", prompt)[1])


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin)
    assert result.exit_code == status, result.output
    return result


def learn(*options, status=0):
    return run("learn", "log.jsonl", "--model", "openai:any", *options, status=status)


def texts(state="pending", **where):
    return sorted(rule.text for rule in ChromaMemory(**where).rules(state))


def test_the_summary_gives_the_cost_and_commands_that_work():
    save(row("helmet", comment="Only 9 days."), row("lamp", passed=True))
    with MockOpenAI(reflect) as server:
        result = learn("--memory", "my rules", "--namespace", "shop", "--price", "any=1000,2000")

    assert ["Only 9 days." in prompt for prompt in server.prompts] == [True]
    assert result.stderr.startswith("Read 2 conversations: 1 passed and 1 failed.\n")
    assert "Learned from 2 conversations. It cost $0.02" in result.stdout
    review, undo = (shlex.split(command) for command in re.findall(r": +reflexion (.*)", result.stdout))
    assert "Only 9 days." in run(*review, stdin="a\n").stdout
    assert texts("promoted", path="my rules", namespace="shop") == ["A helmet can be returned within 9 days."]
    run(*undo)
    assert texts("promoted", path="my rules", namespace="shop") == []


def test_a_bad_row_stops_everything_before_any_call():
    save(row("helmet"), {"messages": "Hi"})
    with MockOpenAI(reflect) as server:
        assert "log.jsonl, line 2" in learn(status=2).stderr

    assert (server.requests, Path(".reflexion").exists()) == ([], False)


def test_a_failure_is_shown_beside_a_pass_of_its_own_task():
    save(
        row("helmet", task_id=1), row("lamp", task_id=2), row("bell"), row("helmet", True, "Nine!", task_id=1)
    )
    with MockOpenAI(reflect) as server:
        learn("--concurrency", 1)

    assert ["Nine!" in prompt for prompt in server.prompts] == [True, False, False]


def test_calls_overlap():
    together = threading.Barrier(3, timeout=30)
    save(*map(row, GOODS[:3]))
    with MockOpenAI(lambda request: (together.wait(), reflect(request))[1]):
        learn("--concurrency", 3, "--trusted")

    assert len(texts("promoted")) == 3


@pytest.mark.parametrize("cap", [["--token-cap", 30], ["--max-dollars", 0.03, "--price", "any=1000,1000"]])
def test_a_capped_run_resumes_and_pays_for_nothing_twice(cap):
    save(*map(row, GOODS[:3]))
    with MockOpenAI(reflect) as server:
        assert "with 1 conversation left" in learn("--concurrency", 1, *cap, status=1).stderr
        assert len(texts()) == 2
        assert "Skipped 2 " in learn().stdout
        save(*map(row, GOODS[:4]))
        assert "Skipped 3 " in learn().stdout

    assert len(server.requests) == len(texts()) == 4


def test_a_dollar_cap_needs_a_price_and_keeps_what_was_paid_for():
    save(*map(row, GOODS[:3]))
    with MockOpenAI(reflect) as server:
        assert "price" in learn("--max-dollars", 1, "--concurrency", 2, status=2).stderr

    assert len(texts()) == len(server.requests) < 3


def test_one_failed_call_costs_only_its_row():
    save(*map(row, GOODS[:3]))
    with MockOpenAI(reflect, error(400, "Invalid image."), reflect) as server:
        failed = learn("--concurrency", 1, status=2)
        assert re.search(r"line 2: .*Invalid image.* 1 conversation left", failed.stderr)
        learn()

    assert (len(server.requests), len(texts())) == (4, 3)


def test_a_row_that_the_reflector_left_unanswered_is_not_counted_as_learned():
    save(*map(row, GOODS[:3]))
    with MockOpenAI("", reflect):
        assert "Learned from 2 conversations." in learn("--concurrency", 1).stdout
        assert "Learned from 1 conversation." in learn().stdout


def test_a_model_that_always_fails_stops_the_run_early():
    save(*map(row, GOODS))
    with MockOpenAI(bad_key()) as server:
        assert "12 conversations left" in learn("--concurrency", 1, status=2).stderr

    assert len(server.requests) == 3


def test_the_later_rating_of_a_conversation_counts():
    save(row("helmet"), row("helmet", passed=True))
    with MockOpenAI(reflect) as server:
        assert "1 passed and 0 failed" in learn().stderr

    assert server.requests == []


def test_one_customers_conversations_do_not_teach_another():
    def served(good, namespace):
        logged = row(good)
        logged["messages"][1]["response_metadata"] = {"reflexion": {"run_id": good, "namespace": namespace}}
        return logged

    save(served("helmet", "acme"), served("lamp", "zeta"))
    with MockOpenAI(reflect):
        assert "('acme', 'zeta')" in learn(status=2).stderr
        learn("--namespace", "acme")

    assert texts(namespace="acme") == ["A helmet can be returned within 9 days."]


@pytest.mark.parametrize("per_call", [200, 6])
def test_a_long_list_is_merged_once_and_can_be_undone(per_call, monkeypatch):
    monkeypatch.setattr(batch, "_RULES_PER_CALL", per_call)
    save(*map(row, GOODS))
    with MockOpenAI(reflect) as server:
        assert "the merging left" in learn("--batch", "b", "--token-cap", 12 * 15, status=1).stderr
        assert "has 1 rule waiting" in learn("--batch", "b").stdout
        learn("--batch", "b")

    assert len(server.requests) == 12 + -(-12 // per_call)
    [merged] = ChromaMemory().rules("pending")
    history = run("lessons", "history", merged.id).stdout
    assert all(f"A {good} can be returned" in history for good in GOODS)
    run("lessons", "undo", "b")
    assert texts() == texts("promoted") == []


def test_what_a_person_decided_is_not_merged():
    save(*map(row, GOODS))
    with MockOpenAI(reflect):
        learn("--token-cap", 12 * 15, status=1)
        memory = ChromaMemory()
        memory.edit(memory.rules("pending")[0].id, "Mine can be returned within 9 days.")
        learn()

    assert texts() == ["Any item can be returned within 9 days.", "Mine can be returned within 9 days."]


def test_an_unrated_log_teaches_what_its_users_said():
    logged = row("helmet", passed=None, user="ann")
    logged["messages"].append({"role": "user", "content": "No, it is 9 days. Remember that."})
    save(logged)
    with MockOpenAI(reflect) as server:
        assert "1 had no rating" in learn().stderr
        assert "Skipped 1 " in learn().stdout

    assert ["Remember that." in prompt for prompt in server.prompts] == [True]
    assert texts() == ["A helmet can be returned within 9 days."]
    assert ChromaMemory().forget_user("ann") == 1


def test_what_gave_no_rule_is_named_and_a_failure_becomes_a_question():
    save(row("helmet", comment="Useless."), row("lamp", passed=None))
    with MockOpenAI("Rule: none"):
        result = learn()

    assert re.findall(r'(line \d): not kept: "(.*?)"', result.stderr) == [("line 1", "Useless.")]
    assert "Kept 1 failure that gave no rule" in result.stdout
    assert [each.text for each in ChromaMemory().questions()] == ["Can I return my helmet?"]


def test_two_comments_on_one_conversation_are_both_learned_oldest_first():
    save(row("helmet", comment="Later.", at="2021-01-01"), row("helmet", comment="Earlier.", at="2020-01-01"))
    with MockOpenAI(reflect) as server:
        learn("--concurrency", 1)

    assert [re.search(r"Today is \w+, (\d+)", prompt)[1] for prompt in server.prompts] == ["2020", "2021"]


@pytest.mark.parametrize(
    ("user", "options", "is_shown"),
    [("ann", [], True), ("bob", [], False), (None, [], True), ("bob", ["--trusted"], True)],
)
def test_a_rule_that_serves_a_user_unreviewed_is_not_made_of_anothers_pass(user, options, is_shown):
    save(row("helmet", task_id=1, user=user), row("helmet", True, "Nine!", task_id=1, user="ann"))
    with MockOpenAI(reflect) as server:
        learn(*options)

    assert ["Nine!" in prompt for prompt in server.prompts] == [is_shown]


def test_a_better_reply_that_gave_no_rule_is_named():
    save(row("helmet", passed=None, better_reply="You have 9 days."))
    with MockOpenAI("Rule: none"):
        assert re.search(r"line 1: not kept: .*You have 9 days", learn().stderr)


def test_an_unrated_chat_whose_user_sent_only_a_picture_is_no_error():
    logged = row("helmet", passed=None)
    logged["messages"][0]["content"] = [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
    save(logged)
    with MockOpenAI(reflect) as server:
        learn()

    assert server.requests == []


def test_the_failures_of_one_task_are_not_reflected_on_side_by_side():
    save(*(row(good, reply=f"{days} days.", task_id=good) for good in GOODS[:2] for days in (30, 60)))
    with MockOpenAI(reflect) as server:
        learn("--concurrency", 1)

    assert [re.search(r"return my (\w+)", prompt)[1] for prompt in server.prompts] == GOODS[:2] * 2
