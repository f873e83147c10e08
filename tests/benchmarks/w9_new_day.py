"""One new day of a daily table, after 730 days that were each loaded and built by themselves."""

import contextlib
import os
from unittest.mock import patch

import duckdb

import lakana
from tests.benchmarks import daily, scratch
from tests.benchmarks.harness import LAKANA, Contender, environment, run


def _day_by_day(bench, name, folder, days, command, held, before=None, env=None):
    """Each round builds the next day, and must leave what one query of all the days gives."""
    arguments, built = [], [days]

    def next_day():
        if before:
            before(built[0])
        built[0] += 1
        arguments[:] = command(built[0])
        os.sync()

    def results(_output):
        return {"is right": held(folder) == daily.expected(bench, built[0])}

    return Contender(name, arguments, folder, next_day, results, env or {})


def _lakana(bench, name, days):
    folder = daily.lakana_project(bench.folder(f"lakana-{days}"))
    with patch.dict(os.environ, environment(), clear=True), contextlib.chdir(folder):
        client = lakana.Client()

        def load(day):
            client.tables.append(None, "raw.events", duckdb.sql(daily.events(bench, day, day + 1)))

        for day in range(days):
            load(day)
            if not day:
                client.projects.deploy(None, working_tree=True)
            client.runs.start(None, as_of=daily.day(day + 1))

    def command(days):
        return [LAKANA, "run", "--as-of", daily.day(days)]

    return _day_by_day(bench, name, folder, days, command, daily.held_by_lakana, load)


def _dbt(bench, days):
    folder = daily.dbt_project(bench, days + bench.repeat)
    # The table as its 730 batches would leave it. dbt keeps no other record of them.
    past = daily.QUERY.format(events="raw.events", where=f"WHERE ts < '{daily.day(days)}'")
    daily.on_peer("dbt", folder, f"CREATE SCHEMA bench; CREATE TABLE bench.daily AS {past}")
    run(daily.dbt_command(days - 1, days), folder)

    def command(days):
        return daily.dbt_command(days - 1, days)

    return _day_by_day(bench, "dbt-duckdb", folder, days, command, daily.held_by_peer)


def _sqlmesh(bench, days):
    folder = daily.sqlmesh_project(bench, days + bench.repeat)
    program, env = scratch.program("sqlmesh", "sqlmesh"), {"SQLMESH_HOME": str(folder / "home")}
    run([program, "create_external_models"], folder, env)
    plan = ["plan", "--auto-apply", "--no-prompts", "--execution-time", daily.day(days)]
    run([program, *plan], folder, env)

    def command(days):
        return [program, "run", "--end", daily.day(days - 1)]

    return _day_by_day(bench, "SQLMesh", folder, days, command, daily.held_by_peer, env=env)


def measure(bench):
    days = bench.size(730, small=20)
    peers = [_dbt(bench, days), _sqlmesh(bench, days)] if bench.peers else []
    contenders = [_lakana(bench, "lakana", days), _lakana(bench, "after 7 days", 7), *peers]
    ours, young, *others = bench.race(*contenders, expected={"is right": True})
    what = f"a new day after {days}"
    bench.within(what, ours, young, 1.3)
    bench.faster(what, ours, others, 5)
