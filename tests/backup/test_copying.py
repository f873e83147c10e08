"""`lake copy`, `lake adopt` and `lake verify`."""

import contextlib
import itertools
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakana
from lakana import storage
from lakana.errors import Conflict, PermissionDenied
from lakana.history.events import Event
from lakana.storage.folder import FolderStore
from lakana.write import manual_writes
from tests.maintenance.test_maintenance import (
    append,
    clear,
    crash_at,
    delete_first_row,
    files,
    ids,
)
from tests.support import seaweed
from tests.support.faulty_store import Crash, FaultyStore
from tests.support.outside import outside_rows
from tests.support.project import tuples
from tests.support.python_assets import python, succeeded
from tests.support.serving import token_for
from tests.support.traces import traces

TABLES = ("raw.events", "raw.deleted", "raw.loaded", "s.sums", "s.daily", "s.past")
HISTORY = {"materialize": "history", "unique_key": ["k"]}


@pytest.fixture
def bucket(request, tmp_path, monkeypatch):
    """On SeaweedFS if WEED names its program, and else on moto."""
    with contextlib.ExitStack() as stack:
        if program := os.environ.get("WEED"):
            found = stack.enter_context(seaweed.running(program, tmp_path / "seaweed"))
            monkeypatch.setenv("AWS_ENDPOINT_URL", found.endpoint)
            yield found
        else:
            yield request.getfixturevalue("s3")


def story(client):
    """The rows, past states and history of the lake that `furnish` makes."""
    found = {"artifacts": client.artifacts.list(None, "ml.model"), "runs": client.runs.list(None)}
    for environment, name in itertools.product(("dev", "trial"), TABLES):
        found[environment, name] = history = client.tables.history(environment, name)
        location = client.tables.get(environment, name).metadata_location
        for each in history if environment == "dev" else history[:1]:
            rows = tuples(
                client.sql(
                    f"FROM {name} AT (VERSION => {each.snapshot_id}) ORDER BY ALL", environment
                )
            )
            assert sorted(outside_rows(location, snapshot_id=each.snapshot_id)) == rows
            found[environment, each.snapshot_id] = rows
    for name in ("check_results", "audit_events", "lake_audit_events", "windows", "loaded_files"):
        found[name] = tuples(client.sql(f"FROM system.{name} ORDER BY ALL"))
    return found


def copy_hooked(monkeypatch, hook, destination, **options):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FolderStore", lambda: FaultyStore(FolderStore(), hook))
        return lakana.Client().lake.copy(destination, **options)


def furnish(project, client):
    client.tables.append(None, "raw.deleted", pa.table({"id": [1, 2, 3]}))
    manual_writes.apply(
        client._connection.scope(None), "raw.deleted", delete_first_row, Event.TABLE_WRITTEN
    )
    project.asset(
        "s.sums",
        "SELECT id % 2 AS odd, avg(id) AS mean FROM raw.events GROUP BY ALL",
        refresh="auto",
        partition_by="odd",
    )
    window = {"column": "day", "every": "year", "start": "2025-01-01"}
    project.asset("s.daily", "SELECT $start_date AS day", materialize="incremental", window=window)
    project.check("s.sums/positive", "FROM s.sums WHERE mean < 0")
    project.asset("s.past", "SELECT 1 AS k, max(id) AS id FROM raw.events", **HISTORY)
    project.file("assets/raw/loaded.yaml", "load: {from: landing}\n")
    nightly = {"select": ["*"], "schedule": {"cron": "@daily"}}
    eager = {"select": ["s.sums"], "when": {"changed": ["raw.events"]}}
    project.config(jobs={"nightly": nightly, "eager": eager}, sources=["landing"])
    python(
        project,
        "ml.model",
        "path = lakana.output_dir() / 'm'\npath.write_text('w')\nreturn path",
        output="artifact",
    )
    for value in (1, 2):
        append(client, value, name="raw.events")
        succeeded(project.file(f"landing/{value}.csv", f"id\n{value}\n").build())
    client.environments.create("trial", source="dev")
    append(client, 3, name="raw.events", environment="trial")


