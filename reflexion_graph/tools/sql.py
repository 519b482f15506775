"""Read-only SQL tools, on langchain-community's `SQLDatabase`."""

import json
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from reflexion_graph.core.text import shorten
from reflexion_graph.models import redact

if TYPE_CHECKING:
    from langchain_community.utilities import SQLDatabase

_MAX_CELL = 500
_MAX_RESULT = 20_000
_TABLES_SHOWN_UNASKED = 12


def sql_tools(database: "SQLDatabase | str", *, max_rows: int = 50, timeout: float = 10) -> list[BaseTool]:
    """`sql_schema` and `sql_query` on SQLite or Postgres, given as a `SQLDatabase` or a SQLAlchemy URL.

    The database refuses any write. A query gives at most `max_rows` rows, and stops after `timeout` seconds.
    """
    try:
        from reflexion_graph.tools import read_only
    except ImportError as error:
        raise ImportError("sql_tools needs the `sql` extra: pip install langchain-community") from error
    if max_rows < 1 or timeout <= 0:
        raise ValueError(f"max_rows and timeout must be above 0, not {max_rows} and {timeout}.")
    dialect = read_only.dialect_of(database)
    opened = cache(partial(read_only.open_database, database))

    def sql_schema(tables: Annotated[str, "Names of tables, separated by commas."] = "") -> str:
        connected = opened()
        with read_only.one_at_a_time:
            return shorten(_schema(connected, tables), _MAX_RESULT)

    def sql_query(query: Annotated[str, "One SELECT statement."]) -> str:
        # One row more than is shown, to tell whether there are more.
        request = read_only.Query(opened(), query, max_rows + 1, timeout)
        if not query.strip(" \t\r\n;"):
            raise ToolException("The query is empty.")
        try:
            lines = [json.dumps([*map(_cell, row)], ensure_ascii=False) for row in request.run()]
        except read_only.QUERY_ERRORS as error:
            cause = str(getattr(error, "orig", error)).partition("\nCONTEXT:")[0].strip()
            rules = f"Only one statement that reads is allowed, and it may take {timeout:g} s."
            raise ToolException(f"The query failed: {shorten(redact(cause), 1_000)}\n{rules}") from error
        if len(lines) == 1:
            lines.append("No rows.")
        elif len(lines) > request.rows:
            lines[-1] = f"Only the first {max_rows} rows are shown. Narrow or aggregate the query."
        return shorten("\n".join(lines), _MAX_RESULT)

    tool = partial(StructuredTool.from_function, handle_tool_error=True, metadata={"readOnlyHint": True})
    about_schema = "Show the columns and a few rows of tables. Name no table to see what there is."
    about_query = f"Run one read-only {dialect} query, and get at most {max_rows} rows."
    return [tool(sql_schema, description=about_schema), tool(sql_query, description=about_query)]


def _schema(database: "SQLDatabase", tables: str) -> str:
    known = list(database.get_usable_table_names())
    spelled = {name.lower(): name for name in known}
    asked = [name for part in tables.split(",") if (name := part.strip(" \n\"'`"))]
    listed = shorten(f"The tables are: {', '.join(known) or 'none'}.", _MAX_RESULT)
    for name in asked:
        if name.lower() not in spelled:
            raise ToolException(f"There is no table called {name}. {listed}")
    if not asked and not 0 < len(known) <= _TABLES_SHOWN_UNASKED:
        return listed
    names = [name if name in known else spelled[name.lower()] for name in asked]
    return database.get_table_info(names or None).strip()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, bytes | memoryview):
        return f"<{len(value):,} bytes>"
    return shorten(str(value), _MAX_CELL)
