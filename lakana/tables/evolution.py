"""Schema evolution: the schema that a table has once a query's rows are written to it.

A field keeps its id only while its old files still read as the same column. Ids are never reused.
"""

import itertools
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from lakana.errors import ValidationError
from lakana.records import Record
from lakana.tables import schema
from lakana.tables.schema import Field, Schema, Type
from lakana.tables.types import Incoming

_INTEGER_DIGITS = {"int": 10, "long": 19}
_EXACT_IN_A_DOUBLE = 15


class Absent(Enum):
    """What to do about a column of the table that the new rows lack."""

    REFUSE = auto()
    DROP = auto()
    FILL = auto()


class SchemaChangePolicy(Record, frozen=True):
    """The rules for rows that join the standing ones."""

    absent: Absent
    remedy: str
    may_rewrite: bool = False
    """Whether an exact number may gain decimals, which takes a new field id and new files."""
    untyped: frozenset[str] = frozenset()
    """The lower-case paths of columns that have no value yet, and so may take any type."""
    fit_for_doubles: frozenset[str] = frozenset()
    """Those of columns whose whole numbers, stored or new, may become doubles."""


def evolve(
    old: Schema | None,
    last_id: int,
    columns: Sequence[Incoming],
    policy: SchemaChangePolicy | None = None,
    docs: Mapping[str, str] | None = None,
) -> Schema:
    """With no `policy`, the rows replace the table's. With no `docs`, the old ones stay."""
    wanted = tuple(Field(0, column.name, False, column.type) for column in columns)
    fields = _Evolver(last_id, policy).fields(old.fields if old else (), wanted, "")
    return Schema(fields) if docs is None else Schema(fields).with_docs(docs)


class _Evolver:
    def __init__(self, last_id: int, policy: SchemaChangePolicy | None) -> None:
        self._ids, self._policy = itertools.count(last_id + 1), policy

    def fields(
        self, old: tuple[Field, ...], new: tuple[Field, ...], parent: str
    ) -> tuple[Field, ...]:
        if not self._policy:
            return tuple(self._field(schema.find(old, f.name), f, parent + f.name) for f in new)
        result = []
        for field in old:
            if given := schema.find(new, field.name):
                result.append(self._field(field, given, parent + field.name))
            elif self._policy.absent is Absent.FILL:
                result.append(field)
            elif self._policy.absent is Absent.REFUSE:
                raise ValidationError(
                    f"The query no longer gives the column {parent + field.name!r}. "
                    f"Set `evolve_schema: true` to drop it, or {self._policy.remedy}."
                )
        added = (field for field in new if not schema.find(old, field.name))
        return (*result, *(self._field(None, field, parent + field.name) for field in added))

    def _field(self, old: Field | None, new: Field, path: str) -> Field:
        if old is None:
            return self._fresh(new, path)
        kept = old if self._policy else replace(old, name=new.name, required=False)
        if new.type == schema.UNTYPED:
            return kept
        if not isinstance(new.type, str) and type(new.type) is type(old.type):
            parts = self.fields(schema.children(old.type), schema.children(new.type), path + ".")
            return replace(kept, type=schema.with_children(new.type, parts))
        if not self._policy:
            if _promotes(old.type, new.type):
                return replace(kept, type=new.type)
            return replace(self._fresh(new, path), doc=old.doc)
        if path.lower() in self._policy.untyped and new.type != old.type:
            return replace(self._fresh(new, path), name=old.name, doc=old.doc)
        is_fit = path.lower() in self._policy.fit_for_doubles
        both = "double" if is_fit else _holding_both(old.type, new.type)
        if both and _promotes(old.type, both):
            return replace(kept, type=both)
        if both and self._policy.may_rewrite and _digits(old.type):
            return replace(kept, id=next(self._ids), type=both)
        raise ValidationError(
            f"The column {path!r} is {schema.describe(old.type)} in the table and "
            f"{schema.describe(new.type)} in the new rows. "
            f"Cast it to {schema.to_duckdb(old.type)} if that loses nothing, "
            f"or {self._policy.remedy}."
        )

    def _fresh(self, field: Field, path: str) -> Field:
        if field.type == schema.UNTYPED:
            raise ValidationError(
                f"The column {path!r} has only an untyped NULL or an empty list, so its type is "
                f"unknown. Cast that NULL or list, as in CAST(NULL AS VARCHAR)."
            )
        field = replace(field, id=next(self._ids))
        if isinstance(field.type, str):
            return field
        parts = tuple(self._fresh(part, path) for part in schema.children(field.type))
        return replace(field, type=schema.with_children(field.type, parts))


def _promotes(old: Type, new: Type) -> bool:
    """Whether Iceberg reads files of the old type as the new."""
    was, now = schema.decimal_parts(old), schema.decimal_parts(new)
    if was and now:
        return was[1] == now[1] and was[0] <= now[0]
    return old == new or (old, new) in (("int", "long"), ("float", "double"))


def _holding_both(old: Type, new: Type) -> Type | None:
    """The narrowest type in which no value of either changes."""
    if _promotes(new, old):
        return old
    if _promotes(old, new):
        return new
    was, now = _digits(old), _digits(new)
    if was and now:
        scale = max(was[1], now[1])
        precision = max(was[0] - was[1], now[0] - now[1]) + scale
        return schema.decimal(precision, scale) if precision <= 38 else None
    return "double" if old in ("float", "double") and now and now[0] <= _EXACT_IN_A_DOUBLE else None


def _digits(kind: Type) -> tuple[int, int] | None:
    if isinstance(kind, str) and kind in _INTEGER_DIGITS:
        return _INTEGER_DIGITS[kind], 0
    return schema.decimal_parts(kind)
