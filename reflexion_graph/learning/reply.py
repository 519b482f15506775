"""Reading a reflector's reply: its prose, its rules, and the lines that qualify each rule."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from langchain_core.messages import BaseMessage

from reflexion_graph.core.text import is_unfinished, label, label_value, reply_text, shorten
from reflexion_graph.memory import ProposedRule
from reflexion_graph.models import redact

CUT_OFF = "[The reply was cut off here.]"
_LONGEST_PROSE = 1_200
"""Characters before the first rule, and again in a plan. The rules themselves are never cut."""

_RULE_KINDS = ("rule", "rules", "personal")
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
_NO_DAY = re.compile(
    r"\W*(?:$|none|n/a|no\b|not\b|never|now\b|today|always|forever|indefinite|ongoing|further)", re.I
)


@dataclass
class Reply:
    """What a reply asks of the memory."""

    rules: list[ProposedRule] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


def rule_label(place: int) -> str:
    return f"r{place + 1}"


def finished_text(reply: BaseMessage) -> str:
    """The reply without secrets. If it was cut off, it says so, and lacks the rule that it stopped in."""
    text = redact(reply_text(reply)).strip()
    if not (text and is_unfinished(reply)):
        return text
    labels = _labels(text)
    if labels and not reply.text.endswith("\n") and _is_open(labels[-1], text):
        # Half a rule, or a rule without its last day, can say the opposite of the whole.
        starts = [each.start() for each in labels if _kind(each) in (*_RULE_KINDS, "wrong")]
        text = text[: max(starts, default=labels[-1].start())].rstrip()
    return f"{text}\n\n{CUT_OFF}".strip()


def lesson_from(reply: BaseMessage) -> str | None:
    """The finished part of the reply, with its prose shortened if it rambles. An empty reply is no lesson."""
    text = finished_text(reply)
    labels = _labels(text)
    parts = [shorten(text[: labels[0].start() if labels else None], _LONGEST_PROSE)]
    for found, body in _sections(text):
        is_prose = _kind(found) in ("plan", "cause")
        parts.append(found[0] + (shorten(body, _LONGEST_PROSE) if is_prose else body))
    return "".join(parts) or None


def read_reply(lesson: str, ids: Sequence[str] = ()) -> Reply:
    """`ids` are those of the rules that the reflector saw, in the order of their labels."""
    reply = Reply()
    latest: list[ProposedRule] = []
    for found, body in _sections(lesson.removesuffix(CUT_OFF)):
        kind = _kind(found)
        value = label_value(found, body.strip().partition("\n")[0])
        if kind in _RULE_KINDS:
            reply.rules += latest
            texts = [_COPIED_LABEL.sub("", text) for text in _rule_texts(found, body)]
            is_personal = kind == "personal"
            latest = [ProposedRule(text, personal=is_personal) for text in texts if not _is_nothing(text)]
        elif kind == "wrong":
            reply.wrong += _named(value, ids)
        else:
            qualified = (each for rule in latest for each in _qualified(rule, kind, value, ids))
            latest = list(dict.fromkeys(qualified))
    rules = [*reply.rules, *latest]
    personal = {rule.text for rule in rules if rule.personal}
    distinct = dict.fromkeys(rule for rule in rules if rule.personal or rule.text not in personal)
    return Reply(list(distinct), list(dict.fromkeys(reply.wrong)))


def _kind(found: re.Match[str]) -> str:
    return found["name"].lower()


def _labels(text: str) -> list[re.Match[str]]:
    return [found for found in _LABEL.finditer(text) if _is_label(found, text)]


def _is_label(found: re.Match[str], text: str) -> bool:
    """Within a line, "From:" or "Tools:" may be part of a rule, such as one about the headers of a mail."""
    starts_a_line = found.start() == 0 or text[found.start() - 1] == "\n"
    if starts_a_line or _kind(found) in ("rule", "plan"):
        return True
    return bool(re.match(rf"[\s\[]*(?:r\d+\b|{_DAY.pattern})", text[found.end() : found.end() + 20]))


def _sections(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each label, with all the text up to the next."""
    labels = _labels(text)
    ends = [each.start() for each in labels[1:]] + [len(text)]
    for found, end in zip(labels, ends, strict=False):
        yield found, text[found.end() : end]


def _is_open(last: re.Match[str], text: str) -> bool:
    """Whether the text stops inside the value of its last label."""
    lines = text[last.end() :].strip().splitlines()
    return _kind(last) not in ("plan", "cause") and (len(lines) < 2 or bool(_BULLET.match(lines[-1])))


def _rule_texts(found: re.Match[str], body: str) -> list[str]:
    """The rest of the line. A list below a bare label is several rules, and below a colon it is one."""
    first, _, below = body.partition("\n")
    first = label_value(found, first)
    if first and not first.endswith((":", "\uff1a")):
        return [first]
    items = _items(below)
    if first:
        return [f"{first} {'; '.join(items)}".strip()]
    is_list = _kind(found) == "rules" or _BULLET.match(below)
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


def _qualified(rule: ProposedRule, kind: str, value: str, ids: Sequence[str]) -> list[ProposedRule]:
    """`rule` with one more of its lines. It is proposed once for each rule that it replaces."""
    named = _named(value, ids)
    if kind == "replaces" and named:
        earlier = [rule] if rule.replaces else []
        return earlier + [replace(rule, replaces=old) for old in named]
    if kind == "same" and named:
        return [replace(rule, same_as=named[0])]
    if kind in ("from", "until") and (_DAY.search(value) or not _NO_DAY.match(value)):
        return [_dated(rule, kind, value)]
    if kind == "tools" and not _is_nothing(value):
        names = (name.strip(" `\"'[]().") for name in re.split(r",| and ", value))
        return [replace(rule, tools=tuple(name for name in names if re.fullmatch(r"[\w.-]+", name)))]
    if kind == "forbid" and value and value.lower().strip(".") not in ("none", "n/a"):
        return [replace(rule, forbid=value.strip("`"))]
    return [rule]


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


def _named(value: str, ids: Sequence[str]) -> list[str]:
    by_label = {rule_label(place): rule_id for place, rule_id in enumerate(ids)}
    leading = _LEADING_LABELS.match(value.lower())
    return [by_label[name] for name in re.findall(r"r\d+", leading[0] if leading else "") if name in by_label]


def _is_nothing(text: str) -> bool:
    return bool(_NOTHING.fullmatch(text))
