"""`table diff`. Each side is read as its own environment lets the caller read it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import ValidationError
from lakana.history import deployments
from lakana.inspect.row_differences import Comparison, Differences, Side, Typed
from lakana.query import policies, queries
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.results.comparisons import Difference, SchemaChange, TableDiff
from lakana.sql import quoting
from lakana.sql.parse import parse

_Columns = dict[str, Typed]
_POLICY_NOTE = "You are under a row filter or mask, so this compares only what you may see."


class _UnfitKey(ValidationError):
    """Rows cannot be matched by these columns."""


def compare(
    scope: Scope, name: str, other: Scope | None, snapshot_id: int | None, key: Sequence[str]
) -> TableDiff:
    if (other is None) == (snapshot_id is None):
        raise ValidationError("Say what to compare with: either --against ENV or --snapshot ID.")
    earlier = other or scope
    for side in (scope, earlier):
        side.rights.require(Action.SUBMIT_QUERY)
    name = scope.table(name).name
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with (
        Engine(scope.settings) as engine,
        engine.session(watchdog) as session,
        watchdog.limit(queries.time_limit(scope, None)),
    ):
        old = watchdog.run(lambda: _read(Reader(earlier, engine, watchdog), name, snapshot_id))
        new = watchdog.run(lambda: _read(Reader(scope, engine, watchdog), name, None))
        diff = TableDiff(
            name,
            scope.environment.name,
            other.environment.name if other else None,
            snapshot_id,
            key=tuple(key) or _unique_key(scope, name),
            notes=(_POLICY_NOTE,) if old.under_policy or new.under_policy else (),
        )
        found = watchdog.run(lambda: _filled(diff, session, old.plan, new.plan, insists=bool(key)))
    queries.count(scope, new)
    if earlier.environment.name != scope.environment.name:
        queries.count(earlier, old)
    return found


def _read(reader: Reader, name: str, snapshot_id: int | None) -> Reading:
    """Its plan names no table, since the other side's tables have the same names."""
    if snapshot_id is None:
        reading = reader.table(name)
    else:
        sql = f"FROM {quoting.table(name)} AT (VERSION => {snapshot_id:d})"
        reading = reader.query(parse(sql, max_chars=len(sql)))
    plan = reading.plan
    if len(plan.relations) == 1:
        plan = Plan(next(iter(plan.relations.values())), {}, plan.files, plan.folders)
    else:
        with reader.session() as session:
            plan = policies.copied(session, plan)
    return Reading(plan, reading.tables, reading.under_policy)


def _unique_key(scope: Scope, name: str) -> tuple[str, ...]:
    for deployment in scope.state.all(deployments.DEPLOYMENTS):
        if names.key(name) in deployment.builds:
            project = deployments.load_version(scope.environment, deployment.version_id).manifest
            for asset in project.assets:
                if names.key(asset.name) == names.key(name):
                    return asset.unique_key
    return ()


def _filled(diff: TableDiff, session: Session, old: Plan, new: Plan, *, insists: bool) -> TableDiff:
    """Unless the caller insists on the key, one that does not fit is given up."""
    session.use(new.reaching(old.files, *old.folders))
    before, after = _columns(session, old), _columns(session, new)
    shared = [column for column in after if column in before]
    comparison = Comparison(
        session,
        Side(old.sql, [before[column] for column in shared]),
        Side(new.sql, [after[column] for column in shared]),
    )
    try:
        key = _places(diff.key, shared, comparison)
    except _UnfitKey as error:
        if insists:
            raise ValidationError(f"{error} Change --key, or leave it out.") from None
        key = []
        diff = replace(diff, notes=(*diff.notes, f"The asset's unique_key is not used. {error}"))
    rows_before, rows_after = (
        session.value(f"SELECT count(*) FROM {quoting.subquery(plan.sql)}") for plan in (old, new)
    )
    if not shared:
        found = Differences(added=rows_after, removed=rows_before)
    elif old.sql == new.sql:  # the same files, as in a fresh clone
        found = Differences()
    else:
        found = comparison.by_key(key) if key else comparison.without_key()
    return replace(
        diff,
        key=tuple(after[shared[place]].name for place in key),
        schema_changes=tuple(_schema_changes(before, after)),
        rows_before=rows_before,
        rows_after=rows_after,
        rows_added=found.added,
        rows_removed=found.removed,
        rows_changed=found.changed,
        changed_columns=found.columns,
        samples=found.samples,
    )


def _columns(session: Session, plan: Plan) -> _Columns:
    described = zip(*session.describe(plan.sql), strict=True)
    return {names.key(name): Typed(name, kind) for name, kind in described}


def _places(key: Sequence[str], shared: list[str], comparison: Comparison) -> list[int]:
    for column in key:
        if names.key(column) not in shared:
            hint = names.suggestion(column, shared)
            raise _UnfitKey(f"{column!r} is not a column of both sides.{hint}")
    places = [shared.index(column) for column in dict.fromkeys(map(names.key, key))]
    before, after = comparison.repeats(places) if places else (0, 0)
    if before or after:
        raise _UnfitKey(
            f"Rows cannot be matched by {', '.join(key)}: it has "
            f"{names.counted(after or before, 'repeated value')} in "
            f"{'the table' if after else 'what the table is compared with'}."
        )
    return places


def _schema_changes(before: _Columns, after: _Columns) -> Iterator[SchemaChange]:
    for key, column in (before | after).items():
        old, new = (str(side[key].type) if key in side else None for side in (before, after))
        if old != new:
            change = Difference.CHANGED if new else Difference.REMOVED
            yield SchemaChange(column.name, change if old else Difference.ADDED, old, new)
