"""Tables as spreadsheets save them: with commas, semicolons or tabs, and perhaps a title above the header."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count, islice

from reflexion_graph.runtime.rows.row import Row, as_key

_DELIMITERS = ",;\t|"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_MOST_TITLE_LINES = 20


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]


def table_rows(name: str, text: str, columns: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if (header := _header(text, columns)) is None:
        return
    numbers = count(1)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=header.delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            place = f"{name}, line {line}"
            is_data = line > header.line and _is_filled(cells) and list(map(as_key, cells)) != header.names
            line = reader.line_num + 1
            if not is_data:
                continue
            if _is_filled(cells[len(header.names) :]):
                raise ValueError(
                    f"{place}: the row has {len(cells)} cells, but the header, on line {header.line}, has "
                    f"{len(header.names)}. Put quotes around a cell that holds {header.delimiter!r}."
                )
            named = [pair for pair in zip(header.names, cells, strict=False) if pair[0]]
            yield Row.of(place, next(numbers), named, header.delimiter)
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}: this is not CSV ({error}). Check its quotes.") from None


def _header(text: str, columns: Collection[str]) -> _Header | None:
    """The line and the delimiter that give most of `columns`. Among equals, the first and then the widest."""
    declared = _DECLARED_DELIMITER.match(text)
    candidates = []
    for delimiter in declared[1] if declared else _DELIMITERS:
        reader = csv.reader(io.StringIO(text[:65_536], newline=None), delimiter=delimiter)
        for cells in islice(reader, 1 if declared else 0, _MOST_TITLE_LINES):
            if re.search(r"\w", "".join(cells)):
                candidates.append(_Header(reader.line_num, delimiter, list(map(as_key, cells))))
    return max(
        candidates,
        key=lambda each: (len(set(each.names).intersection(columns)), -each.line, len(each.names)),
        default=None,
    )


def _is_filled(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)
