"""A batch that stays on Spark while it is appended or merged. Any other step is DuckDB's."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from lakana import storage
from lakana.builders.builder import RowRequest
from lakana.builders.spark import files as spark_files
from lakana.builders.spark.connection import Job
from lakana.builders.spark.names import quoted
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import QueryFailed, ValidationError
from lakana.tables import transforms
from lakana.tables.change import Change
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import PartitionSpec
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema
from lakana.tables.types import Incoming
from lakana.write import merging
from lakana.write.batch import Batch, Since, required_message
from lakana.write.merging import MergeRules
from lakana.write.updates import TableUpdate

_UNPARTITIONED = PartitionSpec(0, ())


def on_spark(
    job: Job, session: Session, request: RowRequest, frame: Any, incoming: Sequence[Incoming]
) -> Iterator[Batch]:
    """The frame as a batch, and afterwards the removal of the files that only served a step."""
    target, spec, drafts = request.target, request.spec, list[DataFile]()
    if spec.policy and target.existing and target.existing.deletes:
        raise ValidationError(
            f"Spark cannot add to {target.name}, which has delete files. Run with --full-refresh."
        )
    columns = spec.columns(target, incoming)
    spark_files.require_writable(columns)
    yield _SparkBatch(session, target, spec, columns, job, _typed(frame, columns), drafts)
    target.environment.lake.delete(file.path for file in drafts)


class _SparkBatch(Batch, frozen=True, dict=True):
    job: Job
    frame: Any
    drafts: list[DataFile]

    @cached_property
    def plan(self) -> Plan:
        # By name, as the elements of lists and maps have no field ids.
        return self.session.engine.scanning(Scan(self.columns, self._drafted(), is_uniform=True))

    def since(self, since: Since) -> Batch:
        from pyspark.sql import functions

        if since.type == "binary":  # which Spark would not read back from DuckDB's text
            return super().since(since)
        column = self.columns.column(since.column, "incremental_key")
        name, key, rows = column.name, functions.col(quoted(column.name)), self.frame
        is_endless = functions.lit(False)
        if column.type in ("float", "double"):
            is_endless = functions.isnan(key) | (functions.abs(key) == float("inf"))
        if self.existing and since.value is not None:
            kind = spark_files.struct_of([Field(0, name, False, since.type)])[0].dataType
            start = functions.lit(since.value).cast(kind)
            is_new = key > start if since.operator == ">" else key >= start
            rows = rows.where(is_new | key.isNull() | is_endless)
        checked = (
            functions.when(key.isNull(), functions.raise_error(since.refusal("NULL")))
            .when(is_endless, functions.raise_error(since.refusal("NaN or infinity")))
            .otherwise(key)
        )
        return replace(self, frame=rows.withColumn(name, checked))

    def write(self, removed: frozenset[str] = frozenset(), carried: int = 0) -> TableUpdate:
        if self._needs_duckdb:
            return super().write(removed, carried)
        return self._staged(self._files(self.frame, self.partitioning), removed, carried)

    def merge(self, key: Sequence[str], rules: MergeRules | None = None) -> TableUpdate:
        if self._needs_duckdb or rules not in (None, MergeRules()):
            return super().merge(key, rules)
        return replace(self._merged(key), rows_deleted=0)

    def _merged(self, key: Sequence[str]) -> TableUpdate:
        sql, keys = self.job.spark.sql, [self.columns.column(name, "unique_key") for name in key]
        existing, spec = self.existing.files if self.existing else (), self.partitioning
        # Written first, so that the query runs once and each step sees the same rows.
        batch = self._drafted() if existing else self._files(self.frame, spec)
        new, listed = self._view(batch), ", ".join(quoted(field.name) for field in keys)
        if repeats := sql(f"SELECT 1 FROM {new} GROUP BY {listed} HAVING count(*) > 1").count():
            raise QueryFailed(merging.repeats_message(keys, repeats))
        if not existing:
            return self._staged(batch)
        old, same_row = self._view(existing), _same(self.columns.fields)
        # A key that a write by hand has doubled is changed in any case, so that no twin stays.
        single = (
            f"SELECT * FROM (SELECT *, count(*) OVER (PARTITION BY {listed}) AS `lakana.count` "
            f"FROM {old} o SEMI JOIN {new} n ON {_same(keys)}) WHERE `lakana.count` = 1"
        )
        differing = sql(f"SELECT * FROM {new} n ANTI JOIN ({single}) o ON {same_row}")
        changed = self._files(differing, spec)
        touched = self._holding(existing, self._view(changed), keys) if changed else ()
        if not touched:
            return self._staged(changed)
        old, new = self._view(touched), self._view(changed)
        kept = self._files(sql(f"SELECT * FROM {old} o ANTI JOIN {new} n ON {_same(keys)}"), spec)
        removed = frozenset(file.path for file in touched)
        return self._staged((*kept, *changed), removed, sum(file.rows for file in kept))

    @property
    def _needs_duckdb(self) -> bool:
        """To write the files: for an order, a `bucket` or `truncate`, or a list or a map."""
        known = ("identity", *transforms.TIMES)
        is_known = all(field.transform in known for field in self.partitioning.fields)
        return bool(self.order.fields) or not is_known or spark_files.lacks_ids(self.columns)

    def _staged(
        self, added: tuple[DataFile, ...], removed: frozenset[str] = frozenset(), carried: int = 0
    ) -> TableUpdate:
        change = Change(
            self.columns,
            self.partitioning,
            added,
            removed,
            not self.existing,
            state=self.state,
            order=self.order,
        )
        return self._update(change, sum(file.rows for file in added) - carried)

    def _files(self, frame: Any, spec: PartitionSpec) -> tuple[DataFile, ...]:
        location, stage = self.target.location, self.target.stage
        return spark_files.write(self.session, frame, self.columns, spec, location, stage)

    def _drafted(self) -> tuple[DataFile, ...]:
        self.drafts.extend(files := self._files(self.frame, _UNPARTITIONED))
        return files

    def _holding(
        self, files: Sequence[DataFile], new: str, keys: Sequence[Field]
    ) -> tuple[DataFile, ...]:
        """Those of the files that have a key of these rows."""
        rows = spark_files.read(self.job.spark, Scan(self.columns, files))
        path = rows.metadataColumn("_metadata")["file_path"].alias("lakana.file")
        old = self.job.view(rows.select(*(quoted(field.name) for field in keys), path))
        hits = self.job.spark.sql(
            f"SELECT DISTINCT `lakana.file` FROM {old} o SEMI JOIN {new} n ON {_same(keys)}"
        )
        by_path = {storage.local(file.path): file for file in files}
        return tuple(by_path[storage.local(unquote(hit))] for (hit,) in hits.collect())

    def _view(self, files: Sequence[DataFile]) -> str:
        return self.job.view(spark_files.read(self.job.spark, Scan(self.columns, tuple(files))))


def _typed(frame: Any, columns: Schema) -> Any:
    from pyspark.sql import functions

    values = []
    for column, field in zip(columns.fields, spark_files.struct_of(columns.fields), strict=True):
        value = functions.col(quoted(field.name))
        if field.name.lower() not in map(str.lower, frame.columns):
            value = functions.lit(None)
        elif not isinstance(column.type, str):
            value = _by_name(value, frame.select(value).schema[0].dataType, field.dataType)
        if column.required:
            value = functions.coalesce(value, functions.raise_error(required_message(column)))
        values.append(value.cast(field.dataType).alias(field.name))
    return frame.select(*values)


def _same(fields: Sequence[Field]) -> str:
    return " AND ".join(f"o.{quoted(field.name)} <=> n.{quoted(field.name)}" for field in fields)


def _by_name(value: Any, given: Any, wanted: Any) -> Any:
    """Spark casts a struct by the order of its fields, and the table matches them by name."""
    from pyspark.sql import functions

    if given.simpleString() == wanted.simpleString():
        return value
    match given.typeName():
        case "struct":
            held = {field.name.lower(): field for field in given.fields}
            parts = (
                _by_name(value[old.name], old.dataType, field.dataType).alias(field.name)
                if (old := held.get(field.name.lower()))
                else functions.lit(None).alias(field.name)
                for field in wanted.fields
            )
            return functions.when(value.isNotNull(), functions.struct(*parts))
        case "array":
            return functions.transform(
                value, lambda e: _by_name(e, given.elementType, wanted.elementType)
            )
        case "map":
            keyed = functions.transform_keys(
                value, lambda k, _: _by_name(k, given.keyType, wanted.keyType)
            )
            return functions.transform_values(
                keyed, lambda _, v: _by_name(v, given.valueType, wanted.valueType)
            )
    return value
