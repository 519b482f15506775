"""One row of a file, and what its fields mean however they were saved."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from reflexion_graph.core.parsing import literal_value

_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
# Not a test that only begins with a list, such as `[1] == f(1)`.
_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*(?:["']|\]\s*$)""")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+")
_WHOLE_WITH_POINT = re.compile(r"\d+[.,]0")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
    place: str
    """Where a user finds it, such as `tasks.csv, line 3`."""
    number: int
    """Its place among the rows, from 1."""
    fields: dict[str, Any]
    """By names in lower case with underscores, such as `task_id` for `Task ID`."""
    delimiter: str | None = None
    """That of its table, in which every value is text."""

    @classmethod
    def of(
        cls, place: str, number: int, pairs: Iterable[tuple[Any, Any]], delimiter: str | None = None
    ) -> "Row":
        fields: dict[str, Any] = {}
        for name, value in pairs:
            earlier = fields.setdefault(as_key(name), value)
            if earlier is not value and earlier != value:
                raise ValueError(
                    f"{place}: two fields are named `{as_key(name)}`, and they differ. Rename one."
                )
        return cls(place, number, fields, delimiter)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Name this row in any `ValueError`."""
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.place}: {error}") from None

    def filled(self, *names: str) -> list[str]:
        """Those of these fields that hold something. A data frame writes an empty cell as NaN."""
        return [
            name
            for name in names
            if (value := self.fields.get(name)) not in (None, "")
            and not (isinstance(value, float) and math.isnan(value))
        ]

    def first(self, *names: str) -> Any:
        """The value of the first of these fields that holds something, else `None`."""
        return next((self.fields[name] for name in self.filled(*names)), None)

    def identity(self, *names: str) -> str | None:
        value = self.first(*names)
        text = "" if value is None else str(whole(value)).strip()
        if self.delimiter and _WHOLE_WITH_POINT.fullmatch(text):
            return text[:-2]
        return text or None

    def answer(self, name: str) -> Any:
        """A field that may hold a number. Spreadsheets that save with semicolons write 2.5 as 2,5."""
        value = self.first(name)
        if not isinstance(value, str):
            return whole(value)
        text = value.strip()
        if self.delimiter != ";" or not _DECIMAL_COMMA.fullmatch(text):
            return text
        number = text.replace(".", "").replace(",", ".")
        if _THOUSANDS.fullmatch(text):
            raise ValueError(
                f"`{name}` is {text}, which may be {number} or {text.replace(',', '')}. Write one."
            )
        return number

    def structure(self, name: str) -> Any:
        """A field that may hold a list or an object, which a table has as text."""
        value = self.first(name)
        is_written_out = self.delimiter and value and value.lstrip().startswith(("[", "{"))
        return _read_back(value) if is_written_out else value

    def texts(self, *names: str) -> list[str]:
        """`first` as a list. It may be one text, a list of them, or such a list written out."""
        texts = self.first(*names) or []
        if isinstance(texts, str):
            texts = _read_back(texts) if _LIST_OF_TEXTS.match(texts) else [texts]
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"`{self.filled(*names)[0]}` must be text, or a JSON list of texts.")
        return list(texts)

    def lacks(self, *names: str) -> ValueError:
        if empty := [f"`{name}`" for name in names if name in self.fields]:
            return ValueError(f"there is no text in {' or '.join(empty)}.")
        wanted = " or ".join(f"`{name}`" for name in names)
        held = ", ".join(self.fields)[:200] or "none"
        if self.delimiter:
            return ValueError(f"no column is named {wanted}. The header has: {held}.")
        return ValueError(f"the row has no {wanted}. Its fields are: {held}.")


def as_key(heading: object) -> str:
    """`Task ID`, `task-id` and `taskId` are all `task_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(heading).strip())
    return re.sub(r"[\s-]+", "_", words).lower()


def whole(value: Any) -> Any:
    """A data frame writes 42 as 42.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _read_back(text: str) -> Any:
    """What `text` spells in JSON or, as pandas and `csv` write a list, in Python. Else `text` itself."""
    with suppress(*_UNREADABLE):
        return json.loads(text)
    with suppress(*_UNREADABLE):
        # NumPy writes no commas, and Python would run its texts together.
        if repr(value := literal_value(text)) == text.strip():
            return value
    return text
