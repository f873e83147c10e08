"""What other engines rely on in a table's metadata and manifests, and what a scan skips by it."""

import os
import re
from pathlib import Path

import pyarrow as pa
import pytest
from msgspec.structs import replace
from pyiceberg.manifest import ManifestEntryStatus

from lakana import storage
from lakana.errors import LakanaError
from lakana.history.events import Event
from lakana.tables import cache
from lakana.tables.change import Change, add_snapshot
from lakana.write import manual_writes
from lakana.write.updates import MetadataUpdate
from tests.support.outside import outside_table
from tests.support.project import tuples

MERGE = {"materialize": "incremental", "unique_key": ["id"], "evolve_schema": True}


@pytest.fixture
def table(client):
    return lambda: outside_table(client.tables.get(None, "s.t").metadata_location)


def forget():
    cache._files.clear()


def test_metadata_files_are_numbered_and_forbid_other_engines_clean_up(client, table):
    for number in (1, 2):
        client.tables.append(None, "s.t", pa.table({"id": [number]}))
        name = os.path.basename(table().metadata_location)
        assert re.fullmatch(rf"0000{number}-[-0-9a-f]+\.metadata\.json", name)
    assert table().properties["gc.enabled"] == "false"


def test_each_snapshot_lists_and_counts_the_files_that_it_added_and_deleted(project, client, table):
    rows = "SELECT range AS id, range % 3 AS part, {} AS v FROM range({})"
    for sql in (rows.format(0, 6), rows.format("(id = 1)::INT", 7)):
        project.asset("s.t", sql, partition_by=["part"], **MERGE).build()
    assert client.maintenance.run(None, "s.t").files_compacted
    project.asset("s.t", "SELECT 1 AS id", materialize="table").build()
    client.tables.append(None, "s.t", pa.table({"id": [2]}))
    seen, before = table(), {}
    for snapshot in seen.snapshots():
        files = {
            t.file.file_path: t.file
            for t in seen.scan(snapshot_id=snapshot.snapshot_id).plan_files()
        }
        own = [
            entry
            for manifest in snapshot.manifests(seen.io)
            for entry in manifest.fetch_manifest_entry(seen.io, discard_deleted=False)
            if entry.snapshot_id == snapshot.snapshot_id
        ]
        for status, word, expected in (
            (ManifestEntryStatus.ADDED, "added", files.keys() - before.keys()),
            (ManifestEntryStatus.DELETED, "deleted", before.keys() - files.keys()),
        ):
            assert {e.data_file.file_path for e in own if e.status == status} == expected
            records = sum((before | files)[path].record_count for path in expected)
            assert int(snapshot.summary[f"{word}-records"] or 0) == records
            assert int(snapshot.summary[f"{word}-data-files"] or 0) == len(expected)
        size = sum(file.file_size_in_bytes for file in files.values())
        assert int(snapshot.summary["total-files-size"]) == size
        before = files
    operations = [snapshot.summary.operation.value for snapshot in seen.snapshots()]
    assert operations == ["append", "overwrite", "replace", "overwrite", "append"]


def test_a_replacement_mends_a_table_that_lost_a_manifest(client, table):
    client.tables.replace(None, "s.t", pa.table({"id": [1]}))
    os.remove(table().current_snapshot().manifest_list.removeprefix("file://"))
    forget()
    client.tables.replace(None, "s.t", pa.table({"id": [2]}))
    assert tuples(client.sql("FROM s.t")) == [(2,)]


def test_a_scan_of_one_partition_in_a_thousand_reads_one_manifest(project, client, table):
    def add_files(scope, target):
        (real,) = target.existing.files
        bare = replace(real, lower_bounds={}, upper_bounds={})
        absent = [
            replace(bare, path=f"{real.path}.{n}", partition=(n % 1000,))
            for n in range(10_000)
            if n % 1000 != 550
        ]
        change = Change(target.metadata.schema(), target.metadata.spec(real.spec_id), tuple(absent))
        revised, files = add_snapshot(target.metadata, change, target.stage)
        scope.environment.lake.store.put({storage.local(p): data for p, data in files.items()})
        return MetadataUpdate(target, revised), ()

    project.asset("s.t", "SELECT 550 AS part", partition_by=["part"]).build()
    manual_writes.apply(client._connection.scope(None), "s.t", add_files, Event.TABLE_WRITTEN)
    seen, kept = table(), 0
    for manifest in seen.current_snapshot().manifests(seen.io):
        (summary,) = manifest.partitions
        low, high = (
            int.from_bytes(end, "little") for end in (summary.lower_bound, summary.upper_bound)
        )
        if low <= 550 <= high:
            kept += 1
        else:
            Path(manifest.manifest_path.removeprefix("file://")).unlink()
    forget()
    assert kept == 2  # one of the ten, and that of the first write
    assert tuples(client.sql("FROM s.t WHERE part = 550")) == [(550,)]
    with pytest.raises(LakanaError, match=r"\.avro is missing"):
        client.sql("FROM s.t WHERE part < 550")


def test_no_spec_names_a_dropped_column_and_spark_is_told_of_a_promoted_one(project, table):
    first = "SELECT 1 AS id, 'x' AS gone, 1 AS part"
    project.asset("s.t", first, partition_by=["gone", "part"], **MERGE).build()
    second = "SELECT 2::BIGINT AS id, 2 AS part"
    project.asset("s.t", second, partition_by=["part"], **MERGE).build()
    seen = table()
    assert {field.source_id for spec in seen.specs().values() for field in spec.fields} == {1, 3}
    assert tuples(seen.scan(row_filter="part = 1").to_arrow()) == [(1, 1)]
    then = seen.scan(row_filter="part = 1", snapshot_id=seen.snapshots()[0].snapshot_id)
    assert tuples(then.to_arrow()) == [(1, "x", 1)]
    assert seen.properties["read.parquet.vectorization.enabled"] == "false"
    project.build("--full-refresh")
    assert "read.parquet.vectorization.enabled" not in table().properties
