"""What a pass proves: the last lesson, and the facts in earlier ones, but not their failed guesses."""

import re
from collections.abc import Sequence
from itertools import pairwise

from reflexion_graph.core.attempt import WRITTEN_TESTS, Trial
from reflexion_graph.core.state import StoredLesson

_SHORTEST_WORD = 4
"""Shorter words are mostly grammar, which any two texts share."""


def is_proof(trial: Trial) -> bool:
    return bool(trial["passed"]) and trial["evidence"] != WRITTEN_TESTS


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
    never does if the passing answer gave up one of its numbers.
    """
    terms = _terms(rule)
    told = _terms(before["feedback"]) if before else set()
    kept = _terms(passed["answer"])
    taken_up = terms & _terms(after["answer"]) - (_terms(before["answer"]) if before else set())
    given_up = taken_up - kept
    numbers = {term for term in terms if term.isdigit()}
    if any(term[-1].isdigit() for term in given_up) or not numbers <= told | kept:
        return False
    words = {term for term in terms if " " not in term}
    is_stated = numbers <= told and 2 * len(words & told) > len(words)
    return is_stated or bool(taken_up and given_up <= told)


def _terms(text: str) -> set[str]:
    """Its long words, its numbers, and each number with the word before it, such as `state 3`."""
    # Chinese and Japanese put no spaces between words, so there each character counts as one.
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    telling = {
        word for word in words if len(word) >= _SHORTEST_WORD or not (word.isascii() and word.isalpha())
    }
    return telling | {f"{word} {number}" for word, number in pairwise(words) if number.isdigit()}
