"""A backfill of 730 days: in one batch against one full query, and a day at a time against dbt."""

import duckdb

from tests.benchmarks import daily
from tests.benchmarks.harness import LAKANA, Contender, ask, saved, write


def _lakana(bench, name, file, days, batch=None):
    folder = daily.lakana_project(bench.folder(name.replace(" ", "-")), batch)
    if not batch:
        whole = daily.QUERY.format(events="raw.events", where="")
        write(folder, {"assets/bench/daily.sql": whole})
    ask(folder, "table", "replace", "raw.events", file)
    command = [LAKANA, "build", "--as-of", daily.day(days)]
    return Contender(name, command, folder, saved(folder), lambda _: daily.held_by_lakana(folder))


def _dbt(bench, days):
    folder, command = daily.dbt_project(bench, days), daily.dbt_command(0, days)
    return Contender(
        "dbt-duckdb", command, folder, saved(folder), lambda _: daily.held_by_peer(folder)
    )


def measure(bench):
    days, file = bench.size(730, small=20), bench.folder("data") / "events.parquet"
    duckdb.sql(daily.events(bench, 0, days)).write_parquet(str(file))
    expected = daily.expected(bench, days)
    batched, whole = bench.race(
        _lakana(bench, "in one batch", file, days, days),
        _lakana(bench, "one full query", file, days),
        expected=expected,
    )
    bench.within(f"backfill {days} days with `batch`", batched, whole, 2)
    peers = [_dbt(bench, days)] if bench.peers else []
    daily_run = _lakana(bench, "day by day", file, days, 1)
    ours, *others = bench.race(daily_run, *peers, rounds=1, expected=expected)
    if others:
        bench.faster("the same with a query for each day", ours, others, 3)
    else:
        bench.note("the same with a query for each day", ours)
