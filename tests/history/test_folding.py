"""A damaged system table holds up no other, and loses no row."""

from pathlib import Path

import pytest

from lakana import storage
from lakana.history import fold
from lakana.lake.lake import Lake
from lakana.tables import cache
from tests.support.past import record


@pytest.mark.parametrize(
    ("suffix", "content"),
    [(".parquet", None), (".parquet", b"junk"), (".avro", b"junk"), (".metadata.json", b"{")],
)
def test_the_others_are_folded_and_its_rows_wait_for_the_repair(
    project, client, cli, lake, outside_rows, suffix, content
):
    def folded(name):
        return len(outside_rows(client.tables.get("dev", f"system.{name}").metadata_location))

    project.asset("s.t", "SELECT 1 AS id").build()
    location = storage.local(client.tables.get("dev", "system.tasks").metadata_location)
    saved = {file: file.read_bytes() for file in Path(location).parents[1].rglob(f"*{suffix}")}
    for file in saved:
        file.write_bytes(content) if content else file.unlink()
    cache._files.clear()  # as in a new process
    record(lake, "tasks", [{"run_id": "old"}] * 600)
    for runs in (2, 3):
        assert "system.tasks cannot be folded" in cli("run").stderr
        assert folded("runs") == runs
    (opened := Lake(lake)).refresh()
    assert not fold.is_due(opened.environment("dev").log.refresh())

    for file, data in saved.items():
        file.write_bytes(data)
    assert "cannot be folded" not in cli("run").stderr
    assert folded("tasks") == 604
