"""DuckDB's types, and the one type that stands for each on Spark."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from lakana.builders.spark.names import quoted
from lakana.builders.spark.translation.refusals import Refused
from lakana.errors import QueryFailed
from lakana.sql import constants

# The family, the type on Spark, and for a whole number its digits.
_PLAIN = {
    '"NULL"': ("null", "VOID", 0),
    "BOOLEAN": ("boolean", "BOOLEAN", 0),
    "TINYINT": ("integer", "TINYINT", 3),
    "SMALLINT": ("integer", "SMALLINT", 5),
    "INTEGER": ("integer", "INT", 10),
    "BIGINT": ("integer", "BIGINT", 19),
    "UBIGINT": ("integer", "DECIMAL(20,0)", 20),
    "HUGEINT": ("integer", "DECIMAL(38,0)", 38),
    "FLOAT": ("float", "FLOAT", 0),
    "DOUBLE": ("double", "DOUBLE", 0),
    "VARCHAR": ("text", "STRING", 0),
    "BLOB": ("blob", "BINARY", 0),
    "DATE": ("date", "DATE", 0),
    "TIMESTAMP": ("timestamp", "TIMESTAMP_NTZ", 0),
    "TIMESTAMP WITH TIME ZONE": ("timestamptz", "TIMESTAMP_LTZ", 0),
    # Spark's own intervals hold months or microseconds, and not both.
    "INTERVAL": ("interval", "STRUCT<months: INT, days: INT, micros: BIGINT>", 0),
}
EXACT = frozenset({"integer", "decimal"})
FLOATS = frozenset({"float", "double"})
NUMBERS = EXACT | FLOATS
TIMES = frozenset({"date", "timestamp", "timestamptz"})


@dataclass(frozen=True)
class Kind:
    name: str
    """As DuckDB spells it."""
    family: str
    parts: tuple[tuple[str, "Kind"], ...] = ()
    digits: int = 0
    scale: int = 0

    @property
    def element(self) -> "Kind":
        return self.parts[0][1]

    def field(self, index: int) -> str:
        """What a struct's field is called within a translation, where names are plain."""
        name = self.parts[index][0]
        return name if re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) else f"_{index}"

    def spark(self, *, as_named: bool = False) -> str:
        parts = [part.spark(as_named=as_named) for _, part in self.parts]
        if self.family == "struct":
            names = (n if as_named else self.field(i) for i, (n, _) in enumerate(self.parts))
            return f"STRUCT<{', '.join(map('{}: {}'.format, map(quoted, names), parts))}>"
        if parts:
            return f"{'ARRAY' if self.family == 'list' else 'MAP'}<{', '.join(parts)}>"
        return self.name if self.family == "decimal" else _PLAIN[self.name][1]

    def families(self) -> Iterator[str]:
        yield self.family
        for _, part in self.parts:
            yield from part.families()


def of(kind: Any) -> Kind:
    name = str(kind)
    if name in _PLAIN:
        return Kind(name, _PLAIN[name][0], digits=_PLAIN[name][2])
    if kind.id == "decimal":
        return Kind(name, "decimal", (), *(number for _, number in kind.children))
    if kind.id in ("list", "map", "struct", "tuple") and kind.children:
        parts = tuple((part, of(inner)) for part, inner in kind.children)
        return Kind(name, kind.id.replace("tuple", "struct"), parts)
    raise Refused(f"of the type {name}")


@lru_cache(4096)
def bound(query: str) -> Kind:
    """Of the first column of a query that reads no table."""
    try:
        return of(constants.types_of(query)[0])
    except QueryFailed:
        raise Refused("with these types") from None


def named(name: str) -> Kind:
    return bound(f"SELECT CAST(NULL AS {name})")
