"""Frames as Arrow streams, and streams in files. It needs no library but pyarrow."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakana.errors import ValidationError

KINDS = "an Arrow table or reader, a Polars or pandas frame, or a DuckDB relation"
_BATCH_ROWS = 65_536
# Arrow would pass the first on as a count of periods, and the second as addresses in memory.
_UNSTORABLE = {
    r"extension<pandas\.period": ("pandas periods", "Use .dt.to_timestamp() or .astype(str)."),
    r"^Object$": ("Python objects", "Make them text or numbers."),
    r"^U?Int128$": ("128-bit integers", "Cast it to Decimal(38, 0)."),
    r"\bhalffloat\b(?!:)": ("16-bit floats", "Cast them to 32 bits."),
    r"\bduration\[": ("durations", "Make them numbers, as with .dt.total_seconds()."),
    r"\bdecimal256\((?:39|[4-7]\d),": ("decimals of over 38 digits", "Make them text or floats."),
}


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or _is_lazy(value)


def as_arrow(frame: Any) -> pa.RecordBatchReader:
    if _is_lazy(frame):
        return _streamed(frame)
    kind = type(frame).__name__
    if kind in ("Series", "ChunkedArray"):
        raise ValidationError(f"A {kind} is one column, not a table. Give {KINDS}.")
    if isinstance(frame, str | os.PathLike):
        raise ValidationError(f"A {kind} is not a table. Give {KINDS}, or use tables.load.")
    try:
        rows = _converted(frame)
    except (TypeError, AttributeError, ValueError, pa.ArrowException) as error:
        cause = "; ".join(map(str, reversed(error.args))).rstrip(".")
        wanted = "each column a name of its own and one plain type" if is_frame(frame) else KINDS
        raise ValidationError(
            f"A {kind} cannot be written as a table: {cause}. Give {wanted}."
        ) from error
    _require_storable(zip(rows.schema.names, rows.schema.types, strict=True))
    return rows


def _converted(frame: Any) -> pa.RecordBatchReader:
    if any(_library(base) == "pandas" for base in type(frame).__mro__):
        is_row_numbers = frame.index.names == [None] and frame.index.dtype.kind in "iu"
        given = frame if is_row_numbers else frame.reset_index()
        frame = pa.Table.from_pandas(given, preserve_index=False)
        for field, (_, column) in zip(frame.schema, given.items(), strict=True):
            if column.dtype == object and re.search(r"date32|timestamp\[", str(field.type)):
                require_one_kind(field, column)
    elif _library(type(frame)) == "polars":  # its own stream has string views
        _require_storable(frame.schema.items())
        frame = frame.to_arrow()
    if isinstance(frame, pa.RecordBatchReader):
        return frame
    return pa.RecordBatchReader.from_stream(frame)


def require_one_kind(field: pa.Field, values: Iterable[object]) -> None:
    """Arrow reads all of a column's moments as it does the first, and cuts what is left over."""
    if pa.types.is_struct(field.type):
        rows = [value for value in values if isinstance(value, dict)]
        for part in field.type:
            require_one_kind(part.with_name(field.name), (row.get(part.name) for row in rows))
    elif pa.types.is_list(field.type):
        items = chain.from_iterable(value for value in values if isinstance(value, Iterable))
        require_one_kind(field.with_type(field.type.value_type), items)
    elif pa.types.is_date(field.type) or pa.types.is_timestamp(field.type):
        moments = (value for value in values if isinstance(value, date) and value == value)
        if len({(isinstance(m, datetime), not getattr(m, "tzinfo", None)) for m in moments}) > 1:
            raise ValidationError(
                f"The column {field.name!r} mixes dates, times and times with a zone. "
                "Make them all one kind, as with pandas.to_datetime()."
            )


def _require_storable(columns: Iterable[tuple[str, object]]) -> None:
    for name, kind in columns:
        for spelling, (held, advice) in _UNSTORABLE.items():
            if re.search(spelling, str(kind)):
                raise ValidationError(
                    f"The column {name!r} holds {held}, which a table cannot store. {advice}"
                )


def _streamed(lazy: Any) -> pa.RecordBatchReader:
    """A Polars LazyFrame, of which only a few batches are in memory at a time."""
    if not hasattr(lazy, "collect_batches"):  # a project may lock an older Polars
        return as_arrow(lazy.collect())
    schema = as_arrow(lazy.clear().collect()).schema
    tables = (chunk.to_arrow() for chunk in lazy.collect_batches(lazy=True))
    return pa.RecordBatchReader.from_batches(schema, (b for t in tables for b in t.to_batches()))


def writer(path: Path, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
    # With no threads, it works in a forked process too.
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    return pa.ipc.new_stream(str(path), schema, options=options)


def copy(rows: pa.RecordBatchReader, target: pa.RecordBatchStreamWriter) -> int:
    # Each slice of a string view would be written with the text of the whole batch.
    count, step = 0, sys.maxsize if "_view" in str(rows.schema.types) else _BATCH_ROWS
    for batch in rows:
        for start in range(0, len(batch), step):
            target.write_batch(batch.slice(start, min(step, len(batch))))
        count += len(batch)
    return count


def combined(paths: Sequence[Path]) -> pa.RecordBatchReader:
    """The files as one stream, with the columns of all in types that hold them all."""
    schemas = []
    for path in paths:
        with pa.OSFile(str(path)) as file:
            schemas.append(pa.ipc.open_stream(file).schema)
    schema = schemas[0]
    if any(other != schema for other in schemas):
        try:
            schema = pa.unify_schemas(list(map(_plain, schemas)), promote_options="permissive")
        except pa.ArrowException as error:
            raise ValidationError(
                f"The batches differ in their types ({error}). Give them all one schema."
            ) from None

    def batches() -> Iterator[pa.RecordBatch]:
        for path in paths:
            with pa.OSFile(str(path)) as file:
                for batch in pa.ipc.open_stream(file):
                    yield batch if batch.schema == schema else _conformed(batch, schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = [
        _widened(batch[field.name], field)
        if field.name in batch.schema.names
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _widened(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return column.cast(field.type)
    except pa.ArrowException:
        raise ValidationError(
            f"The column {field.name!r} is {column.type} in one batch, with a value that would "
            f"change as the {field.type} that the others need. Give them all one schema."
        ) from None


def _plain(schema: pa.Schema) -> pa.Schema:
    """Without the differences between libraries that Arrow does not reconcile by itself."""
    unviewed = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    kinds = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types)
    return pa.schema(zip(schema.names, (unviewed.get(k, k) for k in kinds), strict=True))


def _is_lazy(value: object) -> bool:
    return _library(type(value)) == "polars" and hasattr(value, "collect")


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]
