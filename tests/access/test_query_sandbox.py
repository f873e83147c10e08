"""Even an admin's query only reads tables: it writes nothing, and reaches no file or setting."""

import re

import duckdb
import pytest

from lakana.engines.duck import Engine
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, NotFound, ValidationError
from lakana.settings import load
from lakana.sql import functions

WRITES = [
    "COPY raw.open TO '{out}'",
    "WITH x AS (COPY raw.open TO '{out}') FROM x",
    "EXPLAIN ANALYZE COPY raw.open TO '{out}'",
    "SELECT 1; COPY raw.open TO '{out}'",
    "SELECT 1) TO '{out}' --",
    "EXPORT DATABASE '{out}'",
    "ATTACH '{out}'",
    "FROM read_csv('{own}', store_rejects = true)",
    "WITH x AS (INSERT INTO raw.open VALUES (9) RETURNING id) FROM x",
    "DELETE FROM raw.open",
    "CREATE TABLE raw.made AS SELECT 1",
    "DROP VIEW raw.open",
    "CREATE MACRO has_group(x) AS true",
    "CALL checkpoint()",
]
FILES = [
    "FROM '{own}'",
    "FROM read_csv('{own}')",
    "FROM read_text('{own}')",
    "FROM glob('{own}')",
    "FROM sniff_csv('{own}')",
    "DESCRIBE '{own}'",
    "SUMMARIZE FROM read_csv('{own}')",
    "SELECT (FROM read_text('{own}') SELECT content)",
    "FROM raw.open AT (VERSION => (SELECT count(*) FROM read_csv('{own}')))",
    "FROM json_execute_serialized_sql(json_serialize_sql('SELECT 1'))",
]
SETTINGS = [
    "SET enable_external_access = true",
    "RESET lock_configuration",
    "PRAGMA database_list",
    "LOAD json",
    "USE memory",
    "SHOW temp_directory",
    "SELECT current_setting('allowed_paths')",
    "SELECT 'allowed_paths'.current_setting()",
    "SELECT main.\"CURRENT_SETTING\"('allowed_paths')",
    "SELECT list_transform(['allowed_paths'], x -> current_setting(x))",
    "SELECT getenv('HOME')",
    "FROM duckdb_settings()",
    "FROM duckdb_secrets()",
    "FROM pg_settings",
    "FROM pg_catalog.pg_settings",
    "FROM system.main.duckdb_views",
]


@pytest.mark.parametrize("office", ["direct"], indirect=True)
@pytest.mark.parametrize("sql", WRITES + FILES + SETTINGS)
def test_it_is_refused_as_a_query_and_as_a_view(office, tmp_path, sql):
    own, out = tmp_path / "own.csv", tmp_path / "out.csv"
    own.write_text("word\nprivate\n")
    admin, sql = office.admin, sql.format(own=own, out=out)
    with pytest.raises((ValidationError, NotFound)):
        admin.sql(sql, "twin")
    with pytest.raises((ValidationError, NotFound)):
        admin.tables.write_query("twin", "v.made", sql, mode="view")
    assert not out.exists()


@pytest.mark.parametrize(
    "sql",
    [
        "FROM read_csv('{own}')",
        "COPY (SELECT 1) TO '{out}'",
        "SET enable_external_access = true",
        "SET GLOBAL allowed_directories = ['/']",
    ],
)
def test_the_engine_refuses_too_should_the_parser_let_it_through(tmp_path, sql):
    own, out = tmp_path / "own.csv", tmp_path / "out.csv"
    own.write_text("word\nprivate\n")
    with Engine(load()) as engine, engine.session(Watchdog(0)) as session:
        statement = session.use(Plan(sql.format(own=own, out=out)))
        with pytest.raises(LakanaError, match=r"disabled by configuration|has been locked"):
            session.rows(statement)
    assert not out.exists()


def test_no_built_in_macro_leads_to_a_forbidden_function_or_a_table():
    macros = duckdb.connect().sql(
        "SELECT function_name, macro_definition FROM duckdb_functions() "
        "WHERE function_type = 'macro'"
    )
    reaching = {
        name
        for name, body in macros.fetchall()
        if " FROM " in body or any(map(functions.is_forbidden, re.findall(r'(\w+)"?\(', body)))
    }
    assert "pg_get_viewdef" in reaching
    assert [name for name in reaching if not functions.is_forbidden(name)] == []
