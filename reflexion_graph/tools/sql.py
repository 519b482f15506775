"""Read-only SQL, on langchain-community's `SQLDatabase`."""

import json
import sqlite3
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from reflexion_graph.core.text import shorten
from reflexion_graph.models import redact
from reflexion_graph.tools.read_only import READ_ONLY, Query

if TYPE_CHECKING:
    from langchain_community.utilities import SQLDatabase
    from sqlalchemy import Engine

_MAX_CELL = 500
_MAX_RESULT = 20_000
_TABLES_SHOWN_UNASKED = 12


def sql_tools(database: "SQLDatabase | str", *, max_rows: int = 50, timeout: float = 10) -> list[BaseTool]:
    """`sql_schema` and `sql_query` on SQLite or Postgres, given as a `SQLDatabase` or a SQLAlchemy URL.

    The database refuses any write. A query gives at most `max_rows` rows, and stops after `timeout` seconds.
    """
    if max_rows < 1 or timeout <= 0:
        raise ValueError(f"max_rows and timeout must be above 0, not {max_rows} and {timeout}.")
    sql = _Sql(database, max_rows, timeout)
    return [
        StructuredTool.from_function(
            sql.sql_schema,
            description="Show the columns and a few rows of tables. Name no table to see what there is.",
            handle_tool_error=True,
            metadata={"readOnlyHint": True},
        ),
        StructuredTool.from_function(
            sql.sql_query,
            description=f"Run one read-only {sql.dialect} query, and get at most {max_rows} rows.",
            handle_tool_error=True,
            metadata={"readOnlyHint": True},
        ),
    ]


class _Sql:
    def __init__(self, database: "SQLDatabase | str", max_rows: int, timeout: float) -> None:
        self.dialect = _dialect(database)
        self._database = database
        self._max_rows = max_rows
        self._timeout = timeout
        self._opening = threading.Lock()

    def sql_schema(self, tables: Annotated[str, "Names of tables, separated by commas."] = "") -> str:
        database = self._open()
        known = list(database.get_usable_table_names())
        spelled = {**{name.lower(): name for name in known}, **{name: name for name in known}}
        asked = [name for part in tables.split(",") if (name := part.strip(" \n\"'`"))]
        listed = shorten(f"The tables are: {', '.join(known) or 'none'}.", _MAX_RESULT)
        for name in asked:
            if name.lower() not in spelled:
                raise ToolException(f"There is no table called {name}. {listed}")
        if not asked and not 0 < len(known) <= _TABLES_SHOWN_UNASKED:
            return listed
        names = [spelled.get(name) or spelled[name.lower()] for name in asked]
        return shorten(database.get_table_info(names or None).strip(), _MAX_RESULT)

    def sql_query(self, query: Annotated[str, "One SELECT statement."]) -> str:
        engine, schema = engine_and_schema(self._open())
        from sqlalchemy.exc import DBAPIError

        if not query.strip(" \t\r\n;"):
            raise ToolException("The query is empty.")
        # One row more than is shown, to tell whether there are more.
        request = Query(query, self._max_rows + 1, self._timeout, schema, _hidden_in(query, self._open()))
        try:
            rows = READ_ONLY[self.dialect](engine, request)
            lines = [json.dumps([*map(_cell, row)], ensure_ascii=False) for row in rows]
        except (DBAPIError, sqlite3.Error, ValueError) as error:
            cause = str(getattr(error, "orig", error)).partition("\nCONTEXT:")[0].strip()
            rules = f"Only one statement that reads is allowed, and it may take {self._timeout:g} s."
            raise ToolException(f"The query failed: {shorten(redact(cause), 1_000)}\n{rules}") from error
        if len(lines) == 1:
            lines.append("No rows.")
        elif len(lines) > request.rows:
            lines[-1] = f"Only the first {self._max_rows} rows are shown. Narrow or aggregate the query."
        return shorten("\n".join(lines), _MAX_RESULT)

    def _open(self) -> "SQLDatabase":
        with self._opening:
            if isinstance(self._database, str):
                self._database = _connect(self._database)
            from sqlalchemy import SingletonThreadPool

            engine, _ = engine_and_schema(self._database)
            if isinstance(engine.pool, SingletonThreadPool):
                raise ValueError(
                    "Each thread sees its own in-memory database, and tools run on threads. Use a file, or "
                    "create_engine(url, poolclass=StaticPool, connect_args={'check_same_thread': False})."
                )
            return self._database


def engine_and_schema(database: "SQLDatabase") -> tuple["Engine", str | None]:
    """`SQLDatabase` has no public way to get these."""
    return database._engine, database._schema


def _hidden_in(query: str, database: "SQLDatabase") -> frozenset[str]:
    """The hidden tables that `query` names. It may still read a view that uses one."""
    hidden = database._all_tables.difference(database.get_usable_table_names())
    return frozenset(name for name in hidden if name.lower() in query.lower())


def _dialect(database: "SQLDatabase | str") -> str:
    if not ((isinstance(database, str) and "://" in database) or hasattr(database, "get_table_info")):
        raise TypeError("Give a SQLDatabase, or a SQLAlchemy URL such as sqlite:///shop.db.")
    dialect = (
        database.partition("://")[0].partition("+")[0] if isinstance(database, str) else database.dialect
    )
    if dialect not in READ_ONLY:
        raise ValueError(f"Only {' and '.join(READ_ONLY)} can be made to refuse writes, not {dialect}.")
    return dialect


def _connect(url: str) -> "SQLDatabase":
    try:
        from langchain_community.utilities import SQLDatabase
        from sqlalchemy import make_url
    except ImportError as error:
        raise ImportError("sql_tools needs the `sql` extra: pip install langchain-community") from error
    address = make_url(url)
    # SQLite would make an empty database in place of a mistyped one.
    if address.get_backend_name() == "sqlite" and "uri" not in address.query:
        file = Path(address.database or ":memory:")
        if not file.is_file():
            raise FileNotFoundError(f"There is no SQLite database at {file.absolute()}.")
    return SQLDatabase.from_uri(address, lazy_table_reflection=True)


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, bytes | memoryview):
        return f"<{len(value):,} bytes>"
    return shorten(str(value), _MAX_CELL)
