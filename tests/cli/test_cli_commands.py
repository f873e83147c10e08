"""What each command shows to people, and that its flags arrive."""

import re
import shlex
import signal

import pyarrow as pa
import pytest

from lakana.client.staging import stage_table


@pytest.fixture
def shown(cli):
    """A command's standard output with single spaces, after making sure that it fits the screen."""

    def shown(*arguments, code=0, stdin=""):
        text = cli(*arguments, stdin=stdin).expect(code).stdout
        too_wide = [line for line in text.splitlines() if len(line) > 80]
        assert all("lakana " in line or "metadata" in line for line in too_wide)
        return " ".join(text.split())

    return shown


@pytest.fixture
def warned(project):
    project.asset("s.t", "FROM (VALUES (1), (-2)) v(id)", description="[bold]Numbers")
    return project.check("s.t/positive", "FROM s.t WHERE id < 0", on_failure="warn")


def test_a_new_project_builds_with_the_commands_that_init_names(shown, monkeypatch):
    assert shown("init", "my shop", "--repo", "shop").endswith("cd 'my shop' lakana build")
    monkeypatch.chdir("my shop")
    assert "Tasks: 2 succeeded." in shown("build")


def test_deploys_show_changes_and_checks_and_can_be_rolled_back(warned, shown):
    dry = shown("deploy", "--working-tree", "--dry-run")
    assert "added s.t" in dry
    assert "s.t positive (warn)" in dry
    assert "nothing was stored" in dry
    first = warned.deploy("--working-tree").project_version_id
    warned.asset("s.t", "SELECT 3 AS id")
    assert "sql_changed s.t" in shown("deploy", "--working-tree")
    assert f"Rolled back to version {first}" in shown("rollback")
    assert shown("deploys", "list").count(first) == 2
    assert f"shop {first}" in shown("deployments", "list")
    assert "FROM s.t WHERE id < 0" in shown("project-version", "show", "--sql")


def test_a_failed_run_exits_1_and_showing_it_exits_0(warned, shown):
    warned.check("s.t/positive", "FROM s.t WHERE id < 0")
    assert "s.t: 0 of 1 check passed" in shown("build", code=1)
    assert "failed positive 1 row (block)" in shown("runs", "show", "last")
    assert "shop failed manual" in shown("runs", "list", "--status", "failed")
    assert "no such runs" in shown("runs", "list", "--status", "succeeded")
    assert "s.t/positive failed 1 unpublished" in shown("check", "list", "--run", "last")
    assert "s.t: 0 of 1 check passed" in shown("runs", "resume", "last", code=1)
    shown("runs", "logs", "last", "--follow")


def test_the_command_under_a_warning_or_an_error_can_be_pasted(warned, cli, shown, tmp_path):
    place = ["--lake", tmp_path / "a lake"]
    shown("env", "create", "prod", *place)
    quoted = re.findall("`lakana (.*)`", cli("build", "--env", "prod", *place).expect(0).stdout)
    assert shown(*shlex.split(quoted[-1])) == "id -- -2 (1 row)"
    for wrong, found in (
        (["sql", "FROM s.t AT (VERSION => 1)"], "current"),
        (["audit", "list", "--event-type", "RUN"], "RUN_STARTED"),
        (["table", "health", "system.runs"], "run_id"),
    ):
        (command,) = re.findall("`lakana (.*)`", cli.error(*wrong, "--env", "prod", *place).message)
        assert found in shown(*shlex.split(command))


def test_a_deploy_names_the_command_that_builds_it(warned, cli, shown):
    shown("env", "create", "prod")
    assert "lakana run" not in shown("deploy", "--working-tree", "--dry-run")
    (command,) = re.findall("`lakana (.*)`", shown("deploy", "--working-tree", "--env", "prod"))
    assert "succeeded in prod" in shown(*shlex.split(command))


def test_a_kept_table_is_marked_in_the_check_list_until_it_passes(warned, cli, shown):
    warned.check("s.t/positive", "FROM s.t WHERE id < 0", on_failure="keep")
    warned.check("s.t/has_id", "FROM s.t WHERE id IS NULL", on_failure="keep")
    warned.asset("s.reader", "FROM s.t")
    shown("build", code=1)
    assert "s.t/positive failed 1 kept" in shown("check", "list")
    assert [result.check for result in cli.json("check", "list") if result.kept] == ["positive"]
    only_reader = shown("run", "--select", "s.reader", code=1)
    assert "only checked, not built by this run" in only_reader
    assert "not built by this project" not in only_reader
    warned.asset("s.t", "SELECT 1 AS id").build()
    assert "kept" not in shown("check", "list")


def test_checks_run_alone(warned, shown):
    warned.build()
    assert "warned positive 1 row (warn)" in shown("check", "run", "--select", "s.*")


def test_a_queued_run_says_what_takes_it_and_can_be_cancelled(warned, shown):
    assert "`lakana worker --once`" in shown("build", "--no-wait")
    assert "was cancelled" in shown("runs", "cancel", "last")


