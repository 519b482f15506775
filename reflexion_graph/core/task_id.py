"""Which runs count as the same task, and so share their lessons."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID, uuid4

from pydantic import BaseModel, SecretStr


def default_task_id(*parts: object) -> str:
    """A hash of `parts`. If one is a live object, which may be all that tells two users apart, a new id."""
    try:
        # Through JSON first, which makes every key a string, so that they can be sorted.
        plain = json.loads(json.dumps(parts, default=_plain))
    except (TypeError, ValueError, RecursionError):
        return uuid4().hex
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


def private_task_id(run_id: str) -> str:
    """An id that no other run has, so that a lesson under it is shown to none."""
    return f"run:{run_id}"


def _plain(value: object) -> object:
    # Not pydantic's own JSON, which masks secrets and leaves out excluded fields.
    if isinstance(value, BaseModel):
        return {**dict(value), **(value.__pydantic_private__ or {})}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, UUID | Decimal | Enum | PurePath | date | time | timedelta):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not plain data.")
