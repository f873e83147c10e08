"""Anomaly checks: the rule itself, then its history, its messages and `check accept`."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakana.checks.usual_range import Point, expected

DAY = 86_400
WEEKEND = (100, 100, 100, 100, 100, 10, 5)
SHAPES = {
    "steady": lambda day: 1000,
    "negative": lambda day: -1000,
    "growing from nothing": lambda day: 1000 * (day + 1),
    "compounding": lambda day: 1000 * 1.03**day,
    "shrinking": lambda day: 10_000 - 70 * day,
    "quiet weekends": lambda day: 10 * WEEKEND[day % 7],
    "quiet weekends and growth": lambda day: (100 + 2 * day) * WEEKEND[day % 7],
}


def daily(values):
    return [Point(day * DAY, value) for day, value in enumerate(values)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_regular_series_passes_and_a_halved_weekday_does_not(shape):
    noise = random.Random(1)
    points = daily(SHAPES[shape](day) * noise.uniform(0.98, 1.02) for day in range(90))
    for day in range(7, 90):
        usual = expected(points[:day], points[day].at + noise.uniform(-7200, 7200))
        assert usual.holds(points[day].value), day
        assert day % 7 > 4 or not usual.holds(points[day].value / 2), day


def test_a_weekday_volume_on_a_quiet_day_fails_once_three_weeks_show_the_rhythm():
    points = daily(SHAPES["quiet weekends"](day) for day in range(26))
    assert expected(points[:19], 19 * DAY).holds(1000)
    assert not expected(points, 26 * DAY).holds(1000)


def test_wild_values_in_the_history_do_not_widen_the_range():
    usual = expected(daily(1e9 if day in (20, 23, 29) else 1000 for day in range(30)), 30 * DAY)
    assert (usual.lower, usual.upper) == (750, 1250)


def test_a_burst_of_runs_is_not_taken_for_steep_growth():
    assert expected([Point(n, 1000 + n) for n in range(7)], 3 * DAY).holds(1010)


def test_a_metric_that_is_mostly_zero_may_do_what_it_has_done():
    assert not expected(daily([0] * 10), 10 * DAY).holds(1)
    sparse = expected(daily([0, 0, 2, 0, 0, 0, 0, 1, 0, 0]), 10 * DAY)
    assert sparse.holds(2) and not sparse.holds(20)


@pytest.mark.parametrize("published_first", [0, 1, 5])
@pytest.mark.parametrize(("old", "new"), [(1000, 5000), (1000, 100), (1000, 0), (0, 50), (9, -9)])
def test_an_accepted_level_passes_and_the_old_one_fails_at_once(old, new, published_first):
    points = daily([old] * 30 + [new] * published_first)
    points.append(Point(len(points) * DAY, new, accepted=True))
    for day in range(len(points), 70):
        usual = expected(points, day * DAY)
        assert usual.holds(new) and not usual.holds(old), day
        points.append(Point(day * DAY, new))


def test_the_weekly_rhythm_outlives_an_accept():
    points = [*daily(WEEKEND[day % 7] for day in range(28)), Point(28 * DAY, 300, accepted=True)]
    for day in range(29, 50):
        assert expected(points, day * DAY).holds(3 * WEEKEND[day % 7]), day
        points.append(Point(day * DAY, 3 * WEEKEND[day % 7]))


@given(st.lists(st.floats(-1e15, 1e15), min_size=8, max_size=30))
def test_whatever_was_accepted_passes_when_it_is_measured_again(values):
    points = [*daily(values[:-1]), Point(len(values) * DAY, values[-1], accepted=True)]
    assert expected(points, len(values) * DAY + 60).holds(values[-1])


def load(project, rows, metric="sum(amount)", value="1.0", **settings):
    sql = f"SELECT {value}::DOUBLE AS amount FROM range({rows})"
    return project.asset("s.t", sql, checks={"usual": {"anomaly": metric, **settings}}).build()


def result(run):
    return run.task("s.t").checks[0]


@pytest.fixture
def learned(project):
    for done in range(7):
        found = result(load(project, 1000))
        assert (found.outcome, found.note) == ("passed", f"too little history: {done} of 7 values")
    return project


def test_an_anomaly_is_blocked_until_it_is_accepted(learned, cli):
    blocked = load(learned, 4321)
    assert (result(blocked).outcome, result(blocked).note) == ("failed", "above its usual range")
    assert learned.rows("SELECT count(*) FROM s.t") == [(1000,)]
    assert learned.rows(
        "SELECT value, lower_bound, upper_bound, published FROM system.metrics "
        f"WHERE run_id = '{blocked.id}'"
    ) == [(4321, 750, 1250, False)]
    assert cli.json("check", "rows", "last", "usual") == [
        {"value": 4321, "lower_bound": 750, "upper_bound": 1250}
    ]
    assert "lakana check accept" in blocked.task("s.t").error_message

    assert cli.json("check", "accept", "last", "S.T/usual").value == 4321
    assert "4,321 is the new normal" in cli("check", "accept", "last", "usual").expect(0).stdout
    assert learned.rows(
        "SELECT resource FROM system.audit_events WHERE event_type = 'CHECK_ACCEPTED'"
    ) == [("s.t",)]
    assert cli.json("runs", "resume", blocked.id).status == "succeeded"
    assert result(load(learned, 1000)).note == "below its usual range"


def test_only_published_numbers_of_the_same_table_and_expression_are_history(learned, cli):
    for value in ("NULL", "'nan'", "'inf'"):
        assert result(load(learned, 1000, value=value)).outcome == "failed"
    assert "no number" in cli.error("check", "accept", "last", "usual").message
    blocked = load(learned, 10)
    warned = load(learned, 10, on_failure="warn")
    assert (warned.status, result(warned).outcome) == ("succeeded", "warned")
    assert result(load(learned, 10, metric="count(*)")).note.startswith("too little history: 0 ")

    cli.json("table", "delete", "s.t", "--yes")
    assert result(load(learned, 10)).note.startswith("too little history: 0 ")
    assert "made anew" in cli.error("check", "accept", blocked.id, "usual").message


def test_a_masked_principal_is_judged_alike_but_sees_no_figure(learned, cli, monkeypatch):
    tokens = {}
    for name, role in (("masked", "DATA_ENGINEER"), ("analyst", "ANALYST")):
        cli.json("principal", "create", name, "--type", "user")
        cli.json("grant", "create", "--principal", name, "--role", role)
        tokens[name] = cli.json("token", "issue", name, "test").token
    mask = ("column-mask", "create", "s.t", "amount", "--expression", "amount * 0")
    cli.json(*mask, "--principal", "masked")

    monkeypatch.setenv("LAKANA_TOKEN", tokens["masked"])
    assert result(learned.run()).outcome == "passed"  # by the amounts, not by their mask
    short = result(load(learned, 100))
    assert (short.note, short.value, short.expected) == ("below its usual range", None, None)
    assert learned.rows("FROM system.metrics") == []
    assert cli.json("check", "rows", "last", "usual") == [
        {"value": 0, "lower_bound": None, "upper_bound": None}
    ]
    for token in tokens.values():
        monkeypatch.setenv("LAKANA_TOKEN", token)
        assert cli.error("check", "accept", "last", "usual").type == "PermissionDenied"


def test_only_an_anomaly_check_that_ran_can_be_accepted(project, cli):
    project.asset("s.t", "SELECT 1 AS id", checks={"has_id": {"not_null": ["id"]}}).build()
    assert cli.error("check", "accept", "last", "has_id").type == "ValidationError"
    assert "Did you mean s.t/has_id?" in cli.error("check", "accept", "last", "s.t/hasid").message


@pytest.mark.parametrize(
    "settings", [{"materialize": "view"}, {"materialize": "incremental", "unique_key": ["id"]}]
)
def test_views_and_increments_have_a_history_and_check_run_adds_none(project, cli, settings):
    checks = {"usual": {"anomaly": "count(*)"}}
    project.asset("s.t", "FROM range(100) t(id)", checks=checks, **settings).build()
    project.run()
    cli.json("check", "run")
    assert result(project.run()).note == "too little history: 2 of 7 values"
