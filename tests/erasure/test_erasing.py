"""`table erase`: what goes, what stays, and what a refusal or a crash leaves."""

import itertools
import random
from datetime import timedelta

import pyarrow as pa
import pytest

import lakana
from lakana import clock
from lakana.errors import Conflict, PermissionDenied
from lakana.history.events import Event
from lakana.runs import turns
from lakana.write import manual_writes
from tests.maintenance.test_maintenance import crash_at, delete_first_row, hooked, on_s3_when_slow
from tests.support import past
from tests.support.faulty_store import Crash
from tests.support.outside import outside_rows
from tests.support.project import tuples
from tests.support.python_assets import logged, succeeded
from tests.support.traces import traces

ZED = "zed@gone.org"  # short and last in order, so that bounds hold it whole
WHERE = f"email = '{ZED}'"


def people(*rows):
    return pa.table(dict(zip(("id", "email"), map(list, zip(*rows, strict=True)), strict=True)))


def states(client, name, environment=None):
    """By snapshot, its rows, on which Lakana and pyiceberg agree."""
    location, found = client.tables.get(environment, name).metadata_location, {}
    for each in client.tables.history(environment, name):
        found[each.snapshot_id] = rows = sorted(
            outside_rows(location, snapshot_id=each.snapshot_id)
        )
        assert each.row_count in (len(rows), None)
        if each.published:
            own = client.sql(f"FROM {name} AT (VERSION => {each.snapshot_id})", environment)
            assert sorted(tuples(own)) == rows
    return found


@on_s3_when_slow
def test_no_file_of_the_lake_holds_an_erased_value(any_lake, project, client, cli):
    client.tables.append(None, "raw.people", people((1, "ann@stays.org"), (-2, ZED)))
    positive = {"positive": {"expect": "id > 0", "on_failure": "quarantine"}}
    project.asset(
        "s.people", "SELECT id, email AS mail FROM raw.people", checks=positive, partition_by="mail"
    )
    project.asset("s.view", "SELECT mail AS m FROM s.people", materialize="view")
    project.asset("s.counts", "SELECT m, count(*) AS n FROM s.view GROUP BY m")
    project.asset("s.last", "SELECT length(max(email)) AS n FROM raw.people", refresh="auto")
    assert project.build().status == "succeeded"
    client.tables.append(None, "raw.people", people((3, ZED), (4, "bob@stays.org")))
    assert project.build().status == "succeeded"
    project.asset("s.broken", "SELECT max(email)::INT AS n FROM raw.people", retries=0)
    failed = project.check("s.counts/none", "FROM s.counts").build()
    assert ZED in failed.task("s.broken").error_message
    for name in ("trial", "dropped"):
        client.environments.create(name, source="dev")
        client.tables.append(name, "raw.people", people((5, ZED)))
    client.environments.delete("dropped")
    client.tables.write_query(None, "s.scratch", "FROM raw.people")
    client.tables.delete(None, "s.scratch")
    before = states(client, "raw.people")
    holding = " ".join(traces(any_lake, ZED))
    assert all(part in holding for part in ("/data/", "-list.avro", "/log/", "/system/"))

    dry = cli.json("table", "erase", "raw.people", "--where", WHERE, "--dry-run")
    assert (dry.rows_erased, dry.downstream[:4]) == (
        2,
        ["s.counts", "s.last", "s.people", "s.people__quarantine"],
    )
    assert states(client, "raw.people") == before
    done = cli.json("table", "erase", "raw.people", "--where", WHERE, "--downstream", "--yes")

    assert traces(any_lake, ZED) == []
    assert (done.rows_erased, done.downstream) == (2, ["s.last", "s.last in trial"])
    after = states(client, "raw.people")
    assert {key: after[key] for key in before} == {
        key: [row for row in rows if ZED not in row] for key, rows in before.items()
    }
    for name in ("s.people", "s.counts"):
        assert "ann@stays.org" in str(states(client, name, "trial"))
    assert project.rows("SELECT id FROM raw.people ORDER BY 1", environment="trial") == [(1,), (4,)]
    audited = (
        "FROM system.audit_events WHERE event_type = 'TABLE_ERASED' AND resource = 'raw.people'"
    )
    assert project.rows(f"SELECT details ->> 'rows' {audited}") == [("2",)]
    assert client.lake.verify().problems == ()
    project.remove("assets/s/broken.sql").remove("checks/s/counts/none.sql").build(
        "--skip-unchanged"
    )
    assert project.rows("FROM s.last") == [(len("bob@stays.org"),)]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_every_past_state_loses_just_the_matching_rows(lake, client, seed):
    chance, numbers = random.Random(seed), itertools.count()
    client.tables.append(None, "s.t", people((-1, ZED), (-2, None)))
    for step in chance.choices(
        ["append", "append", "replace", "compact", "restore", "delete"], k=10
    ):
        rows = people(*((next(numbers), chance.choice([ZED, "a@stays.org"])) for _ in range(2)))
        if step == "compact":
            client.maintenance.run(None, "s.t")
        elif step == "restore":
            client.tables.restore(
                None, "s.t", chance.choice(client.tables.history(None, "s.t")).snapshot_id
            )
        elif step == "delete":
            client.tables.execute(None, "DELETE FROM s.t WHERE id % 3 = 0")
        else:
            getattr(client.tables, step)(None, "s.t", rows)
    before, now = states(client, "s.t"), tuples(client.sql("FROM s.t"))

    assert client.tables.erase(None, "s.t", WHERE).rows_erased == sum(ZED in row for row in now)

    after = states(client, "s.t")
    assert all(after[key] == [r for r in rows if ZED not in r] for key, rows in before.items())
    assert sorted(tuples(client.sql("FROM s.t"))) == sorted(row for row in now if ZED not in row)
    assert traces(lake, ZED) == []


