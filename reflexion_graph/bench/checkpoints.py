"""The state of runs under way, so that each can resume and strategies can share a first attempt."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from reflexion_graph.core.messages import map_texts
from reflexion_graph.models.secrets import BLANK, redact

_SHORTEST_KEY = 16


class Checkpoints(SqliteSaver):
    """One SQLite file, from which a task's rows are wiped when its runs have ended."""

    def __init__(self, path: Path, keys: Sequence[str]) -> None:
        super().__init__(sqlite3.connect(path, check_same_thread=False), serde=_RedactingSerializer(keys))
        self._execute("PRAGMA secure_delete = ON")
        self._execute("CREATE TABLE IF NOT EXISTS shared (task, name, type, value, UNIQUE (task, name))")

    def share(self, task_id: str, name: str, update: dict[str, Any]) -> None:
        stored = self.serde.dumps_typed(update)
        self._execute("INSERT OR IGNORE INTO shared VALUES (?, ?, ?, ?)", task_id, name, *stored)

    def shared(self, task_id: str, name: str) -> dict[str, Any] | None:
        row = self._execute("SELECT type, value FROM shared WHERE task = ? AND name = ?", task_id, name)
        return self.serde.loads_typed(row) if row else None

    def forget_shared(self, task_id: str) -> None:
        self._execute("DELETE FROM shared WHERE task = ?", task_id)

    def _execute(self, statement: str, *values: object) -> Any:
        with self.cursor() as cursor:
            return cursor.execute(statement, values).fetchone()


class _RedactingSerializer(JsonPlusSerializer):
    """Blanks the API keys that this process holds.

    Text that only looks like a key stays, since runs resume from what is stored here: a task about
    passwords in URLs must keep its tests.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        super().__init__()
        held = {*keys, *(value for value in os.environ.values() if redact(value) == BLANK)}
        self._keys = [key for key in held if len(key) >= _SHORTEST_KEY]

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if isinstance(obj, BaseException):  # LangGraph stores the error of a step that failed.
            obj = redact(self._without_keys(repr(obj)))
        return super().dumps_typed(map_texts(self._without_keys, obj))

    def _without_keys(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, BLANK)
        return text
