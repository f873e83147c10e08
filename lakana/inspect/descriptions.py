"""Tables as `table get`, `table list` and `table history` describe them, with no row read."""

from collections import defaultdict

from msgspec.structs import asdict, replace

import system_tables
from lakana import clock, names
from lakana.access.scope import Scope
from lakana.errors import ValidationError
from lakana.history import fold, system
from lakana.history.system import FOLDED
from lakana.query import visibility
from lakana.results.access import Action
from lakana.results.tables import Snapshot, Table, TableKind, TableSummary
from lakana.tables import entries, metadata
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import RUN_ID


def table(scope: Scope, name: str) -> Table:
    if not names.is_system(name):
        entry = scope.table(name)
        return Table(**asdict(summary(scope, entry)), columns=entry.columns())
    short = system.short_name(name)
    definition, is_whole = system_tables.definition(short), not visibility.restriction(scope, short)
    environment = scope.environment
    if definition.folder == "tables" and environment.exists and not scope.state.get(FOLDED, short):
        fold.fold(
            environment.lake, environment.log, scope.settings, rewrite={short: "FROM everything"}
        )
        scope = scope.refreshed()
    columns = entries.columns_of(system.schema_of(short))
    return Table(**asdict(summary(scope, _system_entry(scope, short, is_whole))), columns=columns)


def tables(scope: Scope, namespace: str | None) -> list[TableSummary]:
    scope.rights.require(Action.READ_ENVIRONMENT)
    if namespace and names.key(namespace) == names.SYSTEM:
        is_admin = scope.rights.allows(Action.ADMIN) and scope.rights.sees_everything
        return [summary(scope, _system_entry(scope, n, is_admin)) for n in system_tables.folders()]
    found = scope.readable_tables()
    return [summary(scope, e) for e in found if not namespace or names.is_under(e.name, namespace)]


def summary(scope: Scope, entry: TableEntry) -> TableSummary:
    described = TableSummary(
        entry.name,
        names.namespace(entry.name),
        entry.kind,
        entry.state,
        entry.state_message(scope.environment),
        entry.id,
        entry.metadata_location,
        entry.snapshot_id,
        entry.description,
        entry.last_write_at,
        entry.row_count,
        entry.size_bytes,
        entry.file_count,
    )
    if scope.rights.policies_on(entry.name):  # it leads to the rows that they hide
        return replace(described, metadata_location=None)
    return described


def snapshots(scope: Scope, name: str) -> list[Snapshot]:
    entry = scope.table(name)
    if entry.metadata_location is None:
        raise ValidationError(
            f"{entry.name} is of the kind {entry.kind}, which has no snapshots. "
            f"See `lakana table get {names.for_shell(entry.name)}{scope.environment.flag}`."
        )
    table, tags = metadata.read(entry.metadata_location), defaultdict(list)
    for tag, ref in sorted(table.refs.items()):
        if ref.type == "tag":
            tags[ref.snapshot_id].append(tag)
    return [
        Snapshot(
            snapshot.snapshot_id,
            snapshot.parent_snapshot_id,
            clock.from_millis(snapshot.timestamp_ms),
            snapshot.summary.get("operation", "append"),
            table.rows(snapshot),
            snapshot.summary.get(RUN_ID),
            table.was_published(snapshot),
            snapshot.snapshot_id == entry.snapshot_id,
            tuple(tags[snapshot.snapshot_id]),
        )
        for snapshot in sorted(table.snapshots, key=lambda s: s.sequence_number, reverse=True)
    ]


def _system_entry(scope: Scope, name: str, is_whole: bool) -> TableEntry:
    definition = system_tables.definition(name)
    kind = TableKind.TABLE if definition.folder == "tables" else TableKind.VIEW
    entry = TableEntry(f"system.{name}", "", kind, description=definition.description)
    if is_whole and (folded := scope.state.get(FOLDED, name)):
        table = metadata.read(folded.metadata_location)
        return replace(entry, id=table.table_uuid).pointing_to(folded.metadata_location, table)
    return entry
