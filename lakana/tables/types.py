"""The type rules: what each DuckDB type is stored as, and which are refused."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lakana.errors import TooLarge, ValidationError
from lakana.records import Record
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.schema import Field, ListType, MapType, StructType, Type

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType

# Arrow takes in no schema past 64 levels, and reads no Parquet past 100. In each of the two, a
# nested type takes so many levels.
_DEEPEST = (62, 96)
_LEVELS = {"struct": (1, 1), "map": (2, 2), "list": (1, 2), "array": (1, 2)}

_STORED_AS = {
    "boolean": "boolean",
    "tinyint": "int",
    "smallint": "int",
    "integer": "int",
    "utinyint": "int",
    "usmallint": "int",
    "bigint": "long",
    "uinteger": "long",
    "ubigint": schema.decimal(20, 0),
    "hugeint": schema.decimal(38, 0),
    "uhugeint": schema.decimal(38, 0),
    "float": "float",
    "double": "double",
    "date": "date",
    "time": "time",
    "time_ns": "time",
    "timestamp": "timestamp",
    "timestamp_s": "timestamp",
    "timestamp_ms": "timestamp",
    "timestamp_ns": "timestamp",
    "timestamp with time zone": "timestamptz",
    "timestamptz_ns": "timestamptz",
    "varchar": "string",
    "enum": "string",
    "uuid": "uuid",
    "blob": "binary",
    "null": schema.UNTYPED,
}
_CASTS = {
    "interval": "epoch({}), which is its seconds",
    "time with time zone": "CAST({} AS TIME)",
    "tuple": "a struct whose fields have names",
}
# Types of which only some values fit: a fragment of the type's name, the fault, and the cast.
_GUARDED = (
    ("TIME_NS", "a time finer than a microsecond", "TIME"),
    ("_NS", "a time finer than a microsecond", "TIMESTAMP"),
    ("HUGEINT", "an integer of over 38 digits", "DOUBLE"),
)


class Incoming(Record, frozen=True):
    """A column of a query. The ids in its type mean nothing yet."""

    name: str
    type: Type
    duckdb_type: str


def incoming(
    names: Sequence[str], kinds: Sequence["DuckDBPyType"], *, stored: bool = True
) -> tuple[Incoming, ...]:
    """A view's columns are not `stored`, so they may be of any type."""
    require_distinct(names)
    columns = []
    for name, kind in zip(names, kinds, strict=True):
        try:
            columns.append(Incoming(name, _stored_as(name, kind), str(kind)))
        except ValidationError:
            if stored:
                raise
            columns.append(Incoming(name, str(kind).lower(), str(kind)))
    return tuple(columns)


def require_distinct(names: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise ValidationError(f"Two columns are named {name!r}. Rename one.")
        seen.add(name.lower())


def conversion(column: Incoming, target: Type) -> str:
    """SQL for the column as the target type. It fails rather than change a value."""
    name, wanted = quoting.identifier(column.name), schema.to_duckdb(target)
    if column.duckdb_type == wanted:
        return name
    for fragment, fault, cast in _GUARDED:
        if fragment in column.duckdb_type:
            message = quoting.text(
                f"The column {column.name!r} has {fault}, which Iceberg cannot hold. "
                f"Cast it to {cast} to round it, or to VARCHAR to keep it."
            )
            there_and_back = f"TRY_CAST(TRY_CAST({name} AS {wanted}) AS {column.duckdb_type})"
            return (
                f"CASE WHEN {there_and_back} IS DISTINCT FROM {name} THEN error({message}) "
                f"ELSE TRY_CAST({name} AS {wanted}) END"
            )
    return f"CAST({name} AS {wanted})"


def _stored_as(column: str, kind: "DuckDBPyType", depth: tuple[int, ...] = (0, 0)) -> Type:
    def inner(part: "DuckDBPyType") -> Type:
        return _stored_as(column, part, tuple(map(operator.add, depth, _LEVELS[kind.id])))

    if any(map(operator.gt, depth, _DEEPEST)):
        raise TooLarge(
            f"The column {column!r} is nested over 62 structs, 48 lists or 31 maps deep, so it "
            "could not be read again. Flatten it, or store it as text with to_json()."
        )
    if kind.id in _STORED_AS:
        return _STORED_AS[kind.id]
    if kind.id in ("decimal", "list", "array", "map", "struct"):
        parts: list[tuple[str, Any]] = kind.children
        match kind.id:
            case "decimal":
                return schema.decimal(parts[0][1], parts[1][1])
            case "list" | "array":
                return ListType(0, inner(parts[0][1]))
            case "map":
                return MapType(0, inner(parts[0][1]), 0, inner(parts[1][1]))
            case "struct" if parts:
                return StructType(tuple(Field(0, name, False, inner(part)) for name, part in parts))
    cast = _CASTS.get(kind.id, "CAST({} AS VARCHAR)").format(quoting.identifier(column))
    raise ValidationError(
        f"The column {column!r} holds the type {kind}, which Iceberg cannot store. Use {cast}."
    )
