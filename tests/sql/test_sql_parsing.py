import random
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from lakana.errors import QueryFailed, TooLarge
from lakana.sql import functions, quoting
from lakana.sql.constants import evaluate
from lakana.sql.lineage import column_sources
from lakana.sql.parse import QueryRefused, output_names, parse, parse_expression, parse_many
from lakana.sql.query import Form


def parsed(text):
    return parse(text, max_chars=100_000)


def written(query, span):
    return query.text[span.start : span.end]


TABLES = [
    ('SELECT \'é😀\' FROM a.b JOIN "ü x" . "c""d" ON true', ["a.b", '"ü x" . "c""d"']),
    ("FROM a.b.c.d.e x, z: f.g", ["a.b.c.d.e", "f.g"]),
    ("\ufeffSELECT\u00a01 FROM\u00a0a.b\r\n", ["a.b"]),
    ("/* ' */ FROM a.b\u00a0x", ["a.b"]),
    ("WITH b AS (SELECT 1 id), c AS (FROM t.b) FROM B UNION ALL FROM c", ["t.b"]),
    ("WITH RECURSIVE r AS (SELECT 1 UNION FROM r) FROM r", []),
    ("WITH RECURSIVE r(a) USING KEY (a) AS (SELECT 1 UNION FROM recurring.r) FROM r", []),
    ("WITH RECURSIVE r AS (FROM r UNION SELECT 1) FROM r", ["r"]),
    ("WITH a AS (FROM b), b AS (SELECT 1) FROM a", ["b"]),
    ("FROM (WITH a AS (SELECT 1) FROM a), A", ["A"]),
    ('WITH "É" AS (SELECT 1) FROM "é"', ['"é"']),
    ("SELECT (FROM a.b) ORDER BY (FROM c.d) LIMIT (FROM e.f)", ["a.b", "c.d", "e.f"]),
    ("SELECT * REPLACE ((FROM a.b) AS x) FROM range((FROM c.d))", ["a.b", "c.d"]),
    ("VALUES ((FROM a.b))", ["a.b"]),
    ("DESCRIBE a.b", ["a.b"]),
    ("SUMMARIZE SELECT * FROM a.b", ["a.b"]),
    ("FROM (DESCRIBE a.b), (SUMMARIZE A.b), (TABLE a.b.c)", ["a.b", "A.b", "a.b.c"]),
    ("/* é */ EXPLAIN ANALYZE FROM a.b", ["a.b"]),
    ("EXPLAIN (FORMAT json) FROM a.b", ["a.b"]),
    ("UNPIVOT a.b ON x, y", ["a.b"]),
    ("FROM a.b PIVOT (sum(x) FOR y IN (1, 2))", ["a.b"]),
    ("PIVOT a.b ON x", ["a.b"]),
    ("PIVOT a.b ON (x, y), CASE WHEN x IN (1) THEN 1 END, x > 1,", ["a.b"]),
    ("WITH pg_orders AS (FROM a.b) FROM pg_orders", ["a.b"]),
    ("PIVOT a.b ON x || 'é', y IN (1) USING sum((FROM c.d)) GROUP BY z ORDER BY z", ["a.b", "c.d"]),
    ("PIVOT a.b ON x IN (SELECT x FROM c.d) USING sum(y)", ["a.b", "c.d"]),
    ("WITH p AS (PIVOT (PIVOT a.b ON x) ON y) FROM p, c.d -- end", ["a.b", "c.d"]),
    ("PIVOT a.b JOIN c.d ON b.k = d.k ON x USING sum(y)", ["a.b", "c.d"]),
    ("SELECT list_transform(xs, x -> x + 1), 1e999, 5! FROM a.b", ["a.b"]),
]

