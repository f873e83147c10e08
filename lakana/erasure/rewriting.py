"""A table's whole history written again without some rows. Each snapshot keeps its id and time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from lakana import names, storage
from lakana.engines import writing
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.maintenance import compaction
from lakana.records import Record
from lakana.results.maintenance import ErasedTable
from lakana.sql import quoting
from lakana.tables import change, deletes, manifests, schema, sorting, summaries
from lakana.tables.extra_files import CHANGED_ROWS, PARTIAL_RESULTS
from lakana.tables.manifests import Content, DataFile, ManifestFile
from lakana.tables.metadata import ERASED, STATE, Metadata, PartitionSpec, Snapshot
from lakana.tables.scan import FILE_COLUMN, ROW_COLUMN, Scan, scan_of
from lakana.tables.schema import Field, Schema
from lakana.write.updates import Target

_FILE, _ROW = quoting.identifier(FILE_COLUMN), quoting.identifier(ROW_COLUMN)
_FILES_AT_ONCE = 500
_DERIVED = (STATE + PARTIAL_RESULTS, STATE + CHANGED_ROWS)
_FIGURES = ("added-", "deleted-", "removed-", "total-", "partitions.", "changed-partition-")


class Condition(Record, frozen=True):
    """Which of a table's rows go."""

    sql: str
    spellings: Sequence[Mapping[str, str]]
    """From each name in `sql` to the table's column. A row goes if it matches under any one."""


def known_columns(table: Metadata) -> dict[str, Field]:
    """By the key of its name, each column that the table has or had."""
    schemas = (*table.schemas, table.schema())
    return {names.key(column.name): column for each in schemas for column in each.fields}


def without_derived(table: Metadata) -> Metadata:
    """Without the files of automatic refresh, which hold values of the table and of its inputs."""
    snapshots = (
        replace(s, summary={k: v for k, v in s.summary.items() if k not in _DERIVED})
        for s in table.snapshots
    )
    return replace(table, snapshots=tuple(snapshots))


class _Hit(Record, frozen=True):
    rows: int
    positions: str
    """What to put after FROM for the positions of the file's matching rows."""


