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
        "SELECT 1 AS a,\n  hash(id) AS h FROM raw.t": ":2: `HASH(id)` has no translation",
        "SELECT regexp_replace(s, 'a', 'b') AS r FROM raw.t": "`REGEXP_REPLACE(",
        "SELECT dayofweek(t) AS d FROM raw.t": "`DAYOFWEEK(t)`",
        "SELECT x::VARCHAR AS v FROM raw.t": "from DOUBLE",
        "SELECT TRY_CAST(s AS INT) AS v FROM raw.t": "from VARCHAR",
        "SELECT f + 1 AS v FROM raw.t": "on FLOAT",
        "SELECT id FROM raw.t WHERE f = 0.1": "on FLOAT",
        "SELECT s || t AS v FROM raw.t": "on TIMESTAMP",
        "SELECT substring(s, -1) AS v FROM raw.t": "a constant of at least 1",
        "WITH c AS (SELECT id / 2 AS h FROM raw.t) SELECT h // 2 AS v FROM c": "on DOUBLE",
        "SELECT 1 AS a UNION ALL BY NAME SELECT 2 AS b": "has no translation",
        "SELECT id FROM raw.t UNION SELECT s FROM raw.t": "as integer and text in one column",
        "SELECT lag(id, 1, 0.5) OVER () AS v FROM raw.t": "on DECIMAL",
        "SELECT DISTINCT ON (id) s FROM raw.t": "`DISTINCT ON",
        "SELECT id FROM raw.t QUALIFY rank() OVER (ORDER BY id) = 2 LIMIT 1": "beside DISTINCT",
        "FROM raw.t": "the column 'u', a uuid",
        "SELECT run_id FROM system.runs": "Spark cannot read system.runs",
    }
    for number, sql in enumerate(cases):
        on_spark.asset(f"s.t{number}", sql)
    lines = on_spark.error("deploy").message.splitlines()
    for number, (sql, expected) in enumerate(cases.items()):
        assert any(f"s/t{number}.sql:" in line and expected in line for line in lines), (sql, lines)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dialect": "spark", "materialize": "view"}, "a view cannot have `dialect: spark`"),
        (
            {"checks": {"q": {"not_null": "id", "on_failure": "quarantine"}}},
            "Spark cannot quarantine",
        ),
        ({"dialect": "spark"}, "c.sql:1: `HASH(id)` has no translation"),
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
