"""Reasoning: HotPotQA's questions, in their official form or as Hugging Face keeps them."""

import re
import string
from collections.abc import Mapping
from typing import Any

from reflexion_graph.actors.chat import Actor, chain_of_thought
from reflexion_graph.actors.text_react import text_react
from reflexion_graph.bench.tasks.task import TOLD_BY_THE_ANSWER, Task, TaskOptions
from reflexion_graph.evaluators.exact_match import ExactMatch
from reflexion_graph.models.model import Chat
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.tools.documents import document_tools

REASONING = {
    "cot": "Chain of thought, with the question alone.",
    "cot-context": "Chain of thought, with the paragraphs that hold the supporting facts.",
    "react": "ReAct, with search and lookup over each question's own paragraphs.",
}
REACT_STEPS = 6


class HotPotMatch(ExactMatch):
    """HotPotQA's official exact match, so that results can be set beside published ones."""

    def _matches(self, answer: str, reference: str) -> bool:
        return _normalised(answer) == _normalised(reference)


def _normalised(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(?:a|an|the)\b", " ", bare).split()


def is_question(row: Row) -> bool:
    return {"question", "context", "supporting_facts"} <= row.fields.keys()


def reasoning_of(options: TaskOptions) -> str:
    reasoning = options.reasoning or "cot-context"
    if reasoning not in REASONING:
        raise ValueError(f"There is no reasoning {reasoning!r}. Choose from: {', '.join(REASONING)}.")
    return reasoning


def read(row: Row, options: TaskOptions) -> Task:
    reasoning = reasoning_of(options)
    question, answer = row.first("question"), row.first("answer")
    if not (isinstance(question, str) and question.strip() and isinstance(answer, str) and answer.strip()):
        raise ValueError("a HotPotQA row needs a `question` and an `answer`, as text.")
    paragraphs = _paragraphs(row.structure("context"))
    text = question.strip()
    if reasoning == "cot-context":
        # The question comes first, since memory compares tasks by their beginnings.
        text += "\n\nContext:\n" + _gold_context(row.structure("supporting_facts"), paragraphs)

    def actor(chat: Chat) -> Actor:
        if reasoning == "react":
            return text_react(chat, document_tools(paragraphs), max_steps=REACT_STEPS)
        return chain_of_thought(chat)

    return Task(
        id=row.identity("_id", "id") or str(row.number),
        family="HotPotQA",
        given={"task": text, "reference": answer},
        actor=actor,
        evaluator=lambda chat, critic: HotPotMatch(),
        hidden=paragraphs,
        notes=[REASONING[reasoning], TOLD_BY_THE_ANSWER],
    )


def _paragraphs(context: Any) -> dict[str, str]:
    try:
        paragraphs = {title: "".join(sentences) for title, sentences in _pairs(context, "sentences")}
    except (TypeError, ValueError, KeyError):
        paragraphs = {}
    if not paragraphs or not all(isinstance(title, str) for title in paragraphs):
        raise ValueError("`context` must be a list of [title, sentences], with at least one.")
    return paragraphs


def _gold_context(facts: Any, paragraphs: Mapping[str, str]) -> str:
    try:
        gold = {title: paragraphs[title] for title, _ in _pairs(facts, "sent_id")}
    except (TypeError, ValueError, KeyError):
        gold = {}
    if not gold:
        raise ValueError(
            "`supporting_facts` must be a list of [title, sentence number], each title one of `context`. "
            "Use HotPotQA's distractor file, or the reasoning `cot` or `react`."
        )
    return "\n".join(f"{title}: {text}" for title, text in gold.items())


def _pairs(value: Any, column: str) -> Any:
    return zip(value["title"], value[column], strict=True) if isinstance(value, Mapping) else value
