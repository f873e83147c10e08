"""The system tables and views: their definitions, outside readers, and the documented queries."""

import re
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import system_tables
from lakana import clock
from tests.support.outside import outside_table, rust_rows
from tests.support.past import ago, principal, record
from tests.support.project import tuples

PAGE = (Path(__file__).parents[2] / "docs" / "history.md").read_text(encoding="utf-8")
QUESTIONS = dict(re.findall(r"### (.+)\n\n```sql\n([^`]+)```", PAGE))
ANSWERS = {
    "What is wrong now, and whose is it?": [("silver.orders", "sales", "1 of 2 checks failed")],
    "What failed this week?": [("silver.orders", 2)],
    "What does a failing table hold up?": [
        ("silver.orders", "gold.board"),
        ("silver.orders", "gold.revenue"),
    ],
    "Which checks come and go?": [("silver.orders", "positive", 2, 50)],
    "Which checks pass least often?": [("silver.orders", "positive", 2, 4)],
    "What is getting slower?": [("ml.scores", 300, 3)],
    "What has stopped arriving?": [("raw.customers", 40)],
    "What does nobody read?": [("gold.board", 1), ("raw.customers", 1)],
    "What do we build with no check?": [("gold.revenue", None)],
    "Where do we keep e-mail addresses?": [("raw.customers", "work_email")],
    "How often were bad rows stopped?": [("silver.orders", "positive", 2)],
}
SPELLINGS = {"TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ"}


def named(folder):
    return [name for name, found in system_tables.folders().items() if found == folder]


def test_the_documented_questions_get_the_right_answers(project, client, lake):
    checks = {"positive": {"expect": "amount > 0"}, "has_id": {"not_null": ["id"]}}
    project.asset("silver.orders", "FROM raw.orders", owner="sales", checks=checks)
    project.asset("gold.revenue", "SELECT sum(amount) AS total FROM SILVER.Orders")
    project.asset("gold.board", "FROM gold.revenue", checks={"known": {"not_null": ["total"]}})
    with ago(days=40):
        client.tables.replace("dev", "raw.customers", pa.table({"work_email": ["a@example.com"]}))
        client.sql("FROM raw.customers")
    for days, amount in [(9, 5), (3, -5), (2, 5), (0, -5)]:
        with ago(days=days):
            client.tables.replace("dev", "raw.orders", pa.table({"id": [1], "amount": [amount]}))
            project.build()
    slow = {"asset": "ml.scores", "kind": "asset", "status": "succeeded"}
    ends = [(clock.now() - timedelta(days), seconds) for days, seconds in [(9, 100), (1, 300)]]
    times = [{"started_at": end - timedelta(seconds=s), "finished_at": end} for end, s in ends]
    record(lake, "tasks", [slow | each for each in times])

    assert {question: project.rows(sql) for question, sql in QUESTIONS.items()} == ANSWERS


@pytest.mark.parametrize("name", system_tables.folders())
def test_every_column_is_described_and_has_the_declared_type(client, name):
    client.tables.replace("dev", "raw.t", pa.table({"id": [1]}))
    definition = system_tables.definition(name)
    found = [row[:2] for row in tuples(client.sql(f"DESCRIBE FROM system.{name}"))]
    assert [(column, SPELLINGS.get(kind, kind)) for column, kind in found] == [
        (column.name, column.type) for column in definition.columns
    ]
    table = client.tables.get("dev", f"system.{name}")
    assert table.description.endswith(".")
    assert all(column.type and column.description.endswith(".") for column in table.columns)
    if definition.folder != "views":  # a line that the pattern missed would vanish silently
        assert len(definition.columns) == definition.sql.count("\n    ")


def test_outside_readers_get_the_rows_of_every_system_table(project, client, outside_rows):
    project.asset("s.t", "SELECT 1 AS id", checks={"has_id": {"not_null": ["id"]}}).build()
    ours = {}
    project.build()
    for name in sorted(named("tables"), key=lambda name: name == "table_reads"):
        location = client.tables.get("dev", f"system.{name}").metadata_location
        ours[name] = tuples(client.sql(f"FROM system.{name}"))
        expected = sorted(ours[name], key=repr)
        assert len(outside_rows(location)) == len(expected), name
        assert set(outside_rows(location)) == set(rust_rows(location)) == set(expected), name
        assert all(field.doc for field in outside_table(location).schema().fields)
    assert all(ours[name] for name in ("runs", "tasks", "check_results", "table_reads", "deploys"))


def test_the_catalog_shows_columns_and_inputs_of_readable_tables_only(project, client, cli):
    project.asset("hr.pay", "SELECT 1 AS id, 2.5::DOUBLE AS salary")
    project.asset("pub.ids", "SELECT id FROM hr.pay", columns={"id": "The key."}).build()
    client.tables.write_query("dev", "pub.v", "FROM PUB.IDS", mode="view")
    lineage = "FROM system.lineage ORDER BY 1"
    assert project.rows(lineage) == [("pub.ids", "hr.pay", "shop"), ("pub.v", "pub.ids", None)]

    ana = principal(cli, "ana", "--role ANALYST --env dev --ns pub")
    assert tuples(ana.sql(lineage)) == [("pub.v", "pub.ids", None)]
    columns = "SELECT table_name, column_name, position FROM system.columns ORDER BY 1"
    assert tuples(ana.sql(columns)) == [("pub.ids", "id", 1), ("pub.v", "id", 1)]
    assert ("The key.",) in tuples(ana.sql("SELECT description FROM system.columns"))
    for name in set(named("views") + named("live")) - {"unread_tables", "lake_audit_events"}:
        assert "hr.pay" not in str(tuples(ana.sql(f"FROM system.{name}"))), name


def test_a_table_is_stale_by_its_own_rhythm_and_a_skip_counts_as_fresh(project):
    project.asset("s.daily", "SELECT 1 AS id").asset("s.still", "SELECT 2 AS id")
    for days in (5, 4, 3):
        with ago(days=days):
            project.build()
    project.build("--select", "s.still", "--skip-unchanged")
    stale = "SELECT table_name, round(age_hours), round(usual_hours) FROM system.stale_tables"
    assert project.rows(stale) == [("s.daily", 72, 24)]


def test_a_check_run_between_blocked_builds_does_not_make_a_check_flaky(project, client):
    project.check("s.t/positive", "FROM s.t WHERE n < 0")
    for n in (1, -1, -2):
        project.asset("s.t", f"SELECT {n} AS n").build()
        client.checks.run("dev")
    assert project.rows("SELECT passed, failed FROM system.check_pass_rates") == [(4, 2)]
    assert project.rows("FROM system.flaky_checks") == []
