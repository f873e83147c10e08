"""Files that were added to an Iceberg table as they were: with no field ids, so read by name."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from lakana import storage
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.records import Record
from lakana.sql import quoting
from lakana.tables import listing, scan, schema
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType


class _Mapped(Record, frozen=True, rename="kebab"):
    names: tuple[str, ...]
    field_id: int | None = None
    fields: "tuple[_Mapped, ...] | None" = None


def with_name_mapping(session: Session, name: str, table: Metadata, found: Scan) -> Scan:
    """The scan, with the `names` of each file that has no field ids."""
    if scan.NAME_MAPPING not in table.properties or not found.files:
        return found
    alike = session.rows(
        "SELECT list(file_name) FROM (SELECT file_name, list((name, num_children) ORDER BY "
        f"column_id) AS shape FROM {_footers(session, found)} GROUP BY ALL "
        "HAVING count(field_id) = 0) GROUP BY shape"
    )
    if not alike:
        return found
    try:
        mapping = msgspec.json.decode(table.properties[scan.NAME_MAPPING], type=list[_Mapped])
    except ValueError:
        raise listing.unreadable(name, "a damaged name mapping") from None
    names: dict[str, dict[int, str]] = {}
    for (paths,) in alike:
        rows = f"FROM read_parquet({quoting.files(paths[:1])}, hive_partitioning = false)"
        columns = list(zip(*session.describe(rows), strict=True))
        shared = dict(_names(mapping, columns))
        names.update((path, shared) for path in paths)
    return found.only(replace(f, names=names.get(storage.local(f.path))) for f in found.files)


def has_every_value(session: Session, found: Scan) -> bool:
    """Whether the files alone, read by field id, give the rows: no partition or default does."""
    defaults = {f.id for f in schema.walk(found.schema.fields) if f.initial_default is not None}
    if any(file.names is not None for file in found.files):
        return False
    if not any(defaults or file.constants for file in found.files):
        return True
    footers = _footers(session, found)
    held = dict(session.rows(f"SELECT file_name, list(field_id) FROM {footers} GROUP BY ALL"))
    read = {field.id for field in schema.walk(found.schema.fields)}
    return all(
        (defaults | read & file.constants.keys()) <= set(held[storage.local(file.path)])
        for file in found.files
    )


def _footers(session: Session, found: Scan) -> str:
    sizes = {storage.local(file.path): file.size for file in found.files}
    return session.use(Plan(f"parquet_schema({quoting.files(sizes)})", files=sizes))


def _names(
    mapping: Sequence[_Mapped], columns: Sequence[tuple[str, "DuckDBPyType"]]
) -> Iterator[tuple[int, str]]:
    for name, kind in columns:
        mapped = next((each for each in mapping if name in each.names), None)
        if mapped is None or mapped.field_id is None:
            continue
        yield mapped.field_id, name
        parts: list[tuple[str, Any]] = kind.children if kind.id in ("struct", "list", "map") else []
        if kind.id == "list":  # DuckDB knows the element as `list`, whatever the file calls it
            elements = [replace(each, names=("list",)) for each in mapped.fields or ()]
            yield from _names(elements, [("list", parts[0][1])])
        else:
            yield from _names(mapped.fields or (), parts)
