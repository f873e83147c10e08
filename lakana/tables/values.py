"""Single values: from DuckDB's text to a Python value that sorts, and to and from Iceberg's bytes.

Times become whole days or microseconds, and a decimal its unscaled integer.
"""

import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any
from uuid import UUID

from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.schema import Type

Value = int | float | str | bytes

_EPOCH = datetime(1970, 1, 1)
_PACKED = {
    "boolean": "<?",
    "int": "<i",
    "date": "<i",
    "long": "<q",
    "time": "<q",
    "timestamp": "<q",
    "timestamptz": "<q",
    "float": "<f",
    "double": "<d",
}
_LITERALS = {
    "date": "DATE '1970-01-01' + {}",
    "time": "TIME '00:00' + to_microseconds({})",
    "timestamp": "make_timestamp({}::BIGINT)",
    "timestamptz": "make_timestamptz({}::BIGINT)",
}


def from_text(kind: Type, text: str) -> Value | None:
    """None where the type or the value, such as a date before the year 1, gets no bounds."""
    try:
        match kind:
            case "string":
                return text
            case "boolean":
                return text in ("1", "true")
            case "int" | "long":
                return int(text)
            case "float":
                return from_bytes(kind, struct.pack("<f", float(text)))
            case "double":
                return float(text)
            case "date":
                return (date.fromisoformat(text) - _EPOCH.date()).days
            case "timestamp" | "timestamptz":
                return _micros(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None
    parts = schema.decimal_parts(kind)
    return int(Decimal(text).scaleb(parts[1], Context(prec=80))) if parts else None


def from_avro(value: Any) -> Any:
    """A partition's value as `from_text` would give it, but a decimal stays one."""
    match value:
        case datetime():
            return _micros(value)
        case date():
            return (value - _EPOCH.date()).days
        case time():
            return _micros(datetime.combine(_EPOCH, value))
        case UUID():
            return value.bytes
    return value


def of_partition(kind: Type, value: Any) -> Any:
    """A partition's value as a bound."""
    return from_text(kind, str(value)) if isinstance(value, Decimal) else value


def literal(kind: Type, value: Any) -> str:
    """SQL for a partition's value."""
    if value is None:
        text = "NULL"
    elif isinstance(value, bytes):
        text = quoting.text(value.hex()) if kind == "uuid" else f"unhex('{value.hex()}')"
    elif isinstance(value, int) and kind in _LITERALS:
        text = _LITERALS[str(kind)].format(f"({value})")
    else:
        text = quoting.text(f"{value:f}" if isinstance(value, Decimal) else str(value))
    return f"CAST({text} AS {schema.to_duckdb(kind)})"


def to_bytes(kind: Type, value: Value) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value
    if isinstance(kind, str) and kind in _PACKED:
        return struct.pack(_PACKED[kind], value)
    unscaled = int(value)
    length = (unscaled + (unscaled < 0)).bit_length() // 8 + 1
    return unscaled.to_bytes(length, "big", signed=True)


def from_bytes(kind: Type, data: bytes) -> Value | None:
    if kind == "string":
        return data.decode(errors="surrogateescape")
    if isinstance(kind, str) and kind in _PACKED:
        # A file written before its column was promoted has the narrower bound.
        narrow = {"long": "<i", "double": "<f"}.get(kind) if len(data) == 4 else None
        value: Value = struct.unpack(narrow or _PACKED[kind], data)[0]
        return value
    return int.from_bytes(data, "big", signed=True) if schema.decimal_parts(kind) else None


def _micros(moment: datetime) -> int:
    return (moment - _EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // timedelta(microseconds=1)
