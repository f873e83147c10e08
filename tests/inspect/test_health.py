"""`table health`."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import lakana
from lakana import clock
from lakana.errors import PermissionDenied
from tests.support.past import ago, principal, record

GOOD, BAD = "SELECT 1 AS id", "SELECT NULL::INT AS id"


def has_id(on_failure="block"):
    return {"has_id": {"not_null": ["id"], "on_failure": on_failure}}


@pytest.mark.parametrize(
    ("builds", "on_failure", "health", "check"),
    [
        ([GOOD], "block", "healthy", ("passed", 0, None, False, False)),
        ([BAD], "warn", "warning", ("warned", 1, None, False, False)),
        ([BAD], "keep", "failing", ("failed", 1, None, True, False)),
        ([BAD], "block", "failing", ("failed", 1, "unpublished", False, True)),
        ([GOOD, BAD], "block", "failing", ("failed", 1, "rolled_back", False, False)),
        ([BAD, GOOD], "keep", "healthy", ("passed", 0, None, False, False)),
        ([GOOD, "SELECT error('x')::INT id"], "warn", "failing", ("passed", 0, None, False, False)),
    ],
)
def test_the_verdict_follows_the_latest_results(project, cli, builds, on_failure, health, check):
    for sql in builds:
        project.asset("s.t", sql, checks=has_id(on_failure)).build()
    found = cli.json("table", "health", "s.t")
    (c,) = found.checks
    assert (found.health, c.name, c.check) == (health, "s.t/has_id", "has_id")
    assert (c.outcome, c.failing_rows, c.rollback_outcome, c.kept, c.not_published) == check


def test_people_get_a_verdict_and_sparklines_and_no_row_is_read(project, client, cli):
    for sql in ("FROM range(1) r(id)", "FROM range(8) r(id)", BAD, "FROM range(4) r(id)"):
        project.asset("s.t", sql, checks=has_id()).build()
    location = client.tables.get("dev", "s.t").metadata_location.removeprefix("file://")
    shutil.rmtree(Path(location).parent.parent / "data")
    shown = cli("table", "health", "s.t").expect(0).stdout
    assert shown.splitlines()[0] == "s.t is healthy: its one check passed."
    assert "▁█·▄  1 to 8 over 4 builds" in shown
    assert "▁▁█▁" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_a_removed_check_is_listed_but_no_longer_decides(project, cli):
    project.asset("s.t", BAD, checks=has_id("warn")).build()
    project.asset("s.t", BAD).build()
    found = cli.json("table", "health", "s.t")
    assert (found.health, [check.retired for check in found.checks]) == ("unchecked", [True])


def test_a_table_made_again_starts_afresh(project, client):
    project.asset("s.t", BAD, checks=has_id("keep")).build()
    project.asset("s.t", "SELECT error('x')::INT AS id", checks=has_id("keep")).build()
    client.tables.delete("dev", "s.t")
    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    found = client.tables.health("dev", "s.t")
    assert found.health == "unchecked"
    assert found.checks == found.readers == found.recent_builds == ()


def test_the_last_maintenance_is_the_newest_that_did_its_work(client, lake):
    table = client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    assert client.tables.health("dev", "s.t").last_maintenance is None
    counts = {"snapshots_expired": 1, "files_deleted": 2, "bytes_deleted": 3, "tags_removed": 4}
    runs = [("complete", False), ("stopped", False), ("complete", True), ("conflict", False)]
    for number, (status, dry_run) in enumerate(runs):
        run = {"run_id": str(number), "status": status, "dry_run": dry_run, "table_id": table.uuid}
        record(lake, "maintenance_runs", [run | counts | {"finished_at": clock.now()}])
    last = client.tables.health("dev", "s.t").last_maintenance
    assert (last.run_id, last.status, last.bytes_deleted) == ("1", "stopped", 3)


def test_readers_are_ranked_within_the_window_and_for_admins_only(client, cli):
    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    users = {name: principal(cli, name, "--role ANALYST") for name in ("cy", "bo", "al")}
    for name, days in [("al", 30), ("al", 29), ("cy", 0), ("cy", 0), ("bo", 0)]:
        with ago(days=days):
            users[name].sql("FROM s.t")

    def readers(days):
        return [
            (r.principal, r.read_count) for r in client.tables.health("dev", "s.t", days).readers
        ]

    assert readers(None) == [("cy", 2), ("al", 1), ("bo", 1)]
    assert readers(1) == [("cy", 2), ("bo", 1)]
    assert readers(90)[0] == ("al", 2)
    local = principal(cli, "local", "--role ADMIN --env dev")
    counted = local.sql("FROM system.table_reads WHERE table_name = 's.t'")
    shown = {reader.principal for reader in local.tables.health("dev", "s.t").readers}
    assert shown == set(counted["principal"].to_pylist()) == set(users)
    narrow = principal(cli, "narrow", "--role ADMIN --env dev --table s.t")
    with pytest.raises(PermissionDenied):
        narrow.sql("FROM system.table_reads")
    found = narrow.tables.health("dev", "s.t")
    assert found.readers is None
    assert "ADMIN of the environment" in found.readers_note


def test_read_table_alone_is_enough_and_opens_no_other_table(project, cli):
    project.asset("s.t", GOOD, checks=has_id()).asset("s.other", GOOD).build()
    ana = principal(cli, "ana", "--action READ_TABLE --env dev --table s.t")
    assert ana.tables.health("dev", "s.t").health == "healthy"
    with pytest.raises(PermissionDenied):
        ana.tables.health("dev", "s.other")


@pytest.mark.parametrize("days", [0, -1, 91, 10**30])
def test_a_window_out_of_range_is_refused_by_name(client, cli, days):
    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    message = cli.error("table", "health", "s.t", f"--days={days}").message
    assert "1 to 90" in message
    assert "LAKANA_TABLE_READS__KEEP_DAYS" in message


def test_seeing_other_readers_is_audited_once_in_the_window(client, cli, monkeypatch):
    def viewed():
        return [event.details for event in client.audit.list("dev", event_type="ACTIVITY_VIEWED")]

    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    client.sql("FROM s.t")
    client.tables.health("dev", "s.t")
    assert viewed() == []

    principal(cli, "ana", "--role ANALYST").sql("FROM s.t")
    for minutes in (70, 30):
        with ago(minutes=minutes):
            lakana.Client().tables.health("dev", "s.t", 7)
    assert viewed() == [{"view": "table_readers", "table": "s.t", "days": 7, "readers": 2}]
    client.tables.health("dev", "s.t")
    principal(cli, "boss", "--role ADMIN").tables.health("dev", "s.t")
    assert len(viewed()) == 3
    monkeypatch.setenv("LAKANA_VIEW_AUDIT__WINDOW_MINUTES", "0")
    lakana.Client().tables.health("dev", "s.t")
    assert len(viewed()) == 4


def test_real_maintenance_shows_and_a_dry_run_does_not(client, cli):
    client.tables.replace("dev", "s.t", pa.table({"id": [1]}))
    cli.json("table", "maintain", "s.t", "--dry-run")
    assert client.tables.health("dev", "s.t").last_maintenance is None
    cli.json("table", "maintain", "s.t", stdin="y\n")
    assert "complete: 0 snapshots expired" in cli("table", "health", "s.t").stdout
