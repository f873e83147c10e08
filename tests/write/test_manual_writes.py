"""Queries, and writing tables by hand."""

import os
from decimal import Decimal

import pytest

from tests.support.outside import outside_rows


def test_eight_processes_appending_to_a_lake_that_does_not_exist_lose_nothing(
    any_lake, cli, project
):
    into = ("--into", "raw.t", "--mode", "append")
    for process in [cli.spawn("sql", f"SELECT {n} AS n", *into) for n in range(8)]:
        assert process.wait() == 0, process.stderr.read()
    expected = [(n,) for n in range(8)]
    assert project.rows("FROM raw.t ORDER BY n") == expected
    assert sorted(outside_rows(cli.json("table", "get", "raw.t").metadata_location)) == expected


def test_create_refuses_a_table_that_exists_and_no_write_changes_a_tables_kind(lake, cli):
    cli.json("sql", "SELECT 1 AS n", "--into", "s.t")
    cli.json("sql", "FROM s.t", "--into", "s.v", "--mode", "view")
    for name, mode in (("S.T", "create"), ("s.t", "view"), ("s.v", "replace"), ("s.v", "append")):
        assert cli.error("sql", "SELECT 2 AS n", "--into", name, "--mode", mode).type == "Conflict"
    assert cli.json("sql", "FROM s.v") == [{"n": 1}]


def test_a_view_cannot_come_to_read_itself(lake, cli):
    cli.json("sql", "SELECT 1 AS n", "--into", "s.a", "--mode", "view")
    cli.json("sql", "FROM s.a", "--into", "s.b", "--mode", "view")
    assert "themselves" in cli.error("sql", "FROM s.b", "--into", "s.a", "--mode", "view").message


@pytest.mark.parametrize(
    "name", ["system.runs", "System.new", "t", "s.a%b", "s..t", "s.a/b", "s.\n"]
)
def test_a_name_that_cannot_be_a_tables_is_refused_and_no_lake_is_made(lake, cli, name):
    assert cli.error("sql", "SELECT 1 AS n", "--into", name).type == "ValidationError"
    assert not os.path.exists(lake)


def test_files_are_loaded_from_a_folder_and_from_s3(s3, lake, cli, project):
    project.file("a.csv", "zip,price\n01234,1.5\n")
    s3.put("in/b.jsonl", b'{"zip": "99999", "price": 2.5, "note": "x"}\n')
    cli.json("table", "replace", "raw.t", "a.csv")
    appended = cli.json("table", "append", "raw.t", f"{s3.url}/in/b.jsonl")
    assert (appended.rows_written, appended.warnings[-1].endswith(": note.")) == (1, True)
    assert project.rows("FROM raw.t ORDER BY zip") == [("01234", 1.5, None), ("99999", 2.5, "x")]
    assert cli.error("table", "append", "raw.t", f"{s3.url}/in/none.csv").type == "NotFound"


def test_a_later_file_with_more_decimals_widens_the_column(lake, cli, project):
    project.file("a.csv", "id,price\n1,1.5\n").file("b.csv", "id,price\n2,1234.125\n")
    cli.json("table", "append", "raw.t", "a.csv")
    table = cli.json("table", "append", "raw.t", "b.csv")
    expected = [(1, Decimal("1.5")), (2, Decimal("1234.125"))]
    assert table.rows_written == 1
    assert (
        sorted(project.rows("FROM raw.t"))
        == sorted(outside_rows(table.metadata_location))
        == expected
    )


def test_an_append_of_another_type_names_the_column_and_changes_nothing(lake, cli):
    cli.json("sql", "SELECT 1 AS n", "--into", "s.t")
    assert "'n'" in cli.error("sql", "SELECT 'x' AS n", "--into", "s.t", "--mode", "append").message
    assert cli.json("sql", "FROM s.t") == [{"n": 1}]


def test_past_states_are_read_by_snapshot_and_by_time_and_can_be_restored(lake, cli, project):
    first = cli.json("sql", "SELECT 1 AS n", "--into", "s.t")
    cli.json("sql", "SELECT 'two' AS word", "--into", "s.t", "--mode", "replace")
    both = f"SELECT t.n, now.word FROM s.t AT (VERSION => {first.snapshot_id}), s.t AS now"
    assert project.rows(both) == [(1, "two")]
    assert project.rows(f"FROM s.t AT (TIMESTAMP => '{first.last_write_at}')") == [(1,)]
    assert cli.error("sql", "FROM s.t AT (TIMESTAMP => '2001-01-01')").type == "NotFound"
    cli.json("table", "restore", "s.t", "--snapshot", first.snapshot_id)
    assert cli.json("sql", "FROM s.t") == [{"n": 1}]


def test_a_deleted_table_is_gone_and_a_new_one_starts_afresh(lake, cli):
    old = cli.json("sql", "SELECT 1 AS n", "--into", "s.t")
    cli.json("table", "delete", "s.t", "--yes")
    assert cli.error("sql", "FROM s.t").type == "NotFound"
    assert cli.json("sql", "SELECT 2 AS n", "--into", "s.t").uuid != old.uuid
    assert len(cli.json("table", "history", "s.t")) == 1


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("DESCRIBE s.t", "INTEGER"),
        ("SUMMARIZE s.t", "null_percentage"),
        ("EXPLAIN FROM s.t", "physical_plan"),
        ("SHOW TABLES", "s.t"),
        ("SELECT list_transform([n], x -> x + 41) AS l FROM s.t", "42"),
        ("SELECT ';' s; -- done; really", ";"),
    ],
)
def test_the_forms_of_query_work(lake, cli, sql, expected):
    cli.json("sql", "SELECT 1 AS n", "--into", "s.t")
    assert expected in str(cli.json("sql", sql))


def test_a_query_past_its_timeout_is_stopped(lake, cli):
    endless = "SELECT max(hash(range)) FROM range(10000000000000)"
    assert "time limit" in cli.error("sql", endless, "--timeout", "0.2").message


@pytest.mark.parametrize("folder", ["la[k]e*", "my lake's", "100% #1?"])
def test_a_lake_can_lie_in_a_folder_of_any_name(project, cli, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("LAKANA_LAKE", str(tmp_path / folder))
    project.asset("s.t", "SELECT 1 AS n").asset("s.u", "FROM s.t").check(
        "s.u/c", "FROM s.u LIMIT 0"
    )
    assert project.build().status == "succeeded"
    assert project.rows("FROM s.u") == [(1,)]
    assert outside_rows(cli.json("table", "get", "s.u").metadata_location) == [(1,)]


def test_a_wrong_lake_is_named_and_not_created(lake, cli, tmp_path):
    assert lake in cli.error("table", "list").message
    assert lake in cli.error("sql", "FROM s.t").message
    (tmp_path / "file").touch()
    for wrong in (tmp_path / "file", tmp_path / "file/lake", "gs://bucket/lake"):
        assert (
            cli.error("--lake", wrong, "sql", "SELECT 1 n", "--into", "s.t").type
            == "ValidationError"
        )
    assert not os.path.exists(lake)
