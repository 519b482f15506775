"""Reading what a model wrote: its reply without the reasoning, its labelled lines, and shortened text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # So that `reflexion --help` does not wait for LangChain.
    from langchain_core.messages import BaseMessage

_TAG = "(?:think|thinking|thought)"
_CODE = r'(?P<code>^[ \t]*+(?P<fence>```++).*?(?P=fence)|""".*?""")'
_LEADING_SECTIONS = re.compile(rf"(?is)\A(?:\s*+<({_TAG})>.*?(?:</\1>|\Z))++")
_LATER_SECTION = re.compile(rf"(?ims){_CODE}|^[ \t]*+<(?P<tag>{_TAG})>.*?(?:</(?P=tag)>\n?|\Z)")
# Within a sentence, a string or a code block, the tag is only being mentioned.
_LONE_CLOSING_TAG = re.compile(
    rf"(?ims){_CODE}|<{_TAG}>.*|(?P<closing>(?:^|[.!?\u3002] ?)</{_TAG}>(?![\"'`])|</{_TAG}>(?=[ \t\r]*+\n))"
)
_UNFINISHED = {"length", "max_tokens", "context_exceeded", "content_filter", "refusal", "error"}
_EMPHASIS = re.compile(r"[*_`]+")


def shorten(text: str, limit: int, line_break: str = "\n") -> str:
    """Keep at most `limit` characters from the two ends of `text`, and say how many were left out."""
    if len(text) <= limit:
        return text
    gap = line_break + "[{:,} characters left out]" + line_break
    kept = max(limit - len(gap.format(len(text))), 0)
    tail = kept // 3
    return (text[: kept - tail] + gap.format(len(text) - kept) + text[len(text) - tail :])[:limit]


def without_thinking(text: str) -> str:
    """Drop the `<think>`, `<thinking>` and `<thought>` sections of a reply, finished or not."""
    if "<th" not in (lowered := text.lower()) and "</th" not in lowered:
        return text
    text = _LEADING_SECTIONS.sub("", text)
    text = _LATER_SECTION.sub(lambda found: found["code"] or "", text)
    # Some chat templates open the section themselves, so only the closing tag arrives.
    closing = next((found for found in _LONE_CLOSING_TAG.finditer(text) if found["closing"]), None)
    return text[closing.end() :] if closing else text


def reply_text(message: BaseMessage) -> str:
    """What a model said, whether it came as a string or as content blocks."""
    return without_thinking(str(message.text)).strip("\r\n").rstrip()


def finish_reason(message: BaseMessage) -> str:
    """Why a model stopped, in lower case, whichever key its provider uses. Empty if it does not say."""
    facts = message.response_metadata
    keys = "normalized_finish_reason", "finish_reason", "stop_reason", "done_reason"
    return next((str(facts[key]).lower() for key in keys if facts.get(key)), "")


def is_unfinished(message: BaseMessage) -> bool:
    """Whether a reply was cut off, by a limit, a filter or an error."""
    return finish_reason(message) in _UNFINISHED


def label(names: str) -> re.Pattern[str]:
    """A pattern for a label that starts a line or a sentence. `names` is a regular expression.

    It matches `Rule:`, `- **Rule 2:**`, a full-width colon, and a heading such as `### Rule` on its own line.
    """
    line_start = r"^[ \t>#*_`+\u2022-]{0,12}(?:\d{1,2}[.)] )?"
    name = rf"[*_`]{{0,3}}(?P<name>{names})(?: ?#?\d{{1,3}})?"
    colon = r"[*_`]{0,3}[ \u00a0\u202f]?[:\uff1a](?:\*\*|[*_`]{1,2}(?!\S))?"
    heading = rf"^(?=#|\*\*)[#* ]{{1,9}}(?:{names})(?: ?\d{{1,3}})?[* ]*+\r?$"
    return re.compile(
        rf"(?:(?={heading})(?P<heading>))?(?:{line_start}|(?<=[.!?] )|(?<=[\u3002\uff01\uff1f])){name}"
        rf"(?(heading)[* ]*+|{colon})",
        re.IGNORECASE | re.MULTILINE,
    )


def labelled(text: str, names: str) -> list[tuple[str, str]]:
    """Each label in `text` as (its name in lower case, its value), in order.

    The value is the rest of the line, up to any next label. If that is empty, it is the next line.
    """
    found = list(label(names).finditer(text))
    ends = [each.start() for each in found[1:]] + [len(text)]
    return [
        (each["name"].lower(), label_value(each, text[each.end() : end].strip().partition("\n")[0]))
        for each, end in zip(found, ends, strict=False)
    ]


def label_value(found: re.Match[str], value: str) -> str:
    """`value` without the emphasis that the label `found` left open, or bold that covers all of it."""
    value = value.strip()
    marks = _EMPHASIS.findall(found[0].lstrip().removeprefix("* ").replace(found["name"], " "))
    if len(marks) % 2:
        value = value.removesuffix(marks[-1][::-1]).strip()
    bold = re.fullmatch(r"(?s)\*\*((?:(?!\*\*).)+)\*\*(\.?)", value)
    return bold[1] + bold[2] if bold else value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def encodable(text: str) -> str:
    """Spell out lone surrogates, which no database, tokenizer or provider accepts."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
