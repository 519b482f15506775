"""Running one query so that the database itself refuses a write."""

import math
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from sqlalchemy import Engine

_MAX_VALUE_BYTES = 16_000_000
_READING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list", "index_info"),
    "data_version",  # Full-text tables ask for it.
}
_DENIED = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT)
_one_connection = threading.Lock()


@dataclass(frozen=True)
class Query:
    text: str
    rows: int
    seconds: float
    schema: str | None = None
    hidden: frozenset[str] = frozenset()
    """Tables that it may not read."""


Rows = Iterator[Sequence[Any]]
"""The names of the columns, then at most `Query.rows` rows."""


def _sqlite(engine: "Engine", query: Query) -> Rows:
    from sqlalchemy import StaticPool

    if not isinstance(engine.pool, StaticPool):
        with closing(engine.raw_connection()) as pooled:
            connection = cast("sqlite3.Connection", pooled.driver_connection)
            pooled.detach()  # Closed after use, so that the application never meets our restrictions.
            yield from _guarded(connection, query)
        return
    # An in-memory database lives in its one connection, which must be handed back as it was.
    with _one_connection, closing(engine.raw_connection()) as pooled:
        yield from _guarded(cast("sqlite3.Connection", pooled.driver_connection), query)


def _guarded(connection: sqlite3.Connection, query: Query) -> Rows:
    deadline = time.monotonic() + query.seconds
    [query_only] = connection.execute("PRAGMA query_only").fetchone()
    connection.execute("PRAGMA query_only = ON")
    longest = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
    connection.set_authorizer(partial(_authorize, query))
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
    try:
        with closing(connection.execute(query.text)) as cursor:
            yield [column[0] for column in cursor.description or ()]
            yield from islice(cursor, query.rows)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise sqlite3.OperationalError("canceling statement due to statement timeout") from error
        raise
    finally:
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
        connection.execute(f"PRAGMA query_only = {query_only}")


def _authorize(query: Query, action: int, first: str | None, second: str | None, *where: str | None) -> int:
    """Deny what `query_only` lets through: turning it off, reaching other files, and taking locks."""
    match action:
        case sqlite3.SQLITE_READ:
            allowed = first not in query.hidden
        case sqlite3.SQLITE_PRAGMA:
            allowed = str(first).lower() in _READING_PRAGMAS
        case sqlite3.SQLITE_FUNCTION:
            allowed = second not in ("load_extension", "fts3_tokenizer")
        case _:
            allowed = action not in _DENIED
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


# Drivers send "COMMIT; DELETE ..." as it stands, and the COMMIT would end the read-only transaction.
# To open as a cursor on the server, the text must be one statement that returns rows.
_OPEN_CURSOR = """
DO $$ DECLARE result refcursor := 'reflexion_result';
BEGIN OPEN result FOR EXECUTE current_setting('reflexion.query'); END $$
"""
# A read-only transaction does not stop compiled functions such as `lo_export` and `dblink_exec`, nor those
# that run a query from a string. All of these are volatile, or turn tables into XML.
_UNSAFE_FUNCTIONS = """
SELECT proname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language AS language ON language.oid = prolang
WHERE lanname IN ('c', 'internal') AND (provolatile = 'v' OR proname ~ '_to_xml')
AND proname !~ '^(random(_normal)?|clock_timestamp|timeofday|gen_random_uuid|system|bernoulli|pg_.*_size)$'
"""
_TABLES_IN_USE = """
SELECT relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation
WHERE pid = pg_backend_pid()
"""


def _postgres(engine: "Engine", query: Query) -> Rows:
    from sqlalchemy import func, select

    settings = {"reflexion.query": query.text, "statement_timeout": str(math.ceil(query.seconds * 1000))}
    if query.schema:
        settings["search_path"] = engine.dialect.identifier_preparer.quote(query.schema)
    # An isolation level, since an engine set to autocommit would have no transaction at all.
    with engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
        try:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            connection.execute(select(*(func.set_config(*setting, True) for setting in settings.items())))
            words = set(re.findall(r'u&"|\w+', query.text.lower()))  # U&"..." could spell any name.
            _refuse(words & {'u&"', *connection.exec_driver_sql(_UNSAFE_FUNCTIONS).scalars()})
            connection.exec_driver_sql(_OPEN_CURSOR)
            _refuse(query.hidden.intersection(connection.exec_driver_sql(_TABLES_IN_USE).scalars()))
            result = connection.exec_driver_sql(f"FETCH {query.rows:d} FROM reflexion_result")
            yield list(result.keys())
            yield from result
        finally:
            # Never committed and never reused: some locks outlive a rollback.
            connection.invalidate()


def _refuse(names: Collection[str]) -> None:
    if names:
        raise ValueError(f"access to {min(names)} is prohibited")


READ_ONLY: dict[str, Callable[["Engine", Query], Rows]] = {"sqlite": _sqlite, "postgresql": _postgres}
