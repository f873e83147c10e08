"""Tables that are built a window of time at a time."""

from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

import lakana
from lakana.runs import task_results
from tests.support.project import tuples
from tests.support.python_assets import python, succeeded
from tests.support.serving import token_for
from tests.support.waiting import until

DAILY = "SELECT $start_date AS day, sum(n) AS n FROM raw.events WHERE ts >= $start AND ts < $end"
WATCH = {"raw.events": "ts"}
NOTHING_KEPT = {"keep_days": 0, "keep_last": 1, "older_than_hours": 0}


def windowed(project, name, sql, /, front=None, **window):
    window = {"column": "day", "every": "day", "start": "2026-01-01"} | window
    return project.asset(name, sql, materialize="incremental", window=window, **(front or {}))


def events(*rows):
    """Each is a time in UTC, in 2026, and a number."""
    times = [datetime.fromisoformat(f"2026-{time}").replace(tzinfo=UTC) for time, _ in rows]
    return pa.table({"ts": pa.array(times, pa.timestamp("us", "UTC")), "n": [n for _, n in rows]})


def built_by(run, table, environment=None):
    """The starts of the windows that the run was the last to build, in UTC."""
    sql = (
        "SELECT strftime(window_start, '%m-%d %H').replace(' 00', '') FROM system.windows "
        f"WHERE table_name = '{table}' AND run_id = '{run.id}' ORDER BY 1"
    )
    return [start for (start,) in tuples(lakana.Client().sql(sql, environment))]


def sums(project, table="s.daily"):
    return dict(project.rows(f"SELECT day(day), n FROM {table} WHERE n IS NOT NULL"))


def test_a_run_builds_the_missing_windows_and_a_backfill_those_it_names(
    any_lake, project, client, cli
):
    client.tables.replace(
        None, "raw.events", events(("01-01T10", 1), ("01-03T10", 3), ("01-05", 5))
    )
    windowed(project, "s.daily", DAILY + " HAVING count(*) > 0")
    run = succeeded(project.build("--start", "2026-01-03T12:00", "--end", "2026-01-04"))
    assert (built_by(run, "s.daily"), sums(project)) == (["01-03"], {3: 3})
    shown = cli.json("table", "windows", "s.daily")
    assert shown.gaps == [
        {"start": "2026-01-01T00:00:00Z", "end": "2026-01-03T00:00:00Z", "windows": 2}
    ]
    assert "gap" in cli("table", "windows", "s.daily").stdout

    run = project.run("--as-of", "2026-01-05T23:00")
    assert (built_by(run, "s.daily"), sums(project)) == (["01-01", "01-02", "01-04"], {1: 1, 3: 3})
    counts = project.rows("SELECT row_count FROM system.windows ORDER BY window_start")
    assert counts == [(1,), (0,), (1,), (0,)]
    before = client.tables.get(None, "s.daily").snapshot_id
    client.tables.replace(None, "raw.events", events(("01-02T10", 2), ("01-03T10", 30)))
    project.run("--as-of", "2026-01-05T23:00")
    assert client.tables.get(None, "s.daily").snapshot_id == before

    run = project.run("--end", "2026-01-03")
    assert (built_by(run, "s.daily"), sums(project)) == (["01-01", "01-02"], {2: 2, 3: 3})
    assert (run.tasks[0].rows_written, run.tasks[0].rows_deleted) == (1, 1)


def test_rows_that_are_picked_in_the_zone_and_dated_in_utc_are_warned_of(project):
    hours = "FROM range(TIMESTAMPTZ '2025-12-01', TIMESTAMPTZ '2026-02-01', INTERVAL 1 HOUR) t(ts)"
    inside, york, berlin = "ts >= $start AND ts < $end", "America/New_York", "Europe/Berlin"
    cases = {
        "bad.west": ("ts::DATE", inside, york),
        "bad.east": ("ts::DATE", inside, berlin),
        "bad.cut": ("date_trunc('day', ts)", inside, york),
        "bad.local": (f"timezone('{york}', ts)", inside, york),
        "good.day": (f"timezone('{york}', ts)::DATE", inside, york),
        "good.between": ("ts", "ts BETWEEN $start AND $end", york),
        "good.week": ("ts", "ts >= $start - INTERVAL 7 DAY AND ts < $end", berlin),
    }
    for name, (day, test, zone) in cases.items():
        windowed(project, name, f"SELECT {day} AS day {hours} WHERE {test}", timezone=zone)
    body = 'return pa.table({"day": [run.start.date(), run.end.date()]})'
    window = {"column": "day", "every": "day", "start": "2026-01-02", "timezone": york}
    python(project, "bad.function", body, "run", materialize="incremental", window=window)
    run = succeeded(project.build("--end", "2026-01-03"))
    assert {task.asset: len(task.warnings) for task in run.tasks} == {
        name: name.startswith("bad") for name in (*cases, "bad.function")
    }


