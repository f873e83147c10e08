"""What an edit reaches. None stands for "the rows may differ, or that cannot be told"."""

import pytest

from lakana.sql.impact import impact
from lakana.sql.parse import parse

COLUMNS = {"s.t": ["a", "b", "c"], "s.u": ["a", "d"]}
GROUPED = "SELECT a, sum(b) AS s FROM s.t GROUP BY ALL"

EDITS = [
    ("SELECT a FROM s.t", "select a, b + 1 AS n from s.t -- more", ("n", "")),
    ("SELECT a, b FROM s.t", "SELECT a, b + 1 AS b FROM s.t", ("", "b")),
    ("SELECT a, b FROM s.t", "SELECT a FROM s.t", ("", "b")),
    ("SELECT a, b, c FROM s.t", "SELECT b, a, c FROM s.t", ("", "ab")),
    ("WITH x AS (SELECT a FROM s.t) FROM x", "WITH x AS (SELECT a, b FROM s.t) FROM x", ("b", "")),
    (GROUPED, GROUPED.replace(" FROM", ", max(c) AS m FROM"), ("m", "")),
    (GROUPED, GROUPED.replace(" FROM", ", c FROM"), None),
    ("SELECT DISTINCT a FROM s.t", "SELECT DISTINCT a, b FROM s.t", None),
    ("SELECT a FROM s.t", "SELECT a, unnest([1, 2]) AS n FROM s.t", None),
    ("SELECT 1 AS a FROM s.t", "SELECT 1 AS a, count(*) AS n FROM s.t", None),
    ("SELECT a FROM s.t", "SELECT a FROM s.t WHERE b > 0", None),
    ("SELECT a FROM s.t", "SELECT t.a, d FROM s.t JOIN s.u USING (a)", None),
    ("SELECT a FROM s.t ORDER BY ALL LIMIT 1", "SELECT b, a FROM s.t ORDER BY ALL LIMIT 1", None),
    ("SELECT a FROM s.t ORDER BY 1 LIMIT 1", "SELECT b, a FROM s.t ORDER BY 1 LIMIT 1", None),
    ("SELECT 1.0 AS a FROM s.t", "SELECT 1.00 AS a FROM s.t", ("", "a")),
    ("SELECT 'x' AS a FROM s.t", "SELECT 'X' AS a FROM s.t", ("", "a")),
    ("SELECT a::INT AS a FROM s.t", "SELECT a::BIGINT AS a FROM s.t", ("", "a")),
]
# In s.t, b has other values and n is new.
READERS = [
    ("SELECT a, c FROM s.t", ("", "")),
    ("WITH x AS (FROM s.t) SELECT a, count(*) AS k FROM x GROUP BY a", ("", "")),
    ("SELECT a, b * 2 AS e FROM s.t", ("", "e")),
    ("FROM s.t", ("n", "b")),
    ("SELECT a, rank() OVER w AS r FROM s.t WINDOW w AS (ORDER BY b)", None),
    ("SELECT d, (SELECT max(b) FROM s.t WHERE t.a = u.a) AS m FROM s.u", ("", "m")),
    ("SELECT a FROM s.t WHERE b > 0", None),
    ("SELECT d FROM s.u WHERE a IN (SELECT b FROM s.t)", None),
    ("SELECT a FROM s.t QUALIFY row_number() OVER (ORDER BY b) = 1", None),
    ("SELECT count(*) AS k FROM (SELECT DISTINCT * FROM s.t)", None),
    ("SELECT t AS whole FROM s.t", None),
    ("SELECT #2 AS e FROM s.t", None),
    ("SELECT max(COLUMNS('b')) FROM s.t", None),
    ("SELECT y FROM s.t z(x, y)", None),
    ("SELECT a AS n, n + 1 AS e FROM s.t", ("", "e")),
]


def found(old, new, after, changed):
    queries = (parse(text, max_chars=1000) for text in (old, new))
    result = impact(*queries, COLUMNS, after, changed)
    return result and ("".join(sorted(result.added)), "".join(sorted(result.altered)))


@pytest.mark.parametrize(("old", "new", "expected"), EDITS)
def test_an_edit_adds_or_alters_just_these_columns(old, new, expected):
    assert found(old, new, COLUMNS, {}) == expected


@pytest.mark.parametrize(("query", "expected"), READERS)
def test_changed_columns_reach_just_these_of_a_reader(query, expected):
    after = COLUMNS | {"s.t": ["a", "b", "c", "n"]}
    assert found(query, query, after, {"s.t": {"b", "n"}}) == expected
