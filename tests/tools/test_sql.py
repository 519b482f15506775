import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from langchain_community.utilities import SQLDatabase
from sqlalchemy import StaticPool, create_engine, inspect

from reflexion_graph.tools import sql_tools

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
WRITES = [
    "DELETE FROM orders",
    "DELETE FROM orders RETURNING id",
    "/* SELECT */ UPDATE orders SET total = 0",
    "WITH one AS (SELECT 9) INSERT INTO orders (id) SELECT * FROM one",
    "DROP TABLE orders",
    "ALTER TABLE orders ADD note text",
    "CREATE TABLE copy AS SELECT * FROM orders",
    "CREATE TEMP TABLE copy (id integer)",
    "SELECT 1; DELETE FROM orders",
    "COMMIT; DELETE FROM orders; COMMIT",
    "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
    "VACUUM",
]


POSTGRES = [pytest.param(kind, marks=pytest.mark.integration) for kind in ("postgres", "postgres-autocommit")]
SQLITE = ["sqlite", "sqlite-in-memory"]


@pytest.fixture(params=[*SQLITE, *POSTGRES])
def engine(request, tmp_path):
    match request.param:
        case "sqlite":
            engine = create_engine(f"sqlite:///{tmp_path}/shop.db")
        case "sqlite-in-memory":
            engine = create_engine(
                "sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False}
            )
        case "postgres":
            engine = create_engine(request.getfixturevalue("postgres_url"))
        case "postgres-autocommit":
            engine = create_engine(request.getfixturevalue("postgres_url"), isolation_level="AUTOCOMMIT")
    execute(
        engine,
        "CREATE TABLE orders (id integer, customer text, total integer)",
        "INSERT INTO orders VALUES (1, 'Åse', 30), (2, 'Bo', 12), (3, NULL, 5)",
    )
    yield engine
    engine.dispose()


def execute(engine, *statements):
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def contents(engine):
    with engine.connect() as connection:
        return inspect(engine).get_table_names(), connection.exec_driver_sql("SELECT * FROM orders").all()


def ask(engine, query, **settings):
    return sql_tools(SQLDatabase(engine), **settings)[1].invoke(query)


@pytest.mark.parametrize(
    ("query", "result"),
    [
        (
            "SELECT customer, total FROM orders WHERE id <> 2;",
            '["customer", "total"]\n["Åse", 30]\n[null, 5]',
        ),
        ("SELECT id FROM orders WHERE id > 9", '["id"]\nNo rows.'),
        ("SELECT 'DROP; 5% :a %s $$ ?' AS note -- delete", '["note"]\n["DROP; 5% :a %s $$ ?"]'),
    ],
)
def test_a_query_gives_its_columns_and_rows(engine, query, result):
    assert ask(engine, query) == result


def assert_refused(engine, query):
    before = contents(engine)
    assert ask(engine, query).startswith("The query failed")
    assert contents(engine) == before


@pytest.mark.parametrize("query", WRITES)
def test_the_database_refuses_a_write(engine, query):
    assert_refused(engine, query)


@pytest.mark.parametrize("engine", SQLITE, indirect=True)
@pytest.mark.parametrize(
    "query",
    [
        "PRAGMA query_only = OFF",
        "PRAGMA user_version = 7",
        "PRAGMA journal_mode = WAL",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "BEGIN EXCLUSIVE",
        "ANALYZE",
        "SELECT zeroblob(900000000)",
    ],
)
def test_sqlite_refuses_its_own_ways_to_write(engine, query):
    assert_refused(engine, query)
    assert not Path("other.db").exists()


@pytest.mark.parametrize("engine", POSTGRES, indirect=True)
@pytest.mark.parametrize(
    "query",
    [
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copy FROM orders",
        "SELECT wipe()",
        "SELECT nextval('numbers')",
        "SELECT set_config('transaction_read_only', 'off', true), wipe()",
        "SET TRANSACTION READ WRITE",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "DO $$ BEGIN DELETE FROM orders; END $$",
        "COPY orders TO STDOUT",
    ],
)
def test_postgres_refuses_its_own_ways_to_write(engine, query):
    execute(
        engine,
        "CREATE SEQUENCE numbers",
        "CREATE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; END'",
    )
    assert_refused(engine, query)


@pytest.mark.parametrize("engine", POSTGRES, indirect=True)
def test_postgres_looks_in_the_schema_that_the_database_names(engine):
    execute(
        engine,
        'CREATE SCHEMA "Old"',
        'CREATE TABLE "Old".orders AS SELECT 7 AS id',
    )
    _, query = sql_tools(SQLDatabase(engine, schema="Old"))
    assert query.invoke("SELECT id FROM orders") == '["id"]\n[7]'


@pytest.mark.parametrize("engine", SQLITE, indirect=True)
def test_sqlite_still_reads_its_schema_json_and_full_text(engine):
    execute(engine, "CREATE VIRTUAL TABLE notes USING fts5(body)", "INSERT INTO notes VALUES ('late parcel')")
    assert "customer" in ask(engine, "PRAGMA table_info(orders)")
    assert ask(engine, "SELECT value FROM json_each('[4]')").endswith("[4]")
    assert ask(engine, "SELECT body FROM notes('parcel')").endswith('["late parcel"]')


