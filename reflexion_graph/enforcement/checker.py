"""Asking a model which rules a reply, or the tool calls of one turn, break."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import count

from langchain_core.messages import BaseMessage, HumanMessage

from reflexion_graph.core.attempt import Check
from reflexion_graph.core.state import Guard
from reflexion_graph.core.text import is_unfinished, reply_text, shorten
from reflexion_graph.learning.excerpt import excerpt
from reflexion_graph.models import Model, first_that_fits
from reflexion_graph.prompts.checker import CHECKER, NOTES, RULES
from reflexion_graph.runtime.calls import Calls

_CONVERSATION_SIZES = (200_000, 24_000, 4_000)
"""In characters. Each is tried if the one before overflows. The work and the rules are never cut."""

_SECTION_TAG = re.compile(r"(?i)<(?=\s*+/?\s*+(?:conversation|reply|call|rules|notes)\s*+>)")
_VERDICT_WORD = r"broken[*_` ]*+[:\uff1a]"
_VERDICT = re.compile(rf"(?i)[-*_`# ]*+{_VERDICT_WORD}[*_` ]*+(.*)")
_NONE = re.compile(r"(?i)none[.*_` ]*+")
_LABELS = re.compile(r"(?i)((?:[\[<]?r\d+\b[\]>]?(?:, ?| and )?)++)[-\u2013\u2014:.* ]*+(.*)")


@dataclass(frozen=True)
class Work:
    """A reply or one call, what the patterns said of it, and the rules that are left to the checker."""

    template: str
    text: str
    check: Check
    rules: Sequence[Guard]


@dataclass(frozen=True)
class Checker:
    model: Model | None
    """`None` in a resumed run, until the middleware has seen the agent's model."""
    template: str = CHECKER
    scope: Callable[[], AbstractContextManager[object]] = nullcontext
    """Entered for each call of the model, to count it and keep it out of the stream."""

    async def complete(
        self, works: Sequence[Work], conversation: Sequence[BaseMessage], calls: Calls
    ) -> None:
        """Add the model's verdict to each work's check. Raises if there is no verdict to read."""
        if (model := self.model) is None:
            raise ValueError("This process has not seen the agent's model yet. Name one as `checker`.")
        numbers = count(1)
        labelled = [{f"r{next(numbers)}": rule for rule in work.rules} for work in works]
        shown = "\n\n".join(map(_section, works, labelled))

        async def ask(size: int) -> BaseMessage:
            prompt = self.template.format(conversation=_as_material(excerpt(conversation, size)), work=shown)
            return await model.ask([HumanMessage(prompt)], calls)

        with self.scope():
            reply = await first_that_fits(ask, _CONVERSATION_SIZES)
        found = None if is_unfinished(reply) else read_verdict(reply_text(reply))
        if found is None or not found.keys() <= {label for rules in labelled for label in rules}:
            raise ValueError(f"{model.name} gave no readable verdict: {shorten(reply_text(reply), 200)!r}")
        for work, rules in zip(works, labelled, strict=True):
            work.check["checked"] += [rule["id"] for rule in work.rules]
            work.check["broken"] = {rules[label]["id"]: found[label] for label in rules if label in found}


def read_verdict(text: str) -> dict[str, str] | None:
    """Why each label's rule is broken, or `None` unless `text` ends in one clear verdict."""
    lines = [_VERDICT.fullmatch(line.strip()) for line in text.splitlines() if line.strip("` \t")]
    if not (lines and lines[-1]):
        return None
    verdicts = [line[1] for line in lines if line]
    if all(map(_NONE.fullmatch, verdicts)):
        return {}
    found: dict[str, str] = {}
    for verdict in verdicts:
        if (named := _LABELS.fullmatch(verdict)) is None:
            return None
        found |= dict.fromkeys(re.findall(r"r\d+", named[1].lower()), shorten(named[2], 600))
    return found


def _section(work: Work, rules: dict[str, Guard]) -> str:
    parts = [work.template.format(text=_as_material(work.text))]
    for template, is_policy in ((RULES, True), (NOTES, False)):
        texts = {label: rule["text"] for label, rule in rules.items() if rule["is_policy"] == is_policy}
        if lines := [f"[{label}] {' '.join(_as_material(text).split())}" for label, text in texts.items()]:
            parts.append(template.format(rules="\n".join(lines)))
    return "\n".join(parts)


def _as_material(text: str) -> str:
    """Text that can neither close its section nor, if the checker quotes it, be read as the verdict."""
    text = _SECTION_TAG.sub("&lt;", text)
    return re.sub(rf"(?i){_VERDICT_WORD}", lambda found: found[0][:-1] + ";", text)
