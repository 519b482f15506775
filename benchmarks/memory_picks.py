"""Whether the rules that a message needs are picked, and how many are shown to get there.

    python -m benchmarks.memory_picks DATA [--embeddings provider:model]

The memory and its embedder are real, and no model answers. `policy_tokens=0`, so every rule has to be picked.

- DATA/conventions is described in conventions.py. A fact that a question needs and is not shown is then added
  as a rule. Only the questions whose facts all came up earlier are counted.
- DATA/policies/rules.jsonl (`id`, `text`) holds the 651 passages of OR-ShARC (Gao et al. 2021, CC BY-SA 3.0).
  questions.jsonl (`question`, `rules`) holds 250 of its dev questions, with the ids of the passages that
  answer them, and 100 messages of CLINC150 (Larson et al. 2019, CC BY 3.0), which need none.
- memory_languages.json is model-written: a shop's rules, a message for each, and unrelated messages.
"""

import argparse
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from langchain.embeddings import init_embeddings
from langgraph.store.memory import InMemoryStore

from benchmarks.conventions import held_out, questions, rows
from reflexion_graph.memory import StoreMemory

LANGUAGES = json.loads(Path(__file__).with_name("memory_languages.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Picks:
    """What one message got."""

    found: bool
    """Whether all that it needs was shown."""
    shown: int


def new_memory(**settings) -> StoreMemory:
    return StoreMemory(InMemoryStore(), policy_tokens=0, **settings)


def conventions(data: Path, *, apart: bool = False, crowded: bool = False, **settings) -> list[Picks]:
    memory = new_memory(**settings)
    if crowded:
        notes = rows(data / "conventions/notes.jsonl")
        memory.add_all([{"text": note["text"], "task": note["task"]} for note in notes])
    results = []
    for question in questions(data / "conventions"):
        namespace = question.database if apart else None
        shown = memory.brief(question.text, namespace=namespace).rules
        missing = question.missing("\n".join(rule.text for rule in shown))
        if question.is_taught:
            results.append(Picks(not missing, len(shown)))
        for fact in missing:
            memory.add(fact, task=question.text, namespace=namespace)
    return results


def policies(data: Path, **settings) -> tuple[list[Picks], list[Picks]]:
    """The questions that a passage answers, and the unrelated messages."""
    memory = new_memory(**settings)
    passages = rows(data / "policies/rules.jsonl")
    stored = memory.add_all([{"text": passage["text"]} for passage in passages])
    ids = {passage["id"]: rule for passage, rule in zip(passages, stored, strict=True)}
    related = []
    unrelated = []
    for row in rows(data / "policies/questions.jsonl"):
        shown = {rule.id for rule in memory.brief(row["question"]).rules}
        found = any(ids[passage] in shown for passage in row["rules"])
        (related if row["rules"] else unrelated).append(Picks(found, len(shown)))
    return related, unrelated


def language(of_rules: str, of_messages: str, **settings) -> tuple[list[Picks], list[Picks]]:
    """The messages that each need one rule, and the unrelated ones."""
    memory = new_memory(**settings)
    ids = memory.add_all([{"text": rule} for rule, _ in LANGUAGES[of_rules]["rules"]])
    related = []
    for needed, (_, message) in zip(ids, LANGUAGES[of_messages]["rules"], strict=True):
        shown = [rule.id for rule in memory.brief(message).rules]
        related.append(Picks(needed in shown, len(shown)))
    unrelated = [Picks(False, len(memory.brief(each).rules)) for each in LANGUAGES[of_messages]["unrelated"]]
    return related, unrelated


def found(results: list[Picks]) -> str:
    count = sum(picks.found for picks in results)
    shown = mean(picks.shown for picks in results)
    return f"{count} of {len(results)} ({count / len(results):.0%}), {shown:.1f} shown"


def got_any(results: list[Picks]) -> str:
    return f"{sum(picks.shown > 0 for picks in results)} of {len(results)}"


def main(data: Path, **settings) -> None:
    related, unrelated = policies(data, max_rules=8, **settings)
    table = [
        ("Conventions in one namespace, 8 picks", found, conventions(data, max_rules=8, **settings)),
        ("Conventions, a namespace per database", found, conventions(data, apart=True, **settings)),
        ("Conventions among 416 other rules", found, conventions(data, crowded=True, **settings)),
        ("Policies, 8 picks", found, related),
        ("Policies: unrelated messages that get any rule", got_any, unrelated),
    ]
    print("| Measure | Held-out half | All |\n|---|---|---|")
    for label, describe, results in table:
        print(f"| {label} | {describe(held_out(results))} | {describe(results)} |")

    print("\n| Rules | Messages | Found | Unrelated messages that get any rule |\n|---|---|---|---|")
    pairs = [(name, name) for name in LANGUAGES]
    pairs += [("English", name) for name in LANGUAGES if name != "English"]
    for of_rules, of_messages in pairs:
        related, unrelated = language(of_rules, of_messages, **settings)
        print(f"| {of_rules} | {of_messages} | {found(related)} | {got_any(unrelated)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=init_embeddings, help="As for LangChain's `init_embeddings`.")
    args = parser.parse_args()
    logging.getLogger("reflexion_graph").setLevel(logging.ERROR)  # Many of the facts look like rivals.
    main(args.data, embeddings=args.embeddings)
