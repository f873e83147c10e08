"""A scan: the files of one state of a table, and the SQL that reads its rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from lakana.records import Record
from lakana.sql import quoting
from lakana.storage import local
from lakana.tables import deletes, manifests, projection, schema
from lakana.tables.listing import Listed, Listing
from lakana.tables.listing import Unreadable as Unreadable
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import Metadata, Snapshot
from lakana.tables.schema import Field, Schema

FILE_COLUMN, ROW_COLUMN = "lakana.file", "lakana.row"
NAME_MAPPING = "schema.name-mapping.default"


class Scan(Record, frozen=True):
    schema: Schema
    files: Sequence[DataFile] = ()
    deletes: Sequence[DataFile] = ()
    """Position deletes, equality deletes and deletion vectors, which only other engines write."""
    is_uniform: bool = False
    """Every file has exactly this schema, so it can be read by name, which is quicker to plan."""

    @property
    def sizes(self) -> dict[str, int]:
        read = (*self.files, *deletes.applying(self.files, self.deletes))
        return {local(file.path): file.size for file in read}

    def only(self, files: Iterable[DataFile]) -> "Scan":
        return replace(self, files=tuple(files))

    def sql(
        self,
        copies: Mapping[str, str] | None = None,
        *,
        with_file: bool = False,
        with_row: bool = False,
    ) -> str:
        """A SELECT of the rows. `copies` has local copies of remote files.

        `with_file` adds `FILE_COLUMN`: the index in `files` of the file that holds the row.
        `with_row` adds that and `ROW_COLUMN`, the row's position in its file.
        """
        with_file |= with_row

        def where(file: DataFile) -> str:
            return (copies or {}).get(file.path) or local(file.path)

        fields, files = self.schema.fields, self.files
        gone = deletes.applying(files, self.deletes)
        if files and self.is_uniform and not gone and not with_file:
            return f"SELECT * FROM {projection.by_id(files, where, ())}"
        readable = [field for field in fields if not schema.unreadable_part(field)]
        is_plain = not any(file.constants or file.names is not None for file in files)
        if files and is_plain and len(readable) == len(fields) and not gone and not with_file:
            return f"SELECT * FROM {projection.by_id(files, where, fields)}"
        columns = [f"{_value(f, bool(files))} AS {quoting.identifier(f.name)}" for f in fields]
        columns += [f'{"data.file" if files else 0} AS "{FILE_COLUMN}"'] * with_file
        columns += [f'{"data.pos" if files else 0} AS "{ROW_COLUMN}"'] * with_row
        if not files:
            return f"SELECT {', '.join(columns)} WHERE false"
        readable = deletes.with_keys(readable, gone)
        rows = f"({projection.numbered(files, where, readable)}) AS data"
        joins = deletes.joins(files, gone, where, readable)
        return " ".join((f"SELECT {', '.join(columns)} FROM {rows}", *joins))


def scan_of(name: str, table: Metadata, snapshot: Snapshot | None = None) -> Scan:
    """The table at that snapshot, under the schema that it had then, or as it is now."""
    listing = Listing(name, table, manifests.manifests_of(snapshot or table.current))
    return of_listing(table.schema(snapshot), listing, table.is_uniform(snapshot))


def external_scan(
    name: str, table: Metadata, snapshot: Snapshot | None, locate: Callable[[str], str]
) -> Scan:
    """The same for another writer's table. `locate` sees each path before it is read."""
    read = snapshot or table.current
    moved = read and replace(read, manifest_list=locate(read.manifest_list))
    listing = Listing(name, table, manifests.manifests_of(moved), locate)
    columns, seen = table.schema(snapshot), dict[str, str]()
    for column in columns.fields:
        if (other := seen.setdefault(column.name.lower(), column.name)) != column.name:
            raise Unreadable(
                f"The columns {other!r} and {column.name!r} of {name} differ only in case, and "
                "SQL cannot tell them apart. Rename one."
            )
    return of_listing(columns, listing)


def of_listing(columns: Schema, listing: Listing, is_uniform: bool = False) -> Scan:
    return Scan(columns, Listed(listing), Listed(listing, deletes=True), is_uniform)


def _value(field: Field, has_rows: bool) -> str:
    """A column that cannot be read fails only the queries that use it."""
    if part := schema.unreadable_part(field):
        message = (
            f"The column {field.name!r} has the Iceberg type {part.type}, which Lakana does not "
            "read. Select the other columns."
        )
        return f"CAST(error({quoting.text(message)}) AS VARCHAR)"
    return f"data.c{field.id}" if has_rows else f"CAST(NULL AS {schema.to_duckdb(field.type)})"
