"""SQL on the table of edge values that is no plain call of a function."""

import itertools

from tests.builders.spark.edges import COLUMNS


def _each(text):
    return [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]


EXPRESSIONS = _each(r"""
f = 0.1; f = i; m = w; n < x; m = '2.5004'; d > '2024-01-31'; d = t; t < z
z >= '2024-03-31 03:30:00+02'; k IN (7, NULL); k NOT IN (1, 2.5); c IN ('a', 'b')
d BETWEEN '2000-01-01' AND t; x IS DISTINCT FROM f; s < c; s > chr(65533); o < '\x80'::BLOB
b IS NOT TRUE; NOT k; b AND k > 0 OR NULL; x = 0; x > 1e308; l < [1, 2]; l = [NULL]; q = [0, 0]
p < {'a': 1, 'b c': 'b'}; p = p; (k, j) < (j, NULL); g > [[1]]; (k, j) IN ((1, 1), (0, NULL))
to_months(k) + to_days(j) > to_hours(720 * j); t - z > INTERVAL 1 HOUR
CASE WHEN b THEN m WHEN k > 0 THEN k END; CASE k WHEN 1 THEN d ELSE '2020-01-01' END
if(b, f, n); coalesce(x, m, 0); coalesce(l, [1.5]); ifnull(p, {'a': 2.5, 'b c': NULL})
nullif(k, 1.0); NULL::INT; k + NULL; y + 1; -k ** 2; k + j * 2 // 3; 1e3; 0.10
12345678901234567890123; '\xAA'::BLOB; 'é${x}''\'; DATE '1500-02-28' + k
TIMESTAMP '2024-01-01 10:00' + INTERVAL (k) DAY; z - INTERVAL '1 month 2.5 seconds'
extract(year FROM d); t AT TIME ZONE 'Asia/Kolkata'; trim(LEADING 'a' FROM s)
position('b' IN s); substring(s FROM 2 FOR 3); s.upper().replace('A', c); s NOT LIKE '_t%'
s SIMILAR TO 'a.*'; s !~ '^a'; p.a; p['b c']; t.p."B C"; e[1].value; h['a']; h.b; h[c]; l[k]
l[:2]; l[-2:]; g[1][1]; s[2:3]; s[-1]; {'k': k, 'a{0}`': [s]}; struct_pack(k, z := x)
struct_insert(p, n := 1); MAP {'a': k, 'b': m}; []::INT[]; ARRAY[k, m]; [s, NULL]; k IN l
k = ANY(l); k > ALL(l); [v * 2 FOR v IN l IF v > 0]; l || [k]
list_transform(g, a -> list_transform(a, (b, n) -> b * n + k + len(a)))
list_filter(u, lambda v, n: n > 1 OR v = 'a'); l::VARCHAR[]; q::FLOAT[]; g::DOUBLE[][]
p::STRUCT("b c" VARCHAR, a DECIMAL(5,1)); h::MAP(VARCHAR, DOUBLE)
list_transform(l, a -> list_transform(l, a -> list_transform(l, b -> a - b)))
w IN (1::DECIMAL(38,2), NULL); 1 / round(x); 1 / round(x, 1); 1 / ceil(x); 1 / floor(x)
1 / trunc(x); -w; abs(-w); row(k, s)::STRUCT(a BIGINT, b VARCHAR); current_date - 1 < today()
year(current_timestamp) > 2020
k / 2 / 3 / 4 / 5 / 6 / 7 / 8 / 9 / 10 / 11 / 12 / 13 / 14 / 15 / 16 / 17 / 18 / 19 / 20 / 21 / 22
id IN (SELECT k FROM t); k NOT IN (SELECT j FROM t WHERE j > 2)
k IN (SELECT j FROM t WHERE false); k > ALL (SELECT j FROM t WHERE j < 3)
(k, j) IN (SELECT j, k FROM t WHERE id < 20); (SELECT max(m) FROM t)
(SELECT count(*) FROM t AS r WHERE r.k = t.i); EXISTS (FROM t AS r WHERE r.k = t.j + 1)
""")
HALVES = [  # values that look like ties, as half of a price does
    f"list_transform(range(-300, 300), h -> {call.format(f'((id * 601 + h + 0.5) / {unit})')})"
    for unit, calls in {
        "1e2": "round({}, 2); round({}::FLOAT, 2); {}::DECIMAL(18, 2); {}::FLOAT::DECIMAL(18, 2)",
        "1e1": "round({}, 1); round(({} * 10)::FLOAT); ({} * 10)::BIGINT; round({} * 1000, -2)",
        "1e12": "round({}, 12) * 1e12; {}::DECIMAL(38, 12)",
        "1e22": "round({}, 22) * 1e22",
        "1e25": "round({}, 25) * 1e25",
    }.items()
    for call in _each(calls)
]
EXPRESSIONS += HALVES
EXPRESSIONS += [
    f"(d || ' 23:59:00{zone}')::{kind}"
    for zone in ("-08", "+0530", "+14:00", " UTC")
    for kind in ("DATE", "TIMESTAMPTZ")
]
EXPRESSIONS += [f"{name}(t - INTERVAL 500 MICROSECOND)" for name in ("epoch_ms", "millisecond")]
EXPRESSIONS += [
    "greatest(p, {'a': k, 'b c': c})",
    "least(l, [k], NULL)",
    "least(t - z, to_days(k))",
]
EXPRESSIONS += ["(k || 'e3')::DOUBLE", "(k || 'e999')::FLOAT", "(m || 'E+2')::DECIMAL(18,0)"]
EXPRESSIONS += _each("""
round(NULL); round(NULL, 1); l <> [1, NULL, 1]; (k, j) = (1, NULL); l = (SELECT max(l) FROM t)
upper((SELECT max(s) FROM t WHERE s LIKE 'S%')); upper((SELECT s FROM t WHERE false))
CASE WHEN k > 100 THEN (1 // 0)::BIGINT END; list_transform(u, s -> s.upper() || s)
list_transform([{'a': 9}], p -> p.a + p['a']); if(b, {'a': k, 'z': 1}, {'z': 2, 'a': j})
coalesce(1, 1, y)
""")
EXPRESSIONS += _each("""
l < (SELECT max(l) FROM t); l IN ((SELECT max(l) FROM t), [1]); (SELECT min(j) + 6 FROM t) = ANY(l)
greatest(l, (SELECT min(l) FROM t r WHERE r.k = t.j)); list_contains([true], k IN (SELECT j FROM t))
list_transform((SELECT max(l) FROM t), v -> v + k); upper((SELECT min(s) FROM t WHERE s > 'z'))
((SELECT max(r.k) FROM t r WHERE r.j = t.j), j) IN (SELECT k, j FROM t WHERE id < 20)
CASE WHEN '' = '' THEN d ELSE ''::DATE END; o = v; TRY_CAST(replace(s, chr(92), '') AS BLOB)
""")
_BEFORE_1970 = "TIMESTAMPTZ '1969-12-01' - to_microseconds(id * 97)"
EXPRESSIONS += [f"({_BEFORE_1970}) - (TIMESTAMPTZ '1969-12-01' - to_days(k) - to_seconds(j / 999))"]
_PLAIN = {name: kind for name, (kind, _) in COLUMNS.items() if name not in "jkscoluqgpeh"}
_TARGETS = dict.fromkeys([*_PLAIN.values(), "HUGEINT", "DECIMAL(6,2)"])
CASTS = [
    f"{cast}({name} AS {kind})"
    for cast, name, kind in itertools.product(("CAST", "TRY_CAST"), _PLAIN, _TARGETS)
    if (kind != _PLAIN[name] and (name in "dtz") == kind.startswith(("DATE", "TIME")))
    or name == "v"
    or kind == "VARCHAR"
    if not (name in "xf" and kind == "VARCHAR")
]
WINDOWS = _each("""
row_number() OVER (ORDER BY x, id); rank() OVER (ORDER BY x DESC)
dense_rank() OVER (ORDER BY s NULLS FIRST); percent_rank() OVER (PARTITION BY b ORDER BY l)
cume_dist() OVER (ORDER BY p DESC); ntile(7) OVER w; lag(s) OVER w; lead(k, 2, 0.5) OVER w
lag(k, -1, j) OVER w; lag(k, 0) OVER w; lead(k IGNORE NULLS) OVER w; first_value(k) OVER w
last_value(k IGNORE NULLS) OVER w; nth_value(h, 3) OVER w; last(k) OVER w
sum(m) OVER (ORDER BY k); count(*) OVER (); sum(k) FILTER (b) OVER w
list(k) OVER (w ROWS 2 PRECEDING); avg(k) OVER (w ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING)
max(s) OVER (PARTITION BY x, q)
count(*) OVER (ORDER BY k RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING); string_agg(c, '-') OVER w
count(*) OVER (ORDER BY m DESC RANGE 1.5 PRECEDING)
count(k) OVER (ORDER BY x RANGE 1 PRECEDING)
sum(k) OVER (ORDER BY d RANGE BETWEEN INTERVAL 30 DAY PRECEDING AND UNBOUNDED FOLLOWING)
k / sum(k) OVER (PARTITION BY b); median(k) OVER (PARTITION BY j); min(l) OVER w
sum(k) OVER (ORDER BY d RANGE 30 PRECEDING); median(w) OVER (w ROWS 3 PRECEDING)
count(*) OVER (ORDER BY (id / 10)::FLOAT RANGE BETWEEN 0.1 PRECEDING AND 0.3 FOLLOWING)
lag(k, abs(-2)) OVER w; ntile(coalesce(NULL, 2)) OVER w; sum(k) OVER (w ROWS 5 % 3 PRECEDING)
""")
AGGREGATES = _each("""
count(DISTINCT x); count(DISTINCT q); sum(DISTINCT k); avg(DISTINCT m); count(*) FILTER (b)
sum(k) FILTER (false); list(k ORDER BY x DESC, id); list(s ORDER BY id) FILTER (b)
list(DISTINCT c ORDER BY c NULLS FIRST); string_agg(DISTINCT c, '' ORDER BY c DESC)
list_sort(list(x + 1)); first(k ORDER BY l, id) FILTER (b); any_value(j); avg(0.1 + 0 * j) = 0.1
max(k) - min(k) + j; list(h ORDER BY id); median(DISTINCT k); count(DISTINCT (k, b))
max(DISTINCT l); count(DISTINCT h); arg_min_null(k, 1) FILTER (id = 50); median(w); median(r)
median(-m::DECIMAL(30,3)); median((n // 10)::DECIMAL(18,0)); median(n::DECIMAL(38,9) * 1234567)
""")
_QUERIES = """
FROM t;
SELECT * EXCLUDE (s, c) REPLACE (-k AS k) RENAME (j AS jj) FROM t WHERE b;
SELECT p.*, unnest(p), id / 2 AS half, half + 1 AS more FROM t WHERE more > 3;
SELECT id, -k AS k FROM t ORDER BY k, id LIMIT 9 OFFSET 2;
SELECT id, -k AS k FROM t ORDER BY k + 0 DESC NULLS FIRST, 1 LIMIT 19;
SELECT k, j FROM t ORDER BY ALL DESC LIMIT 7;
SELECT DISTINCT k, b FROM t ORDER BY 1, b LIMIT 5;
SELECT DISTINCT l, p FROM t;
SELECT DISTINCT ON (k % 3, b) id, h FROM t ORDER BY x DESC, id;
SELECT k // 2 AS k, count(*), k + 1 FROM t GROUP BY k HAVING k > 0;
SELECT j, -sum(k) AS k FROM t GROUP BY 1 HAVING k < 0 AND max(k) > 1;
SELECT (k + j) * 2 + 1, k + j, upper(c) AS up, sum(m) FROM t GROUP BY k + j, (k + j) * 2, up;
SELECT 'all', count(*) FROM t WHERE false GROUP BY ALL;
SELECT 'all', p.a, count(*), sum(k) / 2 FROM t GROUP BY ALL;
SELECT b, k % 2, grouping(b, k % 2), grouping(b), count(*), max(b) FROM t GROUP BY CUBE (b, k % 2);
SELECT b, count(*) FROM t WHERE false GROUP BY ROLLUP (b);
SELECT b, j, grouping(j), sum(j) FROM t GROUP BY GROUPING SETS ((b), (j), (b), ());
SELECT 1 FROM t HAVING count(*) > 0;
SELECT j, sum(sum(k)) OVER (ORDER BY j) FROM t GROUP BY j QUALIFY rank() OVER (ORDER BY j) > 2;
SELECT id, -k AS k, rank() OVER (ORDER BY id) AS place FROM t QUALIFY rank() OVER (ORDER BY k) <
    30 AND place > 2 ORDER BY id LIMIT 4;
SELECT id, unnest(l), unnest(u) || '!' FROM t;
SELECT j, unnest(list(k ORDER BY id)[:2]) FROM t GROUP BY j;
SELECT id, v, n.* FROM t, unnest(u) AS n(w, place) WHERE id < 30;
SELECT id, n.* FROM t LEFT JOIN unnest(e) WITH ORDINALITY AS n ON true;
SELECT step, days.* FROM range(9, 0, -4) AS step, generate_series(DATE '2024-01-01', DATE
    '2024-01-03', INTERVAL 1 DAY) AS days;
SELECT id, n.* FROM t, generate_series(1, j) AS n(step);
SELECT id, twice FROM t, LATERAL (SELECT k * 2 AS twice) WHERE twice > 0;
SELECT * FROM (SELECT id, k FROM t) FULL JOIN (SELECT m AS k, id FROM t WHERE id < 9) USING (k);
SELECT k, a.k, z.k FROM (SELECT k FROM t WHERE id < 9) a RIGHT JOIN (SELECT m AS k FROM t) z USING
    (k);
SELECT * FROM (SELECT id, k, j FROM t) NATURAL JOIN (SELECT k, j, s FROM t);
SELECT a.id FROM t AS a ANTI JOIN t AS z ON a.k = z.j + 1 SEMI JOIN t ON t.x = a.f;
SELECT a.id, z.id, t.id FROM t AS a LEFT JOIN (t AS z JOIN t ON z.id = t.k) ON a.id = z.id + 1 AND
    a.b;
SELECT id FROM t WHERE k NOT IN (SELECT j FROM t) OR k IN (SELECT j FROM t WHERE b);
SELECT id FROM t WHERE k NOT IN (SELECT j FROM t WHERE j > 0) AND (k, j) NOT IN (SELECT j, k FROM
    t WHERE id < 4);
SELECT id FROM t WHERE NOT EXISTS (SELECT * FROM t AS z WHERE z.k = t.j AND z.id > t.id);
SELECT k FROM t UNION SELECT m FROM t EXCEPT SELECT 1 ORDER BY k LIMIT 6;
SELECT k, c FROM t EXCEPT ALL (SELECT j, c FROM t INTERSECT ALL SELECT k, c FROM t);
SELECT k, d FROM t UNION ALL SELECT '007', NULL UNION ALL BY NAME SELECT 1 AS other, 'x' AS K;
WITH t(a) AS (SELECT k, j FROM t), z AS (WITH t AS (SELECT a + 1 AS a FROM t) FROM t), unused AS
    (SELECT 1) SELECT z.a, count(*) FROM z JOIN t ON z.a = t.j WHERE z.a IN (FROM z) GROUP BY ALL;
SELECT a_1, col2 FROM (SELECT 1 AS a, 2 AS a), (VALUES (1, 'a', [1]), (2.5, NULL, [2.5]));
SELECT 1 "net amt", 2 "a.b", 3 "order", 4 "größe", 5 "a`b", count(*);
SELECT (SELECT max(j) FROM t) + k, count(*) FROM t GROUP BY (select MAX(J) FROM T) + t.k;
SELECT k IN (SELECT j FROM t WHERE j > 0), count(*) FROM t GROUP BY 1 HAVING k IN (SELECT j FROM t
    WHERE j > 0) ORDER BY k IN (SELECT j FROM t WHERE j > 0);
SELECT (SELECT max(j) FROM t r WHERE r.k = a.k), count(*) FROM t a GROUP BY ROLLUP ((SELECT max(j)
    FROM t r WHERE r.k = a.k));
SELECT (SELECT count(DISTINCT k) FROM t), (SELECT count(k) FROM t), (SELECT count(k) FROM t);
SELECT j, (SELECT count(*) + max(a.j) FROM t r) FROM t a GROUP BY j HAVING EXISTS (FROM t r WHERE
    r.j > max(a.j));
SELECT 'all' AS a, 'all' || j, max('all') FROM t WHERE c <> 'all' GROUP BY ROLLUP (a), j;
SELECT 'all' AS a, b, count(*) FROM t GROUP BY a, ROLLUP (b);
SELECT upper(c) AS c, count(*) FROM t GROUP BY upper(c) HAVING c <> 'A';
SELECT k + 1 AS k, count(*) FROM t GROUP BY k + 1 HAVING k + 1 > 2 AND t.k + 1 < 9;
SELECT cardinality(h), count(*) FROM (SELECT h FROM t UNION ALL SELECT MAP {'a': 2, 'b': NULL, '':
    0}) GROUP BY ROLLUP (h);
SELECT DISTINCT k AS a, c FROM t ORDER BY abs(a), lower(c), a, c LIMIT 7;
SELECT count(*) FROM (SELECT DISTINCT x FROM t ORDER BY 1 / x);
SELECT id FROM t ORDER BY id LIMIT CASE WHEN 'dev' = 'prod' THEN 3 ELSE greatest(4, 2) END;
(SELECT k FROM t ORDER BY id LIMIT 3) ORDER BY 1;
((SELECT id FROM t ORDER BY id DESC LIMIT 9 OFFSET 1) LIMIT 5 OFFSET 2) ORDER BY k, id LIMIT 2;
(SELECT k FROM t UNION SELECT j FROM t ORDER BY 1 LIMIT 4) ORDER BY 1 DESC LIMIT 2;
SELECT a.id, r.id FROM t a, t r LEFT JOIN t y ON y.id = a.id AND y.b WHERE a.id = r.k;
SELECT * FROM (SELECT id FROM t) JOIN (SELECT id FROM t) USING (id, ID);
FROM (VALUES (1, 2::TINYINT), (2::TINYINT, 1));
SELECT (a, a) IN (SELECT id, id FROM t) FROM (SELECT id AS a FROM t UNION ALL SELECT id + 9 FROM t);
SELECT j, (SELECT count(*) FROM t r WHERE r.k = a.j) FROM t a GROUP BY ROLLUP (j);
SELECT a.id, r.id FROM t a JOIN t r ON a.q = r.q AND a.p = r.p;
SELECT id FROM t ORDER BY id LIMIT CASE WHEN 'dev' IN ('dev', 'ci') AND NOT 'a' LIKE 'b%' AND 1
    BETWEEN 0 AND 2 AND 1 NOT IN (2) OR NULL IS NOT NULL THEN length('abc') ELSE round(9.5) END;
SELECT id FROM t ORDER BY (SELECT max(l) FROM t r WHERE r.k = t.k), id LIMIT 5;
SELECT k, max(l) FROM t GROUP BY k HAVING max(l) < (SELECT max(l) FROM t);
SELECT a.id, t.id FROM t a JOIN t ON a.k = t.j AND a.l < (SELECT max(l) FROM t);
SELECT list_transform(e, r -> r.value) FROM (SELECT e, 7 AS value FROM t) r
"""
QUERIES = _QUERIES.split(";")
_CHAIN = "".join(f", c{n + 1} AS (SELECT id, k FROM c{n} WHERE id > {n})" for n in range(60))
QUERIES += [f"WITH c0 AS (FROM t){_CHAIN} FROM c60"]


