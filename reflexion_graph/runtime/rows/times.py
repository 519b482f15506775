"""Reading a moment as logs and spreadsheets write it."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any

_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_HOURS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_UNIX_TIMES = (1e9, 1e10)
"""In seconds: from 2001 to 2286. A number outside is in a smaller unit, or is something else."""


def read_time(value: Any, name: str) -> datetime:
    """An aware datetime. One with no zone is in UTC. `name` is that of its field, for the error."""
    text = str(value).strip().removesuffix(" UTC")
    readings = _from_unix_time(text) or _from_text(text)
    if len(readings) != 1:
        fault = "may have the day or the month first" if readings else "is not a time that can be read"
        raise ValueError(
            f"`{name}` is {text!r:.40}, which {fault}. Write it as 2027-01-31 or 2027-01-31T14:30Z."
        )
    moment = readings.pop()
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _from_unix_time(text: str) -> set[datetime]:
    try:
        seconds = [float(text) / per_second for per_second in (1, 1e3, 1e6, 1e9)]
    except ValueError:
        return set()
    return {datetime.fromtimestamp(each, UTC) for each in seconds if _UNIX_TIMES[0] <= each < _UNIX_TIMES[1]}


def _from_text(text: str) -> set[datetime]:
    with suppress(ValueError):
        return {datetime.fromisoformat(text)}
    readings = set()
    for day, hour in product(_DAYS, _HOURS):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, day + hour))
    return readings
