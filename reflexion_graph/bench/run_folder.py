"""The run folder: everything that a comparison has paid for, kept as it happens."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reflexion_graph.bench.checkpoints import Checkpoints
from reflexion_graph.bench.schema import FORMAT, Manifest, RunLog, add_dollars
from reflexion_graph.core.messages import map_texts
from reflexion_graph.core.text import encodable
from reflexion_graph.core.usage import UnknownCostError, tokens_of
from reflexion_graph.memory import ChromaMemory
from reflexion_graph.models import redact
from reflexion_graph.runtime.files import replace_file
from reflexion_graph.runtime.usage import Budget

MANIFEST, EVENTS, CHECKPOINTS, MEMORY = "run.json", "events.jsonl", "checkpoints.sqlite", "memory"
REPORT_JSON, REPORT_PAGE = "report.json", "report.html"


class RunFolder:
    """A manifest and an append-only log, with the runs that the log adds up to. Threads may share it."""

    checkpoints: Checkpoints
    """Open while the folder is claimed."""

    def __init__(self, path: Path, keys: Sequence[str] = ()) -> None:
        self.path = path
        self.manifest = _read_manifest(path)
        self.spent = 0
        """The tokens really paid for, in which a shared attempt counts once."""
        self.dollars_spent: float | None = 0
        """`None` if a price is unknown."""
        self._keys = keys
        self._runs = defaultdict[tuple[str, str], RunLog](RunLog)
        self._appending = threading.Lock()
        self._is_closed = False
        self._length = 0
        if (path / EVENTS).exists():
            self._read_events(path / EVENTS)

    @property
    def is_blank(self) -> bool:
        """Whether it holds no attempt, and nothing that was paid for."""
        with self._appending:
            return not self.spent and not any(run.trials for run in self._runs.values())

    def count_against(self, budget: Budget) -> None:
        """Add what has been spent. The log does not say which model spent it, so it cannot be priced anew."""
        if budget.dollars and self.dollars_spent is None:
            raise UnknownCostError(
                f"The price of a call that is logged in {self.path} is unknown, so a cap in dollars cannot "
                "be kept there. Set the cap in tokens, or start in another folder."
            )
        tokens = tokens_of({"total_tokens": self.spent})
        tokens["cost"] = self.dollars_spent
        if self.spent:
            budget.add({**tokens, "by_model": {"earlier calls": tokens}, "by_role": {}})

    def run(self, task_id: str, strategy: str) -> RunLog:
        return self._runs.get((_redacted(task_id, self._keys), strategy)) or RunLog()

    def append(self, event: dict[str, Any]) -> None:
        line = json.dumps(_redacted(event, self._keys)).encode() + b"\n"
        with self._appending, (self.path / EVENTS).open("ab") as log:
            if self._is_closed:  # A step can outlive Ctrl-C, and must not cut what a later call has logged.
                raise RuntimeError(f"The comparison in {self.path} was stopped.")
            log.truncate(self._length)  # Drops half a line, left by a crash or a full disk.
            log.write(line)
            log.flush()
            os.fsync(log.fileno())
            self._apply(line)

    def close(self) -> None:
        with self._appending, self.checkpoints.lock:
            self._is_closed = True
            self.checkpoints.conn.close()
        names = self.manifest.settings["strategies"]
        if all(self.run(task.id, name).stop_reason for task in self.manifest.tasks for name in names):
            (self.path / CHECKPOINTS).unlink(missing_ok=True)

    def _read_events(self, path: Path) -> None:
        with path.open("rb") as log:
            for number, line in enumerate(log, 1):
                try:
                    if line.endswith(b"\n"):
                        self._apply(line)
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    raise ValueError(
                        f"{path}, line {number}, is damaged. Delete that line, and the rest can be used."
                    ) from error

    def _apply(self, line: bytes) -> None:
        self._length += len(line)
        event = json.loads(line)
        paid = event.get("paid", 0)
        self.spent += paid
        self.dollars_spent = add_dollars(self.dollars_spent, event.get("paid_dollars", None if paid else 0))
        self._runs[event["task"], event["strategy"]].apply(event)


@contextmanager
def claim(path: Path, manifest: Manifest, keys: Sequence[str]) -> Iterator[RunFolder]:
    """Start a run folder or resume it, and keep other processes out meanwhile."""
    path.mkdir(parents=True, exist_ok=True)
    manifest = Manifest.model_validate(_redacted(manifest.model_dump(), keys))
    try:
        lock = FileLock(path / ".lock").acquire(timeout=0)
    except Timeout:
        raise RuntimeError(f"Another comparison is running in {path}. Wait, or use another folder.") from None
    with lock:
        folder = _resumed(path, manifest, keys) or _started(path, manifest, keys)
        folder.checkpoints = Checkpoints(path / CHECKPOINTS, keys)
        with closing(folder):
            yield folder


def _redacted(value: Any, keys: Sequence[str]) -> Any:
    """JSON with no API key in its text, and no lone surrogate, which no UTF-8 file can hold."""
    return map_texts(lambda text: encodable(redact(text, *keys)), value)


def _read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise FileNotFoundError(f"{path} is not a run folder: it has no {MANIFEST}.")
    try:
        stored = json.loads((path / MANIFEST).read_bytes())
        if stored["format"] <= FORMAT:
            return Manifest.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path / MANIFEST} is damaged, or is not ours. Use another folder.") from error
    raise ValueError(f"{path} was written by a newer reflexion-graph (format {stored['format']}). Upgrade.")


def _resumed(path: Path, manifest: Manifest, keys: Sequence[str]) -> RunFolder | None:
    if not (path / MANIFEST).exists():
        for name in (EVENTS, CHECKPOINTS, MEMORY, REPORT_JSON, REPORT_PAGE):
            if (path / name).exists():
                raise FileExistsError(f"{path} is not a run folder, yet holds {name}. Use another folder.")
        return None
    folder = RunFolder(path, keys)
    # A setting that an older version did not store counts as `None`, so that must be its default.
    before, now = folder.manifest.settings, manifest.settings
    changes = [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    # A blank folder may be reused with other settings, such as after a mistyped model name.
    if changes and not folder.is_blank:
        raise ValueError(
            f"{path} holds a comparison with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, or use another folder (--out)."
        )
    return None if changes else folder


def _started(path: Path, manifest: Manifest, keys: Sequence[str]) -> RunFolder:
    for stale in (EVENTS, CHECKPOINTS):
        (path / stale).unlink(missing_ok=True)
    if (path / MEMORY).exists():
        stale_memory = ChromaMemory(path / MEMORY)
        for namespace in stale_memory.namespaces():
            stale_memory.forget_namespace(namespace)
    replace_file(path / MANIFEST, [manifest.model_dump_json(indent=2), "\n"])
    return RunFolder(path, keys)
