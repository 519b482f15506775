import json
import signal
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from langchain_core.exceptions import (
    ModelConnectionError,
    ModelInvalidRequestError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from reflexion_graph.bench import compare, read_report, runner
from reflexion_graph.bench.run_folder import RunFolder
from reflexion_graph.evaluators import Judge
from tests.bench.pupil import TASKS, pupil, reply
from tests.fakes import ScriptedModel, scripted

KEY = "sk-proj-" + "Ab1" * 12


class UnreachableError(ModelConnectionError):
    is_retryable = False


def run(model, out="run", tasks=TASKS[1:], **settings):
    settings = {"strategies": "retry,paper", "max_trials": 2, "concurrency": 1, **settings}
    return compare(model, tasks, out=out, **settings)


def figures(report):
    return report.strategies, report.tasks


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    model = pupil()
    return run(model, tmp_path_factory.mktemp("unbroken")), len(model.calls)


def test_a_finished_comparison_is_reported_again_without_a_call():
    first, model = run(pupil()), pupil()
    assert run(model, concurrency=3) == first
    assert not model.calls
    assert not Path("run/checkpoints.sqlite").exists()


def test_a_cap_raised_bit_by_bit_pays_for_each_call_once_and_changes_no_result(unbroken):
    whole, calls = unbroken
    model = pupil()
    for cap in range(30, whole.tokens_spent, 60):
        report = run(model, token_cap=cap)
        assert report.tokens_spent == cap
        assert f"Unfinished: {report.unfinished} of 3 tasks" in report.notes[0]
    assert figures(run(model)) == figures(whole)
    assert len(model.calls) == calls


@pytest.mark.parametrize("written", range(6, 10))
def test_a_crash_between_a_step_and_its_event_loses_nothing(unbroken, monkeypatch, written):
    append, left, model = RunFolder.append, iter(range(written)), pupil()

    def append_until_the_crash(folder, event):
        if next(left, None) is None:
            raise SystemExit
        append(folder, event)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "append", append_until_the_crash)
        with pytest.raises(SystemExit):
            run(model)
    with Path("run/events.jsonl").open("a") as log:
        log.write('{"type": "attem')
    assert figures(run(model)) == figures(unbroken[0])
    assert figures(read_report("run")) == figures(unbroken[0])
    assert len(model.calls) == unbroken[1]


def test_a_run_that_met_an_error_goes_on_from_that_step(unbroken):
    down = ScriptedModel(
        script=lambda said: RuntimeError("Down.") if "carry" in said[-1].text else reply(said)
    )
    report = run(down)
    assert report.strategy("paper").errors == 3
    assert report.tasks[0].runs["paper"].trials[0].lesson
    assert "The same command tries 3 of them again" in report.notes[0]
    model = pupil()
    assert figures(run(model)) == figures(unbroken[0])
    assert len(model.calls) == 3


def test_a_server_that_is_down_when_it_resumes_is_no_error_of_a_task(unbroken):
    run(pupil(), token_cap=30)
    with pytest.raises(ModelConnectionError):
        run(scripted(UnreachableError("No route.")))
    assert read_report("run").unfinished == 3
    assert figures(run(pupil())) == figures(unbroken[0])


def test_the_calls_of_a_step_that_stops_the_comparison_count_as_paid():
    model = scripted("A plan.", ModelNotFoundError("No such model."))
    actor = RunnableLambda(lambda state: {"messages": [model.invoke("Plan."), model.invoke("Act.")]})
    with pytest.raises(ModelNotFoundError):
        run(pupil(), actor=actor)
    assert (read_report("run").tokens_spent, read_report("run").unfinished) == (15, 3)


def test_a_step_that_outlives_ctrl_c_does_not_cut_the_log_of_the_next_call(monkeypatch):
    resumed, stragglers = threading.Event(), []

    def interrupt_and_hang(attempt):
        if not stragglers:
            stragglers.append(threading.current_thread())
            signal.raise_signal(signal.SIGINT)
            resumed.wait(120)
        return True

    monkeypatch.setattr(runner, "GRACE", 0)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(pupil(), grader=interrupt_and_hang)
        report = run(pupil(), grader=interrupt_and_hang)
    finally:
        signal.signal(signal.SIGINT, usual)
        resumed.set()
    stragglers[0].join(120)
    assert read_report("run") == report


def test_a_mistyped_reflector_stops_it_before_every_task_is_paid_for():
    with pytest.raises(ModelNotFoundError):
        run(pupil(), reflector=scripted(ModelNotFoundError("No such model.")))
    assert read_report("run").unfinished == 3


