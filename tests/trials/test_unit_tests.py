"""Unit tests: the cases are test files, each with the outcome and the words that it must give."""

from pathlib import Path

import jsonschema
import pytest
import yaml

from lakana.errors import PermissionDenied
from tests.support import serving

PYTHON = """
import pyarrow.compute as pc
from lakana import asset

@asset(inputs={"orders": "clean.orders"})
def doubled(orders):
    return orders.append_column("double", pc.multiply(orders["id"], 2))
"""


@pytest.fixture
def shop(project):
    columns = {"id": "INT", "region": "TEXT", "amount": "DECIMAL(9,2)", "day": "DATE"}
    columns |= {"refunded": "BOOL", "more": "STRUCT(tags TEXT[], n INT)"}
    declared = {name: {"type": kind} for name, kind in columns.items()}
    project.config(vars={"least": 0}, inputs={"raw.orders": {"columns": declared}})
    project.file("macros/m.sql", "CREATE MACRO net(x) AS x - 1").asset(
        "clean.orders", "FROM raw.orders"
    )
    project.asset(
        "reports.revenue",
        "SELECT region, sum(amount) AS revenue, max(day + 1) AS next FROM clean.orders "
        "WHERE refunded IS NOT TRUE AND amount >= $least GROUP BY ALL",
        checks={"positive": {"expect": "revenue > 0"}, "named": {"not_null": ["region"]}},
    )
    project.asset(
        "reports.recent",
        "SELECT id, current_date AS today, year(now()) AS y, more.tags[1] AS tag "
        "FROM clean.orders WHERE day > ago(INTERVAL 2 DAY)",
        materialize="view",
    )
    quarantine = {"known": {"not_null": ["amount"], "on_failure": "quarantine"}}
    merge = {"materialize": "incremental", "unique_key": "id", "checks": quarantine}
    project.asset("reports.latest", "SELECT id, amount FROM clean.orders", **merge)
    project.file("assets/ml/doubled.py", PYTHON)
    return project.asset("ml.after", "SELECT net(double) AS n FROM ml.doubled")


ORDERS = "given: {clean.orders: [{region: north, amount: 10}, {region: north, amount: 5.25}]}\n"
CASES = {
    "reports.revenue/sums": (ORDERS + "expect: [{region: north, revenue: 15.25}]", "passed", ""),
    "reports.revenue/csv_and_dates": (
        "given:\n  clean.orders: |\n    region, amount, day, refunded\n    007,1,2026-01-31,\n"
        "    007,9,2026-03-01,true\nexpect: [{region: '007', next: '2026-02-01'}]",
        "passed",
        "",
    ),
    "reports.revenue/queries": (
        "given: {clean.orders: {query: 'SELECT net(i) AS amount FROM range(1, 4) t(i)'}}\n"
        "expect: {query: 'SELECT 3 + $least AS revenue, NULL AS region'}",
        "passed",
        "",
    ),
    "reports.revenue/vars": (ORDERS + "vars: {least: 6}\nexpect: [{revenue: 10}]", "passed", ""),
    "reports.revenue/nothing": ("given: {clean.orders: []}\nexpect: []", "passed", ""),
    "reports.revenue/checks": (
        "given: {clean.orders: [{amount: 1}]}\nchecks: {named: failed, positive: passed}",
        "passed",
        "",
    ),
    "reports.recent/clock": (
        "now: 2020-05-05 10:00\ngiven:\n  clean.orders:\n  - {id: 1, day: 2020-05-03}\n"
        "  - {id: 2, day: 2020-05-04, more: {tags: [a], n: 1}}\n"
        "expect: [{id: 2, today: 2020-05-05, y: 2020, tag: a}]",
        "passed",
        "",
    ),
    "reports.latest/merges": (
        "existing: [{id: 1, amount: 1}, {id: 2, amount: 2}]\n"
        "given: {clean.orders: [{id: 2, amount: 20}, {id: 3, amount: 30}, {id: 4}]}\n"
        "expect: [{id: 1, amount: 1}, {id: 2, amount: 20}, {id: 3, amount: 30}]",
        "passed",
        "",
    ),
    "ml.doubled/python": ("given: {clean.orders: [{id: 4}]}\nexpect: [{double: 8}]", "passed", ""),
    "ml.after/untyped": ("given: {ml.doubled: [{double: 8}]}\nexpect: [{n: 7}]", "passed", ""),
    "reports.revenue/a_row_too_many": (ORDERS + "expect: []", "failed", ":2: The result differs"),
    "reports.revenue/twice": (ORDERS + "expect: [{region: north}, {region: north}]", "failed", ""),
    "reports.revenue/exact": (ORDERS + "expect: [{revenue: 15.251}]", "failed", "1 row missing"),
    "reports.revenue/exact_query": (
        ORDERS + "expect: {query: SELECT 15.251 revenue}",
        "failed",
        "",
    ),
    "reports.revenue/check": (ORDERS + "checks: {named: failed}", "failed", "named passed, but"),
    "reports.revenue/no_input": ("expect: []", "errored", "clean.orders is not given"),
    "reports.revenue/no_expect": (ORDERS, "errored", "expects nothing"),
    "reports.revenue/key": (ORDERS + "expct: []", "errored", ":2: 'expct' is not a key"),
    "reports.revenue/unknown": (ORDERS + "expect: [{revenu: 1}]", "errored", "mean revenue?"),
    "reports.revenue/variable": (ORDERS + "vars: {lest: 1}\nexpect: []", "errored", "mean least?"),
    "reports.revenu/table": ("expect: []", "errored", "Did you mean reports.revenue?"),
    **{
        f"reports.revenue/bad_{number}": (
            f"expect: []\ngiven:\n  clean.orders:\n    - {{id: 1}}\n    - {row}",
            "errored",
            f":5: {words}",
        )
        for number, (row, words) in enumerate(
            {
                "{amont: 1}": "clean.orders has no column 'amont'. Did you mean amount?",
                "{amount: 1.239}": "amount is '1.239'. Its column is DECIMAL(9,2)",
                "{id: 1.5}": "id is '1.5'",
                "{id: 3000000000}": "id is '3000000000'",
                "{day: 2026-02-30}": "day is",
                "{day: '2026-02-01 10:00'}": "day is",
                '{id: "1\'); --"}': "id is",
            }.items()
        )
    },
}


