import pytest

from reflexion_graph import Attempt, Verdict, create_reflexion
from reflexion_graph.evaluators import AllOf, Judge, UnitTests
from reflexion_graph.evaluators.protocol import ReadsCode
from reflexion_graph.memory import WindowMemory
from tests.fakes import scripted

ATTEMPT = Attempt("Greet.", "Hello")


def resting_on(evidence, passed=True):
    return lambda attempt: Verdict(passed, evidence=evidence)


async def test_every_evaluator_must_pass_and_each_failure_is_reported():
    async def short(attempt):
        return False, "Too long."

    evaluator = AllOf(lambda attempt: (True, "Fine."), short, lambda attempt: Verdict(False, 0.5, "Curt."))
    for verdict in evaluator(ATTEMPT), await evaluator.acall(ATTEMPT):
        assert (verdict.passed, verdict.score, verdict.feedback) == (False, 0.5, "Too long.\n\nCurt.")


def test_stopping_early_spares_the_later_evaluators():
    model = scripted("PASS")
    verdict = AllOf(lambda attempt: 0.5, Judge(model, "Polite."), stop_early=True)(ATTEMPT)
    assert (verdict.passed, verdict.score, model.calls) == (False, 0.25, [])


@pytest.mark.parametrize(
    ("kinds", "evidence"),
    [
        (["written_tests", "written_tests"], "written_tests"),
        (["written_tests", "check"], "check"),
        (["written_tests", None], None),
        ([None, "examples"], "examples"),
    ],
)
def test_a_pass_rests_on_written_tests_only_if_nothing_better_backed_it(kinds, evidence):
    assert AllOf(*map(resting_on, kinds))(ATTEMPT).evidence == evidence


def test_each_evaluator_keeps_its_own_details_and_all_see_the_code_alone():
    seen = []

    def third_time_lucky(attempt):
        seen.append((attempt.answer, [trial["details"] for trial in attempt.trials]))
        return Verdict(len(seen) == 3, feedback=str(len(seen)), details={"written_tests": len(seen)})

    writer = scripted("assert one() == 1")
    graph = create_reflexion(
        scripted("Here:\n```python\none = lambda: 1\n```"),
        evaluator=AllOf(third_time_lucky, AllOf(UnitTests(writer=writer))),
        memory=WindowMemory(),
    )
    assert graph.invoke({"task": "Write one()."})["success"]
    assert len(writer.calls) == 1
    assert seen[-1] == ("one = lambda: 1", [{"written_tests": 1}, {"written_tests": 2}])


def test_it_reads_code_only_if_one_of_its_evaluators_does():
    assert not isinstance(AllOf(resting_on(None)), ReadsCode)
    assert AllOf(resting_on(None), UnitTests(language="rust")).language == "rust"


def test_one_broken_evaluator_breaks_the_whole():
    with pytest.raises(TypeError, match="returned NoneType"):
        AllOf(resting_on(None, passed=False), lambda attempt: None)(ATTEMPT)


@pytest.mark.parametrize("evaluators", [(), ([resting_on(None)],)])
def test_it_needs_evaluators(evaluators):
    with pytest.raises(TypeError, match="one or more evaluators"):
        AllOf(*evaluators)