REFUSED = [
    ("", "no query"),
    (" ; -- nothing", "no query"),
    ("SELECT 1; SELECT 2", "more than one"),
    ("SELECT 1) UNION (SELECT 2", "does not parse"),
    ("SELECT 1 /* open", "does not parse"),
    ("SELECT 'a\0'", "not text"),
    ("SELECT '\ud800'", "not text"),
    ("DROP TABLE a.b", "Only a query"),
    ("PRAGMA version", "Only a query"),
    ("EXPLAIN ANALYZE DELETE FROM a.b", "Only a query"),
    ("CREATE TABLE t AS PIVOT a.b ON x", "Only a query"),
    ("WITH x AS (COPY t TO 'f') FROM x", "Only a query"),
    ("WITH x AS (INSERT INTO t VALUES (1) RETURNING *) SELECT 1", "Only a query"),
    ("WITH x AS (COPY t TO 'f') PIVOT x ON a", "Only a query"),
    ("FROM query('FROM a.b')", "query"),
    ("PIVOT a.b ON x IN (FROM duckdb_views())", "duckdb_views"),
    ("SELECT (FROM \"GLOB\"('*'))", "glob"),
    ("FROM system.main.read_text('f')", "read_text"),
    ("WITH duckdb_views AS (SELECT 1) PIVOT a.b ON x IN (FROM duckdb_views)", "Rename"),
    ('WITH "x.csv" AS (SELECT 1) PIVOT a.b ON x IN (FROM "x.csv")', "Rename"),
    ("FROM histogram(t, x)", "histogram"),
    ("FROM range(length(current_setting('threads')))", "current_setting"),
    ("SELECT ('threads').CURRENT_SETTING()", "current_setting"),
    ("SELECT 1::DECIMAL(len(current_query()), 1)", "current_query|does not parse"),
    ("SELECT pg_catalog.pg_get_viewdef(1)", "pg_get_viewdef"),
    ("FROM 'x.csv'", "read_csv.*sources:"),
    ('DESCRIBE "x.csv"', "read_csv.*sources:"),
    ("FROM read_csv('a' || 'b')", "written out"),
    ("FROM read_csv(['a', x])", "written out"),
    ("FROM read_csv(path := 'a')", "written out"),
    ("FROM read_csv('a', store_rejects = true)", "store_rejects"),
    ("FROM read_csv('a', REJECTS_TABLE := 't')", "REJECTS_TABLE"),
    ("FROM read_parquet('a', paths => ['b'])", "paths"),
    ("FROM check_rows('r')", "two strings"),
    ("FROM a.b AT (VERSION => (SELECT 1))", "constant"),
    ("SHOW DATABASES", "SHOW"),
    ("SHOW threads", "SHOW"),
    ("FROM (SHOW TABLES)", "SHOW"),
    ("SELECT $1", "parameter"),
    ("SELECT " + "(" * 20_000 + "1" + ")" * 20_000, "too deeply"),
    ("SELECT 1" + "+1" * 30_000, "too deeply"),
    ("FROM a" + ",a" * 49_000, "too deeply"),
]


@pytest.mark.parametrize(("text", "mentions"), TABLES)
def test_every_table_is_found_where_it_is_written(text, mentions):
    query = parsed(text)
    assert [written(query, use.span) for use in query.tables] == mentions


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=lambda value: ascii(value[:50]))
def test_anything_but_one_harmless_query_is_refused(text, cause):
    with pytest.raises(QueryRefused, match=cause):
        parsed(text)


@pytest.mark.parametrize(
    "text", ["SELECT ';' s; -- done; really", "SELECT ';' -- ok", "; SELECT ';';; /* ; */\r\n"]
)
def test_a_query_works_in_brackets_however_it_ends(text):
    assert evaluate("FROM " + quoting.subquery(parsed(text).text)) == [(";",)]


@pytest.mark.parametrize("fault", ["FROM FROM", "FROM glob('*')", "; SELECT 2", "FROM 'x.csv'"])
def test_a_refusal_has_the_line_in_the_file(fault):
    with pytest.raises(QueryRefused) as refusal:
        parse(f"SELECT 'éééééééééééé'\n\n{fault}\n\n", max_chars=99, first_line=5)
    assert refusal.value.line == 7


