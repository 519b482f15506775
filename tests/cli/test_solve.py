import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from reflexion_graph.cli import main
from reflexion_graph.memory import ChromaMemory
from tests.mock_openai import KEY, UNKNOWN_MODEL, MockOpenAI, bad_key

TASK = "Write is_palindrome(text)."
TEST = "assert is_palindrome('Race car')"
NAIVE = "def is_palindrome(text):\n    return text == text[::-1]"
RIGHT = "def is_palindrome(text):\n    text = text.lower().replace(' ', '')\n    return text == text[::-1]"
CAPITAL = "What is the capital of Norway?", "--reference", "Oslo"
LESSON = "I compared raw text.\nRule: Normalise text before comparing it."


def solve(*arguments, stdin=None):
    return CliRunner().invoke(main, ["solve", *arguments], input=stdin)


def in_a_process(*arguments):
    command = [Path(sys.executable).with_name("reflexion"), "solve", *arguments, "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode in (0, 1), finished.stderr
    return json.loads(finished.stdout)


def test_trials_go_to_stderr_and_the_answer_to_stdout():
    with MockOpenAI(f"```python\n{NAIVE}\n```", LESSON, f"Fixed:\n```python\n{RIGHT}\n```"):
        result = solve(TASK, "--test", TEST)

    assert (result.exit_code, result.stdout) == (0, RIGHT + "\n")
    assert [line for line in result.stderr.splitlines() if line and not line.startswith(" ")] == [
        "Trial 1",
        "Failed on given tests, score 0.00",
        "Lesson",
        "Trial 2",
        "Passed on given tests",
        "Solved in trial 2. It cost under $0.0001 for 45 tokens (30 in; 15 out).",
    ]
    assert "Race car" in result.stderr


def test_a_lesson_from_one_process_reaches_the_actor_in_another():
    with MockOpenAI(NAIVE, LESSON, RIGHT) as server:
        first = in_a_process(TASK, "--test", TEST, "--max-trials", "1", "--memory", "lessons")
        second = in_a_process(TASK, "--test", TEST, "--memory", "lessons")

    assert (first["success"], second["best_trial"]) == (False, 1)
    assert [lesson["text"] for lesson in second["recalled"]] == [LESSON]
    assert LESSON in server.prompts[2]
    assert second["messages"] == [{"role": "human", "content": TASK}, {"role": "ai", "content": RIGHT}]


def test_an_unsolved_task_has_status_1_and_its_best_answer():
    with MockOpenAI("Lyon"):
        result = solve("Capital of France?", "--reference", "Paris", "--max-trials", "1")

    assert (result.exit_code, result.stdout) == (1, "Lyon\n")


def test_the_task_may_be_a_file_or_stdin_however_it_was_saved():
    saved = "\ufeffCafé?\r\nBe brief.".encode()
    Path("task.txt").write_bytes(saved)
    with MockOpenAI("Oui") as server:
        results = [solve(*task, "--reference", "oui", stdin=saved) for task in (["task.txt"], ["-"], [])]

    assert [result.exit_code for result in results] == [0, 0, 0]
    assert [body["messages"][-1]["content"] for body in server.requests] == ["Café?\nBe brief."] * 3


@pytest.mark.parametrize(
    "checks",
    [
        ["--tests", "test_it.py"],
        ["--tests", "test_it.py", "--test", "assert not is_palindrome('ab')"],
        ["--language", "py"],
    ],
)
def test_tests_come_from_a_file_or_from_the_tasks_examples(checks):
    Path("test_it.py").write_text(f"def test_phrase():\n    {TEST}\n")
    with MockOpenAI(NAIVE, LESSON, RIGHT):
        result = solve(f"{TASK}\n>>> is_palindrome('Race car')\nTrue", *checks, "--json")

    assert json.loads(result.stdout)["best_trial"] == 2


def test_a_check_mends_the_real_file_only_when_asked():
    Path("project").mkdir()
    Path("project/words.py").write_text(NAIVE)
    check = [
        "--check",
        f'python -c "from words import *; {TEST}"',
        "--folder",
        "project",
        "--file",
        "words.py",
    ]
    with MockOpenAI(RIGHT) as server:
        assert solve("Mend it.", *check).exit_code == 0
        assert Path("project/words.py").read_text() == NAIVE
        assert solve("Mend it.", *check, "--write").exit_code == 0

    assert Path("project/words.py").read_text().strip() == RIGHT
    assert NAIVE in server.prompts[0]


def test_writing_shows_the_diff_and_keeps_an_edit_made_meanwhile():
    def edit_then_reply(_):
        Path("n.py").write_text("N = 7\n")
        return "N = 3"

    Path("n.py").write_text("N = 1\n")
    arguments = ["Raise N.", "--check", "true", "--file", "n.py", "--write"]
    with MockOpenAI("N = 2", edit_then_reply):
        written, refused = solve(*arguments), solve(*arguments)

    assert "-N = 1\n+N = 2\nWrote n.py." in written.stderr
    assert (refused.exit_code, Path("n.py").read_text()) == (2, "N = 7\n")
    assert "changed meanwhile" in refused.stderr


def test_a_file_below_a_tilde_is_not_called_new(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "expanduser", lambda path: Path(str(path).replace("~", str(tmp_path), 1)))
    (tmp_path / "project").mkdir()
    (tmp_path / "project/n.py").write_text("N = 1\n")
    with MockOpenAI("N = 2"):
        result = solve("Raise N.", "--check", "true", "--folder", "~/project", "--file", "n.py")
    assert (result.exit_code, "a new file" in result.stderr) == (0, False)


def test_a_broken_evaluator_has_status_2_and_the_answer_is_not_lost():
    with MockOpenAI("Roses are red."):
        result = solve("Write a poem.", "--judge", "It rhymes.")

    assert (result.exit_code, result.stdout) == (2, "Roses are red.\n")
    assert "gave no ruling" in result.stderr.splitlines()[-1]


def test_a_model_cannot_drive_the_terminal():
    with MockOpenAI("\x1b]0;owned\x07\rSolved"):
        result = solve("Capital?", "--reference", "Paris", "--max-trials", "1")

    assert "    \\x1b]0;owned\\x07\\rSolved" in result.stderr


def assert_one_line(result, cause):
    assert (result.exit_code, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line
    assert KEY not in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([TASK], "Nothing would judge"),
        ([" ", "--test", TEST], "task is empty"),
        (["--test", TEST], "task is empty"),
        (["taks.txt", "--test", TEST], "no file taks.txt"),
        (["image.png", "--test", TEST], "is not text"),
        (["long.txt", "--test", TEST], "longer than the limit"),
        ([TASK, "--tests", "missing.py"], "missing.py"),
        ([TASK, "--test", "assert is_palindrome("], "is_palindrome("),
        ([TASK, "--language", "python"], "no examples"),
        ([TASK, "--test", TEST, "--language", "cobol"], "cobol"),
        ([TASK, "--test", TEST, "--write"], "need --check"),
        ([TASK, "--test", TEST, "--model", "nobody:x"], "no known provider"),
    ],
)
def test_a_mistake_gets_one_line_before_any_model_is_called(arguments, cause):
    Path("image.png").write_bytes(b"\x89PNG\0\0")
    Path("long.txt").write_text("x" * 500_000)
    with MockOpenAI(RIGHT) as server:
        assert_one_line(solve(*arguments), cause)
    assert server.requests == []


