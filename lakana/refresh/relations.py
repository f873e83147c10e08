"""The interfaces of what the rules make: a step of a query, which can tell its own change."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Protocol

from lakana.records import Record
from lakana.refresh.changes import Column, Delta, Keys, Net, Scratch, by_place, place
from lakana.refresh.ranges import ALL, Range, Ranges

Rows = Callable[["Relation"], str]
"""From a relation to the SELECT of its rows at one time."""


class RowsWithin(Protocol):
    def __call__(self, relation: "Relation", ranges: Ranges = ALL) -> str:
        """As `Rows`, but it may leave out rows that are outside the ranges."""


class Flow(Protocol):
    """What a relation may ask about its sources."""

    scratch: Scratch

    def old(self, relation: "Relation", ranges: Ranges = ALL) -> str: ...

    def new(self, relation: "Relation", ranges: Ranges = ALL) -> str: ...

    def range_of_delta(self, relation: "Relation", position: int) -> Range | None: ...

    def delta(self, relation: "Relation") -> Delta: ...

    def net(self, relation: "Relation") -> Net: ...


class Relation(Record, frozen=True, eq=False, dict=True):
    columns: Sequence[Column]
    sources: Sequence["Relation"]

    @abstractmethod
    def sql(self, rows: Rows) -> str:
        """A SELECT of all its rows, given those of its sources."""

    def passes(self, position: int) -> int | None:
        """Where that column of its only source comes out as it went in, if it works row by row."""
        return None

    def origins(self, positions: Collection[int]) -> dict[int, int]:
        """The reverse of `passes`, for those of these columns that come so."""
        width = len(self.sources[0].columns) if positions and len(self.sources) == 1 else 0
        return {
            at: n for n in range(width) if (at := self.passes(n)) is not None and at in positions
        }

    @property
    def keeps_every_row(self) -> bool:
        """Whether it has one row for each of its only source."""
        return False

    @cached_property
    def size(self) -> int:
        """How many relations its SQL spells out."""
        return 1 + sum(source.size for source in self.sources)

    def walk(self) -> Iterator["Relation"]:
        """It and all under it, each once and after its sources."""
        yield from dict.fromkeys(each for source in self.sources for each in source.walk())
        yield self


class Input(Relation, frozen=True, eq=False):
    """A table that the query reads."""

    key: str

    def sql(self, rows: Rows) -> str:
        return rows(self)


class Stateless(Relation, frozen=True, eq=False):
    """Its change follows from its sources alone."""

    @abstractmethod
    def delta(self, flow: Flow) -> Delta: ...


class Keyed(Relation, frozen=True, eq=False):
    """Its rows fall into groups by key, and a change replaces whole groups.

    Two runs may give a group different rows, by ties or by rounding. So what a change takes out is
    read from where the rows were stored, and never computed again.
    """

    key: Sequence[int]

    @property
    def key_columns(self) -> list[Column]:
        return [self.columns[position] for position in self.key]

    @property
    def merges(self) -> bool:
        """Whether it has one row for each key, which `replacement` builds on."""
        return False

    @property
    def is_repeatable(self) -> bool:
        """Whether it is known that every run gives the same rows."""
        return False

    @abstractmethod
    def touched(self, flow: Flow) -> Keys | None:
        """The keys of the groups that may have changed, if there are any."""

    @abstractmethod
    def groups(self, keys: Keys, rows: RowsWithin) -> str:
        """A SELECT of the rows of those groups."""

    def changes_each_group(self, flow: Flow) -> bool:
        """Whether it is known that each touched key has one new row, unlike any before."""
        return False

    def replacement(self, flow: Flow, keys: Keys, stored: str) -> str:
        """The new rows of the touched groups, given their stored ones."""
        return self.groups(keys, flow.new)


def having_keys(sql: str, width: int, positions: Sequence[int], keys: Keys) -> str:
    """The rows, by place, that have one of the keys in those columns."""
    if narrowed := keys.narrowed():
        sql = having_keys(sql, width, [positions[narrowed[0]]], narrowed[1])
    condition = keys.matching([place(position) for position in positions])
    return f"SELECT * FROM {by_place(sql, width)} SEMI JOIN {keys.source} ON {condition}"
