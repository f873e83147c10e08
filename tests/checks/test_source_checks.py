"""Checks on tables that a project only reads, and `check run`."""

import pytest

HAS_ID = "FROM raw.t WHERE id IS NULL"


@pytest.fixture
def load(client):
    return lambda sql: client.tables.write_query("dev", "raw.t", sql, mode="replace")


@pytest.mark.parametrize(
    ("on_failure", "reader"),
    [("block", "upstream_failed"), ("keep", "upstream_failed"), ("warn", "succeeded")],
)
def test_a_source_check_decides_its_readers_and_changes_nothing(
    project, load, cli, on_failure, reader
):
    before = load("SELECT NULL::INT AS id")
    project.asset("s.reader", "FROM raw.t").asset("s.other", "SELECT 1 AS id")
    run = project.check("raw.t/has_id", HAS_ID, on_failure=on_failure).build()
    assert run.task("raw.t").kind == "source_check"
    assert (run.task("s.reader").status, run.task("s.other").status) == (reader, "succeeded")
    after = cli.json("table", "get", "raw.t")
    assert (after.state, after.metadata_location) == ("published", before.metadata_location)
    assert cli.json("check", "rows", run.id, "has_id") == [{"id": None}]


def test_a_source_that_the_selection_does_not_read_is_not_checked(project, load):
    load("SELECT NULL::INT AS id")
    project.asset("s.reader", "FROM raw.t").asset("s.other", "SELECT 1 AS id")
    run = project.check("raw.t/has_id", HAS_ID).build("--select", "s.other")
    assert [task.asset for task in run.tasks] == ["s.other"]


def test_readers_read_the_snapshot_that_was_checked(project, load, client):
    load("SELECT 1 AS id")
    project.asset("s.reader", "FROM raw.t").check("raw.t/has_id", HAS_ID).deploy()

    def spoil_once_checked(task):
        if (task.asset, task.status) == ("raw.t", "succeeded"):
            load("SELECT NULL::INT AS id")

    assert client.runs.start("dev", progress=spoil_once_checked).status == "succeeded"
    assert (project.rows("FROM raw.t"), project.rows("FROM s.reader")) == ([(None,)], [(1,)])


def test_check_run_records_results_and_builds_nothing(project, cli):
    project.asset("s.t", "SELECT 1 AS id").check("s.t/has_id", "FROM s.t WHERE id IS NULL")
    project.asset("s.u", "SELECT 1 AS id").check("s.u/has_id", "FROM s.u WHERE id IS NULL").build()
    written = cli.json("sql", "SELECT NULL::INT AS id", "--into", "s.t", "--mode", "append")
    run = cli.json("check", "run", "--select", "s.t", code=1)
    (found,) = cli.json("check", "list", "--run", run.id)
    assert (found.name, found.outcome, found.rollback_outcome) == ("s.t/has_id", "failed", None)
    table = cli.json("table", "get", "s.t")
    assert (table.state, table.snapshot_id) == ("published", written.snapshot_id)
    assert "s.t" in cli.error("check", "run", "--select", "s.tt").message
