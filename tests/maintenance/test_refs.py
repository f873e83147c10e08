"""Expiry and the tags and branches that other engines make."""

from datetime import timedelta

import pyarrow as pa

from lakana import clock
from lakana.catalog import LakanaCatalog

DAY = 86_400_000


def test_a_ref_keeps_what_its_own_retention_says_until_it_is_too_old(client, monkeypatch):
    for number in range(10):
        client.tables.replace(None, "s.t", pa.table({"id": [number]}))
    table = LakanaCatalog("lake").load_table("s.t")
    ids = [snapshot.snapshot_id for snapshot in table.snapshots()]
    with table.manage_snapshots() as refs:
        refs.create_branch(ids[1], "by_age", max_snapshot_age_ms=2 * DAY, min_snapshots_to_keep=1)
        refs.create_branch(ids[5], "by_count", min_snapshots_to_keep=3)
        refs.create_tag(ids[6], "brief", max_ref_age_ms=DAY)
    real = clock.now

    def left_after(days):
        monkeypatch.setattr(clock, "now", lambda: real() + timedelta(days))
        client.maintenance.run(None, "s.t", keep_days=0, keep_last=1, older_than_hours=0)
        kept = [snapshot.snapshot_id for snapshot in table.refresh().snapshots()]
        assert all(table.scan(snapshot_id=each).to_arrow().num_rows for each in kept)
        return [ids.index(each) for each in kept], sorted(table.refs())

    assert left_after(0) == ([0, 1, 3, 4, 5, 6, 9], ["brief", "by_age", "by_count", "main"])
    assert left_after(3) == ([1, 3, 4, 5, 9], ["by_age", "by_count", "main"])
