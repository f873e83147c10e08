"""`table maintain` and clones: what goes, what must stay, and what a race or a crash leaves."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

import lakana
from lakana import clock, storage
from lakana.client.staging import stage_table
from lakana.errors import Conflict, LakanaError
from lakana.history.events import Event
from lakana.lake.lake import FORMAT, IDENTITY, Identity, Lake
from lakana.maintenance import reads
from lakana.storage.folder import FolderStore
from lakana.tables import change, manifests
from lakana.tables.staging import HOLDS
from lakana.write import manual_writes
from lakana.write.updates import MetadataUpdate
from tests.support.faulty_store import Crash, FaultyStore
from tests.support.outside import outside_rows, outside_table
from tests.support.project import tuples
from tests.support.python_assets import python, succeeded

NOTHING_KEPT = {"keep_days": 0, "keep_last": 1, "older_than_hours": 0}
on_s3_when_slow = pytest.mark.parametrize(
    "any_lake", ["folder", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)


def append(client, *values, name="s.t", environment=None):
    for value in values:
        client.tables.append(environment, name, pa.table({"id": [value]}))


def ids(client, name="s.t", environment=None):
    return [value for (value,) in tuples(client.sql(f"FROM {name} ORDER BY 1", environment))]


def files(lake, part=""):
    return sorted(f.location for f in storage.at(lake).list(lake) if part in f.location)


def clear(client, table=None, environment=None):
    run = client.maintenance.run(environment, table, **NOTHING_KEPT)
    assert not run.errors
    return run


def hooked(monkeypatch, hook):
    """A client whose every step on the folder passes the hook."""
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FolderStore", lambda: FaultyStore(FolderStore(), hook))
        client = lakana.Client()
        client.environments.list()
    return client


def crash_at(step):
    steps = iter(range(10**6))

    def hook(moment, method, _):
        if method in ("create", "put", "replace", "delete") and next(steps) >= step:
            raise Crash

    return hook


@pytest.fixture
def later(monkeypatch):
    real = clock.now
    return lambda **by: monkeypatch.setattr(clock, "now", lambda: real() + timedelta(**by))


def test_maintenance_leaves_one_file_and_the_same_rows(any_lake, client, cli):
    append(client, 1, 2, 3)
    stray = files(any_lake, "/data/")[0].rpartition("/")[0] + "/stray.parquet"
    storage.at(any_lake).put({stray: b"x"})
    flags = ("--keep-days", 0, "--keep-last", 1, "--older-than-hours", 0)
    before = files(any_lake, "/tables/")
    assert cli.json("table", "maintain", "s.t", *flags, "--dry-run").files_compacted == 3
    assert files(any_lake, "/tables/") == before

    run = cli.json("table", "maintain", "s.t", *flags)
    assert (run.status, run.files_compacted, run.snapshots_expired) == ("complete", 3, 3)
    assert len(files(any_lake, "/tables/")) == 4  # data, manifest, list and metadata
    location = client.tables.get(None, "s.t").metadata_location
    assert sorted(outside_rows(location)) == [(1,), (2,), (3,)]
    recorded = client.sql(
        "SELECT run_id, files_deleted FROM system.maintenance_runs WHERE NOT dry_run"
    )
    assert tuples(recorded) == [(run.run_id, run.files_deleted)]
    assert len(client.sql("FROM system.audit_events WHERE event_type = 'TABLE_MAINTAINED'")) == 1
    assert "deleted 0 files" in cli("table", "maintain", "s.t", *flags).expect(0).stdout


def test_the_defaults_delete_nothing_young(lake, client):
    append(client, 1, 2)
    run = client.maintenance.run(None)
    assert (run.files_compacted, run.snapshots_expired, run.files_deleted) == (2, 0, 0)


def test_compaction_keeps_partitions_apart(project, client):
    for start in (0, 4):
        sql = f"SELECT range id, range % 2 part FROM range({start}, {start + 4})"
        project.asset(
            "s.t", sql, materialize="incremental", incremental_key="id", partition_by=["part"]
        )
        assert project.build().status == "succeeded"
    assert clear(client, "s.t").files_compacted == 4
    table = client.tables.get(None, "s.t")
    odd = outside_rows(table.metadata_location, row_filter="part = 1")
    assert (table.file_count, sorted(row[0] for row in odd)) == (2, [1, 3, 5, 7])


def delete_first_row(scope, target):
    """Stage a position delete of the first file's first row, as Spark would."""
    table, path = target.metadata, f"{target.location}/data/deletes.parquet"
    deletes = pa.table({"file_path": [target.existing.files[0].path], "pos": [0]})
    pq.write_table(deletes, local := storage.local(path))
    file = manifests.DataFile(path, 1, Path(local).stat().st_size, content=1)
    added = change.Change(table.schema(), table.spec(0), (file,))
    table, written = change.add_snapshot(table, added, target.stage)
    *data, last = manifests.manifests_of(snapshot := table.current)
    written[snapshot.manifest_list] = manifests.encode_list(
        snapshot, [*data, replace(last, content=1)]
    )
    scope.environment.lake.store.put({storage.local(p): content for p, content in written.items()})
    return MetadataUpdate(target, table), ()


