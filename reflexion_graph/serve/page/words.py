"""The memory's facts, in the words of someone who has never seen a terminal."""

import difflib
from datetime import UTC, date, datetime

import regex

from reflexion_graph.memory.records import RuleState

STATES: dict[RuleState, str] = {
    "promoted": "In use",
    "pending": "Waiting",
    "expired": "Ended",
    "replaced": "Replaced",
    "retired": "Removed",
    "rejected": "Rejected",
    "undone": "Undone",
}

CHANGES = {"merged": "Combined", "retired": "Removed"}
"""Every other kind of change is already a plain word."""

# What a model reads and a person cannot see. Joiners and direction marks stay: scripts and emoji need them.
_INVISIBLE = regex.compile(r"(?V1)[[\p{Cc}\p{Cf}\p{Cs}\U000e0100-\U000e01ef]--[\t\r\n\u200c-\u200f]]")

# With the space before it. A time or an amount is one word, and so is each character of Chinese or Japanese.
_WORD = regex.compile(r"(?V1)\s*(?:[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+(?:[.,:]\d+)*|\X)")


def visible(text: str) -> str:
    """So that no one approves words that they could not see."""
    return _INVISIBLE.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)


def rulebook(namespace: str) -> str:
    return "Main" if namespace == "default" else namespace


def when(moment: date | str) -> str:
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if isinstance(moment, datetime):
        moment = moment.astimezone(UTC)
        return f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    return f"{moment.day} {moment:%b %Y}"


def difference(old: str, new: str) -> list[tuple[str, str]]:
    """Runs of words, each as ("same" | "removed" | "added", text)."""
    before = _WORD.findall(" " + old.strip())
    after = _WORD.findall(" " + new.strip())
    runs = []
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
        a=before, b=after
    ).get_opcodes():
        runs.append(("same" if kind == "equal" else "removed", "".join(before[old_start:old_end])))
        if kind != "equal":
            runs.append(("added", "".join(after[new_start:new_end])))
    return [(kind, text) for kind, text in runs if text]
