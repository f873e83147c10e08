"""What people type: a project's files, durations, times, schedules, selectors and statements."""

from datetime import UTC, datetime

import pytest

from lakana import durations, settings
from lakana.compiler.project import compile_project
from lakana.errors import ValidationError
from lakana.project import cron, graph
from lakana.project.files import ProjectFiles
from lakana.project.manifest import Schedule
from lakana.project.problems import Fault
from lakana.sql import binding, statements
from lakana.sql.parse import parse, parse_expression
from lakana.tables import grid
from lakana.trials import definitions
from tests.support.fuzzing import fuzz, only_refusals

PLAIN = {"lakana.yaml": "repo: shop\nsources: [in]", "assets/s/a.sql": "SELECT 1 AS id"}
FILES = {
    "lakana.yaml": """
repo: shop
sources: [in]
vars: {least: 10, share: 0.25, day: 2026-01-05, at: 2026-01-05 08:00, names: [a, b]}
defaults: &all {owner: me, retries: 1, retry_delay: 30s, retention: {keep_days: 3, keep_last: 2}}
namespaces: {s: {<<: *all, tags: [x]}}
checks: {on_failure: warn, guard: true}
inputs: {raw.t: {columns: {id: {type: "DECIMAL(9,2)"}}, checks: {one: {unique: [id]}}}}
jobs:
  nightly:
    select: ["s.*", tag:x+]
    schedule: {cron: "0 6 * jan-mar 1-5", timezone: Europe/Berlin}
    notify: {webhook: alerts, format: slack}
    expect_within: 2h
  onward: {select: s.a, when: {changed: [raw.t]}}
environments: {dev: {vars: {least: 5}, jobs: {nightly: {notify: {format: json}}}}}
""",
    "assets/s/merged.sql": """/* lakana
materialize: incremental
unique_key: [id]
incremental_key: at
lookback: 1h30m
delete_when: id < 0
renamed: {old: id}
partition_by: [day(at), "bucket(16, id)"]
sort_by: [id desc]
columns: {id: {type: BIGINT, description: A key.}}
checks:
  a: {accepted_values: {column: id, values: [1, x]}, tolerate: 2.5%}
  b: {expect: "id > 0", on_failure: quarantine}
  c: {freshness: {column: at, within: 2d}}
  d: {row_count: {min: 1, max: 9}, tolerate: 3}
  e: {references: {column: id, table: s.a, key: id}}
  f: {anomaly: count(*)}
*/
SELECT id, now() AS "at" FROM s.a""",
    "assets/s/daily.sql": """/* lakana
materialize: incremental
window: {column: d, every: week, start: 2026-01-01, timezone: UTC, watch: {s.a: id}, batch: 2}
*/
WITH w AS (FROM s.a AT (VERSION => 1)) SELECT $start_date AS d FROM w, read_csv('in/*.csv')""",
    "macros/m.sql": """CREATE MACRO net(a, tax := 0.2) AS (a / (1 + tax))::DECIMAL(18, 2);
CREATE OR REPLACE MACRO big(n INT) AS TABLE FROM s.a WHERE net(id, tax := 1) > n,
    (a, b) AS TABLE SELECT a, b;
""",
    "assets/s/files.yaml": """
load: {from: "in/**/*.csv", date_format: "%d/%m/%Y", skip: 1, null: [NA], types: {zip: VARCHAR}}
materialize: history
unique_key: [id]
track: [zip]""",
    "assets/s/code.py": """import lakana
@lakana.asset(inputs={"a": "s.a"}, retries=2, timeout="5m", checks={"k": {"unique": ["id"]}})
def code(a, run):
    "Says why."
    return a
""",
    "checks/s/a/few.sql": "/* lakana\non_failure: keep\n*/ FROM s.a WHERE id IN (SELECT 2) -- c",
}
CALLER = {"assets/s/b.sql": "SELECT net(id) AS n FROM big(1)"}


def compiled(files):
    given = {p: t.encode() if isinstance(t, str) else t for p, t in (PLAIN | files).items()}
    return compile_project(ProjectFiles(given), "dev", settings.Settings())


