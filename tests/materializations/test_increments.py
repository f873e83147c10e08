"""Incremental assets, schema evolution, partitions and pruning."""

import os
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.outside import outside_rows, outside_table, rust_rows


@pytest.fixture
def build(project):
    """Builds `s.t` incrementally from that query, and gives its task."""

    def run(sql, *flags, **settings):
        return (
            project.asset("s.t", sql, materialize="incremental", **settings)
            .build(*flags)
            .task("s.t")
        )

    return run


@pytest.fixture
def rows(project, client):
    def read():
        ours = project.rows("FROM s.t")
        theirs = outside_rows(client.tables.get("dev", "s.t").metadata_location)
        assert sorted(ours, key=repr) == sorted(theirs, key=repr)
        return sorted(ours, key=repr)

    return read


@pytest.fixture
def files(client):
    def paths(**scan):
        table = outside_table(client.tables.get("dev", "s.t").metadata_location)
        return {task.file.file_path for task in table.scan(**scan).plan_files()}

    return paths


def test_an_incremental_key_appends_what_is_above_the_maximum(any_lake, build, rows):
    build("FROM (VALUES (1, 'a'), (2, 'b')) v(n, x)", incremental_key="n")
    task = build("FROM (VALUES (0, 'late'), (2, 'tied'), (3, 'c')) v(n, x)", incremental_key="n")
    assert (task.rows_written, rows()) == (1, [(1, "a"), (2, "b"), (3, "c")])


def test_a_unique_key_merges(any_lake, build, rows):
    build("FROM (VALUES (1, 'a'), (2, 'b')) v(id, x)", unique_key=["id"])
    task = build("FROM (VALUES (2, 'B'), (3, 'c')) v(id, x)", unique_key=["id"])
    assert (task.rows_written, rows()) == (2, [(1, "a"), (2, "B"), (3, "c")])


def test_a_merge_rewrites_only_the_files_that_hold_a_changed_key(build, files, rows):
    seen = []
    for n in range(3):
        build(f"SELECT range AS id, 0 AS x FROM range({n * 10}, {n * 10 + 10})", unique_key=["id"])
        seen.append(files())
    task = build("SELECT range AS id, (range = 15)::INT AS x FROM range(30)", unique_key=["id"])
    assert seen[2] - files() == seen[1] - seen[0]
    assert (task.rows_written, len(rows()), (15, 1) in rows()) == (1, 30, True)


@pytest.mark.parametrize(
    ("key", "lookback", "merged"),
    [
        ("n", 0, [3]),
        ("n", 1, [2, 3]),
        ("DATE '2024-01-01' + n::INT", "1d", [2, 3]),
        ("TIMESTAMPTZ '2024-01-01' + to_hours(n)", "90m", [2, 3]),
    ],
)
def test_a_lookback_merges_from_that_far_before_the_maximum(build, project, key, lookback, merged):
    settings = {"unique_key": ["n"], "incremental_key": "k", "lookback": lookback}
    for version in (1, 2):
        build(f"SELECT n, {key} AS k, {version} AS version FROM range(4) r(n)", **settings)
    assert project.rows("SELECT list(n ORDER BY n) FROM s.t WHERE version = 2") == [(merged,)]


def test_nulls_in_a_unique_key_match_each_other(build, rows):
    for n in (1, 2):
        build(f"SELECT 'x' a, NULL::INT b, {n} n", unique_key=["a", "b"])
    assert rows() == [("x", None, 2)]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("sql", "settings"),
    [
        ("FROM (VALUES (1, 'p'), (1, 'q')) v(id, x)", {"unique_key": ["id"]}),
        ("FROM (VALUES (5, 'p'), (NULL, 'q')) v(id, x)", {"incremental_key": "id"}),
    ],
)
def test_a_repeated_or_missing_key_fails_the_task_at_once(build, cli, sql, settings, first):
    if not first:
        build("SELECT 0 AS id, 'o' AS x", **settings)
    task = build(sql, **settings)
    assert (task.status, task.attempt) == ("failed", 1)
    assert next(iter(settings)) in task.error_message
    assert [table.row_count for table in cli.json("table", "list")] == ([] if first else [1])


def test_new_columns_wider_types_and_another_letter_case_are_taken(build, rows, client):
    build("SELECT 1 AS UserId, 1.5::FLOAT AS f, 1.5 AS d, {'a': 1} AS s", unique_key=["userid"])
    wider = "SELECT 2::BIGINT userid, 2.5::DOUBLE f, 125.5 d, {'a': 2, 'b': 'x'} s, 'new' extra"
    build(wider, unique_key=["userid"])
    assert [(column.name, column.type) for column in client.tables.get("dev", "s.t").columns] == [
        ("UserId", "long"),
        ("f", "double"),
        ("d", "decimal(4,1)"),
        ("s", "struct<a: int, b: string>"),
        ("extra", "string"),
    ]
    assert rows() == [
        (1, 1.5, 1.5, {"a": 1, "b": None}, None),
        (2, 2.5, 125.5, {"a": 2, "b": "x"}, "new"),
    ]


