"""A run has its starter's rights: in its assets, its checks, its quarantine and its sources."""

import pytest

import lakana
from lakana.client.staging import stage_table
from lakana.errors import NotFound, PermissionDenied
from tests.access import people
from tests.access.people import EVERYONE, VISIBLE, assert_nothing_hidden_in, denials, outcome
from tests.support.project import tuples
from tests.support.serving import token_for


@pytest.fixture
def ana(project, client):
    return lakana.Client(token=people.restrict(client, "DATA_ENGINEER"))


def task(run, asset):
    return next(each for each in run.tasks if each.asset == asset)


def test_assets_and_checks_get_only_what_the_starter_sees(project, client, ana):
    project.asset("s.copy", "FROM raw.people").asset("s.n", "SELECT email::INT n FROM raw.people")
    project.check("raw.people/eu", "FROM raw.people WHERE region <> 'EU'")
    project.check("raw.people/cast", "FROM raw.people WHERE email::INT = 1", on_failure="warn")
    project.check("s.copy/own", "FROM s.copy WHERE id IS NULL").deploy()
    run = ana.runs.start("dev")
    assert (run.run_as, task(run, "s.copy").status) == ("ana", "succeeded")
    assert tuples(client.sql("FROM s.copy ORDER BY id")) == tuples(VISIBLE)
    results = {result.check: result for result in ana.checks.list("dev")}
    assert (results["eu"].outcome, results["own"].policy_note) == ("passed", None)
    assert "unchecked" in results["eu"].policy_note
    logs = ana.runs.logs("dev", run.id)
    assert "***" in task(run, "s.n").error_message
    assert "***" in repr(logs)
    assert_nothing_hidden_in((run, logs, results))


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("policy", ["filter", "mask"])
def test_a_policy_on_an_asset_s_own_table_hides_no_new_row_from_its_checks(
    project, client, ana, policy, atomic
):
    project.asset("s.t", "SELECT 1 AS id").asset("s.u", "FROM s.t").build()
    if policy == "filter":
        client.policies.create_filter("dev", "s.t", "id > 0", principal="ana")
    else:
        client.policies.create_mask("dev", "s.t", "id", "1", principal="ana")
    quoting = {
        "fresh": {"freshness": {"column": "day", "within": "1d"}, "on_failure": "warn"},
        "cast": {"expect": "id = 1 OR ('x' || id)::INT > 0", "on_failure": "warn"},
    }
    rows = "FROM (VALUES (1, NULL), (-987654, DATE '1987-06-05')) v(id, day)"
    project.asset("s.t", rows, checks=quoting)
    later = " AND EXISTS (FROM s.u)" if atomic else ""  # so that it waits for the run's end
    project.check("s.t/positive", f"FROM s.t WHERE id < 0{later}").deploy()
    run = ana.runs.start("dev", atomic=atomic)
    result = next(each for each in task(run, "s.t").checks if each.check == "positive")
    assert (result.outcome, result.failing_rows, result.policy_note) == ("failed", 1, None)
    assert tuples(client.sql("FROM s.t")) == [(1,)]
    evidence = f"SELECT id FROM check_rows('{run.id}', 's.t/positive')"
    assert tuples(client.sql(evidence)) == [(-987654,)]
    shown = repr((run, ana.runs.logs("dev", run.id), tuples(ana.sql(evidence))))
    assert "-987654" not in shown
    assert "1987-06" not in shown


def test_a_worker_runs_a_queued_run_with_the_starter_s_rights(project, client, cli, ana):
    project.asset("s.copy", "FROM raw.people").deploy()
    ana.runs.start("dev", wait=False)
    cli("worker", "--once").expect(0)
    assert tuples(client.sql("FROM s.copy ORDER BY id")) == tuples(VISIBLE)


def test_a_python_asset_s_input_is_filtered_and_masked(project, client, ana):
    code = (
        "from lakana import asset\n@asset(inputs={'p': 'raw.people'})\ndef copy(p):\n    return p\n"
    )
    project.file("assets/s/copy.py", code)
    with pytest.raises(PermissionDenied, match="DEPLOY_CODE"):
        ana.projects.deploy("dev", working_tree=True)
    project.deploy()
    assert ana.runs.start("dev").status == "succeeded"
    assert tuples(client.sql("FROM s.copy ORDER BY id")) == tuples(VISIBLE)


def test_an_increment_is_refused_under_a_policy_on_its_target(project, client, ana):
    project.asset("s.t", "FROM raw.people", materialize="incremental", unique_key=["id"]).build()
    client.policies.create_filter("dev", "s.t", "id = 1", principal="ana")
    assert "row filter or mask" in task(ana.runs.start("dev"), "s.t").error_message
    assert tuples(client.sql("FROM s.t ORDER BY id")) == tuples(EVERYONE)


