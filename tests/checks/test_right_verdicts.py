"""Inputs on which a check could pass, block or explain itself wrongly."""

import random

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakana.checks.usual_range import Point, expected

PARENT = {"references": {"column": "parent", "table": "s.t", "key": "id"}}
SET_ASIDE = {
    "ok": {"expect": "ok", "on_failure": "quarantine"},
    "has_parent": {**PARENT, "on_failure": "quarantine"},
}


def results(run, table="s.t"):
    return {check.check: check for check in run.task(table).checks}


def test_a_share_is_of_rows_and_a_future_row_is_not_fresh(project, cli):
    checks = {
        "five": {"unique": ["occurrences"], "tolerate": "5%"},
        "half": {"unique": ["occurrences"], "tolerate": "50%"},
        "one_key": {"unique": ["occurrences"], "tolerate": 1},
        "enough": {"row_count": {"min": 1000}, "tolerate": "5%", "description": "A day's sales."},
        "few": {"row_count": {"min": 0, "max": 9}},
        "recent": {"freshness": {"column": "seen", "within": "1d"}, "tolerate": "5%"},
        "local_time": {"freshness": {"column": "ahead", "within": "1h"}},
    }
    rows = """SELECT greatest(i, 49) AS occurrences, now() + INTERVAL 9 HOUR AS ahead,
        if(i = 0, DATE '2999-01-01', DATE '2020-02-03') AS seen FROM range(100) r(i)"""
    run = project.asset("s.t", rows, checks=checks).build()
    assert {name: (r.outcome, r.value, r.expected) for name, r in results(run).items()} == {
        "five": ("failed", None, None),
        "half": ("warned", None, None),
        "one_key": ("warned", None, None),
        "enough": ("failed", "100 rows", "at least 1,000"),
        "few": ("failed", "100 rows", "at least 0 and at most 9"),
        "recent": ("failed", "2020-02-03 00:00:00 UTC", "within 1d"),
        "local_time": ("passed", None, None),
    }
    shown = " ".join(cli("runs", "show", run.id).stdout.split())
    assert "too few rows: 100 rows, expected at least 1,000; A day's sales." in shown
    assert "50 of 100 rows have a repeated key" in shown
    assert "(assets/s/t.sql) found too many rows." in shown


def test_figures_are_hidden_from_whoever_has_a_policy_on_the_table(project, cli, monkeypatch):
    project.asset("s.t", "FROM range(4321) r(id)").build()
    project.asset("s.t", "FROM range(4321) r(id)", checks={"c": {"row_count": {"max": 9}}}).build()
    cli.json("principal", "create", "ana", "--type", "user")
    cli.json("grant", "create", "--principal", "ana", "--role", "ANALYST")
    cli.json("column-mask", "create", "s.t", "id", "--expression", "0", "--principal", "ana")
    assert project.rows("SELECT value FROM system.check_results") == [("4,321 rows",)]
    monkeypatch.setenv("LAKANA_TOKEN", cli.json("token", "issue", "ana", "test").token)
    assert project.rows("SELECT value, note FROM system.check_results") == [(None, "too many rows")]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_noisy_count_that_falls_to_next_to_nothing_is_an_anomaly(sign):
    for seed in range(40):
        noise = random.Random(seed)
        days = noise.randint(7, 40)
        past = [Point(day * 86_400, sign * noise.randint(70, 130)) for day in range(days)]
        usual = expected(past, days * 86_400)
        assert not usual.holds(0) and not usual.holds(sign * 3), seed


ROW = st.tuples(st.integers(0, 7), st.none() | st.integers(0, 7), st.sampled_from([1, 1, 1, 0]))


@settings(max_examples=4)
@given(st.lists(ROW, min_size=6, max_size=12))
def test_no_published_row_has_a_quarantined_parent(project, rows):
    staying = [row for row in rows if row[2]]
    for _ in rows:
        staying = [row for row in staying if row[1] in (None, *(other[0] for other in staying))]
    listed = ", ".join(map(str, rows)).replace("None", "NULL::INT")
    project.asset("s.t", f"FROM (VALUES {listed}) v(id, parent, ok)", checks=SET_ASIDE).build()
    assert sorted(project.rows("FROM s.t"), key=str) == sorted(staying, key=str)


