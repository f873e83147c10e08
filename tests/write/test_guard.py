"""Guarded tables: the deployed checks run on every write, whoever makes it."""

import pyarrow as pa
import pytest

import lakana
from lakana.errors import CheckFailed, PermissionDenied
from tests.support import serving

POSITIVE = {"positive": {"expect": "n > 0", "description": "Refunds have their own table."}}


def frame(*values):
    return pa.table({"n": pa.array(values, pa.int32())})


@pytest.fixture
def guarded(project):
    project.config(checks={"guard": True}).asset("s.t", "SELECT 1 AS n", checks=POSITIVE).build()
    return project


def test_a_blocked_write_names_the_check_and_keeps_its_rows(any_lake, guarded, cli):
    error = cli.error("sql", "SELECT -1 AS n", "--into", "s.t", "--mode", "append")
    assert error.type == "CheckFailed"
    assert "s.t/positive (assets/s/t.sql) found 1 row. Refunds have" in error.message
    assert guarded.rows("FROM s.t") == [(1,)]
    assert cli.json("check", "rows", "last", "positive") == [{"n": -1}]
    (result,) = cli.json("check", "list", "--run", "last")
    assert (result.outcome, result.rollback_outcome) == ("failed", "rolled_back")
    assert cli.json("sql", "--write", "INSERT INTO s.t VALUES (2)").warnings == []
    assert cli.json("table", "health", "s.t").health == "healthy"


def test_only_an_admin_may_skip_the_checks_and_that_is_audited(guarded, client, chosen_lake):
    engineer = serving.Caller(serving.token_for(client, "eng", "DATA_ENGINEER"), lake=chosen_lake)
    with pytest.raises(PermissionDenied, match="ADMIN"):
        engineer.tables.append(None, "s.t", frame(-1), no_checks=True)
    client.policies.create_filter(None, "s.t", "n > 0", principal="eng")
    with pytest.raises(CheckFailed):  # the checks see what the writer cannot
        engineer.tables.append(None, "s.t", frame(-1))
    bad = client.tables.append(None, "s.t", frame(-1), no_checks=True)
    skipped = "SELECT resource FROM system.audit_events WHERE event_type = 'CHECKS_SKIPPED'"
    assert guarded.rows(skipped) == [("s.t",)]
    assert client.tables.execute(None, "DELETE FROM s.t WHERE n < 0").rows_deleted == 1
    with pytest.raises(CheckFailed):
        client.tables.restore(None, "s.t", bad.snapshot_id)
    assert guarded.rows("FROM check_rows('last', 'positive')") == [(-1,)]


def test_whoever_deploys_a_guard_must_see_and_may_write_its_tables(project, client, monkeypatch):
    client.tables.replace(None, "raw.t", frame(1))
    project.config(checks={"guard": True}).asset("s.t", "FROM raw.t", checks=POSITIVE)
    project.check("raw.t/positive", "FROM raw.t WHERE n < 0").build()
    token = serving.token_for(client, "eng", "ANALYST")
    client.grants.create(principal="eng", action="DEPLOY")
    client.grants.create(principal="eng", role="DATA_ENGINEER", environment="dev", namespace="s")
    monkeypatch.setenv("LAKANA_TOKEN", token)
    assert "raw.t is not guarded" in project.deploy().warnings[0]
    client.tables.append(None, "raw.t", frame(-1))
    client.policies.create_filter(None, "s.t", "n > 5", principal="eng")
    assert "reads all of s.t" in project.error("deploy").message


def test_warn_publishes_keep_marks_and_quarantine_blocks(project, client):
    checks = {
        how: {"expect": f"n <> {n}", "on_failure": how}
        for n, how in enumerate(("warn", "keep", "quarantine"), start=2)
    }
    project.config(checks={"guard": True}).asset("s.t", "SELECT 1 AS n", checks=checks).build()
    assert "s.t/warn" in client.tables.replace(None, "s.t", frame(2)).warnings[0]
    assert client.tables.replace(None, "s.t", frame(3)).state == "kept"
    with pytest.raises(CheckFailed, match="t/quarantine"):
        client.tables.replace(None, "s.t", frame(4))
    assert client.tables.replace(None, "s.t", frame(1)).state == "published"


