"""Macros and variables: a deployed query gives what DuckDB's own macros would."""

import datetime as dt
from decimal import Decimal

import duckdb
import pytest

from lakana.errors import ValidationError
from tests.support.project import tuples

MACROS = """
-- A comment; with a semicolon.
CREATE MACRO cents(amount) AS amount * 100;  -- and one after
create or replace temp function "Net"(amount, rate := 0.2) AS
    amount - amount * rate;  /* over
    two lines */
CREATE MACRO twice(x) AS cents(x) + cents(x);
CREATE MACRO plus(a) AS a + 1, (a, b) AS a + b;
CREATE MACRO whole(x BIGINT) AS typeof(x);
CREATE MACRO total(x) AS sum(x);
CREATE MACRO field(s) AS s.a || s.b.upper();
CREATE MACRO keyed(k) AS {k: k, 'x': 'k'}.k;
CREATE MACRO shifted(by_) AS list_transform([1, 2], lambda id, i: id + by_ + i);
CREATE MACRO arrowed(by_) AS list_transform([1, 2], id -> id + by_);
CREATE MACRO listed(by_) AS [id + by_ for id in [1, 2, 3] if id > 1];
CREATE MACRO mapped(l, by_) AS list_sum(l) + by_;
CREATE MACRO rate(cur) AS (SELECT rate FROM raw.rates WHERE currency = cur);
CREATE MACRO is_known(cur) AS EXISTS (FROM raw.rates WHERE currency = cur);
CREATE MACRO is_dear(id_, least_) AS id_ IN (SELECT rate FROM raw.rates WHERE rate >= least_);
CREATE MACRO others(cur) AS ARRAY(SELECT currency FROM raw.rates WHERE currency <> cur ORDER BY 1);
CREATE MACRO big(least_ := 10) AS TABLE
    SELECT id, (amount + 0) AS amount, currency FROM raw.orders WHERE amount >= least_;
CREATE MACRO bigger(least_) AS TABLE WITH b AS (FROM big(least_ + 1))
    SELECT id, cents(amount) FROM b
"""
TABLES = {
    "raw.orders": "FROM (VALUES (1, 5, 'eur'), (2, 10, 'usd'), (3, 20, 'xxx')) "
    "t(id, amount, currency)",
    "raw.rates": "FROM (VALUES ('eur', 1), ('usd', 2), ('gbp', 3)) t(currency, rate)",
}
VALUES = [
    "cents(amount + 1)",
    "-CENTS(-amount)::BIGINT",
    "net(amount) + net(amount, 0.5) + net(rate := 0.1, amount := id)",
    "twice(twice(id))",
    "plus(id) * plus(id, amount)",
    "whole(id)",
    "field({a: currency, b: 'x'})",
    "keyed(id)",
    "shifted(id)",
    "arrowed(id)",
    "listed(id)",
    "mapped(list_transform([1], lambda x, i: cents(x) + i), id)",
    "rate(currency)",
    "rate('usd') + rate(lower(currency))",
    "is_known(currency)",
    "is_dear(id, id)",
    "others(currency)",
    "'cents(id)' /* cents( */",
]
QUERIES = [
    f"SELECT {', '.join(f'{value} AS c{n}' for n, value in enumerate(VALUES))} FROM raw.orders;",
    "SELECT cents(id % 2) AS odd, total(amount) AS t FROM raw.orders GROUP BY ALL",
    "SELECT rate(min(currency)) AS r FROM raw.orders",
    "FROM big()",
    "SELECT b.x, r.rate FROM bigger(5) b(x, y) JOIN raw.rates r ON r.rate = b.x",
    "WITH cents(n) AS (SELECT 1) SELECT cents(n) AS big FROM cents, range(2) plus(i)",
]


def test_macros_give_what_duckdbs_own_do(project):
    project.file("macros/nested/all.sql", MACROS)
    assets = TABLES | {f"out.q{n}": query for n, query in enumerate(QUERIES)}
    with duckdb.connect() as oracle:
        oracle.execute("CREATE SCHEMA raw; SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")
        for name, query in TABLES.items():
            oracle.execute(f"CREATE TABLE {name} AS {query}")
        oracle.execute(MACROS)
        expected = [sorted(tuples(oracle.sql(query).to_arrow_table())) for query in QUERIES]
    for name, query in assets.items():
        project.asset(name, query)
    assert project.build().status == "succeeded"
    assert [sorted(project.rows(f"FROM out.q{n}")) for n in range(len(QUERIES))] == expected


def test_a_macro_is_part_of_its_callers_and_of_no_other_asset(project, cli):
    def macros(factor):
        text = f"CREATE MACRO scaled(x) AS x * {factor}; CREATE MACRO orders() AS TABLE FROM raw.o"
        return project.file("macros/m.sql", text)

    macros(2).asset("raw.o", "SELECT 3 AS id, 5 AS amount").asset("out.plain", "FROM orders()")
    checks = {"small": {"expect": "scaled(v) < 100"}}
    project.asset(
        "out.v", "SELECT scaled(amount) AS v FROM orders()", materialize="view", checks=checks
    )
    project.check("out.v/not_big", "FROM out.v WHERE scaled(v) >= 100")
    assert [task.asset for task in project.build("--select", "+out.v").tasks] == ["raw.o", "out.v"]
    assert "amount" in cli("table", "lineage", "out.v", "--column", "v").expect(0).stdout

    assert macros(9).deploy().changes.sql_changed == ["out.v"]
    assert [check.outcome for check in project.run().task("out.v").checks] == ["failed"] * 2

    project.remove("macros/m.sql").remove("assets/out/plain.sql").remove("assets/out/v.sql")
    project.remove("checks/out/v/not_big.sql").deploy()
    assert project.rows("FROM out.v") == [(10,)]