def test_refusals_inside_tasks_and_checks_are_audited(project, client):
    for name in ("vault.a", "vault.b"):
        client.tables.replace("dev", name, EVERYONE)
    project.asset("s.reads", "FROM vault.a").asset("t.writes", "SELECT 1 AS id")
    project.asset("s.checked", "SELECT 1 AS id")
    project.check("s.checked/far", "FROM s.checked ANTI JOIN vault.b USING (id)").deploy()
    token = token_for(client, "bo", "DATA_ENGINEER", environment="dev", namespace="s")
    client.grants.create("dev", principal="bo", action="RUN")
    assert lakana.Client(token=token).runs.start("dev").status == "failed"
    found = sorted((event.principal, event.resource) for event in denials(client))
    assert found == [("bo", "t.writes"), ("bo", "vault.a"), ("bo", "vault.b")]


def test_a_refusal_to_stage_is_audited(client):
    bo = lakana.Client(token=token_for(client, "bo", "ANALYST"))
    with pytest.raises(PermissionDenied):
        stage_table(bo, "dev", "s.t", VISIBLE)
    assert [(event.principal, event.resource) for event in denials(client)] == [("bo", "s.t")]


def test_a_quarantine_table_obeys_its_table_s_grants_and_policies(project, client):
    client.tables.replace("dev", "raw.people", EVERYONE)
    checks = {"first": {"expect": "id = 1", "on_failure": "quarantine"}}
    run = project.asset("s.t", "FROM raw.people", checks=checks).build()
    bo = lakana.Client(token=token_for(client, "bo", "ANALYST", environment="dev", table="s.t"))
    client.policies.create_filter("dev", "s.t", "region = 'EU'", principal="bo")
    client.policies.create_mask("dev", "s.t", "email", "'***'", principal="bo")
    assert tuples(bo.sql("SELECT id, email FROM s.t__quarantine")) == [(2, "***")]
    assert outcome(lambda: bo.checks.rows("dev", run.id, "first")) == tuples(VISIBLE)[1:]


def test_check_rows_of_a_blocked_write_hide_its_new_columns_too(project, client):
    client.tables.replace("dev", "raw.people", EVERYONE)
    project.asset("s.t", "SELECT id, email FROM raw.people").build()
    bo = lakana.Client(token=token_for(client, "bo", "ANALYST", environment="dev", namespace="s"))
    client.policies.create_mask("dev", "s.t", "email", "'***'", principal="bo")
    project.asset("s.t", "SELECT id, email, email AS again FROM raw.people")
    run = project.check("s.t/first", "FROM s.t WHERE id = 1").build()
    assert outcome(lambda: bo.checks.rows("dev", run.id, "first")) == [(1, "***")]
    assert len(outcome(lambda: client.checks.rows("dev", run.id, "first"))[0]) == 3


def test_a_table_that_was_never_published_takes_grants_and_policies(project, client):
    project.asset("s.t", "FROM range(3) r(id)").check("s.t/none", "FROM s.t").build()
    bo = lakana.Client(token=token_for(client, "bo", "ANALYST", environment="dev", table="s.t"))
    client.policies.create_filter("dev", "s.t", "id = 1", principal="bo")
    assert outcome(lambda: bo.checks.rows("dev", "last", "none")) == [(1,)]


def test_a_volatile_policy_keeps_a_task_from_being_skipped(project, client, ana):
    project.asset("s.t", "FROM raw.people").deploy()

    def second_status():
        return [ana.runs.start("dev", skip_unchanged=True) for _ in range(2)][1].tasks[0].status

    assert second_status() == "skipped"
    client.policies.create_filter("dev", "raw.people", "year(now()) > id", principal="ana")
    assert second_status() == "succeeded"


def test_sources_need_the_operator_s_leave_unless_a_lake_wide_admin_runs(
    project, client, monkeypatch
):
    project.file("landing/a.csv", "id\n1\n").config(sources=["landing"])
    assert project.asset("s.t", "FROM read_csv('landing/a.csv')").build().status == "succeeded"
    token = token_for(client, "bo", "ADMIN", environment="dev")

    def attempt(allowed):
        monkeypatch.setenv("LAKANA_SOURCES__ALLOW", str(allowed))
        return task(lakana.Client(token=token).runs.start("dev"), "s.t")

    assert "LAKANA_SOURCES__ALLOW" in attempt(project.path / "land").error_message
    assert attempt(project.path / "landing").status == "succeeded"
    (project.path.parent / "other.csv").write_text("id\n2\n")
    project.remove("landing/a.csv")
    (project.path / "landing/a.csv").symlink_to(project.path.parent / "other.csv")
    assert "outside `sources:`" in attempt(project.path / "landing").error_message


def test_a_source_that_holds_the_lake_does_not_open_it(project, client, lake, tmp_path):
    client.tables.replace("dev", "raw.people", EVERYONE)
    project.config(sources=[str(tmp_path)])
    project.asset("s.t", f"FROM read_parquet('{tmp_path}/la*/**/*.parquet')")
    said = outcome(lambda: (client.projects.deploy("dev"), client.runs.start("dev")))
    assert "inside the lake" in repr(said)
    assert [table.name for table in client.tables.list("dev")] == ["raw.people"]


