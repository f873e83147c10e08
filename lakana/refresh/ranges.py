"""Where a column's wanted values lie, so that the files which hold none are never opened."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from lakana.refresh.changes import Column, Keys, Span
from lakana.tables import pruning, schema, values
from lakana.tables.manifests import DataFile
from lakana.tables.pruning import Bound
from lakana.tables.scan import Scan
from lakana.tables.schema import Field

Range = Callable[[Field], Sequence[Bound]]
"""From a stored column to what its wanted values meet. Of another type, nothing is known."""
Ranges = Mapping[int, Range]
"""By a column's position. Rows outside any of them are not wanted, though they do no harm."""
ALL: Ranges = {}


def of_keys(positions: Sequence[int], keys: Keys) -> Ranges:
    pairs = zip(positions, keys.columns, keys.spans, strict=True)
    return {n: partial(_of_span, column, span) for n, column, span in pairs if not span.has_null}


def of_files(files: Sequence[DataFile], own: Field) -> Range | None:
    """Of the values that equal one in that column of the files."""
    ends = [pruning.bounds(f, own) for f in files if f.null_value_counts.get(own.id) != f.rows]
    if not ends or own.type in ("float", "double") or any(None in each for each in ends):
        return None
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    return lambda field: (
        [Bound(field, ">=", (low,)), Bound(field, "<=", (high,))] if field.type == own.type else []
    )


def files_within(scan: Scan, ranges: Ranges) -> list[DataFile]:
    bounds = [bound for n, each in ranges.items() for bound in each(scan.schema.fields[n])]
    return [file for file in scan.files if all(bound.admits(file) for bound in bounds)]


def _of_span(column: Column, span: Span, field: Field) -> list[Bound]:
    if schema.to_duckdb(field.type) != column.type:
        return []
    ends = ((">=", span.low), ("<=", span.high))
    found = ((sign, values.from_text(field.type, text)) for sign, text in ends if text)
    return [Bound(field, sign, (value,)) for sign, value in found if value is not None]