def test_compaction_applies_position_deletes_and_drops_them(lake, client):
    client.tables.append(None, "s.t", pa.table({"id": [1, 2, 3]}))
    manual_writes.apply(
        client._connection.scope(None), "s.t", delete_first_row, Event.TABLE_WRITTEN
    )
    assert ids(client) == [2, 3]
    assert clear(client, "s.t").files_compacted == 1
    table = client.tables.get(None, "s.t")
    assert (table.row_count, outside_rows(table.metadata_location)) == (2, [(2,), (3,)])
    assert len(files(lake, "/data/deletes")) == 0


def test_rows_appended_during_a_compaction_stay(lake, client, monkeypatch):
    append(client, 1, 2)
    late = [3]

    def append_once(moment, method, _):
        if method == "put" and late:
            append(client, late.pop())

    assert hooked(monkeypatch, append_once).maintenance.run(None, "s.t").files_compacted == 2
    assert (ids(client), client.tables.get(None, "s.t").file_count) == ([1, 2, 3], 2)


def test_a_failed_checks_tag_goes_after_seven_days(project, client, later):
    project.asset("s.t", "SELECT 1 id").check("s.t/small", "FROM s.t WHERE id > 1").build()
    failed = project.asset("s.t", "SELECT 2 id").build()
    later(days=6, hours=23)
    assert clear(client, "s.t").snapshots_expired == 0
    later(days=7)
    run = clear(client, "s.t")
    assert (run.tags_removed, run.snapshots_expired) == ((f"lakana-check-failed-{failed.id}",), 1)
    assert ids(client) == [1]


def test_expiry_during_a_run_spares_the_restored_table_its_tags_and_the_run(
    project, client, monkeypatch
):
    from lakana.catalog import LakanaCatalog

    for value in (1, 2, 3, 4):
        client.tables.replace(None, "raw.t", pa.table({"id": [value]}))
    tagged, restored, *_ = (s.snapshot_id for s in reversed(client.tables.history(None, "raw.t")))
    LakanaCatalog("lake").load_table("raw.t").manage_snapshots().create_tag(tagged, "v1").commit()
    client.tables.restore(None, "raw.t", restored)
    runs = []

    def maintain(moment, method, written):
        if method == "put" and any("/data/" in f and "/tables/" in f for f in written):
            runs.append(clear(client))

    project.asset("s.t", "FROM raw.t")
    with monkeypatch.context() as patch:
        stores = iter([FaultyStore(FolderStore(), maintain)])
        patch.setattr(storage, "FolderStore", lambda: next(stores, FolderStore()))
        assert project.build().status == "succeeded"
    assert runs
    assert clear(client).snapshots_expired == 2
    assert ids(client) == ids(client, "raw.t") == [2]
    assert ids(client, f"raw.t AT (VERSION => {tagged})") == [1]