@pytest.mark.parametrize("route", ["query", "view", "into", "asset"])
def test_a_query_of_who_reads_is_audited(project, client, route):
    sql = "SELECT count(*) AS n FROM system.table_reads"
    client.tables.write_query("dev", "v.reads", sql, mode="view")
    project.asset("s.t", sql).deploy()
    before = len(client.audit.list(event_type="ACTIVITY_VIEWED"))
    {
        "query": lambda: client.sql(sql),
        "view": lambda: client.sql("FROM v.reads"),
        "into": lambda: client.tables.write_query("dev", "s.u", sql),
        "asset": project.run,
    }[route]()
    assert len(client.audit.list(event_type="ACTIVITY_VIEWED")) == before + 1


def test_a_backslash_does_not_lead_out_of_a_source(project, client, lake, monkeypatch):
    monkeypatch.setenv("LAKANA_SOURCES__ALLOW", str(project.path / "landing"))
    ana = lakana.Client(token=people.restrict(client, "DATA_ENGINEER"))
    project.file("landing/in/a.csv", "id\n1\n").config(sources=["landing"])
    path = r"landing/in\..\..\..\lake/environments/*/tables/*/data/*.parquet"
    project.asset("s.t", f"FROM read_parquet('{path}')")
    said = outcome(lambda: (ana.projects.deploy("dev"), ana.runs.start("dev")))
    assert [table.name for table in client.tables.list("dev")] == ["raw.people"]
    assert "not under the project's sources" in said[1]


def test_changing_a_quarantined_column_s_type_quotes_no_standing_value(project, client, ana):
    checks = {"first": {"expect": "id = 1", "on_failure": "quarantine"}}
    project.asset("s.t", "SELECT id, email FROM raw.people", checks=checks).build()
    client.policies.create_mask("dev", "s.t", "email", "NULL", principal="ana")
    project.asset("s.t", "SELECT 2 AS id, 7 AS email", checks=checks).deploy()
    run = ana.runs.start("dev")
    assert_nothing_hidden_in(
        (run, ana.runs.logs("dev", run.id), outcome(lambda: ana.sql("FROM s.t__quarantine")))
    )
    assert "SECRET" in repr(tuples(client.sql("FROM s.t__quarantine")))


def test_only_a_reader_of_a_table_is_told_that_it_is_not_built_yet(project, client):
    project.asset("s.t", "SELECT 1 AS id").deploy()
    bo = lakana.Client(token=token_for(client, "bo", "ANALYST", environment="dev", namespace="x"))
    with pytest.raises(NotFound, match=r"not built yet.*`lakana run --select s\.t`"):
        client.sql("FROM s.t")
    with pytest.raises(PermissionDenied):
        bo.sql("FROM s.t")


def test_a_loads_messages_name_no_file_to_someone_under_a_policy(project, client):
    project.config(sources=["landing"]).file("landing/SECRET-a.csv", "id\n1\n")
    project.file("assets/raw/t.yaml", "load:\n  from: landing\n  on_changed: refuse\n").build()
    ana = lakana.Client(token=token_for(client, "ana", "ANALYST"))
    client.policies.create_filter("dev", "raw.t", "false", principal="ana")
    for name, content in (("b", "id\n1\n"), ("a", "id\n22\n")):
        run = project.file(f"landing/SECRET-{name}.csv", content).run()
        assert "SECRET" in repr(run)
        seen = (ana.runs.get("dev", run.id), ana.tables.health("dev", "raw.t"))
        assert_nothing_hidden_in((*seen, ana.reports.html("dev")))


def test_a_task_names_its_inputs_only_to_those_who_may_read_them(project, client):
    client.tables.replace(None, "raw.SECRET", VISIBLE)
    project.asset("s.t", "SELECT id FROM raw.SECRET", refresh="auto")
    project.check("raw.SECRET/few", "FROM raw.SECRET OFFSET 4").deploy()
    for _ in range(3):
        client.runs.start(None, skip_unchanged=True)
        client.tables.append(None, "raw.SECRET", VISIBLE)
    sql = (
        "SELECT contains(upper(build_reason), 'SECRET'), contains(refresh_reason, 'SECRET'), "
        "contains(note, 'SECRET') FROM system.tasks WHERE asset = 's.t' ORDER BY finished_at"
    )
    narrow = token_for(client, "narrow", "ANALYST", environment="dev", namespace="s")
    wide = token_for(client, "wide", "ANALYST")
    for token, named in ((narrow, False), (wide, True)):
        seen = tuples(lakana.Client(token=token).sql(sql))
        assert seen[1:] == [(named, named, None), (None, None, named)]
