"""Rows as the protocol's messages, made by Arrow a batch at a time."""

import struct
import sys
from array import array
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakana.server.postgres import wire
from lakana.server.postgres.types import Sent

Column = tuple[str, Sent]
_BYTES = pa.large_binary()


def description(columns: Sequence[Column], binary: Sequence[bool]) -> bytes:
    """The body of a RowDescription."""
    return struct.pack("!H", len(columns)) + b"".join(
        wire.text(name) + struct.pack("!ihihih", 0, 0, sent.oid, sent.size, sent.modifier, form)
        for (name, sent), form in zip(columns, binary, strict=True)
    )


def messages(batch: pa.RecordBatch) -> Any:
    """A DataRow for each row, in one buffer. The columns hold the values' wire forms already."""
    parts, total = [], _size(6 + 4 * batch.num_columns)
    for column in batch.columns:
        values = column.cast(_BYTES)
        sizes = pc.binary_length(values).cast(pa.int32())
        total = pc.add_checked(total, sizes.fill_null(_size(0)))
        parts += [_in_network_order(sizes.fill_null(_size(-1))), values]
    count = _constant(struct.pack("!H", batch.num_columns))
    rows = pc.binary_join_element_wise(
        *(_constant(b"D"), _in_network_order(total), count, *parts, _constant(b"")),
        null_handling="replace",
    )
    return memoryview(rows.buffers()[2])[: rows.total_values_length]


def _in_network_order(numbers: pa.Array) -> pa.Array:
    swapped = array("i")
    swapped.frombytes(numbers.buffers()[1].slice(4 * numbers.offset, 4 * len(numbers)))
    if sys.byteorder == "little":
        swapped.byteswap()
    fixed = pa.Array.from_buffers(pa.binary(4), len(numbers), [None, pa.py_buffer(swapped)])
    return fixed.cast(_BYTES)


def _size(number: int) -> Any:
    return pa.scalar(number, pa.int32())


def _constant(data: bytes) -> Any:
    return pa.scalar(data, _BYTES)
