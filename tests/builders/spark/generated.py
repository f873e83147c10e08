"""Seeded expressions, queries and regular expressions, on the table of edge values."""

import random
import re
from collections import defaultdict

from tests.builders.spark import calls, cases
from tests.builders.spark.edges import COLUMNS

_COLUMN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|(?<![\w.])([a-z])(?![\w.(])""")
# A last digit that may differ would grow in the next call, and a large count fill the memory.
_NOT_NESTED = re.compile(
    r"pow|\*\*|\^|cbrt|exp|sin|cos|tan|ln|log|degrees|radians|epoch\b|repeat|pad|range|series|->|"
    r"FOR|lambda|SELECT|FROM t|\bw\b|least|greatest|list_m"
)


class Generator:
    def __init__(self, engines, seed):
        self.chance, self.by_type = random.Random(seed), defaultdict(list)
        given = [*calls.scalar(engines.binds, 2, seed), *cases.EXPRESSIONS]
        given += [cast for cast in cases.CASTS if "(v " not in cast]
        self.pool = [each for each in given if not _NOT_NESTED.search(each)]
        for each in self.pool:
            self.by_type[engines.type_of(each).replace("WITH TIME ZONE", "TZ")].append(each)
        self.engines = engines

    def expression(self, depth=2, kind=None):
        """A call, some of whose columns are calls in turn."""

        def replaced(found):
            inner = found[1] in COLUMNS and COLUMNS[found[1]][0].replace("TZ", " TZ")
            if not (depth and self.by_type.get(inner) and self.chance.random() < 0.7):
                return found[0]
            return f"({self.expression(depth - 1, inner)})"

        return _COLUMN.sub(replaced, self.chance.choice(self.by_type[kind] if kind else self.pool))

    def expressions(self, count):
        return list(filter(self.engines.binds, (self.expression() for _ in range(count))))

    def query(self, depth=2):
        """It has the columns a and b, which are whole numbers, and c, which is text."""
        one = self.chance.choice
        if not depth:
            a, b = one(["k", "j", "y", "len(l)", "p.a"]), one(["j", "id % 5", "h['a']", "l[1]"])
            c = one(["c", "u[1]", "left(s, 1)", "b::VARCHAR"])
            some = f"id % {one([3, 7, 9, 999])} = 1"
            return f"SELECT {a} + 0::BIGINT AS a, {b} AS b, {c} AS c FROM t WHERE {some}"
        x, y = self.query(depth - 1), self.query(self.chance.randrange(depth))
        test = one(
            ["x.a > 0", "x.c <> 'a'", "x.b IS NULL", "x.a IN (1, x.b)", "NOT x.c < 'b'", "true"]
        )
        on = one(["x.a = y.b", "x.a IS NOT DISTINCT FROM y.a", "x.c = y.c AND x.b < y.b"])
        order = ", ".join(
            f"{c} {one(['', 'DESC', 'NULLS FIRST'])}" for c in self.chance.sample("abc", 3)
        )
        total = one(
            ["sum(b)", "count(b)", "count(DISTINCT c)", "min(b) FILTER (a > 0)", "bit_or(b)"]
        )
        ranked = one(["rank()", "dense_rank()", "sum(a)", "count(c)", "max(a)"])
        over = f"{ranked} OVER (PARTITION BY {one(['c', 'b', 'a > 0'])} ORDER BY {order})"
        inner = f"FROM ({y}) AS y WHERE {one(['y.b > 0', 'y.a = x.b', 'true'])}"
        holds = one(
            [
                f"x.a {one(['IN', 'NOT IN', '> ANY', '<> ALL'])} (SELECT y.b {inner})",
                f"EXISTS ({inner})",
            ]
        )
        sides, keys = (
            one(["", "LEFT", "RIGHT", "FULL"]),
            one(["a, c", "ROLLUP (a, c)", "CUBE (c, a)"]),
        )
        return one(
            [
                f"SELECT x.a, y.b, coalesce(x.c, y.c) AS c "
                f"FROM ({x}) x {sides} JOIN ({y}) y ON {on} WHERE {test}",
                f"SELECT a, y.b, x.c FROM ({x}) x {sides} JOIN ({y}) y USING (a)",
                f"SELECT * FROM ({x}) x {one(['SEMI', 'ANTI'])} JOIN ({y}) y ON {on}",
                f"({x}) {one(['UNION', 'EXCEPT', 'INTERSECT'])} {one(['', 'ALL'])} ({y})",
                f"SELECT a, {total} AS b, c FROM ({x}) x WHERE {test} "
                f"GROUP BY {keys} HAVING {one(['true', 'b > 1'])}",
                f"SELECT a, {over} AS b, c FROM ({x}) QUALIFY {over} {one(['< 3', 'IS NOT NULL'])}",
                f"SELECT {one(['', 'DISTINCT', 'DISTINCT ON (c)'])} * FROM ({x}) "
                f"ORDER BY {order} LIMIT 9",
                f"SELECT * FROM ({x}) x WHERE {one(['', 'NOT', f'{test} OR'])} {holds}",
                f"SELECT a, b, ({holds})::VARCHAR AS c FROM ({x}) x",
                f"SELECT a, (SELECT {one(['count(*)', 'max(y.b)'])} {inner}) AS b, c FROM ({x}) x",
                f"WITH w AS ({x}) SELECT unnest([a, b]) AS a, b, c FROM w UNION ALL FROM w",
            ]
        )

    def pattern(self, depth=2):
        one, parts = self.chance.choice, []
        for _ in range(self.chance.randint(1, 3)):
            atom = one(_ATOMS)
            if depth and self.chance.random() < 0.35:
                second = one(["", f"|{self.pattern(0)}"])
                atom = (
                    f"({one(['', '', '?:', '?i:', '?s:', '?U:'])}{self.pattern(depth - 1)}{second})"
                )
            parts.append(
                one(_PLACES) + atom + one(["", "", "", "*", "+", "?", "+?", "*?", "{1,2}"])
            )
        return "".join(parts) + one(["", "", "", "", "$", r"\b"])

    def matches(self, count):
        one, found = self.chance.choice, []
        for _ in range(count):
            pattern = self.pattern()
            group = int(bool(re.search(r"\((?!\?)", pattern)))
            call = one(
                [
                    "regexp_matches(s, '{}')",
                    "regexp_full_match(s, '{}', 'is')",
                    f"regexp_extract(s, '{{}}', {group})",
                    f"regexp_extract_all(s, '{{}}', {group})",
                    f"regexp_replace(s, '{{}}', '<\\{group}>', '{one(['', 'g'])}')",
                    "string_split_regex(s, '{}')",
                ]
            )
            found.append(call.format(pattern))
        return list(filter(self.engines.binds, found))


_ATOMS = [
    r"a",
    r"b",
    r"c",
    r",",
    r".",
    r".",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    r"\S",
    r"[a-c]",
    r"[^a]",
    r"[[:alpha:]]",
    r"[]a]",
    r"[a&&b]",
    r"\pL",
    r"\.",
    r"😀",
    r"S",
    r"é",
    r"\x61",
    r"\n",
]
_PLACES = [*[""] * 12, "^", r"\b", "(?m)^", "(?i)"]