def test_a_late_row_rebuilds_the_window_in_which_the_query_dates_it(project, client):
    york = "America/New_York"
    cases = {  # the row comes at 21:00 on the 3rd in New York, which is 02:00 on the 4th in UTC
        "s.utc": ("ts::DATE", ["01-03 05", "01-04 05"]),
        "s.zoned": (f"timezone('{york}', ts)::DATE", ["01-03 05"]),
        "s.same": ("ts", ["01-03 05"]),
    }
    for name, (day, _) in cases.items():
        windowed(project, name, f"SELECT {day} AS day FROM raw.events", watch=WATCH, timezone=york)
    cut = {"s.cut": "date_trunc('day', ts)", "s.local": f"timezone('{york}', ts)"}
    for name, day in cut.items():
        windowed(project, name, f"SELECT {day} AS day FROM raw.events", watch=WATCH, timezone=york)
    client.tables.replace(None, "raw.events", events(("01-02T12", 1)))
    succeeded(project.build("--as-of", "2026-01-09"))
    client.tables.append(None, "raw.events", events(("01-04T02", 1)))
    run = succeeded(project.run("--as-of", "2026-01-09"))
    assert {name: built_by(run, name) for name in cases} == {n: c[1] for n, c in cases.items()}
    client.tables.append(None, "raw.events", events(("01-07T06", 1)))
    succeeded(project.run("--as-of", "2026-01-09"))
    assert [project.rows(f"SELECT count(*) FROM {name}") for name in cut] == [[(3,)]] * 2


def test_a_window_whose_rows_were_changed_by_hand_is_built_again(project, client):
    client.tables.replace(None, "raw.events", events(*((f"01-0{d}T10", d) for d in (1, 2, 3))))
    windowed(project, "s.daily", DAILY, watch=WATCH)
    windowed(project, "s.kept", DAILY, {"on_change": "keep"}, watch=WATCH)
    tables, as_of = ("s.daily", "s.kept"), ("--as-of", "2026-01-04")
    project.build(*as_of)
    for table in tables:
        client.tables.execute(None, f"DELETE FROM {table} WHERE n = 1")
        assert (
            "next run"
            in client.tables.execute(None, f"UPDATE {table} SET n = 9 WHERE n = 3").warnings[-1]
        )
    run = succeeded(project.run(*as_of, "--skip-unchanged"))
    assert all("were changed by hand" in task.warnings[0] for task in run.tasks)
    assert [built_by(run, table) for table in tables] == [["01-01", "01-03"], []]
    assert [sums(project, table) for table in tables] == [{1: 1, 2: 2, 3: 3}, {2: 2, 3: 9}]

    client.tables.execute(None, "DELETE FROM s.daily WHERE n = 2")
    client.maintenance.run(None, **NOTHING_KEPT)
    run = succeeded(project.run(*as_of))
    assert [len(run.task(table).warnings) for table in tables] == [2, 0]
    assert (built_by(run, "s.daily"), sums(project)) == (["01-02"], {1: 1, 2: 2, 3: 3})


