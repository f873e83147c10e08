"""Skipping the files that cannot hold a row that a query wants, by bounds and partitions.

A manifest whose partitions cannot hold such a row is not even read.
"""

import operator
import re
from collections.abc import Sequence
from math import inf
from typing import Any

from msgspec.structs import replace

from lakana.errors import QueryFailed
from lakana.records import Record
from lakana.sql import constants, quoting
from lakana.sql.query import Comparison
from lakana.tables import schema, transforms, values
from lakana.tables.listing import Listed
from lakana.tables.manifests import DataFile, ManifestFile
from lakana.tables.metadata import PartitionField, PartitionSpec
from lakana.tables.scan import Scan, of_listing
from lakana.tables.schema import Field
from lakana.tables.values import Value

_EXACT_NUMBERS = r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL.*"
_TIMES = r"DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE"
# With a constant of any other type DuckDB converts the column, which may order it differently.
_COMPARABLE = {
    "int": _EXACT_NUMBERS,
    "long": _EXACT_NUMBERS,
    "decimal": _EXACT_NUMBERS,
    "double": _EXACT_NUMBERS + "|DOUBLE",
    "date": _TIMES,
    "timestamp": _TIMES,
    "timestamptz": _TIMES,
    "boolean": "BOOLEAN",
    "string": "VARCHAR",
}
_ORDER: dict[str, Any] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ZONED = re.compile("TIMESTAMPTZ|WITH TIME ZONE", re.IGNORECASE)
_MAX_VALUES = 200


class Bound(Record, frozen=True):
    """A comparison whose values are of the column's own type."""

    column: Field
    operator: str
    values: tuple[Value, ...]
    or_unordered: bool = False

    def admits(self, file: DataFile) -> bool:
        column = self.column
        if self.or_unordered and (
            file.null_value_counts.get(column.id) != 0 or bounds(file, column)[0] in (None, -inf)
        ):
            return True
        if file.null_value_counts.get(column.id) == file.rows:
            return False
        if column.type in ("float", "double") and file.nan_value_counts.get(column.id) != 0:
            return True
        return _overlaps(self.operator, self.values, *bounds(file, column))

    def on_partitions(self, spec: PartitionSpec) -> list["_PartitionBound"]:
        """What the partition of any row that it admits must meet."""
        found = []
        for index, field in enumerate(() if self.or_unordered else spec.fields):
            if field.source_id == self.column.id and (each := self._projected(index, field)):
                found.append(each)
        return found

    def _projected(self, index: int, field: PartitionField) -> "_PartitionBound | None":
        transform, kind, comparison = field.transform, self.column.type, self.operator
        if comparison in _ORDER and transform.startswith("bucket"):
            return None
        wanted: list[Any] = [transforms.apply(transform, kind, value) for value in self.values]
        if None in wanted:
            return None
        if comparison in _ORDER and transform != "identity":
            comparison = comparison[0] + "="
        if transform in transforms.TIMES and comparison != ">=":
            # Iceberg's Java library once put the times before 1970 in the next partition.
            wanted = [value + 1 for value in wanted if value < 0] + wanted
        kind = transforms.result_type(transform, kind)
        return _PartitionBound(index, kind, comparison, tuple(wanted))


class _PartitionBound(Record, frozen=True):
    index: int
    kind: str
    operator: str
    values: tuple[Value, ...]

    def admits(self, file: DataFile) -> bool:
        if self.index >= len(file.partition):
            return True
        value = values.of_partition(self.kind, file.partition[self.index])
        return value is not None and _overlaps(self.operator, self.values, value, value)

    def admits_manifest(self, manifest: ManifestFile) -> bool:
        if self.index >= len(manifest.partitions or ()):
            return True
        ends = (manifest.partitions[self.index].get(end) for end in ("lower_bound", "upper_bound"))
        low, high = (None if end is None else values.from_bytes(self.kind, end) for end in ends)
        return _overlaps(self.operator, self.values, low, high)


def _overlaps(comparison: str, wanted: Sequence[Any], low: Any, high: Any) -> bool:
    if comparison in _ORDER:
        edge = low if comparison.startswith("<") else high
        return edge is None or bool(_ORDER[comparison](edge, wanted[0]))
    return any((low is None or low <= each) and (high is None or each <= high) for each in wanted)