def test_a_name_is_guarded_whatever_takes_it(guarded, client, tmp_path):
    client.tables.replace(None, "x.bad", frame(-1))
    (tmp_path / "bad.csv").write_text("n\n-1\n")
    client.tables.delete(None, "s.t")
    ways = [
        lambda: client.tables.rename(None, "x.bad", "s.t"),
        lambda: client.tables.write_query(None, "s.t", "FROM x.bad", mode="view"),
        lambda: client.tables.create_external(
            None, "s.t", location=str(tmp_path / "bad.csv"), format="csv"
        ),
        lambda: client.tables.write_query(None, "s.t", "FROM x.bad"),
    ]
    for way in ways:
        with pytest.raises(CheckFailed, match="See the rows"):
            way()
        assert guarded.rows("FROM check_rows('last', 'positive')") == [(-1,)]
    with pytest.raises(CheckFailed, match="could not run"):
        client.tables.write_query(None, "s.t", "SELECT 'no n' AS other")
    client.tables.write_query(None, "s.t", "FROM x.bad WHERE n <> -1", mode="view")
    with pytest.raises(CheckFailed):  # beneath the view
        client.tables.append(None, "x.bad", frame(-2))
    assert guarded.rows("FROM check_rows('last', 'positive')") == [(-2,)]


def test_the_rows_of_a_blocked_rename_are_as_they_were_and_obey_their_own_policies(
    guarded, client, chosen_lake
):
    client.tables.replace(None, "x.bad", frame(-1, -2))
    client.tables.delete(None, "s.t")
    with pytest.raises(CheckFailed):
        client.tables.rename(None, "x.bad", "s.t")
    client.tables.append(None, "x.bad", frame(-3))
    ana = serving.Caller(serving.token_for(client, "ana", "ANALYST"), lake=chosen_lake)
    client.policies.create_filter(None, "x.bad", "n <> -2", principal="ana")
    found = "FROM check_rows('last', 'positive') ORDER BY n"
    assert (client.sql(found), ana.sql(found)) == (frame(-2, -1), frame(-1))


def test_the_checks_of_an_input_guard_it_against_the_project_that_builds_it(project):
    project.asset("s.t", "SELECT 1 AS n").build()
    reader = project.another("reader").config(checks={"guard": True})
    reader.asset("r.t", "FROM s.t").check("s.t/positive", "FROM s.t WHERE n < 0").deploy()
    for flags in ((), ("--atomic",)):
        run = project.asset("s.t", "SELECT -1 AS n").build(*flags)
        assert "s.t/positive" in (run.error_message or run.task("s.t").error_message)
    assert project.rows("FROM s.t") == [(1,)]


def test_an_append_is_checked_again_with_one_that_came_between(s3_lake, proxy, project, client):
    project.config(checks={"guard": True})
    project.asset("s.t", "SELECT 1 AS n", checks={"key": {"unique": ["n"]}}).build()

    def another_writer(exchange):
        lakana.Client().tables.append(None, "s.t", frame(2))
        exchange.forward()

    proxy.on("PUT", r"/tables/.*/data/", another_writer, times=1)
    with pytest.raises(CheckFailed):
        client.tables.append(None, "s.t", frame(2))
    assert project.rows("FROM s.t ORDER BY n") == [(1,), (2,)]


def test_a_rename_keeps_snapshots_access_and_history(project, client, cli, chosen_lake):
    checks = {"positive": {"expect": "n > 0", "on_failure": "quarantine"}}
    project.asset("s.t", "FROM (VALUES (-1), (1), (9)) v(n)", checks=checks).build()
    token = serving.token_for(client, "ana", "ANALYST", environment="dev", table="s.t")
    client.policies.create_filter(None, "s.t", "n < 5", principal="ana")
    before = client.tables.history(None, "s.t")
    assert "still builds s.t" in cli.json("table", "rename", "s.t", "new.t").warnings[0]
    assert client.tables.history(None, "new.t") == before
    assert serving.Caller(token, lake=chosen_lake).sql("FROM new.t") == frame(1)
    assert project.rows("SELECT n FROM new.t__quarantine") == [(-1,)]
    assert [result.check for result in client.checks.list(None, table="new.t")] == ["positive"]
    project.run()
    assert "exists" in cli.error("table", "rename", "new.t", "s.t").message
    policies = client.policies.list_filters(None)
    assert sorted(policy.table for policy in policies) == ["new.t", "s.t"]
