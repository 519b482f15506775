"""Running one query so that the database itself refuses a write. This module needs the `sql` extra.

It reads three private attributes of `SQLDatabase`, which has no public way to get them.
"""

import math
import re
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, cast

from langchain_community.utilities import SQLDatabase
from sqlalchemy import SingletonThreadPool, StaticPool, func, make_url, select
from sqlalchemy.exc import DBAPIError

QUERY_ERRORS = (DBAPIError, sqlite3.Error, ValueError)

_MAX_VALUE_BYTES = 16_000_000
_READING_PRAGMAS = {
    *("table_info", "table_xinfo", "table_list", "foreign_key_list", "index_list", "index_info"),
    "data_version",  # Full-text tables ask for it.
}
_DENIED = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT)
one_at_a_time = threading.Lock()
"""For what threads cannot share: an in-memory database, and the tables that a `SQLDatabase` has read."""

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

Rows = Iterator[Sequence[Any]]


def dialect_of(database: SQLDatabase | str) -> str:
    if not (isinstance(database, SQLDatabase) or (isinstance(database, str) and "://" in database)):
        raise TypeError("Give a SQLDatabase, or a SQLAlchemy URL such as sqlite:///shop.db.")
    dialect = re.split("[:+]", database)[0] if isinstance(database, str) else database.dialect
    if dialect not in ("sqlite", "postgresql"):
        raise ValueError(f"Only sqlite and postgresql can be made to refuse writes, not {dialect}.")
    return dialect


def open_database(database: SQLDatabase | str) -> SQLDatabase:
    if isinstance(database, str):
        address = make_url(database)
        file = Path(address.database or ":memory:")
        # SQLite would make an empty database in place of a mistyped one.
        if address.get_backend_name() == "sqlite" and "uri" not in address.query and not file.is_file():
            raise FileNotFoundError(f"There is no SQLite database at {file.absolute()}.")
        database = SQLDatabase.from_uri(address, lazy_table_reflection=True)
    if isinstance(database._engine.pool, SingletonThreadPool):
        raise ValueError(
            "Each thread sees its own in-memory database, and tools run on threads. Use a file, or "
            "create_engine(url, poolclass=StaticPool, connect_args={'check_same_thread': False})."
        )
    return database


@dataclass(frozen=True)
class Query:
    database: SQLDatabase
    text: str
    rows: int
    seconds: float

    def run(self) -> Rows:
        """The names of the columns, then at most `rows` rows."""
        return self._on_sqlite() if self.database.dialect == "sqlite" else self._on_postgres()

    @cached_property
    def _hidden(self) -> set[str]:
        """The hidden tables that the query names. It may still read a view that uses one."""
        hidden = self.database._all_tables.difference(self.database.get_usable_table_names())
        return {name for name in hidden if name.lower() in self.text.lower()}

    def _on_sqlite(self) -> Rows:
        engine = self.database._engine
        # An in-memory database lives in its one connection, which must be handed back as it was.
        is_shared = isinstance(engine.pool, StaticPool)
        with one_at_a_time if is_shared else nullcontext(), closing(engine.raw_connection()) as pooled:
            connection = cast("sqlite3.Connection", pooled.driver_connection)
            if not is_shared:
                pooled.detach()  # Closed after use, so that the application never meets our restrictions.
            deadline = time.monotonic() + self.seconds
            [query_only] = connection.execute("PRAGMA query_only").fetchone()
            connection.execute("PRAGMA query_only = ON")
            longest = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
            connection.set_authorizer(self._authorize)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 1_000)
            try:
                with closing(connection.execute(self.text)) as cursor:
                    yield [column[0] for column in cursor.description or ()]
                    yield from islice(cursor, self.rows)
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                    raise sqlite3.OperationalError("canceling statement due to statement timeout") from error
                raise
            finally:
                connection.set_progress_handler(None, 0)
                connection.set_authorizer(None)
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
                connection.execute(f"PRAGMA query_only = {query_only}")

    def _authorize(self, action: int, first: str | None, second: str | None, *where: str | None) -> int:
        """Deny what `query_only` lets through: turning it off, reaching other files, and taking locks."""
        match action:
            case sqlite3.SQLITE_READ:
                allowed = first not in self._hidden
            case sqlite3.SQLITE_PRAGMA:
                allowed = str(first).lower() in _READING_PRAGMAS
            case sqlite3.SQLITE_FUNCTION:
                allowed = second not in ("load_extension", "fts3_tokenizer")
            case _:
                allowed = action not in _DENIED
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    def _on_postgres(self) -> Rows:
        engine = self.database._engine
        settings = {"reflexion.query": self.text, "statement_timeout": str(math.ceil(self.seconds * 1000))}
        if schema := self.database._schema:
            settings["search_path"] = engine.dialect.identifier_preparer.quote(schema)
        # An isolation level, since an engine set to autocommit would have no transaction at all.
        with engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
            try:
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                connection.execute(select(*(func.set_config(*setting, True) for setting in settings.items())))
                words = set(re.findall(r'u&"|\w+', self.text.lower()))  # U&"..." could spell any name.
                _refuse(words & {'u&"', *connection.exec_driver_sql(_UNSAFE_FUNCTIONS).scalars()})
                connection.exec_driver_sql(_OPEN_CURSOR)
                _refuse(self._hidden.intersection(connection.exec_driver_sql(_TABLES_IN_USE).scalars()))
                result = connection.exec_driver_sql(f"FETCH {self.rows:d} FROM reflexion_result")
                yield list(result.keys())
                yield from result
            finally:
                # Never committed and never reused: some locks outlive a rollback.
                connection.invalidate()


def _refuse(names: Collection[str]) -> None:
    if names:
        raise ValueError(f"access to {min(names)} is prohibited")
