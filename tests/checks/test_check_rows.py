"""`check rows`, and `check_rows()` in SQL."""

import pytest


@pytest.fixture
def failed(project, client):
    """The id of a run whose check found the order 2 to have no customer."""
    client.tables.write_query("dev", "raw.customers", "SELECT 1 AS id")
    project.asset("s.orders", "FROM (VALUES (1, 10::HUGEINT), (2, 9007199254740993)) v(id, total)")
    project.check("s.orders/known", "FROM s.orders ANTI JOIN raw.customers USING (id)")
    project.check("s.orders/fine", "FROM s.orders WHERE id IS NULL")
    return project.check("s.orders/broken", "FROM s.orders WHERE ('x' || id)::INT = 1").build().id


def test_the_check_runs_again_on_the_state_that_it_saw(failed, project, client, cli):
    client.tables.write_query("dev", "raw.customers", "SELECT 2 AS id", mode="replace")
    project.remove("checks/s/orders/known.sql").remove("checks/s/orders/broken.sql")
    project.asset("s.orders", "SELECT 5 AS id").build()
    assert cli.json("check", "rows", failed[:8], "S.Orders/known") == [
        {"id": 2, "total": 9007199254740993}
    ]


def test_another_table_whose_snapshot_is_gone_is_read_as_it_is_now(failed, client, cli):
    client.tables.delete("dev", "raw.customers")
    client.tables.write_query("dev", "raw.customers", "SELECT 2 AS id")
    shown = cli("--output", "json", "check", "rows", failed, "known").expect(0)
    assert [row.id for row in shown.json()] == [1]
    assert "raw.customers" in shown.stderr


def test_the_rows_join_with_tables_in_sql(failed, project, client):
    client.tables.write_query(
        "dev", "raw.customers", "SELECT 2 AS id, 'late' AS note", mode="replace"
    )
    joined = (
        f"SELECT total, note FROM check_rows('{failed}', 'known') JOIN raw.customers USING (id)"
    )
    assert project.rows(joined) == [(9007199254740993, "late")]


@pytest.mark.parametrize(
    ("check", "kind", "reason"),
    [
        ("fine", "Conflict", "passed"),
        ("broken", "Conflict", "runs logs"),
        ("knwn", "NotFound", "known"),
    ],
)
def test_a_check_with_no_rows_to_show_says_why(failed, cli, check, kind, reason):
    error = cli.error("check", "rows", failed, f"s.orders/{check}")
    assert (error.type, reason in error.message) == (kind, True)


def test_the_count_outlives_the_rows(failed, cli):
    cli.json("table", "delete", "s.orders", "--yes")
    assert cli.error("check", "rows", failed, "known").type == "Conflict"
    counts = {
        found.check: found.failing_rows for found in cli.json("check", "list", "--run", failed)
    }
    assert counts["known"] == 1
