"""`table maintain`: the steps in their order, the time limit, and the record of what was done."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec.structs import asdict

from lakana import clock, names
from lakana.access.rights import Rights
from lakana.access.scope import Scope
from lakana.errors import LakanaError, ValidationError
from lakana.history import fold
from lakana.lake.state import Keyspace, Transaction
from lakana.maintenance import cloning, compaction, expiry, logs, orphans, reads, texts
from lakana.maintenance.call import Call, Keeping, OutOfTime, Tally
from lakana.results.access import Action
from lakana.results.maintenance import MaintainedTable, MaintenanceRun
from lakana.results.maintenance import MaintenanceStatus as Status
from lakana.storage import DiskFull
from lakana.tables.entries import TABLES, TableEntry

_RESUME_AFTER = Keyspace("maintenance_cursor", str)
"""The key of the last table that a stopped `--all` finished."""

_TABLES_TO_A_CUTOFF = 200
_TRIES = 4


def one(call: Call, name: str) -> MaintenanceRun:
    """As `some`, but the table's failure is raised once it is recorded."""
    tallies = _tables(call, _entries(call, [name]))
    if error := tallies[0].error:
        raise error
    return _result(call, tallies)


def some(call: Call, table_names: Iterable[str]) -> MaintenanceRun:
    return _result(call, _tables(call, _entries(call, table_names)))


def unattended(scope: Scope, table_names: Iterable[str]) -> bool:
    """Maintain tables by their retentions, and trim the log. False if a next try may do more."""
    run = some(Call(scope, Keeping(), is_unattended=True), table_names)
    for error in run.errors:
        logging.getLogger("lakana").warning("A table's retention was not applied. %s", error)
    logs.trim_if_long(scope, whole=True)
    return run.status in (Status.COMPLETE, Status.FAILED)


def everything(call: Call) -> MaintenanceRun:
    """Every table that the caller may maintain and, given the right, what belongs to no table."""
    scope = call.scope
    rights, log = scope.rights, scope.environment.log
    if not rights.giving(Action.MAINTAIN_TABLE):
        rights.require(Action.MAINTAIN_TABLE)
    if not scope.environment.exists:
        raise scope.environment.lake.missing()
    has_all = rights.allows(Action.MAINTAIN_TABLE)
    after = (scope.state.get(_RESUME_AFTER) if has_all else None) or ""
    waiting = [
        entry
        for key, entry in sorted(scope.state.items(TABLES))
        if key > after and rights.allows(Action.MAINTAIN_TABLE, entry.name)
    ]
    tallies = _tables(call, waiting)
    if not has_all:
        return _result(call, tallies)
    rest = Tally(status=Status.STOPPED)
    if all(tally.status is not Status.STOPPED for tally in tallies):
        with suppress(OutOfTime), rest.noting_failure():
            _the_rest(call, rest)
            rest.status = Status.COMPLETE
    finished = [names.key(entry.name) for entry in waiting[: call.finished]]

    def decide(transaction: Transaction) -> None:
        if rest.status is Status.STOPPED:
            transaction.put(_RESUME_AFTER, "", max([after, *finished]))
        elif transaction.state.get(_RESUME_AFTER) is not None:
            transaction.delete(_RESUME_AFTER, "")
        if rest.files_deleted:
            call.audit(transaction, rest)

    if not call.dry_run:
        log.commit(decide)
        fold.try_fold(scope.environment.lake, log, scope.settings)
    return _result(call, [*tallies, rest])


def _entries(call: Call, table_names: Iterable[str]) -> list[TableEntry]:
    found = []
    for name in table_names:
        if names.is_system(name):
            raise ValidationError(
                f"{name} keeps itself compact. Use --all to clear what a crash has left of it."
            )
        found.append(call.scope.table(name, Action.MAINTAIN_TABLE))
    return found


def _tables(call: Call, waiting: Sequence[TableEntry]) -> list[Tally]:
    environment, tallies = call.scope.environment, list[Tally]()
    environment.log.verified()  # a commit would fill a gap, and so hide it
    if not call.dry_run:
        environment.lake.require_writable()
        with suppress(LakanaError):  # a hold that stays only keeps files
            cloning.release_stale(environment)
    call.total = len(waiting)
    for start in range(0, len(waiting), _TABLES_TO_A_CUTOFF):
        batch = [Tally(entry) for entry in waiting[start : start + _TABLES_TO_A_CUTOFF]]
        try:
            _maintain(call, batch)
        except OutOfTime:
            for tally in batch[call.finished - start :]:
                tally.status = Status.FAILED if tally.error else Status.STOPPED
            batch[-1].status = Status.STOPPED
        _record(call, batch)
        tallies += batch
        if batch[-1].status is Status.STOPPED:
            break
    if not call.dry_run:
        fold.try_fold(environment.lake, environment.log, call.scope.settings)
    return tallies