def chain(links, count, first="k"):
    return " ".join([first, *itertools.islice(itertools.cycle(_each(links)), count)])


CHAINS = [
    f"SELECT id, {chain('+ k; - j * 2; + m', 280)} FROM t",
    f"SELECT id, {chain('+ 1e16; + j; - 1e16', 120)} FROM t",  # whose order shows
    "SELECT id, " + chain("|| ')'; || c", 200, "c") + " FROM t",
    f"SELECT {chain('+ j', 90)} + 1, sum({chain('- j', 81)}) FROM t GROUP BY {chain('+ j', 90)}",
    f"FROM (VALUES ({chain('+ 2', 80, '1')}))",
]

_ZONED = [
    f"2024-07-31 23:50:30.5{zone}"
    for zone in (
        " Europe/Berlin",
        " America/Port-au-Prince",
        " Etc/GMT+5",
        " PST",
        " GMT",
        " UTC+2",
    )
]
_MOMENTS = _each("""
12024-01-31; -0044-03-15 10:20:30; 2024-01-31 1:2:3; 2024-01-31 10:2; 2024-01-31 10:20:30.
2024-01-31T10:20:30.1234567891234; 2024-01-31 10:20:30+18:00; 2024-01-31 10:20:30-02:30:15
2024-10-27 02:30:00 Europe/Berlin; 2024-03-31 02:30:00 CET; 2023-02-29 10:20:30 CET; soon
2024/03/10; 2024/3/1 10:20:30.5; 2024 03 10T10:20Z; 2024/03/10  10:20+02; 2024/03-10; 10/03/2024
002024-03-10; 123456-03-10; 0000-00-00; 2024-13-01; 2024/02/30; 2024-03-10 10:20:30 GMT+0530
""")
_MOMENTS += ["2024-03-10 10:20:30\r", "2024-03-10 10:20:30 \t"]
_EXPONENTS = _each("1e-1; -9.995E-3; 1.5e02; .5e0001; 1.0E+10; 1.2345678901234567890E10; 1e40; e")
_EXPONENTS += _each("""
1e2; 5.; .5; -2.5e0; 0E+12; 0e-10; 1284e-1; 7.0195e2; -97.115e1; 1234567e-1; .06069e4; .001e2
4.643063801955454676e14; 1e1000; 1e-1000
""")
TEXTS = {
    "DATE": [*_ZONED, *_MOMENTS, "2024-01-31 10:20 -0800", "2024-01-31 24:00:00"],
    "TIMESTAMP": [*_ZONED, *_MOMENTS, "2024-01-31 10:20:30 Nowhere/Land"],
    "TIMESTAMPTZ": [*_ZONED, *_MOMENTS],
    **dict.fromkeys(("DECIMAL(18,3)", "DECIMAL(4,1)", "DECIMAL(4,3)"), _EXPONENTS),
    **dict.fromkeys(("TINYINT", "BIGINT"), tuple(each for each in _EXPONENTS if len(each) < 24)),
    "DOUBLE": [*_EXPONENTS, "9e10000", "+NaN"],
    "HUGEINT": ["1e30", f"{10**21}.5"],
}
"""Unusual texts that both engines read alike as each type, or cannot read."""
OTHER_TEXTS = [
    ("2024-01-31 (BC)", "DATE"),
    ("2024-01-31 ", "TIMESTAMP"),
    ("2024-07-31 23:50:30 UTC+0230", "TIMESTAMPTZ"),
    ("2024-07-31 23:50:30 UTC+05:30", "TIMESTAMPTZ"),
    ("+-5", "DOUBLE"),
    (f"{10**19}e-5", "BIGINT"),
    ("1_000", "INTEGER"),
    ("1.5e38", "HUGEINT"),
]
"""Those of which Spark's own cast would make something else than DuckDB's."""
