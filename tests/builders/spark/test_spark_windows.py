"""Windows on Spark, in both dialects."""

from datetime import date

import pytest

pytestmark = [pytest.mark.spark, pytest.mark.timeout(600)]


def test_both_dialects_get_the_windows_bounds_and_replace_its_rows(on_spark):
    sql = """SELECT $start_date AS day, '$end' AS said, count(*) AS n FROM raw.t
        WHERE ts >= $start AND ts < $end"""
    window = {"column": "day", "every": "day", "start": "2026-03-28", "timezone": "Europe/Berlin"}
    for dialect in ("duckdb", "spark"):
        front = {"materialize": "incremental", "window": window | {"watch": {"raw.t": "ts"}}}
        on_spark.asset(f"s.{dialect}", sql, dialect=dialect, **front)
    hours = "FROM range(TIMESTAMPTZ '2026-03-27', TIMESTAMPTZ '2026-04-01', INTERVAL 1 HOUR) t(ts)"
    for test, counts in (("true", (24, 23)), ("ts <> '2026-03-28 23:00:00Z'", (24, 22))):
        on_spark.asset("raw.t", f"{hours} WHERE {test}", engine="duckdb")
        run = on_spark.build("--as-of", "2026-03-30")
        assert [task.error_message for task in run.tasks] == [None] * 3
        for dialect in ("duckdb", "spark"):
            assert on_spark.rows(f"FROM s.{dialect} ORDER BY day") == [
                (date(2026, 3, day), "$end", n) for day, n in zip((28, 29), counts, strict=True)
            ]
    assert run.task("s.spark").rows_written == 1
