"""Write, audit, publish: what `block` and `warn` checks do to a table and its readers."""

import pyarrow as pa
import pytest

from lakana.checks import evaluation
from tests.support.outside import outside_rows, outside_table

GOOD, BAD = "SELECT 1 AS id", "SELECT NULL::INT AS id"
SLOW = "(SELECT max(hash(range)) FROM range(300000000)) > 0"


@pytest.fixture
def checked(project):
    return project.asset("s.t", GOOD).check("s.t/has_id", "FROM s.t WHERE id IS NULL")


def result(run, table="s.t"):
    (only,) = run.task(table).checks
    return only


def test_a_blocked_run_leaves_the_rows_and_the_schema(any_lake, checked, cli):
    checked.build()
    run = checked.asset("s.t", "SELECT NULL::INT AS id, 'new' AS note").build()
    assert run.status == "failed"
    assert (result(run).outcome, result(run).failing_rows) == ("failed", 1)
    assert result(run).rollback_outcome == "rolled_back"
    table = cli.json("table", "get", "s.t")
    assert (table.state, [column.name for column in table.columns]) == ("published", ["id"])
    assert checked.rows("FROM s.t") == outside_rows(table.metadata_location) == [(1,)]
    tag = outside_table(table.metadata_location).refs()[f"lakana-check-failed-{run.id}"]
    assert outside_rows(table.metadata_location, snapshot_id=tag.snapshot_id) == [(None, "new")]


def test_a_failure_names_the_check_the_file_the_fate_and_the_next_steps(checked, cli):
    run = checked.asset("s.t", BAD).build()
    message = run.task("s.t").error_message
    for part in ("has_id", "1 row", "checks/s/t/has_id.sql", "not published", "runs resume"):
        assert part in message
    command = message.split("`")[1].split()
    assert cli.json(*command[1:]) == [{"id": None}]


def test_starting_over_keeps_a_deployed_commit(checked):
    assert checked.asset("s.t", BAD).build().task("s.t").error_message.endswith("`lakana build`")
    checked.commit()
    checked.deploy()
    assert checked.run().task("s.t").error_message.endswith("`lakana run`")


def test_a_blocked_first_build_is_listed_but_cannot_be_read(checked, cli):
    run = checked.asset("s.t", BAD).build()
    assert result(run).rollback_outcome == "unpublished"
    (listed,) = cli.json("table", "list")
    assert (listed.state, listed.row_count, listed.snapshot_id) == ("not_published", None, None)
    assert [column.name for column in cli.json("table", "get", "s.t").columns] == ["id"]
    refusal = cli.error("sql", "FROM s.t").message
    assert "has_id" in refusal
    assert run.id in refusal
    checked.asset("s.t", GOOD).build()
    assert checked.rows("FROM s.t") == [(1,)]


def test_a_hand_write_publishes_a_table_that_was_not(checked, client):
    checked.asset("s.t", BAD).build()
    written = client.tables.append("dev", "s.t", pa.table({"other": ["x"]}))
    assert written.state == "published"
    assert "checks did not run" in written.warnings[0]
    assert checked.rows("FROM s.t") == [("x",)]


def test_readers_stop_and_unrelated_tasks_go_on(checked):
    checked.asset("s.t", BAD).asset("s.u", "FROM s.t").asset("s.v", "FROM s.u").asset("s.w", GOOD)
    assert {task.asset: task.status for task in checked.build().tasks} == {
        "s.t": "failed",
        "s.u": "upstream_failed",
        "s.v": "upstream_failed",
        "s.w": "succeeded",
    }


def test_a_warning_publishes_and_readers_are_built(project):
    project.asset("s.t", BAD).asset("s.u", "FROM s.t")
    run = project.check("s.t/has_id", "FROM s.t WHERE id IS NULL", on_failure="warn").build()
    assert (run.status, result(run).outcome) == ("succeeded", "warned")
    assert "has_id" in run.task("s.t").note
    assert project.rows("FROM s.u") == [(None,)]


def test_every_check_runs_and_a_failure_is_not_retried(checked):
    checked.asset("s.t", BAD).check("s.t/a_first", "FROM s.t").check("s.t/z", "FROM s.t LIMIT 0")
    task = checked.build().task("s.t")
    assert [check.outcome for check in task.checks] == ["failed", "failed", "passed"]
    assert (task.attempt, task.max_attempts) == (1, 3)


