"""Groups of rows with their aggregates, and how a change is merged into them.

A group is computed again where its stored values and the change leave the answer in doubt: its
least value left, a floating-point sum lost a term, or nothing shows that a row is left.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from lakana.refresh import ranges
from lakana.refresh.changes import FLOATS, Column, Keys, by_place, place, places, weighted
from lakana.refresh.relations import Flow, Keyed, Rows, RowsWithin, having_keys
from lakana.sql import quoting


class Merge(StrEnum):
    COUNT = "count"
    SUM = "sum"
    MIN = "min"
    MAX = "max"


class Aggregate(NamedTuple):
    call: str
    """SQL over the places of the source's columns."""
    merge: Merge | None


class _Merged(NamedTuple):
    """SQL for one aggregate of a group that changed."""

    value: str
    is_in_doubt: str = "false"
    shows_a_row: str = "false"


class Groups(Keyed, frozen=True, eq=False):
    """The key is the first columns of its source and of itself. With none, there is one group."""

    aggregates: Sequence[Aggregate]

    @property
    def merges(self) -> bool:
        return all(each.merge for each in self.aggregates)

    @property
    def is_repeatable(self) -> bool:
        values = zip(self.aggregates, self.columns[len(self.key) :], strict=True)
        return self.merges and not any(a.merge is Merge.SUM and c.type in FLOATS for a, c in values)

    def sql(self, rows: Rows) -> str:
        source = self.sources[0]
        return self._grouped(by_place(rows(source), len(source.columns)))

    def groups(self, keys: Keys, rows: RowsWithin) -> str:
        source = self.sources[0]
        near = rows(source, ranges.of_keys(self.key, keys))
        return self._grouped(f"({having_keys(near, len(source.columns), self.key, keys)})")

    def changes_each_group(self, flow: Flow) -> bool:
        counts = any(each.call == "count(*)" for each in self.aggregates)
        return bool(self.key and self.merges and counts and not flow.delta(self.sources[0]).minus)

    def touched(self, flow: Flow) -> Keys | None:
        """After its key, each has what `replacement` needs to know of the change."""
        source = self.sources[0]
        change = flow.delta(source)
        if not (change := flow.net(source) if change.minus else change):
            return None
        items = list(map(place, self.key))
        calls = ["count(*)", *(each.call for each in self.aggregates if self.merges)]
        for number, call in enumerate(calls):
            added = f"{call} FILTER (weight > 0)" if change.minus else call
            items.append(f"{added} AS plus{number}")
            items += [f"{call} FILTER (weight < 0) AS minus{number}"] * bool(change.minus)
        found, count = flow.scratch.table(
            f"SELECT {', '.join(items)} FROM ({weighted(change, source.columns)}) {self._group_by}"
        )
        return flow.scratch.keys(f"FROM {found}", self.key_columns) if count else None

    def replacement(self, flow: Flow, keys: Keys, stored: str) -> str:
        if not self.merges:
            return self.groups(keys, flow.new)
        source, width = self.sources[0], len(self.key)
        subtracts = bool(flow.delta(source).minus and flow.net(source).minus)
        merged = [
            _merged(each, column, f"old.{place(width + n)}", n + 1, subtracts)
            for n, (each, column) in enumerate(
                zip(self.aggregates, self.columns[width:], strict=True)
            )
        ]
        values = [f"new.{place(n)}" for n in self.key] + [each.value for each in merged]
        items = ", ".join(
            f"CAST({value} AS {column.type}) AS {quoting.identifier(column.name)}"
            for value, column in zip(values, self.columns, strict=True)
        )
        same = quoting.same(map(place, self.key)) or "true"
        both = (
            f"({keys.sql}) AS new LEFT JOIN {by_place(stored, len(self.columns), 'old')} ON {same}"
        )
        if not subtracts:
            return f"SELECT {items} FROM {both}"
        exists = " OR ".join(["plus0 > 0", *(each.shows_a_row for each in merged)])
        doubts = [f"({exists}) IS NOT TRUE"] * bool(width) + [each.is_in_doubt for each in merged]
        counts = (
            m.value for m, a in zip(merged, self.aggregates, strict=True) if a.call == "count(*)"
        )
        is_left = f"{count} > 0" if width and (count := next(counts, None)) else "true"
        in_doubt = f"({' OR '.join(doubts)}) IS TRUE"
        sure = f"SELECT {items} FROM {both} WHERE {is_left} AND NOT {in_doubt}"
        listed = ", ".join(values[:width]) or "true"
        doubtful, some = flow.scratch.table(
            f"SELECT {listed} FROM {both} WHERE {is_left} AND {in_doubt}"
        )
        if not some:
            return sure
        again = self.groups(flow.scratch.keys(f"FROM {doubtful}", self.key_columns), flow.new)
        return f"({sure}) UNION ALL ({again})"

    def _grouped(self, rows: str) -> str:
        items = [*map(place, self.key), *(each.call for each in self.aggregates)]
        for n, column in enumerate(self.columns):
            items[n] += f" AS {quoting.identifier(column.name)}"
        return f"SELECT {', '.join(items)} FROM {rows} {self._group_by}"

    @property
    def _group_by(self) -> str:
        return f"GROUP BY {places(self.key)}" if self.key else ""


def _merged(
    aggregate: Aggregate, column: Column, old: str, number: int, subtracts: bool
) -> _Merged:
    plus, minus = f"plus{number}", f"minus{number}" if subtracts else "NULL"
    if aggregate.merge is Merge.COUNT:
        value = f"(coalesce({old}, 0) + {plus} - coalesce({minus}, 0))"
        return _Merged(value, shows_a_row=f"{value} > 0")
    if aggregate.merge is Merge.SUM:
        value = f"coalesce({old} + {plus}, {old}, {plus})"
        if not (subtracts and column.is_exact_number):
            return _Merged(value, f"{minus} IS NOT NULL", f"{old} IS NOT NULL")
        value = f"coalesce({value} - {minus}, {value})"
        # A sum that falls to 0 may have no term left, and is then NULL.
        return _Merged(
            value, f"({minus} IS NOT NULL AND {plus} IS NULL AND {value} = 0)", f"{value} <> 0"
        )
    better = "<" if aggregate.merge is Merge.MIN else ">"
    value = f"CASE WHEN {old} IS NULL OR {plus} {better} {old} THEN {plus} ELSE {old} END"
    lost = f"({minus} = {old} AND ({plus} {better}= {old}) IS NOT TRUE)"
    return _Merged(value, lost, f"{old} IS NOT NULL")
