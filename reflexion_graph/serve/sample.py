"""A memory to look at: the sample handbook of a bicycle shop, and sample feedback on its agent."""

import tomllib
from importlib.resources import files

from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import Outcome, Playbook, ProposedRule, StoreMemory

BANNER = "Sample data: the shop, its rules and its conversations are made up. Changes are not saved."


def sample_memory(embeddings: Embeddings | None = None) -> Playbook:
    sample = tomllib.loads(files("reflexion_graph.serve").joinpath("sample.toml").read_text("utf-8"))
    memory = StoreMemory(InMemoryStore(), embeddings=embeddings)
    handbook = sample["handbook"]
    added = memory.add_all([{**rule, "file": "handbook.md"} for rule in handbook.values()], by="sample")
    ids = dict(zip(handbook, added, strict=True))
    for number, told in enumerate(sample["feedback"]):
        rules = [ProposedRule(told["rule"], ids.get(told.get("replaces")))] if "rule" in told else []
        rules += [ProposedRule(told["personal"], personal=True)] if "personal" in told else []
        wrong = [ids[told["wrong"]]] if "wrong" in told else []
        for user in told["users"]:
            outcome = Outcome(
                task=told["asked"],
                reply=told["replied"],
                feedback=told.get("said", ""),
                rules=rules,
                wrong=wrong,
                shown=wrong,
                question=not rules and not wrong,
                run_id=f"sample-{number}-{user}",
                user=str(user),
                passed=False,
                late=True,
                trusted=False,
            )
            memory.record(outcome)
    return memory