def test_what_is_spoiled_below_is_sound_before():
    assert [str(problem) for problem in compiled(FILES | CALLER)[1]] == []


@pytest.mark.parametrize("path", FILES)
@fuzz(30)
def test_a_project_file(path, chance):
    data = chance.spoiled(FILES[path].encode())
    with only_refusals(data):
        _, problems = compiled({path: data} | (CALLER if "macros" in path else {}))
        assert all(problem.line >= 1 and problem.message for problem in problems)


@fuzz(100)
def test_a_unit_test(chance):
    data = chance.spoiled(
        b"given:\n  s.a: [{id: 1, l: [1, {k: v}]}]\n  s.b: |\n    id\n    1\n"
        b"  s.c: {query: SELECT 1}\nexpect: [{id: null}]\nchecks: {few: passed}"
    )
    with only_refusals(data, Fault):
        definitions.read("unit_tests/s/a/t.yaml", data)


@fuzz(100)
def test_a_duration_a_time_and_a_setting(chance, monkeypatch):
    text = chance.spoiled_text(chance.choice(("1.5 h", "1d2h3m4s", "512 MiB", "2026-03-01T06:00Z")))
    with only_refusals(text, ValueError):
        assert 0 <= durations.parse(text) <= durations.YEAR
    with only_refusals(text, ValueError):
        grid.parse_time(text)
    with only_refusals(text), monkeypatch.context() as patch:
        name = settings.variable(chance.choice(settings.Settings.__struct_fields__))
        patch.setenv(name, text.replace("\0", ""))
        settings.load()


@fuzz(100)
def test_a_schedule(chance):
    sound = ["0,30 1-5/2 29 feb-dec fri-sun", "* * * * *", "0 0 31 1 7", "@weekly"]
    expression, zone = chance.spoiled_text(chance.choice(sound)), "America/Santiago"
    if chance.random() < 0.05:
        expression, zone = chance.choice(sound), chance.spoiled_text(zone)
    with only_refusals((expression, zone)):
        after = datetime(2026, 4, 4, tzinfo=UTC)
        due = cron.next_time(schedule := Schedule(expression, zone), after)
        assert cron.times_between(schedule, after, due) == (due, 1)


@pytest.fixture(scope="module")
def manifest():
    return compiled(FILES | CALLER)[0]


@fuzz(100)
def test_a_selector(manifest, chance):
    text = chance.spoiled_text(chance.choice(("+s.[a-d]*+", "tag:x+", "owner:m?", "s.[!b]")))
    with only_refusals(text):
        assert graph.select(manifest, [text])


@fuzz(150)
def test_a_statement(chance):
    sound = (
        "UPDATE s.t AS t SET a = 1, (b, c) = (2, 'x') FROM s.u WHERE t.id = u.id;",
        "WITH n AS (SELECT 1) INSERT INTO s.t (a, \"b c\") VALUES (1, E'\\n'), (2, $$x$$)",
        "MERGE INTO s.t t USING (FROM s.u) u USING (id) WHEN MATCHED AND a THEN DELETE "
        "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET a = 1 WHEN NOT MATCHED THEN INSERT *",
        "DELETE FROM s.t USING s.u WHERE t.id IN (1, 2) /* c */",
        "EXPLAIN FROM check_rows('last', 'c'), s.t AT (TIMESTAMP => '2026-01-01') WHERE a = $1",
        "lower(email) = 'x' AND l[1].k > 2",
    )
    text = chance.spoiled_text(chance.choice(sound))
    for read in (statements.parse_statement, parse, parse_expression):
        with only_refusals(text):
            read(text, max_chars=100_000)
    with only_refusals(text):
        binding.bound(text, [1])


def test_text_that_ends_too_early_is_refused():
    with pytest.raises(ValidationError, match="ends where a name is due"):
        statements.parse_statement("UPDATE s.t SET a = 1,", max_chars=100)
    macros = "CREATE MACRO a(x) AS [x); CREATE OR b(y) AS y, (y, z) AS z;"
    assert compiled({"macros/m.sql": macros})[1]
