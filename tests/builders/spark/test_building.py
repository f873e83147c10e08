"""Assets on Spark: checks, increments, partitions and time limits."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.handmade import Handmade, column
from tests.support.outside import outside_table

pytestmark = [pytest.mark.spark, pytest.mark.timeout(600)]


def test_a_check_on_spark_blocks_the_publish(on_spark):
    checks = {"has_id": {"not_null": "id"}, "one_each": {"unique": "id"}}
    on_spark.asset("s.t", "SELECT 1 AS id", checks=checks)
    assert on_spark.build().status == "succeeded"
    run = on_spark.asset("s.t", "FROM (VALUES (2), (2), (NULL)) v(id)", checks=checks).build()
    assert [check.failing_rows for check in run.task("s.t").checks] == [1, 1]
    assert on_spark.rows("FROM s.t") == [(1,)]


def test_sparks_own_sql_is_taken_as_it_is(on_spark):
    on_spark.asset("raw.t", "SELECT 2.5 AS x, [1, 2] AS xs", engine="duckdb")
    sql = "SELECT CAST(a.x AS INT) AS cut, explode(t.xs) AS e FROM raw.t a CROSS JOIN raw.t"
    on_spark.asset("s.t", sql, dialect="spark").check("s.t/cut", "FROM s.t WHERE cut // 2 <> 1")
    on_spark.asset("s.bad", "SELECT nope FROM raw.t", dialect="spark")
    on_spark.asset("s.unsafe", "SELECT forall(array(1), e -> e IN (SELECT 1)) a", dialect="spark")
    run = on_spark.build()
    assert "`nope` cannot be resolved" in run.task("s.bad").error_message
    assert "a subquery within a lambda" in run.task("s.unsafe").error_message
    assert on_spark.rows("FROM s.t ORDER BY e") == [(2, 1), (2, 2)]


def test_buckets_and_a_sort_order_are_written_too(on_spark, client, outside_rows):
    layout = {"partition_by": ["bucket(2, id)"], "sort_by": ["id desc"]}
    merge = {"materialize": "incremental", "unique_key": "id"}
    for count in (4, 6):
        sql = f"SELECT id FROM range({count})"
        on_spark.asset("s.t", sql, dialect="spark", **merge, **layout).build()
    location = client.tables.get(None, "s.t").metadata_location
    assert [outside_rows(location, row_filter=f"id = {n}") for n in (0, 5)] == [[(0,)], [(5,)]]
    assert {task.file.sort_order_id for task in outside_table(location).scan().plan_files()} == {1}


def test_a_column_that_only_the_partition_holds_is_not_read_as_null(on_spark, client, tmp_path):
    for name, held in (("whole", {1: [1], 2: [7]}), ("partial", {1: [1]})):
        columns = [column(1, "id", "long"), column(2, "part", "long")]
        table = Handmade(tmp_path / name, columns, (2, "long"))
        table.rows(held, partition=[7])
        table.commit()
        client.tables.create_external(
            None, f"x.{name}", location=str(table.folder), format="iceberg"
        )
    assert on_spark.asset("s.t", "FROM x.whole").build().status == "succeeded"
    assert on_spark.rows("FROM s.t") == [(1, 7)]
    said = on_spark.asset("s.t", "FROM x.partial").error("deploy").message
    assert "without some of its columns" in said


def test_a_merge_rewrites_only_the_partitions_that_change(on_spark, client, outside_rows):
    def build(rows):
        sql = f"SELECT id, d::DATE AS d, v FROM (VALUES {rows}) v(id, d, v)"
        settings = {"materialize": "incremental", "unique_key": "id", "partition_by": ["month(d)"]}
        return on_spark.asset("s.t", sql, **settings).build().task("s.t")

    def files():
        table = outside_table(client.tables.get(None, "s.t").metadata_location)
        return {task.file.file_path: task.file.partition[0] for task in table.scan().plan_files()}

    build("(1, '2024-01-01', -0.05), (2, '2024-02-01', 0.10), (NULL, '2024-02-02', 0.20)")
    before = files()
    assert build("(1, '2024-01-01', -0.05), (NULL, '2024-02-02', 0.30)").rows_written == 1
    assert [month for path, month in files().items() if path in before] == [54 * 12]
    assert "1 key repeated" in build("(1, '2024-01-01', 0.1), (1, '2024-01-01', 0.2)").error_message
    assert on_spark.rows("SELECT id, v::VARCHAR FROM s.t ORDER BY id") == [
        (1, "-0.05"),
        (2, "0.10"),
        (None, "0.30"),
    ]
    location = client.tables.get(None, "s.t").metadata_location
    assert outside_rows(location, row_filter="v < 0.00") == [
        (1, date(2024, 1, 1), Decimal("-0.05"))
    ]
    assert len(list(outside_table(location).scan(row_filter="v < 0.00").plan_files())) == 1


def test_an_increment_adds_newer_rows_and_a_dropped_column_stays_dropped(on_spark):
    settings = {"materialize": "incremental", "incremental_key": "id", "evolve_schema": True}
    for sql in ("SELECT 1 id, 'a' v", "FROM (VALUES (1), (2)) v(id)", "SELECT 3 id, 'c' v"):
        on_spark.asset("s.t", sql, **settings).build()
    on_spark.asset("s.copy", "FROM s.t").build()
    assert on_spark.rows("FROM s.copy ORDER BY id") == [(1, None), (2, None), (3, "c")]
    run = on_spark.asset("s.t", "SELECT NULL::INT id, 'd' v", **settings).build()
    assert "is the incremental_key, and a row has NULL" in run.task("s.t").error_message


def test_a_time_limit_stops_the_job(on_spark):
    on_spark.asset("s.t", "SELECT 1 AS id").build()
    sql = "SELECT max(hash(id)) AS id FROM range(1000000000000)"
    run = on_spark.asset("s.t", sql, dialect="spark", timeout="3s").build()
    assert "time limit" in run.task("s.t").error_message
    # Both of the session's threads would still be busy.
    assert on_spark.asset("s.t", "SELECT 2 AS id", timeout="1m").build().status == "succeeded"


def test_an_unreachable_cluster_is_named_and_tried_again(project, dead_endpoint, monkeypatch):
    address = dead_endpoint.replace("http", "sc")
    monkeypatch.setenv("LAKANA_SPARK__REMOTE", f"{address}/;x-key=hunter22")
    project.asset("s.t", "SELECT 1 AS id", engine="spark", retries=1, retry_delay=0)
    task = project.build().task("s.t")
    assert f"Spark at {address[5:]} cannot be reached (no answer" in task.error_message
    assert (task.attempt, "hunter22" in task.error_message) == (2, False)


def test_a_lookback_takes_late_changes_and_no_older_ones(on_spark):
    settings = {"incremental_key": "d", "unique_key": "d", "lookback": "2d"}
    for value in ("old", "new"):
        days = "(VALUES (DATE '2024-01-01'), (DATE '2024-01-03'), (DATE '2024-01-05')) v(d)"
        sql = f"SELECT d, '{value}' AS v FROM {days}"
        on_spark.asset("s.t", sql, materialize="incremental", **settings).build()
    assert on_spark.rows("SELECT v FROM s.t ORDER BY d") == [("old",), ("new",), ("new",)]


def test_an_empty_table_and_a_path_with_odd_characters_are_read(on_spark, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKANA_LAKE", str(tmp_path / "a b[1]{%20}"))
    on_spark.asset("raw.none", "SELECT 1 AS id WHERE false", engine="duckdb")
    for value in (1, 2):
        sql = f"SELECT 1 AS id, count(*) + {value} AS n FROM raw.none"
        checks = {"has_n": {"not_null": "n"}}
        on_spark.asset("s.t", sql, materialize="incremental", unique_key="id", checks=checks)
        assert on_spark.build().task("s.t").error_message is None
    assert on_spark.rows("FROM s.t") == [(1, 2)]


def test_a_spark_with_no_s3_driver_says_so(on_spark, s3_lake):
    assert "hadoop-aws" in on_spark.asset("s.t", "SELECT 1 AS id").build().task("s.t").error_message


def test_bad_rows_are_quarantined_once(on_spark):
    checks = {"short": {"expect": "len(tags) < 2", "on_failure": "quarantine"}}
    settings = {"materialize": "incremental", "unique_key": "id", "checks": checks}
    for count in (3, 4):
        run = on_spark.asset(
            "s.t", f"SELECT id, range(id) AS tags FROM range({count}) r(id)", **settings
        ).build()
        assert run.task("s.t").error_message is None
    assert on_spark.rows("FROM s.t ORDER BY id") == [(0, []), (1, [0])]
    assert on_spark.rows("SELECT id FROM s.t__quarantine ORDER BY id") == [(2,), (3,)]


def test_a_field_within_a_list_is_written_by_its_name_and_read_by_its_id(on_spark):
    settings = {"materialize": "incremental", "incremental_key": "id", "evolve_schema": True}
    for n, fields in enumerate(("'a': 1, 'b': 'old'", "'a': 2", "'b': 'new', 'a': 3")):
        sql = f"SELECT {n} AS id, [{{{fields}}}] AS l, MAP {{1: {{{fields}}}}} AS m"
        on_spark.asset("raw.t", sql, **settings).asset("duck.t", sql, engine="duckdb", **settings)
        on_spark.build()
    on_spark.asset("s.t", "FROM raw.t").build("--select", "s.t")
    assert len(rows := on_spark.rows("FROM duck.t ORDER BY l[1].a")) == 3
    assert on_spark.rows("FROM s.t ORDER BY l[1].a") == rows