@pytest.mark.parametrize("expression", ["'x' || id)::INT + (0", "error('no')"])
def test_a_checks_select_list_is_not_evaluated(project, expression):
    project.asset("s.t", GOOD).check("s.t/c", f"SELECT ({expression}) FROM s.t", on_failure="warn")
    found = result(project.build())
    assert (found.outcome, found.failing_rows) == ("warned", 1)


@pytest.mark.parametrize(
    ("on_failure", "status", "state"),
    [
        ("block", "failed", "not_published"),
        ("keep", "failed", "kept"),
        ("warn", "succeeded", "published"),
    ],
)
def test_a_check_that_cannot_run_acts_by_its_setting_and_quotes_no_data(
    project, cli, on_failure, status, state
):
    project.asset("s.t", "SELECT 'sec' || 'ret' AS v")
    run = project.check("s.t/c", "FROM s.t WHERE v::INT > 0", on_failure=on_failure).build()
    assert (run.status, result(run).outcome, result(run).failing_rows) == (status, "errored", None)
    assert "Conversion" in result(run).error
    assert "secret" not in str(run)
    assert cli.json("table", "get", "s.t").state == state


def test_a_check_past_the_time_limit_is_errored_and_the_others_run(checked, monkeypatch):
    monkeypatch.setenv("LAKANA_QUERY_LIMITS__TIMEOUT_SECONDS", "2")
    endless = "FROM s.t WHERE (SELECT max(hash(range)) FROM range(10000000000000)) = 0"
    endless, other = checked.check("s.t/endless", endless).build().task("s.t").checks
    assert (endless.outcome, other.outcome) == ("errored", "passed")
    assert "time limit" in endless.error


def test_a_check_too_slow_to_share_a_statement_runs_alone_with_all_its_time(checked, monkeypatch):
    monkeypatch.setenv("LAKANA_QUERY_LIMITS__KILL_GRACE_SECONDS", "0")
    monkeypatch.setattr(evaluation, "_QUICK_SECONDS", 0)
    slow = f"FROM s.t WHERE {SLOW.replace('300', '100')}"
    results = checked.check("s.t/slow", slow, on_failure="warn").build().task("s.t").checks
    assert [(each.outcome, each.failing_rows) for each in results] == [("passed", 0), ("warned", 1)]


def test_a_check_waits_for_the_other_table_that_it_reads(project):
    project.asset("s.a", GOOD).asset("s.z", f"SELECT 1 AS id WHERE {SLOW.replace('300', '20')}")
    run = project.check("s.a/known", "FROM s.a ANTI JOIN s.z USING (id)").build()
    assert run.status == "succeeded"
    assert run.task("s.a").started_at >= run.task("s.z").finished_at


def test_a_check_on_a_downstream_table_reads_its_published_state(project):
    project.asset("s.a", GOOD).asset("s.b", "FROM s.a").build()
    project.check("s.a/keeps_ids", "FROM s.b ANTI JOIN s.a USING (id)")
    assert project.asset("s.a", "FROM (VALUES (1), (2)) v(id)").build().status == "succeeded"
    assert result(project.asset("s.a", "SELECT 2 AS id").build(), "s.a").failing_rows == 1


def test_a_views_earlier_definition_does_not_make_tasks_wait_for_each_other(project):
    project.asset("s.a", "SELECT 1 AS id").asset("s.v", "FROM s.a", materialize="view").build()
    project.asset("s.v", "SELECT 2 AS id", materialize="view")
    project.asset("s.b", "FROM s.v").asset("s.a", "FROM s.b")
    assert project.build("--select", "s.[ab]").status == "succeeded"


def test_a_views_checks_run_before_it_replaces_the_old_definition(project, cli):
    project.asset("s.t", "FROM (VALUES (1), (NULL)) v(id)").check(
        "s.v/c", "FROM s.v WHERE id IS NULL"
    )
    project.asset("s.v", "FROM s.t WHERE id = 1", materialize="view").build()
    run = project.asset("s.v", "FROM s.t", materialize="view").build()
    assert result(run, "s.v").rollback_outcome == "not_a_table"
    assert project.rows("FROM s.v") == [(1,)]
    assert cli.json("check", "rows", run.id, "s.v/c") == [{"id": None}]


def test_an_empty_increment_over_failing_rows_writes_nothing(project):
    project.asset("s.t", GOOD, materialize="incremental", incremental_key="id").build()
    run = project.check("s.t/c", "FROM s.t").build()
    assert (result(run).rollback_outcome, run.task("s.t").rows_written) == ("nothing_written", 0)
    assert project.rows("FROM s.t") == [(1,)]


