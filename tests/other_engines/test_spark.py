"""Tables that Spark writes are read right, and Spark sees Lakana's changes for what they are."""

from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.other_engines import comparing
from tests.support.project import tuples

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

ROWS = """SELECT CAST(id AS INT) AS id, concat('k', id % 3) AS kind, named_struct('a', id) AS record
    FROM range({}, {})"""
COLUMNS = "(id INT, kind STRING, record STRUCT<a: BIGINT>) USING iceberg"
ON_READ = ", ".join(
    f"'write.{each}.mode' = 'merge-on-read'" for each in ("delete", "update", "merge")
)
CHANGES = [
    "INSERT INTO {table} " + ROWS.format(0, 100),
    "DELETE FROM {table} WHERE id % 7 = 0",
    "ALTER TABLE {table} ADD PARTITION FIELD bucket(4, id)",
    "UPDATE {table} SET kind = NULL WHERE id % 10 = 1",
    "MERGE INTO {table} t USING (" + ROWS.format(90, 110) + ") s ON t.id = s.id "
    "WHEN MATCHED AND t.id > 95 THEN DELETE WHEN NOT MATCHED THEN INSERT *",
    "ALTER TABLE {table} ALTER COLUMN id TYPE BIGINT",
    "ALTER TABLE {table} RENAME COLUMN record.a TO b",
    "ALTER TABLE {table} ADD COLUMN record.a STRING",
    "ALTER TABLE {table} ADD COLUMN note STRING FIRST",
    "DELETE FROM {table} WHERE id % 11 = 0",
    "INSERT INTO {table} VALUES ('new', 5000000000, 'k1', named_struct('b', 1, 'a', 'x'))",
]
NESTED = "items ARRAY<STRUCT<n: BIGINT>>, pairs MAP<STRING, STRUCT<v: BIGINT>>"


def changed(properties):
    return [
        f"CREATE TABLE {{table}} {COLUMNS} PARTITIONED BY (kind) TBLPROPERTIES ({properties})",
        *CHANGES,
    ]


THEIRS = {
    "copy_on_write": changed("'format-version' = '1'"),
    "position_deletes": changed(f"'format-version' = '2', {ON_READ}"),
    "deletion_vectors": changed(f"'format-version' = '3', {ON_READ}"),
    "imported": [
        f"CREATE TABLE hive (id BIGINT, {NESTED}, kind STRING) USING parquet PARTITIONED BY (kind)",
        "INSERT INTO hive SELECT id, array(named_struct('n', id)), "
        "map('k', named_struct('v', id)), concat('k', id % 3) FROM range(9)",
        f"CREATE TABLE {{table}} (id BIGINT, {NESTED}, kind STRING) USING iceberg "
        f"PARTITIONED BY (kind) TBLPROPERTIES ({ON_READ})",
        "CALL theirs.system.add_files('{table}', 'spark_catalog.default.hive')",
        "ALTER TABLE {table} RENAME COLUMN items.element.n TO m",
        "ALTER TABLE {table} RENAME COLUMN pairs.value.v TO w",
        "INSERT INTO {table} VALUES (20, array(named_struct('m', 1)), NULL, 'k1')",
        "DELETE FROM {table} WHERE id = 4",
    ],
}
FILTERS = ("true", "id = 3", "kind = 'k1'")
CHANGED = ("merged", "replaced")


@pytest.fixture(scope="session")
def spark(bench):
    queries = {}
    for name, statements in THEIRS.items():
        reads = {where: f"SELECT * FROM {{table}} WHERE {where}" for where in FILTERS}
        for key, sql in (dict(enumerate(statements)) | reads).items():
            queries[name, key] = {"sql": sql, "name": f"theirs.n.{name}"}
    for name in CHANGED:
        queries[name] = {"sql": f"SELECT * FROM dev.s.{name}.changes"}
    queries["clean-up"] = {"sql": "CALL dev.system.remove_orphan_files('dev.s.cloned')"}
    return bench.ask("spark", queries)


@pytest.mark.parametrize("name", THEIRS)
def test_lakana_reads_the_rows_that_spark_does_from_its_tables(bench, spark, name):
    for number in range(len(THEIRS[name])):
        comparing.require_answer(spark[name, number])
    location = str(bench.folder / "theirs/n" / name)
    bench.client.tables.create_external(None, f"x.{name}", location=location, format="iceberg")
    for where in FILTERS:
        ours = bench.client.sql(f"FROM x.{name} WHERE {where}")
        assert ours.num_rows
        assert comparing.differences(ours, spark[name, where]) == []


@pytest.mark.parametrize("name", CHANGED)
def test_sparks_changelog_leads_from_each_snapshot_to_the_next(bench, spark, name):
    comparing.require_answer(spark[name])
    changes, rows = tuples(pq.read_table(spark[name])), Counter()
    for snapshot in reversed(bench.client.tables.history(None, f"s.{name}")):
        for *row, kind, _, snapshot_id in changes:
            if snapshot_id == snapshot.snapshot_id:
                rows[tuple(row)] += 1 if kind == "INSERT" else -1
        then = bench.client.sql(f"FROM s.{name} AT (VERSION => {snapshot.snapshot_id})")
        assert rows == Counter(tuples(then))


def test_spark_refuses_to_clean_up_files_that_a_clone_may_need(spark):
    assert "GC is disabled" in Path(f"{spark['clean-up']}.error").read_text()
