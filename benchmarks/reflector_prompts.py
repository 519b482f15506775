"""Writes real reflector prompts to files, for any model to answer, and scores the answers that it can.

    python benchmarks/reflector_prompts.py DATA OUT [--seed 0]

OUT gets 20 prompts on failed conventions questions and 16 on failed airline conversations, half of those with
a passing conversation for contrast. Put each answer beside its prompt as NAME.reply.txt, and run this again:
it counts the conventions replies whose rules keep every fact. Airline rules need a reader, so NAME.truth.json
holds the actions that were expected.
"""

import argparse
import json
import lzma
import random
from pathlib import Path

from conventions import Question, instructions, questions
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Learner, Prompts, create_reflexion
from reflexion_graph.memory import StoreMemory


def reflector(out: Path, name: str) -> RunnableLambda:
    def answer(messages):
        (out / f"{name}.prompt.txt").write_text(messages[0].text, encoding="utf-8")
        reply = out / f"{name}.reply.txt"
        return AIMessage(reply.read_text(encoding="utf-8") if reply.exists() else "")

    return RunnableLambda(answer)


def keeps_the_facts(question: Question, tables: dict[str, list[str]], reflector: RunnableLambda) -> bool:
    """The actor is scripted: it leaves out every condition, and then gives them all."""
    memory = StoreMemory(InMemoryStore())
    create_reflexion(
        FakeListChatModel(responses=[f"SELECT * FROM {next(iter(tables))}", " AND ".join(question.needs)]),
        evaluator=lambda attempt: (not (facts := question.missing(attempt.answer)), "\n".join(facts)),
        reflector=reflector,
        memory=memory,
        prompts=Prompts(actor=instructions(tables)),
    ).invoke({"task": question.text})
    return not question.missing("\n".join(rule.text for rule in memory.rules()))


def conventions(data: Path, out: Path, chance: random.Random) -> None:
    schemas = json.loads((data / "schemas.json").read_text(encoding="utf-8"))
    sample = chance.sample([question for question in questions(data) if not question.is_taught], 20)
    kept = [
        keeps_the_facts(question, schemas[question.database], reflector(out, f"conventions-{number:02}"))
        for number, question in enumerate(sample)
    ]
    print(
        f"Rules keep every fact: {sum(kept)} of {len(kept)}. Not in", [n for n, k in enumerate(kept) if not k]
    )


def airline(data: Path, out: Path, chance: random.Random) -> None:
    with lzma.open(data / "airline-gpt-4o.jsonl.xz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    chance.shuffle(rows)
    passes = {row["task_id"]: row["messages"] for row in rows if row["reward"] == 1}
    failures = {row["task_id"]: row for row in rows if row["reward"] < 1}.values()
    paired = [row for row in failures if row["task_id"] in passes]
    for row in [*paired[:8], *[row for row in failures if row not in paired][:8]]:
        name = f"airline-{row['task_id']}"
        learner = Learner(reflector(out, name), memory=StoreMemory(InMemoryStore()))
        learned = learner.learn(row["messages"], passed=False, contrast=passes.get(row["task_id"]))
        (out / f"{name}.truth.json").write_text(json.dumps(row["expected_actions"]), encoding="utf-8")
        print(name, "with contrast" if row in paired else "alone", [rule.text for rule in learned.rules])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    conventions(args.data / "conventions", args.out, random.Random(args.seed))
    airline(args.data / "logs", args.out, random.Random(args.seed))


if __name__ == "__main__":
    main()