def test_a_long_chain_follows_its_quarantined_link(project):
    rows = "SELECT id, nullif(id - 1, -1) AS parent, id <> 5 AS ok FROM range(2000) r(id)"
    found = results(project.asset("s.t", rows, checks=SET_ASIDE).build())
    assert (found["ok"].failing_rows, found["has_parent"].failing_rows) == (1, 1994)
    assert project.rows("SELECT count(*) FROM s.t") == [(5,)]


def test_a_condition_over_several_columns_at_once_is_refused(project):
    checks = {"c": {"expect": "COLUMNS(*) IS NOT NULL", "on_failure": "quarantine"}}
    project.asset("s.t", "SELECT 1 AS a, NULL::INT AS b", checks=checks)
    assert "cannot have a star" in project.error("deploy").message


def test_a_check_that_reads_downstream_sees_both_tables_staged_in_an_atomic_run(project):
    project.asset("s.t", "SELECT 1 AS id").asset("s.next", "FROM s.t WHERE id < 9")
    project.check("s.t/all_arrive", "FROM s.t\nANTI JOIN s.next USING (id)")
    (warning,) = project.deploy().warnings
    assert warning.startswith("checks/s/t/all_arrive.sql:2:") and "checks/s/next/" in warning
    assert project.build("--atomic").status == "succeeded"
    assert project.asset("s.t", "SELECT 2 AS id").build("--atomic").status == "succeeded"
    run = project.asset("s.t", "SELECT 9 AS id").build("--atomic")
    assert [task.status for task in run.tasks] == ["failed", "cancelled"]
    assert results(run)["all_arrive"].rollback_outcome == "rolled_back"
    assert project.rows("FROM s.t, s.next") == [(2, 2)]


def test_a_table_is_unchecked_from_a_write_with_no_checks_until_they_run(project, cli):
    def health():
        return cli.json("table", "health", "s.t").health

    project.asset("s.t", "SELECT 1 AS id", checks={"c": {"expect": "id > 0"}}).build()
    built = cli.json("table", "get", "s.t").snapshot_id
    cli.json("sql", "SELECT 2 AS id", "--into", "s.t", "--mode", "append")
    assert health() == "unchecked"
    cli.json("check", "run")
    assert health() == "healthy"
    cli.json("table", "restore", "s.t", "--snapshot", str(built))
    assert health() == "unchecked"
    project.run()
    assert health() == "healthy"
    project.asset("s.t", "SELECT 0 AS id", checks={"c": {"expect": "id > 0"}}).build()
    cli.json("sql", "SELECT 2 AS id", "--into", "s.t", "--mode", "append")
    assert health() == "failing"


def test_a_thousand_checks_each_get_their_own_count(project):
    checks = {f"c{n}": {"accepted_values": {"column": "id", "values": [n]}} for n in range(999)}
    checks["broken"] = {"expect": "('x' || id)::INT > 0"}
    found = results(project.asset("s.t", "FROM range(3) r(id)", checks=checks).build())
    assert found.pop("broken").outcome == "errored"
    assert {name: r.failing_rows for name, r in found.items()} == {
        f"c{n}": 2 if n < 3 else 3 for n in range(999)
    }


@pytest.mark.parametrize("broken", [False, True])
def test_queries_that_share_a_statement_each_get_their_own_count(project, broken):
    chance, rows = random.Random(broken), "SELECT i AS id, i % 4 AS part FROM range(40) r(i)"
    forms = (
        "FROM s.t WHERE part = {} -- of its own files",
        "FROM S.T WHERE part >= {}",
        "SELECT part FROM s.t GROUP BY ALL HAVING sum(id) > 175 + 10 * {}",
        "WITH c AS (FROM s.t ORDER BY id LIMIT {}) FROM c UNION ALL FROM c",
        "SELECT count(*) FROM s.t a JOIN s.t b USING (part) WHERE a.id % 5 = {}",
    )
    queries = {f"c{n}": forms[n % 5].format(chance.randrange(5)) for n in range(60)}
    project.asset("s.t", rows, partition_by=["part"])
    for name, query in queries.items():
        project.check(f"s.t/{name}", query, on_failure="warn")
    if broken:
        project.check("s.t/broken", "FROM s.t WHERE ('x' || id)::INT > 0", on_failure="warn")
    oracle = duckdb.connect().execute(f"CREATE SCHEMA s; CREATE TABLE s.t AS {rows}")
    wanted = {name: len(oracle.execute(query).fetchall()) for name, query in queries.items()}
    found = {name: each.failing_rows for name, each in results(project.build()).items()}
    assert found == wanted | ({"broken": None} if broken else {})
