"""What Spark cannot do faithfully is refused, by a deploy where it can tell. No JVM starts."""

import sys

import pytest

from tests.support import serving

RAW = "SELECT 1 AS id, 0.5::DOUBLE AS x, 0.5::FLOAT AS f, 'a' AS s, now() AS t, uuid() AS u"


@pytest.fixture
def on_spark(project):
    return project.config(defaults={"engine": "spark"}).asset("raw.t", RAW, engine="duckdb")


def test_a_deploy_names_all_that_would_differ_on_spark(on_spark):
    cases = {
        "SELECT 1 AS a,\n  hash(id) AS h FROM raw.t": ":2: `hash(id)` has no translation",
        "SELECT 'é' AS a,\n\n  x::VARCHAR AS v FROM raw.t": ":3: `::VARCHAR`, from DOUBLE",
        "SELECT regexp_replace(s, s, 'b') AS r FROM raw.t": "without a constant",
        "SELECT regexp_extract(s, '(a*)*', 1) AS r FROM raw.t": "repeats what may be empty",
        "SELECT regexp_extract_all(s, 'a*') AS r FROM raw.t": "may match an empty text",
        "SELECT list(id) AS l FROM raw.t": "without an ORDER BY of its own",
        "SELECT list_distinct([id]) AS l FROM raw.t": "in no order",
        "SELECT lag(id) OVER () AS v FROM raw.t": "without an ORDER BY",
        "SELECT sum(id) OVER (ORDER BY id GROUPS 1 PRECEDING) AS v FROM raw.t": "GROUPS",
        "SELECT DISTINCT MAP {id: s} AS m FROM raw.t": "comparing values of the type MAP",
        "SELECT strftime(t, '%c') AS v FROM raw.t": "with %c",
        "SELECT t AT TIME ZONE 'EST' AS v FROM raw.t": "a zone like Europe/Berlin",
        "SELECT id FROM raw.t WHERE t < 'infinity'": "an infinite time",
        "SELECT id FROM raw.t USING SAMPLE 1": "with its sample",
        "SELECT a.id FROM raw.t a ASOF JOIN raw.t b ON a.id > b.id": "has no translation",
        "SELECT s COLLATE nocase = 'A' AS v FROM raw.t": "has no translation",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM r) FROM r": "has no translation",
        "SELECT 1 AS a\nFROM raw.texts": ":2: In the view raw.texts: `::VARCHAR`",
        "FROM raw.t": "the column 'u', a uuid",
        "SELECT run_id FROM system.runs": "Spark cannot read system.runs",
    }
    on_spark.asset("raw.texts", "SELECT x::VARCHAR AS v FROM raw.t", materialize="view")
    for number, sql in enumerate(cases):
        on_spark.asset(f"s.t{number}", sql)
    lines = on_spark.error("deploy").message.splitlines()
    for number, (sql, expected) in enumerate(cases.items()):
        assert any(f"s/t{number}.sql:" in line and expected in line for line in lines), (sql, lines)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dialect": "spark", "materialize": "view"}, "a view cannot have `dialect: spark`"),
        ({"dialect": "spark"}, "c.sql:1: `hash(id)` has no translation"),
    ],
)
def test_settings_and_checks_that_spark_cannot_honour(on_spark, settings, message):
    on_spark.asset("s.t", "SELECT 1 AS id", **settings)
    on_spark.check("s.t/c", "FROM s.t WHERE hash(id) = 0")
    assert message in on_spark.error("deploy").message


def test_the_shorthand_checks_translate(on_spark):
    checks = [
        {"not_null": "id"},
        {"unique": ["id", "s"]},
        {"accepted_values": {"column": "s", "values": ["a"]}},
        {"references": {"column": "id", "table": "raw.t", "key": "id"}},
        {"expect": "id > 0"},
        {"row_count": {"min": 1}},
        {"freshness": {"column": "t", "within": "1d"}},
    ]
    named = {next(iter(check)): check for check in checks}
    assert on_spark.asset("s.t", "SELECT id, s, t FROM raw.t", checks=named).deploy()


def test_a_missing_extra_is_named(project, dead_endpoint, monkeypatch):
    monkeypatch.setenv("LAKANA_SPARK__REMOTE", dead_endpoint.replace("http", "sc"))
    monkeypatch.setitem(sys.modules, "grpc", None)
    task = project.asset("s.t", "SELECT 1 AS id", engine="spark").build().task("s.t")
    assert "`spark` extra" in task.error_message


def test_a_row_filter_is_refused_and_never_ignored(on_spark, client, monkeypatch):
    on_spark.build()
    token = serving.token_for(client, "engineer", "DATA_ENGINEER")
    client.policies.create_filter(None, "raw.t", "id > 1", principal="engineer")
    monkeypatch.setenv("LAKANA_TOKEN", token)
    run = on_spark.asset("s.t", "SELECT id FROM raw.t").build("--select", "s.t")
    assert "which Spark cannot apply" in run.task("s.t").error_message