def test_dropping_a_column_needs_leave_and_its_name_then_starts_afresh(build, rows):
    build("SELECT 1 AS id, 'old' AS v, {'a': 1, 'b': 'old'} AS s", incremental_key="id")
    dropped = "SELECT 2 AS id, {'a': 2} AS s"
    assert "evolve_schema" in build(dropped, incremental_key="id").error_message
    build(dropped, incremental_key="id", evolve_schema=True)
    build("SELECT 3 AS id, 'new' AS v, {'a': 3, 'b': 'new'} AS s", incremental_key="id")
    assert [(row[1]["b"], row[2]) for row in rows()] == [(None, None), (None, None), ("new", "new")]


@pytest.mark.parametrize("value", ["'text'", "1.5", "1.5::DOUBLE", "[1]"])
def test_any_other_change_of_type_needs_a_full_refresh(build, rows, value):
    build("SELECT 1 AS id, 1 AS v", incremental_key="id")
    message = build(f"SELECT 2 AS id, {value} AS v", incremental_key="id").error_message
    assert "'v'" in message
    assert "--full-refresh" in message
    assert rows() == [(1, 1)]
    build(f"SELECT 2 AS id, {value} AS v", "--full-refresh", incremental_key="id")
    assert [row[0] for row in rows()] == [2]


def test_checks_see_the_whole_table_as_it_would_be(build, rows):
    settings = {"incremental_key": "n", "checks": {"once": {"unique": ["x"]}}}
    build("SELECT 1 AS n, 'a' AS x", **settings)
    assert build("SELECT 2 AS n, 'a' AS x", **settings).checks[0].rollback_outcome == "rolled_back"
    assert rows() == [(1, "a")]


TIMES = "unnest([TIMESTAMPTZ '1969-12-31 23:30:00+00', '2024-03-01 00:30:00+00', NULL])"


@pytest.mark.parametrize(
    "partition", ["t", "year(t)", "month(t)", "day(t)", "hour(t)", "year(t) day(t) month(t)", "t T"]
)
def test_another_reader_finds_each_row_by_its_partition(build, files, client, partition):
    build(f"SELECT {TIMES} AS t", unique_key=["t"], partition_by=partition.split())
    location = client.tables.get("dev", "s.t").metadata_location
    assert len(files()) == len(rust_rows(location)) == 3
    for test in (
        "t = '1969-12-31T23:30:00+00:00'",
        "t >= '2024-03-01T00:30:00+00:00'",
        "t IS NULL",
    ):
        assert len(outside_rows(location, row_filter=test)) == len(files(row_filter=test)) == 1


def test_any_text_can_be_a_partition_and_survives_a_merge(build, rows, client):
    texts = ["", "a/b*", "NULL", "__HIVE_DEFAULT_PARTITION__", "ü" * 300]
    settings = {"unique_key": ["k"], "partition_by": ["k", "d", "day"]}
    build(f"SELECT unnest({texts}) AS k, -1.5 AS d, DATE '2024-01-01' AS day, 1 AS n", **settings)
    build("SELECT '' AS k, -1.5 AS d, DATE '2024-01-01' AS day, 2 AS n", **settings)
    location = client.tables.get("dev", "s.t").metadata_location
    for text in texts:
        found = outside_rows(location, row_filter=f"k = '{text}' AND d < 0 AND day = '2024-01-01'")
        assert found == [(text, -1.5, date(2024, 1, 1), 1 if text else 2)]


@pytest.mark.parametrize("day", ["12345-01-01", "0001-12-31 (BC)"])
def test_a_day_that_no_manifest_could_be_read_with_is_refused(build, day):
    task = build(f"SELECT DATE '{day}' AS d", unique_key=["d"], partition_by=["day(d)"])
    assert "'d' has a date outside the years" in task.error_message


def test_a_decimal_partition_outlasts_a_wider_type_blocked_or_published(build, client):
    settings = {"unique_key": ["id"], "partition_by": ["p"], "checks": {"c": {"not_null": ["id"]}}}
    build("FROM (VALUES (1, -12.8), (2, 12.8)) v(id, p)", **settings)
    build("SELECT NULL::INT AS id, 1::DECIMAL(18, 1) AS p", **settings)
    build("SELECT 3 AS id, -0.1 AS p", **settings)
    build(f"SELECT 2 AS id, {(wide := Decimal('-' + '9' * 37 + '.9'))} AS p", **settings)
    table = outside_table(client.tables.get("dev", "s.t").metadata_location)
    found = sorted(task.file.partition[0] for task in table.scan().plan_files())
    assert found == [wide, Decimal("-12.8"), Decimal("-0.1")]


