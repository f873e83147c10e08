"""A value reads back exactly as its query made it, here and in other readers, or is refused."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.outside import outside_rows, outside_table, rust_rows

ID = "00112233-4455-6677-8899-aabbccddeeff"
STORED = [
    ("true", "boolean", True),
    ("(-128)::TINYINT", "int", -128),
    ("65535::USMALLINT", "int", 65535),
    ("4000000001::UINTEGER", "long", 4000000001),
    ("(-9223372036854775808)::BIGINT", "long", -(2**63)),
    ("18446744073709551615::UBIGINT", "decimal(20,0)", 2**64 - 1),
    ("(SELECT sum(x) FROM (VALUES (9007199254740992), (1)) v(x))", "decimal(38,0)", 2**53 + 1),
    ("-0.05::DECIMAL(4,2)", "decimal(4,2)", Decimal("-0.05")),
    ("1.25::DECIMAL(15,3)", "decimal(15,3)", Decimal("1.25")),
    ("0.5::FLOAT", "float", 0.5),
    ("'-inf'::DOUBLE", "double", float("-inf")),
    ("DATE '0001-01-01'", "date", date(1, 1, 1)),
    ("TIME '23:59:59.999999'", "time", time(23, 59, 59, 999999)),
    ("TIMESTAMP '1969-12-31 23:59:59.5'", "timestamp", datetime(1969, 12, 31, 23, 59, 59, 500000)),
    ("'2024-01-01 00:00:01'::TIMESTAMP_S", "timestamp", datetime(2024, 1, 1, 0, 0, 1)),
    ("'2024-01-01 00:00:00.000001'::TIMESTAMP_NS", "timestamp", datetime(2024, 1, 1, 0, 0, 0, 1)),
    ("TIMESTAMPTZ '2024-01-01 23:00:00+02'", "timestamptz", datetime(2024, 1, 1, 21, tzinfo=UTC)),
    ("repeat('größe', 100)", "string", "größe" * 100),
    ("'a'::ENUM('a', 'b')", "string", "a"),
    ("'{\"a\": 1}'::JSON", "string", '{"a": 1}'),
    ("'\\x00\\xFF'::BLOB", "binary", b"\x00\xff"),
    ("[1, NULL]::INT[2]", "list<int>", [1, None]),
    (
        "{'a.b': 1::HUGEINT, 'c': ['x']}",
        "struct<a.b: decimal(38,0), c: list<string>>",
        {"a.b": 1, "c": ["x"]},
    ),
    ("MAP {'k': [{'n': 1}]}", "map<string, list<struct<n: int>>>", [("k", [{"n": 1}])]),
]
REFUSED = [
    ("INTERVAL 1 DAY", "epoch("),
    ("'10:00:00+02'::TIMETZ", "AS TIME"),
    ("[INTERVAL 1 DAY]", "epoch("),
    ("union_value(n := 1)", "AS VARCHAR"),
    ("(1, 2)", "names"),
    ("NULL", "CAST(NULL"),
    ("[]", "CAST(NULL"),
    ("'2024-01-01 00:00:00.000000001'::TIMESTAMP_NS", "TIMESTAMP"),
    ("['2024-01-01 00:00:00.000000001'::TIMESTAMP_NS]", "TIMESTAMP"),
    ("170141183460469231731687303715884105727::HUGEINT", "38 digits"),
    ("TIME '24:00:00'", "VARCHAR"),
    ("'infinity'::DATE", "isfinite"),
    ("{'t': '-infinity'::TIMESTAMP}", "isfinite"),
]


@pytest.fixture
def write(client):
    return lambda sql, mode="replace": client.tables.write_query("dev", "s.t", sql, mode=mode)


def test_every_type_reads_back_in_three_readers(any_lake, write, project):
    table = write("SELECT " + ", ".join(f"{sql} AS c{n}" for n, (sql, _, _) in enumerate(STORED)))
    assert [column.type for column in table.columns] == [kind for _, kind, _ in STORED]
    expected = [tuple(value for _, _, value in STORED)]
    assert project.rows("FROM s.t") == expected
    assert outside_rows(table.metadata_location) == expected
    assert rust_rows(table.metadata_location) == expected


def test_a_uuid_stays_one(write, project):
    table = write(f"SELECT UUID '{ID}' AS id")
    assert outside_rows(table.metadata_location) == [(UUID(ID),)]
    assert project.rows("SELECT typeof(id), id::VARCHAR FROM s.t") == [("UUID", ID)]


@pytest.mark.parametrize(("sql", "remedy"), REFUSED)
def test_a_value_that_would_change_is_refused_with_the_column_and_a_cast(write, cli, sql, remedy):
    before = write("SELECT 1 AS id")
    message = cli.error("sql", f"SELECT {sql} AS odd", "--into", "s.t", "--mode", "replace").message
    assert "'odd'" in message
    assert remedy in message
    assert cli.json("table", "get", "s.t").metadata_location == before.metadata_location


def test_an_untyped_null_takes_the_type_of_the_existing_column(project, cli):
    project.asset("s.t", "SELECT 1 AS id, DATE '2024-01-01' AS note, [1] AS xs").build()
    project.asset("s.t", "SELECT 1 AS id, NULL AS note, [] AS xs").build()
    assert [c.type for c in cli.json("table", "get", "s.t").columns] == ["int", "date", "list<int>"]
    assert project.rows("FROM s.t") == [(1, None, [])]


def test_null_and_empty_lists_stay_apart(write, project):
    table = write("FROM (VALUES (1, [{'k': 7}]), (2, NULL), (3, [])) v(id, xs)")
    expected = [(1, [{"k": 7}]), (2, None), (3, [])]
    assert project.rows("FROM s.t") == rust_rows(table.metadata_location) == expected


def test_odd_column_names_are_kept_and_work_as_keys(project, cli):
    names = ["net amt", "a.b", "order", "größe", "count_star()"]
    sql = 'SELECT 1 "net amt", 2 "a.b", 3 "order", 4 "größe", count(*)'
    project.asset(
        "s.t", sql, materialize="incremental", unique_key=names, partition_by=["a.b", "größe"]
    )
    assert project.build().status == project.run().status == "succeeded"
    table = cli.json("table", "get", "s.t")
    assert [column.name for column in table.columns] == names
    assert project.rows("FROM s.t") == outside_rows(table.metadata_location) == [(1, 2, 3, 4, 1)]


def test_two_columns_of_one_name_are_refused(cli, lake):
    assert "'A'" in cli.error("sql", "SELECT 1 a, 2 A", "--into", "s.t").message


def test_an_empty_result_is_a_typed_table_first_and_over_a_filled_one(write, project):
    for sql in ("SELECT 1 id WHERE false", "SELECT 1 id", "SELECT 1 id WHERE false"):
        table = write(sql)
    assert (table.row_count, table.columns[0].type) == (0, "int")
    assert project.rows("FROM s.t") == outside_rows(table.metadata_location) == []


def test_the_hosts_time_zone_changes_nothing(project, cli, monkeypatch):
    project.asset("s.t", "SELECT TIMESTAMPTZ '2024-01-01 23:00:00+00'::DATE d")
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    assert cli.spawn("build").wait() == 0
    assert project.rows("FROM s.t") == [(date(2024, 1, 1),)]


def test_a_rebuild_keeps_the_ids_of_unchanged_columns(write):
    def ids(table):
        return {f.name: f.field_id for f in outside_table(table.metadata_location).schema().fields}

    before = ids(write("SELECT 1 AS same, 1 AS wider, 1 AS retyped, 1 AS dropped"))
    after = ids(write("SELECT 'x' AS retyped, 1::BIGINT AS wider, 1 AS same, 1 AS added"))
    assert (after["same"], after["wider"]) == (before["same"], before["wider"])
    assert min(after["retyped"], after["added"]) > max(before.values())


VALUES = {
    "INTEGER": st.integers(-(2**31), 2**31 - 1),
    "BIGINT": st.integers(-(2**63), 2**63 - 1),
    "DECIMAL(4,2)": st.decimals("-99.99", "99.99", places=2),
    "DECIMAL(38,10)": st.decimals(-(10**17), 10**17, places=10),
    "DOUBLE": st.floats(allow_nan=False),
    "VARCHAR": st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=300),
    "DATE": st.dates(),
    "TIMESTAMP": st.datetimes(),
}


@settings(max_examples=40)
@given(st.data())
def test_the_bounds_never_hide_a_row_from_any_reader(client, project, data):
    from pyiceberg.expressions import EqualTo

    kind = data.draw(st.sampled_from(sorted(VALUES)))
    values = data.draw(st.lists(VALUES[kind], min_size=2, max_size=3))
    literals = [f"CAST({duckdb.ConstantExpression(str(value))} AS {kind})" for value in values]
    client.tables.write_query("dev", "s.t", f"SELECT {literals[0]} AS v", mode="replace")
    rest = f"SELECT unnest([{', '.join(literals[1:])}, NULL]) AS v"
    table = client.tables.write_query("dev", "s.t", rest, mode="append")
    wanted = data.draw(st.integers(0, len(values) - 1))
    expected = [(value,) for value in values if value == values[wanted]]
    assert project.rows(f"FROM s.t WHERE v = {literals[wanted]}") == expected
    if kind != "DOUBLE" or values[wanted]:  # pyiceberg tells 0.0 from -0.0
        assert (
            outside_rows(table.metadata_location, row_filter=EqualTo("v", values[wanted]))
            == expected
        )


@pytest.mark.parametrize(
    ("opening", "closing", "most"), [("[", "]", 48), ("{'a': ", "}", 62), ("MAP {1: ", "}", 31)]
)
def test_what_is_nested_too_deeply_to_be_read_is_not_written(client, cli, opening, closing, most):
    def nested(depth):
        return f"SELECT {opening * depth}7{closing * depth} AS v"

    cli("sql", nested(most), "--into", "s.t").expect(0)
    assert client.sql("FROM s.t").to_pylist() == client.sql(nested(most)).to_pylist()
    with ThreadPoolExecutor(1) as fresh_stack:  # pyiceberg needs most of Python's for this depth
        theirs = fresh_stack.submit(outside_table, client.tables.get(None, "s.t").metadata_location)
    assert len(theirs.result().schema().fields) == 1
    assert "nested over" in cli.error("sql", nested(most + 1), "--into", "s.u").message
    assert "too deeply" in cli.error("sql", nested(most + 20)).message
