"""Random queries over relations that all have the columns k, g, v, d and f, so that they nest.

`{s}` and `{t}` are sources, and `{n}` a small number. Each result is decided by the rows alone, and
each f is a multiple of a quarter, whose sums are exact in any order.
"""

COLUMNS = "k, g, v, d, f"
_PAIRED = "a.k, b.g, a.v, b.d, a.f"
_EVERY = "g, v, d, f"

NESTING = [
    "SELECT * FROM {s} WHERE v > {n} OR k IS NULL",
    "SELECT k % 3 AS k, upper(g) AS g, v + 1 AS v, d, f FROM {s}",
    "SELECT NULL::INT AS k, g, v // 2 AS v, d, 0.5::DOUBLE AS f FROM {s}",
    "SELECT unnest([k, v]) AS k, g, v, d, f FROM {s}",
    "SELECT k, g, u.x AS v, d, f FROM {s}, unnest([v, {n}]) AS u (x)",
    "FROM {s} UNION ALL FROM {t}",
    "SELECT k, g, v FROM {s} UNION ALL BY NAME FROM {t}",
    "FROM {s} UNION FROM {t}",
    "WITH c (k, g) AS (FROM {s}) SELECT " + _PAIRED + " FROM c AS a JOIN c AS b ON a.k = b.v",
    "SELECT " + _PAIRED + " FROM {s} AS a JOIN {t} AS b ON a.k = b.k AND a.v <= b.v",
    "SELECT " + _PAIRED + " FROM {s} AS a, {t} AS b WHERE a.v = b.k AND a.g = b.g",
    "SELECT k, a.g, b.v, a.d, b.f FROM {s} AS a JOIN {t} AS b USING (k, g)",
    "SELECT " + _PAIRED + " FROM {s} AS a LEFT JOIN {t} AS b ON a.k = b.k AND b.v > {n}",
    "SELECT k, g, b.v, a.d, b.f FROM {s} AS a LEFT JOIN {t} AS b USING (k, g)",
    "SELECT " + _PAIRED + " FROM {s} AS a RIGHT JOIN {t} AS b ON a.k = b.v AND a.g = b.g",
    "SELECT a.k, b.g, c.v, b.d, a.f FROM {s} AS a LEFT JOIN {t} AS b ON a.k = b.v AND a.g = b.g "
    "LEFT JOIN {s} AS c ON c.k = b.k AND c.v = a.v",
    "SELECT a.* FROM {s} AS a LEFT JOIN {t} AS b ON a.k = b.v WHERE b.v IS NULL",
    "SELECT a.k, b.g, c.v, b.d, a.f FROM {s} AS a JOIN {t} AS b ON a.v = b.v AND a.g = b.g "
    "LEFT JOIN {s} AS c ON a.k = b.k AND c.k = a.k AND c.d = b.d",
    "SELECT " + _PAIRED + " FROM {s} AS a JOIN (SELECT v AS k, g, k AS v, d, f FROM {t}) AS b "
    "ON a.k = b.k AND (a.v = b.v OR a.g = b.g)",
    "SELECT " + _PAIRED + " FROM {s} AS a JOIN {t} AS b (v, g, k) ON a.k = b.k AND a.v = b.d * 10",
    "FROM {s} AS a SEMI JOIN {t} AS b ON a.k = b.v AND a.g <> b.g",
    "FROM {s} AS a ANTI JOIN {t} AS b USING (k, g)",
    "FROM {s} AS a ANTI JOIN {t} AS b ON a.k IS NOT DISTINCT FROM b.v AND b.k > {n}",
    "FROM {s} WHERE k IN (SELECT v FROM {t} WHERE k > {n})",
    "FROM {s} WHERE k NOT IN (SELECT v FROM {t} WHERE k = {n})",
    "FROM {s} WHERE v = 1 OR (k, g) IN (SELECT v, g FROM {t})",
    "FROM {s} WHERE k > ALL (SELECT v FROM {t} WHERE k = {n})",
    "FROM {s} WHERE k IN (SELECT k FROM {t} GROUP BY k HAVING count(*) > 2)",
    "FROM {s} AS a WHERE k IN (SELECT v FROM {t} AS b WHERE b.g = a.g)",
    "SELECT k, g, (k IN (SELECT v FROM {t} WHERE k = {n}))::INT AS v, d, f FROM {s}",
    "FROM {s} AS a WHERE EXISTS (FROM {t} AS b WHERE b.k = a.v AND b.g <> a.g)",
    "FROM {s} AS a WHERE NOT EXISTS (SELECT 1 FROM {t} AS b WHERE b.k = a.k AND b.v > a.v)",
    "FROM {s} AS a WHERE v >= (SELECT avg(v) FROM {t} AS b WHERE b.k = a.k)",
    "SELECT k, g, (SELECT count(*) FROM {t} AS b WHERE b.k = a.v)::INT AS v, d, f FROM {s} AS a",
    "SELECT DISTINCT k, g, v // 3 AS v, NULL::DECIMAL(9, 2) AS d, 1::DOUBLE AS f FROM {s}",
    "SELECT k, min(g) AS g, count(*)::INT AS v, sum(d) AS d, sum(f) AS f FROM {s} GROUP BY k",
    "SELECT k, g, sum(v)::INT AS v, max(d) AS d, min(f) AS f FROM {s} GROUP BY ALL",
    "SELECT a.k % 2 AS k, max(g) AS g, count(v) FILTER (d > 0)::INT AS v, min(d) AS d, max(f) AS f "
    "FROM {s} AS a GROUP BY 1 HAVING sum(v) > {n}",
    "SELECT count(*)::INT AS k, max(g) AS g, min(v) AS v, sum(d) AS d, sum(f) AS f FROM {s}",
    "SELECT k, string_agg(g, '' ORDER BY g)[:2] AS g, count(DISTINCT v)::INT AS v, max(d) AS d, "
    "quantile_disc(f, 0.5) AS f FROM {s} GROUP BY k",
    "FROM {s} QUALIFY row_number() OVER (PARTITION BY k ORDER BY " + _EVERY + ") = 1",
    "SELECT * EXCLUDE (r) FROM (SELECT *, rank() OVER (PARTITION BY k, g ORDER BY v DESC) AS r "
    "FROM {s}) WHERE r <= 2",
    "SELECT k, g, count(*) OVER w::INT AS v, sum(d) OVER (PARTITION BY g, v % 2) AS d, f FROM {s} "
    "WINDOW w AS (PARTITION BY v % 2 ORDER BY k)",
    "SELECT a.k, a.g, max(b.v) OVER (PARTITION BY a.k) AS v, a.d, b.f FROM {s} AS a, {t} AS b "
    "WHERE a.k = b.k AND a.v = b.v",
    "SELECT k, g, sum(sum(v)) OVER (PARTITION BY k)::INT AS v, sum(d) AS d, max(f) AS f "
    "FROM {s} GROUP BY k, g",
]

