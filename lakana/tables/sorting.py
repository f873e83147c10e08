"""Sort orders: from `sort_by` to Iceberg's, and from that to DuckDB's ORDER BY."""

from collections.abc import Sequence

from lakana.errors import ValidationError
from lakana.sql import quoting
from lakana.tables import schema, transforms
from lakana.tables.metadata import UNSORTED, Metadata, SortField, SortOrder
from lakana.tables.schema import Schema

SortBy = Sequence[tuple[str, str]]
"""Pairs of column and direction, `asc` or `desc`."""


def order_for(table: Metadata, columns: Schema, wanted: SortBy | None = None) -> SortOrder:
    """The table's order that sorts so, or a new one. None asks for what it has now."""
    if wanted is None:
        now = table.order
        return now if now and columns.has(field.source_id for field in now.fields) else UNSORTED
    fields = tuple(_field(columns, *each) for each in wanted)
    same = (order for order in (UNSORTED, *table.sort_orders) if order.fields == fields)
    next_id = max(order.order_id for order in (UNSORTED, *table.sort_orders)) + 1
    return next(same, SortOrder(next_id, fields))


def order_sql(order: SortOrder, columns: Schema) -> str:
    """What follows ORDER BY. Empty for no order, and for one that Lakana cannot compute."""
    by_id, keys = {column.id: column for column in columns.fields}, []
    for field in order.fields:
        column = by_id.get(field.source_id)
        if not column or not (
            field.transform == "identity" or transforms.takes(field.transform, column.type)
        ):
            return ""
        value = transforms.sql(field.transform, column.type, quoting.identifier(column.name))
        direction = "DESC" if field.direction == "desc" else "ASC"
        keys.append(
            f"{value} {direction} NULLS {'LAST' if 'last' in field.null_order else 'FIRST'}"
        )
    return ", ".join(keys)


def _field(columns: Schema, name: str, direction: str) -> SortField:
    column = columns.column(name, "sort_by")
    if not isinstance(column.type, str):
        raise ValidationError(
            f"sort_by cannot take {name!r}, which is {schema.describe(column.type)}. "
            "Sort by columns of plain types."
        )
    return SortField("identity", column.id, direction, "nulls-last")
