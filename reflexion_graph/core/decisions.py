"""The loop's pure decisions: which attempt is best, when to stop, and how to try again."""

import hashlib
import json
from collections.abc import Sequence
from difflib import SequenceMatcher

from reflexion_graph.core.attempt import RULES, Trial
from reflexion_graph.core.settings import Pick, Retry, Settings
from reflexion_graph.core.state import StopReason, ToolUse
from reflexion_graph.core.usage import has_reached, total

SAME_LESSON = 0.6
"""The difflib ratio from which two lessons say much the same."""

_COMPARED_LESSONS = 5
"""Only so many are compared, so that a late trial costs what an early one does."""


def best_trial(trials: Sequence[Trial], pick: Pick) -> Trial:
    if pick == "last":
        return trials[-1]
    return max(trials, key=_rank)


def _rank(trial: Trial) -> tuple[bool, bool, bool, float, int]:
    has_not_failed = trial["passed"] is not False
    may_be_shown = "checks" not in trial or not trial["checks"]["is_withheld"]
    return has_not_failed, bool(trial["answer"].strip()), may_be_shown, trial["score"], trial["number"]


def fingerprint(answer: str, actions: Sequence[str], feedback: str, *, is_code: bool) -> str:
    """Equal for two trials that did the same thing and were told the same."""
    # A change of case or indentation is a real change to code.
    normalised = (
        [line.rstrip() for line in answer.splitlines() if line.strip()]
        if is_code
        else answer.casefold().rstrip().rstrip(".!").split()
    )
    described = json.dumps([normalised, list(actions), feedback.split()])
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def is_repeat(trials: Sequence[Trial], fingerprints: Sequence[str]) -> bool:
    """Whether the latest trial did what an earlier one did, and drew much the same lesson from it."""
    *earlier, latest = trials
    alike = [trial for trial, mark in zip(earlier, fingerprints, strict=False) if mark == fingerprints[-1]]
    return any(_much_the_same(trial["lesson"], latest["lesson"]) for trial in alike[-_COMPARED_LESSONS:])


def _much_the_same(lesson: str | None, other: str | None) -> bool:
    return lesson == other or SequenceMatcher(None, lesson or "", other or "").ratio() >= SAME_LESSON


def over_budget(trials: Sequence[Trial], seconds: float, settings: Settings) -> bool:
    if settings["time_budget"] is not None and seconds >= settings["time_budget"]:
        return True
    if settings["token_budget"] is None and settings["cost_budget"] is None:
        return False
    used = total(trial["usage"] for trial in trials)
    return has_reached(used, dollars=settings["cost_budget"], tokens=settings["token_budget"])


def worth_reflecting(trials: Sequence[Trial], seconds: float, settings: Settings, *, lasts: bool) -> bool:
    """Whether to pay for a lesson: only if the next trial or, where lessons last, a later run can read it."""
    if trials[-1]["passed"] is not False or trials[-1]["evidence"] == RULES:
        return False
    if not settings["reflect"] or over_budget(trials, seconds, settings):
        return False
    return lasts or (len(trials) < settings["max_trials"] and settings["window"] > 0)


def stop_reason(
    trials: Sequence[Trial], repeats: int, seconds: float, settings: Settings
) -> StopReason | None:
    if trials[-1]["passed"]:
        return "solved"
    if len(trials) >= settings["max_trials"]:
        return "max_trials"
    if over_budget(trials, seconds, settings):
        return "budget"
    if settings["patience"] is not None and repeats >= settings["patience"]:
        return "stalled"
    return None


def newest_lessons(recalled: Sequence[str], trials: Sequence[Trial], window: int) -> list[str]:
    lessons = [*recalled, *(trial["lesson"] for trial in trials if trial["lesson"])]
    return lessons[-window:] if window else []


def next_retry(asked: Retry | None, tool_use: ToolUse, *, can_reset: bool) -> Retry | None:
    """How the next trial begins, or `None` if any trial would repeat what a tool did."""
    if asked == "restart" or (asked is None and can_reset):
        return "restart"
    if tool_use == "hidden":
        return None
    return asked or ("revise" if tool_use == "write" else "restart")