def test_a_query_past_the_limit_names_the_setting():
    with pytest.raises(TooLarge, match="LAKANA_QUERY_LIMITS__MAX_STATEMENT_CHARS"):
        parse("SELECT 1", max_chars=7)


def test_the_places_to_splice_are_exact():
    query = parsed(
        "SELECT 'é', \"System\".runs.id, temp.x.y FROM system.runs AT (VERSION => (1) + 2 -- v\n), "
        "a.b temp, c: check_rows('r', 'é''s'), read_csv(['é.csv', $$b$$], header = true)"
    )
    runs, other = query.tables
    assert (runs.aliased, other.aliased, query.check_rows[0].aliased) == (False, True, True)
    assert (runs.at.unit, runs.at.value) == ("VERSION", "(1) + 2")
    assert written(query, runs.at.span) == "AT (VERSION => (1) + 2 -- v\n)"
    assert [written(query, span) for span in query.reserved] == ['"System"', "system"]
    assert [(use.run, use.check) for use in query.check_rows] == [("r", "é's")]
    assert written(query, query.check_rows[0].span) == "check_rows('r', 'é''s')"
    files = [(use.path, written(query, use.span)) for use in query.files]
    assert files == [("é.csv", "'é.csv'"), ("b", "$$b$$")]


@pytest.mark.parametrize(
    ("text", "form", "volatile"),
    [
        ("show all tables;", Form.SHOW_TABLES, False),
        ("EXPLAIN (SELECT 1)", Form.EXPLAIN, False),
        ("SELECT age(a, b), 'now()' FROM a.b", Form.SELECT, False),
        ("SELECT age(a) FROM a.b", Form.SELECT, True),
        ("SELECT CURRENT_DATE", Form.SELECT, True),
        ("SELECT random()", Form.SELECT, True),
        ("FROM a.b USING SAMPLE 1", Form.SELECT, True),
        ("FROM a.b TABLESAMPLE 1%", Form.SELECT, True),
    ],
)
def test_form_and_volatility(text, form, volatile):
    query = parsed(text)
    assert (query.form, query.volatile) == (form, volatile)


def test_every_volatile_function_and_catalog_macro_of_duckdb_is_accounted_for():
    rows = evaluate(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE' "
        "OR function_type = 'macro' AND regexp_matches(macro_definition, "
        r"'(?i)duckdb_|pragma_|current_(setting|time|date|query)|now\(|random\(|sleep')"
    )
    others = {name for (name,) in rows if not functions.is_forbidden(name)}
    assert others - functions.VOLATILE == {"error"}


def test_constants_are_evaluated_in_utc_with_no_files(tmp_path):
    assert evaluate("SELECT (TIMESTAMPTZ '2024-01-01 23:00:00+00')::DATE::TEXT") == [
        ("2024-01-01",)
    ]
    (tmp_path / "a.csv").write_text("a\n1\n")
    with pytest.raises(QueryFailed, match="Permission"):
        evaluate(f"FROM read_csv({quoting.text(str(tmp_path / 'a.csv'))})")


def test_parsing_many_gives_what_parsing_each_does():
    good, bad = [text for text, _ in TABLES], [text for text, _ in REFUSED]
    found = parse_many([(text, 1) for text in bad + good * 3], max_chars=100_000)
    assert all(isinstance(each, QueryRefused) for each in found[: len(bad)])
    assert found[len(bad) :] == [parsed(text) for text in good] * 3
    assert isinstance(parse_many([("", 1)], max_chars=9)[0], QueryRefused)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: parsed(f"FROM a.t{n}").tables[0].name, range(200)))
    assert found == [f"a.t{n}" for n in range(200)]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a > 0 AND s.f IN (1, 2) AND A < current_date -- note", ("a", "s")),
        ("list_transform(xs, x -> x + y)", ("xs", "y")),
        ("list_reduce(xs, lambda x, y: x + y)", ("xs",)),
        ("doc -> 'k' = email.lower()", ("doc", "email")),
        ("count(*)", ()),
    ],
)
def test_an_expression_gives_its_columns(text, columns):
    assert parse_expression(text, max_chars=99).columns == columns