def test_other_engines_read_a_table_whose_partition_columns_change(build, client):
    def read():
        table = outside_table(location := client.tables.get("dev", "s.t").metadata_location)
        ids = {column.name: column.field_id for column in table.schema().fields}
        # Java's reader demands this of every spec, in use or not.
        for field in (field for spec in table.specs().values() for field in spec.fields):
            assert ids.get(field.name, field.source_id) == field.source_id
        return sorted(rust_rows(location, "SELECT id FROM t"))

    build("SELECT 0 AS id", unique_key=["id"])
    first = client.tables.get("dev", "s.t").snapshot_id
    settings = {"unique_key": ["id"], "evolve_schema": True}
    day = "DATE '2024-01-01' AS d"
    build(f"SELECT unnest([1, 2]) id, id p, {day}", partition_by=["p", "day(d)"], **settings)
    build(f"SELECT 1 AS id, {day}, 1 AS d_day", partition_by=["day(d)"], **settings)
    assert read() == [(0,), (1,), (2,)]
    build("SELECT 3 AS id, 'x' AS p", "--full-refresh", partition_by=["p"], **settings)
    assert read() == [(3,)]
    client.tables.restore("dev", "s.t", first)
    assert read() == [(0,)]


def test_a_scan_does_not_open_the_files_that_it_can_skip(build, files, project, cli):
    sql = "SELECT range AS n, DATE '2024-01-01' + range::INT AS day FROM range(3)"
    build(sql, incremental_key="n", partition_by=["day(day)"])
    (lost,) = files(row_filter="n = 0")
    os.remove(lost.removeprefix("file://"))
    assert project.rows("SELECT n FROM s.t WHERE day >= '2024-01-02' ORDER BY n") == [(1,), (2,)]
    assert project.rows("SELECT n FROM s.t WHERE n IN (1, 7)") == [(1,)]
    assert os.path.basename(lost) in cli.error("sql", "FROM s.t WHERE n < 0.5").message


def test_a_time_with_no_zone_skips_row_groups_by_one_that_has_a_zone(build, files, project):
    times = "TIMESTAMP '2026-01-01' + to_seconds(range) AS ts, ts::DATE AS day"
    build(f"SELECT {times} FROM range(400000)", incremental_key="ts")
    (path,) = (each.removeprefix("file://") for each in files())
    with open(path, "r+b") as file:
        for column in map(parquet.read_metadata(path).row_group(0).column, (0, 1)):
            file.seek(column.dictionary_page_offset or column.data_page_offset)
            file.write(b"\xff" * column.total_compressed_size)
    for test in (
        "ts >= TIMESTAMPTZ '2026-01-05 01:00+01'",
        "ts BETWEEN '2026-01-05'::TIMESTAMPTZ AND '2026-01-06'::TIMESTAMPTZ",
        "day = TIMESTAMP WITH TIME ZONE '2026-01-06 00:00Z' - INTERVAL 1 DAY",
    ):
        assert project.rows(f"SELECT count(*) FROM s.t WHERE {test}") == [(400000 - 4 * 86400,)]


@pytest.mark.parametrize(
    "settings", [{}, {"unique_key": "n", "lookback": 2}], ids=["append", "merge"]
)
def test_an_increment_reads_no_row_group_below_its_mark(build, project, tmp_path, settings):
    source = tmp_path / "landing" / "events.parquet"
    source.parent.mkdir()
    project.config(sources=[str(source.parent)])
    for count in (20, 30):
        parquet.write_table(pa.table({"n": range(count)}), source, row_group_size=10)
        if count == 30:
            first = parquet.read_metadata(source).row_group(0).column(0)
            with source.open("r+b") as file:
                file.seek(first.dictionary_page_offset)
                file.write(b"\xff" * first.total_compressed_size)
        task = build(f"FROM read_parquet('{source}')", incremental_key="n", **settings)
    assert (task.error_message, project.rows("SELECT count(*) FROM s.t")) == (None, [(30,)])


def test_a_table_larger_than_the_memory_limit_builds_and_merges(build, project, monkeypatch):
    monkeypatch.setenv("LAKANA_QUERY_LIMITS__MEMORY", "160MB")
    wide = "SELECT range AS id, repeat(md5(range::VARCHAR), 4) AS text FROM range(2000000)"
    assert build(wide, unique_key=["id"]).error_message is None
    assert build("SELECT 7::BIGINT AS id, 'x' AS text", unique_key=["id"]).error_message is None
    assert project.rows("SELECT count(*), sum(len(text)) FROM s.t") == [
        (2000000, 128 * 1999999 + 1)
    ]