def test_a_function_gets_only_its_windows_rows_of_a_sliced_input(project, client):
    client.tables.replace(
        None, "raw.events", events(("01-01T22", 1), ("01-01T23", 2), ("02-01", 4))
    )
    window = {"column": "day", "every": "day", "start": "2026-01-01", "timezone": "Europe/Berlin"}
    body = 'return pa.table({"day": [run.start.date()], "n": [sum(rows["n"].to_pylist())]})'
    settings = {"materialize": "incremental", "inputs": {"rows": "raw.events"}}
    python(project, "s.t", body, "rows, run", window=window | {"slice": WATCH}, **settings)
    succeeded(project.build("--as-of", "2026-01-03"))
    assert sums(project, "s.t") == {1: 1, 2: 2}
    for wrong, said in (({"raw.event": "ts"}, "not read"), ({"raw.events": "n"}, "Use a DATE")):
        python(project, "s.t", body, "rows, run", window=window | {"slice": wrong}, **settings)
        assert said in project.error("deploy", "--working-tree").message


def test_the_limit_is_on_the_windows_of_one_run(project, client):
    windowed(project, "s.t", "SELECT $start AS day", every="hour", start="2013-01-01", batch=99)
    assert "the limit is 100,000" in project.deploy("--working-tree").warnings[0]
    assert "the limit is 100,000" in project.run().tasks[0].error_message
    succeeded(project.run("--as-of", "2013-01-02"))
    succeeded(project.run("--start", "2026-01-01", "--end", "2026-01-02"))
    shown = client.tables.windows(None, "s.t")
    assert [each.windows for each in (*shown.built, *shown.gaps)] == [24, 24, 4747 * 24]


def test_a_commit_does_not_write_the_record_of_every_window_again(project, client):
    def built(hours):
        before = set(project.path.parent.glob("lake/**/*.state"))
        run = client.runs.start(None, as_of=datetime(2026, 1, 1) + timedelta(hours=hours))
        (new,) = set(project.path.parent.glob("lake/**/*.state")) - before
        return run.id, new.stat().st_size

    sql = "FROM range($start, $end, INTERVAL 1 HOUR) t(day)"
    windowed(project, "s.t", sql, every="hour", batch=9999, lookback=1).deploy("--working-tree")
    runs, sizes = zip(*map(built, (2000, 2100, 2101, 2140, 3200)), strict=True)
    assert max(sizes[1:4]) * 5 < sizes[0]
    found = project.rows("SELECT run_id, sum(row_count) FROM system.windows GROUP BY 1")
    assert dict(found) == dict(zip(runs, (1999, 100, 1, 39, 1061), strict=True))


def test_windows_follow_the_zones_clocks_whatever_the_columns_type(project):
    hours = "FROM range(TIMESTAMPTZ '2025-03-01', TIMESTAMPTZ '2025-05-01', INTERVAL 1 HOUR) t(ts)"
    berlin = {"start": "2025-03-29", "timezone": "Europe/Berlin"}
    windowed(project, "s.zoned", hours, column="ts", **berlin)
    windowed(
        project, "s.plain", f"SELECT ts::TIMESTAMP AS ts {hours}", column="ts", batch=9, **berlin
    )
    windowed(
        project, "s.dates", f"SELECT timezone('Europe/Berlin', ts)::DATE AS day {hours}", **berlin
    )
    succeeded(project.build("--as-of", "2025-03-31T22:00Z"))
    found = project.rows(
        "SELECT list(row_count ORDER BY window_start) FROM system.windows GROUP BY table_name"
    )
    assert found == [([24, 23, 24],)] * 3
    assert project.rows("SELECT min(ts), count(*) FROM s.plain") == [
        (datetime(2025, 3, 28, 23), 71)
    ]


def test_a_query_reads_only_the_files_of_its_window(project, client, lake):
    for day in (1, 2):
        client.tables.append(None, "raw.events", events((f"01-0{day}T10", day)))
        if day == 1:
            (first,) = project.path.parent.glob("lake/environments/*/tables/*/data/*.parquet")
    first.unlink()
    succeeded(
        windowed(project, "s.daily", DAILY, start="2026-01-02").build("--as-of", "2026-01-03")
    )
    assert sums(project) == {2: 2}


