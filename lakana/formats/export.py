"""Writes a stream of rows as CSV, JSON or Parquet, or shows its first rows as text."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import duckdb
import pyarrow as pa
from duckdb.sqltypes import VARCHAR

from lakana.errors import ValidationError
from lakana.formats import previews
from lakana.formats.headers import distinct
from lakana.formats.rendering import as_cell, as_object
from lakana.formats.saving import replacing
from lakana.sql.quoting import text

_SUFFIXES = {".csv": "csv", ".json": "json", ".parquet": "parquet", ".pq": "parquet"}
_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 500_000


def format_of(path: str | Path) -> str | None:
    return _SUFFIXES.get(Path(path).suffix.lower())


def export(
    reader: pa.RecordBatchReader, target: Path | BinaryIO, format: str, *, spreadsheet: bool = False
) -> int:
    """Returns the number of rows. A failure leaves a file that was at the path as it was."""
    if format not in _SUFFIXES.values():
        raise ValidationError(f"Cannot write the format {format!r}. Use csv, json or parquet.")
    with replacing(target) if isinstance(target, Path) else contextlib.nullcontext(target) as out:
        if format == "parquet":
            return _write_parquet(reader, out)
        with _connect() as connection:
            if format == "json":
                return _write_json(connection, reader, out)
            return _write_csv(connection, reader, out, spreadsheet)


def preview(reader: pa.RecordBatchReader, limit: int) -> previews.Preview:
    table = next(_chunks(reader, rows=limit + 1, size=float("inf")))
    with _connect() as connection:
        return previews.of(_relation(connection, table), limit)._replace(header=table.schema.names)


def _write_csv(
    connection: duckdb.DuckDBPyConnection,
    reader: pa.RecordBatchReader,
    out: BinaryIO,
    spreadsheet: bool,
) -> int:
    def line(cells: Iterator[str]) -> str:
        return "concat(" + ", ',', ".join(cells) + ", chr(10))"

    names = (as_cell(text(name), VARCHAR, spreadsheet=spreadsheet) for name in reader.schema.names)
    header = connection.sql(f"SELECT {line(names)}")
    written = 0
    for number, table in enumerate(_chunks(reader)):
        if number == 0:
            _write_text(header, out)
        rows = _relation(connection, table)
        columns = zip(rows.columns, rows.types, strict=True)
        cells = (as_cell(name, type_, spreadsheet=spreadsheet) for name, type_ in columns)
        _write_text(rows.project(line(cells)), out)
        written += table.num_rows
    return written


def _write_json(
    connection: duckdb.DuckDBPyConnection, reader: pa.RecordBatchReader, out: BinaryIO
) -> int:
    names = distinct(reader.schema.names)
    written = 0
    for table in _chunks(reader):
        if table.num_rows:
            rows = _relation(connection, table)
            row = as_object(list(zip(names, rows.columns, rows.types, strict=True)))
            lines = rows.project(f"concat(',', chr(10), {row})")
            _write_text(lines, out, first_byte=b"," if written else b"[")
            written += table.num_rows
    out.write(b"\n]\n" if written else b"[]\n")
    return written


def _write_parquet(reader: pa.RecordBatchReader, out: BinaryIO) -> int:
    import pyarrow.parquet

    names = distinct(reader.schema.names)
    schema = pa.schema(map(pa.Field.with_name, reader.schema, names))
    for field in schema:
        try:
            pyarrow.parquet.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
        except pa.ArrowNotImplementedError:
            raise ValidationError(
                f"Parquet cannot hold the type of column {field.name!r} ({field.type}). "
                "Cast it to VARCHAR."
            ) from None
    written = 0
    with pyarrow.parquet.ParquetWriter(out, schema, compression="zstd") as writer:
        for table in _chunks(reader):
            writer.write_table(table.rename_columns(names))
            written += table.num_rows
    return written


def _write_text(lines: duckdb.DuckDBPyRelation, out: BinaryIO, first_byte: bytes = b"") -> None:
    """An Arrow column of strings holds them end to end, so its buffer is the output."""
    for batch in lines.to_arrow_reader(16_384):
        _, offsets, data = batch.column(0).buffers()
        end = memoryview(offsets).cast("q")[batch.num_rows]
        out.write(first_byte + memoryview(data)[len(first_byte) : end])
        first_byte = b""


def _chunks(
    reader: pa.RecordBatchReader, rows: int = _CHUNK_ROWS, size: float = _CHUNK_BYTES
) -> Iterator[pa.Table]:
    """At least one table. Reading here, not in DuckDB, lets the reader's errors pass unchanged."""
    held, held_rows, held_size, first = [], 0, 0, True
    for batch in reader:
        held.append(batch)
        held_rows += batch.num_rows
        held_size += batch.get_total_buffer_size()
        if held_rows >= rows or held_size >= size:
            yield pa.Table.from_batches(held, reader.schema)
            held, held_rows, held_size, first = [], 0, 0, False
    if held or first:
        yield pa.Table.from_batches(held, reader.schema)


class _Stream:
    """Given a pyarrow object itself, DuckDB imports pyarrow.dataset and pandas."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._table.schema.__arrow_c_schema__()


def _relation(connection: duckdb.DuckDBPyConnection, table: pa.Table) -> duckdb.DuckDBPyRelation:
    numbered = table.rename_columns([f"c{position}" for position in range(table.num_columns)])
    return connection.from_arrow(_Stream(numbered))


def _connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"arrow_large_buffer_size": True, "enable_external_access": False}
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection
