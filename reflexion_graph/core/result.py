"""A run's output: when it ends, and when an error cuts it short."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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
        "success": success_of(run),
        "stop_reason": run["stop_reason"],
        "trials": trials,
        "recalled": run["recalled"],
        "usage": total(usages),
        "error": run["error"],
    }
    if best := run["best_work"] or latest:
        result["answer"], result["best_trial"] = best["answer"], best["number"]
        result["structured_response"] = best["structured"] and best["structured"]["value"]
    if run["best_work"] and "checks" in run["best_work"]:
        result["broken"] = list(run["best_work"]["checks"]["reply"]["broken"])
    return result


def success_of(run: RunState) -> bool | None:
    best = run["best_work"]
    return run["trials"][best["number"] - 1]["passed"] if best else False


@contextmanager
def keeping_result(run: RunState | None, unrecorded: Iterable[Usage] = ()) -> Iterator[None]:
    """Give an error the output so far as `error.result`, so that the caller keeps what was paid for."""
    try:
        yield
    except BaseException as error:
        run_id = run["run_job"]["run_id"] if run else None
        if _needs_result(error, run_id):
            result = result_of(run, unrecorded) if run else no_result()
            with suppress(AttributeError):  # A frozen exception.
                error.result = {**result, "run_id": run_id}  # type: ignore[attr-defined]
        raise


def _needs_result(error: BaseException, run_id: str | None) -> bool:
    """Ours is replaced only by that of a run around it. An error's own attribute is left alone."""
    if not hasattr(error, "result"):
        return True
    is_ours = isinstance(error.result, dict) and {"run_id", "trials"} <= error.result.keys()
    return is_ours and error.result["run_id"] != run_id