_GROWING = "".join(f"CREATE MACRO g{n + 1}(x) AS g{n}(g{n}(x + x));" for n in range(30))
REFUSED = {
    "itself": ("\nCREATE MACRO a(x) AS a(x)", 2, "a -> a"),
    "circle": ("CREATE MACRO b(x) AS c(x);\nCREATE MACRO c(x) AS b(x)", 1, "b -> c -> b"),
    "built_in": ("\nCREATE MACRO Lower(x) AS x", 2, "built-in"),
    "syntax": ("CREATE MACRO ifnull(x, y) AS x", 1, "built-in"),
    "twice": ("CREATE MACRO d() AS 1;\nCREATE MACRO D() AS 2", 2, "also defined at macros/twice"),
    "engine": ("CREATE MACRO e() AS\n1 ||\ngetenv('HOME')", 3, "getenv() is not allowed"),
    "hidden": ("CREATE MACRO f(t) AS TABLE\nFROM query_table(t)", 2, "query_table() is not"),
    "other": ("CREATE MACRO h() AS 1;\nDROP TABLE raw.o", 2, "only macros"),
    "bracket": ("CREATE MACRO i() AS 1) + (2", 1, "closes nothing"),
    "no_body": ("CREATE MACRO j(x)", 1, "no body"),
    "variable": ("CREATE MACRO k() AS\n$nope", 2, "$nope has no value"),
    "growing": ("CREATE MACRO g0(x) AS x;" + _GROWING, 1, "written out"),
}
MISCALLED = {
    "few": ("SELECT 1 AS a,\nok() AS b", 2, "do not fit ok(x)"),
    "as_table": ("FROM ok(1)", 1, "gives a value"),
    "dot": ("SELECT x.ok() FROM range(1) t(x)", 1, "Write ok(x)"),
    "broken": ("SELECT a(1)", 1, "See macros/itself.sql:2"),
    "later": ("SELECT ok(\n1\n) AS a,\nnope", 4, "nope"),
    "file": ("FROM rows_of('/etc/hosts')", 1, "not under the project's sources"),
}


def test_bad_macros_and_calls_are_refused_with_file_and_line(project):
    sound = "CREATE MACRO ok(x) AS\nx\n+ 1; CREATE MACRO rows_of(p) AS TABLE FROM read_csv(p)"
    project.file("macros/ok.sql", sound).file("macros/dbt.sql", "{% macro m() %}1{% endmacro %}")
    cases = {f"macros/{name}.sql": case for name, case in REFUSED.items()}
    cases |= {f"assets/a/{name}.sql": case for name, case in MISCALLED.items()}
    for path, (text, _, _) in cases.items():
        project.file(path, text)
    problems = project.error("deploy").message.splitlines()[1:]
    for path, (_, line, cause) in cases.items():
        assert any(p.startswith(f"{path}:{line}: ") and cause in p for p in problems), path
    assert {problem.partition(":")[0] for problem in problems} == cases.keys()


VARS = """
repo: shop
vars: {n: 2, rate: 0.10, day: 2026-01-05, zip: 01234, text: '7', some: [a, b], yes: true, none: }
environments:
  prod: {vars: {n: 3}}
"""
HOSTILE = "x'); DROP TABLE a.t; -- \\' $n"


def test_a_variable_is_a_typed_constant_that_the_version_holds(project, cli, client):
    query = """
        SELECT $N AS n, $rate AS rate, $day + INTERVAL $n DAY AS later, $zip AS zip, $text AS text,
               'b' IN $some AS listed, $yes AS yes, $none::INT AS none, '$n' AS kept -- $unknown
    """
    project.file("lakana.yaml", VARS).asset("a.t", query).asset("a.other", "SELECT 1 AS id")
    rest = ("01234", "7", True, True, None, "$n")
    assert [task.error_message for task in project.build().tasks] == [None, None]
    assert project.rows("FROM a.t") == [(2, Decimal("0.10"), dt.datetime(2026, 1, 7), *rest)]

    deployed = project.deploy("--var", f"text={HOSTILE}", "--var", "n=-1", "--var", "some=[c]")
    assert deployed.changes.sql_changed == ["a.t"]
    project.run()
    assert project.rows("SELECT n, text, listed FROM a.t") == [(-1, HOSTILE, False)]

    cli("env", "create", "prod").expect(0)
    client.projects.deploy("prod", project.path, vars={"day": dt.date(2027, 1, 1)})
    project.run("--env", "prod")
    assert project.rows("SELECT n, year(later) FROM a.t", environment="prod") == [(3, 2027)]
    for value in (None, {"a"}):
        with pytest.raises(ValidationError, match="The variable text was given"):
            client.projects.deploy("prod", project.path, vars={"text": value})


@pytest.mark.parametrize(
    ("query", "given", "message"),
    [
        ("SELECT 1 AS a,\n$rat", "n=1", "t.sql:2: The parameter $rat has no value. Did you mean"),
        ("SELECT $n AS a", "n=1 OR true", "n is a number, and was given '1 OR true'"),
        ("SELECT $n AS a", "rat=1", "no variable 'rat'. Did you mean rate?"),
    ],
)
def test_a_variable_that_is_unknown_or_of_another_kind_is_refused(project, query, given, message):
    project.file("lakana.yaml", VARS).asset("a.t", query)
    assert message in project.error("deploy", "--var", given).message
