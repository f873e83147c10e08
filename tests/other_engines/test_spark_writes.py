"""Spark, with Iceberg's Java library, writes through `lakana serve --writable`."""

import contextlib
from pathlib import Path

import pytest

from tests.other_engines import comparing
from tests.other_engines.conftest import Bench
from tests.support import serving

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

ON_READ = "'write.delete.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read'"
LANDING = [
    "CREATE NAMESPACE dev.w",
    f"CREATE TABLE dev.w.t (id INT, kind STRING) PARTITIONED BY (kind) TBLPROPERTIES ({ON_READ})",
    "INSERT INTO dev.w.t SELECT id, concat('k', id % 2) FROM range(6)",
    "DELETE FROM dev.w.t WHERE id = 2",
    "UPDATE dev.w.t SET kind = 'new' WHERE id = 3",
    "ALTER TABLE dev.w.t ADD COLUMN note STRING",
    "ALTER TABLE dev.w.t ADD PARTITION FIELD bucket(2, id)",
    "ALTER TABLE dev.w.t WRITE ORDERED BY id",
    "MERGE INTO dev.w.t t USING (SELECT CAST(id AS INT) AS id FROM range(5, 7)) s ON t.id = s.id "
    "WHEN MATCHED THEN UPDATE SET note = 'met' WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
    "CALL dev.system.rewrite_data_files(table => 'w.t', options => map('rewrite-all', 'true'))",
    "CREATE TABLE dev.w.copy AS SELECT id FROM dev.w.t",
    "CREATE OR REPLACE TABLE dev.w.copy AS SELECT kind FROM dev.w.t WHERE id = 3",
    "ALTER TABLE dev.w.copy RENAME TO w.renamed",
    "CREATE TABLE dev.w.dropped (id INT)",
    "DROP TABLE dev.w.dropped",
    "INSERT INTO dev.s.guarded VALUES (2)",
    "ALTER TABLE dev.s.guarded CREATE BRANCH audit",
]
BLOCKED = [
    "INSERT INTO dev.s.guarded.branch_audit VALUES (-1)",
    "UPDATE dev.s.guarded SET n = -2 WHERE n = 2",
    "ALTER TABLE dev.s.guarded RENAME COLUMN n TO m",
    "INSERT INTO dev.s.guarded VALUES (-3)",
]
AFTERWARDS = [
    "INSERT INTO dev.s.guarded.branch_audit VALUES (3)",
    "CALL dev.system.fast_forward('s.guarded', 'main', 'audit')",
]


def test_spark_writes_into_the_lake_and_behind_its_checks(
    project, client, lake, admin_token, tmp_path
):
    checks = {"positive": {"expect": "n > 0"}}
    project.config(checks={"guard": True}).asset(
        "s.guarded", "SELECT 1 AS n", checks=checks
    ).build()
    server = serving.Server(lake, admin_token, tmp_path / "server.log", "--writable")
    with contextlib.closing(server):
        queries = {sql: {"sql": sql} for sql in (*LANDING, *BLOCKED, *AFTERWARDS)}
        answers = Bench(tmp_path, client, server).ask("spark", queries)
    for sql in (*LANDING, *AFTERWARDS):
        comparing.require_answer(answers[sql])
    for sql in BLOCKED:
        assert "s.guarded/positive" in Path(f"{answers[sql]}.error").read_text()
    assert project.rows("FROM w.t ORDER BY id") == [
        (0, "k0", None),
        (1, "k1", None),
        (3, "new", None),
        (4, "k0", None),
        (5, "k1", "met"),
        (6, None, None),
    ]
    assert [table.name for table in client.tables.list(None, "w")] == ["w.renamed", "w.t"]
    assert project.rows("FROM w.renamed") == [("new",)]
    assert project.rows("FROM s.guarded ORDER BY n") == [(1,), (2,), (3,)]
    blocked = "SELECT count(*) FROM system.runs WHERE trigger = 'write' AND status = 'failed'"
    assert project.rows(blocked) == [(len(BLOCKED),)]  # so none was tried again
    assert project.rows("FROM check_rows('last', 'positive')") == [(-3,)]
    client.maintenance.run(None, keep_days=0, keep_last=1, older_than_hours=0)
    assert project.rows("SELECT count(*) FROM w.t, s.guarded") == [(18,)]
