"""`lakana sql --write`, held against DuckDB running the same statement on a table of its own."""

import duckdb
import pytest

from lakana.errors import LakanaError, PermissionDenied
from tests.support import serving
from tests.support.outside import outside_table
from tests.support.project import tuples

ROWS = """SELECT i::INT AS id, nullif(i % 3, 0) AS "a b", (i * 1.25)::DECIMAL(9, 2) AS price,
    'n' || i AS name, [i] AS tags FROM range({}, {}) r(i)"""
NEW = "(FROM (VALUES (2, 'two'), (11, 'eleven'), (40, 'new'), (NULL, 'none')) v(id, name))"
STATEMENTS = [
    "UPDATE s.t SET price = price * 2, name = NULL WHERE id = 7",
    'UPDATE s.t x SET ("a b", name) = (id, x."a b"::TEXT) WHERE "a b" IS DISTINCT FROM 1;',
    "UPDATE s.t SET name = CASE WHEN id IS DISTINCT FROM 3 THEN 'a, b' END, tags = [1, 2] -- all",
    f"UPDATE s.t SET name = n.name FROM {NEW} n WHERE t.id = n.id",
    "WITH top AS (SELECT max(id) AS id FROM s.t) UPDATE s.t SET id = -id WHERE id IN (FROM top)",
    "UPDATE s.t SET id = 0 WHERE id > 1000",
    "INSERT INTO s.t (name, id) VALUES ('x', 20), ('y', '21')",
    "UPDATE s.t SET tags = '[3, NULL]' WHERE id = 20",
    "INSERT INTO s.t BY NAME SELECT 1.5 AS price, 22 AS id",
    "insert into S.T (select * replace (id + 100 as id) from s.t where id < 3)",
    f"MERGE INTO s.t USING {NEW} AS n ON t.id = n.id "
    "WHEN MATCHED AND CASE WHEN n.id = 2 THEN true END THEN DELETE "
    "WHEN MATCHED THEN UPDATE SET name = upper(n.name) "
    "WHEN NOT MATCHED AND id IS NULL THEN DO NOTHING "
    "WHEN NOT MATCHED THEN INSERT (id, name) VALUES (id, name) "
    "WHEN NOT MATCHED BY SOURCE AND t.id = 5 THEN UPDATE SET price = 0",
    f"MERGE INTO s.t USING ({ROWS.format(9, 14)}) USING (id) "
    "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "DELETE FROM s.t USING range(8) r(n) WHERE id = n // 2",
    'DELETE FROM "s"."t" WHERE "a b" = 2',
    "DELETE FROM s.t",
    "INSERT INTO s.t VALUES (1, 1, 1, 'again', NULL)",
]
REFUSED = {
    "UPDATE s.t SET id = n FROM range(2) r(n)": "matches 15 rows of s.t more than once",
    "MERGE INTO s.t USING range(2) r ON id = 1 WHEN MATCHED THEN DELETE": "more than once",
    "DELETE FROM s.t WHERE idd = 1": "idd",
    "UPDATE s.t SET nmae = 'x'": "not a column. Did you mean",
    "UPDATE s.t SET id = 1, ID = 2": "twice",
    "UPDATE s.t SET id = 1.5": "would be rounded",
    "UPDATE s.t SET price = '1.001'": "would be rounded",
    "UPDATE s.t SET tags = [1, 2.5]": "would be rounded",
    "UPDATE s.t SET id = name": "Conversion",
    "INSERT INTO s.t VALUES (1)": "1 value for 5 columns",
    "INSERT INTO s.t (id) VALUES (1) RETURNING id": "RETURNING",
    "INSERT INTO s.t (id) VALUES (1) ON CONFLICT DO NOTHING": "Use MERGE",
    "INSERT INTO s.t (name) FROM read_csv('rows.csv')": "cannot read the file",
    "DELETE FROM s.t; DELETE FROM s.t": "more than one statement",
    "DELETE FROM s.t\nWHERE = 1": "Line 2",
    "DELETE FROM s.missing": "no table",
    "DELETE FROM system.runs": "Only Lakana writes",
    "DROP TABLE s.t": "one INSERT, UPDATE, DELETE or MERGE",
    "TRUNCATE s.t": "Use DELETE FROM",
    "CREATE TABLE s.u AS FROM s.t": "--into TABLE",
    "FROM s.t": "one INSERT, UPDATE, DELETE or MERGE",
}


@pytest.fixture
def table(client):
    for start in (0, 5, 10):
        client.tables.write_query(None, "s.t", ROWS.format(start, start + 5), mode="append")


def test_each_statement_leaves_the_rows_that_duckdb_would(table, client):
    oracle = duckdb.connect()
    oracle.execute(f"CREATE SCHEMA s; CREATE TABLE s.t AS {ROWS.format(0, 15)}")
    columns = client.tables.get(None, "s.t").columns
    for statement in STATEMENTS:
        ((count,),) = oracle.execute(statement).fetchall()
        done = client.tables.execute(None, statement)
        rows = "FROM s.t ORDER BY ALL"
        assert tuples(client.sql(rows)) == oracle.execute(rows).fetchall(), statement
        assert done.rows_inserted + done.rows_updated + done.rows_deleted == count, statement
        assert done.columns == columns


def test_a_wrong_statement_names_its_cause_and_changes_nothing(table, client):
    before = client.tables.history(None, "s.t")
    for statement, cause in REFUSED.items():
        with pytest.raises(LakanaError, match=cause):
            client.tables.execute(None, statement)
    assert client.tables.history(None, "s.t") == before


def test_one_row_costs_one_file_and_one_snapshot(any_lake, table, cli, client, outside_rows):
    def files():
        scan = outside_table(client.tables.get(None, "s.t").metadata_location).scan()
        return {task.file.file_path for task in scan.plan_files()}

    before = files()
    assert "--write" in cli.error("sql", "UPDATE s.t SET id = 70 WHERE id = 7").message
    done = cli.json("sql", "--write", "UPDATE s.t SET id = 70 WHERE id = 7")
    assert (done.rows_inserted, done.rows_updated, done.rows_deleted) == (0, 1, 0)
    assert (len(before - files()), len(files() - before)) == (1, 1)
    assert len(client.tables.history(None, "s.t")) == 4
    assert len(outside_rows(done.metadata_location)) == 15


def test_a_caller_under_a_policy_or_with_no_grant_is_refused(table, client, cli, chosen_lake):
    masked, reader = (
        serving.Caller(serving.token_for(client, name, role), lake=chosen_lake)
        for name, role in (("masked", "DATA_ENGINEER"), ("reader", "ANALYST"))
    )
    cli.json("column-mask", "create", "s.t", "name", "--expression", "'x'", "--principal", "masked")
    for caller in (masked, reader):
        with pytest.raises(PermissionDenied):
            caller.tables.execute(None, "DELETE FROM s.t WHERE name = 'n1'")
