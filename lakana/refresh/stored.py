"""A relation's rows in Parquet files, and a delta applied by rewriting only the files it hits."""

from collections.abc import Sequence

from msgspec.structs import replace

from lakana.engines import writing
from lakana.records import Record
from lakana.refresh import costs, ranges
from lakana.refresh.changes import (
    Column,
    Delta,
    Keys,
    Net,
    Rebuild,
    Scratch,
    by_place,
    place,
    places,
    union,
)
from lakana.refresh.relations import having_keys
from lakana.sql import quoting
from lakana.tables import types
from lakana.tables.changelog import FileChanges
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import UNSORTED, PartitionSpec, SortOrder
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.write import changed_rows
from lakana.write.updates import Target

_WHOLE = PartitionSpec(0, ())
_FILE = "lakana_file"
_ASTRAY = "the stored rows are not those that the inputs gave"


class Located(Record, frozen=True):
    """Stored rows in a temporary table: by place, and then with the index of their file."""

    table: str
    count: int
    files: Sequence[DataFile]
    key: Sequence[int] | None = None
    """Columns in which no two stored rows agree."""


class Rewritten(Record, frozen=True):
    added: tuple[DataFile, ...] = ()
    removed: frozenset[str] = frozenset()
    rows: int = 0
    """How many of the added files' rows are new."""
    changes: FileChanges | None = None
    """The changed rows in files of their own, where the others would hide them among many."""


class StoredRows(Record, frozen=True):
    """The files have the fields of `scan`, in the order of `columns` and maybe in other types."""

    scratch: Scratch
    target: Target
    scan: Scan
    columns: Sequence[Column]
    spec: PartitionSpec = _WHOLE
    order: SortOrder = UNSORTED
    order_by: str = ""
    """The query's own, which holds within each write."""

    def sql(self, files: Sequence[DataFile] | None = None, *, with_file: bool = False) -> str:
        scan = self.scan if files is None else self.scan.only(files)
        items = [
            f"CAST({quoting.identifier(f.name)} AS {c.type}) AS {quoting.identifier(c.name)}"
            for f, c in zip(scan.schema.fields, self.columns, strict=True)
        ]
        items += [f'"{FILE_COLUMN}" AS {_FILE}'] * with_file
        rows = self.scratch.session.engine.scanning(scan, with_file=with_file).sql
        return f"SELECT {', '.join(items)} FROM ({rows})"

    def after(self, rewritten: Rewritten) -> "StoredRows":
        kept = (file for file in self.scan.files if file.path not in rewritten.removed)
        return replace(self, scan=self.scan.only((*kept, *rewritten.added)))

    def write(self, sql: str | None) -> tuple[DataFile, ...]:
        if not sql:
            return ()
        fields, target = self.scan.schema.fields, self.target
        items = ", ".join(
            f"{types.conversion(types.Incoming(place(n), f.type, c.type), f.type)} "
            f"AS {quoting.identifier(f.name)}"
            for n, (f, c) in enumerate(zip(fields, self.columns, strict=True))
        )
        sql = f"FROM ({sql}) ORDER BY {self.order_by}" if self.order_by else sql
        return writing.write_files(
            self.scratch.session,
            f"SELECT {items} FROM {by_place(sql, len(fields))}",
            self.scan.schema,
            self.spec,
            target.location,
            target.stage,
            self.order,
            costs.FILE_BYTES,
        )

    def having(self, positions: Sequence[int], keys: Keys) -> Located:
        """The rows that have one of the keys in those columns."""
        files = ranges.files_within(self.scan, ranges.of_keys(positions, keys))
        rows = having_keys(self.sql(files, with_file=True), len(self.columns), positions, keys)
        return Located(*self.scratch.table(rows), files)

    def rows_of(self, located: Located) -> str | None:
        listed = places(range(len(self.columns)))
        return f"SELECT {listed} FROM {located.table}" if located.count else None

    def applied(
        self, delta: Delta, among: Located | None = None, *, records: bool = False
    ) -> Rewritten:
        """A delta that removes rows must be a `Net`. `among` are stored rows that include those."""
        hit, left, removed = list[DataFile](), None, 0
        if isinstance(delta, Net) and delta.minus:
            (hit, left), removed = self._without(delta, among), delta.removed
        elif not delta:
            return Rewritten()
        paths = {file.path for file in hit}
        others = [file for file in self.scan.files if file.path not in paths]
        stays_sorted = self.order_by and costs.rows_in(self.scan.files) < costs.MANY_ROWS
        small = others if stays_sorted else list(costs.to_compact(others))
        carried = union([left, self.sql(small) if small else None])
        count, changes = costs.rows_in((*hit, *small)) - removed, None
        if records and count > changed_rows.WORTH_RECORDING:
            new, rewritten = self.write(delta.plus), self.write(carried)
            gone = replace(self, spec=_WHOLE, order=UNSORTED, order_by="").write(delta.minus)
            added = (*rewritten, *new)
            changes = FileChanges(*(Scan(self.scan.schema, f, (), True) for f in (new, gone)))
        else:
            added = self.write(union([carried, delta.plus]))
        rows = costs.rows_in(added) - count
        if isinstance(delta, Net) and rows != delta.added:
            raise Rebuild(_ASTRAY)
        return Rewritten(added, frozenset(file.path for file in (*hit, *small)), rows, changes)

    def _without(self, delta: Net, among: Located | None) -> tuple[list[DataFile], str]:
        """The files that hold the rows that go, and a SELECT of their other rows."""
        scratch, width, minus = self.scratch, len(self.columns), delta.minus or ""
        positions = among.key if among and among.key is not None else range(width)
        picked = f"SELECT {places(positions) or 'true'} FROM {by_place(minus, width)}"
        keys = scratch.keys(picked, [self.columns[position] for position in positions])
        among = among or self.having(positions, keys)
        same = keys.matching([place(position) for position in positions], ranged=False)
        matched = f"FROM {among.table} SEMI JOIN {keys.source} ON {same}"
        if among.key is not None and among.count == delta.removed:
            matched = f"FROM {among.table}"
        found = scratch.session.rows(f"SELECT DISTINCT {_FILE} FROM ({matched}) ORDER BY ALL")
        hit = [among.files[index] for (index,) in found]
        left = f"SELECT * FROM {by_place(self.sql(hit), width)} ANTI JOIN {keys.source} ON {same}"
        if among.key is not None:
            return hit, left
        # The join takes out every copy of a row, so those that are to stay are put back.
        copies = scratch.net(
            Delta(f"SELECT {places(positions)} FROM ({matched})", minus), self.columns
        )
        if copies.minus:
            raise Rebuild(_ASTRAY)
        return hit, union([left, copies.plus]) or left
