"""An expression as Spark's SQL, with the type that DuckDB gives it."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lakana.builders.spark.translation import kinds
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Fails, Refused
from lakana.errors import QueryFailed
from lakana.sql import constants

_TOO_LONG_TO_REPEAT = 600
NAN, INFINITY = "double('NaN')", "double('Infinity')"


@dataclass(frozen=True)
class Value:
    sql: str
    """A name, a cast, or in brackets. Its type on Spark is always `kind.spark()`."""
    kind: Kind
    constant: str | None = None
    """The same in DuckDB's SQL, if it is a constant."""
    is_literal: bool = False
    """A literal takes the type of what stands beside it."""

    def __str__(self) -> str:
        return self.sql

    @property
    def family(self) -> str:
        return self.kind.family

    @property
    def is_text_literal(self) -> bool:
        return self.is_literal and self.family == "text"

    @property
    def has_subquery(self) -> bool:
        return "SELECT" in self.sql

    def known(self, template: str = "{}") -> Any:
        """The Python value of a constant, or of an expression of it. It is not NULL."""
        if self.constant is None or (found := evaluated(template.format(self.constant))) is None:
            raise Refused("without a constant")
        return found

    def field(self, index: int) -> "Value":
        return Value(f"({self}.`{self.kind.field(index)}`)", self.kind.parts[index][1])


def evaluated(constant: str) -> Any:
    try:
        return constants.evaluate(f"SELECT {constant}")[0][0]
    except QueryFailed as error:
        raise Fails(f"which fails ({str(error)[:200]})") from None


def typed(sql: str, kind: Kind, constant: str | None = None) -> Value:
    return Value(
        "(NULL)" if kind.family == "null" else f"CAST({sql} AS {kind.spark()})", kind, constant
    )


def truth(sql: str, constant: str | None = None) -> Value:
    return Value(f"({sql})", kinds.named("BOOLEAN"), constant)


def folded(template: str, values: Sequence[Value]) -> str | None:
    """An expression in DuckDB's SQL, if the values in its slots are all constants."""
    constants = [value.constant for value in values]
    return f"({template.format(*constants)})" if all(constants) else None


def text(value: str) -> str:
    """A literal with no brace or backtick in it, so that it passes for no slot and no name."""
    return "'" + re.sub(r"[\\'`{}\0-\x1f]", lambda c: f"\\u{ord(c[0]):04x}", value) + "'"


def failure(message: str) -> str:
    return f"raise_error({text(message)})"


def kind_of(template: str, values: Sequence[Value]) -> Kind:
    """The type of an expression in DuckDB's SQL, with these values in its slots."""
    slots = [value.constant or f"c{index}" for index, value in enumerate(values)]
    columns = (f"NULL::{v.kind.name} AS c{i}, " for i, v in enumerate(values) if not v.constant)
    return kinds.bound(f"SELECT {template.format(*slots)} FROM (SELECT {''.join(columns)}0)")


def slots(count: int) -> str:
    return ", ".join(f"{{{index}}}" for index in range(count))


def filled(template: str, *values: Value) -> str:
    """A long value that the template repeats is named once, or nested calls would multiply it."""
    for index, value in enumerate(values):
        if len(value.sql) > _TOO_LONG_TO_REPEAT and template.count(f"{{{index}}}") > 1:
            name = _variable(value, value.kind)
            body = filled(template, *values[:index], name, *values[index + 1 :])
            return f"transform(array({value}), {name} -> {body})[0]"
    return template.format(*values)


def each(items: Value, body: Callable[[Value], object], kind: Kind | None = None) -> str:
    """A lambda over the elements of a list."""
    name = _variable(items, kind or items.kind.element)
    return f"{name} -> {body(name)}"


def struct(kind: Kind, fields: Sequence[object]) -> str:
    return f"named_struct({', '.join(f'{kind.field(i)!r}, {f}' for i, f in enumerate(fields))})"


def _variable(source: Value, kind: Kind) -> Value:
    """Named after its source, so that the same expression always has the same text."""
    return Value(f"v{zlib.crc32(source.sql.encode()):x}", kind)