def test_a_lake_copied_to_s3_and_back_is_the_same_without_the_original(
    lake, bucket, project, client, cli, tmp_path, monkeypatch
):
    furnish(project, client)
    before, away, back = story(client), f"{bucket.url}/away", str(tmp_path / "back")

    made = cli.json("lake", "copy", away)
    shutil.rmtree(lake)
    verified = cli.json("lake", "copy", back, "--verify", "--lake", away).verification
    s3_files = files(away)
    storage.at(away).delete(s3_files)

    assert sorted(made.paused_jobs) == ["eager of shop in dev", "nightly of shop in dev"]
    assert verified.problems == []
    monkeypatch.setenv("LAKANA_LAKE", back)
    moved = lakana.Client()
    assert story(moved) == before
    assert traces(back, f"{lake}/") == traces(back, f"{away}/") == []
    assert [job.state for job in moved.jobs.list(None)] == ["paused", "paused"]
    moved.artifacts.download(None, "ml.model", tmp_path / "got", version=1)
    append(moved, 5, name="raw.events")
    run = succeeded(project.file("landing/3.csv", "id\n3\n").run())
    assert run.task("s.sums").refresh_mode == "incremental"
    assert [run.task(name).rows_written or 0 for name in ("raw.loaded", "s.daily")] == [1, 0]
    clear(moved)
    assert project.rows("SELECT id, valid_to ISNULL FROM s.past ORDER BY id") == [
        (1, False),
        (2, False),
        (5, True),
    ]
    assert project.rows("FROM s.sums ORDER BY 1") == [(0, 2), (1, 3)]
    assert moved.lake.verify().problems == ()


def test_a_second_copy_brings_only_what_is_new_and_drops_what_was_erased(
    lake, client, cli, tmp_path
):
    backup = str(tmp_path / "backup")
    client.tables.append(None, "s.people", pa.table({"name": ["ann", "zed-gone"]}))
    append(client, 1)
    client.lake.copy(backup)
    assert ids(lakana.Client(backup)) == [1]  # to read it is not to change it
    assert client.lake.copy(backup).files_copied == 0
    append(client, 2)
    assert client.lake.copy(backup).files_copied == 4
    client.tables.erase(None, "s.people", "name = 'zed-gone'")
    assert client.lake.copy(backup, verify=True).verification.problems == ()
    assert (ids(lakana.Client(backup)), traces(backup, "zed-gone")) == ([1, 2], [])
    append(lakana.Client(backup), 9)
    assert "has been changed" in cli.error("lake", "copy", backup).message
    assert (ids(lakana.Client(backup)), ids(client)) == ([1, 2, 9], [1, 2])


@pytest.mark.timeout(600)
@pytest.mark.parametrize("every", [13, pytest.param(1, marks=pytest.mark.slow)])
def test_a_copy_that_is_killed_finishes_when_run_again(lake, client, tmp_path, monkeypatch, every):
    append(client, 1)
    for step in itertools.count(0, every):
        backup = tmp_path / str(step)
        for is_update in (False, True):
            was = ids(client)
            if is_update:
                client.tables.replace(None, "s.t", pa.table({"id": [step + 2]}))
                clear(client, "s.t")
            try:
                copy_hooked(monkeypatch, crash_at(step), backup)
                assert step > 20
                return
            except Crash:
                assert not is_update or ids(lakana.Client(backup)) in (was, ids(client))
            assert client.lake.copy(backup, verify=True).verification.problems == ()
            assert ids(lakana.Client(backup)) == ids(client)


def test_a_copy_goes_on_when_maintenance_deletes_a_file_under_it(
    lake, client, tmp_path, monkeypatch
):
    append(client, 1, 2)
    late = [3]

    def compact_once(moment, method, location):
        if method == "download" and late and "/tables/" in location:
            append(client, late.pop())
            clear(client)

    made = copy_hooked(monkeypatch, compact_once, tmp_path / "copy", verify=True)
    assert (made.verification.problems, ids(lakana.Client(tmp_path / "copy"))) == ((), [1, 2, 3])


def test_a_copy_that_another_overtakes_does_not_undo_it(lake, client, tmp_path, monkeypatch):
    def overtaken(store, location, data, create=FolderStore.create):
        monkeypatch.setattr(FolderStore, "create", create)
        client.tables.replace(None, "raw.events", pa.table({"id": [3]}))
        clear(client)
        lakana.Client().lake.copy(tmp_path / "copy")
        return create(store, location, data)

    client.tables.replace(None, "raw.events", pa.table({"id": [1]}))
    client.lake.copy(tmp_path / "copy")
    client.tables.replace(None, "raw.events", pa.table({"id": [2]}))
    monkeypatch.setattr(FolderStore, "create", overtaken)
    with pytest.raises(Conflict, match="Another copy"):
        client.lake.copy(tmp_path / "copy")
    assert lakana.Client(tmp_path / "copy").lake.verify().problems == ()
    assert tuples(lakana.Client(tmp_path / "copy").sql("FROM raw.events")) == [(3,)]


def test_a_copy_has_no_run_for_a_worker_to_take(project, client, cli, tmp_path):
    project.asset("s.t", "SELECT 1 AS id").deploy()
    run = client.runs.start(None, wait=False)
    client.lake.copy(tmp_path / "copy")
    assert lakana.Client(tmp_path / "copy").runs.get(None, run.id).status == "cancelled"
    assert client.runs.get(None, run.id).status == "queued"