def write(project, name, text):
    return project.file(f"unit_tests/{name.replace('.', '/')}.yaml", text)


def test_each_unit_test_has_its_outcome_with_no_lake_and_nothing_written(shop, cli, lake):
    for name, (text, _, _) in CASES.items():
        write(shop, name, text)
    results = {each.test: each for each in cli("--output", "json", "test").expect(1).json()}
    assert results.keys() == CASES.keys()
    for name, (_, outcome, words) in CASES.items():
        assert results[name].outcome == outcome, results[name]
        assert words in (results[name].message or "")
    assert results["reports.revenue/exact"].missing == [{"revenue": 15.251}]
    assert results["reports.revenue/exact"].unexpected == [{"revenue": 15.25}]
    assert results["reports.revenue/twice"].missing == [{"region": "north"}]
    assert not Path(lake).exists()

    validator = jsonschema.Draft202012Validator(cli("schema", "test").json())
    for name in ("reports.revenue/checks", "reports.revenue/queries", "reports.revenue/key"):
        assert validator.is_valid(yaml.safe_load(CASES[name][0])) == (CASES[name][1] == "passed")


def test_a_test_with_vars_does_not_miss_the_descriptions_that_are_inherited(project, cli, lake):
    project.config(vars={"least": 0}, requirements={"column_docs": True})
    project.asset("a.first", "SELECT 1 AS id", columns={"id": "Its number."})
    project.asset("a.second", "SELECT id FROM a.first WHERE id > $least")
    write(project, "a.second/t", "given: {a.first: [{id: 1}]}\nvars: {least: 1}\nexpect: []")
    assert [each.outcome for each in cli.json("test")] == ["passed"]


UNRELATED = {
    "macros/report.sql": "SELECT 'café'".encode("cp1252"),
    "macros/postgres.sql": "CREATE FUNCTION f(a numeric(9)) RETURNS int AS $$ SELECT 1 $$",
    "macros/dbt.sql": "{% macro m() %}CREATE FUNCTION f(a) AS 1{% endmacro %}",
    "unit_tests/compose.yml": "services: {db: {image: postgres}}",
    "unit_tests/dbt/models/orders.yaml": "unit_tests:\n  - name: a\n    given: []\n    expect: []",
}


def test_other_tools_files_are_passed_over_but_no_misplaced_or_misspelled_test(project, cli):
    project.asset("a.t", "SELECT one() AS n")
    project.file("macros/one.sql", "CREATE /* mine */ TEMP FUNCTION one() AS 1")
    for path, content in UNRELATED.items():
        project.file(path, content)
    assert project.build().status == "succeeded"
    write(project, "a.t/misspelled", "expekt: [{n: 1}]")
    write(project, "misplaced", "# A comment.\nexpect: [{n: 1}]")
    results = cli("--output", "json", "test").expect(1).json()
    assert [each.test for each in results] == ["a.t/misspelled", "/misplaced"]