@pytest.mark.parametrize(
    "text",
    [
        *("", "-- a", "a) OR (true", "a, b", "a;", "a AS b", "a FROM t", "(a", "a /*", "'a"),
        *("SELECT 1", "a IN (FROM t)", "*", "COLUMNS('a')", "unnest(a)", "sum(a) OVER ()", "?"),
        *("getenv('A')", "PIVOT t ON a"),
    ],
)
def test_anything_but_one_scalar_expression_is_refused(text):
    with pytest.raises(QueryRefused):
        parse_expression(text, max_chars=99)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('SELECT t.a, 1 AS "B c", d: 2, count(*), * FROM a.t', ("a", "B c", "d")),
        ("SELECT 1 a UNION SELECT 2 b", ("a",)),
        ("SELECT 1 a UNION BY NAME SELECT 2 b", ("a", "b")),
    ],
)
def test_output_names_are_those_in_the_select_list(text, expected):
    assert output_names(parsed(text)) == expected


def test_mangled_sql_is_parsed_or_refused():
    rng = random.Random(1)
    texts = [text for text, _ in TABLES + REFUSED if len(text) < 200]
    words = [word for text in texts for word in text.split()] + list("()[],.;:'\"$*\n") + ['""']
    accepted = 0
    for _ in range(3000):
        pieces = rng.choice(texts).split(" ")
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.randrange(2)] = rng.choices(words, k=rng.randrange(3))
        text = " ".join(pieces)
        for attempt in (text, text.removeprefix("SELECT")):
            try:
                (parse if attempt is text else parse_expression)(attempt, max_chars=999)
                accepted += 1
            except QueryRefused:
                pass
    assert accepted > 100


def test_filters_are_the_anded_comparisons_with_constants():
    (use,) = parsed(
        "FROM a.t WHERE 1 < t.a AND b IN ('x', 'y') AND (c = 1 OR c = 2) AND d > now() "
        "AND e BETWEEN 1 AND 2 AND s.f = 1 AND g = 'a' COLLATE nocase AND h = 1.5::DECIMAL(4, 1)"
    ).tables
    assert [(f.column, f.operator, *f.values) for f in use.filters] == [
        ("a", ">", "1"),
        ("b", "IN", "'x'", "'y'"),
        ("e", ">=", "1"),
        ("e", "<=", "2"),
        ("h", "=", "CAST(1.5 AS DECIMAL(4, 1))"),
    ]


