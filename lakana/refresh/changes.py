"""Changes of rows as SQL, and the temporary tables in which DuckDB works them out."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from lakana import clock
from lakana.engines.duck import Session
from lakana.errors import LakanaError
from lakana.records import Record
from lakana.sql import quoting

FLOATS = ("FLOAT", "DOUBLE")
INTEGERS = (
    *("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"),
    *("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"),
)
_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
_LOOSE = re.compile(r"\b(?:FLOAT|DOUBLE|INTERVAL|VARIANT|TIME WITH)\b")
_TELLING = 5


class Rebuild(Exception):
    """The whole query must run. The message is the reason, and quotes no data."""


class Column(NamedTuple):
    name: str
    type: str
    """As DuckDB spells it."""

    @property
    def is_exact_number(self) -> bool:
        return self.type in INTEGERS or (self.type.startswith("DECIMAL") and self.type[-1] == ")")

    @property
    def has_exact_text(self) -> bool:
        return self.is_exact_number or self.type in _TIMES

    @property
    def is_loose(self) -> bool:
        """Whether equal values can differ, as 0.0 and -0.0 do, or a month and 30 days."""
        return bool(_LOOSE.search(self.type))

    @property
    def is_plain(self) -> bool:
        """Whether `=` and `<` are NULL for its values only if one of them is."""
        return self.has_exact_text or self.type in (*FLOATS, "VARCHAR", "BOOLEAN", "UUID", "TIME")


class Delta(Record, frozen=True):
    """The new rows are the old ones with `plus` and without `minus`, as multisets.

    Each is a SELECT, or None for no rows. A row may be in both, even one that never existed.
    """

    plus: str | None = None
    minus: str | None = None

    def __bool__(self) -> bool:
        return bool(self.plus or self.minus)

    @property
    def touched(self) -> str:
        return union([self.plus, self.minus]) or ""


class Net(Delta, frozen=True):
    """A delta that has been worked out and counted. No row is on both sides."""

    added: int = 0
    removed: int = 0


class Span(NamedTuple):
    """The values of one column. `low` and `high` are text, where that is exact."""

    has_null: bool
    low: str | None
    high: str | None
    distinct: int
    """Roughly how many there are."""


class Keys(Record, frozen=True):
    """Rows that pick out others by their values. They may repeat."""

    sql: str
    columns: Sequence[Column]
    spans: Sequence[Span]
    count: int

    @property
    def source(self) -> str:
        """What to join to."""
        return f"({self.sql}) AS lakana_keys({', '.join(self._names) or 'lakana_k'})"

    def matching(self, values: Sequence[str], *, ranged: bool = True) -> str:
        """The condition of that join, in a form by which scans skip row groups."""
        tests = []
        for value, key, column, span in zip(
            values, self._names, self.columns, self.spans, strict=True
        ):
            is_equal = "=" if column.is_plain and not span.has_null else "IS NOT DISTINCT FROM"
            tests.append(f"{value} {is_equal} {key}")
            if ranged and span.low and span.high:
                low, high = (
                    f"CAST({quoting.text(t)} AS {column.type})" for t in (span.low, span.high)
                )
                tests.append(
                    f"({value} BETWEEN {low} AND {high}{f' OR {value} IS NULL' * span.has_null})"
                )
        return " AND ".join(tests) or "true"

    def narrowed(self) -> tuple[int, "Keys"] | None:
        """The most telling of several columns, if there is one: scans skip rows only by one."""
        usable = [n for n, span in enumerate(self.spans) if not span.has_null]
        best = max(usable, key=lambda n: self.spans[n].distinct, default=None)
        if best is None or len(self.spans) == 1 or self.spans[best].distinct < _TELLING:
            return None
        sql = f"SELECT {place(best)} FROM {by_place(self.sql, len(self.columns))}"
        return best, Keys(sql, [self.columns[best]], [self.spans[best]], self.count)

    @property
    def _names(self) -> list[str]:
        return [f"lakana_k{n}" for n in range(len(self.columns))]


class Scratch:
    """Temporary tables, which keep every type as it is and spill to disk. They end with it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._tables: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(LakanaError):  # a task that fails closes its session, and them with it
            if self._tables:
                self.session.rows(";".join(f"DROP TABLE {name}" for name in self._tables))

    def table(self, sql: str) -> tuple[str, int]:
        """Run the query once. Gives the name of its rows, and their number."""
        name = f"temp.main.lakana_{clock.new_id()}"
        count = self.session.value(f"CREATE TEMP TABLE {name} AS {sql}")
        self._tables.append(name)
        return name, count

    def net(self, delta: Delta, columns: Sequence[Column]) -> Net:
        """The delta less what cancels, by one GROUP BY with weights."""
        if isinstance(delta, Net) or not delta:
            return delta if isinstance(delta, Net) else Net()
        restored = _restored(columns)
        if not (delta.plus and delta.minus):
            name, count = self.table(f"FROM {by_place(delta.touched, len(columns))}")
            rows = f"SELECT {restored} FROM {name}" if count else None
            return Net(rows, None, count, 0) if delta.plus else Net(None, rows, 0, count)
        listed = places(range(len(columns)))
        apart = "".join(
            f", signbit({place(n)})" if column.type in FLOATS else f", {place(n)}::VARCHAR"
            for n, column in enumerate(columns)
            if column.is_loose
        )
        name, _ = self.table(
            f"SELECT {listed}, sum(weight)::BIGINT AS weight FROM ({weighted(delta, columns)}) "
            f"GROUP BY {listed}{apart} HAVING sum(weight) <> 0"
        )
        ((added, removed, most),) = self.session.rows(
            "SELECT sum(greatest(weight, 0)), sum(greatest(-weight, 0)), max(abs(weight)) "
            f"FROM {name}"
        )
        if (most or 0) > 1:
            name = f"(SELECT *, unnest(range(abs(weight))) FROM {name})"
        plus, minus = (f"SELECT {restored} FROM {name} WHERE weight {sign} 0" for sign in "><")
        return Net(plus if added else None, minus if removed else None, added or 0, removed or 0)

    def keys(self, sql: str, columns: Sequence[Column]) -> Keys:
        """Of a query that is cheap to run again."""
        facts = ["count(*)"]
        for n, column in enumerate(columns):
            facts.append(f"count({place(n)}) < count(*)")
            facts += (
                f"{edge}({place(n)})::VARCHAR" if column.has_exact_text else "NULL"
                for edge in ("min", "max")
            )
            is_sieve = column.is_plain and len(columns) > 1
            facts.append(f"approx_count_distinct({place(n)})" if is_sieve else "0")
        rows = by_place(sql, len(columns) or 1)
        count, *found = self.session.rows(f"SELECT {', '.join(facts)} FROM {rows}")[0]
        return Keys(sql, columns, [Span(*found[n : n + 4]) for n in range(0, len(found), 4)], count)


