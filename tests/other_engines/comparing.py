"""Comparing another engine's answer, a Parquet file, with Lakana's."""

from pathlib import Path

import duckdb

from lakana.sql import quoting


def require_answer(file):
    error = Path(f"{file}.error")
    assert not error.exists(), error.read_text()[:2000]


def differences(ours, file):
    """The rows that only one side has, once the file's columns have the types of `ours`."""
    require_answer(file)
    if not file.stat().st_size:  # ClickHouse gives no bytes for no rows
        return ours.to_pylist()
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.register("ours", ours)
        expected, found = connection.sql("FROM ours"), connection.read_parquet(str(file))
        assert found.columns == expected.columns
        casts = ", ".join(map(_cast, found.columns, found.types, expected.types))
        found.select(casts).create_view("theirs")
        return connection.sql(
            "SELECT 'only Lakana', t::VARCHAR FROM (FROM ours EXCEPT ALL FROM theirs) t UNION ALL "
            "SELECT 'only the engine', t::VARCHAR FROM (FROM theirs EXCEPT ALL FROM ours) t"
        ).fetchall()


def _cast(name, given, wanted):
    """ClickHouse has one type for text and bytes, and gives a time as its microseconds."""
    value = quoting.identifier(name)
    if given == "BLOB" and wanted == "VARCHAR":
        value = f"decode({value})"
    if given == "BIGINT" and wanted == "TIME":
        value = f"TIME '00:00' + to_microseconds({value})"
    return f"CAST({value} AS {wanted}) AS {quoting.identifier(name)}"
