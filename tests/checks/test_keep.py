"""`on_failure: keep`, and the whole life of the mark."""

import pytest

OVER, FINE = "SELECT 140 AS level", "SELECT 90 AS level"
CHECK = "FROM s.t WHERE level > 100"


@pytest.fixture
def kept(project):
    """A project whose table `s.t` is kept, and has the reader `s.report`."""
    project.asset("s.t", OVER).check("s.t/in_range", CHECK, on_failure="keep")
    project.first = project.asset("s.report", "FROM s.t").build()
    return project


@pytest.fixture
def table(cli):
    return lambda name="s.t": cli.json("table", "get", name)


def statuses(run):
    return [(task.asset, task.kind, task.status) for task in run.tasks]


def events(project):
    sql = "SELECT event_type FROM system.audit_events WHERE event_type LIKE 'TABLE_KEPT%'"
    return [event for (event,) in project.rows(sql + " ORDER BY occurred_at")]


def test_people_read_a_kept_table_and_tasks_do_not(kept, table):
    assert [task.status for task in kept.first.tasks] == ["failed", "upstream_failed"]
    assert kept.rows("FROM s.t") == [(140,)]
    assert table().state == "kept"
    assert "in_range" in table().state_message
    assert kept.first.id in table().state_message


def test_a_reader_selected_alone_first_gets_a_source_check(kept, table):
    assert statuses(kept.run("--select", "s.report")) == [
        ("s.t", "source_check", "failed"),
        ("s.report", "asset", "upstream_failed"),
    ]
    assert table().state == "kept"


def test_a_repair_by_hand_leaves_the_mark_until_a_run_checks_it(kept, cli, table):
    cli.json("sql", FINE, "--into", "s.t", "--mode", "replace")
    assert cli.json("check", "run").status == "succeeded"
    assert table().state == "kept"
    assert kept.run("--select", "s.report").status == "succeeded"
    assert (table().state, kept.rows("FROM s.report")) == ("published", [(90,)])
    assert events(kept) == ["TABLE_KEPT", "TABLE_KEPT_CLEARED"]


def test_a_passing_rebuild_clears_the_mark(kept, table):
    assert kept.asset("s.t", FINE).build().status == "succeeded"
    assert table().state == "published"


def test_a_version_with_no_checks_clears_it_only_by_rebuilding(kept, table):
    run = kept.remove("checks/s/t/in_range.sql").build("--select", "s.report")
    assert run.task("s.report").status == "upstream_failed"
    assert "--select s.t" in run.task("s.t").error_message
    assert kept.run().status == "succeeded"
    assert table().state == "published"


def test_block_outranks_keep_and_leaves_the_kept_data_and_mark(kept, table):
    kept.asset("s.t", "SELECT 999 AS level").check("s.t/sane", "FROM s.t WHERE level > 500").build()
    assert kept.rows("FROM s.t") == [(140,)]
    assert kept.first.id in table().state_message


def test_another_keep_failure_moves_the_mark(kept, table):
    assert kept.run().id in table().state_message


def test_a_restore_leaves_the_mark(project, cli, table):
    project.asset("s.t", FINE).check("s.t/in_range", CHECK, on_failure="keep").build()
    good = table().snapshot_id
    project.asset("s.t", OVER).build()
    assert cli.json("table", "restore", "s.t", "--snapshot", good).state == "kept"
    assert project.rows("FROM s.t") == [(90,)]


def test_the_mark_holds_through_a_view(project, cli):
    project.asset("s.t", FINE).check("s.t/in_range", CHECK, on_failure="keep")
    project.asset("s.v", "FROM s.t", materialize="view").asset("s.report", "FROM s.v").build()
    project.asset("s.t", OVER).build()
    assert project.rows("FROM s.v") == [(140,)]
    assert project.run("--select", "s.report").task("s.report").status == "upstream_failed"
    cli.json("sql", FINE, "--into", "s.t", "--mode", "replace")
    assert project.run("--select", "s.report").status == "succeeded"


def test_another_projects_task_fails_at_once_and_names_the_owner(kept, cli, table):
    cli.json("sql", "FROM s.t", "--into", "s.by_hand", "--mode", "view")
    run = (
        kept.another("other").asset("o.direct", "FROM s.t").asset("o.via", "FROM s.by_hand").build()
    )
    for task in run.tasks:
        assert (task.status, task.attempt) == ("failed", 1)
        assert "project shop" in task.error_message


def test_another_projects_check_is_errored_and_lifts_nothing(kept, table):
    other = kept.another("other").asset("o.t", "FROM s.t").check("s.t/fine", "FROM s.t LIMIT 0")
    run = other.build()
    assert [check.outcome for check in run.task("s.t").checks] == ["errored"]
    assert table().state == "kept"


def test_the_owners_checks_may_read_it(kept):
    kept.asset("s.other", FINE).check("s.other/c", "FROM s.other SEMI JOIN s.t USING (level)")
    assert kept.build("--select", "s.other").status == "succeeded"


def test_a_keep_check_stopped_only_by_anothers_mark_does_not_mark(kept, table):
    other = kept.another("other").asset("o.t", FINE).asset("o.reader", "FROM o.t")
    run = other.check("o.t/c", "FROM o.t JOIN s.t USING (level)", on_failure="keep").build()
    assert [task.status for task in run.tasks] == ["failed", "upstream_failed"]
    assert table("o.t").state == "published"


def test_removing_the_asset_warns_that_nothing_can_clear_the_mark(kept):
    kept.remove("assets/s/t.sql").remove("checks/s/t/in_range.sql")
    assert any("no run can clear" in warning for warning in kept.deploy().warnings)
    assert "kept" in kept.run().task("s.report").error_message
