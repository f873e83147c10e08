"""Files that were added to an Iceberg table as they were: with no field ids, so read by name."""

from collections import defaultdict

import msgspec

from lakana import storage
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.records import Record
from lakana.sql import quoting
from lakana.tables import scan, schema
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import Metadata
from lakana.tables.scan import Scan


class _Mapped(Record, frozen=True, rename="kebab"):
    names: tuple[str, ...]
    field_id: int | None = None


def with_name_mapping(session: Session, name: str, table: Metadata, found: Scan) -> Plan | Scan:
    if scan.NAME_MAPPING not in table.properties or not found.files:
        return found
    whole, by_path = session.engine.scanning(found), {storage.local(f.path): f for f in found.files}
    session.use(whole)
    without_ids = session.rows(
        f"SELECT file_name, list(name)[2:] FROM parquet_schema({quoting.files(by_path)}) "
        "GROUP BY ALL HAVING count(field_id) = 0 ORDER BY ALL"
    )
    if not without_ids:
        return found
    if found.deletes or not all(isinstance(field.type, str) for field in found.schema.fields):
        what = "deletes" if found.deletes else "nested columns"
        raise scan.unreadable(name, f"{what} together with files that have no field ids")
    try:
        mapping = msgspec.json.decode(table.properties[scan.NAME_MAPPING], type=list[_Mapped])
    except ValueError:
        raise scan.unreadable(name, "a damaged name mapping") from None
    alike: dict[tuple[str, ...], list[DataFile]] = defaultdict(list)
    for path, columns in without_ids:
        alike[tuple(columns)].append(by_path.pop(path))
    selects = [found.only(by_path.values()).sql()]
    for columns, files in alike.items():
        held = {each.field_id: n for each in mapping for n in each.names if n in columns}
        for spec in {table.spec(file.spec_id) for file in files}:
            if any(f.transform == "identity" and f.source_id not in held for f in spec.fields):
                raise scan.unreadable(name, "imported files that lack their partition column")
        values = ", ".join(
            f"CAST({quoting.identifier(held[field.id]) if field.id in held else 'NULL'} "
            f"AS {schema.to_duckdb(field.type)})"
            for field in found.schema.fields
        )
        paths = quoting.files(storage.local(file.path) for file in files)
        selects.append(f"SELECT {values} FROM read_parquet({paths}, hive_partitioning = false)")
    return whole.selecting(" UNION ALL ".join(selects))
