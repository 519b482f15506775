"""How trials follow one another and end, in the graph and in the middleware."""

import json
import time

import pytest
from langchain_core.exceptions import ModelAuthenticationError
from langchain_core.messages import AIMessage
from pydantic import BaseModel, ValidationError

from reflexion_graph import Prompts, Verdict
from reflexion_graph.core import limits
from reflexion_graph.evaluators import ExactMatch
from tests.fakes import ScriptedModel, scripted


def tokens(calls):
    counts = {"input_tokens": 10 * calls, "output_tokens": 5 * calls, "total_tokens": 15 * calls}
    return {**counts, "input_token_details": {}, "output_token_details": {}, "cost": None}


def usage(**calls):
    overall = tokens(sum(calls.values()))
    by_role = {role: tokens(count) for role, count in calls.items()}
    return {**overall, "by_model": {"scripted": overall}, "by_role": by_role}


def numbered(stem):
    model = ScriptedModel(script=lambda messages: f"{stem} {len(model.calls)}.")
    return model


def test_a_failure_is_followed_by_a_lesson_and_another_try(build):
    def is_paris(attempt):
        return attempt.answer == "Paris", "" if attempt.answer == "Paris" else "Not the capital."

    model = scripted("Lyon", "I named the wrong city.", "Paris")
    result = build(model, evaluator=is_paris).solve()

    unjudged = {"evidence": None, "details": {}}
    output = {
        "answer": "Paris",
        "best_trial": 2,
        "success": True,
        "stop_reason": "solved",
        "recalled": [],
        "usage": usage(actor=2, reflector=1),
        "structured_response": None,
        "error": None,
        "broken": [],
        "trials": [
            {"number": 1, "answer": "Lyon", "passed": False, "score": 0.0, "feedback": "Not the capital."}
            | {"lesson": "I named the wrong city.", "usage": usage(actor=1, reflector=1), **unjudged},
            {"number": 2, "answer": "Paris", "passed": True, "score": 1.0, "feedback": ""}
            | {"lesson": None, "usage": usage(actor=1), **unjudged},
        ],
    }
    assert json.loads(json.dumps({key: result[key] for key in output})) == output
    assert [message.text for message in result["messages"]] == ["Name the capital of France.", "Paris"]
    assert result["messages"][-1].response_metadata["success"] is True
    for seen in ("Name the capital of France.", "Lyon", "Not the capital."):
        assert seen in model.prompts[1]
        assert seen in model.prompts[2]
    assert "I named the wrong city." in model.prompts[2]


@pytest.mark.parametrize(("pick", "answer", "trial"), [("best", "near", 2), ("last", "far", 3)])
def test_the_best_attempt_comes_back_unless_the_last_is_asked_for(build, pick, answer, trial):
    scores = {"off": 0.2, "near": 0.8, "far": 0.1}
    loop = build(
        scripted(*scores),
        evaluator=lambda a: scores[a.answer],
        reflector=scripted("Hm."),
        max_trials=3,
        pick=pick,
    )
    result = loop.solve()

    assert (result["answer"], result["best_trial"], result["stop_reason"]) == (answer, trial, "max_trials")
    assert [message.text for message in result["messages"][1:]] == [answer]
    assert result["messages"][-1].response_metadata["success"] is False


def test_the_actor_sees_exactly_the_newest_lessons_in_order(build):
    model = numbered("Guess")
    build(model, reflector=numbered("Lesson"), window=2).solve()

    last = model.prompts[-1]
    assert [f"Lesson {n}." in last for n in range(1, 5)] == [False, False, True, True]
    assert last.index("Lesson 3.") < last.index("Lesson 4.")
    assert [f"Guess {n}." in last for n in range(1, 5)] == [False, False, False, True]


def test_no_lesson_is_paid_for_that_nobody_can_read(build):
    reflector = numbered("Lesson")
    result = build(numbered("Guess"), reflector=reflector, max_trials=3).solve()

    assert [trial["lesson"] for trial in result["trials"]] == ["Lesson 1.", "Lesson 2.", None]
    assert "Lesson 1." in reflector.prompts[1]


def test_a_plain_retry_repeats_the_first_prompt(build):
    model = numbered("Guess")
    build(model, reflect=False, show_last_attempt=False, max_trials=3).solve()

    assert model.prompts == [model.prompts[0]] * 3


@pytest.mark.parametrize(
    ("patience", "trials", "reason"), [(2, 3, "stalled"), (1, 2, "stalled"), (None, 6, "max_trials")]
)
def test_repeats_stall_the_run(build, patience, trials, reason):
    model = scripted("Lyon", " lyon. ", "LYON")
    result = build(
        model, reflector=numbered("I should think harder"), patience=patience, max_trials=6
    ).solve()

    assert (len(result["trials"]), result["stop_reason"]) == (trials, reason)


