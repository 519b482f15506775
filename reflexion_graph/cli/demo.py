"""`reflexion demo`: a small local model is told a fact once, and uses it on a different task."""

import random
import sqlite3
import sys
import tempfile
from contextlib import closing
from typing import Any

import click

from reflexion_graph.cli.running import narrated, section

_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_INSTRUCTIONS = """\
You write SQLite queries for this table:
orders(id, customer, total, status)
Reply with one query and nothing else."""
_TASKS = {
    "Write a query that counts the refunded orders.": [2],
    "Write a query that lists the ids of the refunded orders.": [1, 3],
}
"""Each task, and the first column of its right answer."""
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}


@click.command()
def demo() -> None:
    """Watch a local model fail, learn a fact, and pass a different task at the first try.

    It needs the `local` extra and no key, and downloads a 730 MB model once. It keeps no memory afterwards.
    The exit status is 0 if the second task passed at the first try, and 1 if it did not.
    """
    click.echo(f"Loading {_MODEL}. The first run downloads it.\n", err=True)
    from reflexion_graph.models.local import open_local

    model = open_local(_MODEL).bind(temperature=0, max_tokens=100)
    # A new code each time, so that the model cannot know it.
    code = f"{random.choice('DFKMQVXZ')}{random.randint(2, 9)}"
    click.echo(
        f"In this shop, the status {code} marks a refunded order. The model does not know that.\n", err=True
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        has_learned = _play(model, code, folder)
    if has_learned:
        click.secho("It was told once, and passed a different task at the first try.", bold=True)
    else:
        click.secho("This time the model did not learn it. It is very small: run the demo again.", bold=True)
        sys.exit(1)


def _play(model: Any, code: str, folder: str) -> bool:
    from reflexion_graph import Attempt, Learner, Prompts, create_reflexion
    from reflexion_graph.memory import ChromaMemory
    from reflexion_graph.prompts.reflector import FOR_TINY_MODELS

    def check(attempt: Attempt) -> tuple[bool, str]:
        try:
            rows = _run(attempt.answer, code)
        except sqlite3.Error as error:
            return False, f"The query could not run: {error}."
        found = [row[0] for row in rows]
        right = _TASKS[attempt.task]
        return found == right, f"The query gave {found}, and the right answer is {right}."

    memory = ChromaMemory(folder)
    prompts = Prompts(actor=_INSTRUCTIONS)
    graph = create_reflexion(
        model, evaluator=check, memory=memory, prompts=prompts, max_trials=1, reflect=False
    )
    first, second = _TASKS

    section("First task", first)
    result = narrated(graph, {"task": first})

    fact = f"Refunded orders have status = '{code}'."
    section("We tell it", fact, "yellow")
    learner = Learner(model, memory=memory, prompt=FOR_TINY_MODELS)
    learned = learner.learn(result["messages"], passed=False, comment=fact, trusted=True)
    section("It writes a rule", "\n".join(rule.text for rule in learned.rules) or "(none)", "cyan")

    section("A different task, in a new conversation", second)
    return bool(narrated(graph, {"task": second})["success"])


def _run(answer: str, code: str) -> list[Any]:
    """The rows that the model's query gives. It may only read."""
    orders = [(101, 30, code), (102, 80, "P1"), (103, 45, code), (104, 20, "S1"), (105, 60, "P1")]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE orders(id INTEGER PRIMARY KEY, customer, total, status)")
        database.executemany("INSERT INTO orders(customer, total, status) VALUES (?, ?, ?)", orders)
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        return database.execute(answer.removeprefix("```sql").strip("`")).fetchall()
