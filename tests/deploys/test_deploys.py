"""Deploys against a lake, rollbacks, selections, sources and environments."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

ONE = "SELECT 1 AS id"


def test_a_deploy_reports_what_changed(project):
    project.asset("s.same", ONE).asset("s.sql", ONE).asset("s.doc", ONE).asset("s.gone", ONE)
    project.asset("s.below", "FROM s.sql").build()
    project.asset("s.sql", "SELECT 2 AS id").asset("s.doc", ONE, description="New.")
    deploy = project.remove("assets/s/gone.sql").asset("s.new", ONE).deploy()
    assert deploy.changes == {
        "added": ["s.new"],
        "removed": ["s.gone"],
        "sql_changed": ["s.sql"],
        "metadata_changed": ["s.doc"],
    }
    assert deploy.downstream == ["s.below"]
    assert project.rows("FROM s.gone") == [(1,)]


def test_all_problems_come_at_once_with_their_lines_and_nothing_changes(project, lake):
    project.asset("s.ok", ONE).asset("s.input", "SELECT *\nFROM s.okk").asset(
        "s.two", "FROM s.ok; FROM s.ok"
    )
    project.asset("s.column", "SELECT id,\n  idd\nFROM s.ok", owner="x").asset(
        "s.type", "SELECT id + DATE '2026-01-01' * 2 FROM s.ok"
    )
    project.check("s.ok/c", "FROM s.ok\nWHERE nope")
    message = project.error("deploy").message
    for place in ("input.sql:2:", "two.sql:1:", "column.sql:5:", "type.sql:1:", "ok/c.sql:2:"):
        assert place in message
    assert "Did you mean s.ok?" in message
    assert not os.path.exists(lake)


def test_a_change_in_an_inputs_columns_is_caught_though_the_files_are_the_same(project, client):
    client.tables.write_query("dev", "raw.t", ONE)
    project.asset("s.t", "SELECT id FROM raw.t").deploy()
    client.tables.write_query("dev", "raw.t", "SELECT 1 AS other", mode="replace")
    assert "assets/s/t.sql:1:" in project.error("deploy").message


def test_every_wrong_column_of_a_wide_project_is_reported(project):
    wrong = {"assets/s/b2.sql", "assets/s/b7.sql", "checks/s/a0/c3.sql", "checks/s/a9/c11.sql"}

    def query(path, table):
        project.file(path, f"SELECT {'nope' if path in wrong else 'id'} FROM {table}")

    for n in range(10):
        project.asset(f"s.a{n}", ONE)
        query(f"assets/s/b{n}.sql", f"s.a{9 - n}")
        for m in range(12):
            query(f"checks/s/a{n}/c{m}.sql", f"s.a{n}")
    assert set(re.findall(r"(\S+\.sql):1:", project.error("deploy").message)) == wrong


def test_a_table_belongs_to_one_project_and_may_be_read_before_it_is_built(project):
    project.asset("s.t", ONE).deploy()
    assert "project shop" in project.another("rival").asset("S.T", ONE).error("deploy").message
    assert project.another("reader").asset("r.t", "FROM s.t").deploy().changes.added == ["r.t"]


def test_a_deploy_reads_the_commit_and_a_protected_environment_takes_nothing_else(project, cli):
    sha = project.asset("s.t", ONE).commit()
    deploy = project.asset("s.t", "SELECT 2 AS id").deploy()
    assert (deploy.commit_sha, len(deploy.warnings)) == (sha, 1)
    assert project.run().commit_sha == sha
    assert project.rows("FROM s.t") == [(1,)]
    cli.json("env", "protect", "dev")
    assert "protected" in project.error("build").message
    assert "unprotect" in cli.error("env", "delete", "dev", "--yes").message


def test_a_dry_run_changes_nothing(project, lake):
    assert project.asset("s.t", ONE).deploy("--dry-run").changes.added == ["s.t"]
    assert not os.path.exists(lake)


def test_a_dry_run_names_the_version_that_the_deploy_makes(project):
    versions = []
    for n in (1, 2, 1):
        planned = project.asset("s.t", f"SELECT {n} AS id").deploy("--dry-run")
        versions.append(project.deploy().project_version_id)
        assert versions[-1] == planned.project_version_id
    assert len(set(versions)) == 3


def test_a_change_of_both_sql_and_metadata_is_listed_as_both(project):
    project.asset("s.both", ONE).asset("s.key", ONE).deploy()
    project.asset("s.both", "SELECT 2 AS id", owner="finance")
    changes = (
        project.asset("s.key", ONE, materialize="incremental", unique_key="id").deploy().changes
    )
    assert (changes.sql_changed, changes.metadata_changed) == (["s.both", "s.key"], ["s.both"])


@pytest.mark.parametrize(
    "later",
    [{"sample": "10%"}, {"settings": {"sample": "10%"}}, {"engine": "flink"}, {"language": "r"}],
    ids=str,
)
def test_a_version_with_a_later_releases_key_is_refused(project, lake, cli, later):
    project.asset("s.t", ONE).deploy()
    (stored,) = Path(lake).glob("environments/*/projects/versions/*.json")
    version = json.loads(stored.read_text())
    assert version["manifest"]["format"] == 1
    version["manifest"]["assets"][0] |= later
    stored.write_text(json.dumps(version))
    process = cli.spawn("run", "--output", "json")
    assert "Upgrade Lakana" in "".join(process.communicate())
    assert (process.returncode, cli.json("table", "list")) == (1, [])


def test_rollback_steps_back_through_versions(project, cli):
    versions = [
        project.asset("s.t", f"SELECT {n} AS id").deploy().project_version_id for n in (1, 2, 3)
    ]
    assert [cli.json("rollback").project_version_id for _ in range(2)] == versions[1::-1]
    assert "no earlier version" in cli.error("rollback").message
    cli.json("rollback", "--to", versions[2])
    project.run()
    assert project.rows("FROM s.t") == [(3,)]
    assert [past.action for past in cli.json("deploys", "list")] == ["rollback"] * 3 + [
        "deploy"
    ] * 3


def test_a_run_needs_no_checkout(project, cli, tmp_path, monkeypatch):
    project.file("assets/s/zips.csv", "zip\n01234\n").asset("s.t", "FROM s.zips").deploy()
    monkeypatch.chdir(tmp_path)
    assert cli.json("run").status == "succeeded"
    assert project.rows("FROM s.t") == [("01234",)]


@pytest.mark.parametrize(
    ("flags", "built"),
    [
        (["--select", "S.B"], ["s.b"]),
        (["--select", "s.b", "--upstream"], ["s.a", "s.b"]),
        (["--select", "s.b", "--downstream"], ["s.b", "t.c"]),
        (["--select", "t.*", "--select", "s.a"], ["s.a", "t.c"]),
    ],
)
def test_a_selection_picks_its_tasks(project, flags, built):
    project.asset("s.a", ONE).asset("s.b", "FROM s.a").asset("t.c", "FROM s.b").build()
    assert [task.asset for task in project.run(*flags).tasks] == built


def test_descriptions_become_iceberg_docs_and_properties(project, cli):
    from tests.support.outside import outside_table

    project.asset(
        "s.t", ONE, description="Things.", owner="sales", columns={"ID": "The id."}
    ).build()
    table = outside_table(cli.json("table", "get", "s.t").metadata_location)
    assert table.properties == {"comment": "Things.", "owner": "sales", "gc.enabled": "false"}
    assert table.schema().find_field("id").doc == "The id."


@pytest.mark.parametrize(
    "name",
    [
        "a.b.c.d",
        "temp.t",
        "memory.t",
        "main.t",
        "information_schema.t",
        "pg_catalog.t",
        "größe.o'r der",
    ],
)
def test_any_namespace_can_be_built_checked_and_read(project, name):
    quoted = ".".join(f'"{part}"' for part in name.split("."))
    project.asset(name, ONE, checks={"a": {"not_null": ["id"]}, "b": {"expect": "id > 0"}})
    project.asset(
        "s.reader", f"SELECT {quoted}.id FROM {quoted.upper()}".replace("GRÖSSE", "größe")
    )
    assert project.build().status == "succeeded"
    assert project.rows("FROM s.reader") == [(1,)]


def test_a_pivot_whose_columns_come_from_the_data_builds(project):
    project.asset("s.t", "FROM (VALUES ('a', 1), ('b', 2)) v(k, n)")
    project.asset("s.p", "PIVOT s.t ON k USING max(n)").asset("s.q", "SELECT b FROM s.p").build()
    assert project.rows("FROM s.q") == [(2,)]


def test_an_asset_reads_files_under_its_sources_but_not_without_the_folder(
    project, cli, tmp_path, monkeypatch
):
    project.config(sources=["landing/"]).file("landing/a.csv", "n\n1\n").file(
        "landing/b.csv", "n\n2\n"
    )
    project.asset("s.t", "SELECT sum(n) AS n FROM read_csv('landing/*.csv')")
    monkeypatch.chdir(project.path / "assets")
    assert cli.json("build").status == "succeeded"
    assert project.rows("FROM s.t") == [(3,)]
    monkeypatch.chdir(tmp_path)
    assert "relative" in cli.json("run", code=1).task("s.t").error_message


def test_an_asset_reads_sources_on_s3(s3, project):
    s3.put("landing/a.csv", b"n\n1\n")
    project.config(sources=[f"{s3.url}/landing/"]).asset(
        "s.t", f"FROM read_csv('{s3.url}/landing/*.csv')"
    )
    project.build()
    assert project.rows("FROM s.t") == [(1,)]


def test_no_link_or_glob_leads_out_of_the_sources_or_into_the_lake(project, lake, tmp_path):
    project.asset("s.t", ONE).build()
    (tmp_path / "secret.csv").write_text("n\n1\n")
    project.config(sources=["landing/"]).file("landing/a.csv", "n\n1\n")
    (project.path / "landing/b.csv").symlink_to(tmp_path / "secret.csv")
    assert (
        "outside" in project.asset("s.t", "FROM read_csv('landing/*.csv')").error("deploy").message
    )
    project.config(sources=[str(tmp_path)]).asset(
        "s.t", f"FROM read_parquet('{tmp_path}/**/*.parquet')"
    )
    assert "inside the lake" in project.error("deploy").message


def test_environments_are_apart_and_a_typo_creates_none(project, cli):
    project.asset("s.t", ONE).build()
    cli.json("env", "create", "prod")
    assert "Did you mean prod?" in project.error("build", "--env", "prd").message
    assert cli.json("table", "list", "--env", "prod") == []
    project.build("--env", "prod")
    cli.json("env", "delete", "prod", "--yes")
    cli.json("env", "create", "prod")
    assert cli.json("table", "list", "--env", "prod") == []
    assert [environment.name for environment in cli.json("env", "list")] == ["dev", "prod"]


def test_an_ambiguous_data_file_is_refused_at_its_line_with_a_step_that_an_asset_can_take(project):
    message = project.file("assets/s/t.csv", "id,day\n1,01/02/2024\n").error("deploy").message
    assert message.count("assets/s/t.csv") == 1
    assert "assets/s/t.csv:2:" in message
    assert "mend the file" in message


def test_a_table_becomes_a_view_unasked_only_if_no_increment_is_lost(project):
    for n in (1, 2):
        project.asset("s.t", f"SELECT {n} AS id", materialize="incremental", incremental_key="id")
        project.asset("s.u", ONE).build()
    run = (
        project.asset("s.t", ONE, materialize="view").asset("s.u", ONE, materialize="view").build()
    )
    assert [task.status for task in run.tasks] == ["failed", "succeeded"]
    assert len(project.rows("FROM s.t")) == 2
    assert project.run("--full-refresh").status == "succeeded"


def test_a_wrong_column_in_the_front_matter_is_reported_at_its_line(project, cli):
    project.asset("s.t", ONE, columns={"idd": "An id."})
    assert "'idd'" in cli("deploy").expect(0).stderr
    project.asset("s.t", ONE, owner="x", partition_by=["nope"])
    assert "assets/s/t.sql:3:" in project.error("deploy").message


def test_a_quoted_command_reaches_the_lake_that_was_named(project, cli, tmp_path):
    project.asset("s.t", ONE).check("s.t/c", "FROM s.t")
    message = project.build("--lake", tmp_path / "my lake").task("s.t").error_message
    assert cli.json(*shlex.split(message.split("`")[1])[1:]) == [{"id": 1}]
