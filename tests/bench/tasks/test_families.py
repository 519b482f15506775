import csv
import json
from pathlib import Path

import pytest

from reflexion_graph.bench import compare
from tests.fakes import ScriptedModel, scripted

DOUBLE = {
    "task_id": "Made/0",
    "prompt": 'def double(numbers: List[int]):\n    """Twice the sum.\n    >>> double([2])\n    4\n    """\n',
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate([7000, 11]) == 14022\n",
}
RIGHT = "def double(numbers: List[int]):\n    return 2 * sum(numbers)"
SQUARES = "def double(numbers: List[int]):\n    return sum(numbers) ** 2"
WRONG_TEST = "assert double([3]) == 9"
QUESTION = {
    "_id": "q1",
    "question": "Where was the maker of the Glim lamp born?",
    "answer": "Tarn",
    "supporting_facts": [["Glim", 0], ["Ola Venn", 1]],
    "context": [
        ["Glim", ["Glim is a lamp by Ola Venn."]],
        ["Soup", ["Soup is wet."]],
        ["Ola Venn", ["Ola Venn makes lamps.", " She was born in Tarn."]],
    ],
}


def coder(first, later=None, written=WRONG_TEST):
    def reply(messages):
        if len(messages) == 1:
            return "Look again." if "def double" in messages[0].text.partition("def double")[2] else written
        return later if later and "return" in messages[-1].text else first

    return ScriptedModel(script=reply)


def test_a_wrong_written_test_breaks_right_code_for_the_paper_and_not_for_ranked_evidence():
    model = coder(RIGHT, later=SQUARES)
    report = compare(model, [DOUBLE], out="run", strategies="single,feedback,paper", max_trials=2)
    single, feedback, paper = report.strategies
    assert [point.solved for point in paper.by_trial] == [1, 0]
    assert (paper.false_passes, feedback.solved, feedback.false_fails) == (1, 1, 0)
    assert (single.tokens, feedback.tokens) == (15, 30)
    assert not any("14022" in prompt for prompt in model.prompts)


def test_right_code_that_fails_a_written_test_is_a_false_fail():
    report = compare(coder(RIGHT), [DOUBLE], out="run", strategies="no-reflection", max_trials=2)
    assert (report.strategies[0].solved, report.strategies[0].false_fails) == (1, 1)


def test_without_tests_every_trial_is_used_and_nothing_is_run():
    model = coder(f"Here:\n```python\n{RIGHT}\n```")
    run = compare(model, [DOUBLE], out="run", strategies="no-tests", max_trials=3).tasks[0].runs["no-tests"]
    assert [(trial.passed, trial.right, trial.lesson) for trial in run.trials] == [
        (None, True, "Look again."),
        (None, True, "Look again."),
        (None, True, None),
    ]
    assert len(model.calls) == 5


def test_an_answer_that_the_loop_could_not_test_is_an_error_and_is_still_graded():
    paper = compare(coder(RIGHT, written="No idea."), [DOUBLE], out="run", strategies="paper").strategies[0]
    assert (paper.errors, paper.solved) == (1, 1)


def test_with_only_visible_tests_the_report_says_that_success_is_overstated():
    task = {**DOUBLE, "test": None, "visible_tests": ["assert double([2]) == 4"]}
    report = compare(scripted(SQUARES), [task], out="run", strategies="paper")
    assert (report.strategies[0].solved, report.strategies[0].false_passes) == (1, None)
    assert "overstates" in report.notes[0]


@pytest.mark.integration
@pytest.mark.parametrize("name", ["humaneval", "mbpp"])
@pytest.mark.parametrize("language", ["py", "rs"])
def test_public_sets_load_whole_and_an_empty_body_solves_nothing(benchmark_data, name, language):
    path = benchmark_data / f"coding/{name}-{language}.jsonl"
    report = compare(scripted("pass"), path, out="run", strategies="single", token_cap=30, concurrency=1)
    assert report.total + report.unfinished == len(path.read_text().splitlines())
    assert (report.total, report.strategies[0].solved, report.strategies[0].errors) == (1, 0, 0)