@pytest.mark.parametrize("flags", [(), ("--atomic",)])
def test_a_late_change_rebuilds_its_window_in_each_table_and_no_other(project, client, flags):
    rows = [("01-01T10", 1), ("01-06T03", 6), ("01-13T10", 13)]
    client.tables.replace(None, "raw.events", events(*rows))
    windowed(project, "s.daily", DAILY, watch=WATCH, timezone="America/New_York")
    project.asset("s.view", "FROM s.daily", materialize="view")
    weekly = "SELECT date_trunc('week', day)::DATE AS day, sum(n) AS n FROM s.view GROUP BY 1"
    windowed(project, "s.weekly", weekly, every="week", timezone="America/New_York")
    flags = (*flags, "--as-of", "2026-01-20")
    succeeded(project.build(*flags))
    assert sums(project, "s.weekly") == {29: 1, 5: 6, 12: 13}

    client.tables.replace(None, "raw.events", events(rows[0], ("01-06T03", 60), rows[2]))
    run = succeeded(project.run(*flags))
    assert (built_by(run, "s.daily"), built_by(run, "s.weekly")) == (["01-05 05"], ["01-05 05"])
    assert sums(project, "s.weekly") == {29: 1, 5: 60, 12: 13}
    run = project.run(
        *flags, "--start", "2026-01-02", "--end", "2026-01-03", "-s", "s.daily", "--downstream"
    )
    assert (built_by(run, "s.daily"), built_by(run, "s.weekly")) == (["01-02 05"], ["12-29 05"])


def test_a_window_waits_until_its_input_covers_it_at_any_grain(project, client):
    windowed(project, "s.monthly", "SELECT $start_date AS day, 1 AS n", every="month")
    share = (
        "SELECT $start_date AS day, n FROM s.monthly WHERE day = date_trunc('month', $start_date)"
    )
    windowed(project, "s.daily", share, start="2026-01-30")
    windowed(project, "s.yearly", "SELECT $start_date AS day FROM s.daily", every="year")
    run = succeeded(project.build("--as-of", "2026-02-20"))
    assert built_by(run, "s.daily") == ["01-30", "01-31"]
    assert project.rows("FROM s.yearly") == []
    project.run("--as-of", "2027-01-02", "-s", "s.yearly")
    assert client.tables.windows(None, "s.yearly").built == ()

    windowed(
        project,
        "s.monthly",
        "SELECT $start_date AS day, 2 AS n",
        {"on_change": "keep"},
        every="month",
    )
    project.build("--as-of", "2026-02-20", "-s", "s.monthly", "--start", "2026-01-01")
    project.run("--as-of", "2026-02-20")
    assert sums(project) == {30: 2, 31: 2}


def test_lookback_and_partial_build_the_latest_windows_again(project):
    one = "SELECT $start_date AS day"
    windowed(windowed(project, "s.back", one, lookback=2), "s.open", one, partial=True)
    windowed(project, "s.after", "FROM s.open")

    def built(as_of, *flags):
        run = succeeded(project.build("--as-of", as_of, *flags))
        return [
            " ".join(day[3:] for day in built_by(run, f"s.{t}")) for t in ("back", "open", "after")
        ]

    assert built("2026-01-04T08:00") == ["01 02 03", "01 02 03 04", "01 02 03"]
    assert built("2026-01-04T09:00") == ["02 03", "04", ""]
    assert built("2026-01-04T10:00", "--skip-unchanged") == ["", "04", ""]
    assert built("2026-01-05", "-s", "s.after") == ["", "", ""]
    assert built("2026-01-05", "--skip-unchanged") == ["02 03 04", "04", "04"]
    assert built("2026-01-05") == ["03 04", "", ""]
    assert project.rows("SELECT count(*) FROM s.open") == [(4,)]


def test_a_failure_names_its_window_and_the_next_run_builds_only_what_is_missing(project, client):
    client.tables.replace(None, "raw.events", events(("01-04T10", -4)))
    windowed(project, "s.query", f"SELECT day, if(n < 0, error('No.'), n) AS n FROM ({DAILY})")
    windowed(project, "s.declared", DAILY, {"checks": {"plus": {"expect": "n IS NULL OR n > 0"}}})
    windowed(project, "s.filed", DAILY).check("s.filed/plus", "FROM s.filed WHERE n < 0")
    windowed(project, "s.nulls", f"SELECT if(n < 0, NULL, day) AS day FROM ({DAILY})")
    failed = project.build("--as-of", "2026-01-08", "--skip-unchanged")
    for task in failed.tasks:
        assert "In the day 2026-01-04: " in task.error_message
        assert (task.rows_written >= 3, built_by(failed, task.asset)) == (
            True,
            ["01-01", "01-02", "01-03"],
        )
    assert (
        project.run("--as-of", "2026-01-08", "--skip-unchanged").task("s.query").status == "failed"
    )
    client.tables.replace(None, "raw.events", events(("01-04T10", 4)))
    run = succeeded(client.runs.resume(None, "last"))
    for task in run.tasks:
        assert built_by(run, task.asset) == ["01-04", "01-05", "01-06", "01-07"]