@on_s3_when_slow
def test_maintenance_with_no_grace_deletes_nothing_that_racing_writers_publish(
    any_lake, project, client
):
    append(client, 0)
    project.asset("s.a", "FROM range(100)").asset("s.b", "FROM s.a")
    project.deploy()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(lakana.Client().runs.start, None)
        writer = pool.submit(append, lakana.Client(), 1, 2, 3)
        for _ in range(4):
            clear(client)
    writer.result()
    assert run.result().status == "succeeded"
    clear(client)
    assert (ids(client), len(ids(client, "s.b"))) == ([0, 1, 2, 3], 100)


def test_a_write_whose_files_were_deleted_does_not_publish(any_lake, client):
    append(client, 1)
    staged = stage_table(client, None, "s.t", pa.table({"id": [2]}))
    clear(client)
    with pytest.raises(Conflict, match="Maintenance"):
        staged.publish([])
    assert ids(client) == [1]


@on_s3_when_slow
def test_a_clone_outlives_its_source_and_the_last_clone_takes_the_files(any_lake, client):
    client.environments.create("prod")
    append(client, 1, 2, environment="prod")
    before = files(any_lake, "/tables/")
    client.environments.create("a", source="prod")
    client.environments.create("b", source="a")
    assert files(any_lake, "/tables/") == before
    append(client, 3, environment="b")
    client.tables.replace("prod", "s.t", pa.table({"id": [9]}))
    clear(client, environment="prod")
    assert [ids(client, environment=e) for e in ("prod", "a", "b")] == [[9], [1, 2], [1, 2, 3]]
    for name in ("prod", "a"):
        client.environments.delete(name)
    clear(client)
    assert sorted(outside_rows(client.tables.get("b", "s.t").metadata_location)) == [
        (1,),
        (2,),
        (3,),
    ]
    client.environments.delete("b")
    clear(client)
    (dev,) = client.environments.list()
    assert all(dev.id in file for file in files(any_lake, "/environments/"))


def test_a_clone_reads_no_table_file_and_survives_maintenance_before_it_is_registered(
    lake, client, monkeypatch
):
    append(client, 1)
    touched = []

    def rebuild_first(moment, method, location):
        touched.append(location)
        if (moment, method) == ("before", "create") and location.endswith("0001.json"):
            client.tables.delete(None, "s.t")
            clear(client)

    hooked(monkeypatch, rebuild_first).environments.create("copy", source="dev")
    assert not [location for location in touched if "/tables/" in location]
    assert (client.tables.list(None), ids(client, environment="copy")) == ([], [1])


def test_a_clone_that_slept_past_its_hold_is_refused(lake, client, monkeypatch, later):
    append(client, 1)

    def sleep(moment, method, location):
        if (moment, method) == ("after", "create") and location.endswith("0001.json"):
            later(hours=2)
            clear(client)
            assert not Lake(lake).environment("dev").log.refresh().all(HOLDS)

    with pytest.raises(Conflict, match="given up"):
        hooked(monkeypatch, sleep).environments.create("copy", source="dev")
    assert [each.name for each in client.environments.list()] == ["dev"]


@pytest.mark.parametrize("harm", [lambda path: path.write_text("{"), Path.unlink])
def test_nothing_is_deleted_while_another_environments_log_cannot_be_read(lake, client, cli, harm):
    append(client, 1)
    log = Path(client.environments.create("copy", source="dev").location, "log")
    append(client, 2, environment="copy")
    client.tables.replace(None, "s.t", pa.table({"id": [9]}))
    (log / "head.json").unlink(missing_ok=True)
    harm(entry := log / "entries/000000000001.json")
    before = files(lake, "/tables/")
    error = cli.error(
        "table", "maintain", "s.t", "--keep-days=0", "--keep-last=1", "--older-than-hours=0"
    )
    assert str(entry) in error.message
    assert set(before) <= set(files(lake))


