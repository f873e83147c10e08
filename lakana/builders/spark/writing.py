"""Staging a Spark frame's rows, by the rules that `rows` and `increments` apply on DuckDB."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from lakana import storage
from lakana.builders.spark import files as spark_files
from lakana.builders.spark.connection import Job
from lakana.builders.spark.files import quoted
from lakana.engines.duck import Session
from lakana.errors import QueryFailed, ValidationError
from lakana.materializations import merge as increments
from lakana.tables import evolution, partitioning, schema
from lakana.tables.change import Change
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import PartitionSpec
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema
from lakana.tables.types import Incoming
from lakana.write.batch import WriteSpec, adds_nothing
from lakana.write.updates import TableUpdate, Target

_UNPARTITIONED = PartitionSpec(0, ())


def stage(
    job: Job,
    session: Session,
    target: Target,
    frame: Any,
    incoming: Sequence[Incoming],
    how: WriteSpec,
) -> TableUpdate:
    table, existing = target.metadata, target.existing if how.policy else None
    if existing and existing.deletes:
        raise ValidationError(
            f"Spark cannot add to {target.name}, which has delete files. Run with --full-refresh."
        )
    old = table.schema() if table.schemas else None
    policy = how.policy if existing else None
    columns = evolution.evolve(old, table.last_column_id, incoming, policy, how.docs)
    spark_files.require_writable(columns)
    spec = partitioning.spec_for(table, columns, how.partition_by)
    writer = _Writer(job, session, target, columns, existing.files if existing else ())
    batch = writer.typed(frame)
    if how.incremental_key:
        batch = writer.newer(batch, how)
    if how.unique_key:
        added, removed, written = writer.merge(batch, spec, how.unique_key)
    else:
        added, removed = writer.write(batch, spec), frozenset[str]()
        written = sum(file.rows for file in added)
    change = Change(columns, spec, added, removed, not existing)
    return TableUpdate(
        target,
        None if existing and adds_nothing(target, change) else change,
        properties=how.properties,
        rows_written=written,
        is_increment=how.policy is not None,
    )


@dataclass(frozen=True)
class _Writer:
    job: Job
    session: Session
    target: Target
    columns: Schema
    existing: tuple[DataFile, ...]

    def typed(self, frame: Any) -> Any:
        from pyspark.sql import functions

        values = []
        for column, field in zip(
            self.columns.fields, spark_files.struct_of(self.columns.fields), strict=True
        ):
            value = functions.col(quoted(field.name))
            if not isinstance(column.type, str):
                _require_same_fields(column, frame.select(value).schema[0].dataType)
            if column.required:
                message = f"The column {field.name!r} is required, and a row has NULL. Fill it in."
                value = functions.coalesce(value, functions.raise_error(message))
            values.append(value.cast(field.dataType).alias(field.name))
        return frame.select(*values)

    def write(self, frame: Any, spec: PartitionSpec) -> tuple[DataFile, ...]:
        location, stage = self.target.location, self.target.stage
        return spark_files.write(self.session, frame, self.columns, spec, location, stage)

    def newer(self, batch: Any, how: WriteSpec) -> Any:
        from pyspark.sql import functions

        column = self.columns.column(how.incremental_key or "", "incremental_key")
        name, lookback = quoted(column.name), how.lookback
        top = f"(SELECT max({name}) FROM {self._view(self.existing)})"
        test = f"{name} > {top}"
        if how.unique_key:
            test = f"{name} >= {top}"
            if increments.distance(column, lookback).startswith(" - to_microseconds"):
                unit = 86400 if column.type == "date" and not lookback.is_duration else 1
                test += f" - make_dt_interval(0, 0, 0, {lookback.amount * unit:.6f})"
            elif lookback.amount:
                test += f" - {lookback.amount:.6f}"
        message = increments.null_key_message(column)
        guarded = functions.coalesce(functions.col(name), functions.raise_error(message))
        rows = self.job.view(batch.withColumn(column.name, guarded))
        return self.job.spark.sql(f"SELECT * FROM {rows} WHERE coalesce({test}, true)")

    def merge(
        self, batch: Any, spec: PartitionSpec, key: Sequence[str]
    ) -> tuple[tuple[DataFile, ...], frozenset[str], int]:
        """The files to add, those that they replace, and how many rows are new or changed."""
        sql, keys = self.job.spark.sql, [self.columns.column(name, "unique_key") for name in key]
        # Written first, so that the query runs once and each step sees the same rows.
        drafts = self.write(batch, _UNPARTITIONED if self.existing else spec)
        new, listed = self._view(drafts), ", ".join(quoted(field.name) for field in keys)
        if repeats := sql(f"SELECT 1 FROM {new} GROUP BY {listed} HAVING count(*) > 1").count():
            raise QueryFailed(increments.repeats_message(keys, repeats))
        if not self.existing:
            return drafts, frozenset(), sum(file.rows for file in drafts)
        old, same_row = self._view(self.existing), _same(self.columns.fields)
        changed = self.write(sql(f"SELECT * FROM {new} n ANTI JOIN {old} o ON {same_row}"), spec)
        self.target.environment.lake.delete(file.path for file in drafts)
        touched = self._holding(self._view(changed), keys) if changed else ()
        carried: tuple[DataFile, ...] = ()
        if touched:
            old, new = self._view(touched), self._view(changed)
            carried = self.write(
                sql(f"SELECT * FROM {old} o ANTI JOIN {new} n ON {_same(keys)}"), spec
            )
        removed = frozenset(file.path for file in touched)
        return (*carried, *changed), removed, sum(file.rows for file in changed)

    def _holding(self, new: str, keys: Sequence[Field]) -> tuple[DataFile, ...]:
        """The standing files that have a key of these rows."""
        rows = spark_files.read(self.job.spark, Scan(self.columns, self.existing))
        path = rows.metadataColumn("_metadata")["file_path"].alias("lakana.file")
        old = self.job.view(rows.select(*(quoted(field.name) for field in keys), path))
        hits = self.job.spark.sql(
            f"SELECT DISTINCT `lakana.file` FROM {old} o SEMI JOIN {new} n ON {_same(keys)}"
        )
        by_path = {storage.local(file.path): file for file in self.existing}
        return tuple(by_path[storage.local(unquote(hit))] for (hit,) in hits.collect())

    def _view(self, files: Sequence[DataFile]) -> str:
        return self.job.view(spark_files.read(self.job.spark, Scan(self.columns, tuple(files))))


def _same(fields: Sequence[Field]) -> str:
    return " AND ".join(f"o.{quoted(field.name)} <=> n.{quoted(field.name)}" for field in fields)


def _require_same_fields(column: Field, given: Any) -> None:
    """Spark casts a struct by the order of its fields, and the table matches them by name."""
    parts = schema.children(column.type)
    if given.typeName() != "struct":
        return
    if [name.lower() for name in given.names] != [part.name.lower() for part in parts]:
        raise ValidationError(
            f"The fields of {column.name!r} are not in the table's order, which Spark needs. "
            f"Give them as {', '.join(part.name for part in parts)}."
        )
    for part, field in zip(parts, given.fields, strict=True):
        _require_same_fields(part, field.dataType)