def test_a_killed_backfill_keeps_its_groups_and_a_check_of_the_whole_sees_all(
    project, client, cli, tmp_path
):
    body = f"""
        if run.start.day == 1: time.sleep(1.1)
        while run.start.day == 3 and not os.path.exists("{tmp_path}/go"): time.sleep(0.1)
        run.state["days"] = [*run.state.get("days", []), run.start.day]
        return pa.table({{"day": [run.start.date()], "days": [run.state["days"]]}})
    """
    window = {"column": "day", "every": "day", "start": "2026-01-01"}
    python(project, "s.t", body, "run", materialize="incremental", window=window)
    process = cli.spawn("build", "--as-of", "2026-01-04")
    until(lambda: "1 of 3 windows" in process.stderr.readline())
    process.kill()
    process.wait()
    (tmp_path / "go").touch()
    run = succeeded(project.run("--as-of", "2026-01-04"))
    assert "01-01" not in built_by(run, "s.t")
    assert project.rows("SELECT days FROM s.t ORDER BY day") == [([1],), ([1, 2],), ([1, 2, 3],)]

    checks = {"whole": {"row_count": {"min": 2}}}
    python(project, "s.u", body, "run", materialize="incremental", window=window, checks=checks)
    run = succeeded(project.build("--as-of", "2026-01-03", "-s", "s.u"))
    assert built_by(run, "s.u") == ["01-01", "01-02"]


def test_a_function_may_yield_nothing_for_a_window_and_bad_rows_are_set_aside(project):
    body = """
        if run.start.day > 1:
            yield pa.table({"ts": [run.start, run.start, run.end], "n": [1, -1, 9]})
    """
    window = {"column": "ts", "every": "day", "start": "2026-01-01", "timezone": "Asia/Kolkata"}
    checks = {"plus": {"expect": "n > 0", "on_failure": "quarantine"}}
    python(project, "s.t", body, "run", materialize="incremental", window=window, checks=checks)
    run = succeeded(project.build("--as-of", "2026-01-04"))
    assert run.tasks[0].checks[0].failing_rows == 2
    assert project.rows("SELECT row_count FROM system.windows ORDER BY window_start") == [
        (0,),
        (1,),
        (1,),
    ]
    assert project.rows("SELECT min(ts) FROM s.t") == [(datetime(2026, 1, 1, 18, 30, tzinfo=UTC),)]


def test_the_record_follows_the_rows_through_clones_restores_maintenance_and_other_engines(
    project, client, lake
):
    from lakana.catalog import LakanaCatalog

    client.tables.replace(None, "raw.events", events(("01-01T10", 1)))
    first = windowed(project, "s.daily", DAILY, watch=WATCH).build("--as-of", "2026-01-03")
    early = client.tables.get(None, "s.daily").snapshot_id
    client.tables.append(None, "raw.events", events(("01-01T11", 1)))
    project.run("--as-of", "2026-01-04")
    client.tables.restore(None, "s.daily", early)
    assert built_by(first, "s.daily") == ["01-01", "01-02"]
    run = project.run("--as-of", "2026-01-04")
    assert (built_by(run, "s.daily"), sums(project)) == (["01-01", "01-03"], {1: 2})

    table = LakanaCatalog("lake", warehouse=lake).load_table("s.daily")
    table.append(table.scan().to_arrow().slice(0, 0))
    client.environments.create("copy", source="dev")
    client.maintenance.run(None, **NOTHING_KEPT)
    client.tables.append(None, "raw.events", events(("01-02T11", 2)))
    later = project.run("--as-of", "2026-01-04")
    assert (built_by(later, "s.daily"), built_by(run, "s.daily")) == (["01-02"], ["01-01", "01-03"])
    assert built_by(first, "s.daily", "copy") == ["01-02"]


