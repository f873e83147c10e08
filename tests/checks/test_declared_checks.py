"""Checks declared in front matter, tolerance and quarantine."""

import pytest

from tests.support.outside import outside_rows

ROWS = """FROM (VALUES (1, 'open', 5, now()), (1, 'it''s', -1, now()), (NULL, NULL, NULL, now()),
    (9, 'lost', 2, now())) v(id, "st atus", amount, at_time)"""
ONE_IN_FOUR = {"expect": "amount IS DISTINCT FROM -1"}
POSITIVE = {"expect": "n > 0", "on_failure": "quarantine"}


def outcomes(run, table="s.t"):
    return {check.check: (check.outcome, check.failing_rows) for check in run.task(table).checks}


def test_each_kind_counts_its_wrong_rows_and_can_show_them(project, cli):
    declared = {
        "has_id": ({"not_null": ["id", "amount"]}, 1),
        "one_per_id": ({"unique": ["id"]}, 1),
        "known": ({"accepted_values": {"column": "st atus", "values": ["open", "it's"]}}, 1),
        "refers": ({"references": {"column": "id", "table": "s.ids", "key": "id"}}, 1),
        "positive": ({"expect": "amount > 0"}, 2),
        "enough": ({"row_count": {"min": 5}}, 1),
        "recent": ({"freshness": {"column": "at_time", "within": "24h"}}, 0),
    }
    project.asset("s.ids", "FROM (VALUES (1), (NULL)) v(id)")
    run = project.asset("s.t", ROWS, checks={name: c for name, (c, _) in declared.items()}).build()
    assert outcomes(run) == {
        name: ("failed" if count else "passed", count) for name, (_, count) in declared.items()
    }
    assert len(cli.json("check", "rows", run.id, "positive")) == 2


def test_an_empty_table_is_not_fresh_and_a_percentage_of_no_rows_passes(project):
    checks = {
        "recent": {"freshness": {"column": "at_time", "within": "24h"}},
        "few": {**ONE_IN_FOUR, "tolerate": "1%"},
    }
    run = project.asset("s.t", f"{ROWS} LIMIT 0", checks=checks).build()
    assert outcomes(run) == {"recent": ("failed", 1), "few": ("passed", 0)}


def test_one_broken_check_does_not_spoil_those_that_share_its_scan(project):
    checks = {"broken": {"expect": '"st atus"::INT > 0'}, "has_id": {"not_null": ["id"]}}
    run = project.asset("s.t", ROWS, checks=checks).build()
    assert outcomes(run) == {"broken": ("errored", None), "has_id": ("failed", 1)}


@pytest.mark.parametrize(
    ("tolerate", "outcome"), [(1, "warned"), (0, "failed"), ("25%", "warned"), ("24%", "failed")]
)
def test_tolerated_rows_are_a_warning(project, tolerate, outcome):
    project.asset("s.t", ROWS, checks={"declared": {**ONE_IN_FOUR, "tolerate": tolerate}})
    run = project.check("s.t/file", "FROM s.t WHERE amount = -1", tolerate=tolerate).build()
    assert outcomes(run) == {"declared": (outcome, 1), "file": (outcome, 1)}


def test_quarantine_publishes_the_good_rows_and_sets_the_bad_aside(any_lake, project, cli):
    checks = {"positive": POSITIVE, "small": {"expect": "abs(n) < 9", "on_failure": "quarantine"}}
    project.asset("s.t", "FROM (VALUES (1), (-2), (-10)) v(n)", checks=checks)
    project.check("s.t/sees_only_the_good", "FROM s.t WHERE n < 0")
    first = project.asset("s.bad", "SELECT count(*) FROM s.t__quarantine").build()
    assert outcomes(first) == {
        "positive": ("warned", 2),
        "small": ("warned", 1),
        "sees_only_the_good": ("passed", 0),
    }
    assert project.rows("FROM s.t") == [(1,)]
    assert project.rows("SELECT n, _run_id, _failed_checks FROM s.t__quarantine ORDER BY n") == [
        (-10, first.id, ["positive", "small"]),
        (-2, first.id, ["positive"]),
    ]
    project.run()
    assert project.rows("FROM s.bad") == [(4,)]
    assert cli.json("check", "rows", first.id, "small") == [{"n": -10}]
    assert len(outside_rows(cli.json("table", "get", "s.t__quarantine").metadata_location)) == 4


def test_more_bad_rows_than_are_tolerated_block_and_quarantine_nothing(project, cli):
    checks = {"positive": {**POSITIVE, "tolerate": 1}}
    project.asset("s.t", "FROM (VALUES (1), (-1)) v(n)", checks=checks).build()
    run = project.asset("s.t", "FROM (VALUES (2), (-2), (-3)) v(n)", checks=checks).build()
    assert outcomes(run) == {"positive": ("failed", 2)}
    assert (project.rows("FROM s.t"), project.rows("SELECT n FROM s.t__quarantine")) == (
        [(1,)],
        [(-1,)],
    )
    assert len(cli.json("check", "rows", run.id, "positive")) == 2


