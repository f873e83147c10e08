"""What holds for every command: help, shared options, JSON, exit statuses and asking first."""

import os
import platform
import pty
import re
import subprocess
import sys

import pytest
from typer.core import TyperOption

import lakana
from tests.generated_docs import contexts

EVERY_COMMAND = {context.command_path: context.command for context in contexts()}
HEAVY = {"duckdb", "pyarrow", "pyiceberg", "sqlglot", "pydantic", "pandas", "boto3", "fsspec"}
HEAVY |= {"httpx", "rich", "msgspec", "yaml"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "lakana", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return set(re.findall(r"^import time:.*\| +(\w+)", report, re.MULTILINE))


def on_a_terminal(cli, *arguments):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = cli.spawn(*arguments, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # How Linux says that the other side has closed.
            pass
    process.wait()
    return shown.decode()


@pytest.mark.parametrize("path", EVERY_COMMAND)
def test_every_command_and_option_has_help_that_fits(cli, path):
    command = EVERY_COMMAND[path]
    assert command.help
    assert all(option.help for option in command.params if isinstance(option, TyperOption))
    shown = cli(*path.split()[1:], "--help").expect(0).stdout
    assert shown.startswith(f"Usage: {path} ")
    assert max(map(len, shown.splitlines())) <= 80


def test_the_first_page_of_help_has_a_line_for_every_command(cli):
    listed = re.findall(r"^  ([a-z-]+)  +[A-Z]", cli("--help").expect(0).stdout, re.MULTILINE)
    assert {path.split()[1] for path in EVERY_COMMAND} == {w for w in listed if w[0] != "-"}


def test_help_imports_nothing_heavy():
    imported = imported_by("--help")
    assert "typer" in imported
    assert not imported & HEAVY


def test_build_and_sql_import_only_what_they_need(project):
    project.asset("s.t", "SELECT 1 AS id").check("s.t/has_id", "FROM s.t WHERE id IS NULL")
    assert imported_by("build") & HEAVY <= {"duckdb", "msgspec", "yaml"}
    assert imported_by("sql", "FROM s.t") & HEAVY <= {"duckdb", "msgspec", "yaml"}


def test_version(cli):
    assert cli("--version").expect(0).stdout == f"lakana {lakana.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["biuld"], "'build'"),
        (["table", "lst"], "'list'"),
        (["table"], "needs one of its commands"),
        (["table list"], "No such command"),
        (["run", "--selct", "x"], "--select"),
        (["table", "get"], "TABLE"),
        (["table", "list", "--env", ""], "empty"),
        (["runs", "list", "--limit", "0"], "--limit"),
        (["runs", "list", "--limit", "9" * 30], "--limit"),
        (["runs", "list", "--status", "done"], "succeeded"),
        (["deploy", "--ref", "main", "--working-tree"], "Give one"),
        (["sql", "SELECT 1", "--timeout", "soon"], "not a duration"),
        (["sql", "SELECT 1", "--timeout", "0"], "above zero"),
        (["sql", "SELECT 1", "--mode", "append"], "--into"),
        (["sql", "SELECT 1", "--into", "s.t", "--max-rows", "0"], "--max-rows"),
        (["sql", "SELECT 1", "--out", "rows.xlsx"], "--format"),
        (["sql", "SELECT 1", "--out", "gs://bucket/rows.csv"], "on this machine"),
        (["sql", "SELECT 1", "--format", "csv"], "standard output"),
        (["sql", "SELECT 1", "--spreadsheet"], "CSV"),
        (["sql", "SELECT '\udcff'"], "UTF-8"),
    ],
)
@pytest.mark.parametrize("flag", [["--output", "json"], ["--output=json"]])
def test_wrong_usage_exits_2_with_one_json_document(cli, arguments, said, flag):
    error = cli(*arguments, *flag).expect(2).json().error
    assert error.type == "UsageError"
    assert said in error.message


def test_an_error_for_people_goes_to_standard_error_alone(cli):
    result = cli("\x1b[2J").expect(2)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert "\x1b" not in result.stderr


