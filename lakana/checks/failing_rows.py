"""The rows that a check found: its query again, as the caller's own, on the state that it saw."""

import logging

import msgspec
from msgspec.structs import replace

from lakana import names
from lakana.checks import blocked_names, declared
from lakana.checks.finding import Named, one_named
from lakana.errors import Conflict, PermissionDenied
from lakana.history import deployments
from lakana.project.manifest import Check, Manifest, Materialize, OnFailure
from lakana.query import history
from lakana.query.reader import Reader, Reading, reached
from lakana.results.access import Action
from lakana.results.runs import Outcome, Trigger
from lakana.results.tables import TableKind
from lakana.sql import quoting
from lakana.sql.parse import parse
from lakana.sql.query import Query
from lakana.tables import entries, metadata
from lakana.tables.entries import TableEntry, TableVersion, View
from lakana.tables.staging import Pin

QUARANTINE_RUN, QUARANTINE_CHECKS, QUARANTINE_TIME = "_run_id", "_failed_checks", "_quarantined_at"


class _Result(Named, frozen=True):
    run_id: str
    project_version_id: str | None
    table_id: str | None
    outcome: Outcome
    snapshots: str | None
    trigger: Trigger


def resolving(reader: Reader, query: Query) -> Reader:
    """The reader, with the rows of each `check_rows` that the query calls."""
    calls = dict.fromkeys((call.run, call.check) for call in query.check_rows)
    return replace(reader, check_rows={call: plan(reader, *call) for call in calls})


def plan(reader: Reader, run: str, name: str) -> Reading:
    scope, rights = reader.scope, reader.scope.rights
    rights.require(Action.RUN if rights.allows(Action.RUN) else Action.READ_ENVIRONMENT)
    rights.require(Action.SUBMIT_QUERY)
    result = _find(reader, run, name)
    if result.project_version_id is None:
        raise Conflict(f"{result.name} ran in a program, not as SQL, so it cannot be run again.")
    project = deployments.load_version(scope.environment, result.project_version_id).manifest
    check = next(c for c in project.checks if names.key(c.full_name) == names.key(result.name))
    is_write = result.trigger is Trigger.WRITE
    own = blocked_names.versions(scope.state, result.run_id) if is_write else _view(project, result)
    reader = Reader(scope, reader.engine, reader.watchdog, own, {})
    tables = reached(reader, (use.name for use in check.query.tables))
    if not all(rights.allows(Action.READ_TABLE, table) for table in tables):
        raise _denied(reader)
    if result.outcome in (Outcome.PASSED, Outcome.ERRORED):
        listing = "runs logs" if result.outcome is Outcome.ERRORED else "check list --run"
        raise Conflict(
            f"{result.name} {result.outcome} in run {result.run_id}, so it has no rows. "
            f"See `lakana {listing} {result.run_id}{scope.environment.flag}`."
        )
    if any(map(rights.policies_on, tables)):
        logging.getLogger("lakana").warning(
            "Your row filters and masks apply, so these may not be the rows that the check found."
        )
    seen = msgspec.json.decode(result.snapshots or "{}", type=dict[str, int | None])
    quarantine = entries.lookup(scope.state, check.table + names.QUARANTINE_SUFFIX)
    if check.on_failure is OnFailure.QUARANTINE and quarantine and quarantine.id in seen:
        if _remains(quarantine, seen):  # a blocked build's rows are in a withheld snapshot
            pin = Pin(quarantine.id, seen[quarantine.id])
            reader = replace(reader, pins={names.key(quarantine.name): pin})
        return _quarantined(reader, quarantine.name, result, check)
    if project.catalogs:
        from lakana.external import catalog_tables

        versions = {**catalog_tables.versions(scope, project, seen), **reader.versions}
        reader = replace(reader, versions=versions)
    pins = {}
    for key, entry in tables.items():
        if key in reader.versions or names.is_system(key):
            continue
        if entry and _remains(entry, seen):
            pins[key] = Pin(entry.id, seen[entry.id])
        elif key == names.key(check.table):
            raise Conflict(
                f"The state of {check.table} that {result.name} saw in run {result.run_id} is "
                "gone: it expired, was deleted or could not be saved. Only the count is left."
            )
        else:
            logging.getLogger("lakana").warning(
                "The state of %s that the check saw is gone, so it is read as it is now.", key
            )
    query = check.query
    if check.anomaly and rights.allows(Action.READ_ENVIRONMENT):
        query = _with_bounds(check, result)
    asset = next((each for each in project.assets if each.path == check.path), None)
    only = declared.rows_seen(asset, check)
    return replace(reader, pins=pins, sources=project.sources, only=only).query(query)


def _with_bounds(check: Check, result: _Result) -> Query:
    """The metrics are read as the caller, so under a policy the bounds are NULL."""
    own = history.where(run_id=result.run_id, table_name=check.table, check_name=check.name)
    sql = (
        f"FROM {quoting.subquery(check.query.text)} LEFT JOIN (SELECT lower_bound, upper_bound "
        f"FROM system.metrics WHERE {own} AND NOT accepted) ON true"
    )
    return parse(sql, max_chars=len(sql))


def _find(reader: Reader, run: str, name: str) -> _Result:
    # Looked up with every right, so that a refusal is told apart from a wrong name.
    scope = reader.scope.with_every_right()
    with history.opened(scope) as past:
        run_id = past.run_id(run)
        results = past.ask(
            "FROM system.check_results JOIN "
            "(SELECT run_id, project_version_id, trigger FROM system.runs) "
            f"USING (run_id) WHERE run_id = {quoting.text(run_id)}",
            _Result,
        )
    visible = [r for r in results if reader.scope.rights.allows(Action.READ_TABLE, r.table_name)]
    if any(r.answers_to(name) for r in results) and not any(r.answers_to(name) for r in visible):
        raise _denied(reader)
    return one_named(visible, name, run_id, scope.environment)


def _denied(reader: Reader) -> PermissionDenied:
    return PermissionDenied(
        f"{reader.scope.caller.name} lacks READ_TABLE on a table that this check reads. "
        "Ask an admin for a grant."
    )


def _view(project: Manifest, result: _Result) -> dict[str, TableVersion]:
    """A view's checks ran on the definition in that version, which may never have stood."""
    key = names.key(result.table_name)
    return {
        names.key(asset.name): TableVersion(
            TableEntry(
                asset.name, result.table_id or "", TableKind.VIEW, view=View(asset.query, ())
            )
        )
        for asset in project.assets
        if names.key(asset.name) == key and asset.materialize == Materialize.VIEW and asset.query
    }


def _remains(entry: TableEntry, seen: dict[str, int | None]) -> bool:
    if entry.id not in seen:
        return False
    if seen[entry.id] is None or entry.metadata_location is None:
        return seen[entry.id] is None
    return metadata.read(entry.metadata_location).snapshot(seen[entry.id]) is not None


def _quarantined(reader: Reader, table: str, result: _Result, check: Check) -> Reading:
    reading = reader.table(table)
    sql = (
        f"SELECT * EXCLUDE ({QUARANTINE_RUN}, {QUARANTINE_CHECKS}, {QUARANTINE_TIME}) "
        f"FROM ({reading.plan.sql}) WHERE {QUARANTINE_RUN} = {quoting.text(result.run_id)} "
        f"AND list_contains({QUARANTINE_CHECKS}, {quoting.text(check.name)})"
    )
    return replace(reading, plan=reading.plan.selecting(sql))