def bounds(file: DataFile, column: Field) -> tuple[Any, Any]:
    low, high = file.lower_bounds.get(column.id), file.upper_bounds.get(column.id)
    return (
        None if low is None else values.from_bytes(column.type, low),
        None if high is None else values.from_bytes(column.type, high),
    )


def prune(scan: Scan, uses: Sequence[Sequence[Comparison]]) -> Scan:
    """Keep the files that any one use of the table may need."""
    listing = scan.files.listing if isinstance(scan.files, Listed) else None
    count = (
        sum(2 if m.live_files is None else m.live_files for m in listing.manifests)
        if listing
        else len(scan.files)
    )
    if count < 2 or not all(uses):
        return scan
    tests = [[bound for each in use if (bound := _bound(scan, each))] for use in uses]
    projected = {
        spec.spec_id: [[p for bound in test for p in bound.on_partitions(spec)] for test in tests]
        for spec in (listing.table.partition_specs if listing else ())
    }

    def may_list(manifest: ManifestFile) -> bool:
        on_partitions = projected.get(manifest.partition_spec_id, [[]])
        return any(all(each.admits_manifest(manifest) for each in test) for test in on_partitions)

    def may_hold(file: DataFile) -> bool:
        on_partitions = projected.get(file.spec_id, [[]] * len(tests))
        return any(
            all(bound.admits(file) for bound in test) and all(each.admits(file) for each in more)
            for test, more in zip(tests, on_partitions, strict=True)
        )

    if listing and isinstance(scan.deletes, Listed) and scan.deletes.listing is listing:
        wanted = tuple(filter(may_list, listing.manifests))
        if len(wanted) < len(listing.manifests):
            narrowed = replace(listing, manifests=wanted)
            scan = of_listing(scan.schema, narrowed, scan.is_uniform)
    return scan.only(filter(may_hold, scan.files))


def condition(scan: Scan, comparison: Comparison) -> str | None:
    """The comparison as SQL that converts no value of the column, if files can be skipped by it."""
    if comparison.or_unordered or not (bound := _bound(scan, comparison)):
        return None
    kind = schema.to_duckdb(bound.column.type)
    wanted = ", ".join(f"CAST({quoting.subquery(value)} AS {kind})" for value in comparison.values)
    return f"{quoting.identifier(bound.column.name)} {comparison.operator} ({wanted})"


def without_zones(scan: Scan, uses: Sequence[Sequence[Comparison]]) -> str | None:
    """A condition that any one use's rows meet, for a time with no zone against one that has one.

    There DuckDB converts each value of the column, and so skips no row group.
    """

    def is_mixed(comparison: Comparison) -> bool:
        column = scan.schema.find(comparison.column)
        has_zone = any(map(_ZONED.search, comparison.values))
        return has_zone and column is not None and column.type in ("date", "timestamp")

    tests = [[sql for c in use if is_mixed(c) and (sql := condition(scan, c))] for use in uses]
    return " OR ".join(map(" AND ".join, tests)) if all(tests) else None


def _bound(scan: Scan, comparison: Comparison) -> Bound | None:
    column = scan.schema.find(comparison.column)
    comparable = column and _COMPARABLE.get(schema.describe(column.type).partition("(")[0])
    if not column or not comparable or len(comparison.values) > _MAX_VALUES:
        return None
    kind = schema.to_duckdb(column.type)
    texts = (
        f"CASE WHEN regexp_full_match(typeof({value}), 'VARCHAR|{comparable}') "
        f"AND CAST({value} AS {kind}) = {value} THEN CAST(CAST({value} AS {kind}) AS VARCHAR) END"
        for value in map(quoting.subquery, comparison.values)
    )
    try:
        row = constants.evaluate(f"SELECT {', '.join(texts)}")[0]
    except QueryFailed:
        return None  # the query itself will say what is wrong
    found = [None if text is None else values.from_text(column.type, text) for text in row]
    known = tuple(value for value in found if value is not None and value == value)  # not NaN
    if len(known) < len(found):
        return None
    return Bound(column, comparison.operator, known, comparison.or_unordered)
