"""Partitioning: from `partition_by` to an Iceberg spec, and a row's partition in DuckDB's SQL."""

import itertools
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from lakana.errors import ValidationError
from lakana.sql import quoting
from lakana.tables import schema, transforms, values
from lakana.tables.metadata import Metadata, PartitionField, PartitionSpec
from lakana.tables.schema import Field, Schema

PartitionBy = Sequence[tuple[str, str]]
"""Pairs of transform, such as `day` or `bucket[16]`, and column."""

# The years 1 to 9999. Python cannot decode a manifest with a day outside them.
_RANGES = {"day": range(-719_162, 2_932_897), "hour": range(-719_162 * 24, 2_932_897 * 24)}


def spec_for(table: Metadata, columns: Schema, wanted: PartitionBy | None) -> PartitionSpec:
    """The table's spec that partitions so, or a new one. None asks for what it has now."""
    if wanted is None:
        wanted = [
            (field.transform, column.name)
            for field in table.spec(table.default_spec_id).fields
            if (column := source(columns, field)) and transforms.takes(field.transform, column.type)
        ]
    known = {(f.source_id, f.transform): f for spec in table.partition_specs for f in spec.fields}
    ids, fields = itertools.count(table.last_partition_id + 1), []
    for transform, column in _distinct(columns, wanted):
        suffix = transform.replace("truncate", "trunc").replace("[", "_").removesuffix("]")
        label = column.name if transform == "identity" else f"{column.name}_{suffix}"
        while transform != "identity" and columns.find(label):
            label += "_"
        fields.append(
            known.get((column.id, transform))
            or PartitionField(column.id, label, transform, next(ids))
        )
    same = (spec for spec in table.partition_specs if spec.fields == tuple(fields))
    next_id = max(spec.spec_id for spec in table.partition_specs) + 1
    return next(same, PartitionSpec(next_id, tuple(fields)))


def source(columns: Schema, field: PartitionField) -> Field | None:
    return next((column for column in columns.fields if column.id == field.source_id), None)


def value_sql(field: PartitionField, column: Field) -> str:
    """The row's partition, as text."""
    value = transforms.sql(field.transform, column.type, quoting.identifier(column.name))
    is_binary = transforms.result_type(field.transform, column.type) == "binary"
    return f"hex({value})" if is_binary else f"CAST({value} AS VARCHAR)"


def stored_value(field: PartitionField, column: Field, text: str | None) -> Any:
    """What the manifest holds for `value_sql`'s result."""
    if text is None:
        return None
    kind = transforms.result_type(field.transform, column.type)
    if kind in ("string", "binary"):
        return text if kind == "string" else bytes.fromhex(text)
    if field.transform.startswith("truncate"):
        return _truncated(column, int(text))
    if schema.decimal_parts(kind):
        return Decimal(text)  # not its bytes, whose length changes with the column's precision
    value = values.from_text(kind, text) if field.transform == "identity" else int(text)
    if value is None or (field.transform in _RANGES and value not in _RANGES[field.transform]):
        raise ValidationError(
            f"The partition column {column.name!r} has a date outside the years 1 to 9999. "
            "Filter it out, or partition by another column."
        )
    return value


def result_fields(
    spec: PartitionSpec, schemas: Sequence[Schema]
) -> tuple[tuple[int, str, str], ...]:
    """Each partition field's id, name and type, for other writers' transforms too."""
    if not spec.fields:
        return ()
    types = {f.id: f.type for each in schemas for f in schema.walk(each.fields)}
    return tuple(
        (f.field_id, f.name, transforms.result_type(f.transform, types[f.source_id]))
        for f in spec.fields
    )


def _truncated(column: Field, number: int) -> int | Decimal:
    parts = schema.decimal_parts(column.type)
    if number < (1 - 10 ** parts[0] if parts else -(2 ** (31 if column.type == "int" else 63))):
        raise ValidationError(
            f"The partition column {column.name!r} has a value that is too low for its type once "
            "it is truncated. Cast it to a wider type."
        )
    return Decimal(f"{number}e-{parts[1]}") if parts else number


def _distinct(columns: Schema, wanted: PartitionBy) -> list[tuple[str, Field]]:
    """Iceberg allows a column one time transform. The finest gives the same partitions as all."""
    found: dict[tuple[int, str], tuple[str, Field]] = {}
    for transform, name in wanted:
        column, (function, _) = columns.column(name, "partition_by"), transforms.parse(transform)
        if not transforms.takes(transform, column.type):
            raise ValidationError(
                f"partition_by cannot take the {function} of {name!r}, which is "
                f"{schema.describe(column.type)}. "
                f"Use one of: {', '.join(transforms.TAKES[function])}."
            )
        key = column.id, "time" if transform in transforms.TIMES else transform
        if key in found and transform in transforms.TIMES:
            transform = max(found[key][0], transform, key=transforms.TIMES.index)
        found[key] = transform, column
    return list(found.values())
