"""Watched inputs: the windows in which their rows were added, changed or removed."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.materializations.windows.settings import WindowSettings, time_column
from lakana.project.manifest import Asset, Manifest, Materialize
from lakana.query.reader import Reader, reached
from lakana.records import Record
from lakana.results.tables import TableKind
from lakana.sql import quoting
from lakana.tables import changelog, metadata, windows
from lakana.tables.changelog import FileChanges, Unknown
from lakana.tables.entries import COMPACTED_FROM, TableEntry, TableVersion
from lakana.tables.grid import Grid
from lakana.tables.scan import Scan, scan_of
from lakana.tables.schema import Field
from lakana.tables.windows import Seen, WindowRecord
from lakana.write.updates import StagedVersion

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_QUARTER_HOUR, _DAY = timedelta(minutes=15), timedelta(days=1)


class Watched(Record, frozen=True):
    version: TableVersion
    column: Field
    record: WindowRecord | None
    """Its own windows, if it has some."""

    @property
    def seen(self) -> Seen:
        entry = self.version.entry
        return Seen(names.key(self.column.name), entry.id, entry.snapshot_id, entry.compacted_from)


def inputs(reader: Reader, asset: Asset, settings: WindowSettings) -> dict[str, Watched]:
    """By key, the tables that `watch` names and those that have windows, under views too."""
    entries, found = reached(reader, asset.inputs), {}
    for key in settings.watch:
        _require_watchable(key, entries)
    for key, entry in entries.items():
        if not entry or entry.kind is not TableKind.TABLE:
            continue
        version = reader.locate(entry.name)
        state = (
            version.state
            if isinstance(version, StagedVersion)
            else windows.published_state(version.entry)
        )
        record = windows.record_in(state)
        if version.scan and (name := settings.watch.get(key, record and record.column)):
            found[key] = Watched(version, time_column(version.scan.schema, name, "watch"), record)
    return found


def verify(reader: Reader, project: Manifest, asset: Asset, settings: WindowSettings) -> None:
    """Raise what a deploy can know to be wrong with `watch`."""
    entries = reached(reader, asset.inputs)
    views = {names.key(a.name) for a in project.assets if a.materialize == Materialize.VIEW}
    unbound = (views & entries.keys()) - reader.versions.keys()
    for key, column in settings.watch.items():
        if key in entries or not unbound:
            _require_watchable(key, entries)
        if (version := reader.versions.get(key)) and version.scan:
            time_column(version.scan.schema, column, "watch")


def _require_watchable(key: str, entries: dict[str, TableEntry | None]) -> None:
    if key not in entries:
        raise ValidationError(
            f"watch names {key}, which the asset does not read.{names.suggestion(key, entries)} "
            "Name one of its inputs."
        )
    entry = entries[key]
    if names.is_system(key) or (entry and entry.kind is not TableKind.TABLE):
        step = "Name a table under it" if entry and entry.view else "Use lookback"
        raise ValidationError(f"watch names {key}, which has no snapshots in this lake. {step}.")


def changed(
    reader: Reader, session: Session, watched: Watched, before: Seen | None, grid: Grid
) -> list[tuple[datetime, datetime]] | Unknown:
    """The stretches of time in which the table's rows differ from those that were seen."""
    files = _files_changed(watched, before)
    if isinstance(files, Unknown):
        return files
    sides = [
        _readable(reader, session, watched, s) for s in (files.added, files.removed) if s.files
    ]
    if not sides:
        return []
    name, rows = quoting.identifier(watched.column.name), sides[0]
    if len(sides) == 2:  # a file is rewritten whole, so most of its rows are on both sides
        columns = quoting.identifiers(field.name for field in files.added.schema.fields)
        rows = rows.reaching(sides[1].files).selecting(
            f'SELECT {name} FROM (SELECT *, 1 AS "lakana.weight" FROM ({rows.sql}) '
            f"UNION ALL SELECT *, -1 FROM ({sides[1].sql})) "
            f'GROUP BY {columns} HAVING sum("lakana.weight") <> 0'
        )
    return list(_spans(session, rows, watched, grid))


def _files_changed(watched: Watched, before: Seen | None) -> FileChanges | Unknown:
    entry, now, scan = watched.version.entry, watched.seen, watched.version.scan
    assert scan
    if before is None or before.column != now.column:
        return Unknown(f"{entry.name} was not watched by {watched.column.name!r} before")
    if before.table_id != now.table_id or not entry.metadata_location:
        return Unknown(f"{entry.name} was made anew")
    origin = before.compacted_from or before.snapshot_id
    if origin == (now.compacted_from or now.snapshot_id):
        return FileChanges(scan.only(()), scan.only(()))
    table = metadata.read(entry.metadata_location)
    # A compaction of the snapshot has the same rows, and may have outlived it.
    same = (s for s in reversed(table.snapshots) if s.summary.get(COMPACTED_FROM) == str(origin))
    since = next((snapshot.snapshot_id for snapshot in same), before.snapshot_id)
    if not isinstance(watched.version, StagedVersion):
        return changelog.files_changed(entry.name, table, since, entry.snapshot_id)
    if not (snapshot := table.snapshot(since)):
        return Unknown(f"the snapshot of {entry.name} that was last read has expired")
    if metadata.ERASED in snapshot.summary:
        return Unknown(f"rows of {entry.name} were erased")
    old = scan_of(entry.name, table, snapshot)
    if old.schema.fields != scan.schema.fields:
        return Unknown(f"the columns of {entry.name} changed")
    both = set() if old.deletes else {f.path for f in old.files} & {f.path for f in scan.files}
    return FileChanges(*(s.only(f for f in s.files if f.path not in both) for s in (scan, old)))


def _readable(reader: Reader, session: Session, watched: Watched, files: Scan) -> Plan:
    """The rows of those files as the run may see them, so that hidden ones rebuild nothing."""
    entry = watched.version.entry
    if not reader.scope.rights.policies_on(entry.name):
        return session.engine.scanning(files)
    versions = {**reader.versions, names.key(entry.name): TableVersion(entry, files)}
    plan = replace(reader, versions=versions).table(entry.name).plan
    return Plan(f"FROM {session.spool(session.use(plan))}")


def _spans(
    session: Session, rows: Plan, watched: Watched, grid: Grid
) -> Iterator[tuple[datetime, datetime]]:
    """The stretches of time in which the rows lie. Any zone's windows end on a quarter hour."""
    column, record = watched.column, watched.record
    own = record.grid if record and names.key(record.column) == names.key(column.name) else None
    name, step = quoting.identifier(column.name), _DAY if column.type == "date" else _QUARTER_HOUR
    steps = (
        f"SELECT DISTINCT floor(epoch({name}) / {step.total_seconds()})::BIGINT AS step "
        f"FROM ({session.use(rows)}) WHERE {name} BETWEEN '1000-01-01' AND '9991-01-01'"
    )
    for ends in session.rows(
        f"SELECT min(step), max(step) + 1 FROM (SELECT step, "
        f"step - row_number() OVER (ORDER BY step) AS run FROM ({steps})) GROUP BY run"
    ):
        start, end = (_EPOCH + each * step for each in ends)
        if column.type == "date":
            start, end = ((own or grid).midnight(each.date()) for each in (start, end))
        if own and own.number_after(start) < (after := own.number_after(end)):
            end = own.start(after)  # a row dated by its window's start stands for all of it
        yield start, end
