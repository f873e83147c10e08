"""Iceberg data files on Spark: read and written by the executors, by field id."""

import os
import re
import shutil
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lakana import clock, storage
from lakana.builders.spark.names import quoted
from lakana.engines import writing
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.sql import quoting
from lakana.storage.folder import explained
from lakana.tables import partitioning, schema, statistics
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import PartitionSpec
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, ListType, MapType, Schema, StructType, Type

_TYPES = {
    **{kind: kind for kind in ("boolean", "long", "float", "double", "date", "string", "binary")},
    "int": "integer",
    "timestamp": "timestamp_ntz",
    "timestamptz": "timestamp",
}
# A bound of a float says nothing without a count of NaNs, which the footer lacks.
_BOUNDED = ("boolean", "int", "long", "date", "timestamp", "timestamptz", "string", "decimal")


def is_readable(column: Field) -> bool:
    return not any(field.type in ("uuid", "time") for field in schema.walk([column]))


def lacks_ids(columns: Schema) -> bool:
    """Spark gives no field id to the elements of a list or a map, and Iceberg needs one."""
    return any(isinstance(field.type, ListType | MapType) for field in schema.walk(columns.fields))


def require_writable(columns: Schema) -> None:
    for column in columns.fields:
        if not is_readable(column):
            raise ValidationError(
                f"Spark cannot write the column {column.name!r}, which is "
                f"{schema.describe(column.type)}, as Iceberg needs it. Cast it to text, or use "
                "`engine: duckdb`."
            )


def spark_type(kind: Type) -> Any:
    """As Spark's JSON has it."""
    match kind:
        case StructType():
            fields = [
                {
                    "name": field.name,
                    "type": spark_type(field.type),
                    "nullable": True,
                    "metadata": {"parquet.field.id": field.id},
                }
                for field in kind.fields
            ]
            return {"type": "struct", "fields": fields}
        case ListType():
            return {"type": "array", "elementType": spark_type(kind.element), "containsNull": True}
        case MapType():
            key, value = spark_type(kind.key), spark_type(kind.value)
            return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    return _TYPES.get(kind) or ("binary" if kind.startswith("fixed") else schema.describe(kind))


def struct_of(fields: Sequence[Field]) -> Any:
    from pyspark.sql import types

    return types.StructType.fromJson(spark_type(StructType(tuple(fields))))


def read(spark: Any, rows: Scan) -> Any:
    columns = struct_of([field for field in rows.schema.fields if is_readable(field)])
    # Hadoop takes each path as a glob.
    paths = (re.sub(r"[\\*?[\]{}]", r"\\\g<0>", storage.hadoop(file.path)) for file in rows.files)
    return spark.read.schema(columns).option("recursiveFileLookup", "true").parquet(*paths)


def write(
    session: Session, frame: Any, columns: Schema, spec: PartitionSpec, location: str, stage: str
) -> tuple[DataFile, ...]:
    """Write a frame that has these columns in this order. Only its footers are read here."""
    from pyspark.sql import functions

    prefix = f"{stage}-{clock.new_id()}"
    home, sources = storage.local(location) + "/data", _sources(columns, spec)
    folder, keys = f"{home}/{prefix}", [f"lakana_{prefix[-16:]}_{n}" for n in range(len(sources))]
    values = [
        functions.col(quoted(f.name)).cast(f.dataType).alias(f.name, metadata=f.metadata)
        for f in struct_of(columns.fields)
    ]
    for key, (field, column) in zip(keys, sources, strict=True):
        value = quoted(column.name)
        if field.transform != "identity":
            value = f"date_trunc('{field.transform}', {value})"
        values.append(functions.expr(f"md5(CAST({value} AS STRING))").alias(key))
    frame = frame.select(*values)
    writer = frame.repartition(*keys).write.partitionBy(*keys) if keys else frame.write
    options = {"compression": "zstd", "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}
    try:
        writer.options(**options, **{"mapreduce.output.basename": prefix}).parquet(
            storage.hadoop(folder)
        )
        sizes = _gathered(folder, home, prefix)
    finally:
        if not storage.is_remote(folder):
            shutil.rmtree(folder, ignore_errors=True)
    session.use(Plan("", files=sizes))
    files = []
    for path, size in sizes.items():
        if file := _described(session, path, size, columns):
            partition = writing.partition_of(session, path, sources)
            files.append(replace(file, spec_id=spec.spec_id, partition=partition))
        else:
            storage.at(path).delete([path])
    return tuple(files)


def _sources(columns: Schema, spec: PartitionSpec) -> list[Any]:
    return [(f, column) for f in spec.fields if (column := partitioning.source(columns, f))]


def _gathered(folder: str, home: str, prefix: str) -> dict[str, int]:
    """The written files and their sizes. Local ones join the table's others."""
    # What a lost executor's attempt may have left is in a folder like `_temporary`.
    listed = [
        file
        for file in storage.at(folder).list(folder)
        if file.location.endswith(".parquet") and "/_" not in file.location.removeprefix(folder)
    ]
    if storage.is_remote(folder):
        return {file.location: file.size for file in listed}
    if not os.path.isdir(folder):
        raise ValidationError(
            f"Spark wrote {folder} where this machine cannot see it. Keep the lake on S3, or on "
            "a disk that the cluster mounts at the same path."
        )
    sizes = {}
    for number, file in enumerate(listed):
        with explained(path := f"{home}/{prefix}-{number}.parquet"):
            os.rename(file.location, path)
        sizes[path] = file.size
    return sizes


def _described(session: Session, path: str, size: int, columns: Schema) -> DataFile | None:
    """None for a file with no rows."""
    leaves = [field for field in schema.walk(columns.fields) if isinstance(field.type, str)]
    kept = {index: leaf for index, leaf in enumerate(leaves) if leaf in columns.fields}
    asked = ["sum(row_group_num_rows) FILTER (column_id = 0)"]
    for index, leaf in kept.items():
        mine, kind = f"FILTER (column_id = {index})", schema.to_duckdb(leaf.type)
        nulls = (
            f"if(bool_and(stats_null_count IS NOT NULL) {mine}, sum(stats_null_count) {mine}, NULL)"
        )
        bounds = []
        if schema.describe(leaf.type).partition("(")[0] in _BOUNDED:
            for end in ("min", "max"):
                value = f"TRY_CAST(stats_{end}_value AS {kind})"
                known = f"{value} IS NOT NULL OR stats_null_count IS NOT DISTINCT FROM num_values"
                bounds.append(f"if(bool_and({known}) {mine}, {end}({value}) {mine}, NULL)::VARCHAR")
        asked.append(f"[{', '.join([f'{nulls}::VARCHAR', *bounds])}]")
    ((rows, *found),) = session.rows(
        f"SELECT {', '.join(asked)} FROM parquet_metadata({quoting.files([path])})"
    )
    if not rows:
        return None
    texts = {}
    for leaf, figures in zip(kept.values(), found, strict=True):
        named = zip(("null_count", "min", "max"), figures, strict=False)
        given = {name: text for name, text in named if text is not None}
        texts[quoting.identifier(leaf.name)] = given | {f"{e}_is_exact": "true" for e in given}
    return statistics.data_file(storage.uri(path), rows, size, columns, texts)
