"""Iceberg's partition transforms: of a column in DuckDB's SQL, and of one value for pruning."""

import re
import struct
from datetime import date

from lakana.tables import schema, values
from lakana.tables.schema import Type
from lakana.tables.values import Value

TIMES = ("year", "month", "day", "hour")
_TIMESTAMPS = ("timestamp", "timestamptz")
_CUT = ("int", "long", "decimal", "string", "binary")
TAKES = {
    "identity": ("boolean", "int", "long", "string", "date", *_TIMESTAMPS, "decimal"),
    "year": ("date", *_TIMESTAMPS),
    "month": ("date", *_TIMESTAMPS),
    "day": ("date", *_TIMESTAMPS),
    "hour": _TIMESTAMPS,
    "bucket": (*_CUT, "date", "time", *_TIMESTAMPS, "uuid"),
    "truncate": _CUT,
}
_SINCE_1970 = {
    "year": "year({0}) - 1970",
    "month": "(year({0}) - 1970) * 12 + month({0}) - 1",
    "day": "CAST({0} AS DATE) - DATE '1970-01-01'",
    "hour": "epoch_us(date_trunc('hour', {0})) // 3600000000",
}
_AS_A_LONG = {
    "int": "{}",
    "long": "{}",
    "date": "{} - DATE '1970-01-01'",
    "time": "epoch_us({})",
    "timestamp": "epoch_us({})",
    "timestamptz": "epoch_us({})",
}
_HOUR_MICROS = 3_600_000_000
_WORD = 2**32 - 1


def parse(transform: str) -> tuple[str, int]:
    """Its name, and the count of a `bucket[N]` or the width of a `truncate[W]`."""
    match = re.fullmatch(r"(bucket|truncate)\[(\d+)\]", transform)
    return (match[1], int(match[2])) if match else (transform, 0)


def takes(transform: str, kind: Type) -> bool:
    """Whether Lakana can compute the transform of a column of this type."""
    return schema.describe(kind).partition("(")[0] in TAKES.get(parse(transform)[0], ())


def result_type(transform: str, kind: Type) -> str:
    if parse(transform)[0] in ("identity", "truncate", "void"):
        return str(kind)
    return "date" if transform == "day" else "int"


def sql(transform: str, kind: Type, column: str) -> str:
    """The transform of the column. A truncated decimal is unscaled."""
    name, width = parse(transform)
    if name == "identity":
        return column
    if name == "bucket":
        return f"({_murmur3(kind, column)} & {_WORD // 2}) % {width}"
    if name == "truncate" and kind in ("string", "binary"):
        return f"{column}[1:{width}]"
    if name == "truncate":
        number = _unscaled(column) if schema.decimal_parts(kind) else f"CAST({column} AS HUGEINT)"
        return f"{number} - ({number} % {width} + {width}) % {width}"
    # The time zone is UTC, and a plain timestamp is far quicker to take apart.
    return _SINCE_1970[name].format(f"CAST({column} AS TIMESTAMP)")


def apply(transform: str, kind: Type, value: Value) -> Value | None:
    """The transform of one value. None where Lakana cannot tell."""
    name, width = parse(transform)
    if not takes(transform, kind):
        return None
    if name == "identity":
        return value
    if name == "bucket":
        import mmh3

        data = struct.pack("<q", value) if kind in _AS_A_LONG else values.to_bytes(kind, value)
        return (mmh3.hash(data) & _WORD // 2) % width
    if isinstance(value, str | bytes):
        return value[:width]
    number = int(value)
    if name == "truncate":
        return number - number % width
    days = number if kind == "date" else number // (24 * _HOUR_MICROS)
    if name in ("day", "hour"):
        return days if name == "day" else number // _HOUR_MICROS
    day = date.fromordinal(date(1970, 1, 1).toordinal() + days)
    return day.year - 1970 if name == "year" else (day.year - 1970) * 12 + day.month - 1


def _unscaled(column: str) -> str:
    return f"CAST(replace(CAST({column} AS VARCHAR), '.', '') AS HUGEINT)"


def _murmur3(kind: Type, column: str) -> str:
    """The spec's 32-bit hash. DuckDB has none, and a Python function would hold the rows up."""
    if kind in _AS_A_LONG:
        number = f"CAST({_AS_A_LONG[str(kind)].format(column)} AS BIGINT)"
        low, high = (f"CAST(({number} >> {bits}) & {_WORD} AS UBIGINT)" for bits in (0, 32))
        return _finished(f"xor({_mixed(_mixed('0::UBIGINT', low), high)}, 8::UBIGINT)")
    data = f"encode({column})" if kind == "string" else column
    if kind == "uuid":
        data = f"unhex(replace(CAST({column} AS VARCHAR), '-', ''))"
    elif schema.decimal_parts(kind):  # the fewest bytes that keep the sign
        digits = f"lpad(hex({_unscaled(column)}), 32, '0')"
        data = rf"unhex(regexp_replace({digits}, '^(?:00)+([0-7].)|^(?:FF)+([89A-F].)', '\1\2'))"
    size = "(octet_length(x) - 4)"

    def word(start: str) -> str:
        return f"CAST(CAST(x[{start} + 1:{start} + 4] AS BIT) AS UBIGINT)"

    words = f"list_transform(range(0, {size} - 3, 4), lambda i: {word('i')})"
    body = f"list_reduce({words}, lambda h, k: {_mixed('h', _swapped('k'))}, 0::UBIGINT)"
    tail = _scrambled(_swapped(word(f"{size} // 4 * 4")))
    state = f"xor(xor({body}, {tail}), CAST({size} AS UBIGINT))"
    states = f"list_transform([{data} || unhex('00000000')], lambda x: {state})"
    return f"list_transform({states}, lambda h: {_finished('h')})[1]"


def _swapped(word: str) -> str:
    """Its four bytes in the other order."""
    odd, even = (f"({word} & {mask}::UBIGINT)" for mask in (0x00FF00FF, 0xFF00FF00))
    return f"({_rotated(odd, 24)} | {_rotated(even, 8)})"


def _times(word: str, factor: int, plus: int = 0) -> str:
    return f"(({word} * {factor}::UBIGINT + {plus}::UBIGINT) & {_WORD}::UBIGINT)"


def _rotated(word: str, bits: int) -> str:
    """Two copies side by side, so that the word is written once."""
    return f"((({word} * {2**32 + 1}::UBIGINT) >> {32 - bits}) & {_WORD}::UBIGINT)"


def _scrambled(word: str) -> str:
    return _times(_rotated(_times(word, 0xCC9E2D51), 15), 0x1B873593)


def _mixed(state: str, word: str) -> str:
    return _times(_rotated(f"xor({state}, {_scrambled(word)})", 13), 5, 0xE6546B64)


def _finished(state: str) -> str:
    for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state = _times(f"xor({state}, {state} >> {bits})", factor)
    return f"xor({state}, {state} >> 16)"
