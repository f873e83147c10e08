"""Changes to a table by hand. Each is audited, and only a guarded table's checks run."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import asdict

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.errors import Conflict, LakanaError, NotFound
from lakana.history import deployments, events, fold
from lakana.history.events import Event
from lakana.inspect import descriptions
from lakana.lake.state import Transaction
from lakana.project.manifest import Materialize
from lakana.results.access import Action
from lakana.results.tables import Written
from lakana.tables import staging, windows
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import KEPT_AS
from lakana.tables.staging import CommitConflict
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import MetadataUpdate, Removal, RowsUpdate, TableUpdate, Target

Stage = Callable[[Scope, Target], tuple[TableUpdate, Sequence[TableEntry]]]
"""Stages the table's next state, and gives the tables that it read for that."""

T = TypeVar("T")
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
    return apply_all(scope, [(name, stage, event)], engine=engine, **details)[0]


def apply_all(
    scope: Scope,
    stages: Sequence[tuple[str, Stage, Event]],
    *,
    engine: Engine | None = None,
    **details: object,
) -> list[Written]:
    """As `apply`, for several tables in one commit."""

    def attempt(scope: Scope) -> list[Written]:
        writes, reads = [], list[TableEntry]()
        for name, stage, event in stages:
            staged, read = _staged(scope, name, stage)
            about = {"rows": staged.rows_written, **details}
            writes.append(Write(staged, event=event, details=about))
            reads += read
        applied = commit(scope, writes, partial(_record, scope, reads), engine)
        return [
            written(scope, each, write.update.rows_written)
            for write, each in zip(writes, applied, strict=True)
        ]

    return retrying(scope, attempt)


def retrying(scope: Scope, attempt: Callable[[Scope], T]) -> T:
    """Make a write, again if someone else's commit comes between."""
    environment = scope.environment
    for number in range(1, _TRIES + 1):
        try:
            result = attempt(scope)
            break
        except (CommitConflict, storage.Missing):
            time.sleep(random.uniform(0, 0.02 * number))
            position, scope = scope.state.position, scope.refreshed()
            if number == _TRIES or position == scope.state.position:
                raise
    fold.fold_if_due(environment.lake, environment.log, scope.settings)
    return result


def written(scope: Scope, applied: AppliedUpdate, rows: int | None) -> Written:
    entry = applied.after
    assert entry
    return Written(
        **asdict(descriptions.summary(scope, entry)),
        columns=entry.columns(),
        rows_written=rows,
        warnings=_warnings(scope, entry, applied),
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

    def attempt(scope: Scope) -> TableEntry:
        entry = scope.table(name, Action.DROP_TABLE)
        commit(scope, [removal(scope, entry, uuid=entry.id)], lambda *_: None)
        return entry

    return retrying(scope, attempt)


def removal(scope: Scope, entry: TableEntry, **details: object) -> Write:
    update = Removal(Target(scope.environment, "", entry, is_new=False))
    return Write(update, event=Event.TABLE_DELETED, details=details, action=Action.DROP_TABLE)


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
) -> Sequence[AppliedUpdate]:
    events.count_reads(transaction, scope.caller.name, read)
    return applied


def _warnings(scope: Scope, entry: TableEntry, applied: AppliedUpdate) -> tuple[str, ...]:
    owner = deployments.owners(scope.state).get(names.key(entry.name))
    unchecked = (
        f"The project {owner} builds {entry.name}, and its checks did not run on this write."
    )
    found = [finding for audit in applied.audits for finding in audit.findings]
    found += [unchecked] if owner and not applied.audits else []
    found += _of_kept_rows(applied, entry)
    return tuple(filter(None, (*found, entry.state_message(scope.environment))))


def _of_kept_rows(applied: AppliedUpdate, after: TableEntry) -> Iterator[str]:
    """What the write means for a history, and for a table that is built by windows."""
    update = applied.update
    if not isinstance(update, RowsUpdate) or update.keeps_rows:
        return
    target, state = update.target, windows.published_state(after)
    if windows.RECORD in state:
        yield (
            f"{after.name} is built by windows. Unless its asset has `on_change: keep`, the next "
            "run builds those again whose rows this write changed."
        )
    elif target.state.get(KEPT_AS) == Materialize.HISTORY and KEPT_AS not in state:
        yield (
            f"{after.name} was a history, and no run can make its past again. To get it back "
            f"before maintenance removes it, run `lakana table restore "
            f"{names.for_shell(after.name)} --snapshot {target.entry.snapshot_id}"
            f"{target.environment.flag}`."
        )
