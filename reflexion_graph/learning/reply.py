"""Reading a reflector's reply: its prose, its rules, and the lines that qualify each rule."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from reflexion_graph.core.text import is_unfinished, label, label_value, reply_text, shorten
from reflexion_graph.learning.privacy import masked
from reflexion_graph.memory import ProposedRule
from reflexion_graph.models import redact

logger = logging.getLogger("reflexion_graph")

CUT_OFF = "[The reply was cut off here.]"
_LONGEST_PROSE = 1_200
"""Characters before the first rule, and again in a plan. The rules themselves are never cut."""

_RULE_KINDS = ("rule", "rules", "personal")
_PROSE_KINDS = ("plan", "cause")
_LABEL = label("rules?|personal|replaces|same|wrong|from|until|tools|forbid|plan|cause")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Only labels that open the value count, so that "Wrong: none, r1 is right" blames nothing.
_LEADING_LABELS = re.compile(r"(?:(?:\W|and\b|rules?\b)*+r\d++\b)*", re.IGNORECASE)
_COPIED_LABEL = re.compile(r"\A\[r\d+\]\s*")
_BULLET = re.compile(r"\s*(?:[-*+\u2022]|\d{1,2}[.)])\s+")
_NOTHING = re.compile(
    r"""\W*(?:(?:none|n/a|nothing|no[ ](?:\w+[ ])?rules?)
    (?:[ ](?:is[ ]|are[ ]|was[ ]|can[ ]be[ ]|could[ ]be[ ]|to[ ])?
       (?:needed|necessary|required|derived|learned|extracted|found|written|keep|add|remember)\b.*)?
    [`"'*>]*(?:[.;:!].*|\s+[-(\u2013\u2014].*|,[ ](?:because|as|since)[ ].*)?)?""",
    re.IGNORECASE | re.VERBOSE,
)
# It starts like "nothing", and is a fact: "Nothing is required to open an account."
_NO_REQUIREMENT = re.compile(
    r"""\W*(?:nothing|none)[ ](?:is[ ]|are[ ])?(?:needed|necessary|required)[ ]
    (?!(?:here|because|since|as|(?:from|for|in)[ ](?:now|this|that|the[ ](?:feedback|conversation)))\b)\w""",
    re.IGNORECASE | re.VERBOSE,
)
_NO_DAY = re.compile(
    r"\W*(?:$|none|n/a|no\b|not\b|never|now\b|today|always|forever|indefinite|ongoing|further)", re.I
)


@dataclass(frozen=True)
class Skipped:
    """Something that was told and not kept."""

    text: str
    reason: str


@dataclass
class Reply:
    """What a reflector's reply asks of the memory, and what of that is not kept."""

    lesson: str = ""
    rules: list[ProposedRule] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def skip(self, text: str, reason: str) -> None:
        logger.info("Something was not kept. %s", reason)
        if (skipped := Skipped(masked(text), reason)) not in self.skipped:
            self.skipped.append(skipped)


class _Section(NamedTuple):
    """A label, and all the text up to the next."""

    kind: str
    label: re.Match[str]
    body: str

    @property
    def value(self) -> str:
        return label_value(self.label, self.body.strip().partition("\n")[0])


def rule_label(place: int) -> str:
    return f"r{place + 1}"


def labelled_lines(rules: Iterable[str], start: int = 0) -> str:
    """Each on one line, so that no text of a rule can pass for another's label."""
    return "\n".join(
        f"[{rule_label(place)}] {' '.join(text.split())}" for place, text in enumerate(rules, start)
    )


def finished_text(reply: BaseMessage) -> str:
    """The reply without secrets. If it was cut off, it says so, and lacks the rule that it stopped in."""
    text = redact(reply_text(reply)).strip()
    if not (text and is_unfinished(reply)):
        return text
    sections = _sections(text)
    if sections and not reply.text.endswith("\n") and _is_open(sections[-1]):
        # Half a rule, or a rule without its last day, can say the opposite of the whole.
        starts = [each.label.start() for each in sections if each.kind in (*_RULE_KINDS, "wrong")]
        text = text[: max(starts, default=sections[-1].label.start())].rstrip()
    return f"{text}\n\n{CUT_OFF}".strip()


def lesson_from(reply: BaseMessage) -> str | None:
    """The finished part of the reply, with its prose shortened if it rambles. An empty reply is no lesson."""
    text = finished_text(reply)
    sections = _sections(text)
    lesson = shorten(text[: sections[0].label.start()] if sections else text, _LONGEST_PROSE)
    for kind, found, body in sections:
        lesson += found[0] + (shorten(body, _LONGEST_PROSE) if kind in _PROSE_KINDS else body)
    return lesson or None


def read_reply(lesson: str, ids: Sequence[str] = ()) -> Reply:
    """`ids` are those of the rules that the reflector saw, in the order of their labels."""
    sections = _sections(lesson.removesuffix(CUT_OFF))
    starts = [place for place, section in enumerate(sections) if section.kind in _RULE_KINDS]
    rules: list[ProposedRule] = []
    for start, end in pairwise([*starts, len(sections)]):
        rules += _proposed(sections[start], sections[start + 1 : end], ids)
    personal = {rule.text for rule in rules if rule.personal}
    distinct = dict.fromkeys(rule for rule in rules if rule.personal or rule.text not in personal)
    return Reply(lesson, list(distinct), _named(sections, "wrong", ids))


def _sections(text: str) -> list[_Section]:
    labels = [found for found in _LABEL.finditer(text) if _is_label(found, text)]
    ends = [found.start() for found in labels[1:]] + [len(text)]
    return [
        _Section(found["name"].lower(), found, text[found.end() : end])
        for found, end in zip(labels, ends, strict=False)
    ]


def _is_label(found: re.Match[str], text: str) -> bool:
    """Within a line, "From:" or "Tools:" may be part of a rule, such as one about the headers of a mail."""
    starts_a_line = found.start() == 0 or text[found.start() - 1] == "\n"
    if starts_a_line or found["name"].lower() in ("rule", "plan"):
        return True
    return bool(re.match(rf"[\s\[]*(?:r\d+\b|{_DAY.pattern})", text[found.end() : found.end() + 20]))


def _is_open(last: _Section) -> bool:
    """Whether the text stops inside the value of its last label."""
    lines = last.body.strip().splitlines()
    return last.kind not in _PROSE_KINDS and (len(lines) < 2 or bool(_BULLET.match(lines[-1])))


def _proposed(head: _Section, below: Sequence[_Section], ids: Sequence[str]) -> Iterator[ProposedRule]:
    """The rules under one label, with the lines below. Each comes once for each rule that it replaces."""
    same_as = next(iter(_named(below, "same", ids)), None)
    for written in _rule_texts(head):
        rule = ProposedRule(_COPIED_LABEL.sub("", written), same_as=same_as, personal=head.kind == "personal")
        if _NOTHING.fullmatch(rule.text) and not _NO_REQUIREMENT.match(rule.text):
            continue
        for line in below:
            rule = _qualified(rule, line.kind, line.value)
        yield from [replace(rule, replaces=old) for old in _named(below, "replaces", ids)] or [rule]


def _rule_texts(section: _Section) -> list[str]:
    """The rest of the line. A list below a bare label is several rules, and below a colon it is one."""
    first, _, below = section.body.partition("\n")
    first = label_value(section.label, first)
    if first and not first.endswith((":", "\uff1a")):
        return [first]
    items = _items(below)
    if first:
        return [f"{first} {'; '.join(items)}".strip()]
    is_list = section.kind == "rules" or _BULLET.match(below)
    return items if is_list else items[:1]


def _items(text: str) -> list[str]:
    """The items of the list that `text` starts with, or else the lines of its first paragraph."""
    is_list = _BULLET.match(text)
    items: list[str] = []
    for line in (text if is_list else text.strip().partition("\n\n")[0]).splitlines():
        if bullet := _BULLET.match(line):
            items.append(line[bullet.end() :].strip())
        elif not line.strip() or line.lstrip().startswith("```"):
            continue
        elif not is_list:
            items.append(line.strip())
        elif line[0].isspace() and items:
            items[-1] += f" {line.strip()}"
        else:
            break
    return items


def _qualified(rule: ProposedRule, kind: str, value: str) -> ProposedRule:
    """`rule` with the day, the tools or the pattern that a line below it gives."""
    if kind in ("from", "until") and (_DAY.search(value) or not _NO_DAY.match(value)):
        return _dated(rule, kind, value)
    if kind == "tools" and not _NOTHING.fullmatch(value):
        names = (name.strip(" `\"'[]().") for name in re.split(r",| and ", value))
        return replace(rule, tools=tuple(name for name in names if re.fullmatch(r"[\w.-]+", name)))
    if kind == "forbid" and value and value.lower().strip(".") not in ("none", "n/a"):
        return replace(rule, forbid=value.strip("`"))
    return rule


def _dated(rule: ProposedRule, kind: str, value: str) -> ProposedRule:
    """A rule whose date cannot be read must not hold for ever, so it waits for a person."""
    found = _DAY.search(value)
    try:
        day = date.fromisoformat(found[0] if found else "")
    except ValueError:
        return replace(rule, hold=f'Its date could not be read: "{kind} {shorten(value, 80)}".')
    dated = replace(rule, starts=day) if kind == "from" else replace(rule, expires=day)
    if dated.starts and dated.expires and dated.starts > dated.expires:
        return replace(rule, hold=f"It would end on {dated.expires}, before it starts on {dated.starts}.")
    return dated


def _named(sections: Sequence[_Section], kind: str, ids: Sequence[str]) -> list[str]:
    """The ids of the rules whose labels open the lines of this kind."""
    by_label = {rule_label(place): rule_id for place, rule_id in enumerate(ids)}
    openings = [_LEADING_LABELS.findall(each.value.lower())[0] for each in sections if each.kind == kind]
    names = dict.fromkeys(re.findall(r"r\d+", " ".join(openings)))
    return [by_label[name] for name in names if name in by_label]
