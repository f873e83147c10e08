"""The rows of the system tables that are made from the log's present state when read."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.history import deployments
from lakana.history.deployments import DEPLOYMENTS
from lakana.project.manifest import Manifest
from lakana.results.tables import TableKind
from lakana.storage import patience
from lakana.tables import loaded_files as table_files
from lakana.tables import windows as table_windows
from lakana.tables.entries import TABLES, TableEntry

Rows = Iterable[dict[str, object]]
_READS_AT_ONCE = 16


def tables(scope: Scope) -> Rows:
    owners = deployments.owners(scope.state)
    for entry in scope.state.all(TABLES):
        yield {
            "table_name": entry.name,
            "namespace": names.namespace(entry.name),
            "table_id": entry.id,
            "kind": entry.kind,
            "state": entry.state,
            "repository": owners.get(names.key(entry.name)),
            "description": entry.description,
            "metadata_location": entry.metadata_location if entry.kind is TableKind.TABLE else None,
            "snapshot_id": entry.snapshot_id,
            "row_count": entry.row_count,
            "size_bytes": entry.size_bytes,
            "file_count": entry.file_count,
            "last_write_at": entry.last_write_at,
            "unchecked": entry.unchecked,
        }


def columns(scope: Scope) -> Rows:
    readable = scope.readable_tables()
    with patience.pool(_READS_AT_ONCE) as pool:
        described = list(pool.map(TableEntry.columns, readable))
    for entry, own in zip(readable, described, strict=True):
        for position, column in enumerate(own, start=1):
            yield {
                "table_name": entry.name,
                "column_name": column.name,
                "position": position,
                "type": column.type,
                "nullable": column.nullable,
                "description": column.description,
            }


def windows(scope: Scope) -> Rows:
    readable = scope.readable_tables()
    with patience.pool(_READS_AT_ONCE) as pool:
        states = list(pool.map(table_windows.published_state, readable))
    for entry, state in zip(readable, states, strict=True):
        if not (record := table_windows.record_in(state)):
            continue
        builds, is_whole = table_windows.builds_in(state), not scope.rights.policies_on(entry.name)
        for number in sorted(table_windows.numbers(record.built)):
            build = builds.get(number)
            yield {
                "table_name": entry.name,
                "window_start": record.grid.start(number),
                "window_end": record.grid.start(number + 1),
                "row_count": build.row_count if build and is_whole else None,
                "run_id": build and build.run_id,
                "built_at": build and build.built_at,
            }


def loaded_files(scope: Scope) -> Rows:
    """A path may hold values of the rows, so a table under a policy shows none."""

    def record(entry: TableEntry) -> Mapping[str, table_files.LoadedFile]:
        with suppress(storage.Missing):
            if found := table_files.record_in(table_windows.published_state(entry), entry.id):
                return found.files
        return {}

    whole = [entry for entry in scope.readable_tables() if not scope.rights.policies_on(entry.name)]
    with patience.pool(_READS_AT_ONCE) as pool:
        records = list(pool.map(record, whole))
    for entry, files in zip(whole, records, strict=True):
        for path, file in files.items():
            yield {
                "table_name": entry.name,
                "path": path,
                "status": file.status,
                "row_count": file.row_count,
                "run_id": file.run_id,
                "loaded_at": file.loaded_at,
            }


def assets(scope: Scope) -> Rows:
    for project in _projects(scope):
        for asset in project.assets:
            yield {
                "table_name": asset.name,
                "repository": project.repository,
                "path": asset.path,
                "language": asset.language,
                "materialize": asset.materialize,
                "owner": asset.owner,
                "description": asset.description,
            }


def checks(scope: Scope) -> Rows:
    for project in _projects(scope):
        for check in project.checks:
            yield {
                "table_name": check.table,
                "check_name": check.name,
                "repository": project.repository,
                "path": check.path,
                "on_failure": check.on_failure,
                "description": check.description,
            }


def lineage(scope: Scope) -> Rows:
    """Names are spelled as their tables' are, however a query wrote them, so that joins match."""
    spelled: dict[str, str] = {}
    made: dict[str, tuple[str | None, Iterable[str]]] = {}
    for project in _projects(scope):
        for asset in project.assets:
            spelled[names.key(asset.name)] = asset.name
            made[names.key(asset.name)] = (project.repository, asset.inputs)
    for key, entry in scope.state.items(TABLES):
        spelled[key] = entry.name
        if entry.view:
            made.setdefault(key, (None, [use.name for use in entry.view.query.tables]))
    for key, (repository, inputs) in made.items():
        for name in {spelled.get(names.key(name), name) for name in inputs} - {spelled[key]}:
            yield {"table_name": spelled[key], "input_name": name, "repository": repository}


def _projects(scope: Scope) -> Iterable[Manifest]:
    for deployment in scope.state.all(DEPLOYMENTS):
        yield deployments.load_version(scope.environment, deployment.version_id).manifest
