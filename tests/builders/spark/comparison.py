"""Running the same SQL on both engines, many expressions to a query.

An asset for each would take hours, so this calls the translation itself.
"""

import math
import re
from collections import Counter
from contextlib import suppress

import duckdb
import pyarrow as pa

from lakana.builders.spark import translation
from lakana.sql import parse

_IN_A_QUERY = 40


class Engines:
    """Both have the table `t`. A method gives what differs, and counts what it compared."""

    def __init__(self, spark, rows, folder):
        self.spark, self.duck, self.counts = spark, duckdb.connect(), Counter()
        self.refusals, self.failures = {}, {}
        """What the translation refused, and where only Spark failed."""
        self.duck.execute(
            "SET TimeZone = 'UTC'; SET lambda_syntax = 'ENABLE_SINGLE_ARROW'; SET threads = 1;"
            f"CREATE TABLE t AS {rows}; COPY t TO '{folder}/t.parquet'"
        )
        self.view = translation.View("edges", self._columns("FROM t"))
        spark.read.parquet(f"{folder}/t.parquet").createOrReplaceTempView("edges")
        self.ids = [n for (n,) in self.duck.sql("SELECT id FROM t ORDER BY id").fetchall()]

    def type_of(self, expression, rest="FROM t"):
        return self._columns(f"SELECT {expression} {rest}")[0][1]

    def binds(self, expression):
        with suppress(duckdb.Error):
            return bool(self.type_of(expression))
        return False

    def queries(self, queries):
        differences = {}
        for sql in queries:
            if self._is_admitted(sql, sql):
                try:
                    got = self._on_spark(sql)
                except Exception as error:
                    self.failures[sql] = _cause(error)
                    continue
                wanted = rows_of(self.duck.sql(sql).to_arrow_table())
                self.counts.update(queries=1, rows=len(wanted))
                if found := difference(got, wanted):
                    differences[sql] = found
        return differences

    def expressions(self, expressions, rest="FROM t", key="id"):
        """A row on which DuckDB fails is left out, and is for `that_fail`."""
        wanted = {}
        for each in expressions:
            if self.type_of(each, rest) == "INTERVAL":  # which Arrow would bend
                each = f"list_transform([{each}], i -> [year(i) * 12 + month(i), day(i), epoch(i)])"
            if self._is_admitted(each, f"SELECT {each} {rest}"):
                wanted[each] = self._on_duckdb(each, rest, key)
        names, differences = [name for name, cells in wanted.items() if cells], {}
        for start in range(0, len(names), _IN_A_QUERY):
            some = {name: wanted[name] for name in names[start : start + _IN_A_QUERY]}
            differences |= self._compared(some, rest, key)
        return differences

    def that_fail(self, expressions):
        """Those that give a value on Spark, for the first row on which DuckDB fails."""
        lenient = {}
        for each in expressions:
            if self._is_admitted(each, f"SELECT {each} FROM t"):
                for row in sorted(set(self.ids) - self._on_duckdb(each, "FROM t", "id").keys())[:1]:
                    self.counts.update(errors=1)
                    with suppress(Exception):
                        lenient[each] = (
                            row,
                            self._on_spark(f"SELECT {each} FROM t WHERE id = {row}"),
                        )
        return lenient

    def _compared(self, wanted, rest, key):
        def where_duckdb_can(expression):
            if rest != "FROM t" or not (left_out := set(self.ids) - wanted[expression].keys()):
                return expression
            return f"CASE WHEN id NOT IN ({', '.join(map(str, left_out))}) THEN {expression} END"

        try:
            got = self._on_spark(f"SELECT {key}, {', '.join(map(where_duckdb_can, wanted))} {rest}")
        except Exception as error:
            if len(names := list(wanted)) == 1:
                self.failures[names[0]] = _cause(error)
                return {}
            first, second = ({n: wanted[n] for n in names[side::2]} for side in (0, 1))
            return self._compared(first, rest, key) | self._compared(second, rest, key)
        differences = {}
        for index, (name, cells) in enumerate(wanted.items(), start=1):
            self.counts.update(expressions=1, values=len(cells))
            ours = {row[0]: row[index] for row in got}
            is_float = self.type_of(name, rest) == "FLOAT"
            tolerance = 2e-7 if is_float else 1e-13
            if wrong := [
                (n, ours[n], v) for n, v in cells.items() if not _same(ours[n], v, tolerance)
            ]:
                differences[name] = wrong[:3]
        return differences

    def _on_duckdb(self, expression, rest, key):
        sql = f"SELECT {key}, {expression} {rest}"
        with suppress(duckdb.Error, OSError):
            return dict(rows_of(self.duck.sql(sql).to_arrow_table()))
        if rest != "FROM t":  # TRY takes no aggregate
            return {}
        tried = f"SELECT id, TRY([{expression}]) FROM t"
        return {n: held[0] for n, held in rows_of(self.duck.sql(tried).to_arrow_table()) if held}

    def _is_admitted(self, name, sql):
        try:
            self._translated(sql)
        except translation.Untranslatable as error:
            self.refusals[name] = error.what
        return name not in self.refusals

    def _columns(self, sql):
        rows = self.duck.sql(sql)
        return list(zip(rows.columns, map(str, rows.types), strict=True))

    def _translated(self, sql):
        query = parse.parse(sql, max_chars=10**6)
        translation.vet(query)
        return translation.translate(query, [self.view] * len(query.tables), self._columns(sql))

    def _on_spark(self, sql):
        frame = self.spark.sql(self._translated(sql))
        return rows_of(frame.toDF(*(f"c{n}" for n in range(len(frame.columns)))).toArrow())


def difference(got, wanted):
    """The counts and the first rows that differ, in whatever order they came."""
    pairs = zip(sorted(got, key=_roughly), sorted(wanted, key=_roughly), strict=False)
    first = next((pair for pair in pairs if not _same(*pair)), None)
    return (len(got), len(wanted), first) if first or len(got) != len(wanted) else None


def rows_of(table):
    return list(zip(*map(_cells, table.columns), strict=True))


def _cells(column):
    try:
        return column.to_pylist()
    except (OverflowError, ValueError):  # a year that Python lacks
        return column.cast(_counted(column.type)).to_pylist()


def _counted(kind):
    if pa.types.is_list(kind):
        return pa.list_(_counted(kind.value_type))
    return pa.int32() if pa.types.is_date(kind) else pa.int64()


def _same(a, b, tolerance=1e-13):
    if isinstance(a, dict) and isinstance(b, dict):
        a, b = list(a.items()), list(b.items())
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(_same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return repr(a) == repr(b) or math.isclose(a, b, rel_tol=tolerance)
    return a == b


def _roughly(row):
    return [f"{cell + 0:.9e}" if isinstance(cell, float) else str(cell) for cell in row]


def _cause(error):
    named = re.findall(r"\[[A-Z_.]{8,}\] .*", str(error))
    return (named[-1] if named else repr(error))[:200]
