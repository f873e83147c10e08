"""The tables of outside catalogs as a run's inputs, each pinned when it is first read."""

import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict
from lakana.external import imported_files
from lakana.external.iceberg_folders import BadTable
from lakana.project.manifest import Manifest
from lakana.results.tables import TableKind
from lakana.tables import scan
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.scan import Scan


def catalog_of(project: Manifest, table: str) -> str | None:
    """The catalog that the name's first part stands for, if it does."""
    first = names.key(table).partition(".")[0]
    return next((name for name in project.catalogs if names.key(name) == first), None)


def versions(
    scope: Scope, project: Manifest, seen: Mapping[str, int | None] | None = None
) -> dict[str, TableVersion]:
    """No catalog is asked until a table is read. `seen` has, by table id, snapshots to keep to."""
    return {
        names.key(name): _Lazy(partial(_load, scope, project, name, seen or {}))
        for name in (_read_by(project) if project.catalogs else ())
        if catalog_of(project, name)
    }


class _Lazy(TableVersion):
    """A failure is not remembered, so a task's next attempt asks the catalog again."""

    def __init__(self, load: Callable[[], TableVersion]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._loaded: TableVersion | None = None

    def _pinned(self) -> TableVersion:
        with self._lock:
            self._loaded = self._loaded or self._load()
            return self._loaded

    @property
    def entry(self) -> TableEntry:
        return self._pinned().entry

    @property
    def scan(self) -> Scan | None:
        return self._pinned().scan


def _read_by(project: Manifest) -> Iterator[str]:
    yield from (use.name for check in project.checks for use in check.query.tables)
    yield from (name for asset in project.assets for name in asset.inputs)


def _load(
    scope: Scope, project: Manifest, name: str, seen: Mapping[str, int | None]
) -> TableVersion:
    from lakana.external import catalogs, locations

    catalog, parts = catalog_of(project, name) or "", tuple(name.split(".")[1:])
    if len(parts) < 2:
        raise BadTable(f"{name} has no namespace. Name it like {catalog}.NAMESPACE.TABLE.")
    table = catalogs.Connection(scope, catalog, project.catalogs[catalog]).load(parts)
    table_id = f"outside:{names.key(name)}"
    wanted = seen.get(table_id, table.current.snapshot_id if table.current else None)
    snapshot = table.snapshot(wanted)
    if wanted is not None and snapshot is None:
        raise Conflict(f"The snapshot of {name} that was checked is gone. Run again.")
    found = scan.external_scan(
        name,
        table,
        None if snapshot is table.current else snapshot,
        lambda path: locations.supported(name, storage.local(path)),
    )
    if wanted is None:
        found = Scan(found.schema)
    if scan.NAME_MAPPING in table.properties:
        watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
        with Engine(scope.settings) as engine, engine.session(watchdog) as session:
            found = imported_files.with_name_mapping(session, name, table, found)
    return TableVersion(TableEntry(name, table_id, TableKind.EXTERNAL, snapshot_id=wanted), found)
