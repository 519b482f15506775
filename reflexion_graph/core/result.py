"""A run's output: when it ends, and when an error cuts it short."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reflexion_graph.core.state import RunState
from reflexion_graph.core.usage import Usage, new_total


def no_result() -> dict[str, Any]:
    """The output of a run that has made no attempt."""
    return {
        "answer": "",
        "best_trial": 0,
        "success": False,
        "stop_reason": None,
        "trials": [],
        "recalled": [],
        "usage": new_total([]),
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
    if "earlier_usage" in run["run_tally"]:
        usages.append(run["run_tally"]["earlier_usage"])
    best = run["best_work"] or latest
    checks = run["best_work"] and run["best_work"].get("checks")
    return {
        "answer": best["answer"] if best else "",
        "best_trial": best["number"] if best else 0,
        "success": success_of(run),
        "stop_reason": run["stop_reason"],
        "trials": trials,
        "recalled": run["recalled"],
        "usage": new_total(usages),
        "structured_response": best["structured"]["value"] if best and best["structured"] else None,
        "error": run["error"],
        "broken": list(checks["reply"]["broken"]) if checks else [],
    }


def success_of(run: RunState) -> bool | None:
    best = run["best_work"]
    return run["trials"][best["number"] - 1]["passed"] if best else False


@dataclass
class keeping_result:  # noqa: N801 (Named like `suppress`. A generator would cost each step more CPU.)
    """Give an error the output so far as `error.result`, so that the caller keeps what was paid for."""

    run: RunState | None
    unrecorded: Iterable[Usage] = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        run_id = self.run["run_job"]["run_id"] if self.run else None
        if _needs_result(error, run_id):
            result = result_of(self.run, self.unrecorded) if self.run else no_result()
            with suppress(AttributeError):  # A frozen exception.
                error.result = {**result, "run_id": run_id}  # type: ignore[attr-defined]


def _needs_result(error: BaseException, run_id: str | None) -> bool:
    """Ours is replaced only by that of a run around it. An error's own attribute is left alone."""
    if not hasattr(error, "result"):
        return True
    is_ours = isinstance(error.result, dict) and {"run_id", "trials"} <= error.result.keys()
    return is_ours and error.result["run_id"] != run_id
