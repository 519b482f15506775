"""Keeping a structured response as JSON in the state, and giving the evaluator the object back."""

import json
import sys
import threading
from contextlib import suppress
from functools import reduce
from typing import Any

from cachetools import LRUCache
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from reflexion_graph.core.state import Structured


class Responses:
    """The structured responses of one loop, by run and trial."""

    def __init__(self) -> None:
        self._live = LRUCache[tuple[str, int], object](maxsize=1024)
        self._lock = threading.Lock()

    def store(self, response: object, run_id: str, trial: int) -> Structured | None:
        if response is None:
            return None
        with self._lock:
            self._live[run_id, trial] = response
        kind = type(response)
        value = to_jsonable_python(response, round_trip=True, fallback=str)
        return {"schema": f"{kind.__module__}:{kind.__qualname__}", "value": value}

    def load(self, stored: Structured | None, run_id: str, trial: int) -> Any:
        """The object itself or, in a run that another process began, one validated from its JSON."""
        if stored is None:
            return None
        with self._lock:
            live = self._live.get((run_id, trial))
        if live is not None:
            return live
        kind = _already_imported(stored["schema"])
        if hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__"):
            with suppress(ValidationError):
                return TypeAdapter(kind).validate_json(
                    json.dumps(stored["value"]), by_alias=True, by_name=True
                )
        return stored["value"]


def _already_imported(name: str) -> Any:
    """Never import a module named in a checkpoint."""
    module, _, path = name.partition(":")
    return reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module))