@pytest.mark.integration
def test_rust_is_repaired_from_its_example_and_graded_on_its_hidden_tests():
    task = {
        "name": "made_0",
        "language": "rs",
        "prompt": "/// Twice n.\n/// >>> twice(3)\n/// 6\nfn twice(n: isize) -> isize {\n",
        "entry_point": "twice",
        "test": "}\n\nfn main() {\n    let candidate = twice;\n    assert_eq!(candidate(50), 100);\n}\n",
    }
    model = scripted(
        "fn twice(n: isize) -> isize { n * n }", "No tests.", "fn twice(n: isize) -> isize { n * 2 }"
    )
    report = compare(model, [task], out="run", strategies="feedback", max_trials=2)
    assert [point.solved for point in report.strategies[0].by_trial] == [0, 1]


@pytest.mark.parametrize(("reasoning", "sees_gold"), [("cot", False), ("cot-context", True), (None, True)])
def test_chain_of_thought_sees_the_gold_paragraphs_or_none(reasoning, sees_gold):
    model = scripted("She made it. Answer: Tarn")
    report = compare(model, [QUESTION], out="run", strategies="single", reasoning=reasoning)
    assert (report.tasks[0].id, report.strategies[0].solved) == ("q1", 1)
    assert ("makes lamps. She was born in Tarn." in model.prompts[0]) is sees_gold
    assert "Soup" not in model.prompts[0]
    assert "told by the gold answer" in report.notes[1]


def test_react_searches_the_questions_own_paragraphs():
    model = scripted("Action: search[Ola Venn]", "Action: finish[Tarn]")
    report = compare(model, [QUESTION], out="run", strategies="single", reasoning="react")
    assert ["born in Tarn" in prompt for prompt in model.prompts] == [False, True]
    assert report.strategies[0].solved == 1


def test_hotpotqa_in_columns_is_the_same_task():
    titles, sentences = zip(*QUESTION["context"], strict=True)
    columns = {
        **QUESTION,
        "context": {"title": list(titles), "sentences": list(sentences)},
        "supporting_facts": {"title": ["Glim", "Ola Venn"], "sent_id": [0, 1]},
    }
    official = compare(scripted("Tarn"), [QUESTION], out="run", strategies="single")
    assert compare(scripted("Tarn"), [columns], out="run", strategies="single") == official


OWN = [
    {"task": "Write double(numbers).", "tests": ["assert double([2]) == 4", "assert double([3]) == 6"]},
    {"task": "What is 6 times 7,\nin digits?", "reference": 42},
]


def write(name, rows):
    with Path(name).open("w", newline="") as file:
        if name.endswith(".csv"):
            cells = [[row["task"], "\n".join(row.get("tests", [])), row.get("reference")] for row in rows]
            csv.writer(file).writerows([["Task", "Tests", "Expected"], *cells])
        else:
            file.write(
                json.dumps(rows, indent=1) if name.endswith(".json") else "\n".join(map(json.dumps, rows))
            )
    return name


@pytest.mark.parametrize("name", ["tasks.jsonl", "tasks.json", "tasks.csv"])
def test_own_tasks_are_judged_by_their_tests_or_their_answer(name):
    model = scripted(
        "def double(ns): return sum(ns) ** 2", "def double(ns): return 2 * sum(ns)", "Answer: 42"
    )
    report = compare(model, write(name, OWN), out="run", strategies="retry", concurrency=1)
    assert [[trial.passed for trial in task.runs["retry"].trials] for task in report.tasks] == [
        [False, True],
        [True],
    ]


def test_rows_from_a_data_frame_mean_what_they_say():
    row = {"Task ID": "six", "Task": "What is 6 times 7?", "Tests": float("nan"), "Expected Answer": 42.0}
    report = compare(scripted("42"), write("tasks.jsonl", [row]), out="run", strategies="single")
    assert (report.tasks[0].id, report.tasks[0].reference, report.strategies[0].solved) == ("six", "42", 1)


def test_an_id_from_a_data_frame_is_whole_or_absent():
    rows = [{**OWN[1], "id": identity} for identity in (7.0, float("nan"), float("nan"))]
    report = compare(scripted("42"), rows, out="run", strategies="single")
    assert [task.id for task in report.tasks] == ["7", "2", "3"]


def test_a_field_that_no_model_sees_is_named_before_the_run_and_in_the_report(caplog):
    def reply(messages):
        assert "not read, so no model sees them: 'context'" in caplog.text
        return "Answer: Ann"

    row = {"question": "Who did it?", "context": "Ann did it.", "answer": "Ann"}
    report = compare(ScriptedModel(script=reply), [row], out="run", strategies="single")
    assert (report.strategies[0].solved, report.notes[-1]) == (1, caplog.messages[0])