def place(position: int) -> str:
    """What a column is called where its own name may be anything, or repeat."""
    return f"lakana_c{position}"


def places(positions: Iterable[int]) -> str:
    return ", ".join(map(place, positions))


def by_place(sql: str, width: int, alias: str = "lakana_rows") -> str:
    """What to put after FROM to read the query's first columns by their places."""
    return f"({sql}) AS {alias}({places(range(width))})"


def named(sql: str | None, columns: Sequence[Column]) -> str | None:
    """The query with those columns' names."""
    return sql and f"SELECT {_restored(columns)} FROM {by_place(sql, len(columns))}"


def _restored(columns: Sequence[Column]) -> str:
    return ", ".join(f"{place(n)} AS {quoting.identifier(c.name)}" for n, c in enumerate(columns))


def weighted(delta: Delta, columns: Sequence[Column]) -> str:
    """Its rows by place, with a `weight` of 1 or -1."""
    sides = ((delta.plus, 1), (delta.minus, -1))
    return " UNION ALL ".join(
        f"SELECT *, {weight} AS weight FROM {by_place(sql, len(columns))}"
        for sql, weight in sides
        if sql
    )


def union(selects: Iterable[str | None]) -> str | None:
    """Of queries that have the same types."""
    return " UNION ALL ".join(f"({sql})" for sql in selects if sql) or None


def empty(columns: Sequence[Column]) -> str:
    values = (f"CAST(NULL AS {c.type}) AS {quoting.identifier(c.name)}" for c in columns)
    return f"SELECT {', '.join(values)} WHERE false"
