"""The mark of an increment: rows of the future, values with no order, and the files it skips."""

import os
from datetime import date, timedelta

import pyarrow as pa

from tests.support.outside import outside_table
from tests.support.python_assets import succeeded

START = date(2026, 1, 1)


def days(*numbers):
    return pa.table({"n": numbers, "day": [START + timedelta(number) for number in numbers]})


def test_a_row_of_the_future_is_stored_once_and_hides_no_later_row(project, client):
    for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        sql = f"SELECT n, day::{kind} AS ts, now() AS loaded_at FROM raw.t"
        settings = {"materialize": "incremental", "incremental_key": "ts"}
        project.asset(f"s.append_{kind}", sql, **settings)
    project.asset("s.merge", sql, **settings, unique_key="n")
    # The row of day 5 is no longer of the future when those of days 3 and 4 are first seen.
    steps = [(0, [26000]), (1, [0, 5, 26000]), (2, [0, 2, 5, 26000]), (9, [0, 2, 3, 4, 5, 26000])]
    for today, rows in steps:
        client.tables.replace(None, "raw.t", days(*rows))
        run = succeeded(project.build("--as-of", str(START + timedelta(today))))
        for task in run.tasks:
            assert project.rows(f"SELECT list(n ORDER BY n) FROM {task.asset}") == [(rows,)]
            (warning,) = task.warnings
            assert "future" in warning
    client.tables.replace(None, "raw.t", days(26000, 26000))
    project.run("--select", "s.append_DATE")
    assert project.rows("SELECT count(*) FROM s.append_DATE WHERE n = 26000") == [(2,)]
    client.tables.replace(None, "raw.t", days(1))
    assert not any(task.warnings for task in project.run("--full-refresh").tasks)


def test_a_stored_value_that_hides_later_rows_is_warned_of(project):
    hiding, sound = (
        ["99", "31/01/2026", "2099-01-01 10:00"],
        ["0099", "2020-01-31", "20260131", "9a"],
    )
    for number, mark in enumerate(hiding + sound):
        sql = f"SELECT '{mark}' AS k"
        project.asset(f"s.t{number}", sql, materialize="incremental", incremental_key="k")
    sql = "SELECT 1 AS id, DATE '2099-01-01' AS day"
    project.asset("s.merge", sql, materialize="incremental", unique_key="id", latest_by="day")
    project.build()
    warned = {task.asset for task in succeeded(project.run()).tasks if task.warnings}
    assert warned == {"s.t0", "s.t1", "s.t2", "s.merge"}


def test_a_key_with_no_order_fails_the_task(project, client):
    faults = {"nan": "NaN", "inf": "infinity", "-inf": "infinity", "null": "NULL"}
    settings = {"materialize": "incremental", "incremental_key": "k"}
    for number in range(len(faults)):
        client.tables.replace(None, f"raw.t{number}", pa.table({"k": [1.0, 5.0]}))
        project.asset(f"s.t{number}", f"FROM raw.t{number}", **settings)
    succeeded(project.build())
    for number, value in enumerate(faults):
        bad = None if value == "null" else float(value)
        client.tables.append(None, f"raw.t{number}", pa.table({"k": [0.0, bad]}))
    for flags in ((), ("--full-refresh",)):
        for task, word in zip(project.run(*flags).tasks, faults.values(), strict=True):
            assert word in task.error_message
            assert "'k' is the incremental_key" in task.error_message


def test_a_new_column_as_the_key_warns_that_rows_come_again(project):
    settings = {"materialize": "incremental", "on_change": "keep"}
    project.asset("s.t", "SELECT 1 AS id", incremental_key="id", **settings).build()
    run = project.asset("s.t", "SELECT 1 AS id, 'a' AS k", incremental_key="k", **settings).build()
    assert "--full-refresh" in run.task("s.t").warnings[0]


SKIPPING = [
    "FROM raw.t",
    "SELECT day, n * 2 AS twice, n AS k FROM raw.t WHERE n <> 7",
    "WITH a AS (SELECT * EXCLUDE (day) FROM raw.t), b AS (SELECT a.* FROM a) FROM b",
    "FROM (SELECT n AS k FROM raw.t) AS inner_rows",
    "SELECT t.n, one FROM raw.t LEFT JOIN (SELECT 1 AS one) ON true",
    "SELECT n, count(*) AS c FROM raw.t GROUP BY ALL",
]
READING_ALL = [
    "SELECT n, sum(n) OVER (ORDER BY n) AS total FROM raw.t",
    "SELECT n FROM raw.t QUALIFY row_number() OVER (ORDER BY n) <> 3",
    "SELECT n FROM raw.t ORDER BY n LIMIT 3",
    "SELECT DISTINCT ON (n % 3) n FROM raw.t ORDER BY n",
    "SELECT n, (SELECT min(n) FROM raw.t) AS least FROM raw.t",
    "WITH a AS (FROM raw.t) SELECT n, (SELECT min(n) FROM a) AS least FROM a",
    "SELECT coalesce(n, 99) AS n, count(*) AS c FROM raw.t GROUP BY ROLLUP (n)",
    "SELECT * REPLACE (n + 1 AS n) FROM raw.t",
]


def test_an_increment_opens_only_the_source_files_that_can_hold_new_rows(project, client):
    for kind, queries in (("skips", SKIPPING), ("reads", READING_ALL)):
        for number, sql in enumerate(queries):
            key = "k" if "AS k" in sql else "n"
            project.asset(f"{kind}.t{number}", sql, materialize="incremental", incremental_key=key)
    client.tables.replace(None, "raw.t", days(0, 1))
    succeeded(project.build())
    (old,) = outside_table(client.tables.get(None, "raw.t").metadata_location).scan().plan_files()
    client.tables.append(None, "raw.t", days(2, 3))
    os.remove(old.file.file_path.removeprefix("file://"))
    for task in project.run().tasks:
        skips = task.asset.startswith("skips")
        assert (task.status, task.rows_written) == (("succeeded", 2) if skips else ("failed", None))