def test_a_changed_query_is_warned_of_until_backfills_have_replaced_its_windows(project):
    windowed(project, "s.t", "SELECT $start_date AS day, 1 AS n").build("--as-of", "2026-01-03")
    windowed(project, "s.t", "SELECT $start_date AS day, 2 AS n").build("--end", "2026-01-02")
    assert project.run("--as-of", "2026-01-04").tasks[0].warnings
    project.run("--start", "2026-01-02", "--end", "2026-01-03")
    assert project.run("--as-of", "2026-01-04").tasks[0].warnings == []
    assert sums(project, "s.t") == {1: 2, 2: 2, 3: 2}


def test_two_grids_are_never_mixed(project, client):
    sql = "SELECT $start_date AS day, $start AS ts"
    succeeded(project.asset("s.t", "SELECT DATE '2020-01-01' AS day").build())
    succeeded(windowed(project, "s.t", sql).build("--as-of", "2026-01-03"))
    for change in ({"every": "week"}, {"timezone": "Asia/Tokyo"}, {"column": "ts"}):
        run = windowed(project, "s.t", sql, **change).build("--as-of", "2026-01-09")
        assert "--full-refresh" in run.tasks[0].error_message
    assert project.rows("SELECT day FROM s.t ORDER BY 1") == [(date(2026, 1, d),) for d in (1, 2)]
    windowed(project, "s.t", sql, every="week").build("--as-of", "2026-01-09", "--full-refresh")
    assert project.rows("SELECT day FROM s.t") == [(date(2025, 12, 29),)]

    project.asset(
        "s.t",
        "SELECT current_date AS day, now() AS ts",
        materialize="incremental",
        incremental_key="ts",
    )
    succeeded(project.build())
    assert project.rows("FROM system.windows") == []
    run = windowed(project, "s.t", sql, every="week").build()
    assert "not built by windows" in run.tasks[0].error_message


def test_hidden_rows_rebuild_nothing_and_are_not_counted(project, client):
    client.tables.replace(None, "raw.events", events(("01-01T10", 1)))
    ana = lakana.Client(token=token_for(client, "ana", "DATA_ENGINEER"))
    client.policies.create_filter("dev", "raw.events", "n < 5", principal="ana")
    windowed(project, "s.daily", DAILY, watch=WATCH).deploy("--working-tree")
    ana.runs.start("dev", as_of=date(2026, 1, 3))
    client.tables.replace(None, "raw.events", events(("01-01T10", 1), ("01-01", 7), ("01-02", 2)))
    assert built_by(ana.runs.start("dev", as_of="2026-01-03"), "s.daily") == ["01-02"]
    client.policies.create_filter("dev", "s.daily", "n > 1", principal="ana")
    assert tuples(ana.sql("SELECT DISTINCT row_count FROM system.windows", "dev")) == [(None,)]


def test_a_server_queues_a_backfill_and_shows_the_windows(project, server, cli):
    windowed(project, "s.t", "SELECT $start_date AS day", timezone="Europe/Berlin").deploy(
        "--working-tree"
    )
    server.client.runs.start("dev", start=date(2026, 1, 2), end="2026-01-04", wait=False)
    cli("worker", "--once").expect(0)
    found = server.client.tables.windows("dev", "s.t")
    assert found == lakana.Client().tables.windows("dev", "s.t")
    assert [(str(each.start), each.windows) for each in found.built] == [
        ("2026-01-02 00:00:00+01:00", 2)
    ]


