"""Keeping a table's specs, sort order and properties as other engines need them.

Lakana's reads need none of this. Other engines bind every spec to the current schema, and fail on
a table if one does not fit.
"""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from lakana.tables import partitioning, schema, sorting
from lakana.tables.metadata import Metadata, PartitionField, PartitionSpec
from lakana.tables.schema import Schema

_VECTORIZED = "read.parquet.vectorization.enabled"


def fitted(table: Metadata) -> Metadata:
    columns = table.schema()
    if not columns.has(field.source_id for field in table.spec(table.default_spec_id).fields):
        spec = partitioning.spec_for(table, columns, None)
        table = replace(table.with_spec(spec), default_spec_id=spec.spec_id)
    table, order = voided(table, columns), sorting.order_for(table, columns)
    return replace(
        table.with_order(order),
        default_sort_order_id=order.order_id,
        partition_specs=tuple(spec.named_beside(columns) for spec in table.partition_specs),
        properties=_properties(table),
    )


def voided(table: Metadata, columns: Schema) -> Metadata:
    """The table with a `void` field in the place of each partition field whose column is gone.

    It has a new id, so readers that go by id pass over the values in older manifests. Those that
    go by position still find the other fields where they were.
    """
    sources = {field.source_id for spec in table.partition_specs for field in spec.fields}
    if columns.has(sources):
        return table
    plain = {column.id for column in columns.fields if isinstance(column.type, str)}
    # An equality delete holds for one partition, so partitions must not run together.
    if any(snapshot.total("equality-deletes") for snapshot in table.snapshots):
        return table
    ids = itertools.count(table.last_partition_id + 1)

    def fit(spec: PartitionSpec) -> Iterator[PartitionField]:
        # A void field needs a column too, and iceberg-rust allows each column only one.
        free = sorted(plain - {f.source_id for f in spec.fields if f.transform == "void"})
        for field in spec.fields:
            if free and not columns.has([field.source_id]):
                field = PartitionField(free.pop(0), f"dropped_{(new := next(ids))}", "void", new)
            yield field

    specs = tuple(replace(spec, fields=tuple(fit(spec))) for spec in table.partition_specs)
    return replace(table, partition_specs=specs, last_partition_id=next(ids) - 1)


def _properties(table: Metadata) -> dict[str, str]:
    # Clones share files, which no other engine's clean-up could know.
    properties = table.properties | {"gc.enabled": "false"}
    if len(table.schemas) > 1:
        ints = {f.id for each in table.schemas for f in schema.walk(each.fields) if f.type == "int"}
        if any(f.id in ints and f.type == "long" for f in schema.walk(table.schema().fields)):
            # Spark's vectorized reader cannot take DuckDB's annotated INT32 as a long.
            properties.pop(_VECTORIZED, None)
            properties |= {} if table.is_uniform() else {_VECTORIZED: "false"}
    return properties
