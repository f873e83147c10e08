"""Building and checking an asset on Spark. The rows stay there, and the publish is as ever."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lakana import storage
from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest
from lakana.builders.spark import connection as spark_session
from lakana.builders.spark import files as spark_files
from lakana.builders.spark import inputs as spark_inputs
from lakana.builders.spark.batch import on_spark
from lakana.builders.spark.connection import Job
from lakana.builders.spark.inputs import SparkQuery
from lakana.builders.sql import query_for
from lakana.engines.failures import EngineError
from lakana.errors import ValidationError
from lakana.project.manifest import Asset, Check, Engine
from lakana.query.reader import Reader
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, ListType, MapType, StructType, Type
from lakana.tables.types import Incoming, require_distinct
from lakana.write.batch import Batch

_STORED_AS = {
    **{kind: kind for kind in ("boolean", "long", "float", "double", "date", "string", "binary")},
    **dict.fromkeys(("byte", "short", "integer"), "int"),
    "timestamp": "timestamptz",
    "timestamp_ntz": "timestamp",
    "void": "unknown",
}


def rows(attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
    written = query_for(asset, request)
    reader, session, incoming = attempt.reader(), attempt.session, None
    if asset.dialect is Engine.SPARK:
        query = spark_inputs.as_written(reader, session, written)
    else:
        incoming = session.columns(session.use(reader.query(written).plan))
        query = spark_inputs.translated(reader, session, written)
    attempt.reads += query.reads
    with spark_session.job(attempt.scope.settings.spark__remote, attempt.watchdog) as job:
        frame = _frame(attempt, job, query)
        if incoming is None:
            require_distinct(frame.columns)
            incoming = tuple(
                Incoming(field.name, _stored_as(field.name, field.dataType), "")
                for field in frame.schema
            )
        yield from on_spark(job, session, request, frame, incoming)


def count(attempt: Attempt, reader: Reader, check: Check) -> int:
    query = spark_inputs.translated(reader, attempt.session, check.query)
    with spark_session.job(attempt.scope.settings.spark__remote, attempt.watchdog) as job:
        return int(_frame(attempt, job, query).count())


def _frame(attempt: Attempt, job: Job, query: SparkQuery) -> Any:
    for name, view in query.views.items():
        if isinstance(view, Scan):
            _upload(attempt, view)
            job.view(spark_files.read(job.spark, view), name)
        else:
            job.view(_frame(attempt, job, view), name)
    frame = job.spark.sql(query.sql)
    if not query.columns:
        return frame
    if len(frame.columns) != len(query.columns):
        raise EngineError("Spark finds other columns than DuckDB does. List them, without `*`.")
    return frame.toDF(*(name for name, _ in query.columns))


def _upload(attempt: Attempt, rows: Scan) -> None:
    """What DuckDB has staged for S3 is only on this machine until it is published."""
    copies = attempt.execution.engine.copies
    staged = [file.path for file in rows.files if file.snapshot_id is None]
    waiting: dict[str, bytes | Path] = {p: Path(copies[p]) for p in staged if p in copies}
    if waiting:
        storage.at(staged[0]).put(waiting)


def _stored_as(column: str, kind: Any) -> Type:
    match name := kind.typeName():
        case "decimal":
            return f"decimal({kind.precision}, {kind.scale})"
        case "struct":
            parts = (Field(0, f.name, False, _stored_as(column, f.dataType)) for f in kind.fields)
            return StructType(tuple(parts))
        case "array":
            return ListType(0, _stored_as(column, kind.elementType))
        case "map":
            return MapType(
                0, _stored_as(column, kind.keyType), 0, _stored_as(column, kind.valueType)
            )
    if name not in _STORED_AS:
        raise ValidationError(
            f"The column {column!r} holds the type {kind.simpleString()}, which Iceberg cannot "
            "store. Cast it to STRING or a number."
        )
    return _STORED_AS[name]
