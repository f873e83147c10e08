"""What a name means at a place in a query.

Every column on Spark has a name of the translation's own, so Spark's rules of naming play no part.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value
from lakana.sql.tokens import fold
from lakana.sql.tree import Node
from lakana.sql.walking import walk


class Column(NamedTuple):
    name: str
    """Empty for an expression that has none."""
    held: Value | str
    """For a column that Spark cannot read, why not."""

    @property
    def value(self) -> Value:
        if isinstance(self.held, str):
            raise Refused(self.held)
        return self.held


class Rows(NamedTuple):
    """A whole query on Spark, whose columns are its values, in order."""

    sql: str
    columns: Sequence[Column]


@dataclass(frozen=True)
class Source:
    """What stands after FROM."""

    sql: str
    columns: Sequence[Column] = ()
    """What `*` gives."""
    tables: Sequence[tuple[tuple[str, ...], Sequence[Column]]] = ()
    """The folded parts of each table's name, and its own columns."""
    hidden: Sequence[Column] = ()
    """Other names for columns, where none has them."""

    def of_table(self, path: Sequence[str]) -> list[Column]:
        wanted = tuple(map(fold, path))
        return [c for name, own in self.tables if name[-len(wanted) :] == wanted for c in own]


def only(columns: Sequence[Column], name: str) -> Column | None:
    found = [column for column in columns if fold(column.name) == fold(name)]
    if len(found) > 1:
        raise Refused("which may name more than one column")
    return found[0] if found else None


@dataclass(frozen=True)
class Translation:
    """What all the parts of one query share."""

    query: Callable[[Node, "Surroundings"], Rows]
    table: Callable[[Node], Rows]
    """The rows of a stored table."""
    numbers: Iterator[int] = field(default_factory=itertools.count)
    suffix: str = ""

    def name(self) -> str:
        return f"`_c{next(self.numbers)}{self.suffix}`"

    def within(self, subquery: Node) -> "Translation":
        """It has names of its own, so that it has the same text wherever it is repeated."""
        words = [
            fold(str(part))
            for node in walk(subquery, into_subqueries=True)
            for key, part in node.items()
            if key in ("class", "type", "text", "table_name", "function_name", "column_names")
        ]
        suffix = f"_{zlib.crc32(repr(words).encode()):x}"
        return replace(self, numbers=itertools.count(), suffix=suffix)

    def column(self, kind: Kind) -> Value:
        return Value(self.name(), kind)

    def extended(self, rows: str, columns: Sequence[str]) -> str:
        """The rows with more columns, from and as what may stand after FROM."""
        return f"(SELECT *, {', '.join(columns)} FROM {rows}) AS {self.name()}" if columns else rows


@dataclass(frozen=True)
class Surroundings:
    """What a query can name besides its own tables."""

    translation: Translation
    ctes: Mapping[str, Callable[[], Rows]] = field(default_factory=dict)
    outer: "Scope | None" = None


Lookup = Callable[[str], Value | None]


@dataclass
class Steps:
    """What a SELECT computes before its list, each from its text on Spark to its column."""

    aggregates: dict[str, Value] = field(default_factory=dict)
    groupings: dict[tuple[str, ...], Value] = field(default_factory=dict)
    windows: dict[str, Value] = field(default_factory=dict)
    unnested: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    around: Surroundings
    source: Source = Source("")
    steps: Steps | None = None
    """None where there can be no aggregate, window or `unnest`."""
    alias: Lookup = lambda _: None
    preferred: Lookup = lambda _: None
    """In HAVING, an alias comes before a column that is not grouped by."""
    rolled_up: Mapping[str, Value] = field(default_factory=dict)
    """From the text of each constant that is a key of a ROLLUP, to a column that holds it."""
    parameters: Mapping[str, Value] = field(default_factory=dict)
    """Of the lambdas that it stands in."""
    lambdas: int = 0
    """How many those are."""
    is_beside: bool = False
    """It is the left of a join, whose right is no subquery of it unless it names a column."""

    def inner(self) -> Surroundings:
        return Surroundings(self.around.translation, self.around.ctes, self)

    def find(self, path: Sequence[str], *, has_dot: bool) -> tuple[Value, Sequence[str]] | None:
        """The value that the path begins with, and the rest of the path."""
        scope: Scope | None = self
        depth = 0
        while scope:
            if found := scope._own(path, has_dot):
                if depth > 1:
                    raise Refused("which is of a query two levels further out")
                return found
            depth += not scope.is_beside
            scope = scope.around.outer
        return None

    def _own(self, path: Sequence[str], has_dot: bool) -> tuple[Value, Sequence[str]] | None:
        for split in range(len(path) - 1, 0, -1):
            if column := only(self.source.of_table(path[:split]), path[split]):
                return column.value, path[split + 1 :]
        # Before a dot, a column comes before a lambda's parameter.
        parameter = self.parameters.get(fold(path[0]))
        if parameter and not (has_dot and only(self.source.columns, path[0])):
            return parameter, path[1:]
        if not (value := self.preferred(path[0])):
            column = only(self.source.columns, path[0]) or only(self.source.hidden, path[0])
            value = column.value if column else self.alias(path[0])
        if not value and len(path) == 1 and self.source.of_table(path):
            raise Refused("a whole row as a value")
        is_found = value and (len(path) == 1 or value.family in ("struct", "map"))
        return (value, path[1:]) if value and is_found else None