def _maintain(call: Call, batch: Sequence[Tally]) -> None:
    for tally in batch:
        for step in (compaction.compact, expiry.expire):
            if not tally.error:
                with tally.noting_failure():
                    _persist(call, tally, step)
    collector = None
    for tally in batch:
        assert tally.entry
        call.safe_point()
        call.say(f"clearing files of {tally.entry.name}")
        if not tally.error:
            with tally.noting_failure():
                collector = collector or orphans.Collector(call)
                collector.clear_table(tally)
        call.finished += 1
        call.has_advanced = True


def _persist(call: Call, tally: Tally, step: Callable[[Call, Tally], None]) -> None:
    """A failure may be the doing of another writer or maintainer, if the log has moved."""
    log = call.scope.environment.log
    for attempt in range(1, _TRIES + 1):
        position = log.state.position
        try:
            step(call, tally)
            break
        except DiskFull as error:  # The deleting must go on, as it may make the room.
            name = tally.entry and tally.entry.name
            logging.getLogger("lakana").warning(
                "A step on %s was left out for lack of room. %s", name, error
            )
            break
        except LakanaError:
            if attempt == _TRIES or log.refresh().position == position:
                raise


def _the_rest(call: Call, tally: Tally) -> None:
    scope = call.scope
    lake, log = scope.environment.lake, scope.environment.log
    is_lake_wide = Rights(scope.caller).allows(Action.MAINTAIN_TABLE)
    call.safe_point()
    call.say("clearing deleted tables and old history")
    if not call.dry_run:
        log.commit(logs.release_runless_holds)
        with suppress(DiskFull):
            reads.sweep(scope)
            texts.sweep_if_due(scope)
    collector = orphans.Collector(call)
    collector.clear_deleted_tables(tally)
    collector.clear_system_tables(log, collector.cutoff, tally)
    logs.trim(call, log, collector.cutoff, tally)
    if is_lake_wide:
        collector.clear_retired_environments(tally)
        if not call.dry_run:
            fold.try_fold(lake, lake.log, scope.settings)
        cutoff = orphans.commit_cutoff(call, lake.log)
        collector.clear_system_tables(lake.log, cutoff, tally)
        logs.trim(call, lake.log, cutoff, tally)


def _record(call: Call, batch: Sequence[Tally]) -> None:
    def decide(transaction: Transaction) -> None:
        for tally in batch:
            assert tally.entry
            if not call.dry_run:
                call.audit(transaction, tally)
            counts = asdict(_described(tally.entry, tally))
            del counts["name"], counts["error"]
            transaction.record(
                "maintenance_runs",
                **counts | {"tags_removed": len(tally.tags_removed)},
                run_id=call.id,
                table_name=tally.entry.name,
                table_id=tally.entry.id,
                dry_run=call.dry_run,
                principal=call.scope.caller.name,
                started_at=tally.started_at,
                finished_at=clock.now(),
            )

    call.scope.environment.log.commit(decide)


def _described(entry: TableEntry, tally: Tally) -> MaintainedTable:
    return MaintainedTable(
        entry.name,
        tally.status,
        tally.snapshots_expired,
        tally.files_compacted,
        tally.files_deleted,
        tally.bytes_deleted,
        tally.tags_removed,
        str(tally.error) if tally.error else None,
    )


def _result(call: Call, tallies: Sequence[Tally]) -> MaintenanceRun:
    return MaintenanceRun(
        call.id,
        max((tally.status for tally in tallies), key=list(Status).index, default=Status.COMPLETE),
        call.dry_run,
        sum(tally.snapshots_expired for tally in tallies),
        sum(tally.files_compacted for tally in tallies),
        sum(tally.files_deleted for tally in tallies),
        sum(tally.bytes_deleted for tally in tallies),
        tuple(tag for tally in tallies for tag in tally.tags_removed),
        tuple(_described(tally.entry, tally) for tally in tallies if tally.entry),
        tuple(dict.fromkeys(str(tally.error) for tally in tallies if tally.error)),
    )