def test_nothing_is_changed_once_a_later_release_has_raised_the_format(lake, client):
    append(client, 1, 2)
    Lake(lake).log.commit(lambda t: t.put(IDENTITY, "", Identity(FORMAT + 1, lake)))
    before = files(lake)
    for write in (lambda: append(client, 3), lambda: clear(client)):
        with pytest.raises(LakanaError, match="Upgrade Lakana"):
            write()
    assert files(lake) == before


def test_a_commit_that_loses_its_race_to_a_later_format_is_refused(lake, client, monkeypatch):
    append(client, 1)

    def upgrade_first(moment, method, location):
        if (moment, method) == ("before", "create"):
            Lake(lake).log.commit(lambda t: t.put(IDENTITY, "", Identity(FORMAT + 1, lake)))

    with pytest.raises(LakanaError, match="Upgrade Lakana"):
        hooked(monkeypatch, upgrade_first).principals.create("ana", type="user")
    assert not any(b"ana" in storage.read(f).split(b'"') for f in files(f"{lake}/log"))


def test_a_job_maintains_its_own_tables_and_passes_over_views_and_unbuilt_ones(project, client):
    append(client, 1, 2, name="raw.t")
    project.asset("s.t", "FROM raw.t", materialize="incremental", incremental_key="id")
    project.asset("s.v", "FROM s.t", materialize="view")
    project.asset("s.never", "SELECT error('no')::INT AS id FROM s.t", retries=0)
    project.config(jobs={"all": {"select": ["*"], "maintain": True}}).deploy()
    client.jobs.run(None, "all")
    append(client, 3, name="raw.t")
    client.jobs.run(None, "all")
    sql = "SELECT table_name, status, max(files_compacted) FROM system.maintenance_runs"
    assert project.rows(f"{sql} GROUP BY ALL ORDER BY 1") == [
        ("s.t", "complete", 2),
        ("s.v", "complete", 0),
    ]
    assert ids(client) == [1, 2, 3]


def test_every_version_of_an_artifact_stays_until_its_last_clone_goes(
    lake, project, client, tmp_path
):
    for text in ("first", "second"):
        body = f"path = lakana.output_dir() / 'm'\npath.write_text({text!r})\nreturn path"
        succeeded(python(project, "ml.model", body, output="artifact").build())
    client.environments.create("copy", source="dev")
    client.tables.delete(None, "ml.model")
    clear(client)
    client.artifacts.download("copy", "ml.model", tmp_path / "got", version=1)
    assert (tmp_path / "got/m").read_text() == "first"
    client.environments.delete("copy")
    clear(client)
    assert files(lake, "/artifacts/") == []


def test_an_external_tables_files_are_never_touched(lake, client, tmp_path):
    (landing := tmp_path / "landing").mkdir()
    for value in (1, 2):
        pq.write_table(pa.table({"id": [value]}), landing / f"{value}.parquet")
    before = files(str(landing))
    client.tables.create_external(None, "s.t", location=str(landing), format="parquet")
    assert (clear(client, "s.t").files_compacted, ids(client)) == (0, [1, 2])
    client.tables.delete(None, "s.t")
    clear(client)
    assert files(str(landing)) == before


def test_a_missing_data_file_is_named_and_not_compacted_away(lake, client):
    append(client, 1, 2)
    Path(lost := files(lake, "/data/")[0]).unlink()
    for attempt in (lambda: clear(client, "s.t"), lambda: ids(client)):
        with pytest.raises(LakanaError, match=Path(lost).name):
            attempt()


def test_each_call_past_the_time_limit_goes_on_from_the_last(lake, client, monkeypatch):
    for name in ("s.a", "s.b"):
        append(client, 1, 2, name=name)
    monkeypatch.setenv("LAKANA_RUN__MAINTENANCE_TIMEOUT", "0.001")
    hurried = lakana.Client()
    assert clear(hurried).status == "stopped"
    assert any(clear(hurried).status == "complete" for _ in range(20))
    assert (len(files(lake, "/tables/")), ids(client, "s.b")) == (8, [1, 2])


@pytest.mark.parametrize(
    ("flag", "value"), [("--keep-days", "-1"), ("--keep-last", "0"), ("--older-than-hours", "nan")]
)
def test_a_retention_out_of_range_is_refused_by_name(lake, cli, flag, value):
    assert flag in cli.error("table", "maintain", "--all", flag, value).message