BAD = {
    "zone": ({"timezone": "Europe/Berln"}, {}, 7, "Europe/Berlin"),
    "grain": ({"every": "fortnight"}, {}, 5, "Use hour, day, week, month or year"),
    "start": ({"start": "1.1.2026"}, {}, 6, "like 2026-03-01"),
    "key": ({"evry": "day"}, {}, 7, "not a key"),
    "batch": ({"batch": 0}, {}, 7, "1 or more"),
    "slice": ({"slice": {"raw.events": "ts"}}, {}, 3, "Python asset"),
    "hours": ({"every": "hour"}, {}, 3, "cannot tell them apart"),
    "absent": ({"column": "dya"}, {}, 3, "not a column"),
    "integer": ({"column": "n"}, {}, 3, "Use a DATE"),
    "unread": ({"watch": {"raw.event": "ts"}}, {}, 7, "does not read"),
    "timeless": ({"watch": {"raw.events": "n"}}, {}, 7, "Use a DATE"),
    "merge": ({}, {"unique_key": "day"}, 7, "does not go with"),
    "mark": ({}, {"incremental_key": "day"}, 7, "does not go with"),
}


def test_a_deploy_names_the_file_and_line_of_each_fault(project, client):
    client.tables.replace(None, "raw.events", events(("01-01", 1)))
    for name, (window, front, _, _) in BAD.items():
        windowed(project, f"s.{name}", DAILY, front, **window)
    project.asset("s.plain", "SELECT\n$start AS a").check("s.plain/c", "SELECT $end")
    project.asset("s.table", DAILY, window={"column": "day", "every": "day", "start": "2026-01-01"})
    expected = {f"assets/s/{name}.sql:{line}": said for name, (*_, line, said) in BAD.items()} | {
        "assets/s/plain.sql:2": "has a window",
        "checks/s/plain/c.sql:1": "has a window",
        "assets/s/table.sql:2": "only for materialize: incremental",
    }
    problems = project.error("deploy", "--working-tree").message.splitlines()[1:]
    found = dict(problem.split(": ", 1) for problem in problems)
    assert found.keys() == expected.keys()
    assert [found[place] for place, said in expected.items() if said not in found[place]] == []


def test_a_range_that_cannot_be_meant_is_refused_before_a_run_starts(project):
    windowed(project, "s.t", "SELECT $start_date AS day").asset("s.plain", "SELECT 1").deploy(
        "--working-tree"
    )
    for flags, said in {
        "--start 2026-02-01 --end 2026-01-01": "assets/s/t.sql: --end",
        "--start 2026-02-01 --end 2026-02-01": "never included",
        "--start yesterday": "like 2026-03-01",
        "--as-of 9999-12-31": "in the years",
        "--as-of 2500-01-01": "the limit is 100,000",
        "--start 2026-02-01 --full-refresh": "Leave one out",
        "--start 2026-02-01 -s s.plain": "no selected asset has any",
    }.items():
        assert said in project.error("run", *flags.split()).message
    assert project.rows("FROM system.runs") == []


def test_a_backfill_resumes_with_no_window_left(project, client):
    windowed(project, "s.w", "SELECT $start_date AS day").asset("s.d", "FROM s.w")
    project.check("s.d/open", "FROM s.d, raw.shut")
    client.tables.replace(None, "raw.shut", pa.table({"n": [1]}))
    assert project.build("--start", "2026-01-01", "--end", "2026-01-02").status == "failed"
    client.tables.execute(None, "DELETE FROM raw.shut")
    resumed = client.runs.resume(None, "last")
    assert [(task.asset, task.status) for task in resumed.tasks] == [("s.d", "succeeded")]


def test_rows_appended_by_hand_during_three_builds_are_not_taken_for_the_runs(
    project, client, monkeypatch
):
    def days(day, n):
        return pa.table({"day": [date(2026, 1, day)], "n": pa.array([n], pa.int32())})

    windowed(project, "s.daily", "SELECT $start_date AS day, 1 AS n")
    succeeded(project.build("--as-of", "2026-01-02"))
    late, publish = [days(1, 100)] * 3, task_results.publish

    def outrun(*given):
        if late:
            client.tables.append(None, "s.daily", late.pop())
        return publish(*given)

    monkeypatch.setattr(task_results, "publish", outrun)
    run = succeeded(project.run("--as-of", "2026-01-03"))
    assert not late
    assert "were changed by hand" in " ".join(run.task("s.daily").warnings)
    assert project.rows("SELECT day(day), n FROM s.daily ORDER BY ALL") == [(1, 1), (2, 1)]
