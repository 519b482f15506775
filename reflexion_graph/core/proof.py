"""What a pass proves: the last lesson, and the facts in earlier ones, but not their failed guesses."""

import re
from collections.abc import Sequence
from itertools import pairwise

from reflexion_graph.core.attempt import RULES, WRITTEN_TESTS, Trial
from reflexion_graph.core.state import StoredLesson

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
"""Chinese and Japanese put no spaces between words, so there each character counts as one."""
_VALUE = re.compile(r"""\b\d+\b|(?<=['"`])\w+(?=['"`])""", re.ASCII)
"""A number, or a word in quotes."""
_SHORTEST_WORD = 4
"""Shorter words are mostly grammar, which any two texts share."""


def is_proof(trial: Trial) -> bool:
    return bool(trial["passed"]) and trial["evidence"] not in (WRITTEN_TESTS, RULES)


def failed_guesses(lessons: Sequence[StoredLesson], trials: Sequence[Trial]) -> list[str]:
    """The rules of `lessons` that the pass at the end of `trials` does not prove."""
    proved, guessed = set(), []
    for lesson in lessons:
        number = lesson["trial"]
        before = trials[number - 1] if number else None
        led_to_pass = lesson is lessons[-1] and number == len(trials) - 1
        for rule in lesson["rules"]:
            if led_to_pass or _held(rule, before, trials[number], trials[-1]):
                proved.add(rule)
            else:
                guessed.append(rule)
    return [rule for rule in guessed if rule not in proved]


def _held(rule: str, before: Trial | None, after: Trial, passed: Trial) -> bool:
    """Whether a rule stands although a trial failed after it.

    It does if the feedback stated it, or if the next answer took it up and the passing answer kept it. It
    never does if one of its values came from nowhere, or if the passing answer gave one up.
    """
    failed, feedback = (before["answer"], before["feedback"]) if before else ("", "")
    values = set(_VALUE.findall(rule.casefold()))
    terms = _terms(rule, values)
    told = _terms(feedback, values)
    kept = _terms(passed["answer"], values)
    taken_up = (terms & _terms(after["answer"], values)) - _terms(failed, values)
    given_up = taken_up - kept
    if not values <= told | kept or any(term.split()[-1] in values for term in given_up):
        return False
    words = {term for term in terms if " " not in term}
    is_stated = values <= told and 2 * len(words & told) > len(words)
    return is_stated or bool(taken_up and given_up <= told)


def _terms(text: str, values: set[str]) -> set[str]:
    """Its long words, those of `values` that it holds, and each with the word before it, as in `state 3`."""
    words = _WORD.findall(text.casefold())
    telling = {word for word in words if len(word) >= _SHORTEST_WORD or word in values or not word.isascii()}
    return telling | {f"{word} {value}" for word, value in pairwise(words) if value in values}