def test_a_failing_unit_test_shows_its_cells_and_stops_a_deploy(project, cli):
    cli("sql", "SELECT 1 AS id, DATE '2026-01-01' AS day", "--into", "raw.days").expect(0)
    project.asset("a.t", "SELECT id, day + 1 AS next FROM raw.days").asset("a.u", "SELECT 1 AS n")
    given = "given: {raw.days: [{id: 1, day: '2026-01-05'}]}\n"
    write(project, "a.t/next", given + "expect: [{id: 1, next: 2026-01-07}]")
    write(project, "a.u/one", "expect: [{n: 1}]")
    assert 'id=1: next is "2026-01-06", not "2026-01-07"' in cli("test").expect(1).stdout
    for flags in (("--select", "a.u"), ("--select", "*/one"), ("--exclude", "a.t")):
        assert [each.test for each in cli.json("test", *flags)] == ["a.u/one"]

    assert "unit_tests/a/t/next.yaml:2: " in project.error("build").message
    assert cli.json("deployments", "list") == []
    assert project.build("--no-tests").status == "succeeded"
    assert "1 unit test did not pass" in project.error("deploy").message


def test_through_a_server_a_test_learns_no_hidden_column_and_runs_no_python(shop, server, client):
    client.tables.write_query(None, "raw.orders", "SELECT 1 AS id, 2 AS secret")
    write(shop, "clean.orders/all", "given: {raw.orders: [{id: 1, secret: 2}]}\nexpect: [{id: 1}]")
    write(shop, "ml.doubled/python", CASES["ml.doubled/python"][0])
    caller = server.client.as_(serving.token_for(client, "ann"))
    client.grants.create(None, principal="ann", action="SUBMIT_QUERY")
    (result,) = caller.projects.test(None, shop.path, select="clean.orders")
    assert "raw.orders has no column 'secret'" in result.message
    with pytest.raises(PermissionDenied, match="DEPLOY_CODE"):
        caller.projects.test(None, shop.path)


KEPT = {
    "a.daily/replaces_its_window": """
        window: {start: 2026-01-02, end: 2026-01-04}
        existing: [{day: 2026-01-01, n: 7}, {day: 2026-01-02, n: 7}]
        given: {a.events: [{ts: 2026-01-01 10:00}, {ts: 2026-01-02 10:00}, {ts: 2026-01-02 11:00}]}
        expect: [{day: 2026-01-01, n: 7}, {day: 2026-01-02, n: 2}, {day: 2026-01-03, n: 0}]
    """,
    "a.versions/closes_the_old_one": """
        now: 2026-02-01
        existing: [{id: 1, ts: 2026-01-01, valid_from: 2026-01-01}]
        given: {a.events: [{id: 1, ts: 2026-01-09}]}
        expect:
          - {ts: 2026-01-01, valid_from: 2026-01-01, valid_to: 2026-02-01}
          - {ts: 2026-01-09, valid_from: 2026-02-01}
    """,
    "a.log/adds_what_is_newer": """
        existing: [{id: 1, ts: 2026-01-05}]
        given: {a.events: [{id: 2, ts: 2026-01-04}, {id: 3, ts: 2026-01-06}]}
        expect: [{id: 1}, {id: 3}]
    """,
    "a.auto/counts": "{given: {a.events: [{id: 2}, {id: 2}]}, expect: [{id: 2, n: 2}]}",
}


def test_every_materialization_can_be_tested(project, cli):
    project.asset("a.events", "SELECT 1 AS id, TIMESTAMPTZ '2026-01-01 10:00' AS ts")
    project.asset(
        "a.daily",
        "SELECT $start_date AS day, count(*) AS n FROM a.events WHERE ts >= $start AND ts < $end",
        materialize="incremental",
        window={"column": "day", "every": "day", "start": "2026-01-01"},
    )
    project.asset("a.versions", "FROM a.events", materialize="history", unique_key="id")
    project.asset("a.log", "FROM a.events", materialize="incremental", incremental_key="ts")
    project.asset("a.auto", "SELECT id, count(*) AS n FROM a.events GROUP BY id", refresh="auto")
    for name, text in KEPT.items():
        write(project, name, text)
    results = cli("--output", "json", "test").json()
    assert [each.message for each in results] == [None] * len(KEPT)
    assert [row.valid_to for row in cli.json("preview", "a.versions")] == [None]