def test_a_partition_of_an_expired_snapshot_and_a_dropped_column_are_reached(lake, project, client):
    project.asset("s.t", f"SELECT 1 AS id, '{ZED}' AS email", partition_by="email").build()
    project.asset("s.t", "SELECT 2 AS id, 'a' AS email", partition_by="email").build()
    client.maintenance.run(None, "s.t", keep_days=0, keep_last=1)
    client.tables.replace(None, "s.u", people((1, ZED), (2, "b")))
    client.tables.replace(None, "s.u", pa.table({"id": [3]}))
    client.tables.erase(None, "s.t", WHERE)
    done = client.tables.erase(None, "s.u", WHERE)
    assert (done.rows_erased, done.tables[0].stored_rows) == (0, 1)
    assert "no column email" in done.notes[0]
    assert [path for path in traces(lake, ZED) if "/projects/" not in path] == []


def test_a_dropped_column_is_reached_in_a_file_that_has_outlived_its_snapshot(
    lake, project, client
):
    client.tables.append(None, "raw.t", people((1, ZED), (2, "b")))
    kept = {"materialize": "incremental", "incremental_key": "id", "partition_by": "id"}
    project.asset("s.t", "FROM raw.t", **kept).build()
    client.tables.delete(None, "raw.t")
    succeeded(
        project.asset("s.t", "SELECT 3 AS id", **kept, on_change="keep", evolve_schema=True).build()
    )
    done = client.maintenance.run(None, "s.t", keep_days=0, keep_last=1)
    assert (done.snapshots_expired, done.files_compacted) == (1, 0)

    assert client.tables.erase(None, "s.t", WHERE).rows_erased == 1
    assert project.rows("FROM s.t ORDER BY id") == [(2,), (3,)]
    assert traces(lake, ZED) == []


def test_each_kind_of_table_loses_the_rows_and_builds_on_as_if_they_had_never_been(
    lake, project, server
):
    def land(name, *rows):
        lines = (f"{id},{email},2025-0{id}-01,{pay}\n" for id, email, pay in rows)
        project.file(f"landing/{name}.csv", "id,email,day,pay\n" + "".join(lines))

    picked = {"top": {"anomaly": "max(pay)"}, "volume": {"anomaly": "count(*)"}}
    window = {"column": "day", "every": "year", "start": "2025-01-01"}
    project.config(sources=["landing"]).file(
        "assets/raw/people.yaml", "load: {from: landing, on_bad_file: skip}\n"
    )
    own = "SELECT id, email, pay FROM raw.people"
    project.asset("s.past", own, materialize="history", unique_key=["id"], checks=picked)
    project.asset("s.merged", own, materialize="incremental", unique_key=["id"])
    project.asset(
        "s.yearly",
        "SELECT $start_date AS day, count(*) AS n FROM raw.people",
        materialize="incremental",
        window=window | {"watch": {"raw.people": "day"}},
    )
    project.asset("s.mean", "SELECT avg(pay) AS pay FROM raw.people", refresh="auto")
    project.asset("s.pays", "SELECT pay + 1 AS pay FROM raw.people", refresh="auto")
    land("a", (1, "ann@stays.org", 10), (2, ZED, 987654321))
    succeeded(project.build("--as-of", "2026-01-01"))
    land("b", (3, "bob@stays.org", 20))
    land("bad", (4, "cy@stays.org", ZED))
    assert ZED in str(logged(succeeded(project.run("--as-of", "2026-01-02"))))

    done = server.client.tables.erase(None, "raw.people", WHERE, downstream=True)

    assert (done.rows_erased, done.downstream) == (1, ("s.mean", "s.pays", "s.yearly"))
    assert traces(lake, ZED) == traces(lake, "987654321") == []
    assert project.rows("SELECT DISTINCT check_name FROM system.metrics") == [("volume",)]
    project.remove("landing/bad.csv")
    land("c", (5, "dee@stays.org", 60))
    succeeded(project.run("--atomic", "--as-of", "2026-01-03"))
    for name in ("raw.people", "s.past", "s.merged"):
        assert project.rows(f"SELECT id FROM {name} ORDER BY id") == [(1,), (3,), (5,)]
    assert project.rows("SELECT n, pay FROM s.yearly, s.mean") == [(3, 30)]
    assert project.rows("FROM s.pays ORDER BY pay") == [(11,), (21,), (61,)]
    assert server.client.lake.verify().problems == ()


