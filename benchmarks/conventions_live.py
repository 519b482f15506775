"""A real model on the conventions stream: with no memory, with the facts pasted, and with ours.

    python -m benchmarks.conventions_live DATA/conventions OUT --url http://127.0.0.1:8089/v1 --model smollm2

After each question, its new facts are taught word for word: appended to the list that is pasted, and given
to `memory.add(fact, task=question)`. So every set-up knows the same, and only what it shows differs.
The model answers held-out questions whose facts all came up before, at temperature 0. A query is right if
it holds every condition that the question needs, and no other that was taught. It is not run.

The last two set-ups have room for a third of the facts' tokens. Results go to OUT/results.json. Every reply
is kept in OUT, so a second start replays them and goes on. conventions.py describes the data.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore

from benchmarks.conventions import Question, held_out, instructions, meets, questions
from reflexion_graph.memory import StoreMemory
from reflexion_graph.memory.wording import tokens

SETUPS = ("no memory", "pasted", "ours", "newest third pasted", "ours, in a third")
AT_ONCE = 4


@dataclass(frozen=True)
class Case:
    """A question as one set-up puts it."""

    question: Question
    system: str
    user: str
    facts_shown: int
    taught: frozenset[str]
    """The conditions that were taught before it."""


def size(fact: str) -> int:
    return tokens(f"- {fact}\n")


def newest(facts: list[str], room: int) -> list[str]:
    while sum(map(size, facts)) > room:
        facts = facts[1:]
    return facts


def joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def cases(setup: str, stream: list[Question], system: str) -> Iterator[Case]:
    store = InMemoryStore()
    facts: list[str] = []
    taught = frozenset[str]()
    for question in stream:
        third = sum(map(size, facts)) // 3
        if setup.startswith("ours"):
            limits = {} if setup == "ours" else {"policy_tokens": 0, "rule_tokens": third}
            brief = StoreMemory(store, **limits).brief(question.text)
            user = joined(brief.notes, question.text)
            yield Case(question, joined(system, brief.policy), user, len(brief.rules), taught)
        else:
            shown = {"no memory": [], "pasted": facts, "newest third pasted": newest(facts, third)}[setup]
            pasted = "".join(f"\n- {fact}" for fact in shown)
            heading = "\nFacts about this database:" if shown else ""
            yield Case(question, system + heading + pasted, question.text, len(shown), taught)
        for fact in dict.fromkeys(fact for key, fact in question.needs.items() if key not in taught):
            facts.append(fact)
            StoreMemory(store).add(fact, task=question.text)
        taught |= question.needs.keys()


def replies(chat: ChatOpenAI, asked: list[Case], file: Path) -> list[str]:
    """Asks each prompt once, and keeps the reply in `file`."""
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    kept = {(system, user): reply for system, user, reply in map(json.loads, lines)}
    new = [case for case in asked if (case.system, case.user) not in kept]
    prompts = [[("system", case.system), ("user", case.user)] for case in new]
    for place, reply in chat.batch_as_completed(prompts, {"max_concurrency": AT_ONCE}):
        case = new[place]
        kept[case.system, case.user] = reply.text
        with file.open("a", encoding="utf-8") as out:
            out.write(json.dumps([case.system, case.user, reply.text]) + "\n")
    return [kept[case.system, case.user] for case in asked]


def graded(case: Case, query: str) -> dict:
    complete = not case.question.missing(query)
    stray = any(meets(query, key) for key in case.taught - case.question.needs.keys())
    return {"right": complete and not stray, "complete": complete, "facts_shown": case.facts_shown}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--url", required=True, help="An OpenAI-compatible server.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--database", default="toxicology")
    parser.add_argument("--setup", choices=SETUPS, action="append")
    parser.add_argument("--limit", type=int, default=24, help="How many questions to ask: the last ones.")
    args = parser.parse_args()

    everything = questions(args.data)
    stream = [question for question in everything if question.database == args.database]
    counted = held_out([question for question in everything if question.is_taught])
    schemas = json.loads((args.data / "schemas.json").read_text(encoding="utf-8"))
    system = instructions(schemas[args.database])
    chat = ChatOpenAI(model=args.model, base_url=args.url, api_key="none", temperature=0, max_tokens=150)

    args.out.mkdir(parents=True, exist_ok=True)
    results = {}
    print("| Set-up | Right | With every needed condition | Facts shown |\n|---|---|---|---|")
    for setup in args.setup or SETUPS:
        asked = [case for case in cases(setup, stream, system) if case.question in counted][-args.limit :]
        queries = replies(chat, asked, args.out / "replies.jsonl")
        records = results[setup] = [graded(*pair) for pair in zip(asked, queries, strict=True)]
        total = {key: sum(record[key] for record in records) for key in records[0]}
        shown = total["facts_shown"] / len(records)
        print(
            f"| {setup} | {total['right']} of {len(records)} | {total['complete']} | {shown:.1f} |",
            flush=True,
        )
    described = {"model": args.model, "database": args.database, "setups": results}
    (args.out / "results.json").write_text(json.dumps(described) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
