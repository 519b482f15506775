"""Asking the reflector for a lesson."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from string import Formatter
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError, ModelRefusalError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.text import shorten
from reflexion_graph.core.transcript import transcript
from reflexion_graph.learning.excerpt import excerpt
from reflexion_graph.learning.reply import labelled_lines, lesson_from, rule_label
from reflexion_graph.models import Model, first_that_fits
from reflexion_graph.prompts.reflector import OPTIONAL_FIELDS
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import Calls

logger = logging.getLogger("reflexion_graph")

PART_SIZE = 16_000
_PART_SIZES = (PART_SIZE, 4_000, 1_000)
"""The characters for each part of the prompt: at first, and after each overflow."""
_LARGEST_PART = 400_000


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that the reflector is shown."""

    task: str | Sequence[BaseMessage]
    """The task or, where it is one turn of a conversation, the turns around it too."""
    attempt: str | Sequence[BaseMessage]
    """The answer or, where the actor took steps, all of its messages."""
    feedback: str
    source: str = ""
    """Who gave the feedback, and how far they are trusted."""
    today: date = field(default_factory=date.today)
    images: Sequence[dict[str, object]] = ()
    instructions: str = ""
    """The actor's system prompt."""
    tools: Sequence[str] = ()
    rules: Mapping[str, str] = field(default_factory=dict)
    """The text of each rule that the actor saw, by its id."""
    known: Mapping[str, str] = field(default_factory=dict)
    """Similar rules that it did not see. Their labels follow those of `rules`."""
    lessons: Sequence[str] = ()
    contrast: Sequence[BaseMessage] = ()
    """A conversation on the same task that passed."""

    @property
    def labelled(self) -> list[str]:
        """The ids of the rules, in the order of their labels."""
        return [*self.rules, *self.known]


async def write_lesson(
    evidence: Evidence, reflector: Model, template: str, calls: Calls, config: RunnableConfig | None = None
) -> str | None:
    """The reflector's lesson, or `None` if it refuses, says nothing, or cannot fit even a short prompt."""

    async def ask(size: int) -> AIMessage:
        prompt = prompt_for(evidence, template, size)
        content: Any = [{"type": "text", "text": prompt}, *evidence.images] if evidence.images else prompt
        return await reflector.ask(
            [HumanMessage(content)], calls, {**(config or {}), "run_name": "reflector"}
        )

    try:
        return lesson_from(await first_that_fits(ask, _part_sizes(await reflector.open(calls))))
    except (ContextOverflowError, ModelRefusalError) as error:
        logger.warning("The reflector wrote no lesson. %s", error)
        return None
    except ModelInvalidRequestError:
        if not evidence.images:
            raise
    # A log may hold a dead link, or a kind of file that this provider does not take.
    return await write_lesson(replace(evidence, images=()), reflector, template, calls, config)


def prompt_for(evidence: Evidence, template: str, size: int = _LARGEST_PART) -> str:
    """`template` without the paragraphs that have nothing to show, since they mislead small models."""
    parts = _parts(evidence, size)
    empty = {name for name in OPTIONAL_FIELDS if not parts[name]}

    def shows_nothing(paragraph: str) -> bool:
        fields = {name for _, name, _, _ in Formatter().parse(paragraph) if name}
        return bool(fields) and fields <= empty

    return "\n\n".join(each for each in template.split("\n\n") if not shows_nothing(each)).format(**parts)


def _part_sizes(chat: object) -> tuple[int, ...]:
    """A character for each token of the model's context gives one part about a quarter of it."""
    profile = getattr(chat, "profile", None) or {}
    context = min(profile.get("max_input_tokens") or 0, _LARGEST_PART)
    return (context, *_PART_SIZES) if context > PART_SIZE else _PART_SIZES


def _parts(evidence: Evidence, size: int) -> dict[str, str]:
    task, attempt = evidence.task, evidence.attempt
    attempted = shorten(attempt, size) if isinstance(attempt, str) else excerpt(attempt, size).strip()
    texts = {
        "task": shorten(task, size) if isinstance(task, str) else transcript(task, size),
        "attempt": attempted or "(no answer)",
        "feedback": shorten(evidence.feedback, size) or "(no reason was given)",
        "instructions": shorten(evidence.instructions, size),
        "rules": shorten(labelled_lines(evidence.rules.values()), size),
        "known": shorten(labelled_lines(evidence.known.values(), start=len(evidence.rules)), size),
        "contrast": excerpt(evidence.contrast, size),
    }
    lessons = [quoted(shorten(lesson, size // len(evidence.lessons))) for lesson in evidence.lessons]
    return {
        **{name: text and quoted(text) for name, text in texts.items()},
        "lessons": "\n".join(lessons) or "(none)",
        "tools": ", ".join(evidence.tools),
        "labels": ", ".join(map(rule_label, range(len(evidence.labelled)))),
        "source": evidence.source,
        "today": f"{evidence.today:%A}, {evidence.today.isoformat()}",
    }