def test_the_application_can_still_write_afterwards(engine):
    ask(engine, "SELECT 1")
    ask(engine, "DELETE FROM orders")
    execute(engine, "DELETE FROM orders")
    assert contents(engine)[1] == []


def test_rows_are_capped_without_computing_the_rest(engine):
    assert ask(engine, ENDLESS.format("i"), max_rows=2).splitlines()[1:] == [
        "[1]",
        "[2]",
        "Only the first 2 rows are shown. Narrow or aggregate the query.",
    ]
    assert "Only the first" not in ask(engine, "SELECT * FROM orders", max_rows=3)


def test_time_is_capped(engine):
    assert "statement timeout" in ask(engine, ENDLESS.format("count(*)"), timeout=0.05)


def test_a_long_value_is_shortened(engine):
    assert len(ask(engine, f"SELECT '{'x' * 9_000}' AS long")) < 600


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT totl FROM orders", "totl"),
        (" ;", "empty"),
        ("SELECT '\0'", "failed"),
        ("SELECT '\ud800'", "failed"),
    ],
)
def test_a_mistake_is_told_to_the_model(engine, query, cause):
    assert cause in ask(engine, query)


def test_concurrent_queries_are_all_guarded(engine):
    _, query = sql_tools(SQLDatabase(engine))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(query.invoke, ["SELECT count(*) FROM orders", "DELETE FROM orders"] * 12))
    assert all(result.endswith("[3]") for result in results[::2])
    assert all(result.startswith("The query failed") for result in results[1::2])


def test_the_schema_shows_columns_and_names_the_tables_after_a_mistake(engine):
    schema, _ = sql_tools(SQLDatabase(engine))
    assert "customer TEXT" in schema.invoke({})
    assert schema.invoke("Orders") == schema.invoke({})
    assert schema.invoke("order") == "There is no table called order. The tables are: orders."


@pytest.mark.parametrize("engine", SQLITE, indirect=True)
def test_schemas_that_are_asked_for_at_once_are_whole(engine):
    columns = ", ".join(f"column{number} integer" for number in range(200))
    execute(engine, f"CREATE TABLE wide ({columns})")
    for _ in range(5):
        schema, _ = sql_tools(SQLDatabase(engine, lazy_table_reflection=True))
        shown = schema.batch([{"tables": "wide"}] * 4)
        assert all("column199 INTEGER" in each for each in shown)


def test_a_url_is_opened_on_first_use_and_a_missing_file_is_not_made():
    _, query = sql_tools("sqlite:///shop.db")
    with pytest.raises(FileNotFoundError, match="no SQLite database"):
        query.invoke("SELECT 1")
    assert not Path("shop.db").exists()
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    assert query.invoke("SELECT count(*) AS n FROM orders") == '["n"]\n[0]'


def test_an_in_memory_database_that_threads_cannot_share_is_refused():
    with pytest.raises(ValueError, match="StaticPool"):
        ask(create_engine("sqlite://"), "SELECT 1")


@pytest.mark.parametrize(
    ("database", "cause"),
    [("mysql+pymysql://localhost/shop", "refuse writes, not mysql"), ("shop.db", "sqlite:///shop.db")],
)
def test_a_database_that_cannot_be_guarded_is_refused_at_once(database, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        sql_tools(database)


def test_langchain_still_keeps_the_engine_and_the_schema_in_the_private_attributes_that_we_read():
    engine = create_engine("sqlite://")
    database = SQLDatabase(engine, schema="main")
    assert (database._engine, database._schema) == (engine, "main")


@pytest.mark.parametrize("hiding", [{"include_tables": ["orders"]}, {"ignore_tables": ["Pay"]}])
def test_a_hidden_table_cannot_be_queried(engine, hiding):
    execute(engine, 'CREATE TABLE "Pay" AS SELECT 9000 AS amount')
    _, query = sql_tools(SQLDatabase(engine, **hiding))

    assert "is prohibited" in query.invoke('SELECT (SELECT amount FROM "Pay") FROM orders')
    assert query.invoke('SELECT count(*) FROM "Pay"').startswith("The query failed")
    assert query.invoke("SELECT sum(total) AS pay FROM orders") == '["pay"]\n[47]'


@pytest.mark.parametrize("engine", POSTGRES, indirect=True)
@pytest.mark.parametrize(
    "call",
    [
        "LO_EXPORT(1, 'made')",
        "pg_read_file('PG_VERSION')",
        """U&"pg_rea\\0064_file"('PG_VERSION')""",
        "query_to_xml('SELECT pg_rea' || 'd_file(''PG_VERSION'')', true, true, '')",
    ],
)
def test_postgres_calls_no_function_that_acts_outside_the_transaction(engine, call):
    assert "is prohibited" in ask(engine, f"SELECT {call}")
    assert ask(engine, "SELECT random() < 2 AS yes, now() IS NULL AS no").endswith("[true, false]")


def test_both_tools_say_that_they_only_read():
    assert [tool.metadata for tool in sql_tools("sqlite:///shop.db")] == [{"readOnlyHint": True}] * 2
