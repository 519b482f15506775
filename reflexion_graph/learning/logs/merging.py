"""Merging the rules of a batch that overlap or say the same in other words, which takes a model to see."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig

from reflexion_graph.core.text import labelled
from reflexion_graph.learning.privacy import holds_secret
from reflexion_graph.learning.reply import finished_text, labelled_lines, rule_label
from reflexion_graph.learning.words import stands_for, values_in
from reflexion_graph.memory import Rule
from reflexion_graph.models import Model
from reflexion_graph.prompts.merging import MERGER
from reflexion_graph.prompts.template import quoted
from reflexion_graph.runtime.calls import AWAITED

_LONGEST = 300


@dataclass(frozen=True)
class Merge:
    ids: Sequence[str]
    text: str


async def propose_merges(rules: Sequence[Rule], model: Model, config: RunnableConfig) -> list[Merge]:
    """One model call, or more if the rules do not fit into the model's context."""
    if len(rules) < 2:
        return []
    prompt = MERGER.format(rules=quoted(labelled_lines(rule.text for rule in rules)), limit=_LONGEST)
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
        if len(group) > 1 and values_in(text) <= values_in(given):
            merges.append(Merge([free.pop(name).id for name in group], text))
    return merges