def meanwhile(proxy, write):
    """Write once, after the run has staged its table and before it commits."""

    def act(exchange):
        write()
        exchange.forward()

    proxy.on("PUT", r"/tables/.*/data/", act, times=1)


def test_someone_elses_write_stands_against_a_blocked_one(s3_lake, proxy, checked, client):
    checked.build()
    meanwhile(proxy, lambda: client.tables.write_query("dev", "s.t", "SELECT 7 id", mode="replace"))
    run = checked.asset("s.t", BAD).build()
    assert result(run).rollback_outcome == "changed_since"
    assert checked.rows("FROM s.t") == [(7,)]
    assert client.checks.rows("dev", run.id, "has_id").read_all().to_pylist() == [{"id": None}]


def test_a_replacement_is_rebased_on_a_write_that_came_between(s3_lake, proxy, checked, client):
    checked.build()
    meanwhile(proxy, lambda: client.tables.write_query("dev", "s.t", "SELECT 7 id", mode="append"))
    assert checked.asset("s.t", "SELECT 2 AS id").build().status == "succeeded"
    assert checked.rows("FROM s.t") == [(2,)]
    assert [snapshot.row_count for snapshot in client.tables.history("dev", "s.t")] == [1, 2, 1]


def test_an_increment_is_checked_again_after_a_write_that_came_between(
    s3_lake, proxy, project, client
):
    incremental = {"materialize": "incremental", "incremental_key": "id"}
    project.asset("s.t", GOOD, **incremental).check("s.t/c", "FROM s.t WHERE id < 0").build()
    meanwhile(proxy, lambda: client.tables.write_query("dev", "s.t", "SELECT -1 id", mode="append"))
    assert project.asset("s.t", "SELECT 2 AS id", **incremental).build().status == "failed"
    assert project.rows("FROM s.t ORDER BY id") == [(-1,), (1,)]


def test_failing_rows_that_cannot_be_saved_leave_the_table_unchanged(s3_lake, proxy, checked, cli):
    checked.build()
    proxy.fail("PUT", r"/tables/")
    run = checked.asset("s.t", BAD).build()
    assert result(run).rollback_outcome == "failed"
    assert checked.rows("FROM s.t") == [(1,)]
    assert cli.error("check", "rows", run.id, "has_id").type == "Conflict"


def test_a_storage_fault_in_a_check_repeats_the_checks_and_not_the_build(
    s3_lake, proxy, project, client
):
    other = client.tables.write_query("dev", "raw.other", GOOD)
    project.asset("s.t", "SELECT 1 AS id, now() AS built_at", retry_delay=1)
    project.check("s.t/c", "FROM s.t ANTI JOIN raw.other USING (id)").deploy()
    proxy.fail("GET", rf"{other.uuid}/data/", times=1)
    task = project.run().task("s.t")
    assert (task.status, task.attempt) == ("succeeded", 2)
    assert project.rows(f"SELECT built_at < '{task.started_at}' FROM s.t") == [(True,)]


def test_a_reader_polling_during_a_slow_failing_check_never_sees_the_bad_rows(checked, cli):
    checked.build()
    checked.asset("s.t", BAD).check("s.t/has_id", f"FROM s.t WHERE id IS NULL AND {SLOW}")
    build, seen = cli.spawn("build"), []
    while build.poll() is None:
        location = cli.json("table", "get", "s.t").metadata_location
        seen += [*checked.rows("FROM s.t"), *outside_rows(location)]
    assert build.returncode == 1
    assert len(seen) > 2
    assert set(seen) == {(1,)}


def test_a_blocked_snapshot_cannot_be_travelled_to_or_restored(checked, cli):
    checked.build()
    checked.asset("s.t", BAD).build()
    blocked, published = cli.json("table", "history", "s.t")
    assert (blocked.published, published.current) == (False, True)
    travel = f"FROM s.t AT (VERSION => {blocked.snapshot_id})"
    assert "never published" in cli.error("sql", travel).message
    restore = ("table", "restore", "s.t", "--snapshot", blocked.snapshot_id)
    assert "never published" in cli.error(*restore).message
    assert checked.rows("FROM s.t AT (TIMESTAMP => TIMESTAMP '2999-01-01')") == [(1,)]