@on_s3_when_slow
def test_a_client_that_slept_through_the_emptying_of_the_log_goes_on(any_lake, client):
    append(sleeper := lakana.Client(), 1)
    append(client, 2, 3)
    clear(client)
    assert any(b"emptied" in storage.read(file) for file in files(any_lake, "/entries/"))
    append(sleeper, 4)
    assert ids(client) == [1, 2, 3, 4]


def test_read_counts_are_swept_only_when_one_is_too_old(lake, client, later):
    append(client, 1)
    ids(client)
    clear(client)
    later(days=89)
    ids(client)
    assert not reads.sweep_if_due(client._connection.scope(None))
    later(days=90)
    assert reads.sweep_if_due(client._connection.scope(None))
    assert tuples(client.sql("SELECT read_count FROM system.table_reads")) == [(1,)]


def written_events(client):
    """How many Lakana shows, which an outside reader must see too, each once."""
    clear(client)
    sql = "SELECT event_id FROM system.audit_events WHERE event_type = 'TABLE_WRITTEN' ORDER BY 1"
    location = client.tables.get(None, "system.audit_events").metadata_location
    outside = outside_rows(
        location, row_filter="event_type = 'TABLE_WRITTEN'", selected_fields=("event_id",)
    )
    assert sorted(outside) == sorted(set(outside)) == tuples(client.sql(sql))
    return len(outside)


@pytest.mark.slow
def test_a_crash_at_any_step_loses_no_row_and_repeats_none(lake, client, monkeypatch):
    append(client, 0)
    for step in range(1, 100):
        append(client, step)
        try:
            clear(hooked(monkeypatch, crash_at(step)), "s.t")
            break
        except Crash:
            assert ids(client) == list(range(step + 1))
    assert 10 < step < 99
    assert written_events(client) == step + 1


@on_s3_when_slow
def test_racing_folds_record_each_row_once_and_keep_the_tables_small(any_lake, client):
    append(client, 0)

    def work(number):
        own = lakana.Client()
        for value in range(4):
            stage_table(own, None, f"s.t{number}", pa.table({"id": [value]})).publish([])
            ids(own, f"s.t{number}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(3)))
    assert written_events(client) == 13
    assert tuples(client.sql("SELECT count(*), count(DISTINCT run_id) FROM system.runs")) == [
        (12, 12)
    ]
    runs = client.tables.get(None, "system.runs")
    assert runs.file_count == 1
    assert len(outside_table(runs.metadata_location).snapshots()) <= 8


def test_a_delete_file_that_outlives_its_data_file_gives_no_wrong_count(lake, client):
    client.tables.append(None, "s.t", pa.table({"id": [1, 2, 3, 4]}))
    manual_writes.apply(
        client._connection.scope(None), "s.t", delete_first_row, Event.TABLE_WRITTEN
    )
    append(client, 5)
    client.tables.execute(None, "DELETE FROM s.t WHERE id = 2")
    append(client, 6)
    assert ids(client) == [3, 4, 5, 6]
    counts = [snapshot.row_count for snapshot in client.tables.history(None, "s.t")]
    assert counts == [None, None, 4, 3, 4]
    assert client.tables.get(None, "s.t").row_count is None
    clear(client, "s.t")
    assert client.tables.get(None, "s.t").row_count == 4


def test_a_table_whose_count_is_unknown_is_not_taken_for_empty(project, client):
    sql = "FROM range(4) AS t(id)"
    project.asset("s.t", sql, materialize="incremental", incremental_key="id").build()
    manual_writes.apply(
        client._connection.scope(None), "s.t", delete_first_row, Event.TABLE_WRITTEN
    )
    assert client.tables.execute(None, "DELETE FROM s.t WHERE id = 2").row_count is None
    project.asset("s.t", sql).deploy()
    assert "has lost `materialize: incremental`" in project.run().tasks[0].error_message
    assert ids(client) == [1, 3]
