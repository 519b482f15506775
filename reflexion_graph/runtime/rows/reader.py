"""The one reader of tasks, solutions, logs and rules: JSON Lines, JSON and CSV, plain or compressed."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import Any

from reflexion_graph.runtime.decoding import Source, file_name, read_text
from reflexion_graph.runtime.rows.row import Row
from reflexion_graph.runtime.rows.table import table_rows

LARGEST_FILE = 256_000_000

_NOT_SPACE = re.compile(r"\S")


def read_rows(source: Source, columns: Collection[str] = ()) -> list[Row]:
    """The rows of a file, which may be none. `columns` tell a table's header from any title above it.

    Raises `ValueError`, naming the file and the line, for anything that it cannot read.
    """
    name = file_name(source)
    text = read_text(source, LARGEST_FILE)
    return list(table_rows(name, text, columns) if _is_table(name, text) else _json_rows(name, text))


def _is_table(name: str, text: str) -> bool:
    suffix = PurePath(name.lower().removesuffix(".gz").removesuffix(".xz")).suffix
    if suffix in (".csv", ".tsv"):
        return not text.startswith('{"')  # An export is JSON Lines, whatever its name.
    return suffix not in (".json", ".jsonl", ".ndjson") and not text.lstrip().startswith(("{", "["))


def _json_rows(name: str, text: str) -> Iterator[Row]:
    """Objects one after another, or in one array."""
    values = list(_json_values(name, text))
    if len(values) == 1 and isinstance(items := values[0][1], list):
        values = [(f"{name}, item {number}", item) for number, item in enumerate(items, 1)]
    for number, (place, value) in enumerate(values, 1):
        if not isinstance(value, dict):
            raise ValueError(f"{place}: a row must be a JSON object.")
        yield Row.of(place, number, value.items())


def _json_values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """Each value with its place. A value may span lines, as `jq` writes them."""
    decoder = json.JSONDecoder()
    line = 1
    start = end = 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        place = f"{name}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            fault = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise ValueError(f"{place}: this is not JSON ({fault}).") from None
        except (RecursionError, ValueError):
            raise ValueError(f"{place}: it is nested too deeply, or a number in it is too long.") from None
        yield place, value