class Rewrite(Struct, dict=True):
    session: Session
    target: Target
    condition: Condition
    _files: dict[tuple[str, ...], tuple[DataFile, ...]] = {}
    _manifests: dict[tuple[str, ...], list[ManifestFile]] = {}

    @cached_property
    def counts(self) -> ErasedTable:
        table, hits = self.target.metadata, self._hits
        touched = [s for s in table.snapshots if any(map(self._is_hit, manifests.manifests_of(s)))]
        current = scan_of(self.target.name, table) if table.current in touched else None
        files = [file for file in current.files if file.path in hits] if current else []
        rows = sum(hits[file.path].rows for file in files)
        if current and current.deletes:
            rows = sum(self._visible(file, current.deletes) for file in files)
        stored = sum(hit.rows for hit in hits.values())
        return ErasedTable(
            self.target.environment.name, self.target.name, rows, stored, len(hits), len(touched)
        )

    def lacking(self) -> Iterator[str]:
        """The condition's columns that some of the table's files were written without."""
        known, schemas = known_columns(self.target.metadata), set(self._schema_ids.values())
        for name in {name for spelling in self.condition.spellings for name in spelling.values()}:
            column = known.get(names.key(name))
            if not all(column and _stored(self._schemas[each], column) for each in schemas):
                yield name

    def revised(self) -> Metadata:
        """The table's next metadata. Its new files are saved, and nothing points to them yet."""
        table = without_derived(self.target.metadata)
        table = replace(table, snapshots=tuple(map(self._snapshot, table.snapshots)))
        if self._hits:  # a sketch holds hashes of values
            table = replace(table, statistics=(), partition_statistics=())
        before, now = self.target.metadata.current, table.current
        if not before or not now or before.summary.get(ERASED) == now.summary.get(ERASED):
            return table
        # Whatever was made from the current snapshot, or is being made, must see that it is past.
        spec = table.spec(table.default_spec_id)
        nothing = change.Change(table.schema(), spec, (), is_exact=True)
        table, files = change.add_snapshot(
            table, nothing, self.target.stage, {"operation": "delete"}
        )
        self._save(files)
        return table

    @cached_property
    def _schemas(self) -> dict[int, Schema]:
        return {each.schema_id: each for each in self.target.metadata.schemas}

    @cached_property
    def _stored_files(self) -> dict[str, tuple[DataFile, int]]:
        """Each data file with the schema that it was written with."""
        table, seen, found = self.target.metadata, set(), dict[str, tuple[DataFile, int]]()
        for snapshot in sorted(table.snapshots, key=lambda each: each.sequence_number):
            for manifest in manifests.manifests_of(snapshot):
                if manifest.content == Content.DATA and manifest.manifest_path not in seen:
                    seen.add(manifest.manifest_path)
                    for file in manifests.stream(manifest):
                        bare = DataFile(
                            file.path, file.rows, file.size, snapshot_id=file.snapshot_id
                        )
                        found.setdefault(file.path, (bare, table.schema(snapshot).schema_id))
        kept = {snapshot.snapshot_id for snapshot in table.snapshots}
        return {
            path: (file, first if file.snapshot_id in kept else self._own_schema(file, first))
            for path, (file, first) in found.items()
        }

    def _own_schema(self, file: DataFile, first: int) -> int:
        """Of a file whose snapshot has expired: it may hold columns that were dropped since."""
        ids = {n: {f.id for f in each.fields} for n, each in self._schemas.items() if n <= first}
        if (ever := set[int]().union(*ids.values())) == ids[first]:
            return first
        path = storage.local(file.path)
        footer = f"SELECT field_id FROM parquet_schema({quoting.files([path])})"
        found = self.session.rows(self.session.use(Plan(footer, files={path: file.size})))
        held = ever & {field_id for (field_id,) in found}
        return max((number for number, own in ids.items() if held <= own), default=first)

    @cached_property
    def _schema_ids(self) -> dict[str, int]:
        return {path: schema_id for path, (_, schema_id) in self._stored_files.items()}

    @cached_property
    def _hits(self) -> dict[str, _Hit]:
        """The condition is evaluated here alone, so every snapshot loses the same rows."""
        alike, found, session = defaultdict(list), {}, self.session
        for file, schema_id in self._stored_files.values():
            alike[schema_id].append(file)
        for schema_id, files in alike.items():
            for start in range(0, len(files), _FILES_AT_ONCE):
                rows = Scan(self._schemas[schema_id], tuple(files[start : start + _FILES_AT_ONCE]))
                spooled = session.spool(self._matching(rows.schema, self._numbered(rows)))
                for index, count in session.rows(
                    f"SELECT file, count(*) FROM {spooled} GROUP BY 1"
                ):
                    positions = f"(SELECT pos FROM {spooled} WHERE file = {index})"
                    found[rows.files[index].path] = _Hit(count, positions)
        return found

    def _matching(self, columns: Schema, rows: str) -> str:
        known = known_columns(self.target.metadata)

        def value(name: str) -> str:
            column = known.get(names.key(name))
            own = column and _stored(columns, column)
            text = quoting.identifier(own.name) if own else "NULL"
            return f"TRY_CAST({text} AS {schema.to_duckdb(column.type)})" if column else text

        selects = []
        for spelling in self.condition.spellings:
            values = (f"{value(own)} AS {quoting.identifier(n)}" for n, own in spelling.items())
            selects.append(
                f"SELECT {_FILE}::BIGINT AS file, {_ROW} AS pos "
                f"FROM (SELECT {', '.join([_FILE, _ROW, *values])} FROM ({rows})) "
                f"WHERE {quoting.subquery(self.condition.sql)}"
            )
        return " UNION ".join(selects)

    def _numbered(self, rows: Scan) -> str:
        plan = self.session.engine.scanning(rows).selecting(rows.sql(with_row=True))
        return self.session.use(writing.writing_to(plan, self.target.location))

    def _visible(self, file: DataFile, gone: Sequence[DataFile]) -> int:
        """How many of the file's matching rows no delete file has hidden already."""
        rows = self._numbered(Scan(self._schemas[self._schema_ids[file.path]], (file,), gone))
        test = f"{_ROW} IN {self._hits[file.path].positions}"
        return int(self.session.value(f"SELECT count(*) FROM ({rows}) WHERE {test}"))

    def _is_hit(self, manifest: ManifestFile) -> bool:
        return any(file.path in self._hits for file in manifests.files_in(manifest))

    def _snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Another engine's delete files are applied and dropped, as positions change."""
        table, before = self.target.metadata, manifests.manifests_of(snapshot)
        gone: tuple[DataFile, ...] = ()
        if any(each.content != Content.DATA and each.live_files != 0 for each in before):
            gone = tuple(scan_of(self.target.name, table, snapshot).deletes)
        data = (each for each in before if each.content == Content.DATA)
        after = [new for old in data for new in self._manifest(old, snapshot, gone)]
        if tuple(after) == before:
            return snapshot
        location = change.new_file(table, self.target.stage, "-list.avro")
        revised = replace(snapshot, manifest_list=location)
        self._save({location: manifests.encode_list(revised, after)})
        if not gone and not any(map(self._is_hit, before)):
            return revised
        live = manifests.files_in_all(after)
        added = [file for file in live if file.snapshot_id == snapshot.snapshot_id]
        rest = {k: v for k, v in snapshot.summary.items() if not k.startswith(_FIGURES)}
        marked = rest | summaries.figures(added, (), live) | {ERASED: self.target.stage}
        return replace(revised, summary=marked)

    def _manifest(
        self, old: ManifestFile, snapshot: Snapshot, gone: tuple[DataFile, ...]
    ) -> list[ManifestFile]:
        """The entry of a deleted file goes too, as its partition may be a row's value."""
        key = (old.manifest_path, *(file.path for file in gone))
        if key not in self._manifests:
            table, before = self.target.metadata, manifests.files_in(old)
            named = self._named_by(gone)
            files = [new for file in before for new in self._file(file, gone, named)]
            self._manifests[key] = [old] if files else []
            if files and (tuple(files) != before or old.deleted_files_count != 0):
                location = change.new_file(table, self.target.stage, ".avro")
                writer = Snapshot(
                    old.added_snapshot_id or 0, 0, "", sequence_number=old.sequence_number
                )
                spec, columns = table.spec(old.partition_spec_id), table.schema(snapshot)
                new, data = manifests.encode_manifest(
                    location, files, (), table, columns, spec, writer
                )
                self._save({location: data})
                self._manifests[key] = [new]
        return self._manifests[key]

    def _named_by(self, gone: Sequence[DataFile]) -> set[str]:
        positions = tuple(file for file in gone if file.content == Content.POSITION_DELETES)
        return compaction.with_deleted_rows(self.session, positions)

    def _file(
        self, file: DataFile, gone: Sequence[DataFile], named: set[str]
    ) -> tuple[DataFile, ...]:
        applying = tuple(
            each
            for each in deletes.applying([file], gone)
            if each.content == Content.EQUALITY_DELETES or file.path in named
        )
        hit = self._hits.get(file.path)
        if not hit and not applying:
            return (file,)
        key = (file.path, *(each.path for each in applying))
        if key not in self._files:
            self._files[key] = (
                () if hit and hit.rows == file.rows else self._written(file, applying, hit)
            )
        return tuple(
            replace(
                new,
                partition=file.partition,
                spec_id=file.spec_id,
                snapshot_id=file.snapshot_id,
                sequence_number=file.sequence_number,
                file_sequence_number=file.file_sequence_number,
            )
            for new in self._files[key]
        )

    def _written(
        self, file: DataFile, gone: Sequence[DataFile], hit: _Hit | None
    ) -> tuple[DataFile, ...]:
        target, engine = self.target, self.session.engine
        columns = self._schemas[self._schema_ids[file.path]]
        kept = f"{_ROW} NOT IN {hit.positions}" if hit else "true"
        rows = self._numbered(Scan(columns, (file,), gone))
        sql = f"SELECT * EXCLUDE ({_FILE}, {_ROW}) FROM ({rows}) WHERE {kept}"
        whole, order = PartitionSpec(file.spec_id, ()), sorting.order_for(target.metadata, columns)
        new = writing.write_files(
            self.session, sql, columns, whole, target.location, target.stage, order
        )
        target.environment.lake.store.put(writing.local_files(new, engine.copies))
        engine.uploaded({each.path: each.size for each in new})
        return new

    def _save(self, files: Mapping[str, bytes]) -> None:
        self.target.environment.lake.store.put(
            {storage.local(p): data for p, data in files.items()}
        )


def _stored(columns: Schema, column: Field) -> Field | None:
    """The column in an earlier schema: under another name, or as another column of this name."""
    return next((f for f in columns.fields if f.id == column.id), None) or columns.find(column.name)
