"""Reading a pass or a failure out of what a model or a person said."""

import json
import re
from collections.abc import Mapping

from reflexion_graph.core.attempt import Verdict
from reflexion_graph.core.text import label

_PASS = r"pass(?:ed|es)?|yes|true|accept(?:ed)?|approved?"
_FAIL = r"fail(?:ed|s)?|no|false|reject(?:ed)?"
_WORD = rf"(?:(?P<passed>{_PASS})|{_FAIL})"
_LABEL = label("(?:(?:the|my) )?(?:(?:final|overall) )?(?:verdict|ruling)")
_VALUE = re.compile(rf"(?i)\s*+{_WORD}(?=[ \t]*+(?:$|[\n.,:;!(\u2013\u2014\u3002]|- )).*")
_BARE = re.compile(r"(?im)^[ \t]*+(?:(?P<passed>pass(?:ed)?)|fail(?:ed)?|(?-i:FAIL)[.,:; ].*)[.! ]*+$")
_ANY_FAILURE = re.compile(
    rf"(?im)(?:verdict|ruling)(?: is)?\W++(?:{_FAIL})\b|^fail(?:ed)?[.! ]*+$|(?-i:\bFAIL\b)"
)
_ONE_CRITERION = re.compile(r"(?im)criteri\w+ \W?\d|^\W*+\d++[.)]")
_SCORE = re.compile(
    label("score").pattern + r" *(?P<points>\d{1,3}(?:\.\d{1,9})?)(?: ?(?:/|out of) ?(?P<top>[1-9]\d{0,2}))?",
    re.I | re.M,
)
_MARKUP = re.compile(r"[*_`<>\[\]\r\u2705\u274c]")
_TYPED = re.compile(
    rf"(?is)(?:(?P<passed>{_PASS}|y|yep|yeah|ok(?:ay)?|lgtm|good|looks good|correct|\U0001f44d)"
    rf"|{_FAIL}|n|nope|wrong|incorrect|retry|try again|\U0001f44e)(?![\w'/?])"
    r"[\s.,:;!\u2013\u2014-]*+(?P<note>.*)"
)
_SECOND_THOUGHTS = re.compile(r"(?i)\b(?:but|except|however|though|although|if|not|no)\b|\?")
_NO_OBJECTION = re.compile(
    r"(?i)no (?:more |further )?(?:problem|issue|change|complaint|objection|comment|note)"
)


def model_ruling(reply: str) -> Verdict | None:
    """The ruling on the whole answer in a judge's reply, or `None` if there is any doubt."""
    if fields := _json_object(reply.removeprefix("```json").strip("`\n ")):
        return _from_fields(fields)
    plain = _plain(reply)
    passed = _last_ruling(plain)
    if passed is None or (passed and _ANY_FAILURE.search(plain)):
        return None
    scores = [float(found["points"]) / int(found["top"] or 10) for found in _SCORE.finditer(plain)]
    only_rules = re.compile(rf"(?i)(?:#* ?(?:verdict|ruling) ?[:\uff1a] ?)?{_WORD}\.?")
    reasons = [
        line
        for line in reply.split("\n")
        if not (only_rules.fullmatch(_plain(line)) or _SCORE.fullmatch(_plain(line)))
    ]
    return Verdict(passed, scores[-1] if scores and scores[-1] <= 1 else None, "\n".join(reasons).strip())


def _last_ruling(plain: str) -> bool | None:
    """A ruling closes the reply, or else it opens it or follows the score, and the reply is finished."""
    text = re.sub(r"(?i)\b(verdict|ruling) is\b:?", r"\1:", plain)
    labels = list(_LABEL.finditer(text))
    if not labels:
        value = _BARE.fullmatch(_SCORE.sub("", text).strip().rpartition("\n")[2])
        return bool(value["passed"]) if value else None
    value = _VALUE.match(text, labels[-1].end())
    before = text[: labels[-1].start()]
    if not value or _ONE_CRITERION.search(text[before.rfind("\n") + 1 : value.end()]):
        return None
    after = _SCORE.sub("", text[value.end() :]).strip()
    follows_score = _SCORE.match(before.strip().rpartition("\n")[2]) and not _ONE_CRITERION.search(after)
    is_finished = after.endswith((".", "!")) and "verdict" not in after.lower()
    is_final = not after or (is_finished and (follows_score or not before))
    return bool(value["passed"]) if is_final else None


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
            return _from_words(typed.strip())
    return None


def _from_words(typed: str) -> Verdict | None:
    if fields := _json_object(typed):
        return _from_fields(fields)
    if typed[:1] in "\"'" and typed[:1] == typed[-1:]:
        typed = typed[1:-1].strip()
    if re.fullmatch(r"[01]|0?\.[0-9]+|1\.0", typed):
        return typed_ruling(float(typed))
    found = _TYPED.fullmatch(typed)
    if not found or _NO_OBJECTION.match(typed):
        return None
    # "Yes, but shorten it" and "correct the date" are no approval.
    runs_on = found["note"] and not typed[found.end("passed") : found.start("note")].strip()
    if found["passed"] and (
        _SECOND_THOUGHTS.search(found["note"]) or (runs_on and found["passed"].lower() != "yes")
    ):
        return None
    return Verdict(bool(found["passed"]), feedback=found["note"])


def _json_object(text: str) -> Mapping[str, object] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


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