def test_a_wrong_setting_stops_any_command_but_not_help(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("LAKANA_RUN__MAX_RETRIES", "many")
    assert "LAKANA_RUN__MAX_RETRIES" in cli.error("init").message
    assert not (tmp_path / "lakana.yaml").exists()
    cli("init", "--help").expect(0)


def test_only_verbose_shows_a_traceback(cli, monkeypatch):
    monkeypatch.setenv("LAKANA_RUN__MAX_RETRIES", "many")
    assert "Traceback" in cli("init", "--verbose").expect(1).stderr
    assert "Traceback" not in cli("init").expect(1).stderr


def test_an_unexpected_exception_is_a_message_too(cli, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(os, "environ", Unlistable(os.environ))
        result = cli("init", "--output", "json").expect(1)
    assert result.json().error.type == "InternalError"
    assert "--verbose" in result.stderr
    assert "Traceback" not in result.stderr


def test_verbose_shows_the_traceback_of_a_fault_inside_a_task(cli, project, monkeypatch):
    def broken(source, target, rename=os.rename):
        if str(target).endswith(".parquet"):
            raise RuntimeError("out of order")
        rename(source, target)

    project.asset("s.t", "SELECT 1 AS id")
    monkeypatch.setattr(os, "rename", broken)
    assert "Traceback" not in cli("build").expect(1).stderr
    assert re.search("Traceback.*in broken", cli("build", "--verbose").expect(1).stderr, re.DOTALL)


def test_windows_gets_a_plain_message_before_a_lake_is_touched(cli, project, lake, monkeypatch):
    project.asset("s.t", "SELECT 1 AS id")
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert "On Windows, install it under WSL." in cli.error("build").message
    assert not os.path.exists(lake)
    cli("--help").expect(0)


class Unlistable(dict):
    def items(self):
        raise RuntimeError("out of order")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("bu", ["build"]),
        ("table res", ["restore"]),
        ("--env prod table res", ["restore"]),
        ("run --ful", ["--full-refresh"]),
        ("runs list --output j", ["json"]),
    ],
)
def test_the_shell_completes_commands_options_and_choices(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_LAKANA_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"lakana {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli().expect(0).stdout.split() == [f"plain,{word}" for word in offered]


def test_the_completion_script_is_for_the_users_shell(cli, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/zsh")
    assert "zsh_complete" in cli("--show-completion").expect(0).stdout
    assert "fish_complete" in cli("--show-completion", "fish").expect(0).stdout


def test_colour_is_for_a_terminal_and_yields_to_no_color(cli, monkeypatch):
    assert "\x1b[31mError:" in on_a_terminal(cli, "nonsense")
    monkeypatch.setenv("NO_COLOR", "1")
    assert on_a_terminal(cli, "nonsense").startswith("Error:")


@pytest.mark.parametrize("place", [0, 1, 2])
def test_shared_options_work_at_any_level_and_do_not_linger(cli, lake, tmp_path, place):
    other = ["--lake", tmp_path / "other"]
    cli("sql", "SELECT 1 AS id", "--into", "s.default_lake").expect(0)
    cli("env", "create", "prod", *other).expect(0)
    cli("sql", "SELECT 1 AS id", "--into", "s.other_lake", "--env", "prod", *other).expect(0)
    words = ["table", "list", "s"]
    words[place:place] = [*other, "--env", "prod", "--output", "json"]
    assert [table.name for table in cli(*words).expect(0).json()] == ["s.other_lake"]
    assert cli("table", "list", "s").stdout.splitlines()[1].startswith("s.default_lake")


@pytest.mark.parametrize(
    ("flags", "answer", "deleted"),
    [([], "", False), ([], "\n", False), ([], "n\n", False), ([], "Y\n", True), (["-y"], "", True)],
)
@pytest.mark.parametrize(("subject", "name"), [("table", "s.t"), ("env", "scratch")])
def test_deleting_needs_a_yes(cli, lake, subject, name, flags, answer, deleted):
    cli("sql", "SELECT 1 AS id", "--into", "s.t").expect(0)
    cli("env", "create", "scratch").expect(0)
    result = cli.json(subject, "delete", name, *flags, stdin=answer, code=0 if deleted else 1)
    assert (name not in [found.name for found in cli.json(subject, "list")]) == deleted
    if not flags and not answer:
        assert "--yes" in result.error.message


def test_a_path_of_the_wrong_kind_is_named(cli, project):
    assert "is a project" in cli.error("table", "list", "--lake", project.path).message
    assert "is a folder" in cli.error("table", "replace", "s.t", project.path).message
    assert "unquoted" in cli.error("table", "replace", "s.t", "*.csv").message


def test_a_query_that_fails_late_leaves_one_json_document(cli, project):
    project.asset("s.t", "SELECT 1 AS id").build()
    late = "SELECT if(i < 1200000, i, error('late')) AS n FROM range(1200001) r(i)"
    assert cli.error("sql", late).type == "QueryFailed"


def test_a_reader_that_leaves_early_ends_an_export_quietly(cli, project):
    project.asset("s.t", "SELECT 1 AS id").build()
    process = cli.spawn("sql", "FROM range(1000000)", "--format", "csv")
    assert process.stdout.readline() == "range\n"
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_closed_pipes_neither_stop_a_run_nor_hide_its_failure(cli, project):
    project.asset("s.good", "SELECT 1 AS id").asset("s.bad", "SELECT 1 AS id")
    project.check("s.bad/never", "FROM s.bad")
    reading, writing = os.pipe()
    os.close(reading)
    process = cli.spawn("build", stdout=writing, stderr=writing)
    os.close(writing)
    assert process.wait() == 1
    assert project.rows("FROM s.good") == [(1,)]


def test_a_terminal_gets_a_bar_and_anything_else_gets_lines(cli, project):
    project.asset("s.t", "SELECT 1 AS id")
    lines = cli("build").expect(0).stderr.splitlines()
    states = [line.split()[:3] for line in lines if line.startswith("[")]
    assert states == [["[0/1]", "running", "s.t"], ["[1/1]", "succeeded", "s.t"]]
    shown = on_a_terminal(cli, "build")
    assert "1/1" in shown
    assert "[1/1]" not in shown


def test_a_terminal_gets_a_table_that_fits_and_obeys_no_markup(cli, project, monkeypatch):
    project.asset("s.t", "SELECT 1 AS id").build()
    query = "SELECT '[red]x[/] :smile: ' || chr(27) || '[2J' AS said, 7 AS n, NULL AS none"
    assert "\x1b[32mpublished" in on_a_terminal(cli, "table", "list", "s")
    monkeypatch.setenv("NO_COLOR", "1")
    assert on_a_terminal(cli, "sql", query).splitlines() == cli("sql", query).stdout.splitlines()
    monkeypatch.setenv("COLUMNS", "50")
    assert max(map(len, on_a_terminal(cli, "audit", "list").splitlines())) <= 50
    path = cli.json("table", "get", "s.t").metadata_location
    assert path in on_a_terminal(cli, "table", "get", "s.t")