def test_another_engines_deleted_rows_stay_deleted(lake, client):
    client.tables.append(None, "s.t", pa.table({"id": [1, 2, 3]}))
    manual_writes.apply(
        client._connection.scope(None), "s.t", delete_first_row, Event.TABLE_WRITTEN
    )
    assert client.tables.erase(None, "s.t", "id IN (1, 2)").rows_erased == 1
    assert set(map(tuple, states(client, "s.t").values())) == {((3,),)}


def test_a_computed_column_is_not_taken_for_its_source(project, client):
    client.tables.append(None, "raw.t", pa.table({"id": [1, 2]}))
    project.asset("s.next", "SELECT id + 1 AS id FROM raw.t")
    project.asset("s.both", "SELECT a.id AS x, b.id AS y FROM raw.t a, raw.t b").build()
    done = client.tables.erase(None, "raw.t", "id = 2", downstream=True)
    assert done.downstream == ("s.next",)
    assert project.rows("FROM s.next ORDER BY 1") == [(2,), (3,)]
    assert project.rows("FROM s.both") == [(1, 1)]


@pytest.mark.parametrize("every", [23, pytest.param(1, marks=pytest.mark.slow)])
def test_an_erase_that_is_killed_leaves_a_whole_lake_and_finishes_when_run_again(
    tmp_path, monkeypatch, every
):
    for step in itertools.count(every // 2, every):
        monkeypatch.setenv("LAKANA_LAKE", lake := str(tmp_path / str(step)))
        client = lakana.Client()
        client.tables.append(None, "s.t", people((1, "a"), (2, ZED)))
        client.environments.create("trial", source="dev")
        try:
            hooked(monkeypatch, crash_at(step)).tables.erase(None, "s.t", WHERE)
            break
        except Crash:
            assert client.lake.verify().problems == ()
        client.tables.erase(None, "s.t", WHERE)
        assert traces(lake, ZED) == []
        assert tuples(client.sql("FROM s.t", "trial")) == [(1, "a")]
    assert step > 2 * every


def test_bad_input_changes_nothing(project, client, cli):
    client.tables.append(None, "s.t", people((1, ZED)))
    project.asset("s.view", "FROM s.t", materialize="view").build()
    before = client.tables.get(None, "s.t").metadata_location
    cases = [
        ("s.t", "emial = 'a'", "Did you mean"),
        ("s.t", "true", "names no column"),
        ("s.t", "id = 1; DROP TABLE x", "not one expression"),
        ("s.t", "id IN (FROM s.view)", ""),
        ("s.t", "email::INT = 1", "onver"),
        ("s.view", "id = 1", "kind view"),
        ("system.runs", "missed = 1", "no ordinary table"),
    ]
    for table, where, words in cases:
        assert words in cli.error("table", "erase", table, "--where", where, "--yes").message
    assert "Add --yes" in cli.error("table", "erase", "s.t", "--where", WHERE).message
    with pytest.raises(PermissionDenied):
        past.principal(cli, "ana", "--action WRITE_TABLE").tables.erase(None, "s.t", WHERE)
    run = client.runs.start(None, wait=False)
    turns.take(client._connection.scope(None), run)
    with pytest.raises(Conflict, match=f"runs cancel {run.id}"):
        client.tables.erase(None, "s.t", WHERE)
    assert client.tables.get(None, "s.t").metadata_location == before


def test_files_that_were_written_by_a_clock_that_is_ahead_are_erased_too(lake, client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda now=clock.now: now() + timedelta(minutes=5))
        client.tables.append(None, "raw.t", pa.table({"who": ["stays", "goes for good"]}))
    client.tables.erase(None, "raw.t", "who = 'goes for good'")
    assert not traces(lake, "goes for good")
    client.tables.append(None, "raw.t", pa.table({"who": ["comes"]}))
    assert tuples(client.sql("FROM raw.t ORDER BY 1")) == [("comes",), ("stays",)]
