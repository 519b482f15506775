"""A run folder that a release wrote opens, whole, in every later version. Never write the fixtures again."""

import json
import shutil
from pathlib import Path

import pytest

from reflexion_graph.bench import compare, read_report
from tests.bench.pupil import ALIKE, TASKS, pupil

FOLDER = Path(__file__).parents[1] / "fixtures/run-folder-0.1.0"


def test_it_gives_the_figures_and_the_trials_that_it_gave_then():
    then, now = json.loads((FOLDER / "report.json").read_text("utf-8")), read_report(FOLDER).model_dump()
    assert (now["total"], now["unfinished"], now["tokens_spent"]) == (3, 1, then["tokens_spent"])
    assert [each["solved"] for each in now["strategies"]] == [1, 1, 2]
    assert holds(now["tasks"], then["tasks"])
    for key in ("errors", "tokens"):
        assert [each[key] for each in now["strategies"]] == [each[key] for each in then["strategies"]]


def holds(new, old):
    """Equal, but for keys that a later version adds."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


def test_its_failed_run_and_its_unfinished_one_resume_at_their_next_steps():
    shutil.copytree(FOLDER, "run")
    model = pupil()
    report = compare(model, TASKS, out="run", strategies="single,retry,paper", max_trials=2)
    assert (report.total, report.strategy("paper").solved, report.strategy("paper").errors) == (4, 3, 0)
    assert len(model.calls) == 3


def test_its_cost_in_dollars_is_unknown():
    report = read_report(FOLDER)
    assert {report.dollars_spent, *(each.dollars for each in report.strategies)} == {None}


def test_a_setting_that_it_did_not_know_is_a_change():
    shutil.copytree(FOLDER, "run")
    with pytest.raises(ValueError, match="escalate_to was None and is now 'scripted'"):
        compare(pupil(), TASKS, out="run", strategies="single,retry,paper", max_trials=2, escalate_to=pupil())


def test_a_folder_of_format_2_opens_and_resumes_with_what_it_had_learned():
    shutil.unpack_archive(FOLDER.with_name("run-folder-2.zip"), "run")
    then = json.loads(Path("run/report.json").read_text("utf-8"))
    assert holds(read_report("run").model_dump()["tasks"], then["tasks"])

    model = pupil()
    tasks = [{"task": f"What is {n} + 67? (taught)", "reference": "right"} for n in (58, 59, 60)]
    report = compare(model, tasks, out="run", strategies="retry,reflexion", max_trials=2, embeddings=ALIKE)
    assert [point.solved for point in report.strategy("reflexion").by_trial] == [2, 3]
    assert (then["tokens_spent"], len(model.calls)) == (90, 4)
