"""Iceberg's types and schemas, as its JSON has them, and their names in DuckDB."""

import re
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from lakana import names
from lakana.errors import ValidationError
from lakana.sql import quoting


class _Nested(msgspec.Struct, frozen=True, rename="kebab"):
    pass


class Field(msgspec.Struct, frozen=True, omit_defaults=True, rename="kebab"):
    id: int
    name: str
    required: bool
    type: "Type"
    doc: str | None = None
    initial_default: object = None


class StructType(_Nested, frozen=True, tag="struct"):
    fields: tuple[Field, ...]


class ListType(_Nested, frozen=True, tag="list"):
    element_id: int
    element: "Type"
    element_required: bool = False


class MapType(_Nested, frozen=True, tag="map"):
    key_id: int
    key: "Type"
    value_id: int
    value: "Type"
    value_required: bool = False


Type = str | StructType | ListType | MapType


class Schema(_Nested, frozen=True, tag="struct"):
    fields: tuple[Field, ...]
    schema_id: int = 0
    identifier_field_ids: tuple[int, ...] = ()

    def find(self, name: str) -> Field | None:
        return find(self.fields, name)

    def column(self, name: str, purpose: str) -> Field:
        if field := self.find(name):
            return field
        hint = names.suggestion(name, (field.name for field in self.fields))
        raise ValidationError(f"{purpose} names {name!r}, which is not a column.{hint} Correct it.")

    def has(self, field_ids: Iterable[int]) -> bool:
        return all(any(field.id == wanted for field in walk(self.fields)) for wanted in field_ids)

    def with_docs(self, docs: Mapping[str, str]) -> "Schema":
        """The schema with these descriptions of its columns, and no others."""
        by_name, replace = (
            {name.lower(): doc for name, doc in docs.items()},
            msgspec.structs.replace,
        )
        fields = tuple(replace(each, doc=by_name.get(each.name.lower())) for each in self.fields)
        return replace(self, fields=fields)

    def highest_id(self) -> int:
        return max((field.id for field in walk(self.fields)), default=0)


UNTYPED = "unknown"
"""The type of a bare NULL, until the table's own type takes its place."""

_DUCKDB = {
    "boolean": "BOOLEAN",
    "int": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "string": "VARCHAR",
    "uuid": "UUID",
    "binary": "BLOB",
    UNTYPED: '"NULL"',
}


def find(fields: Iterable[Field], name: str) -> Field | None:
    key = name.lower()
    return next((field for field in fields if field.name.lower() == key), None)


def children(kind: Type) -> tuple[Field, ...]:
    """A nested type's parts as fields, under the names that Parquet gives them."""
    match kind:
        case StructType():
            return kind.fields
        case ListType():
            return (Field(kind.element_id, "element", kind.element_required, kind.element),)
        case MapType():
            value = Field(kind.value_id, "value", kind.value_required, kind.value)
            return (Field(kind.key_id, "key", True, kind.key), value)
    return ()


def with_children(kind: Type, parts: tuple[Field, ...]) -> Type:
    match kind:
        case ListType():
            return ListType(parts[0].id, parts[0].type)
        case MapType():
            return MapType(parts[0].id, parts[0].type, parts[1].id, parts[1].type)
    return StructType(parts)


def walk(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield field
        yield from walk(children(field.type))


def decimal(precision: int, scale: int) -> str:
    return f"decimal({precision}, {scale})"


def decimal_parts(kind: Type) -> tuple[int, int] | None:
    match = isinstance(kind, str) and re.fullmatch(r"decimal\( *(\d+), *(\d+) *\)", kind)
    return (int(match[1]), int(match[2])) if match else None


def to_duckdb(kind: Type) -> str:
    match kind:
        case StructType():
            parts = (f"{quoting.identifier(f.name)} {to_duckdb(f.type)}" for f in kind.fields)
            return f"STRUCT({', '.join(parts)})"
        case ListType():
            return f"{to_duckdb(kind.element)}[]"
        case MapType():
            return f"MAP({to_duckdb(kind.key)}, {to_duckdb(kind.value)})"
    if kind in _DUCKDB:
        return _DUCKDB[kind]
    if parts_of := decimal_parts(kind):
        return "DECIMAL({},{})".format(*parts_of)
    if kind.startswith("fixed["):
        return "BLOB"
    raise ValidationError(
        f"Lakana cannot read the Iceberg type {kind!r}. Rewrite the table without that column."
    )


def unreadable_part(column: Field) -> Field | None:
    """The column or a field in it, if that has a type of format 3, such as `variant`."""

    def is_read(kind: str) -> bool:
        return kind != UNTYPED and (kind in _DUCKDB or kind.startswith(("decimal(", "fixed[")))

    if isinstance(column.type, str):
        return None if is_read(column.type) else column
    return next(filter(None, map(unreadable_part, children(column.type))), None)


def describe(kind: Type) -> str:
    match kind:
        case StructType():
            return f"struct<{', '.join(f'{f.name}: {describe(f.type)}' for f in kind.fields)}>"
        case ListType():
            return f"list<{describe(kind.element)}>"
        case MapType():
            return f"map<{describe(kind.key)}, {describe(kind.value)}>"
    return kind.replace(" ", "")