def test_a_table_as_a_german_excel_saves_it_passes_the_right_answer():
    Path("tasks.csv").write_bytes("Prüfung;;\r\nTask ID;Task;Answer\r\nü1;5 ÷ 2?;2,5\r\n".encode("cp1252"))
    report = compare(scripted("Answer: 2.5"), "tasks.csv", out="run", strategies="single")

    assert [(task.id, task.task, task.reference) for task in report.tasks] == [("ü1", "5 ÷ 2?", "2.5")]
    assert report.strategy("single").solved == 1


@pytest.mark.parametrize("marks", [{"test": DOUBLE["test"]}, {"tests": DOUBLE["test"], "stop_tokens": []}])
def test_a_benchmark_task_needs_no_id_and_its_tests_stay_hidden(marks):
    model = coder(SQUARES)
    report = compare(model, [{"prompt": DOUBLE["prompt"], **marks}], out="run", strategies="feedback")
    assert (report.tasks[0].id, report.strategies[0].false_passes) == ("1", 1)
    assert not any("14022" in prompt for prompt in model.prompts)


def test_a_conversation_can_be_a_task_and_a_judge_can_rule_on_it():
    turns = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Greet me."}]
    model = scripted("Hi.", "Verdict: PASS")
    report = compare(model, [{"messages": turns}], out="run", strategies="single", judge="Is a greeting.")
    assert (report.tasks[0].task, report.strategies[0].solved) == ("Greet me.", 1)
    assert (model.prompts[0].count("Greet me."), "Be terse." in model.prompts[0]) == (1, True)


@pytest.mark.parametrize(
    ("first", "bad", "message"),
    [
        (
            OWN[1],
            {"tsak": "Add.", "reference": "2"},
            "the row has no `task`. Its fields are: tsak, reference",
        ),
        (OWN[1], {"task": "Add.", "expected": None}, "no text in `expected`"),
        (OWN[1], {"task": "Add.", "answer": "3", "expected": "2"}, "`answer` and `expected` are both read"),
        (OWN[1], {"task": "maths", "question": "Add.", "answer": "2"}, "`task` and `question` are both read"),
        (OWN[1], {"tasks": OWN}, "If `tasks` holds the rows, save that list by itself"),
        (OWN[1], {"task": "Add."}, "the row has no `tests` or `reference`"),
        (OWN[1], {"task": " ", "reference": "2"}, "The task is empty"),
        (OWN[1], {"task": "Add.", "reference": " "}, "no text in `reference`"),
        (OWN[1], {"task": "x" * 400_001, "reference": "2"}, "the limit is 400,000"),
        (OWN[1], {"task": "Add.", "reference": ["2", "two"]}, "`reference` must be text"),
        (OWN[1], {"task": "Add.", "tests": [2]}, "`tests` must be text, or a JSON list"),
        (OWN[1], {"task": "Add.", "tests": ["assert add(1,"]}, r"assert add\(1,"),
        (OWN[1], {"task": "Add.", "tests": ["x"], "language": "cobol"}, "cobol"),
        (OWN[1], {"messages": [3], "reference": "2"}, "`messages` must be a list"),
        (OWN[1], {"messages": "Greet me.", "reference": "2"}, "`messages` must be a list"),
        (OWN[1], {**OWN[1], "id": 1}, "another task already has the id 1"),
        (DOUBLE, {**DOUBLE, "task_id": "Made/1", "test": ""}, "no text in `test`"),
        (QUESTION, {**QUESTION, "answer": None}, "needs a `question` and an `answer`"),
        (QUESTION, {**QUESTION, "context": "Glim is a lamp."}, "`context` must be a list"),
        (QUESTION, {**QUESTION, "supporting_facts": [["Moon", 0]]}, "each title one of `context`"),
    ],
)
def test_a_bad_row_is_named_by_its_line_before_any_model_is_called(first, bad, message):
    model = scripted("unused")
    with pytest.raises(ValueError, match=rf"(?s)^tasks\.jsonl, line 2: (?!tasks).*{message}"):
        compare(model, write("tasks.jsonl", [first, bad]), out="run")
    assert not model.calls
    assert not Path("run").exists()


def test_a_bad_task_in_a_list_is_named_by_its_place():
    with pytest.raises(ValueError, match=r"^Task 2 of the list: the row has no `task`"):
        compare(scripted("unused"), [OWN[1], {}], out="run")


def test_a_folder_without_games_says_what_was_expected(tmp_path):
    with pytest.raises(ValueError, match="no ALFWorld games"):
        compare(scripted("unused"), tmp_path, out="run")
