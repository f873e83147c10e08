"""`retention`, the retention of stored text, and metadata that grows in step with the writes."""

from pathlib import Path

import pytest

import lakana
from lakana.history.events import Event
from lakana.lake.state import Keyspace
from lakana.write import manual_writes
from lakana.write.updates import TableUpdate
from tests.maintenance.test_maintenance import append, files, ids
from tests.support.outside import outside_rows
from tests.support.past import ago, record
from tests.support.python_assets import python, succeeded

LAST_TWO = {"keep_days": 0, "keep_last": 2}


def snapshots(client, name):
    return len(client.tables.history(None, name))


def test_a_worker_keeps_each_table_to_its_retention(lake, project, client, cli, tmp_path):
    project.config(defaults={"retention": LAST_TWO}).asset("s.short", "SELECT 1 AS id")
    project.asset("s.long", "SELECT 1 AS id", retention={"keep_days": 90, "keep_last": 1})
    body = "path = lakana.output_dir() / 'm'\npath.write_text('w')\nreturn path"
    python(project, "ml.model", body, output="artifact")
    with ago(days=30):
        for value in range(3):
            succeeded(project.build())
            append(client, value)
    cli.json("worker", "--once")

    assert [snapshots(client, name) for name in ("s.short", "s.long", "s.t")] == [2, 3, 3]
    assert len(files(lake, f"{client.tables.get(None, 's.short').uuid}/data/")) == 2
    assert [each.version for each in client.artifacts.list(None, "ml.model")] == [3, 2]
    assert (
        "no version 1"
        in cli.error("artifact", "download", "ml.model", tmp_path / "got", "--version", 1).message
    )
    assert len(files(lake, "/artifacts/")) == 4
    cli.json("worker", "--once")
    before = files(lake)
    cli.json("worker", "--once")
    assert files(lake) == before
    succeeded(project.build())
    assert [each.version for each in client.artifacts.list(None, "ml.model")] == [4, 3, 2]
    assert client.maintenance.run(None, "s.long", keep_last=1).snapshots_expired == 0
    assert client.maintenance.run(None, "s.long", keep_days=7).snapshots_expired == 3
    assert client.lake.verify().problems == ()


def test_a_new_retention_rebuilds_nothing(project):
    project.asset("s.t", "SELECT 1 AS id").build()
    run = project.config(defaults={"retention": LAST_TWO}).build("--skip-unchanged")
    assert run.task("s.t").status == "skipped"


@pytest.mark.slow
def test_runs_apply_the_retention_where_no_worker_comes(lake, project, client):
    project.asset("s.t", "SELECT 1 AS id", retention=LAST_TWO).deploy()
    for _ in range(55):
        client.runs.start(None)
    assert (
        snapshots(client, "s.t")
        == len(files(lake, f"{client.tables.get(None, 's.t').uuid}/data/"))
        == 5
    )


@pytest.mark.parametrize(
    ("retention", "words"),
    [
        (30, "Write it like {keep_days"),
        ({"keep_last": 0}, "from 1 to"),
        ({"keep_days": "30d"}, "whole number"),
        ({"days": 3}, "Use keep_days or keep_last"),
    ],
)
def test_a_bad_retention_is_refused_with_its_line(project, retention, words):
    message = project.asset("s.t", "SELECT 1", retention=retention).error("deploy").message
    assert "assets/s/t.sql:" in message
    assert words in message


def test_superseded_metadata_files_go_but_for_a_clones(lake, client):
    append(client, 1)
    client.environments.create("trial", source="dev")
    append(client, 2)
    for number in range(62):
        manual_writes.apply(
            client._connection.scope(None),
            "s.t",
            lambda _, target, n=number: (TableUpdate(target, properties={"n": str(n)}), ()),
            Event.TABLE_WRITTEN,
        )
    table, first = client.tables.get(None, "s.t"), client.tables.history(None, "s.t")[-1]
    assert len([f for f in files(lake, table.uuid) if f.endswith(".metadata.json")]) <= 14
    assert ids(lakana.Client(), environment="trial") == [1]
    assert outside_rows(table.metadata_location, snapshot_id=first.snapshot_id) == [(1,)]


def test_old_task_logs_and_errors_that_quote_data_are_cleared(project, client, cli):
    project.asset("s.t", "SELECT n::INT FROM (VALUES ('a secret')) t(n)", retries=0)
    with ago(days=100):
        old = project.build()
    new = project.build()
    cli.json("worker", "--once")
    errors = [client.runs.get(None, run.id).tasks[0].error_message for run in (old, new)]
    assert ["a secret" in error for error in errors] == [False, True]
    assert [bool(client.runs.logs(None, run.id)) for run in (old, new)] == [False, True]


def test_a_run_empties_the_large_entries_of_a_long_log(lake, project, client):
    project.asset("s.t", "SELECT 1 AS id").build()
    record(lake, "task_logs", [{"run_id": "long", "message": "x" * 10_000}])
    (large,) = (file for file in files(lake, "/entries/") if b"xxxx" in Path(file).read_bytes())
    log = client._connection.scope(None).environment.log
    for number in range(1000):
        log.commit(lambda t, n=number: t.put(Keyspace("filler", int), "", n))
    project.build()
    assert Path(large).stat().st_size < 100
    Path(log.folder, "head.json").unlink()
    assert project.rows("SELECT len(message) FROM system.task_logs WHERE run_id = 'long'") == [
        (10_000,)
    ]
