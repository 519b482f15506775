"""Reading a pass or a failure out of what a model or a person said."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from reflexion_graph.core.attempt import Verdict
from reflexion_graph.core.text import label

_FAIL = r"fail(?:ed|s)?|no|false|reject(?:ed)?"
_WORD = r"(?:(?P<passed>pass(?:ed)?)|fail(?:ed)?)[.! ]*+"
_LABEL = label("(?:(?:the|my) )?(?:(?:final|overall) )?(?:verdict|ruling)")
_LABELLED = re.compile(rf"(?im){_LABEL.pattern}\s*+{_WORD}\Z")
_BARE = re.compile(rf"(?im)^ *+{_WORD}\Z")
_ANY_FAILURE = re.compile(rf"(?im)(?:verdict|ruling)\W++(?:{_FAIL})\b|^fail(?:ed)?[.! ]*+$|(?-i:\bFAIL\b)")
_ONE_CRITERION = re.compile(r"(?im)criteri\w+ \W?\d|^\W*+\d++[.)]")
_SCORE = re.compile(
    label("score").pattern + r" *(?P<points>\d{1,3}(?:\.\d{1,9})?)(?: ?(?:/|out of) ?(?P<top>[1-9]\d{0,2}))?",
    re.I | re.M,
)
_NO_REASON = re.compile(rf"(?im)(?:#* ?(?:verdict|ruling) ?[:\uff1a] ?)?{_WORD}|{_SCORE.pattern}")
_MARKUP = re.compile(r"[*_`<>\[\]\r\u2705\u274c]")
_TYPED = re.compile(
    r"(?is)(?:(?P<passed>pass(?:ed|es)?|yes|true|accept(?:ed)?|approved?|y|yep|yeah|ok(?:ay)?|lgtm|good"
    rf"|looks good|correct|\U0001f44d)|{_FAIL}|n|nope|wrong|incorrect|retry|try again|\U0001f44e)"
    r"(?![\w'/?])[\s.,:;!\u2013\u2014-]*+(?P<note>.*)"
)
_SECOND_THOUGHTS = re.compile(r"(?i)\b(?:but|except|however|though|although|if|not|no)\b|\?")
_NO_OBJECTION = re.compile(
    r"(?i)no (?:more |further )?(?:problem|issue|change|complaint|objection|comment|note)"
)


def model_ruling(reply: str) -> Verdict | None:
    """The ruling on the whole answer that ends a judge's reply, or `None` if there is any doubt."""
    unfenced = reply.removeprefix("```json").strip("`\n ")
    if unfenced.startswith("{"):
        return typed_ruling(unfenced)
    plain = re.sub(r"(?i)\b(verdict|ruling) is\b:?", r"\1:", _plain(reply))
    text = _SCORE.sub("", plain).strip()
    ruling = (_LABELLED if re.search(r"(?i)verdict|ruling", text) else _BARE).search(text)
    if not ruling or _ONE_CRITERION.search(text, text.rfind("\n", 0, ruling.start()) + 1):
        return None
    if ruling["passed"] and _ANY_FAILURE.search(text):
        return None
    scores = [float(found["points"]) / int(found["top"] or 10) for found in _SCORE.finditer(plain)]
    score = scores[-1] if scores and scores[-1] <= 1 else None
    reasons = [line for line in reply.split("\n") if not _NO_REASON.fullmatch(_plain(line))]
    return Verdict(bool(ruling["passed"]), score, "\n".join(reasons).strip())


def _plain(text: str) -> str:
    return re.sub(r'(?m)^"([^"\n]*)"$', r"\1", _MARKUP.sub("", text)).strip()


def typed_ruling(typed: object) -> Verdict | None:
    """The ruling in what a person entered, or `None` if it could mean either."""
    match typed:
        case Verdict():
            return typed
        case bool():
            return Verdict(typed)
        case int() | float() if 0 <= typed <= 1:
            return Verdict(typed == 1, typed)
        case [passed, str(feedback)]:
            return _from_fields({"passed": passed, "feedback": feedback})
        case Mapping():
            return _from_fields(typed)
        case str():
            with suppress(ValueError, RecursionError):  # Studio sends text, whatever is typed.
                return typed_ruling(json.loads(typed))
            return _from_words(typed.strip())
    return None


def _from_words(typed: str) -> Verdict | None:
    found = _TYPED.fullmatch(typed)
    if not found or _NO_OBJECTION.match(typed):
        return None
    # "Yes, but shorten it" and "correct the date" are no approval.
    runs_on = found["note"] and not typed[found.end("passed") : found.start("note")].strip()
    is_hedged = _SECOND_THOUGHTS.search(found["note"]) or (runs_on and not typed.lower().startswith("yes"))
    if found["passed"] and is_hedged:
        return None
    return Verdict(bool(found["passed"]), feedback=found["note"])


def _from_fields(fields: Mapping[str, object]) -> Verdict | None:
    lowered = {str(name).lower(): value for name, value in fields.items()}
    said = [lowered[name] for name in ("passed", "pass", "verdict", "approved", "accept") if name in lowered]
    ruling = typed_ruling(said[0]) if said and isinstance(said[0], bool | int | str) else None
    if ruling is None:
        return None
    notes = [lowered[name] for name in ("feedback", "reasoning", "reason", "comment") if lowered.get(name)]
    score = lowered.get("score")
    score = score if isinstance(score, int | float) and 0 <= score <= 1 else None
    return Verdict(ruling.passed, score, str(notes[0]) if notes else ruling.feedback)
