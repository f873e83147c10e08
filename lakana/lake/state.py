"""A log's entries, the state that they add up to, and a transaction that makes the next entry."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw

from lakana import clock
from lakana.records import Record, Stored, decode

T = TypeVar("T")
_REMEDY = "Delete each log's head.json, which is a cache. If that is no help, restore a backup."


class Keyspace(Record, Generic[T], frozen=True):
    """One kind of record in a log. The module that owns the record declares its keyspace."""

    name: str
    type: type[T]


class Row(Stored, frozen=True, array_like=True):
    """A row of a system table, on its way there."""

    table: str
    values: Raw


class Entry(Stored, frozen=True):
    id: str
    set: dict[str, dict[str, Raw]] = {}
    delete: dict[str, list[str]] = {}
    rows: list[Row] = []
    folded_through: int | None = None
    emptied: bool = False
    at: datetime | None = None


class Checkpoint(Stored, frozen=True):
    position: int
    records: dict[str, dict[str, Raw]]
    tail: list[tuple[int, Row]]
    folded_through: int
    tail_since: datetime | None = None


class _Cell:
    """A record as JSON, decoded when first read. Fields unknown to this release survive in it."""

    __slots__ = ("raw", "value")

    def __init__(self, raw: Raw, value: Any = None) -> None:
        self.raw, self.value = raw, value

    def read(self, kind: type[T]) -> T:
        if self.value is None:
            self.value = decode(self.raw, kind, "A record of the lake", _REMEDY)
        return self.value  # type: ignore[no-any-return]


class State(Record, frozen=True):
    """Everything in a log as of one entry. It never changes, so it is a consistent view."""

    position: int = 0
    cells: Mapping[str, Mapping[str, _Cell]] = {}
    tail: tuple[tuple[int, Row], ...] = ()
    """The system rows that are not folded yet, each with the number of its entry."""
    folded_through: int = 0
    tail_since: datetime | None = None

    def get(self, space: Keyspace[T], key: str = "") -> T | None:
        cell = self.cells.get(space.name, {}).get(key)
        return cell.read(space.type) if cell else None

    def items(self, space: Keyspace[T], prefix: str = "") -> Iterator[tuple[str, T]]:
        for key, cell in self.cells.get(space.name, {}).items():
            if key.startswith(prefix):
                yield key, cell.read(space.type)

    def all(self, space: Keyspace[T], prefix: str = "") -> list[T]:
        return [value for _, value in self.items(space, prefix)]

    def after(self, entry: Entry, position: int) -> "State":
        cells = dict(self.cells)
        for space in entry.set.keys() | entry.delete.keys():
            changed = cells[space] = dict(cells.get(space, {}))
            for key in entry.delete.get(space, ()):
                changed.pop(key, None)
            changed.update((key, _Cell(raw)) for key, raw in entry.set.get(space, {}).items())
        tail, folded, since = self.tail, self.folded_through, self.tail_since
        if entry.folded_through is not None:
            folded, since = entry.folded_through, None
            tail = tuple(item for item in tail if item[0] > folded)
        tail += tuple((position, row) for row in entry.rows)
        return State(position, cells, tail, folded, (since or entry.at) if tail else None)

    def checkpoint(self) -> Checkpoint:
        records = {
            space: {key: cell.raw for key, cell in cells.items()}
            for space, cells in self.cells.items()
        }
        return Checkpoint(
            self.position, records, list(self.tail), self.folded_through, self.tail_since
        )

    @staticmethod
    def restored(saved: Checkpoint) -> "State":
        cells = {
            space: {key: _Cell(raw) for key, raw in records.items()}
            for space, records in saved.records.items()
        }
        return State(
            saved.position, cells, tuple(saved.tail), saved.folded_through, saved.tail_since
        )


class Transaction:
    """The changes of one commit. `state` is what stands before them, and does not show them."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.changes: dict[tuple[str, str], Raw | None] = {}
        self.rows: list[Row] = []
        self.folded_through: int | None = None

    def put(self, space: Keyspace[T], key: str, value: T) -> None:
        self.changes[space.name, key] = Raw(msgspec.json.encode(value))

    def delete(self, space: Keyspace[T], key: str) -> None:
        self.changes[space.name, key] = None

    def copy(self, space: Keyspace[T], source: State) -> None:
        """Put all of another log's records of that kind, just as they are stored."""
        for key, cell in source.cells.get(space.name, {}).items():
            self.changes[space.name, key] = cell.raw

    def become(self, other: State) -> None:
        """Put another log's records and unfolded rows in place of all that this one has."""
        for space, cells in self.state.cells.items():
            self.changes.update({(space, key): None for key in cells})
        for space, cells in other.cells.items():
            self.changes.update({(space, key): cell.raw for key, cell in cells.items()})
        self.rows, self.folded_through = [row for _, row in other.tail], self.state.position

    def record(self, table: str, **values: object) -> None:
        """Add a row to the system table of that name. Columns left out are NULL."""
        self.rows.append(Row(table, Raw(msgspec.json.encode(values))))

    def absorb(self, other: "Transaction") -> None:
        self.changes.update(other.changes)
        self.rows += other.rows
        if other.folded_through is not None:
            self.folded_through = other.folded_through

    def is_empty(self) -> bool:
        return not self.changes and not self.rows and self.folded_through is None

    def entry(self, entry_id: str = "") -> Entry:
        put: dict[str, dict[str, Raw]] = {}
        deleted: dict[str, list[str]] = {}
        for (space, key), raw in self.changes.items():
            if raw is None:
                deleted.setdefault(space, []).append(key)
            else:
                put.setdefault(space, {})[key] = raw
        return Entry(entry_id, put, deleted, self.rows, self.folded_through, at=clock.now())
