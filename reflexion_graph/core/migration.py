"""Reading a run that an earlier version checkpointed. Nothing else knows the earlier formats.

Format 1 lacks `cost_budget`, `instructions` and `lesson_ids`. Formats 1 and 2 know no user or thread, and
hold the texts of their rules, which were all shown as notes.
"""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from reflexion_graph.core.state import CHECKPOINT_FORMAT, RunState

Run = TypeVar("Run", bound=RunState)


def upgraded(stored: Run) -> Run:
    """`stored` in today's format. Each part is upgraded by itself, since a node rewrites only some."""
    run: dict[str, Any] = dict(stored)
    job_format = run["run_job"]["format"]
    if job_format > CHECKPOINT_FORMAT:
        raise ValueError(
            f"This run was checkpointed in format {job_format}, and this version of reflexion-graph reads "
            f"up to {CHECKPOINT_FORMAT}. Upgrade it to resume the run."
        )
    if job_format < CHECKPOINT_FORMAT:
        run["run_job"] = _job(run)
    if "lessons" not in run["run_tally"]:
        run["run_tally"] = _tally(run["run_tally"])
    for key in ("latest_work", "best_work"):
        if run[key] and "tool_use" not in run[key]:
            run[key] = {"instructions": "", **run[key], "tool_use": "write" if run[key]["steps"] else "none"}
    return cast("Run", run)


def _job(run: Mapping[str, Any]) -> dict[str, Any]:
    job = run["run_job"]
    ids = [recalled["id"] for recalled in run["recalled"] if recalled["text"] in job["rules"]]
    mark = {"namespace": job["settings"]["namespace"], "rules": ids}
    return {
        **{key: value for key, value in job.items() if key not in ("rules", "newer_than")},
        "format": CHECKPOINT_FORMAT,
        "settings": {"cost_budget": None, **job["settings"], "user": None},
        "user": None,
        "thread": None,
        "started": None,
        "is_chat": True,  # Whose words the task was is unknown, so its rules wait for review.
        "is_anonymous": False,
        "tools": {},
        "brief": {
            "policy": "",
            "policy_rules": [],
            "note_rules": ids,
            "guards": [],
            "mark": mark,
        },
    }


def _tally(tally: Mapping[str, Any]) -> dict[str, Any]:
    # Without the texts of their rules, the guesses in older lessons cannot be told from their facts.
    newest = tally["newest_lesson_id"]
    return {
        **{key: tally[key] for key in ("seconds", "fingerprints", "repeats", "reflector")},
        "has_called_tools": False,
        "lessons": [{"id": newest, "trial": 0, "rules": []}] if newest else [],
    }