def test_ctrl_c_exits_130_and_prints_the_cancelled_run(project, cli):
    project.asset("s.slow", "SELECT sum(hash(i) % 2) AS n FROM range(1000000000000) r(i)")
    process = cli.spawn("build")
    assert any("running" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "was cancelled" in out


def test_a_table_is_loaded_shown_restored_and_deleted(lake, cli, shown, tmp_path):
    (tmp_path / "in.csv").write_text("id;price\n1;2,5\n2;NA\n")
    reading = ["in.csv", "--delimiter", ";", "--decimal", ",", "--null", "NA"]
    assert shown("table", "replace", "raw.t", *reading) == "Wrote 2 rows to raw.t."
    first = cli.json("table", "get", "raw.t").snapshot_id
    assert shown("table", "append", "raw.t", *reading).endswith("which now has 4.")
    assert "raw.t TABLE published 4" in shown("table", "list", "raw")
    assert str(first) in shown("table", "history", "raw.t")
    shown("table", "restore", "raw.t", "--snapshot", first)
    assert "state published rows 2" in shown("table", "get", "raw.t")
    assert shown("table", "delete", "raw.t", "--yes") == "Deleted raw.t."


def test_environments_are_protected_and_listed(lake, shown):
    shown("env", "create", "prod")
    shown("env", "protect", "prod")
    assert "prod yes" in shown("env", "list")
    shown("env", "unprotect", "prod")
    assert "prod no" in shown("env", "list")


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected"),
    [
        (["FROM s.t ORDER BY id"], "", "id -- -2 1 (2 rows)"),
        (["FROM s.t ORDER BY id", "--max-rows", "2"], "", "id -- -2 1 (2 rows)"),
        (["-- a comment first\nSELECT 1 AS n"], "", "n - 1 (1 row)"),
        (["-"], "\ufeffSELECT 1\r\nAS n", "n - 1 (1 row)"),
        (["SELECT '=1' AS n", "--format", "csv", "--spreadsheet"], "", "n '=1"),
        (["FROM s.t", "--out", "rows.parquet"], "", "Wrote 2 rows to rows.parquet."),
        (["FROM s.t", "--into", "s.v", "--mode", "view"], "", "Stored the view s.v."),
    ],
)
def test_sql_sends_rows_where_it_is_told(warned, shown, arguments, stdin, expected):
    warned.build()
    assert shown("sql", *arguments, stdin=stdin) == expected


def test_json_has_every_row_and_the_screen_has_50(warned, cli, shown):
    warned.build()
    assert cli.json("sql", "FROM range(60) r(i)") == [{"i": i} for i in range(60)]
    assert "49 The first 50 rows; there are more." in shown("sql", "FROM range(60)")
    assert "54 The first 55 rows; there are" in shown("sql", "FROM range(60)", "--max-rows", 55)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("table list sytem", "Did you mean system?"),
        ("table history system.runs", "no ordinary table"),
        ("build", "has no assets"),
    ],
)
def test_an_empty_answer_says_why(project, cli, command, said):
    project.deploy()
    done = cli(*command.split())
    assert said in done.stdout + done.stderr


def test_a_run_with_no_task_does_not_deny_the_assets(project, client, cli):
    project.asset("s.t", "SELECT 1 AS n")
    assert "no task to show" in cli("build", "--exclude", "s.t").stdout
    stage_table(client, None, "raw.t", pa.table({"n": [1]})).withhold([("few", False, 1)])
    assert "lakana check list --run" in cli("runs", "show", "last").stdout


@pytest.mark.parametrize(
    ("stdin", "kind", "said"),
    [(b"SELECT\n'\xe9'", "ValidationError", "Line 2"), (b" " * 500_000, "TooLarge", "100,000")],
    ids=["not UTF-8", "too long"],
)
def test_bad_standard_input_is_refused(lake, cli, stdin, kind, said):
    error = cli.error("sql", "-", stdin=stdin)
    assert error.type == kind
    assert said in error.message


def test_a_screen_of_rows_is_the_same_through_a_server(cli, server, admin_token, monkeypatch):
    monkeypatch.setenv("LAKANA_TOKEN", admin_token)
    for query in (
        "SELECT 1 AS a, 'x' AS a, 0.5::DECIMAL(1, 1), 1e100, NULL, [1, NULL], {'k': true}, "
        "MAP {1: 'b'}, '\\xFF'::BLOB, TIMESTAMPTZ '2026-01-01 10:00+02', INTERVAL 3 DAY, "
        "'a'::ENUM('a'), 2::HUGEINT, '00000000-0000-0000-0000-000000000001'::UUID, '{}'::JSON",
        "FROM range(300000) ORDER BY 1 DESC",
        "DESCRIBE SELECT 1 AS a",
        "SELECT 1 WHERE false -- nothing",
    ):
        served = cli("sql", query, "--url", server.url).expect(0)
        assert cli("sql", query).expect(0).stdout == served.stdout