@pytest.mark.parametrize(("fault", "cause"), [(UNKNOWN_MODEL, "does not know"), (bad_key(), "key")])
def test_a_refusal_by_the_server_gets_one_line(fault, cause):
    with MockOpenAI(fault):
        assert_one_line(solve(TASK, "--test", TEST), cause)


def test_a_missing_key_gets_one_line(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE", "REFLEXION_MODEL"):
        monkeypatch.delenv(name, raising=False)
    assert_one_line(solve(TASK, "--test", TEST), "OPENAI_API_KEY")


def test_a_strong_model_takes_over_and_each_is_charged_at_its_own_price():
    prices = "--price", "openai:cheap=100,200", "--price", "strong = $1000, $2000"
    with MockOpenAI("Bergen", LESSON, "Oslo") as server:
        result = solve(*CAPITAL, "--model", "openai:cheap", "--escalate-to", "openai:strong", *prices)

    assert [body["model"] for body in server.requests] == ["cheap", "strong", "strong"]
    assert "Solved in trial 2. It cost $0.0420 for 45 tokens" in result.stderr


def test_a_run_stops_at_its_budget_in_dollars():
    with MockOpenAI("Bergen") as server:
        result = solve(*CAPITAL, "--model", "openai:m", "--price", "m=1000,2000", "--max-dollars", "0.02")

    assert (result.exit_code, result.stdout, len(server.requests)) == (1, "Bergen\n", 1)
    assert "the budget ran out" in result.stderr


def test_a_budget_in_dollars_with_an_unknown_price_is_an_error_and_the_attempt_is_printed():
    with MockOpenAI("Bergen") as server:
        result = solve(*CAPITAL, "--model", "openai:m", "--max-dollars", "5")

    assert (result.exit_code, result.stdout, len(server.requests)) == (2, "Bergen\n", 1)
    assert "The price of m is unknown" in result.stderr


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_an_outage_in_a_later_trial_still_prints_the_best_attempt(options):
    with MockOpenAI("Bergen", LESSON, UNKNOWN_MODEL):
        result = solve(*CAPITAL, *options)

    assert result.exit_code == 2
    assert (json.loads(result.stdout)["answer"] if options else result.stdout.strip()) == "Bergen"
    assert "an error ended the run. The best attempt was trial 1." in result.stderr


@pytest.mark.parametrize(
    "option",
    ["--price=m", "--price=m=1", "--price==1,2", "--price=m=1,-2", "--max-dollars=0", "--max-dollars=nan"],
)
def test_a_price_or_budget_in_the_wrong_form_is_refused(option):
    result = solve(*CAPITAL, option)
    assert (result.exit_code, "such as" in result.stderr) == (2, True)


def test_a_dead_server_gets_one_line(monkeypatch):
    monkeypatch.setattr("reflexion_graph.models.retries.FIRST_WAIT", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        assert_one_line(solve(TASK, "--test", TEST), "server is up")


@pytest.mark.integration
@pytest.mark.parametrize("model", ["openai:smollm2", "local:HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_the_loop_runs_live_and_a_second_run_recalls_its_lessons(model, test_model_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", test_model_url)
    arguments = ["Write double(n) in Python.", "--test", "assert double(2) == 'never'", "--model", model]
    first = in_a_process(*arguments, "--max-trials", "2")
    stored = {lesson.id for lesson in ChromaMemory().lessons()}
    second = in_a_process(*arguments, "--max-trials", "1")

    assert (len(first["trials"]), first["error"]) == (2, None)
    assert all(trial["usage"]["output_tokens"] > 0 for trial in first["trials"])
    assert {lesson["id"] for lesson in second["recalled"]} == stored != set()
