"""A bound parameter's value, in text or in binary, as a typed SQL constant."""

import re
import struct
from decimal import Decimal
from uuid import UUID

from lakana.server.postgres import types
from lakana.server.postgres.refusals import Code, Refusal
from lakana.server.postgres.types import Type
from lakana.server.postgres.wire import Fields, decoded
from lakana.sql import binding, quoting

_PLAIN = {kind.oid: kind for kind in types.ALL}
_ELEMENTS = {kind.array_oid: kind for kind in types.ALL}
_UNTYPED = (0, 705)
_NUMBERS = {"int2": "h", "int4": "i", "int8": "q", "oid": "I", "float4": "f", "float8": "d"}
_SIGNS = {0: "", 0x4000: "-"}
_NOT_NUMBERS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_JDBC_DATE = re.compile(r"(\d{4}-\d\d-\d\d) ([-+]\d\d(?::\d\d)?)")
"""The driver sends a date with no type and with its zone, which DuckDB takes only after a time."""
_ITEM = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*+|([^",{}\\]++))(?:,(?!\Z)|\Z)', re.DOTALL)


def constant(oid: int, data: bytes | None, is_binary: bool) -> str:
    """A value of no known type is a bare string, which DuckDB reads as its place requires."""
    kind = _PLAIN.get(oid) or _ELEMENTS.get(oid)
    if data is None:
        typed = kind and kind.duckdb + "[]" * (oid in _ELEMENTS)
        return f"CAST(NULL AS {typed})" if typed else "NULL"
    if not kind and is_binary and oid not in _UNTYPED:
        raise Refusal(Code.NOT_SUPPORTED, f"The type {oid} has no binary form here. Send text.")
    try:
        if oid in _ELEMENTS and not is_binary and data.lstrip().startswith(b"["):
            return quoting.text(decoded(data))  # DuckDB's own form, which a cast reads.
        if kind and oid in _ELEMENTS:
            return _array(kind, data) if is_binary else array_of_text(decoded(data), kind)
        return _of_binary(kind, data) if kind and is_binary else _of_text(kind, decoded(data))
    except (ValueError, ArithmeticError, LookupError, struct.error):
        name = kind.sql_name if kind else "text"
        code = Code.BAD_BINARY if is_binary else Code.BAD_VALUE
        raise Refusal(code, f"A parameter is no value of the type {name}. Correct it.") from None


def array_of_text(text: str, kind: Type | None = None) -> str:
    """A list for `{a,b}`."""
    inside, at, items = text.strip().removeprefix("{").removesuffix("}").strip(), 0, []
    while at < len(inside):
        if not (item := _ITEM.match(inside, at)):
            raise Refusal(Code.BAD_VALUE, "An array must have one dimension. Write it as {a,b}.")
        value = item[2].strip() if item[2] else re.sub(r"(?s)\\(.)", r"\1", item[1])
        items += ["NULL" if item[2] and value.upper() == "NULL" else _of_text(kind, value)]
        at = item.end()
    return f"[{', '.join(items)}]"


def _of_text(kind: Type | None, text: str) -> str:
    if (kind is None or kind.category == "D") and (day := _JDBC_DATE.fullmatch(text)):
        text = f"{day[1]} 00:00:00{day[2]}"
    if kind is None or kind.duckdb == "VARCHAR":
        return quoting.text(text)
    if kind is types.NUMERIC:
        return binding.constant(Decimal(text))
    if kind in (types.INT2, types.INT4, types.INT8, types.OID):
        text = str(int(text))  # DuckDB would round a fraction.
    if kind is types.BYTEA:
        if not text.startswith("\\x"):
            raise ValueError
        return binding.constant(bytes.fromhex(text[2:]))
    return binding.cast(text, kind.duckdb)


def _of_binary(kind: Type, data: bytes) -> str:
    if kind.name in _NUMBERS:
        return binding.cast(repr(*struct.unpack("!" + _NUMBERS[kind.name], data)), kind.duckdb)
    match kind:
        case types.BOOL:
            return binding.constant(struct.unpack("?", data)[0])
        case types.BYTEA:
            return binding.constant(data)
        case types.UUID:
            return binding.constant(UUID(bytes=data))
        case types.NUMERIC:
            return binding.constant(_numeric(data))
        case types.TIME:
            return f"TIME '00:00' + to_microseconds({struct.unpack('!q', data)[0]})"
        case types.INTERVAL:
            parts = struct.unpack("!qii", data)
            return binding.cast("{2} months {1} days {0} microseconds".format(*parts), "INTERVAL")
        case types.DATE | types.TIMESTAMP | types.TIMESTAMPTZ:
            return _moment(kind, *struct.unpack("!i" if kind is types.DATE else "!q", data))
    return _of_text(kind, decoded(data))


def _moment(kind: Type, count: int) -> str:
    most = 2 ** (8 * kind.size - 1)
    if count in (most - 1, -most):
        return binding.cast("infinity" if count > 0 else "-infinity", kind.duckdb)
    if kind is types.DATE:
        return f"make_date({count + types.DAYS_TO_2000})"
    return f"CAST(make_timestamp({count + types.MICROS_TO_2000}) AS {kind.duckdb})"


def _numeric(data: bytes) -> Decimal:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    if sign in _NOT_NUMBERS:
        return Decimal(_NOT_NUMBERS[sign])
    digits = "".join(f"{digit:04d}" for digit in struct.unpack(f"!{count}H", data[8:]))
    if len(digits) != 4 * count:
        raise ValueError
    exact = Decimal(f"{_SIGNS[sign]}{digits or 0}E{4 * (weight + 1 - count)}")
    return Decimal(f"{exact:.{scale}f}")


def _array(kind: Type, data: bytes) -> str:
    fields = Fields(data)
    dimensions, _, _ = (fields.number("i") for _ in range(3))
    if dimensions not in (0, 1):
        raise Refusal(Code.NOT_SUPPORTED, "An array must have one dimension. Send a flat one.")
    count, _ = (dimensions and fields.number("i") for _ in range(2))
    items = [constant(kind.oid, fields.value(), True) for _ in range(count)]
    fields.end()
    return f"[{', '.join(items)}]"
