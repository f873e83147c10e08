"""A daily table over days of events, as Lakana's windows, dbt's microbatch and SQLMesh's range."""

from datetime import date, timedelta

import duckdb

from lakana.sql import quoting
from tests.benchmarks import scratch
from tests.benchmarks.harness import ask, run, write
from tests.benchmarks.peers import DATABASE, DBT_PROFILES, DBT_PROJECT, SQLMESH_CONFIG

FIRST = date(2022, 1, 1)
QUERY = """SELECT ts::DATE AS day, kind, count(*) AS events, sum(cents)::BIGINT AS cents
FROM {events} {where} GROUP BY 1, 2"""
_HELD = "SELECT count(*) AS rows, sum(hash(day::DATE, kind, events, cents))::VARCHAR AS sum FROM {}"
_MICROBATCH = f"""{{{{ config(materialized='incremental', incremental_strategy='microbatch',
    event_time='day', batch_size='day', begin='{FIRST}') }}}}
"""
_SOURCES = "sources: [{name: raw, tables: [{name: events, config: {event_time: ts}}]}]"
_TIME_RANGE = f"""MODEL (name bench.daily, kind INCREMENTAL_BY_TIME_RANGE (time_column day),
    start '{FIRST}', cron '@daily');
"""


def day(number):
    return str(FIRST + timedelta(number))


def events(bench, first, stop):
    """SQL for the events of those days, in order of time."""
    each = bench.size(50_000, small=1_000)
    return f"""SELECT i AS id, TIMESTAMP '{FIRST}' + to_microseconds(i * {86_400 * 10**6 // each})
        AS ts, (i * 7919 % 97)::INT AS kind, i * 104729 % 10007 AS cents
        FROM range({first * each}, {stop * each}) AS r(i)"""


def expected(bench, days):
    full = QUERY.format(events=f"({events(bench, 0, days)})", where="")
    return _held(duckdb, f"({full})")


def _held(db, table):
    return dict(zip(("rows", "sum"), db.execute(_HELD.format(table)).fetchall()[0], strict=True))


def held_by_lakana(folder):
    return ask(folder, "sql", _HELD.format("bench.daily"))[0]


def held_by_peer(folder):
    with duckdb.connect(folder / DATABASE, read_only=True) as db:
        return _held(db, "bench.daily")


def lakana_project(folder, batch=1):
    window = f"column: day, every: day, start: {FIRST}, watch: {{raw.events: ts}}, batch: {batch}"
    sql = QUERY.format(events="raw.events", where="WHERE ts >= $start AND ts < $end")
    asset = f"/* lakana\nmaterialize: incremental\nwindow: {{{window}}}\n*/\n{sql}"
    write(folder, {"lakana.yaml": "repo: bench\n", "assets/bench/daily.sql": asset})
    return folder


def on_peer(environment, folder, sql):
    """Runs SQL with the peer's own DuckDB, which may be older than ours."""
    script = f"import duckdb, sys; duckdb.connect({quoting.text(DATABASE)}).execute(sys.argv[1])"
    run([scratch.program(environment, "python"), "-c", script + ".close()", sql], folder)


def dbt_project(bench, days):
    folder = bench.folder("dbt")
    model = _MICROBATCH + QUERY.format(events="{{ source('raw', 'events') }}", where="")
    files = {"models/daily.sql": model, "models/sources.yml": _SOURCES}
    write(folder, files | {"dbt_project.yml": DBT_PROJECT, "profiles.yml": DBT_PROFILES})
    on_peer(
        "dbt", folder, f"CREATE SCHEMA raw; CREATE TABLE raw.events AS {events(bench, 0, days)}"
    )
    return folder


def sqlmesh_project(bench, days):
    folder = bench.folder("sqlmesh")
    where = "WHERE ts BETWEEN @start_ts AND @end_ts"
    model = _TIME_RANGE + QUERY.format(events="raw.events", where=where)
    write(folder, {"config.yaml": SQLMESH_CONFIG, "models/daily.sql": model})
    load = f"CREATE SCHEMA raw; CREATE TABLE raw.events AS {events(bench, 0, days)}"
    on_peer("sqlmesh", folder, load)
    return folder


def dbt_command(first, stop):
    span = ["--event-time-start", day(first), "--event-time-end", day(stop)]
    return [scratch.program("dbt", "dbt"), "run", "--profiles-dir", ".", *span]
