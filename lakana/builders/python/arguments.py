"""A Python asset's arguments, each input in the form that its annotation asks for."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakana import clock
from lakana.builders.python import channel
from lakana.builders.python.context import PARAMETER, RunContext
from lakana.errors import ValidationError

if TYPE_CHECKING:
    import pyarrow as pa


def for_call(
    function: Callable[..., object], names: dict[str, Any], job: dict[str, Any], run: RunContext
) -> dict[str, Any]:
    """`names` are those of the function's module."""
    parameters = inspect.signature(function).parameters
    arguments = {"secrets": job["secrets"]} if "secrets" in parameters and job["secrets"] else {}
    # One with a default and no such annotation is the function's own.
    if (asking := parameters.get(PARAMETER)) and (
        asking.default is asking.empty or RunContext.__name__ in str(asking.annotation)
    ):
        arguments[PARAMETER] = run
    for name, artifact in job["inputs"].items():
        asked = _spelled(parameters[name].annotation, names) if name in parameters else ""
        if artifact:
            arguments[name] = artifact if asked == "builtins.str" else Path(artifact)
        else:
            rows = channel.ask_for_rows("input", parameter=name)
            arguments[name] = _converted(rows, name, asked, Path(job["scratch"], clock.new_id()))
    return arguments


def _spelled(annotation: object, names: dict[str, Any]) -> str:
    """A string that names what was imported only for type checkers stays as it is written."""
    for _ in range(2):  # quotes under `from __future__ import annotations` make a string twice
        if isinstance(annotation, str):
            with suppress(Exception):
                annotation = eval(annotation, names)
    if isinstance(annotation, type):
        return f"{annotation.__module__}.{annotation.__name__}"
    return str(annotation)


def _converted(rows: "pa.RecordBatchReader", name: str, asked: str, spool: Path) -> Any:
    if "RecordBatch" in asked:
        return rows
    if "LazyFrame" in asked:
        import polars

        return polars.scan_parquet(_as_parquet(rows, spool), glob=False, hive_partitioning=False)
    if "DuckDBPyRelation" in asked:
        import duckdb

        # On the default connection, so that `duckdb.sql` can join the inputs.
        duckdb.execute("SET TimeZone = 'UTC'")
        return duckdb.read_parquet(_as_parquet(rows, spool), hive_partitioning=False)
    if re.search(r"\b(polars|pl)\.", asked):
        import polars

        return polars.from_arrow(rows.read_all(), rechunk=False)
    if re.search(r"\b(pandas|pd)\.", asked):
        return _as_pandas(rows.read_all())
    if "DataFrame" in asked:
        raise ValidationError(
            f"The input {name!r} is a {asked}, and that names no library that Lakana knows. "
            "Annotate it as polars.DataFrame or pandas.DataFrame."
        )
    return rows.read_all()


def _as_parquet(rows: "pa.RecordBatchReader", path: Path) -> str:
    """A lazy input may be scanned more than once, and need not fit in memory."""
    from pyarrow import parquet

    with parquet.ParquetWriter(path, rows.schema, use_dictionary=False) as writer:
        for batch in rows:
            writer.write_batch(batch)
    return str(path)


def _as_pandas(table: "pa.Table") -> Any:
    """pandas would make floats of integers beside a NULL, and forget maps and decimals' sizes."""
    import pandas
    import pyarrow as pa

    kept = (t for t in table.schema.types if pa.types.is_nested(t) or pa.types.is_decimal(t))
    frame = table.to_pandas(types_mapper={kind: pandas.ArrowDtype(kind) for kind in kept}.get)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and pa.types.is_integer(column.type):
            nullable = pandas.Series(dtype=column.type.to_pandas_dtype()).convert_dtypes().dtype
            frame[name] = column.to_pandas(types_mapper={column.type: nullable}.get)
    return frame
