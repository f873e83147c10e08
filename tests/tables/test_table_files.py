"""A table's files, as its users meet them: very many, compacted, or lost."""

from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.types import LongType

from lakana.catalog import LakanaCatalog
from lakana.errors import LakanaError
from lakana.tables import cache


def append(client, *values):
    for value in values:
        client.tables.append(None, "raw.t", pa.table({"id": [value]}))


def test_a_write_needs_no_cache_to_keep_its_manifests(client, monkeypatch):
    monkeypatch.setattr(cache, "_files", type(cache._files)(0))
    append(client, 1, 2)
    assert client.tables.get(None, "raw.t").row_count == 2


def test_the_planner_knows_the_size_of_a_table_whose_first_file_is_small(client):
    append(client, 0)
    client.tables.append(None, "raw.t", pa.table({"id": range(5000)}))
    plan = client.sql("EXPLAIN (FORMAT json) FROM raw.t").column(1)[0].as_py()
    assert '"Estimated Cardinality": "5001"' in plan


def test_a_compaction_alone_rebuilds_no_reader(project, client):
    def status_once_compacted():
        assert client.maintenance.run(None, "raw.t", keep_days=0, keep_last=1).files_compacted
        return project.build("--skip-unchanged").tasks[0].status

    append(client, 1, 2)
    project.asset("s.t", "FROM raw.t").build()
    assert status_once_compacted() == "skipped"
    append(client, 3)
    assert status_once_compacted() == "succeeded"
    append(client, 4)
    project.build()
    LakanaCatalog("lake").load_table("raw.t").update_schema().add_column("n", LongType()).commit()
    assert status_once_compacted() == "succeeded"


def test_a_compaction_is_no_write_and_hides_no_failed_build(project, client):
    append(client, 1, 2)
    project.asset("raw.t", "SELECT error('x')::BIGINT AS id", retries=0).build()
    before = client.tables.health(None, "raw.t")
    assert client.maintenance.run(None, "raw.t").files_compacted
    after = client.tables.health(None, "raw.t")
    assert (after.health, after.last_write_at) == ("failing", before.last_write_at)


def test_a_query_names_a_data_file_that_is_lost(client, lake):
    append(client, 1)
    (lost,) = Path(lake).glob("environments/*/tables/*/data/*")
    lost.unlink()
    with pytest.raises(LakanaError, match=f"{lost.name} is missing"):
        client.sql("FROM raw.t")