def test_a_quarantined_update_leaves_the_good_row_that_it_would_replace(project):
    merged = {"materialize": "incremental", "unique_key": ["id"], "checks": {"positive": POSITIVE}}
    project.asset("s.t", "SELECT 1 AS id, 5 AS n", **merged).build()
    project.asset("s.t", "FROM (VALUES (1, -5), (2, 6)) v(id, n)", **merged).build()
    assert project.rows("FROM s.t ORDER BY id") == [(1, 5), (2, 6)]


@pytest.mark.parametrize(("table", "good"), [("temp.ids", [(3,)]), ("s.t", [(1,), (2,)])])
def test_a_reference_can_quarantine_even_against_its_own_table(project, table, good):
    refers = {
        "references": {"column": "parent", "table": table, "key": "id"},
        "on_failure": "quarantine",
    }
    project.asset("temp.ids", "SELECT 7 AS id")
    project.asset("s.t", "FROM (VALUES (1, 2), (2, 1), (3, 7)) v(id, parent)", checks={"c": refers})
    assert project.build().status == "succeeded"
    assert project.rows("SELECT id FROM s.t ORDER BY id") == good


def test_a_declared_check_on_a_missing_column_is_refused_at_its_line(project):
    project.asset("s.t", ROWS, description="d", checks={"c": {"not_null": ["idd"]}})
    assert "assets/s/t.sql:4:" in project.error("deploy").message


@pytest.mark.parametrize("column", ["user", "t", "current_date"])
def test_a_missing_column_is_not_taken_for_a_function_or_the_row(project, column):
    checks = {
        "a": {"not_null": [column], "on_failure": "quarantine"},
        "b": {"unique": [column]},
        "c": {"accepted_values": {"column": column, "values": [1]}},
        "d": {"references": {"column": column, "table": "temp.t", "key": "id"}},
    }
    project.asset("temp.t", "SELECT 1 AS id", checks=checks)
    assert "4 problems" in project.error("deploy").message
    project.asset("temp.t", f'FROM (VALUES (1, 1), (2, NULL)) v(id, "{column}")', checks=checks)
    assert project.build().status == "succeeded"
    assert project.rows("FROM temp.t") == [(1, 1)]


def test_rows_that_could_not_be_set_aside_are_not_tolerated(project):
    checks = {
        "c": {**POSITIVE, "tolerate": 1},
        "broken": {**POSITIVE, "expect": "('x' || n)::INT > 0"},
    }
    run = project.asset("s.t", "FROM (VALUES (1), (-1)) v(n)", checks=checks).build()
    assert outcomes(run) == {"c": ("failed", 1), "broken": ("errored", None)}


def test_a_column_may_be_qualified_by_any_part_of_its_tables_name(project, cli):
    tests = {
        "whole": "a.s.t.n <> 1",
        "end": "s.t.n <> 2",
        "own": "t.n <> 3",
    }
    checks = {name: {**POSITIVE, "expect": test} for name, test in tests.items()}
    project.asset(
        "a.s.t", "FROM range(4) r(n)", checks=checks | {"has_n": {"not_null": "n"}}
    ).build()
    assert project.rows("FROM a.s.t") == [(0,)]
    assert project.rows("SELECT n, _failed_checks FROM a.s.t__quarantine ORDER BY n") == [
        (1, ["whole"]),
        (2, ["end"]),
        (3, ["own"]),
    ]
    log = cli("runs", "logs", "last").stdout
    assert "The check has_n passed." in log
    assert "The check whole warned, with 1 row." in log


def test_a_quarantine_check_that_cannot_run_blocks_and_quotes_no_data(project):
    broken = {"expect": "text::INT > 0", "on_failure": "quarantine"}
    project.asset(
        "s.t", "SELECT -1 AS n, 'sec' || 'ret' AS text", checks={"a": broken, "b": POSITIVE}
    )
    run = project.build()
    assert outcomes(run) == {"a": ("errored", None), "b": ("failed", 1)}
    assert "secret" not in str(run)


def test_rows_set_aside_by_a_build_that_was_blocked_can_be_seen_but_are_not_published(project, cli):
    checks = {"positive": POSITIVE, "enough": {"row_count": {"min": 1}}}
    project.asset("s.t", "SELECT 1 AS n", checks=checks).build()
    run = project.asset("s.t", "SELECT -1 AS n", checks=checks).build()
    assert outcomes(run) == {"enough": ("failed", 1), "positive": ("warned", 1)}
    assert cli.json("check", "rows", run.id, "positive") == [{"n": -1}]
    assert project.rows("FROM s.t__quarantine") == []


def test_an_increment_quarantines_a_row_once_and_takes_it_when_it_passes(project):
    refers = {"references": {"column": "id", "table": "s.ids", "key": "id"}}
    checks = {"known": {**refers, "on_failure": "quarantine"}}
    project.asset(
        "s.t", "FROM range(2) r(id)", materialize="incremental", unique_key=["id"], checks=checks
    )
    assert outcomes(project.asset("s.ids", "SELECT 0 AS id").build()) == {"known": ("warned", 1)}
    assert outcomes(project.run()) == {"known": ("passed", 0)}
    assert project.rows("SELECT id FROM s.t__quarantine") == [(1,)]
    project.asset("s.ids", "FROM range(2) r(id)").build()
    assert project.rows("FROM s.t ORDER BY id") == [(0,), (1,)]
