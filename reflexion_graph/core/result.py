"""A run's output: when it ends, and when an error cuts it short."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from reflexion_graph.core.state import RunState
from reflexion_graph.core.usage import Usage, total


def no_result() -> dict[str, Any]:
    """The output of a run that has made no attempt."""
    return {
        "answer": "",
        "best_trial": 0,
        "success": False,
        "stop_reason": None,
        "trials": [],
        "recalled": [],
        "usage": total([]),
        "structured_response": None,
        "error": None,
        "broken": [],
    }


def result_of(run: RunState, unrecorded: Iterable[Usage] = ()) -> dict[str, Any]:
    """The output so far. `unrecorded` is what a step in progress has used."""
    trials, latest = run["trials"], run["latest_work"]
    usages = [*(trial["usage"] for trial in trials), *unrecorded]
    if latest and latest["number"] > len(trials):
        usages.append(latest["usage"])
    result = no_result() | {
        "stop_reason": run["stop_reason"],
        "trials": trials,
        "recalled": run["recalled"],
        "usage": total(usages),
        "error": run["error"],
    }
    if best := run["best_work"] or latest:
        result["answer"], result["best_trial"] = best["answer"], best["number"]
        result["structured_response"] = best["structured"] and best["structured"]["value"]
    if best := run["best_work"]:
        result["success"] = trials[best["number"] - 1]["passed"]
        result["broken"] = list(best["checks"]["reply"]["broken"]) if "checks" in best else []
    return result


def attach_result(error: BaseException, run: RunState | None, unrecorded: Iterable[Usage] = ()) -> None:
    """Set `error.result`, so that the caller keeps the work that was paid for."""
    run_id = run["run_job"]["run_id"] if run else None
    if hasattr(error, "result"):
        # Ours is replaced only by that of a run around it. An error's own attribute is left alone.
        earlier = error.result
        if not (isinstance(earlier, dict) and {"run_id", "trials"} <= earlier.keys()):
            return
        if run and earlier["run_id"] == run_id:
            return
    result = {**(result_of(run, unrecorded) if run else no_result()), "run_id": run_id}
    with suppress(AttributeError):  # A frozen exception.
        error.result = result  # type: ignore[attr-defined]
