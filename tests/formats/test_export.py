"""Exporting rows as CSV, JSON and Parquet, and showing them as text."""

import io
import json
import os
import subprocess
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakana.errors import QueryFailed, ValidationError
from lakana.formats.export import export, format_of, preview

FORMATS = ["csv", "json", "parquet"]


def rows(query, batch=1000):
    return duckdb.connect().sql(query).to_arrow_reader(batch)


def exported(query, format, **options):
    out = io.BytesIO()
    export(rows(query), out, format, **options)
    return out.getvalue()


BIG = "12345678901234567890.123456789"
VALUES = [
    ("NULL", "", "null"),
    ("''", '""', '""'),
    ("'a,\"b\"' || chr(10) || 'ë'", '"a,""b""\në"', '"a,\\"b\\"\\në"'),
    ("true", "true", "true"),
    (f"{BIG}::DECIMAL(38,9)", BIG, BIG),
    ("-0.5::DECIMAL(2,2)", "-0.50", "-0.50"),
    ("18446744073709551615::UBIGINT", "18446744073709551615", "18446744073709551615"),
    ("0.1::DOUBLE + 0.2", "0.30000000000000004", "0.30000000000000004"),
    ("0.1::FLOAT", "0.1", "0.1"),
    ("'nan'::DOUBLE", "nan", '"NaN"'),
    ("['-inf'::DOUBLE, NULL]", '"[""-Infinity"",null]"', '["-Infinity",null]'),
    ("[]::INT[]", "[]", "[]"),
    ("NULL::STRUCT(a INT)", "", "null"),
    (f"{{'a': [{BIG}]}}", f'"{{""a"":[{BIG}]}}"', f'{{"a":[{BIG}]}}'),
    ("MAP {1: NULL::INT}", '"{""1"":null}"', '{"1":null}'),
    (r"'\xFF\x00'::BLOB", r"\xFF\x00", '"/wA="'),
    ("DATE 'infinity'", "infinity", '"infinity"'),
    ("TIMESTAMP '2024-01-01 10:00:00.5'", "2024-01-01T10:00:00.5", '"2024-01-01T10:00:00.5"'),
    ("TIMESTAMPTZ '2024-01-01 01:00:00+02'", "2023-12-31T23:00:00Z", '"2023-12-31T23:00:00Z"'),
]


@pytest.mark.parametrize(("value", "cell", "member"), VALUES, ids=[row[0] for row in VALUES])
def test_a_value_is_written_exactly(value, cell, member):
    query = f"SELECT 1 AS k, {value} AS v"
    assert exported(query, "csv").decode() == f"k,v\n1,{cell}\n"
    assert exported(query, "json").decode() == f'[\n{{"k":1,"v":{member}}}\n]\n'


def test_parquet_keeps_the_types():
    table = pq.read_table(io.BytesIO(exported(f"SELECT {BIG} a, [1, NULL] b", "parquet")))
    assert table.to_pylist() == [{"a": Decimal(BIG), "b": [1, None]}]


def test_parquet_refuses_a_type_that_it_cannot_hold():
    with pytest.raises(ValidationError, match=r"'span'.*Cast"):
        exported("SELECT INTERVAL 1 DAY AS span", "parquet")


def test_repeated_column_names_are_all_kept():
    query = "SELECT 1 a, 2 a, 3 a_1"
    assert exported(query, "csv") == b"a,a,a_1\n1,2,3\n"
    assert json.loads(exported(query, "json")) == [{"a": 1, "a_2": 2, "a_1": 3}]
    assert pq.read_schema(io.BytesIO(exported(query, "parquet"))).names == ["a", "a_2", "a_1"]


def test_no_rows_still_make_a_valid_file():
    query = "SELECT 1 a WHERE false"
    assert (exported(query, "csv"), exported(query, "json")) == (b"a\n", b"[]\n")
    assert pq.read_schema(io.BytesIO(exported(query, "parquet"))).names == ["a"]


@pytest.mark.parametrize("format", FORMATS)
def test_many_rows_keep_their_order(tmp_path, format):
    path = tmp_path / f"out.{format}"
    assert export(rows("FROM range(600000) t(n)", 70_000), path, format_of(path)) == 600_000
    assert duckdb.sql(f"FROM '{path}'").to_arrow_table()["n"].to_pylist() == list(range(600_000))


def test_a_spreadsheet_is_given_no_formula():
    query = """SELECT unnest(['=1+1', ' @x', '+1', '-1+2', '-1.5', 'a=b']) AS "=h", -2 AS n"""
    assert exported(query, "csv", spreadsheet=True).decode().splitlines() == [
        "'=h,n",
        *(f"{cell},-2" for cell in ["'=1+1", "' @x", "'+1", "'-1+2", "-1.5", "a=b"]),
    ]
    assert b"'" not in exported(query, "csv")


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_midway_leaves_the_old_file_and_keeps_its_error(tmp_path, format):
    batch = pa.record_batch({"n": pa.repeat(1, 600_000)})

    def batches():
        yield batch
        raise QueryFailed("too slow")

    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(QueryFailed, match=r"^too slow$"):
        export(pa.RecordBatchReader.from_batches(batch.schema, batches()), path, format)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValidationError, match=r"Cannot write .*nowhere"):
        export(rows("SELECT 1"), tmp_path / "nowhere" / "out.csv", "csv")


@pytest.mark.parametrize("format", FORMATS)
def test_a_pipe_gets_the_same_bytes(format):
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        export(rows("SELECT 1 a"), pipe, format)
        assert not pipe.closed
    with open(reading, "rb") as pipe:
        assert pipe.read() == exported("SELECT 1 a", format)


@pytest.mark.parametrize(("count", "more"), [(0, False), (2, False), (3, True)])
def test_a_preview_says_whether_there_is_more(count, more):
    shown = [(str(n),) for n in range(min(count, 2))]
    assert preview(rows(f"FROM range({count}) t(n)", 1), 2) == (["n"], [True], shown, more)


def test_a_preview_shows_values_that_python_cannot_hold():
    query = r"SELECT DATE 'infinity', DATE '12345-01-01', '\xFF'::BLOB, NULL"
    assert preview(rows(query), 5).rows == [("infinity", "12345-01-01", r"\xFF", None)]


def test_exporting_imports_nothing_slow():
    script = """if True:
        import io, sys, duckdb
        from lakana.formats.export import export, preview
        rows = lambda: duckdb.sql("SELECT now(), 'a'").to_arrow_reader()
        preview(rows(), 1)
        for format in ("csv", "json", "parquet"):
            export(rows(), io.BytesIO(), format)
        print([name for name in ("pandas", "pyarrow.dataset") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