def test_a_new_plan_is_not_a_repeat(build):
    plans = scripted("Look at a map.", "Who governs, and from where?", "1789 fixed it", "Try B; skip Q.")
    assert build(scripted("Lyon"), reflector=plans).solve()["stop_reason"] == "max_trials"


def test_an_empty_reflection_is_no_lesson_and_the_run_goes_on(build):
    result = build(scripted("Lyon", "<think>Hmm.</think>\n ", "Paris")).solve()

    assert (result["success"], result["trials"][0]["lesson"]) == (True, None)


def test_a_token_budget_stops_the_run_without_a_last_reflection(build):
    result = build(numbered("Guess"), token_budget=40).solve()

    assert (result["stop_reason"], result["usage"]["total_tokens"]) == ("budget", 45)


def test_a_time_budget_stops_the_run(build):
    def slow(attempt):
        time.sleep(0.02)
        return False

    result = build(numbered("Guess"), evaluator=slow, time_budget=0.01).solve()
    assert (result["stop_reason"], len(result["trials"])) == ("budget", 1)


def test_usage_counts_the_evaluators_own_calls_by_model(build):
    critic = scripted("Fine.", name="critic")
    result = build(scripted("Paris"), evaluator=lambda attempt: bool(critic.invoke(attempt.answer))).solve()

    assert result["usage"] == {
        **usage(actor=1, evaluator=1),
        "by_model": {"scripted": tokens(1), "critic": tokens(1)},
    }


async def awaited(attempt):
    return 0.25


class AwaitedObject:
    async def __call__(self, attempt):
        return False, "No."


@pytest.mark.parametrize(
    ("evaluator", "verdict"),
    [
        (lambda attempt: True, (True, 1, "")),
        (lambda attempt: 1, (True, 1, "")),
        (lambda attempt: 0.99, (False, 0.99, "")),
        (lambda attempt: Verdict(True, 0.7, "Good enough."), (True, 0.7, "Good enough.")),
        (awaited, (False, 0.25, "")),
        (AwaitedObject(), (False, 0, "No.")),
    ],
)
def test_any_callable_is_an_evaluator(build, evaluator, verdict):
    [trial] = build(scripted("Paris"), evaluator=evaluator, max_trials=1).solve()["trials"]

    assert (trial["passed"], trial["score"], trial["feedback"]) == verdict


@pytest.mark.parametrize(
    ("breaks", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: None, "returned NoneType"),
        (lambda: "yes", "returned str"),
        (lambda: (0.5, "Close."), "returned float, str"),
        (lambda: 7, "from 0 to 1"),
        (lambda: float("nan"), "from 0 to 1"),
        (lambda: Verdict(True, details={"live": object()}), "serialize"),
    ],
)
def test_a_broken_evaluator_ends_the_run_with_its_best_attempt(build, breaks, cause, caplog):
    loop = build(
        numbered("Guess"),
        reflector=numbered("Lesson"),
        evaluator=lambda attempt: breaks() if attempt.trials else 0.5,
        fail_on=(ValueError, TypeError),
    )
    result = loop.solve()

    assert (result["stop_reason"], result["answer"], result["success"]) == (
        "evaluator_error",
        "Guess 1.",
        False,
    )
    assert cause in result["error"]
    assert cause in caplog.text
    assert [trial["lesson"] for trial in result["trials"]] == ["Lesson 1.", None]


def test_fail_on_turns_an_exception_into_feedback(build):
    class City(BaseModel):
        name: str

    model = scripted("{}", "I left out the name.", '{"name": "Paris"}')
    loop = build(model, evaluator=lambda a: bool(City.model_validate_json(a.answer)), fail_on=ValidationError)
    result = loop.solve()

    assert result["success"]
    assert "Field required" in result["trials"][0]["feedback"]


def test_a_model_error_in_an_evaluator_is_raised(build):
    critic = scripted(ModelAuthenticationError("Bad key."))
    with pytest.raises(ModelAuthenticationError):
        build(scripted("Paris"), evaluator=lambda a: critic.invoke(a.answer), fail_on=Exception).solve()


def test_the_evaluator_gets_the_input_and_no_model_gets_its_secrets(build):
    attempts, connection = [], object()

    def evaluator(attempt):
        attempts.append(attempt)
        return Verdict(False, details={"note": "private-note"})

    model = numbered("Guess")
    given = {"reference": "private-answer", "tests": ["private-test"], "data": ["private-data"]}
    build(model, evaluator=evaluator, max_trials=2).solve(context=connection, **given)

    second = attempts[1]
    assert {key: getattr(second, key) for key in given} == given
    assert (second.context, second.trials[0]["details"]) == (connection, {"note": "private-note"})
    assert "private" not in "".join(model.prompts)


def test_a_number_as_the_reference_is_read_as_text(build):
    assert build(scripted("0"), evaluator=ExactMatch()).solve(reference=0)["success"]


