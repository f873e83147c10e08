"""Counts and samples of the rows in which two queries differ. DuckDB does it, and spills."""

from collections.abc import Sequence
from typing import Any

from lakana.engines.duck import Session
from lakana.formats import rendering
from lakana.records import Record
from lakana.results.comparisons import ChangedColumn, Difference, SampleRow
from lakana.sql import quoting

_SAMPLES, _SAMPLE_CHARACTERS = 5, 200
_FLOATS = {"float", "double"}
_NUMBERS = _FLOATS | {"decimal"}
_MOMENTS = {"date", "timestamp", "timestamp with time zone"}


class Typed(Record, frozen=True):
    name: str
    type: Any


class Side(Record, frozen=True):
    sql: str
    columns: Sequence[Typed]
    """Those that both sides have, in the same order."""


class Differences(Record, frozen=True):
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: tuple[ChangedColumn, ...] = ()
    samples: tuple[SampleRow, ...] = ()


class Comparison:
    """Inside its SQL the columns are c0, c1 and so on, so that no user's name can clash."""

    def __init__(self, session: Session, before: Side, after: Side) -> None:
        self._session, self._names = session, [column.name for column in after.columns]
        self._before, self._after = _comparable(before, after), _comparable(after, before)
        self._places = range(len(self._names))

    def repeats(self, key: Sequence[int]) -> tuple[int, ...]:
        """How many values of the key are in several rows, before and after."""
        return tuple(
            self._session.value(
                f"SELECT count(*) FROM (SELECT 1 FROM {side} GROUP BY {_listed('c', key)} "
                "HAVING count(*) > 1)"
            )
            for side in (self._before, self._after)
        )

    def without_key(self) -> Differences:
        """A row that was there twice and is now there five times is three added."""
        columns = _listed("c", self._places)
        self._keep(
            f"SELECT {columns}, sum(side)::BIGINT AS surplus FROM (SELECT *, -1 AS side FROM "
            f"{self._before} UNION ALL SELECT *, 1 FROM {self._after}) "
            f"GROUP BY {columns} HAVING surplus <> 0"
        )
        added, removed = self._session.rows(
            "SELECT sum(greatest(surplus, 0)), sum(greatest(-surplus, 0)) FROM differing"
        )[0]
        samples = [
            *(SampleRow(Difference.ADDED, None, r) for r in self._some("c", "surplus > 0")),
            *(SampleRow(Difference.REMOVED, r, None) for r in self._some("c", "surplus < 0")),
        ]
        return Differences(added or 0, removed or 0, samples=tuple(samples))

    def by_key(self, key: Sequence[int]) -> Differences:
        """The key must not repeat. NULLs in it match each other."""
        others = [n for n in self._places if n not in key]
        both = ", ".join(f"b.c{n} AS b{n}, a.c{n} AS a{n}" for n in self._places)
        differs = " OR ".join([*(f"b.c{n} IS DISTINCT FROM a.c{n}" for n in others), "false"])
        self._keep(
            f"SELECT {both}, CASE WHEN b.present IS NULL THEN 'added' WHEN a.present IS NULL "
            f"THEN 'removed' WHEN {differs} THEN 'changed' END AS change "
            f"FROM (SELECT *, true AS present FROM {self._before}) AS b "
            f"FULL JOIN (SELECT *, true AS present FROM {self._after}) AS a ON "
            + " AND ".join(f"b.c{n} IS NOT DISTINCT FROM a.c{n}" for n in key)
            + " WHERE change IS NOT NULL"
        )
        tests = [f"change = '{difference}'" for difference in Difference]
        tests += [f"change = 'changed' AND b{n} IS DISTINCT FROM a{n}" for n in others]
        counts = ", ".join(f"count(CASE WHEN {test} THEN 1 END)" for test in tests)
        added, removed, changed, *each = self._session.rows(f"SELECT {counts} FROM differing")[0]
        order = f"{_listed('b', key)}, {_listed('a', key)}"
        samples = [
            SampleRow(
                difference,
                None if difference is Difference.ADDED else before,
                None if difference is Difference.REMOVED else after,
            )
            for difference in Difference
            for before, after in zip(
                *(self._some(side, f"change = '{difference}'", order) for side in "ba"), strict=True
            )
        ]
        columns = (ChangedColumn(self._names[n], c) for n, c in zip(others, each, strict=True) if c)
        return Differences(added, removed, changed, tuple(columns), tuple(samples))

    def _keep(self, sql: str) -> None:
        self._session.rows(f"CREATE TABLE differing AS {sql}")

    def _some(self, side: str, condition: str, order: str = "ALL") -> list[dict[str, str | None]]:
        columns = _listed(side, self._places)
        rows = (
            f"SELECT {columns} FROM differing WHERE {condition} ORDER BY {order} LIMIT {_SAMPLES}"
        )
        shown = ", ".join(
            f"left({rendering.as_text(name, kind)}, {_SAMPLE_CHARACTERS})"
            for name, kind in zip(*self._session.describe(rows), strict=True)
        )
        found = self._session.rows(f"SELECT {shown} FROM ({rows})")
        return [dict(zip(self._names, row, strict=True)) for row in found]


def _listed(prefix: str, places: Sequence[int]) -> str:
    return ", ".join(f"{prefix}{place}" for place in places)


def _comparable(side: Side, other: Side) -> str:
    columns = ", ".join(
        f"{_beside(quoting.identifier(own.name), own.type, theirs.type)} AS c{n}"
        for n, (own, theirs) in enumerate(zip(side.columns, other.columns, strict=True))
    )
    return f"(SELECT {columns} FROM {quoting.subquery(side.sql)})"


def _beside(value: str, own: Any, other: Any) -> str:
    """The value in a type that holds both sides' values. DuckDB's own choice may round or fail."""
    kinds = {own.id, other.id}
    if str(own) == str(other):
        return value
    if kinds <= _FLOATS:
        return f"CAST({value} AS DOUBLE)"
    if kinds <= _MOMENTS:
        return f"CAST({value} AS TIMESTAMPTZ)"
    if kinds == {"list"}:
        item = _beside("item", own.children[0][1], other.children[0][1])
        return f"list_transform({value}, lambda item: {item})"
    if kinds == {"struct"} and (mine := dict(own.children)).keys() == dict(other.children).keys():
        fields = ", ".join(
            f"{(key := quoting.text(name))}: {_beside(f'({value})[{key}]', mine[name], theirs)}"
            for name, theirs in sorted(other.children, key=lambda child: child[0])
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {{{fields}}} END"
    text = rendering.as_text(value, own)
    if own.id in _FLOATS and other.id != "varchar":  # 1e-05 is 0.00001
        plain = f"TRY_CAST({text} AS {other})"
        same = f"TRY_CAST({plain}::VARCHAR AS {own}) = {value}"
        text = f"if({same}, {rendering.as_text(plain, other)}, {text})"
    if own.id in _NUMBERS and other.id != "varchar":  # 1.50 is 1.5, and 2.0 is 2
        return rf"regexp_replace({text}, '\.0+$|(\.\d*[1-9])0+$', '\1')"
    return text