LAST = [
    "SELECT k, count(*), sum(v), sum(d), sum(f), min(g), max(v) FROM {s} GROUP BY k",
    "SELECT g, k, sum(v) AS v FROM {s} GROUP BY g, k ORDER BY v DESC, 1",
    "SELECT k, min(v) AS least FROM {s} GROUP BY k",
    "SELECT sum(v) AS total, count(v) AS n FROM {s}",
    "SELECT avg(v), avg(d), avg(f), avg(v) FILTER (k > 1) AS some FROM {s}",
    "SELECT g, avg(v) AS v, avg(d) AS d, sum(d) / count(*) AS each FROM {s} GROUP BY g",
    "SELECT count(*) AS n FROM {s} GROUP BY k",
    "SELECT k + 1 AS next, sum(v) AS v, next * 2 AS more FROM {s} WHERE next > 1 GROUP BY next "
    "HAVING v > {n}",
    "SELECT g, bool_or(v > {n}) AS any_, bool_and(v > 0) AS all_ FROM {s} GROUP BY g",
    "SELECT g, median(v), list(k ORDER BY k) AS ks, {{'n': count(*)}} AS s FROM {s} GROUP BY g",
    "SELECT DISTINCT g, k FROM {s}",
    "SELECT DISTINCT [k, v // 4] AS pair FROM {s}",
    "SELECT g FROM {s} GROUP BY g, k",
    "SELECT g FROM {s}",
    "SELECT lag(v) OVER (PARTITION BY k ORDER BY v) AS before FROM {s}",
]


def query(random, tables, depth):
    """Its text, and whether another may read it."""
    nests = random.random() < 0.65
    return _filled(random, random.choice(NESTING if nests else LAST), tables, depth), nests


def each_form(random, tables):
    for form in (*NESTING, *LAST):
        yield _filled(random, form, tables, 0), form in NESTING


def _filled(random, form, tables, depth):
    def source():
        if depth and random.random() < 0.6:
            return f"({_filled(random, random.choice(NESTING), tables, depth - 1)})"
        return random.choice(tables)

    return form.format(s=source(), t=source(), n=random.randrange(6))