def test_a_prompt_that_is_forbidden_after_others_were_answered_is_an_error_of_its_task():
    flagged = ModelPermissionDeniedError("Flagged.")
    model = ScriptedModel(script=lambda said: flagged if "(taught)" in said[-1].text else reply(said))
    assert [run(model).strategy("retry").errors for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    "fault", [ModelNotFoundError("No such model."), ModelInvalidRequestError("Too hot.")]
)
def test_settings_with_which_nothing_was_answered_can_be_corrected_in_the_same_folder(unbroken, fault):
    with suppress(ModelNotFoundError):
        run(scripted(fault, name="mistyped"), max_trials=1)
    report = run(pupil())
    assert (report.settings, figures(report)) == (unbroken[0].settings, figures(unbroken[0]))


def test_a_cap_is_refused_where_no_usage_is_reported():
    actor = RunnableLambda(lambda state: {"messages": [AIMessage("right")]})
    with pytest.raises(ValueError, match="cap cannot be kept"):
        run(pupil(), actor=actor, token_cap=100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_trials": 3}, "max_trials was 2 and is now 3"),
        ({"strategies": "retry"}, "strategies was"),
        ({"tasks": [{**TASKS[0], "reference": "2"}]}, "tasks was"),
        ({"evaluator": Judge("openai:any", "Is brief.")}, "evaluator was 'Judge with digest"),
        ({"reflector": scripted("A lesson.", name="other")}, "reflector was None and is now 'other'"),
        ({"window": 1}, "window was None"),
    ],
)
def test_a_changed_setting_is_named_and_the_folder_is_left_alone(change, message):
    settings = {"tasks": TASKS[:1], "evaluator": Judge(scripted("Verdict: PASS"), "Is right.")}
    run(pupil(), **settings)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(ValueError, match=message):
        run(pupil(), **{**settings, **change})
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_an_edited_function_is_a_change():
    def check(attempt):
        return True

    run(pupil(), evaluator=check)

    def check(attempt):
        return False

    with pytest.raises(ValueError, match="evaluator was 'check with digest"):
        run(pupil(), evaluator=check)


def test_a_value_that_a_function_closes_over_or_reads_as_a_constant_is_part_of_it(monkeypatch):
    def at_most(length):
        return lambda attempt: len(attempt.answer) <= length and KEY not in attempt.answer

    assert run(pupil(), evaluator=at_most(50)) == run(pupil(), evaluator=at_most(50))
    with pytest.raises(ValueError, match="evaluator was"):
        run(pupil(), evaluator=at_most(5))
    monkeypatch.setitem(globals(), "KEY", "another")
    with pytest.raises(ValueError, match="evaluator was"):
        run(pupil(), evaluator=at_most(50))


def test_a_task_made_anew_of_message_objects_is_the_same_task():
    first, second = (
        run(pupil(), tasks=[{"messages": [HumanMessage("(easy)")], "reference": "right"}]) for _ in range(2)
    )
    assert first == second


def test_other_tools_are_a_change():
    def search(query: str) -> str:
        """Search."""

    run(scripted("right"), tools=[tool("search")(search)])
    with pytest.raises(ValueError, match="tools was"):
        run(scripted("right"), tools=[tool("lookup")(search)])


def test_a_second_comparison_cannot_enter_a_folder_in_use():
    with pytest.raises(RuntimeError, match="Another comparison is running"):
        run(pupil(), on_progress=lambda progress: run(pupil()))


def test_a_folder_of_other_things_is_not_overwritten():
    Path("report.html").write_text("Mine.")
    with pytest.raises(FileExistsError, match=r"holds report\.html"):
        run(pupil(), out=".")
    assert Path("report.html").read_text() == "Mine."


def test_a_damaged_line_is_named():
    run(pupil(), tasks=TASKS[:1])
    log = Path("run/events.jsonl")
    log.write_text(log.read_text().replace("verdict", '"', 1))
    with pytest.raises(ValueError, match=r"events\.jsonl, line 2, is damaged"):
        read_report("run")


def test_a_folder_from_a_newer_version_is_refused():
    Path("run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="newer reflexion-graph"):
        read_report(".")


def test_no_key_reaches_the_folder_even_while_runs_are_unfinished(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = scripted(f"Answer: {KEY}", f"The key {KEY} was wrong.", RuntimeError(f"Bad key {KEY}"))
    report = run(model, tasks=[{"task": f"Log in with {KEY}.", "reference": "done"}], strategies="paper")
    assert report.tasks[0].runs["paper"].error == "RuntimeError: Bad key [redacted]"
    assert Path("run/checkpoints.sqlite").exists()
    assert [path for path in Path("run").iterdir() if KEY.encode() in path.read_bytes()] == []


def test_text_that_only_looks_like_a_key_still_reaches_the_model_and_the_evaluator():
    url = "ftp://ann:hunter2@example.org"
    model = scripted(url)
    report = run(model, tasks=[{"task": f"Repeat {url}"}], evaluator=lambda attempt: attempt.answer == url)
    assert url in model.prompts[0]
    assert report.strategy("paper").solved == 1
    assert "hunter2" not in Path("run/report.json").read_text()


def test_half_a_character_from_a_model_does_not_stop_the_report():
    assert run(scripted("Answer: \ud83d"), tasks=TASKS[:1]).strategy("paper").errors == 0
