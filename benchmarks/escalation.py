"""A simulation: with `escalate_to=`, how does the strong model's share of calls change as rules are learned?

    python benchmarks/escalation.py DATA

The graph, the memory and MiniLM are real. The models are scripted: an attempt passes if its prompt holds
every fact that the question needs. The cheap model makes the first attempt. After a failure the strong one
writes the lesson and makes the second. So this counts calls, and compares no real models.
"""

import argparse
from collections import Counter
from pathlib import Path

from conventions import Question, questions
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import SimpleChatModel
from langgraph.store.memory import InMemoryStore

from reflexion_graph import Verdict, create_reflexion
from reflexion_graph.memory import Playbook, StoreMemory, WindowMemory

QUARTERS = 4


class Scripted(SimpleChatModel):
    """As the reflector, it repeats the missing facts as rules."""

    question: Question | None = None
    prompt: str = ""
    """The actor's latest prompt."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _call(self, messages, stop=None, run_manager=None, **kwargs) -> str:
        if run_manager.metadata["langgraph_node"] != "reflect":
            self.prompt = "\n".join(message.text for message in messages)
            return "A query."
        rules = [f"Rule: {fact}" for fact in self.question.missing(self.prompt)]
        return "\n".join(["I lacked some facts.", *rules])


class CallCounter(BaseCallbackHandler):
    def __init__(self) -> None:
        self.calls = Counter[str]()

    def on_chat_model_start(self, *args, tags=(), **kwargs) -> None:
        self.calls.update(all=1, strong="strong" in tags)


def calls_by_quarter(stream: list[Question], memory: Playbook) -> list[Counter[str]]:
    """The calls in each quarter of a database's questions, summed over the databases."""
    model = Scripted()

    def evaluator(attempt):
        missing = model.question.missing(model.prompt)
        return Verdict(not missing, feedback="\n".join(missing))

    strong = model.with_config(tags=["strong"])
    graph = create_reflexion(model, escalate_to=strong, evaluator=evaluator, memory=memory, max_trials=2)
    counters = [CallCounter() for _ in range(QUARTERS)]
    sizes, asked = Counter(question.database for question in stream), Counter[str]()
    for model.question in stream:
        database = model.question.database
        counter = counters[QUARTERS * asked[database] // sizes[database]]
        asked[database] += 1
        config = {"callbacks": [counter], "configurable": {"reflexion": {"namespace": database}}}
        counter.calls.update(
            questions=1, passed=graph.invoke({"task": model.question.text}, config)["success"]
        )
    return [counter.calls for counter in counters]


def main(folder: Path) -> None:
    stream = questions(folder)
    quarters = " | ".join(f"Quarter {number + 1}" for number in range(QUARTERS))
    print(f"| Memory | {quarters} | Strong calls | Passed |\n" + "|---" * (QUARTERS + 3) + "|")
    for name, memory in {"None": WindowMemory(), "Rules": StoreMemory(InMemoryStore())}.items():
        parts = calls_by_quarter(stream, memory)
        whole = sum(parts, Counter())
        shares = " | ".join(f"{part['strong'] / part['all']:.0%}" for part in parts)
        print(f"| {name} | {shares} | {whole['strong']} | {whole['passed']} of {whole['questions']} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data / "conventions")