def test_skipping_the_rows_that_fail_a_filter_never_changes_a_result():
    rng = random.Random(2)
    database = duckdb.connect(config={"threads": 1})
    database.execute("CREATE SCHEMA s")
    columns = {"s.t": ("k", "a"), "s.u": ("k", "b")}
    for name, own in columns.items():
        rows = ", ".join(f"({rng.randrange(5)}, {n})" for n in [*range(6), "NULL"])
        database.execute(f"CREATE TABLE {name} AS FROM (VALUES {rows}) v({', '.join(own)})")
    kinds = ["", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
    sources = [f"s.t {kind} JOIN s.u {on}" for kind in kinds for on in ("USING (k)", "ON a = b")]
    sources += ["s.t POSITIONAL JOIN s.u", "s.t ASOF JOIN s.u ON a >= b", "s.t NATURAL JOIN s.u"]
    sources += ["s.t t(a, k), s.u", "s.t u, s.u t", "s.t, (FROM s.u WHERE t.k > 1 LIMIT 2) u"]
    operands = ["a", "b", "k", "t.k", "u.k", "t.a"]
    tests = ["> 2", "= 1", "<= 1 + 2", "IN (1, 4)", "NOT IN (1)", "BETWEEN 2 AND 3", "IS NULL"]
    pruned = 0
    for _ in range(600):
        one, two = (f"{rng.choice(operands)} {rng.choice(tests)}" for _ in range(2))
        query = parsed(f"FROM {rng.choice(sources)} WHERE {one} {rng.choice(['AND', 'OR'])} {two}")
        edits = []
        for use in query.tables:
            kept = [
                f"{f.column} {f.operator} ({', '.join(f.values)})"
                for f in use.filters
                if f.column in columns[use.name]
            ]
            if kept:
                alias = "" if use.aliased else use.name[2:]
                edits.append((use.span, f"(FROM {use.name} WHERE {' AND '.join(kept)}) {alias}"))
        if not edits:
            continue
        try:
            expected = database.execute(query.text).fetchall()
        except duckdb.BinderException:
            continue
        actual = database.execute(query.spliced(edits)).fetchall()
        assert sorted(actual, key=repr) == sorted(expected, key=repr), query.text
        pruned += 1
    assert pruned > 30


SCHEMAS = {"s.t": ["Id", "a", "Größe x"], "s.u": ["id", "b"], "x.y.z.w.t": ["id", "c"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FROM S.T", ["s.t.Id", "s.t.a", "s.t.Größe x"]),
        ("SELECT a + B, count(*) FROM s.t JOIN s.u USING (id) GROUP BY ALL", ["s.t.a|s.u.b", ""]),
        ("WITH c(p, q) AS (FROM s.u) SELECT q, q + p AS r FROM c", ["s.u.b", "s.u.b|s.u.id"]),
        ("SELECT a FROM s.t UNION ALL SELECT b FROM s.u", ["s.t.a|s.u.b"]),
        ("SELECT a FROM s.t UNION BY NAME SELECT b, id a FROM s.u", ["s.t.a|s.u.id", "s.u.b"]),
        (
            "SELECT x.y.z.w.t.id, s.t.id, c FROM x.y.z.w.t, s.t",
            ["x.y.z.w.t.id", "s.t.Id", "x.y.z.w.t.c"],
        ),
        ("SELECT (SELECT max(b) FROM s.u WHERE u.id = t.id) FROM s.t", ["s.u.b"]),
        ("SELECT a.f AS p, p + 1 FROM s.t AT (VERSION => 1)", ["s.t.a", "s.t.a"]),
        ("SELECT * EXCLUDE (id) REPLACE (b + id AS b) FROM s.u", ["s.u.b|s.u.id"]),
        ("SELECT a.trim(), t.a.trim().concat(id) AS e FROM s.t", ["s.t.a", "s.t.a|s.t.Id"]),
        (
            "SELECT (a || id).len(), main.len(a), a.f.len() FROM s.t",
            ["s.t.a|s.t.Id", *["s.t.a"] * 2],
        ),
        ("SELECT a.list_filter(x -> x.len() > 1).len() FROM s.t", ["s.t.a"]),
        ("SELECT e FROM s.t, unnest(a) v(e)", ["s.t.a"]),
        ("SELECT q FROM s.u v(p, q)", ["s.u.b"]),
        ("SELECT list_transform(a, x -> x + id) FROM s.t", ["s.t.a|s.t.Id"]),
        ("SELECT sum(b) OVER w FROM s.u WINDOW w AS (ORDER BY id)", ["s.u.b|s.u.id"]),
        (
            "WITH RECURSIVE r(p, q) AS (FROM s.u UNION SELECT q, p FROM r) SELECT p FROM r",
            ["s.u.b|s.u.id"],
        ),
    ],
)
def test_output_columns_are_traced_to_their_sources(text, expected):
    outputs = [f"out{n}" for n in range(len(expected))]
    found = column_sources(parsed(text), SCHEMAS, outputs)
    assert [{".".join(pair) for pair in found[name]} for name in outputs] == [
        set(sources.split("|")) - {""} for sources in expected
    ]


@pytest.mark.parametrize(
    "text", ["PIVOT s.t ON a", "SELECT COLUMNS('a') FROM s.t", "FROM s.other", "SELECT t FROM s.t"]
)
def test_columns_that_cannot_be_traced_are_not_guessed(text):
    with pytest.raises(QueryRefused, match="cannot be followed"):
        column_sources(parsed(text), SCHEMAS, ["a"])
