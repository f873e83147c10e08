"""Both engines give the same rows and columns, above all where their SQL differs."""

import pytest

pytestmark = [pytest.mark.spark, pytest.mark.timeout(900)]

ROWS = r"""
SELECT id, n::BIGINT n, x::DOUBLE x, m::DECIMAL(9,3) m, s, d::DATE d, t::TIMESTAMP t,
    t::TIMESTAMPTZ z, id % 2 AS g, {'a': id, 'b': s} AS p
FROM (VALUES
    (1, 7, 2.5, 2.5, 'Straße ΟΔΟΣ İ', '2024-01-31', '2024-03-31 23:59:59.999999'),
    (2, -7, -3.5, -2.5, ' a\b' || chr(160), '1500-02-28', '1969-12-31 00:00:00.5'),
    (3, 0, 1.005, 0.125, '', '2024-02-29', '2024-01-01'),
    (4, NULL, NULL, NULL, NULL, NULL, NULL),
    (5, 9007199254740993, 0, 999.995, '${x}''é😀', '2023-12-31', '2023-01-01 01:02:03')
) v(id, n, x, m, s, d, t)
"""
EXPRESSIONS = (
    r"""
n / 2; id / n; 0 / x; m / 3; n // 2; n % 2; m * 1.5; x * m; -n + 1; abs(m); pow(id, 2); sqrt(x)
x::INT; m::INT; (id * 0.5)::INT; (id / 2)::INT; x::DECIMAL(6,2); m::DECIMAL(6,2); n::VARCHAR
TRY_CAST(n AS INT); t::DATE; d::VARCHAR; round(x); round(x, 2); round(m, 2); floor(x); ceil(m)
s || id; concat(s, id, NULL); concat_ws('-', s, d); length(s); upper(s); lower(s); trim(s)
ltrim(s, ' a'); substring(s, 2, 3); left(s, 2); right(s, 2); replace(s, 'a', '\'); md5(s)
s LIKE '%\b%'; s NOT LIKE '_t%'; s ILIKE 's%'; starts_with(s, 'S'); contains(s, '${x}')
ends_with(s, '😀'); d - DATE '2024-01-01'; d + 1; d + INTERVAL 1 MONTH; t - INTERVAL '2 hours'
z + INTERVAL 1 DAY; date_trunc('week', t); date_trunc('month', z); year(d); extract(second FROM t)
date_diff('day', d, t); d > '2024-01-31'; t < TIMESTAMP '2024-01-01 00:00:01'; z < now()
greatest(n, 1); least(x, m); coalesce(n, 0); nullif(id, 1); n IN (7, NULL); n IS DISTINCT FROM 7
CASE WHEN n > 0 THEN m ELSE id END; (n > 0) IS NOT TRUE; id BETWEEN 2 AND 3; p.b; {'k': id}
row_number() OVER (ORDER BY n); rank() OVER (ORDER BY n DESC); lag(s) OVER (ORDER BY id)
sum(m) OVER (PARTITION BY g ORDER BY id); avg(id) OVER (); id NOT IN (SELECT g FROM raw.t)
date_part('month', d + 1); count() OVER ()
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
QUERIES = {
    "values": f"SELECT {', '.join(EXPRESSIONS)} FROM raw.t",
    "everything": "FROM raw.t",
    "sums": "SELECT g, sum(n), avg(m), count(*), count(DISTINCT s), min(s), max(t), bool_or(n > 0),"
    " count(*) FILTER (n > 0) FROM raw.t GROUP BY ALL HAVING count(*) > 1",
    "nulls_last": "SELECT id, n FROM raw.t ORDER BY n LIMIT 2",
    "latest": "SELECT id, id / 2 AS h, h + 1 AS k FROM raw.t "
    "QUALIFY row_number() OVER (PARTITION BY g ORDER BY id DESC) = 1",
    "shadowed": "SELECT id, -n AS n, rank() OVER (ORDER BY id) AS r FROM raw.t "
    "QUALIFY rank() OVER (ORDER BY n) < 3 AND r > 2 AND g = 1",
    "joined": "WITH b AS (SELECT id / 2 AS half, id FROM raw.t) "
    "SELECT * EXCLUDE (p), half::INT AS w FROM b JOIN raw.t USING (id) WHERE raw.t.g = 1",
    "sets": "SELECT id FROM raw.t AS a ANTI JOIN raw.t AS b ON a.id = b.n + 1 "
    "UNION ALL (FROM (VALUES (8), (9)) v(i) EXCEPT SELECT 9)".replace("SELECT id", "SELECT a.id"),
    "total_of_none": "SELECT 'all' AS g, count(*) AS n FROM raw.t WHERE false GROUP BY ALL "
    "UNION ALL SELECT s, id FROM raw.t QUALIFY rank() OVER (ORDER BY id) = 1",
    "odd_names": 'SELECT 1 "net amt", 2 "a.b", 3 "order", 4 "größe", 5 "a`b", count(*)',
    "empty": "SELECT id FROM raw.t WHERE false",
    "through_a_view": "SELECT half::INT AS whole FROM raw.halves",
}


def test_both_engines_give_the_same_tables(on_spark, client, outside_rows):
    on_spark.asset("raw.t", ROWS, engine="duckdb")
    on_spark.asset("raw.halves", "SELECT id / 2 AS half FROM raw.t", materialize="view")
    for name, sql in QUERIES.items():
        on_spark.asset(f"spark.{name}", sql).asset(f"duck.{name}", sql, engine="duckdb")
    run = on_spark.build()
    assert [(task.asset, task.error_message) for task in run.tasks if task.error_message] == []
    differences = {}
    for name in QUERIES:
        ours, theirs = (client.tables.get(None, f"{side}.{name}") for side in ("spark", "duck"))
        assert ours.columns == theirs.columns
        got, wanted = (sorted(outside_rows(t.metadata_location), key=repr) for t in (ours, theirs))
        assert len(got) == len(wanted), name
        for index, column in enumerate(ours.columns):
            cells = [sorted(repr(row[index]) for row in rows) for rows in (got, wanted)]
            if cells[0] != cells[1]:
                differences[name, column.name] = cells
        assert differences or repr(got) == repr(wanted)
    assert differences == {}
    assert len(on_spark.rows("FROM spark.everything WHERE p.a > 0")) == 5
