"""Changes to a table by hand: no checks run, and each is audited."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import asdict

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.errors import Conflict, LakanaError, NotFound
from lakana.history import deployments, events, fold
from lakana.history.events import Event
from lakana.inspect import descriptions
from lakana.lake.state import Transaction
from lakana.results.access import Action
from lakana.results.tables import Written
from lakana.tables import staging
from lakana.tables.entries import TABLES, TableEntry
from lakana.tables.staging import CommitConflict
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import MetadataUpdate, TableUpdate, Target

Stage = Callable[[Scope, Target], tuple[TableUpdate, Sequence[TableEntry]]]
"""Stages the table's next state, and gives the tables that it read for that."""

_TRIES = 20


def apply(
    scope: Scope,
    name: str,
    stage: Stage,
    event: Event,
    *,
    engine: Engine | None = None,
    **details: object,
) -> Written:
    """Stage and commit, and do both again if someone else's commit comes between."""
    environment = scope.environment
    for attempt in range(1, _TRIES + 1):
        try:
            staged, read = _staged(scope, name, stage)
            write = Write(staged, event=event, details={"rows": staged.rows_written, **details})
            entry = commit(scope, [write], partial(_record, scope, read), engine)
            break
        except (CommitConflict, storage.Missing):
            time.sleep(random.uniform(0, 0.02 * attempt))
            position, scope = scope.state.position, scope.refreshed()
            if attempt == _TRIES or position == scope.state.position:
                raise
    fold.fold_if_due(environment.lake, environment.log, scope.settings)
    return Written(
        **asdict(descriptions.summary(scope, entry)),
        columns=entry.columns(),
        rows_written=staged.rows_written,
        warnings=_warnings(scope, entry),
    )


def restore(scope: Scope, name: str, snapshot_id: int) -> Written:
    def stage(scope: Scope, target: Target) -> tuple[TableUpdate, Sequence[TableEntry]]:
        table = target.metadata
        history = f"See `lakana table history {names.for_shell(name)}{scope.environment.flag}`."
        if (snapshot := table.snapshot(snapshot_id)) is None:
            raise NotFound(f"{name} has no snapshot {snapshot_id}, or it has expired. {history}")
        if not table.was_published(snapshot):
            raise Conflict(f"The snapshot {snapshot_id} of {name} was never published. {history}")
        return MetadataUpdate(target, table.with_current(snapshot, table.next_timestamp())), ()

    scope.table(name, Action.WRITE_TABLE)
    return apply(scope, name, stage, Event.TABLE_RESTORED)


def delete(scope: Scope, name: str) -> TableEntry:
    """Only the pointer goes. Maintenance removes the files once nothing else needs them."""
    scope.table(name, Action.DROP_TABLE)

    def decide(transaction: Transaction) -> TableEntry:
        entry = scope.at(transaction.state).table(name, Action.DROP_TABLE)
        transaction.delete(TABLES, names.key(name))
        events.audit(transaction, Event.TABLE_DELETED, scope.caller.name, entry.name, uuid=entry.id)
        return entry

    return scope.environment.log.commit(decide)


def _staged(scope: Scope, name: str, stage: Stage) -> tuple[TableUpdate, Sequence[TableEntry]]:
    target = Target.of(scope, name, staging.new_stage(scope.state))
    try:
        return stage(scope, target)
    except LakanaError:  # which may be the doing of maintenance
        staging.require_intact(scope.environment.log.refresh(), target.stage)
        raise


def _record(
    scope: Scope,
    read: Sequence[TableEntry],
    transaction: Transaction,
    applied: Sequence[AppliedUpdate],
) -> TableEntry:
    events.count_reads(transaction, scope.caller.name, read)
    assert applied[0].after
    return applied[0].after


def _warnings(scope: Scope, entry: TableEntry) -> tuple[str, ...]:
    owner = deployments.owners(scope.state).get(names.key(entry.name))
    unchecked = (
        f"The project {owner} builds {entry.name}, and its checks did not run on this write."
    )
    return tuple(filter(None, (owner and unchecked, entry.state_message(scope.environment))))