def test_a_bad_destination_is_refused_with_nothing_written(
    lake, client, cli, tmp_path, admin_token, monkeypatch
):
    append(client, 1)
    (tmp_path / "used").mkdir()
    (tmp_path / "used/notes.txt").touch()
    append(lakana.Client(tmp_path / "other"), 2)
    before = files(str(tmp_path))
    cases = {
        tmp_path / "used": "not empty",
        tmp_path / "other": "not empty",
        tmp_path / "used/notes.txt": "is a file",
        f"{lake}/backup": "lies inside it",
        lake: "lies inside it",
        tmp_path: "holds it",
        "gs://bucket/lake": "not a lake's address",
    }
    for destination, words in cases.items():
        assert words in cli.error("lake", "copy", destination).message
    assert files(str(tmp_path)) == before
    monkeypatch.setenv("LAKANA_COPY__ALLOW", str(tmp_path / "backups"))
    admin = lakana.Client(token=admin_token)
    with pytest.raises(PermissionDenied, match="LAKANA_COPY__ALLOW"):
        admin.lake.copy(tmp_path / "backups/../elsewhere")
    assert admin.lake.copy(tmp_path / "backups/one").files_copied == 4


def test_a_lake_copied_by_other_means_says_what_to_run(lake, client, cli, tmp_path):
    append(client, 1, 2)
    client.maintenance.run(None)
    other = str(shutil.copytree(lake, tmp_path / "other"))
    for command in (["sql", "FROM s.t"], ["table", "get", "s.t"]):
        assert f"`lakana lake adopt --lake {other}`" in cli.error(*command, "--lake", other).message
    shutil.rmtree(lake)
    cli.json("lake", "copy", tmp_path / "third", "--verify", "--lake", other)
    cli.json("lake", "adopt", "--lake", other)
    append(adopted := lakana.Client(other), 3)
    assert (ids(adopted), adopted.lake.verify().problems) == ([1, 2, 3], ())
    assert "nothing to adopt" in cli.error("lake", "adopt", "--lake", other).message


def test_verify_names_each_missing_or_damaged_file(lake, project, client, cli):
    project.file("assets/raw/seed.csv", "id\n1\n").build()
    append(client, 1)
    table = Path(client.tables.get(None, "s.t").metadata_location).parents[1]
    log = table.parents[1] / "log/entries"
    chosen = [
        *table.rglob("*.*"),
        *table.parents[1].glob("projects/*/*"),
        min(log.iterdir()),
        max(log.iterdir()),
    ]
    assert len(chosen) == 8
    for file in [*chosen, Path(lake, "log/entries/000000000001.json")]:
        whole = file.read_bytes()
        for fault in ("damaged", "missing"):
            file.unlink() if fault == "missing" else file.write_bytes(whole[: len(whole) // 2])
            found = cli.json("lake", "verify", code=1).problems
            assert [(each.path, each.fault) for each in found] == [(str(file), fault)]
        file.write_bytes(whole)
    assert "All are sound" in cli("lake", "verify").expect(0).stdout


def test_verify_notices_a_changed_byte_that_still_decodes(lake, client):
    client.tables.append(None, "s.t", pa.table({"word": ["alpha", "kappa", "omega"]}))
    (file,) = map(Path, files(lake, "/data/"))
    file.write_bytes(file.read_bytes().replace(b"kappa", b"kappe"))
    assert pq.read_table(file)["word"].to_pylist() == ["alpha", "kappe", "omega"]
    assert [(each.path, each.fault) for each in client.lake.verify().problems] == [
        (str(file), "damaged")
    ]


def test_a_server_copies_and_verifies_its_lake_for_an_admin_alone(
    lake, serve, tmp_path, monkeypatch
):
    monkeypatch.setenv("LAKANA_COPY__ALLOW", str(tmp_path / "backups"))
    admin = serve().client
    append(admin, 1)
    admin.tables.rename(None, "s.t", "s.u")
    engineer = admin.as_(token_for(admin, "eng", "DATA_ENGINEER"))
    for refused in (
        lambda: admin.lake.copy(tmp_path / "elsewhere"),
        lambda: engineer.lake.copy(tmp_path / "backups/one"),
        engineer.lake.verify,
        engineer.lake.adopt,
    ):
        with pytest.raises(PermissionDenied):
            refused()
    with pytest.raises(Conflict, match="nothing to adopt"):
        admin.lake.adopt()
    assert admin.lake.copy(tmp_path / "backups/one", verify=True).verification.problems == ()
    Path(lost := files(lake, "/tables/")[0]).unlink()
    assert [(each.path, each.fault) for each in admin.lake.verify().problems] == [(lost, "missing")]
    assert ids(lakana.Client(tmp_path / "backups/one"), "s.u") == [1]
