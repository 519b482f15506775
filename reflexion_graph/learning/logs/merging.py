"""Merging the rules of a batch that overlap or say the same in other words, which takes a model to see."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.text import labelled
from reflexion_graph.learning.privacy import contact_details, holds_secret
from reflexion_graph.learning.provenance import words_in
from reflexion_graph.learning.reply import finished_text, rule_label
from reflexion_graph.memory import Rule
from reflexion_graph.models import Model
from reflexion_graph.prompts.merging import MERGER
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import AWAITED

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEGATION = re.compile(
    r"\b(?:not|no|never|none|nothing|nor|cannot|avoid|without|except|unless|forbidden|\w+n['\u2019]t"
    r"|nicht|kein\w*|nie|niemals|pas|jamais|nunca|n\u00e3o|non|niet|geen|\u043d\u0435)\b"
    r"|[\u4e0d\u6ca1\u7981\u52ff]|\u306a\u3044|\u307e\u305b\u3093",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|$)|\bbut\b")
_SHARED_WORDS = 0.25
_LONGEST = 300


@dataclass(frozen=True)
class Merge:
    ids: Sequence[str]
    text: str


async def propose_merges(rules: Sequence[Rule], model: Model, config: RunnableConfig) -> list[Merge]:
    """One model call, or more if the rules do not fit into the model's context."""
    if len(rules) < 2:
        return []
    listed = "\n".join(f"[{rule_label(at)}] {' '.join(rule.text.split())}" for at, rule in enumerate(rules))
    prompt = MERGER.format(rules=quoted(listed), limit=_LONGEST)
    try:
        reply = await model.ask([HumanMessage(prompt)], AWAITED, {**config, "run_name": "merger"})
    except ModelRefusalError:
        return []
    except ContextOverflowError:
        halves = rules[: len(rules) // 2], rules[len(rules) // 2 :]
        return [merge for half in halves for merge in await propose_merges(half, model, config)]
    return merges_in(finished_text(reply), rules)


def merges_in(reply: str, rules: Sequence[Rule]) -> list[Merge]:
    """The merges in a reply that pass our checks. A rule that fails them stays as it is."""
    free = {rule_label(at): rule for at, rule in enumerate(rules)}
    lines = labelled(reply, "same|rule")
    merges = []
    for (first, names), (second, text) in pairwise(lines):
        if (first, second) != ("same", "rule") or len(text) > _LONGEST or holds_secret(text):
            continue
        named = {name: free[name] for name in re.findall(r"\br\d+\b", names.lower()) if name in free}
        group = {name: rule for name, rule in named.items() if stands_for(text, rule.text)}
        given = " ".join(rule.text for rule in group.values())
        if len(group) > 1 and _values(text) <= _values(given):
            merges.append(Merge([free.pop(name).id for name in group], text))
    return merges


def stands_for(merged: str, rule: str) -> bool:
    """Whether `merged` can take the place of `rule`. A model may group unrelated rules, or drop a "not"."""
    own = words_in(rule)
    is_related = len(own & words_in(merged)) >= _SHARED_WORDS * len(own)
    keeps_its_sense = all(_is_negated_alike(clause, merged) for clause in _clauses(rule))
    return is_related and keeps_its_sense and _values(rule) <= _values(merged)


def _is_negated_alike(clause: str, merged: str) -> bool:
    """Whether the part of `merged` that is most like `clause` says "not" just when `clause` does."""
    own = words_in(_NEGATION.sub("", clause))
    overlaps = {part: len(own & words_in(part)) for part in _clauses(merged)}
    closest = [part for part, overlap in overlaps.items() if overlap == max(overlaps.values())]
    return any(bool(_NEGATION.search(part)) == bool(_NEGATION.search(clause)) for part in closest)


def _clauses(text: str) -> list[str]:
    return [clause for clause in _CLAUSE_END.split(text) if clause.strip()]


def _values(text: str) -> set[str]:
    return {*_NUMBER.findall(text), *contact_details(text)}
