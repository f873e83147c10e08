"""Parquet files, read so that no value changes. Left to itself, DuckDB changes three kinds."""

import base64
from collections.abc import Callable, Collection, Iterator
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from lakana.sql.quoting import identifier, text

_WIDE = "decimals of over 38 digits, which a table cannot store. Write them as text"
_COUNTS = {
    "duration[": "durations, which would be read as bare counts. Write them as seconds",
    "pandas.period": "pandas periods, which would be read as bare counts. Write them as dates",
}
_NANOSECONDS = "has a time finer than a microsecond, which Iceberg cannot hold. Round it first."


def exact(
    connection: duckdb.DuckDBPyConnection,
    files: str,
    reading: Callable[[str], str],
    accepted: Collection[str] = (),
    flag: str = "",
) -> str:
    """What to put after FROM: `reading(more options)`, or one that fails on a changed value.

    `files` is SQL for the paths. A column fails only a query that uses it, and never if its
    lower-case name is `accepted`. `flag` is the advice on that, with places for a name and a type.
    """
    faults, has_int96 = _faults(connection, files)
    if not (faults or has_int96):
        return reading("")
    source = reading(", int96_as = 'struct'" if has_int96 else "")
    plain, whole = connection.sql(f"FROM {reading('')}"), connection.sql(f"FROM {source}")
    replaced = []
    for name, usual, parts in zip(plain.columns, plain.types, whole.types, strict=True):
        value = column = identifier(name)
        if name.lower() in faults and name.lower() not in accepted:
            message = f"The column {name!r} holds {faults[name.lower()]}{flag.format(name, usual)}."
            value = f"if({column} IS NULL, NULL, error({text(message)}))::{usual}"
        else:
            value = _joined(column, usual, parts, text(f"The column {name!r} {_NANOSECONDS}"))
        replaced.append(f"{value} AS {column}")
    return f"(SELECT {', '.join(replaced)} FROM {source})"


def _faults(connection: duckdb.DuckDBPyConnection, files: str) -> tuple[dict[str, str], bool]:
    """What each column holds that cannot be read, and whether all files have INT96 timestamps."""
    shapes = connection.sql(f"""SELECT DISTINCT
        list((name, coalesce(num_children, 0), type, precision) ORDER BY column_id)
        FROM parquet_schema({files}) GROUP BY file_name""").fetchall()
    faults = {
        column.lower(): _WIDE
        for (shape,) in shapes
        for column, precision in _precisions(shape)
        if precision > 38
    }
    schemas = f"SELECT DISTINCT value FROM parquet_kv_metadata({files}) WHERE key = 'ARROW:schema'"
    for (saved,) in connection.sql(schemas).fetchall():
        import pyarrow as pa

        try:
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))
        except (ValueError, OSError, pa.ArrowException):
            continue  # the file's own types are all that is known
        for field in schema:
            spelled = f"{field.type} {field.metadata}"
            faults |= {field.name.lower(): why for sign, why in _COUNTS.items() if sign in spelled}
    return faults, all(any(part[2] == "INT96" for part in shape) for (shape,) in shapes)


def _precisions(shape: list[tuple[Any, ...]]) -> Iterator[tuple[str, int]]:
    """The precision of each part of a flattened schema, with the name of its column."""
    column, pending = "", 0
    for name, children, _, precision in shape[1:]:
        column, pending = (column, pending - 1 + children) if pending else (name, children)
        yield column, precision or 0


def _joined(value: str, usual: DuckDBPyType, parts: DuckDBPyType, message: str) -> str:
    """The value, with each timestamp that was read as a date and a time put together again."""
    if str(usual) == str(parts):
        return value
    if usual.id == "timestamp":
        whole = f"({value}).date + ({value}).time::TIME"
        return f"if(epoch_ns(({value}).time) % 1000 <> 0, error({message}), {whole})"
    pairs: list[Any] = list(zip(usual.children, parts.children, strict=True))
    if usual.id == "struct":
        fields = ", ".join(
            f"{text(key)}: {_joined(f'struct_extract({value}, {text(key)})', a, b, message)}"
            for (key, a), (_, b) in pairs
        )
        return f"CASE WHEN {value} IS NOT NULL THEN {{{fields}}} END"
    if usual.id == "map":
        key, item = (_joined(f"item.{name}", a, b, message) for (name, a), (_, b) in pairs)
        entries = f"list_transform(map_entries({value}), lambda item: ({key}, {item}))"
        return f"map_from_entries({entries})"
    (_, a), (_, b) = pairs[0]
    return f"list_transform({value}, lambda item: {_joined('item', a, b, message)})"