def test_braces_and_markup_stay_text(build):
    task = "Fill {answer} {{x}} {0} ${y} <b>%s</b> ```"
    model = scripted("{feedback} ```", "{lessons}", "Paris")
    build(model).solve(task)

    assert all(task in prompt for prompt in model.prompts)
    assert "````\n{feedback} ```\n````" in model.prompts[2]
    assert "```\n{lessons}\n```" in model.prompts[2]


def test_prompts_can_be_replaced(build):
    model = scripted("Lyon", "Wrong city.", "Paris")
    build(model, prompts=Prompts(reflector="Why {{not}} {attempt}?", lessons="Mind: {lessons}")).solve()

    assert model.prompts[1] == "Why {not} ```\nLyon\n```?"
    assert "Mind: ```\nWrong city.\n```" in model.prompts[2]


def test_content_blocks_and_thinking_are_not_part_of_the_answer(build):
    blocks = [
        {"type": "reasoning", "reasoning": "Lyon?"},
        {"type": "text", "text": "<think>No.</think>Paris"},
    ]
    assert build(scripted(AIMessage(blocks))).solve()["answer"] == "Paris"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (AIMessage(""), "empty"),
        (AIMessage("Par", response_metadata={"finish_reason": "length"}), "length limit"),
        (AIMessage("", additional_kwargs={"refusal": "I cannot."}), "refused to answer: I cannot."),
        (AIMessage("x" * (limits.ANSWER + 1)), "the limit is 400,000"),
    ],
)
def test_an_unusable_reply_fails_its_trial_with_the_cause(build, reply, cause):
    result = build(scripted(reply, "Paris"), reflector=scripted("Again.")).solve()

    assert cause in result["trials"][0]["feedback"]
    assert result["success"]


def test_long_feedback_is_shortened_visibly_and_keys_are_blanked(build, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "hunter2-hunter2")
    loop = build(scripted("Lyon"), evaluator=lambda a: (False, "hunter2-hunter2" + "x" * 10**6), max_trials=1)
    feedback = loop.solve()["trials"][0]["feedback"]

    assert len(feedback) <= limits.FEEDBACK
    assert feedback.startswith("[redacted]")
    assert "characters left out" in feedback


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"task": " \n"}, "task is empty"),
        ({"task": "x" * (limits.TASK + 1)}, "limit is 400,000"),
        ({"tests": [1]}, "`tests` must be"),
        ({"reference": ["a"]}, "`reference` must be text"),
        ({"data": {"db": object()}}, "`data` must be JSON"),
        ({"config": {"configurable": {"reflexion": {"max_trails": 2}}}}, "no setting 'max_trails'"),
        ({"config": {"configurable": {"reflexion": {"max_trials": 0}}}}, "max_trials=0"),
    ],
)
def test_bad_input_is_refused_before_any_model_is_called(build, given, cause):
    model = scripted("Paris")
    with pytest.raises(ValueError, match=cause):
        build(model).solve(**given)
    assert model.calls == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"evaluator": ExactMatch}, r"ExactMatch\(\.\.\.\)"),
        ({"evaluator": "exact"}, "must be a callable"),
        ({"memory": ".lessons"}, "must be a ChromaMemory"),
        ({"fail_on": ["ValueError"]}, "exception classes"),
        ({"retry": "again"}, "'restart' or 'revise'"),
        ({"window": -1}, "window=-1"),
    ],
)
def test_bad_options_are_refused_at_once(build, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build(scripted("Paris"), **options)


def test_settings_can_change_for_one_run(build):
    loop = build(numbered("Guess"), max_trials=3, patience=None)

    assert len(loop.solve(config={"configurable": {"reflexion": {"max_trials": 1}}})["trials"]) == 1
    assert len(loop.solve()["trials"]) == 3


@pytest.mark.parametrize(("answer_format", "is_code"), [("python", True), ("text", False), (None, False)])
def test_the_answer_format_says_what_the_answer_holds_whatever_the_evaluator(build, answer_format, is_code):
    reply = "Here:\n```python\ndef f():\n    return 1\n```"
    result = build(scripted(reply), evaluator=lambda a: True, answer_format=answer_format).solve("Write f().")

    assert result["answer"].strip() == ("def f():\n    return 1" if is_code else reply)


class Accepted(Verdict):
    def __init__(self):
        super().__init__(True, details={"pages": (1, 2)})


@pytest.mark.parametrize(
    ("verdict", "details"), [(Verdict(True, details=None), {}), (Accepted(), {"pages": [1, 2]})]
)
def test_any_verdicts_details_become_plain_json(build, verdict, details):
    result = build(scripted("Paris"), evaluator=lambda attempt: verdict).solve()

    assert (result["stop_reason"], result["trials"][0]["details"]) == ("solved", details)
