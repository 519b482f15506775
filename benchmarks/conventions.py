"""The conventions stream: questions on a database, each of which needs facts that it does not state.

The data is not in this project. It is made from six databases of BIRD's dev set (Li et al. 2023,
CC BY-SA 4.0, https://bird-bench.github.io), whose questions each come with "evidence". Its folder holds:

- questions.jsonl: `database`, `question` and `needs`, in the order to play them. A need is a condition that
  the evidence gives and the question does not. Its `fact` is that clause of the evidence, and its `key` is
  the condition in lower case, with no table name, quotes or spaces round the operator, such as `gender=f`.
- notes.jsonl: the other clauses as `text`, each with its question as `task`. They crowd a memory.
- schemas.json: each database's tables, and their columns.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Question:
    database: str
    text: str
    needs: dict[str, str]
    """Each condition that the query must hold, such as `gender=f`, and the fact that teaches it."""
    is_taught: bool
    """Whether earlier questions on this database needed all of these conditions."""

    def missing(self, text: str) -> list[str]:
        """The facts whose conditions `text` does not hold."""
        return list(dict.fromkeys(fact for key, fact in self.needs.items() if not meets(text, key)))


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def questions(folder: Path) -> list[Question]:
    stream = []
    taught = set()
    for row in rows(folder / "questions.jsonl"):
        needs = {need["key"]: need["fact"] for need in row["needs"]}
        keys = {(row["database"], key) for key in needs}
        stream.append(Question(row["database"], row["question"], needs, keys <= taught))
        taught |= keys
    return stream


def held_out(items: list) -> list:
    """Every second item. The score's weights and floor were chosen on the others."""
    return items[1::2]


def meets(text: str, condition: str) -> bool:
    """Whether `text` holds the condition, whatever its case, quotes and spaces round the operator."""
    bare = re.sub(r" *([<>=]) *", r"\1", re.sub("['\"`]", "", text.lower()))
    ending = r"\b" if condition[-1].isalnum() else ""
    return re.search(rf"(?<!\w){re.escape(condition)}{ending}", bare) is not None


def instructions(tables: dict[str, list[str]]) -> str:
    schema = "\n".join(f"{table}({', '.join(columns)})" for table, columns in tables.items())
    return f"You write SQLite queries for this database:\n{schema}\nReply with one query and nothing else."
